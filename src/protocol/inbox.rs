//! Requests about what waits for the user.

use serde::{Deserialize, Serialize};

use crate::process::Env;
use crate::session::dialog::Dialog;
use crate::session::inbox::Response;

#[derive(Debug, Serialize, Deserialize)]
pub struct GetInbox {
    /// Also the items that are dismissed or snoozed.
    pub hidden_too: bool,
}

/// Answered with words on what was done. Refused unless the item is still there, unchanged.
#[derive(Debug, Serialize, Deserialize)]
pub struct AnswerItem {
    pub id: String,
    pub response: Response,
    /// Answer only when a landing has run its course.
    pub wait: bool,
    pub env: Env,
}

/// From an agent's hook. Answered with the user's decision, or with none if it falls to the pane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AskUser {
    pub session: String,
    /// The same when the hook asks the next daemon.
    pub id: String,
    /// When the hook started, by `process::monotonic_nanos`.
    pub moment: u64,
    pub dialog: Dialog,
    /// The agent shows its own dialog only once the hook has ended.
    pub holds_back_dialog: bool,
}

/// The user types in this session's pane until the client hangs up. It is never answered.
#[derive(Debug, Serialize, Deserialize)]
pub struct EnterPane(pub u64);
