//! Requests for looking back: a session's conversations, and the digest.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct GetTranscript(pub u64);

#[derive(Debug, Serialize, Deserialize)]
pub struct Transcript {
    /// As readable text, the oldest first.
    pub conversations: Vec<String>,
    /// Only the pane has what the present agent said.
    pub needs_pane: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetDigest {
    pub since: Timestamp,
}

/// Says that the user is at the terminal UI. The answer is the digest of their absence, if they
/// were away and something happened.
#[derive(Debug, Serialize, Deserialize)]
pub struct NoteActivity;

impl NoteActivity {
    /// A UI that is in use sends it no more often than this.
    pub const INTERVAL: Duration = Duration::from_secs(10);
}
