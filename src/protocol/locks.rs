//! Who holds each resource and who waits for it. This is also the form of `locks --json`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockStatus {
    pub resource: String,
    pub slots: u32,
    pub holders: Vec<LockUser>,
    /// In order of arrival.
    pub waiting: Vec<LockUser>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockUser {
    /// `None` for a command outside any session.
    pub session: Option<String>,
    /// For people to read. In a sandbox it is the pid that the command sees there.
    pub pid: u32,
    pub command: String,
    /// When it began to hold, or to wait.
    pub since: jiff::Timestamp,
    /// The marker of the run that the command is part of.
    pub run: Option<String>,
}
