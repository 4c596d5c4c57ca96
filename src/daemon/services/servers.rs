//! The server with which the user tries a session.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::daemon::bus::Bus;
use crate::daemon::core::Core;
use crate::process::{Cancel, Env};
use crate::script::Ending;
use crate::script::server::{self, StartFailure};
use crate::session::view::{ServerStatus, ServerView};

/// From one run of a session's server, which is known by its cancellation.
pub enum Message {
    Up(u64, Cancel),
    Ended(u64, Cancel, String),
}

/// By session.
#[derive(Default)]
pub struct Servers(BTreeMap<u64, Server>);

#[derive(Default)]
struct Server {
    /// From when the user asks for the server until it is stopped.
    view: Option<ServerView>,
    /// Ends the newest run.
    cancel: Cancel,
    /// Those whose processes may still be there.
    runs: usize,
    port: Port,
}

/// Held by whoever may have a server on the session's port.
#[derive(Clone, Default)]
pub struct Port(Arc<Mutex<()>>);

impl Port {
    pub fn hold(&self) -> impl Sized {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Server {
    fn is_on(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.status != ServerStatus::Failed)
    }
}

impl Servers {
    pub fn view(&self, id: u64) -> Option<ServerView> {
        self.0.get(&id)?.view.clone()
    }

    pub fn have_processes(&self) -> bool {
        self.0.values().any(|server| server.runs > 0)
    }

    /// Returns the port, which can be held once the server has gone.
    pub fn stop(&mut self, id: u64) -> Option<Port> {
        let server = self.0.get_mut(&id)?;
        server.view = None;
        server.cancel.cancel();
        Some(server.port.clone())
    }

    /// A stop has taken effect, or has been overtaken.
    pub fn has_stopped(&self, id: u64) -> bool {
        self.0.get(&id).is_none_or(|server| server.is_on() || server.runs == 0)
    }

    pub fn forget(&mut self, id: u64) {
        self.0.remove(&id);
    }

    /// Does nothing if it runs already.
    pub fn start(&mut self, core: &Core, bus: &Bus, id: u64, env: Env) -> Result<()> {
        core.require_no_hold()?;
        let config = core.settings.config.clone();
        ensure!(
            config.worktree.serve.is_some(),
            "there is nothing to start. Set `serve` under [worktree] in spinney.toml to a command \
             that listens on $SPINNEY_PORT"
        );
        let session = core.session(id)?;
        ensure!(session.has_worktree(), "{} has no worktree to serve", session.spec.name);
        let server = self.0.entry(id).or_default();
        if server.is_on() {
            return Ok(());
        }
        let log = core.project.session_dir(id).server_log();
        let (status, url) =
            (ServerStatus::Starting, format!("http://localhost:{}", session.spec.port));
        server.view = Some(ServerView { status, url, log: log.clone(), detail: None });
        std::mem::take(&mut server.cancel).cancel();
        server.runs += 1;
        let (port, cancel, this_run) =
            (server.port.clone(), server.cancel.clone(), server.cancel.clone());
        let (worktree, mailbox) = (core.worktree_for(id, env), bus.mailbox.clone());
        let run = move || {
            let _held = port.hold();
            crate::files::unless_missing(std::fs::remove_file(&log))?;
            let timeout = config.worktree.timeout;
            let server =
                match server::start(&worktree?, &config, None, &log, timeout, &cancel, drop)? {
                    Ok(server) => server,
                    Err(why) => return Ok(explain(why, timeout)),
                };
            mailbox.send(Message::Up(id, cancel.clone()));
            Ok(format!("`serve` {}", server.wait(&cancel)?))
        };
        bus.spawn(run, move |why| {
            Message::Ended(id, this_run, why.unwrap_or_else(|error| format!("{error:#}")))
        });
        Ok(())
    }

    pub fn handle(&mut self, message: Message) {
        let (id, run, status, detail) = match message {
            Message::Up(id, run) => (id, run, ServerStatus::Up, None),
            Message::Ended(id, run, why) => (id, run, ServerStatus::Failed, Some(why)),
        };
        let Some(server) = self.0.get_mut(&id) else { return };
        server.runs = server.runs.saturating_sub(usize::from(status == ServerStatus::Failed));
        // A run that was cancelled has nothing more to say.
        if let Some(view) = server.view.as_mut().filter(|_| !run.is_cancelled()) {
            (view.status, view.detail) = (status, detail);
        }
    }
}

fn explain(why: StartFailure, timeout: Duration) -> String {
    match why {
        StartFailure::PortTaken(port) => {
            format!("another server answers on port {port}. Stop it, then try again")
        }
        StartFailure::Ended(Ending::TimedOut) => format!(
            "`serve` did not answer within {}. Make it listen on $SPINNEY_PORT",
            humantime::format_duration(timeout)
        ),
        StartFailure::Ended(ending) => format!("`serve` {ending} before it answered"),
    }
}
