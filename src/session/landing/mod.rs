//! A session's way to the base: the approval under way, and what earlier tries have left behind.

mod approval;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(super) use approval::{Approval, Results, Route, Withdrawal};

use super::pull_request::Outage;
use super::queue::QueueView;
use super::stack::Stack;
use super::view::Conflict;
use crate::git::CommitId;
use crate::git::locks::Locked;

/// What outlasts an [`Approval`], which is a part of the phase. Its stored fields are flattened
/// into the session's, so their names must differ from those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct LandingRecord {
    pub conflict: Option<Conflict>,
    /// Why the last approval did not land.
    #[serde(rename = "setback")]
    pub failure: Option<String>,
    /// What became of its landing, until the session is restored and can say so.
    pub undone: Option<String>,
    /// It has landed, and is being restored for a message.
    #[serde(default)]
    pub is_reopening: bool,
    /// The undo under way runs no gates.
    #[serde(default)]
    pub undo_is_forced: bool,
    #[serde(default)]
    pub stack: Stack,
    /// Those that were not undone. A session that is kept or reopened may land several times.
    #[serde(default)]
    pub landings: Vec<Landing>,
    #[serde(skip)]
    pub place_in_queue: Option<QueueView>,
    /// Why the last `sync` or rewrite did not happen.
    #[serde(skip)]
    pub sync_failure: Option<String>,
    #[serde(skip)]
    pub outage: Option<Outage>,
    /// Since the last approval or `publish`.
    #[serde(skip)]
    pub has_pushed: bool,
    /// The git that keeps the worktree of the landed session from going.
    #[serde(skip)]
    pub awaited_git: Option<Locked>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Landing {
    pub commit: CommitId,
    pub time: Timestamp,
}

impl LandingRecord {
    pub fn on_approved(&mut self) {
        (self.failure, self.place_in_queue, self.has_pushed) = (None, None, false);
    }
}
