//! Why a request has to wait, and the words for it.

use std::fmt;

use super::queue::Line;
use super::status::LockUser;
use crate::text;

pub struct Obstacle {
    pub resource: String,
    holders: Vec<LockUser>,
    ahead: usize,
    pub(super) blockers: Vec<String>,
    /// Who has the advisory lock, if that is what is in the way.
    at_server: Option<String>,
}

impl Obstacle {
    pub(super) fn in_line(line: &Line) -> Self {
        Self {
            resource: line.claim.resource.name.clone(),
            holders: line.holders.iter().map(|holder| holder.user.clone()).collect(),
            ahead: line.ahead.len(),
            blockers: line.blockers().map(|other| other.id.clone()).collect(),
            at_server: None,
        }
    }

    pub(super) fn at_server(resource: String, holders: String) -> Self {
        let at_server = Some(holders);
        Self { resource, holders: Vec::new(), ahead: 0, blockers: Vec::new(), at_server }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.resource)?;
        if let Some(holders) = &self.at_server {
            return write!(f, ", held in PostgreSQL by {holders}");
        }
        if !self.holders.is_empty() {
            let holders: Vec<_> = self.holders.iter().map(describe).collect();
            write!(f, ", held by {}", holders.join(" and "))?;
        }
        match self.ahead {
            0 => write!(f, "; next in line"),
            ahead => write!(f, "; number {} in line", ahead + 1),
        }
    }
}

pub(super) fn describe(user: &LockUser) -> String {
    format!("{} (`{}`)", text::one_line(&user.who()), user.command)
}
