//! All that the daemon shows of a repository at one moment.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::git::Behind;
use crate::lock::status::LockStatus;
use crate::session::inbox::Item;
use crate::session::review::ReviewState;
use crate::session::view::SessionView;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub base: Option<String>,
    /// Set while the base lacks commits of its upstream.
    pub behind: Option<Behind>,
    /// The unfinished ones, oldest first.
    pub sessions: Vec<SessionView>,
    /// What waits for the user's decision, the most pressing first.
    pub inbox: Vec<Item>,
    /// The sessions whose item is `dismissed` or `snoozed`, each with that word.
    pub hidden: BTreeMap<u64, String>,
    /// By session.
    pub reviews: BTreeMap<u64, ReviewState>,
    pub locks: Vec<LockStatus>,
    pub hold: Option<Hold>,
    /// Differs whenever a config file does.
    pub config_mark: String,
    /// Something that works less well than it should, such as file watching.
    pub notice: Option<String>,
    /// Each stays until its session changes state.
    pub alerts: Vec<Alert>,
}

/// A call for the user to come to a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub session: u64,
    pub time: Timestamp,
    pub text: String,
}

impl Alert {
    /// One line for them all; `None` if there are none.
    pub fn sum_up(repository: &str, alerts: &[Self]) -> Option<String> {
        let (first, rest) = alerts.split_first()?;
        let more =
            if rest.is_empty() { String::new() } else { format!(", and {} more", rest.len()) };
        Some(crate::text::one_line(&format!("{repository}: {}{more}", first.text)))
    }
}

/// Why nothing starts or lands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    Untrusted { changes: crate::config::Changes, fingerprint: String },
    BrokenConfig(String),
}

impl Hold {
    pub fn message(&self) -> &str {
        match self {
            Self::Untrusted { .. } => crate::config::NOT_TRUSTED,
            Self::BrokenConfig(message) => message,
        }
    }
}
