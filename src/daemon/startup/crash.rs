//! Clears away what a daemon that died has left in git, before any session goes on.

use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;

use crate::daemon::core::Core;
use crate::files;
use crate::git::{self, leftovers};
use crate::process::Env;
use crate::project::Project;
use crate::session::Session;
use crate::worktree::Worktree;
use crate::worktree::kept;

/// The files by which git locks all refs at once.
const SHARED_LOCKS: [&str; 3] =
    ["packed-refs.lock", "packed-refs.new", "reftable/tables.list.lock"];

/// Is there from a daemon's start until it exits with nothing under way.
fn running_mark(project: &Project) -> PathBuf {
    project.state.join("on-duty")
}

pub fn record_clean_exit(project: &Project) {
    // If it stays, the next daemon looks and finds nothing.
    let _ = fs::remove_file(running_mark(project));
}

pub fn take_over(core: &Core) -> Result<()> {
    leftovers::mark_commands_with(&core.project.state);
    // The mark of the earliest daemon whose locks may still be there.
    let crashed = core.project.state.join("crashed");
    if running_mark(&core.project).exists() {
        leftovers::end_commands_of(&core.project.state);
        if !crashed.exists() {
            fs::rename(running_mark(&core.project), &crashed)?;
        }
    }
    files::write_durable(&running_mark(&core.project), "")?;
    let Some(mark) = files::unless_missing(fs::metadata(&crashed))? else { return Ok(()) };
    let forget = move || drop(fs::remove_file(crashed));
    match remove_locks_since(core, mark.modified()?)? {
        Some(held) => held.remove_later(forget),
        None => forget(),
    }
    Ok(())
}

/// Those in the user's checkout are left to the landing that knows of them.
fn remove_locks_since(core: &Core, start: SystemTime) -> Result<Option<git::locks::Held>> {
    let shared = &core.project.git_dir;
    let mut locks = Vec::from(SHARED_LOCKS.map(|name| shared.join(name)));
    let worktree_of = |it: &Session| Worktree::of(&core.project, &it.spec, Env::default());
    // Only freeing changes a closed session's refs.
    let half_freed = core.store.sessions_to_sweep(None)?;
    let at_work = core.open_sessions().chain(&half_freed);
    locks.extend(at_work.flat_map(|session| kept::ref_locks(&worktree_of(session))));
    let mut dirs = vec![shared.clone(), core.project.main.clone()];
    for worktree in core.open_sessions().map(worktree_of) {
        locks.extend(worktree.own_locks());
        locks.extend(worktree.tracking_ref.map(|name| shared.join(name + ".lock")));
        dirs.push(worktree.path);
    }
    if !locks.iter().any(|lock| lock.exists()) {
        return Ok(None);
    }
    // Git cannot list them while the record of one is half-written.
    dirs.extend(git::checkouts(shared).into_iter().flatten().map(|checkout| checkout.path));
    git::locks::remove_dead(locks, start.., &dirs)
}
