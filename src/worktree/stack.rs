//! The base of a session that builds on another: a ref of its own with the other's work.

use anyhow::Result;

use super::Worktree;
use crate::git::{self, CommitId};
use crate::session::changes::Snapshot;

/// Each state of the work descends from the one before, as commits on a branch do.
pub fn on_files(worktree: &Worktree, work: &Snapshot) -> Result<()> {
    let earlier = git::tip(&worktree.project.git_dir, &worktree.base_ref())?;
    let mut parents = Vec::from_iter(earlier);
    if !parents.iter().any(|earlier| worktree.repo().is_ancestor(&work.from, earlier)) {
        parents.push(work.from.clone());
    }
    match &parents[..] {
        [only] if worktree.repo().tree_of(only)? == work.tree => on_commit(worktree, only),
        parents => {
            let message = "Take the work that this session builds on";
            on_commit(worktree, &worktree.repo().record_commit(&work.tree, parents, message)?)
        }
    }
}

pub fn on_commit(worktree: &Worktree, commit: &CommitId) -> Result<()> {
    worktree.keep_commit("from", commit)?;
    worktree.repo().git().args(["update-ref", &worktree.base_ref()]).arg(commit).run()
}
