//! What a daemon and a host say to each other. Hosts outlive upgrades, so this only grows by
//! optional fields. The host's events are in `session::host_event`.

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
    /// Report `HostEvent::Quiet` after the screen has been still this long.
    pub quiet: Option<Duration>,
    /// Texts whose presence on the screen is reported as `HostEvent::Showing`.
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
