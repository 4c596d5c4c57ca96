//! Requests for what a session has printed: its logs, and the saved part of its panes.
//! A client names a session and one of its logs or panes, and never a path.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::project::Project;
use crate::session::view::SessionView;

/// One of a session's logs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LogName {
    Gate(String),
    Setup,
    Server,
    /// One of several servers.
    NamedServer(String),
}

impl LogName {
    /// Each of the session's gates, then the other logs that it has.
    pub fn all_of(session: &SessionView) -> Vec<Self> {
        let gates = session.gates.iter().map(|gate| Self::Gate(gate.name.clone()));
        let parts = session.server.iter().flat_map(|server| &server.parts);
        let mut servers: Vec<_> = parts.map(|it| Self::NamedServer(it.name.clone())).collect();
        if servers.is_empty() {
            servers.push(Self::Server);
        }
        let others = [Self::Setup].into_iter().chain(servers);
        gates.chain(others.filter(|log| log.path_in(session).is_some())).collect()
    }

    /// What users call it.
    pub fn title(&self) -> &str {
        match self {
            Self::Gate(name) | Self::NamedServer(name) => name,
            Self::Setup => "setup",
            Self::Server => "serve",
        }
    }

    /// The file on the daemon's machine, if the session has this log.
    pub fn path_in<'a>(&self, session: &'a SessionView) -> Option<&'a Path> {
        match self {
            Self::Gate(name) => session.gates.iter().find(|it| it.name == *name)?.log.as_deref(),
            Self::Setup => session.setup_log.as_deref(),
            Self::Server => session.server.as_ref().map(|server| &*server.log),
            Self::NamedServer(name) => {
                Some(&session.server.as_ref()?.parts.iter().find(|it| it.name == *name)?.log)
            }
        }
    }
}

/// Asks for the end of a log as plain text. At most 256 KiB of the file are read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GetLog {
    pub session: u64,
    pub log: LogName,
    pub lines: usize,
    /// Cuts the text to 3 kB, for a reader who cannot scroll.
    pub is_excerpt: bool,
    /// The version that the client has. The answer then waits a moment for the log to change, and
    /// is `None` if it has not.
    pub known: Option<LogVersion>,
}

impl GetLog {
    pub fn excerpt(session: u64, log: LogName, lines: usize) -> Self {
        Self { session, log, lines, is_excerpt: true, known: None }
    }
}

/// Asks for all of a log as plain text, which is empty if there is none.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetWholeLog {
    pub session: u64,
    pub log: LogName,
}

/// The text is empty if the log does not exist.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LogTail {
    pub text: String,
    pub version: LogVersion,
}

/// Changes whenever a log is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogVersion {
    pub bytes: u64,
    pub modified: Option<SystemTime>,
}

/// A pane of the session with this id.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum PaneId {
    Agent(u64),
    Shell(u64),
}

impl PaneId {
    pub fn socket(self, project: &Project) -> PathBuf {
        match self {
            Self::Agent(id) => project.host_socket(id),
            Self::Shell(id) => project.shell_socket(id),
        }
    }
}

/// Asks for the screen that a pane's host saved last.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetSavedScreen(pub PaneId);

/// Asks for the lines that have scrolled off a pane, of which a host keeps about 8 MiB at most.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetPaneHistory(pub PaneId);

/// Has a pane's host, if there is one, listen again after its socket was deleted.
#[derive(Debug, Serialize, Deserialize)]
pub struct RestorePaneSocket(pub PaneId);

/// Passes on a terminal's reply about one of its default colours, such as `11;rgb:ffff/ffff/ffff`.
/// Hosts use it to answer programs that ask the same.
#[derive(Debug, Serialize, Deserialize)]
pub struct SetTerminalColor(pub String);
