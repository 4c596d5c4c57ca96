//! What a host tells the daemon of its program. Hosts outlive upgrades, so this only grows by
//! optional fields.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Numbered {
    /// From 1, for the life of the host. There are gaps where a long backlog was thinned out.
    pub number: u64,
    /// See `process::moment`. It is before anything that the program does in answer.
    pub moment: u64,
    pub event: HostEvent,
}

/// What a host saw. It interprets none of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostEvent {
    /// The body of an OSC 7501 sequence, such as `state=working:app=codex`.
    Status(String),
    /// Which of the launch's phrases are now on the screen or in the title.
    Showing(Vec<String>),
    /// The screen has become still, or has changed after that.
    Quiet(bool),
    /// The user has begun a line in the pane, or has sent or cleared it.
    Drafting(bool),
    /// The user pressed Enter in the pane.
    Submitted,
    Delivered {
        id: u64,
    },
    /// The answer to `ToHost::Sync`.
    Synced,
    /// The program and everything that it started have gone. Always the last event.
    Exited(Exit),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// 128 plus the signal if it was killed.
    pub code: i32,
    /// The program never read the last message that was delivered.
    pub message_unread: bool,
    /// The last lines on its screen, which usually say why it failed.
    pub last_lines: String,
}
