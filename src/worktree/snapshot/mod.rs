//! Turns what is on disk into a tree, without touching or trusting the agent's index.
//!
//! A snapshot holds every path that is tracked in `from`, `HEAD` or the index, and the files that
//! are not ignored. What spinney cloned or linked counts only once it is given to git, and a link of
//! spinney's never does.
//!
//! It is the last snapshot with the paths that have changed since read again. Where the watcher
//! cannot say which those are, it is `from` with the paths that `git status` lists.

mod base_index;
mod candidates;
pub mod history;
mod limits;
mod read;
pub mod rules;
pub(crate) mod spelling;
mod staged;
pub(crate) mod start;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use anyhow::Result;

pub(super) use base_index::copy_index;
pub use base_index::has_many_files;
pub(super) use limits::check_limits;
pub use limits::{MAX_UNTRACKED_BYTES, MAX_UNTRACKED_FILES};
pub(crate) use staged::Staged;

use super::watcher::Changes;
use super::{ChangeLog, Provided, Worktree, unresolved};
use crate::files;
use crate::git::{CommitId, Git, TreeId};
use crate::process::both;
use crate::project::Exclusive;
use crate::repo::tree::{self, Updates};
use crate::session::changes::Snapshot;
use crate::session::event::Accuracy;
use base_index::BaseIndex;
use rules::{Drift, Rules};

/// What a snapshot leaves for the next one.
#[derive(Debug)]
pub(super) struct LastRead {
    snapshot: Snapshot,
    inputs: Inputs,
    /// The new files that were never given to `git add`, with their sizes.
    untracked: BTreeMap<PathBuf, u64>,
    /// The folders that the watcher skips, and that git has confirmed as ignored.
    ignored: BTreeSet<PathBuf>,
    base_index: Option<FileVersion>,
}

/// All that shapes a snapshot besides the files.
#[derive(Debug)]
struct Inputs {
    from: CommitId,
    head: CommitId,
    /// Where `HEAD` differs from `from`.
    committed: Updates,
    index: Option<FileVersion>,
    /// Where the agent's index differs from `from`.
    in_index: Updates,
    provided: Provided,
    submodules: BTreeSet<PathBuf>,
    rules: Rules,
    sparse: Option<Vec<u8>>,
}

/// Git replaces an index and never edits it, so another one differs in its inode, size or time.
type FileVersion = (u64, u64, i64, i64);

fn version(file: &Path) -> Option<FileVersion> {
    file.metadata().ok().map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec()))
}

impl Inputs {
    /// Asks git only about what has changed since `last`.
    fn read(
        worktree: &Worktree,
        base: &BaseIndex,
        head: &CommitId,
        last: Option<&Self>,
    ) -> Result<Self> {
        let (from, index) = (base.from, version(&worktree.admin_dir()?.join("index")));
        let last = last.filter(|last| last.from == *from);
        let committed = match last.filter(|last| last.head == *head) {
            Some(last) => last.committed.clone(),
            None if head == from => Updates::new(),
            None => worktree.repo().updates_between(from, head)?,
        };
        let diff = ["diff-index", "--cached", "-z", "--no-renames", "--ignore-submodules=none"];
        let in_index = match last.filter(|last| last.index == index) {
            Some(last) => last.in_index.clone(),
            None => tree::updates_in(&worktree.git().args(diff).arg(from).arg("--").bytes()?)?,
        };
        Ok(Self {
            from: from.clone(),
            head: head.clone(),
            committed,
            index,
            in_index,
            provided: worktree.provided()?,
            submodules: worktree.submodules()?,
            rules: base.drift.now().clone(),
            sparse: base.sparse.clone(),
        })
    }

    /// The paths that the agent has given to git.
    fn added(&self) -> impl Iterator<Item = &PathBuf> {
        self.committed.keys().chain(self.in_index.keys())
    }

    fn is_added(&self, path: &Path) -> bool {
        self.committed.contains_key(path) || self.in_index.contains_key(path)
    }

    fn added_differently_from<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a PathBuf> {
        let differs = |path: &&PathBuf| {
            self.is_added(path) != other.is_added(path)
                || self.in_index.get(*path) != other.in_index.get(*path)
        };
        self.added().chain(other.added()).filter(differs)
    }

    /// Whether a file that has not changed comes out the same under both.
    fn reads_files_like(&self, other: &Self) -> bool {
        (&self.from, &self.provided, &self.submodules, &self.rules, &self.sparse)
            == (&other.from, &other.provided, &other.submodules, &other.rules, &other.sparse)
    }
}

/// Has every edit whose writer has closed the file.
pub fn take(worktree: &Worktree) -> Result<Snapshot> {
    Ok(stage(worktree)?.snapshot)
}

/// Also says whether it is provisional.
pub fn take_with(worktree: &Worktree, accuracy: Accuracy) -> Result<(Snapshot, bool)> {
    stage_with(worktree, accuracy).map(|(staged, is_provisional)| (staged.snapshot, is_provisional))
}

pub(crate) fn stage(worktree: &Worktree) -> Result<Staged<'_>> {
    Ok(stage_with(worktree, Accuracy::Exact)?.0)
}

pub(super) fn stage_with(worktree: &Worktree, accuracy: Accuracy) -> Result<(Staged<'_>, bool)> {
    let _lock = worktree.dir().lock(Exclusive::Snapshot)?;
    let log = worktree.change_log.as_deref().filter(|log| log.root == worktree.path);
    let is_exact = log.is_some_and(ChangeLog::is_exact);
    let is_enough = accuracy == Accuracy::Provisional || (accuracy == Accuracy::Exact && is_exact);
    // Both are taken out, so that after an error the next snapshot scans everything.
    let mut slot = log.map(|log| log.last_read.lock().unwrap_or_else(PoisonError::into_inner));
    let mut last = slot.as_mut().and_then(|slot| slot.take());
    let mut changes = log.and_then(ChangeLog::take).filter(|_| is_enough);
    let (read, is_incremental, head, base_tip) = base_index::under_steady_rules(worktree, || {
        let find_place = || -> Result<_> {
            let (head, base_tip) = (worktree.head()?, worktree.base_tip()?);
            Ok((start::current(worktree, &base_tip, &head)?, head, base_tip))
        };
        let (place, drift) = both(find_place, || Drift::of(worktree));
        let ((from, head, base_tip), drift) = (place?, drift?);
        let base = BaseIndex::new(worktree, &from, &drift)?;
        let (read, is_incremental) =
            read(worktree, &base, &head.commit, last.take(), changes.take())?;
        Ok((read, is_incremental, head, base_tip))
    })?;
    let snapshot = read.snapshot.clone();
    if let Some(slot) = &mut slot {
        **slot = Some(read);
    }
    if let Some(theirs) = head.merging.first() {
        unresolved::note_unmerged(worktree, theirs, &snapshot.tree)?;
    }
    let staged = Staged { worktree, snapshot, head, base_tip, index: Default::default(), _lock };
    Ok((staged, is_incremental && !is_exact))
}

/// Also says whether it went by the `changes`.
fn read(
    worktree: &Worktree,
    base: &BaseIndex,
    head: &CommitId,
    last: Option<LastRead>,
    changes: Option<Changes>,
) -> Result<(LastRead, bool)> {
    let (repo, from) = (worktree.repo(), base.from.clone());
    let inputs = Inputs::read(worktree, base, head, last.as_ref().map(|it| &it.inputs))?;
    // No ref keeps the last tree from `git gc`.
    let is_usable = |last: &LastRead| {
        inputs.reads_files_like(&last.inputs)
            && last.base_index == version(&base.file)
            && repo.has_tree(&last.snapshot.tree)
    };
    if let Some((mut last, changes)) = last.filter(is_usable).zip(changes)
        && let Some(candidates) = candidates::of_changes(worktree, &inputs, &mut last, changes)?
    {
        let updates = read::updates(worktree, &inputs, base, &candidates, &mut last.untracked)?;
        if !updates.is_empty() {
            last.snapshot.tree = tree::with_updates(repo, Some(&last.snapshot.tree), &updates)?;
        }
        return Ok((LastRead { inputs, ..last }, true));
    }
    let (candidates, mut untracked) = (candidates::of_full_scan(base, &inputs)?, BTreeMap::new());
    let updates = read::updates(worktree, &inputs, base, &candidates, &mut untracked)?;
    let base_tree = repo.tree_of(&from)?;
    let tree = match updates.is_empty() {
        true => base_tree.clone(),
        false => tree::with_updates(repo, Some(&base_tree), &updates)?,
    };
    let (snapshot, base_index) = (Snapshot { tree, from, base_tree }, version(&base.file));
    Ok((LastRead { snapshot, inputs, untracked, ignored: BTreeSet::new(), base_index }, false))
}

/// Git on an index that starts empty: at 70,000 files, even reading a whole one is too slow.
fn on_empty_index(worktree: &Worktree, from: &CommitId) -> Result<impl Fn() -> Git> {
    let index = worktree.dir().hashing_index();
    for file in [&index, &index.with_added_extension("lock")] {
        files::unless_missing(std::fs::remove_file(file))?;
    }
    Ok(move || worktree.git_on_index(&index, from))
}

/// For a worktree that has just been checked out: its commit's files, or else its index's.
pub fn of_new_checkout(worktree: &Worktree, has_changes: bool) -> Result<Snapshot> {
    let from = worktree.head()?.commit;
    let base_tree = worktree.repo().tree_of(&from)?;
    let staged = has_changes.then(|| worktree.git().arg("write-tree").text()).transpose()?;
    Ok(Snapshot { tree: staged.map_or(base_tree.clone(), TreeId::new), from, base_tree })
}
