//! What a daemon and a host say to each other. Hosts outlive upgrades, so this only grows by
//! optional fields.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::process::Env;
use crate::process::tree::Marker;

pub const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PaneSize {
    pub columns: u16,
    pub rows: u16,
}

impl Default for PaneSize {
    fn default() -> Self {
        Self { columns: 120, rows: 40 }
    }
}

/// Everything that a host needs to run one program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub dir: PathBuf,
    /// The host adds the marker and what describes its terminal.
    pub env: Env,
    /// Kept for a later daemon, since environments are never written to disk.
    pub user_env: Env,
    pub marker: Marker,
    pub size: PaneSize,
    pub socket: PathBuf,
    /// History and the last screen; a later run of the same session goes on in the same folder.
    pub history: PathBuf,
    /// Report [`HostEvent::Quiet`] after the screen has been still this long.
    pub quiet: Option<Duration>,
    /// Texts whose presence on the screen is reported as [`HostEvent::Showing`].
    pub phrases: Vec<String>,
}

/// The first message to a host. A viewer goes on as [`super::pane`] describes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Role {
    Daemon,
    Viewer,
}

/// The first message to a daemon. Every event that no daemon has acknowledged follows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Welcome {
    /// The program's.
    pub pid: u32,
    pub host_pid: u32,
    pub marker: Marker,
    pub user_env: Env,
    /// The number of the newest event so far, or 0.
    pub last_event: u64,
}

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
    /// The answer to [`ToHost::Sync`].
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToHost {
    /// Events up to this number are stored. The host exits once `Exited` is among them.
    Acknowledge(u64),
    /// Types a message and Enter, once per `id`. Ignored while the user is drafting or if there
    /// are events after `seen`: the daemon decides again when it has read them.
    Deliver {
        id: u64,
        text: String,
        /// One line that says where to read `text`, for a program that cannot take it as a paste.
        pointer: String,
        /// Typed first, as it is.
        #[serde(default)]
        before: String,
        /// Enter comes this long after the program has shown the text, instead of with it.
        enter_delay: Option<Duration>,
        seen: u64,
    },
    /// Asks for an event, so that the daemon knows that it has all the earlier ones.
    Sync,
    /// While a dialog is open, keys leave the draft as it is.
    Dialog(bool),
    Resize(PaneSize),
    /// Nobody will acknowledge events, so the host exits as soon as its program has.
    Disown,
    /// Ends the program and its children: SIGHUP, then SIGKILL.
    Stop,
}
