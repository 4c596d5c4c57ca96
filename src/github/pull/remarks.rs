//! The reviews and comments on a pull request that are passed on to the agent.

use jiff::Timestamp;
use serde::Deserialize;

use super::{Authorship, IsListed, Page};
use crate::session::pull::Remark;
use crate::text;

/// How the hidden mark in spinney's own posts begins.
const OWN_MARK: &str = "<!-- spinney";

/// A review or a comment.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comment {
    id: String,
    body: String,
    created_at: Timestamp,
    is_minimized: bool,
    state: Option<String>,
    #[serde(flatten)]
    by: Authorship,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    is_resolved: bool,
    path: String,
    /// `None` for a whole file, or once the line has changed.
    line: Option<u32>,
    comments: Page<Comment>,
}

impl Comment {
    fn is_for_agent(&self, is_listed: IsListed) -> bool {
        // An approving review asks for no change, and acting on its text would put the approval at
        // risk.
        let asks_nothing =
            matches!(self.state.as_deref(), Some("PENDING" | "DISMISSED" | "APPROVED"));
        let is_void =
            self.is_minimized || self.body.trim().is_empty() || self.body.contains(OWN_MARK);
        self.by.is_trusted(is_listed) && !asks_nothing && !is_void
    }
}

pub fn for_agent(
    general: impl Iterator<Item = Comment>,
    threads: Vec<Thread>,
    is_listed: IsListed,
) -> Vec<Remark> {
    let mut all: Vec<_> = general.map(|comment| (comment, None, None)).collect();
    for Thread { path, line, comments, .. } in threads.into_iter().filter(|it| !it.is_resolved) {
        all.extend(
            comments.nodes.into_iter().map(|comment| (comment, Some(text::one_line(&path)), line)),
        );
    }
    all.retain(|(comment, ..)| comment.is_for_agent(is_listed));
    all.sort_by_key(|(comment, ..)| comment.created_at);
    let remark = |(comment, path, line): (Comment, _, _)| Remark {
        author: comment.by.login().to_owned(),
        text: text::printable(&comment.body.trim().replace("\r\n", "\n")).into_owned(),
        id: comment.id,
        path,
        line,
    };
    all.into_iter().map(remark).collect()
}
