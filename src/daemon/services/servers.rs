//! The servers with which the user tries a session.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::config;
use crate::daemon::bus::Bus;
use crate::daemon::core::Core;
use crate::error::Error;
use crate::process::{Cancel, Env};
use crate::script::Ending;
use crate::script::server::{self, StartFailure};
use crate::session::view::{ServerPart, ServerStatus, ServerView};

/// From one run of a session's server, which is known by its cancellation.
pub enum Message {
    Up(u64, Cancel),
    Ended(u64, Cancel, Failure),
}

pub struct Failure {
    why: String,
    /// That of the server at fault.
    log: Option<PathBuf>,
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
    /// The session's database is being made anew, so no server may start.
    is_reserved: bool,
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

    fn require_free(&self) -> Result<()> {
        ensure!(!self.is_reserved, Error::busy("the session's database is being made anew"));
        Ok(())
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

    /// Stops the servers until [`Self::release`]. Returns the port, and whether they were on.
    pub fn reserve(&mut self, id: u64) -> Result<(Port, bool)> {
        let server = self.0.entry(id).or_default();
        server.require_free()?;
        server.is_reserved = true;
        let reserved = (server.port.clone(), server.is_on());
        self.stop(id);
        Ok(reserved)
    }

    pub fn release(&mut self, id: u64) {
        self.0.entry(id).and_modify(|server| server.is_reserved = false);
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
        let serve = config.worktree.serve.as_ref().context(
            "there is nothing to start. Set `serve` under [worktree] in spinney.toml to a command \
             that listens on $SPINNEY_PORT",
        )?;
        let session = core.session(id)?;
        ensure!(session.has_worktree(), "{} has no worktree to serve", session.spec.name);
        let server = self.0.entry(id).or_default();
        server.require_free()?;
        if server.is_on() {
            return Ok(());
        }
        let (planned, logs) =
            (serve.servers(session.spec.port), core.project.session_dir(id).root().to_owned());
        let first = planned.first().context("`serve` has no server")?;
        let part = |it: &config::Server| {
            Some(ServerPart {
                name: it.name.clone()?,
                url: it.url(),
                log: server::log_of(it, &logs),
            })
        };
        server.view = Some(ServerView {
            status: ServerStatus::Starting,
            url: first.url(),
            log: server::log_of(first, &logs),
            detail: None,
            parts: planned.iter().filter_map(part).collect(),
        });
        std::mem::take(&mut server.cancel).cancel();
        server.runs += 1;
        let (port, cancel, this_run) =
            (server.port.clone(), server.cancel.clone(), server.cancel.clone());
        let (worktree, mailbox) = (core.worktree_for(id, env), bus.mailbox.clone());
        let run = move || {
            let _held = port.hold();
            for planned in &planned {
                crate::files::unless_missing(std::fs::remove_file(server::log_of(planned, &logs)))?;
            }
            let timeout = config.worktree.timeout;
            let started =
                server::start(&worktree?, &config, None, &logs, timeout, &cancel, |_, _| ())?;
            let fault = match started {
                Ok(running) => {
                    mailbox.send(Message::Up(id, cancel.clone()));
                    running
                        .wait(&cancel)?
                        .map(|(it, ending)| (format!("{} {ending}", title(&it)), it))
                }
                Err(why) => explain(why, timeout),
            };
            let (why, at_fault) = fault.context("it was stopped")?;
            Ok(Failure { why, log: Some(server::log_of(&at_fault, &logs)) })
        };
        bus.spawn(run, move |ended| {
            let unexplained =
                |error: anyhow::Error| Failure { why: format!("{error:#}"), log: None };
            Message::Ended(id, this_run, ended.unwrap_or_else(unexplained))
        });
        Ok(())
    }

    pub fn handle(&mut self, message: Message) {
        let (id, run, failure) = match message {
            Message::Up(id, run) => (id, run, None),
            Message::Ended(id, run, failure) => (id, run, Some(failure)),
        };
        let Some(server) = self.0.get_mut(&id) else { return };
        server.runs = server.runs.saturating_sub(usize::from(failure.is_some()));
        // A run that was cancelled has nothing more to say.
        let Some(view) = server.view.as_mut().filter(|_| !run.is_cancelled()) else { return };
        view.status = ServerStatus::Up;
        if let Some(Failure { why, log }) = failure {
            (view.status, view.detail) = (ServerStatus::Failed, Some(why));
            view.log = log.unwrap_or(view.log.clone());
        }
    }
}

fn title(server: &config::Server) -> String {
    server.name.as_ref().map_or("`serve`".into(), |name| format!("the server `{name}`"))
}

/// With the server at fault. `None` if the start was cancelled.
fn explain(why: StartFailure, timeout: Duration) -> Option<(String, config::Server)> {
    Some(match why {
        StartFailure::Cancelled => return None,
        StartFailure::PortTaken(server) => {
            let port = server.port;
            (format!("another server answers on port {port}. Stop it, then try again"), server)
        }
        StartFailure::Ended(server, Ending::TimedOut) => {
            let (title, variable) = (title(&server), server.port_variable());
            let timeout = humantime::format_duration(timeout);
            (
                format!("{title} did not answer within {timeout}. Make it listen on ${variable}"),
                server,
            )
        }
        StartFailure::Ended(server, ending) => {
            (format!("{} {ending} before it answered", title(&server)), server)
        }
    })
}
