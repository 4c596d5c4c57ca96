//! The one process per repository that owns the sessions' state and carries out their effects.

mod actions;
mod aftermath;
mod auto;

mod checkpoints;
mod checks;
mod conflicts;
mod connection;
mod core;
mod create;
mod desk;
mod dropping;
mod effects;
mod handle;
mod harness_watcher;
mod issues;
mod jobs;
mod kept;
mod landing;
mod link;
mod log;
mod lookup;
mod merge_queue;
mod mishaps;
mod moves;
mod notify;
mod output;
mod outside_edits;
mod overview;
mod packs;
mod postbox;
mod preparing;
mod publishing;
mod pulls;
mod queries;
mod queue;
mod rebuild;
mod repository;
mod serving;
mod settings;
mod shell;
mod snapshots;
mod stacks;
mod surroundings;
mod upkeep;
mod upstream;

mod undo;
mod watcher;

use std::fs::{File, TryLockError};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::Instant;

use self::core::Core;
use self::handle::Handle;
use crate::files;
use crate::process::heap;
use crate::process::presence::Presence;
use crate::project::Project;
use crate::protocol::wire;
use crate::store::Store;

/// An idle daemon stays this long, so that a run of commands starts it once.
const LINGER: Duration = Duration::from_secs(10);
/// Clients get this long to receive their last answer.
const FAREWELL: Duration = Duration::from_millis(500);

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
    let presence = Presence::in_dir(&project.state);
    let lock_path = project.state.join("daemon.lock");
    let lock = File::create(&lock_path)
        .with_context(|| format!("cannot write {}", lock_path.display()))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) if detached => {
            // Our starter found no socket, which the other daemon may have to put back.
            presence.signal(Signal::CONT);
            return Ok(());
        }
        Err(TryLockError::WouldBlock) => anyhow::bail!("a daemon already runs for this repository"),
        other => other?,
    }
    let _presence = presence.claim()?;
    crate::process::allow_many_open_files();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(project, detached));
    // Deleting old worktrees can take seconds, and the next daemon carries on with it.
    runtime.shutdown_background();
    served
}

async fn serve(project: Project, detached: bool) -> Result<()> {
    let (handle, mut mailbox) = Handle::new();
    let mut core = Core::open(project.clone(), handle.clone())?;
    let footing = moves::Footing::of(&project)?;
    let socket = project.daemon_socket();
    let listen = || anyhow::Ok(UnixListener::from_std(wire::listen_without_blocking(&socket)?)?);
    let mut listener = listen()?;
    let mut nudged = signal(SignalKind::from_raw(Signal::CONT.as_raw()))?;
    let mut terminate = signal(SignalKind::terminate())?;
    log::start(detached.then(|| project.daemon_log()))?;
    core.take_over().unwrap_or_else(|error| tracing::warn!("{error:#}"));
    core.recover();
    tokio::spawn(auto::serve(handle.clone(), project.clone()));
    tokio::spawn(kept::sweep_regularly(handle.clone(), project.clone()));

    let mut clients = JoinSet::new();
    let mut trimmer = heap::Trimmer::start();
    let mut leaves_at = None;
    while !core.has_closed_down() {
        trimmer.trim_if_due();
        // Chores do not put this off, or a watcher that has to poll would keep the daemon for good.
        let may_leave = clients.is_empty() && !core.is_needed();
        leaves_at = may_leave.then(|| leaves_at.unwrap_or_else(|| Instant::now() + LINGER));
        let linger = tokio::time::sleep_until(leaves_at.unwrap_or_else(Instant::now));
        tokio::select! {
            Some(work) = mailbox.recv() => match footing.holds() {
                true => core.perform(work),
                false => break,
            },
            accepted = listener.accept() => match accepted {
                // The client starts the next daemon, which puts things right.
                _ if !footing.holds() || Store::is_marked_damaged(&project.store_file()) => break,
                Ok((stream, _)) => drop(clients.spawn(connection::serve(stream, handle.clone()))),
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
            () = linger, if may_leave && core.is_idle() => break,
        }
    }
    let _ = std::fs::remove_file(&socket);
    drop(listener);
    core.sign_off();
    if core.has_closed_down() {
        drop((core, mailbox));
        let _ = tokio::time::timeout(FAREWELL, clients.join_all()).await;
    }
    Ok(())
}
