//! Clears away what a daemon that died has left in git, before any session goes on.

use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;

use super::core::Core;
use crate::files;
use crate::git::{self, leftovers};
use crate::process::Env;
use crate::session::Session;
use crate::worktree::Worktree;

/// The files by which git locks all refs at once.
const SHARED_LOCKS: [&str; 3] =
    ["packed-refs.lock", "packed-refs.new", "reftable/tables.list.lock"];

impl Core {
    /// Is there from a daemon's start until it exits with nothing under way.
    fn duty_mark(&self) -> PathBuf {
        self.project.state.join("on-duty")
    }

    pub fn take_over(&self) -> Result<()> {
        leftovers::mark_commands_with(&self.project.state);
        // The mark of the earliest daemon whose locks may still be there.
        let crashed = self.project.state.join("crashed");
        if self.duty_mark().exists() {
            leftovers::end_commands_of(&self.project.state);
            if !crashed.exists() {
                fs::rename(self.duty_mark(), &crashed)?;
            }
        }
        files::write_durable(&self.duty_mark(), "")?;
        let Some(mark) = files::unless_missing(fs::metadata(&crashed))? else { return Ok(()) };
        let forget = move || drop(fs::remove_file(crashed));
        match self.remove_locks_since(mark.modified()?)? {
            Some(held) => held.remove_later(forget),
            None => forget(),
        }
        Ok(())
    }

    pub fn sign_off(&self) {
        if self.has_closed_down() || self.is_idle() {
            // If it stays, the next daemon looks and finds nothing.
            let _ = fs::remove_file(self.duty_mark());
        }
    }

    /// Those in the user's checkout are left to the landing that knows of them.
    fn remove_locks_since(&self, start: SystemTime) -> Result<Option<git::locks::Held>> {
        let shared = &self.project.git_dir;
        let mut locks = Vec::from(SHARED_LOCKS.map(|name| shared.join(name)));
        let worktree_of = |it: &Session| Worktree::of(&self.project, &it.spec, Env::default());
        // Only freeing changes a closed session's refs.
        let half_freed = self.store.sessions_to_sweep(None)?;
        let at_work = self.open_sessions().chain(&half_freed);
        locks.extend(at_work.flat_map(|session| worktree_of(session).ref_locks()));
        let mut dirs = vec![shared.clone(), self.project.main.clone()];
        for worktree in self.open_sessions().map(worktree_of) {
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
}
