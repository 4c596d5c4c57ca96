//! The server with which the user tries a session.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::core::Core;
use super::handle::Handle;
use super::queries::{resolve, view};
use crate::process::{Cancel, Env};
use crate::protocol::daemon::{Serve, StopServing};
use crate::script::server::{self, NotUp};
use crate::script::{self, Ending};

use crate::session::view::{ServerStatus, ServerView, SessionView};

const LOG_LINES: usize = 10;

#[derive(Default)]
pub struct Serving {
    /// From when the user asks for the server until it is stopped.
    wanted: Option<(ServerView, Env)>,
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

impl Serving {
    pub fn view(&self) -> Option<ServerView> {
        self.wanted.as_ref().map(|(view, _)| view.clone())
    }

    pub fn has_processes(&self) -> bool {
        self.runs > 0
    }

    pub fn stop(&mut self) {
        self.wanted = None;
        self.cancel.cancel();
    }

    fn is_on(&self) -> bool {
        self.wanted.as_ref().is_some_and(|(view, _)| view.status != ServerStatus::Failed)
    }

    fn set(&mut self, status: ServerStatus, detail: Option<String>) {
        if let Some((view, _)) = &mut self.wanted {
            (view.status, view.detail) = (status, detail);
        }
    }
}

pub async fn start(core: &Handle, Serve { target, env }: Serve) -> Result<ServerView> {
    let id = resolve(core, target).await?;
    core.with(move |core| core.want_server(id, env)).await?;
    let server = core.until(move |core| {
        let server = core.serving(id).and_then(Serving::view);
        let server = server.context("the server was stopped before it answered")?;
        Ok((server.status != ServerStatus::Starting).then_some(server))
    });
    let server = server.await?;
    if server.status == ServerStatus::Failed {
        bail!(
            "{}\n{}",
            server.detail.unwrap_or_default(),
            script::tail(&server.log, LOG_LINES).trim_end()
        );
    }
    Ok(server)
}

pub async fn stop(core: &Handle, StopServing(target): StopServing) -> Result<SessionView> {
    let id = resolve(core, target).await?;
    core.with(move |core| {
        core.stop_server(id);
        Ok(())
    })
    .await?;
    core.until(move |core| Ok(core.has_stopped_server(id).then_some(()))).await?;
    view(core, id).await
}

impl Core {
    pub fn serving(&self, id: u64) -> Option<&Serving> {
        self.sessions.get(&id).map(|entry| &entry.serving)
    }

    fn serving_mut(&mut self, id: u64) -> Option<&mut Serving> {
        self.sessions.get_mut(&id).map(|entry| &mut entry.serving)
    }

    /// Returns the port, which can be held once the server has gone.
    pub fn stop_server(&mut self, id: u64) -> Option<Port> {
        let serving = self.serving_mut(id)?;
        serving.stop();
        Some(serving.port.clone())
    }

    /// A stop has taken effect, or has been overtaken.
    pub fn has_stopped_server(&self, id: u64) -> bool {
        self.serving(id).is_none_or(|serving| serving.is_on() || !serving.has_processes())
    }

    fn want_server(&mut self, id: u64, env: Env) -> Result<()> {
        self.require_no_hold()?;
        ensure!(
            self.settings.config.worktree.serve.is_some(),
            "there is nothing to start. Set `serve` under [worktree] in spinney.toml to a command \
             that listens on $SPINNEY_PORT"
        );
        let session = self.session(id)?;
        ensure!(session.has_worktree(), "{} has no worktree to serve", session.spec.name);
        let port = session.spec.port;
        let view = ServerView {
            status: ServerStatus::Starting,
            url: format!("http://localhost:{port}"),
            log: self.project.session_dir(id).join("serve.log"),
            detail: None,
        };
        if let Some(serving) = self.serving_mut(id).filter(|serving| !serving.is_on()) {
            serving.wanted = Some((view, env));
            self.start_server(id);
        }
        Ok(())
    }

    fn start_server(&mut self, id: u64) {
        let Some(serving) = self.serving_mut(id).filter(|serving| serving.is_on()) else { return };
        let Some((ServerView { log, .. }, env)) = serving.wanted.clone() else { return };
        std::mem::take(&mut serving.cancel).cancel();

        serving.set(ServerStatus::Starting, None);
        serving.runs += 1;
        let (port, cancel) = (serving.port.clone(), serving.cancel.clone());
        let (worktree, config) = (self.worktree_for(id, env), self.settings.config.clone());
        let (handle, cancelled) = (self.handle.clone(), cancel.clone());
        let run = move || {
            let _held = port.hold();
            crate::files::unless_missing(std::fs::remove_file(&log))?;
            let timeout = config.worktree.timeout;
            let server =
                match server::start(&worktree?, &config, None, &log, timeout, &cancel, drop)? {
                    Ok(server) => server,
                    Err(why) => return Ok(excuse(why, timeout)),
                };
            let cancelled = cancel.clone();
            handle.post(move |core| core.note_server(id, &cancelled, ServerStatus::Up, None));
            Ok(format!("`serve` {}", server.wait(&cancel)?))
        };
        self.in_background(run, move |core, why| {
            core.serving_mut(id).into_iter().for_each(|it| it.runs = it.runs.saturating_sub(1));
            let why = why.unwrap_or_else(|error| format!("{error:#}"));
            core.note_server(id, &cancelled, ServerStatus::Failed, Some(why));
        });
    }

    /// A run that was cancelled has nothing more to say.
    fn note_server(&mut self, id: u64, run: &Cancel, status: ServerStatus, detail: Option<String>) {
        if let Some(serving) = self.serving_mut(id).filter(|_| !run.is_cancelled()) {
            serving.set(status, detail);
        }
    }
}

fn excuse(why: NotUp, timeout: Duration) -> String {
    match why {
        NotUp::PortTaken(port) => {
            format!("another server answers on port {port}. Stop it, then try again")
        }
        NotUp::Ended(Ending::TimedOut) => format!(
            "`serve` did not answer within {}. Make it listen on $SPINNEY_PORT",
            humantime::format_duration(timeout)
        ),
        NotUp::Ended(ending) => format!("`serve` {ending} before it answered"),
    }
}
