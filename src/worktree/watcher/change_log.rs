//! The paths that have changed in one worktree since a snapshot last asked.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::worktree::snapshot::LastRead;

/// With more, a full scan is no slower.
pub const MOST_PATHS: usize = 1000;
/// The watcher may be busy with another worktree. A full scan is quicker than a longer wait.
const BARRIER_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub struct ChangeLog {
    /// The worktree's path as the session stores it, with links unresolved.
    pub(in crate::worktree) root: PathBuf,
    /// The start of each barrier's path. `None` where events may come out of order or not at all.
    barrier: Option<PathBuf>,
    state: Mutex<State>,
    barrier_passed: Condvar,
    /// What the paths are changes to.
    pub(in crate::worktree) last_read: Mutex<Option<LastRead>>,
}

#[derive(Debug, Default)]
struct State {
    /// Every folder that is not among `skipped` has its watch.
    is_watched: bool,
    /// `None` if there are too many, or some may be missing.
    paths: Option<BTreeSet<PathBuf>>,
    skipped: BTreeSet<PathBuf>,
    last_barrier: u64,
    passed_barrier: u64,
}

/// Relative paths. A folder stands for all that is in it.
pub struct Changes {
    pub paths: BTreeSet<PathBuf>,
    /// Folders whose changes are not reported, most often because they seem to be ignored.
    pub skipped: BTreeSet<PathBuf>,
}

impl ChangeLog {
    pub(super) fn new(root: &Path, barrier: Option<PathBuf>) -> Self {
        let (state, barrier_passed, last_read) = Default::default();
        Self { root: root.into(), barrier, state, barrier_passed, last_read }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether [`Self::take`] can cover every edit that came before it.
    pub fn is_exact(&self) -> bool {
        self.barrier.is_some()
    }

    /// What has changed since the last call, or `None` if only a full scan can tell.
    pub fn take(&self) -> Option<Changes> {
        let is_complete = self.state().is_watched && (!self.is_exact() || self.pass_barrier());
        let mut state = self.state();
        let paths = state.paths.replace(BTreeSet::new()).filter(|_| is_complete)?;
        Some(Changes { paths, skipped: state.skipped.clone() })
    }

    /// Makes a file that the same watcher sees. Events keep their order, so once that one has come,
    /// so have those of all earlier edits.
    fn pass_barrier(&self) -> bool {
        let Some(stem) = &self.barrier else { return false };
        let mut state = self.state();
        state.last_barrier += 1;
        let number = state.last_barrier;
        drop(state);
        let file = stem.with_extension(number.to_string());
        let is_waiting = |state: &mut State| state.passed_barrier < number;
        File::create_new(&file).and_then(|_| fs::remove_file(&file)).is_ok()
            && (self.barrier_passed.wait_timeout_while(self.state(), BARRIER_TIMEOUT, is_waiting))
                .is_ok_and(|(_, wait)| !wait.timed_out())
    }

    pub(super) fn on_barrier(&self, number: u64) {
        let mut state = self.state();
        state.passed_barrier = state.passed_barrier.max(number);
        self.barrier_passed.notify_all();
    }

    pub(super) fn on_changed(&self, path: &Path) {
        let mut state = self.state();
        state.paths.iter_mut().for_each(|paths| _ = paths.insert(path.into()));
        state.paths.take_if(|paths| paths.len() > MOST_PATHS);
    }

    pub(super) fn set_skipped(&self, folder: &Path, is_skipped: bool) {
        let skipped = &mut self.state().skipped;
        if is_skipped {
            skipped.insert(folder.into())
        } else {
            skipped.remove(folder)
        };
    }

    /// Also has the next snapshot scan everything, since events may be missing until now.
    pub(super) fn set_watched(&self, is_watched: bool) {
        let mut state = self.state();
        (state.is_watched, state.paths) = (is_watched, None);
    }
}
