//! Who holds each resource and who waits for it. This is also the form of `locks --json`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A holder is overdue after this many times the usual duration, but never before [`FLOOR`].
const TIMES_USUAL: u32 = 3;
const FLOOR: Duration = Duration::from_secs(60);
const LONG_WITHOUT_HISTORY: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockStatus {
    pub resource: String,
    pub slots: u32,
    pub holders: Vec<LockUser>,
    /// The waiters, with the next in line first.
    pub waiting: Vec<LockUser>,
    /// How long its holders take, once a few have.
    pub usual_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockUser {
    /// `None` for a command outside any session.
    pub session: Option<String>,
    /// The process id, for display only. In a sandbox it is the one that the command sees there.
    pub pid: u32,
    pub command: String,
    /// When it began to hold, or to wait.
    pub since: jiff::Timestamp,
    /// The marker of the run that the command is part of.
    pub run: Option<String>,
}

impl LockStatus {
    /// The holders, then the waiters.
    pub fn users(&self) -> impl Iterator<Item = &LockUser> {
        self.holders.iter().chain(&self.waiting)
    }

    pub fn occupancy(&self) -> String {
        match (self.holders.len(), self.slots) {
            (0, 1) => "free".into(),
            (1, 1) => "held".into(),
            (held, slots) => format!("{held} of {slots} slots held"),
        }
    }

    pub fn usual(&self) -> Option<Duration> {
        self.usual_ms.map(Duration::from_millis)
    }

    /// Whether `user` is a holder that has run unusually long.
    pub fn is_overdue(&self, user: &LockUser, now: jiff::Timestamp) -> bool {
        let limit = self.usual().map_or(LONG_WITHOUT_HISTORY, |it| FLOOR.max(it * TIMES_USUAL));
        let held = Duration::try_from(now.duration_since(user.since)).unwrap_or_default();
        held >= limit && self.holders.contains(user)
    }
}

impl LockUser {
    /// The session, or else the pid.
    pub fn who(&self) -> String {
        self.session.clone().unwrap_or_else(|| format!("pid {}", self.pid))
    }
}
