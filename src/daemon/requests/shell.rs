//! A session's shell pane: a second host, which needs no daemon and ends with its shell.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::queries::resolve;
use crate::daemon::Daemon;
use crate::daemon::bus::blocking;
use crate::daemon::core::Core;
use crate::daemon::handle::Handle;
use crate::host;
use crate::process::tree::Marker;
use crate::process::{Env, vars};
use crate::project::Project;
use crate::protocol::daemon::{GetShell, OpenShell, Shell};
use crate::protocol::host::{Launch, ToHost};
use crate::protocol::wire;
use crate::session::view::State;
use crate::workspace::PythonLayer;

/// Longer than a host takes to kill what ignores SIGHUP.
const END_PATIENCE: Duration = Duration::from_secs(10);

fn plan_shell(core: &Core, id: u64, user_env: Env) -> Result<Shell> {
    core.require_running()?;
    let session = core.session(id)?;
    let (name, state, dir) = (&session.spec.name, session.state(), &session.spec.worktree);
    ensure!(
        !state.is_finished() && !matches!(state, State::Queued | State::Preparing),
        "{name} is {state}, so it has no worktree for a shell"
    );
    ensure!(dir.is_dir(), "the worktree of {name}, {}, is not there", dir.display());
    let program = user_env.get("SHELL").filter(|shell| !shell.is_empty());
    let program = program.unwrap_or("/bin/sh".as_ref()).into();
    let mut env = core.worktree_for(id, user_env)?.env;
    env.set(vars::UNGUARDED, "1");
    Ok(Shell { program, dir: dir.clone(), env })
}

pub async fn describe(daemon: &Handle, GetShell { target, env }: GetShell) -> Result<Shell> {
    let id = resolve(daemon, target).await?;
    let shell = daemon.with(move |daemon| plan_shell(&daemon.core, id, env))?;
    blocking(move || PythonLayer::make(&shell.env).map(|()| shell)).await
}

pub async fn open(daemon: &Handle, OpenShell { id, env: user_env }: OpenShell) -> Result<u32> {
    let plan = move |daemon: &mut Daemon| {
        let Shell { program, dir, env } = plan_shell(&daemon.core, id, user_env.clone())?;
        let launch = Launch {
            program,
            args: Vec::new(),
            dir,
            env,
            user_env,
            marker: Marker::unique(),
            size: daemon.services.hosts.pane_size(),
            socket: daemon.core.project.shell_socket(id),
            history: daemon.core.project.session_dir(id).shell_pane(),
            quiet: None,
            phrases: Vec::new(),
        };
        Ok((launch, daemon.core.project.clone()))
    };
    let (launch, project) = daemon.with(plan)?;
    let pid = blocking(move || find_or_start(&launch)).await?;
    // A removal or a shutdown that began meanwhile found no shell to end.
    if let Err(error) = daemon.with(move |daemon| plan_shell(&daemon.core, id, Env::default())) {
        blocking(move || end(&project, id)).await?;
        return Err(error);
    }
    Ok(pid)
}

fn find_or_start(launch: &Launch) -> Result<u32> {
    if let Some(pid) = disown(launch)? {
        return Ok(pid);
    }
    PythonLayer::make(&launch.env)?;
    // Of two clients that ask at once, one fails to start it and finds the other's.
    let started = host::start(launch);
    match disown(launch)? {
        Some(pid) => Ok(pid),
        None => started.and(None.context("the shell ended as it started")),
    }
}

/// The shell's pid, if there is one.
fn disown(Launch { socket, history, .. }: &Launch) -> Result<Option<u32>> {
    let Some((mut stream, welcome)) = host::reach(socket, history)? else { return Ok(None) };
    Ok(wire::send(&mut stream, &ToHost::Disown).ok().map(|()| welcome.pid))
}

/// Returns when the session's shell, its children and its host have gone.
pub fn end(project: &Project, id: u64) -> Result<()> {
    let (socket, history) = (project.shell_socket(id), project.session_dir(id).shell_pane());
    let Some((mut stream, _)) = host::reach(&socket, &history)? else { return Ok(()) };
    // Each step fails only if the host has gone or is stuck, and neither should stop the caller.
    let _ = stream.set_read_timeout(Some(END_PATIENCE));
    let _ = [ToHost::Disown, ToHost::Stop].iter().try_for_each(|m| wire::send(&mut stream, m));
    let _ = io::copy(&mut stream, &mut io::sink());
    Ok(())
}

pub async fn end_all(daemon: &Handle) -> Result<()> {
    let (project, ids) =
        daemon.with(|daemon| Ok((daemon.core.project.clone(), daemon.core.ids())))?;
    let endings = ids.into_iter().map(|id| {
        let project = project.clone();
        tokio::task::spawn_blocking(move || end(&project, id))
    });
    for ending in endings.collect::<Vec<_>>() {
        ending.await?.unwrap_or_else(|error| tracing::warn!("cannot end a shell: {error:#}"));
    }
    Ok(())
}
