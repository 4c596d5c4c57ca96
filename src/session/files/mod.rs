//! What a session knows of its worktree: whether it is there, its last snapshot, and how current
//! that is.

mod churn;
mod freshness;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::alarm::Alarm;
use super::changes::Snapshot;
use super::event::SnapshotResult;
use super::phase::Next;
use crate::git::TreeId;
use churn::Churn;
use freshness::Freshness;

/// Files that changed after the turn ended must be still this long before they are checked.
const SETTLE: Duration = Duration::from_millis(1500);
/// Files that have not settled after this long come to the user.
const LONGEST_SETTLING: Duration = Duration::from_secs(10);

/// Its stored fields are flattened into the session's, so their names must differ from those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Files {
    /// The worktree is there and ready for use.
    prepared: bool,
    /// It has had a worktree, so there is work to bring back even after a restore that failed.
    #[serde(default)]
    has_saved_work: bool,
    /// The session has landed, but its worktree could not be removed.
    #[serde(default)]
    pub is_worktree_left: bool,
    pub setup_log: Option<PathBuf>,
    snapshot: Option<Snapshot>,
    /// Why the last snapshot failed.
    #[serde(skip)]
    error: Option<String>,
    #[serde(skip)]
    pub freshness: Freshness,
    #[serde(skip)]
    pub churn: Churn,
    #[serde(skip)]
    settled: Alarm,
    /// When `settled` was first set, however often it has been put off since.
    #[serde(skip)]
    settling_since: Duration,
}

/// How a new snapshot relates to the one before.
pub(super) struct Update {
    pub has_changed: bool,
    /// Nothing had asked for it, so a change is not the expected result of a turn or a job.
    pub is_unasked: bool,
    /// There was no usable snapshot before.
    pub is_first: bool,
}

impl Files {
    pub fn is_prepared(&self) -> bool {
        self.prepared
    }

    pub fn has_had_worktree(&self) -> bool {
        self.prepared || self.has_saved_work
    }

    /// The step that gets a session that was interrupted back to work.
    pub fn next_step(&self) -> Next {
        match (self.prepared, self.has_saved_work) {
            (true, _) => Next::Turn,
            (false, true) => Next::Restore,
            (false, false) => Next::Prepare,
        }
    }

    pub fn on_prepared(&mut self) {
        (self.prepared, self.is_worktree_left) = (true, false);
    }

    /// The worktree has to be restored before it is used again.
    pub fn on_worktree_gone(&mut self) {
        self.has_saved_work |= std::mem::take(&mut self.prepared);
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.snapshot.as_ref()
    }

    pub fn tree(&self) -> Option<&TreeId> {
        self.snapshot.as_ref().map(|snapshot| &snapshot.tree)
    }

    pub fn has_changes(&self) -> bool {
        self.snapshot.as_ref().is_some_and(Snapshot::has_changes)
    }

    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    pub fn replace_snapshot(&mut self, snapshot: Option<Snapshot>) {
        self.snapshot = snapshot;
    }

    pub fn on_changed(&mut self, now: Duration) {
        self.freshness.on_changed();
        self.churn.on_changed(now);
    }

    /// A session that no longer `has_worktree` keeps its last snapshot.
    pub fn on_snapshot(&mut self, result: &SnapshotResult, has_worktree: bool) -> Option<Update> {
        self.churn.on_snapshot(&result.edited);
        let is_unasked = self.freshness.has_met_demand();
        self.freshness.end_snapshot(result.is_provisional);
        let had_failed =
            std::mem::replace(&mut self.error, result.snapshot.clone().err()).is_some();
        has_worktree.then(|| {
            let before = std::mem::replace(&mut self.snapshot, result.snapshot.clone().ok());
            let (has_changed, is_first) = (before != self.snapshot, had_failed || before.is_none());
            Update { has_changed, is_unasked, is_first }
        })
    }

    pub fn is_settling(&self) -> bool {
        self.settled.is_set()
    }

    pub fn has_settled_too_slowly(&self, now: Duration) -> bool {
        now >= self.settling_since + LONGEST_SETTLING
    }

    pub fn let_settle(&mut self, now: Duration) {
        if !std::mem::replace(&mut self.settled, Alarm::at(now + SETTLE)).is_set() {
            self.settling_since = now;
        }
    }

    pub fn stop_settling(&mut self) {
        self.settled = Alarm::default();
    }

    pub fn on_clock(&mut self, now: Duration) {
        self.churn.on_clock(now);
        self.settled.take_due(now);
    }

    pub fn next_alarm(&self) -> Option<Duration> {
        self.settled.time().into_iter().chain(self.churn.held_until()).min()
    }
}
