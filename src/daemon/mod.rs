//! The one process per repository that owns the sessions' state and carries out their effects.

mod bus;
mod core;
mod dispatch;
mod handle;
mod jobs;
mod log;
mod overview;
mod requests;
mod services;
mod settings;
mod startup;

use std::cell::RefCell;
use std::fs::{File, TryLockError};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinSet, LocalSet, spawn_local};
use tokio::time::Instant;

use self::dispatch::Daemon;
use self::handle::Handle;
use self::startup::{crash, moves};
use crate::files;
use crate::process::heap;
use crate::process::server_lock::ServerLock;
use crate::project::Project;
use crate::protocol::wire;
use crate::store::Store;

/// An idle daemon stays this long, so that a run of commands starts it once.
const LINGER: Duration = Duration::from_secs(10);
/// Clients get this long to receive their last answer.
const LAST_ANSWER: Duration = Duration::from_millis(500);

/// Serves until there is nothing left to do. Returns at once if another daemon runs.
///
/// A detached daemon closes stderr when it listens, which is how its starter knows.
pub fn run(project: Project, detached: bool) -> Result<()> {
    let state = project.state.clone();
    start(project, detached).map_err(|error| {
        let nearest = state.ancestors().find(|dir| dir.exists());
        nearest.and_then(files::obstacle_to_writing).map_or(error, anyhow::Error::msg)
    })
}

fn start(project: Project, detached: bool) -> Result<()> {
    moves::claim_state(&project)?;
    files::create_private_dir(&project.state)?;
    files::make_private(&project.state)
        .with_context(|| format!("cannot keep other users out of {}", project.state.display()))?;
    let server_lock = ServerLock::in_dir(&project.state);
    let lock_path = project.state.join("daemon.lock");
    let lock = File::create(&lock_path)
        .with_context(|| format!("cannot write {}", lock_path.display()))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) if detached => {
            // Our starter found no socket, which the other daemon may have to put back.
            server_lock.signal(Signal::CONT);
            return Ok(());
        }
        Err(TryLockError::WouldBlock) => anyhow::bail!("a daemon already runs for this repository"),
        other => other?,
    }
    let _server_lock = server_lock.claim()?;
    crate::process::allow_many_open_files();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = LocalSet::new().block_on(&runtime, serve(project, detached));
    // Deleting old worktrees can take seconds, and the next daemon carries on with it.
    runtime.shutdown_background();
    served
}

async fn serve(project: Project, detached: bool) -> Result<()> {
    let (daemon, mut messages) = Daemon::open(project.clone())?;
    let daemon = Rc::new(RefCell::new(daemon));
    let handle = Handle::of(&daemon);
    let socket = project.daemon_socket();
    let listen = || anyhow::Ok(UnixListener::from_std(wire::listen_without_blocking(&socket)?)?);
    let mut listener = listen()?;
    let mut nudged = signal(SignalKind::from_raw(Signal::CONT.as_raw()))?;
    let mut terminate = signal(SignalKind::terminate())?;
    log::start(detached.then(|| project.daemon_log()))?;
    crash::take_over(&daemon.borrow().core).unwrap_or_else(|error| tracing::warn!("{error:#}"));
    daemon.borrow_mut().recover();
    spawn_local(services::auto::serve(handle.clone(), project.clone()));
    spawn_local(requests::kept::sweep_regularly(handle.clone(), project.clone()));

    let mut clients = JoinSet::new();
    let mut trimmer = heap::Trimmer::start();
    let mut leaves_at = None;
    while !daemon.borrow().has_closed_down() {
        trimmer.trim_if_due();
        // Messages do not put this off, or a watcher that has to poll would keep the daemon for good.
        let may_leave = clients.is_empty() && !daemon.borrow().is_needed();
        leaves_at = may_leave.then(|| leaves_at.unwrap_or_else(|| Instant::now() + LINGER));
        let is_idle = daemon.borrow().is_idle();
        let linger = tokio::time::sleep_until(leaves_at.unwrap_or_else(Instant::now));
        tokio::select! {
            Some((message, _claim)) = messages.recv() => {
                if daemon.borrow_mut().perform(|it| it.handle(message)).is_none() {
                    break;
                }
            }
            accepted = listener.accept() => match accepted {
                // The client starts the next daemon, which puts things right.
                _ if !daemon.borrow().has_its_files() || Store::is_marked_damaged(&project.store_file()) => break,
                Ok((stream, _)) => drop(clients.spawn_local(requests::serve(stream, handle.clone()))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a client");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
            Some(_) = clients.join_next() => {}
            _ = nudged.recv() => if !socket.exists() {
                listener = listen()?;
            },
            _ = terminate.recv() => break,
            () = linger, if may_leave && is_idle => break,
        }
    }
    let _ = std::fs::remove_file(&socket);
    drop(listener);
    let has_closed_down = daemon.borrow().has_closed_down();
    if has_closed_down || daemon.borrow().is_idle() {
        crash::record_clean_exit(&project);
    }
    drop((daemon, messages));
    if has_closed_down {
        let _ = tokio::time::timeout(LAST_ANSWER, clients.join_all()).await;
    }
    Ok(())
}
