//! Keeps what the user dropped or rewound out of the base's history. That changes only the files,
//! so the session's commits still hold it.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::files;
use crate::git::TreeId;
use crate::git::listing::paths_in;
use crate::repo::OWN_EMAIL;
use crate::worktree::{Staged, Worktree};

/// To call before the files become `to`. Lasts as long as the session, since a commit that is
/// amended or rebased still holds what it held.
pub(crate) fn note_taken_back(worktree: &Worktree, staged: &Staged, to: &TreeId) -> Result<()> {
    let (head, from) = (&staged.head, &staged.snapshot.tree);
    let git = || worktree.git();
    let list = git().args(["rev-list", "--no-merges", "--no-commit-header", "--format=%H %ce"]);
    let list = list.arg(&head.commit).args(&head.merging).arg(format!("^{}", staged.base_tip));
    let listed = list.arg("--").bytes()?;
    let own: String = String::from_utf8_lossy(&listed)
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(_, committer)| *committer != OWN_EMAIL)
        .map(|(commit, _)| format!("{commit}\n"))
        .collect();
    let names = || git().args(["diff-tree", "-r", "-z", "--name-only", "--no-renames"]);
    let committed = names().args(["--stdin", "--root", "--no-commit-id"]).input(own).bytes()?;
    let committed: HashSet<_> = paths_in(&committed).collect();
    // What is taken back may have been committed under another name.
    let moved = names().arg("--diff-filter=D").arg(&head.commit).arg(from).bytes()?;
    let taken = worktree.repo().changed_paths(from, to)?;
    if taken.iter().map(PathBuf::as_path).chain(paths_in(&moved)).any(|it| committed.contains(it)) {
        files::write_durable(&worktree.dir().taken_back(), "")?;
    }
    Ok(())
}

/// Fails if the session's own commits must not land.
pub(super) fn require_none(worktree: &Worktree) -> Result<()> {
    ensure!(!worktree.dir().taken_back().try_exists()?, "they may hold changes that you took back");
    Ok(())
}
