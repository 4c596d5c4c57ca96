//! Where a viewer gets a pane from: the live screen from its host, and the rest from the daemon.

use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::Result;

use crate::host::connect_viewer;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::output::{
    GetPaneHistory, GetSavedScreen, PaneId, RestorePaneSocket, SetTerminalColor,
};
use crate::protocol::pane::Frame;

/// A host that has not greeted a viewer after this long counts as stopped.
pub(super) const HOST_TIMEOUT: Duration = Duration::from_secs(3);

/// Every method may block.
pub trait PaneSource: Send + Sync {
    /// Connects to the host as a viewer. `None` if there is no host. Reads fail after `timeout`.
    fn connect(&self, timeout: Option<Duration>) -> Result<Option<UnixStream>>;

    /// The screen that the host saved last.
    fn saved_screen(&self) -> Option<Frame>;

    /// The lines that have scrolled off the screen, oldest first.
    fn history(&self) -> Result<String>;

    /// Tells the host one of the default colours of the user's terminal.
    fn report_color(&self, reply: String);
}

pub struct SessionPane {
    pub project: Project,
    pub id: PaneId,
}

impl PaneSource for SessionPane {
    fn connect(&self, timeout: Option<Duration>) -> Result<Option<UnixStream>> {
        let socket = self.id.socket(&self.project);
        if let Some(stream) = connect_viewer(&socket, timeout)? {
            return Ok(Some(stream));
        }
        // A cleaner of temporary files may have deleted the socket of a host that still runs.
        let _ = client::ask_if_running(&self.project, RestorePaneSocket(self.id));
        connect_viewer(&socket, timeout)
    }

    fn saved_screen(&self) -> Option<Frame> {
        client::ask_if_running(&self.project, GetSavedScreen(self.id)).ok()??
    }

    fn history(&self) -> Result<String> {
        client::ask(&self.project, GetPaneHistory(self.id))
    }

    fn report_color(&self, reply: String) {
        report_color(&self.project, reply);
    }
}

/// Tells all of a repository's hosts one of the default colours of the user's terminal.
pub fn report_color(project: &Project, reply: String) {
    // Without it, programs are told the colours of a dark xterm.
    let _ = client::ask_if_running(project, SetTerminalColor(reply));
}
