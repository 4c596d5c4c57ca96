//! Lets the daemon know that the user is in an agent's pane, so that no dialog is held back there.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use crate::project::Project;
use crate::protocol::client;
use crate::protocol::inbox::EnterPane;

/// How soon a daemon that took another's place is told.
const CHECK: Duration = Duration::from_secs(1);

/// Lasts until it is dropped.
pub struct Presence {
    _alive: Sender<()>,
}

impl Presence {
    pub fn begin(project: &Project, session: u64) -> Self {
        let (project, (_alive, dropped)) = (project.clone(), mpsc::channel());
        std::thread::spawn(move || {
            let enter = || client::open_if_running(&project, EnterPane(session)).ok().flatten();
            let mut request = enter();
            while dropped.recv_timeout(CHECK) == Err(RecvTimeoutError::Timeout) {
                request = request.filter(client::Answers::is_pending).or_else(enter);
            }
        });
        Self { _alive }
    }
}
