//! Links of the harness that the agent has replaced by files of its own.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Worktree, disk};
use crate::git::TreeId;
use crate::repo::diff::{self, compare, is_readable, summary};
use crate::session::changes::{ChangeKind, Content, FileChange, Snapshot};

const UNLINKED_NOTE: &str = "edit to a shared file: it does not land; copy it to the main checkout";

/// The changes file by file, followed by the [`edits_outside`] them.
pub fn changes_with_edits(worktree: &Worktree, snapshot: &Snapshot) -> Result<Vec<FileChange>> {
    let (mut changes, mut budget) = diff::changes(worktree.repo(), snapshot)?;
    for path in edits_outside(worktree, &snapshot.tree)? {
        changes.push(unlinked_change(worktree, &path, &mut budget)?);
    }
    Ok(changes)
}

/// Linked paths that were replaced by something other than the main checkout's file.
/// They land only if they are given to git, and removal keeps them.
pub fn edits(worktree: &Worktree) -> Result<Vec<PathBuf>> {
    let mut edits = Vec::new();
    for path in worktree.provided()?.linked {
        let is_real = disk::entry_at(&worktree.path, &path)?.is_some_and(|it| !it.is_symlink());
        if is_real
            && !disk::same_file(&worktree.path.join(&path), &worktree.project.main.join(&path))
        {
            edits.push(path);
        }
    }
    Ok(edits)
}

/// The [`edits`] that `tree` lacks, and that therefore do not land.
pub fn edits_outside(worktree: &Worktree, tree: &TreeId) -> Result<Vec<PathBuf>> {
    diff::lacked_by(worktree.repo(), tree, edits(worktree)?)
}

fn unlinked_change(worktree: &Worktree, path: &Path, budget: &mut usize) -> Result<FileChange> {
    let sides = [&worktree.project.main, &worktree.path].map(|root| root.join(path));
    let bytes = sides.iter().filter_map(|side| Some(side.metadata().ok()?.len())).max();
    let name = path.to_string_lossy().into_owned();
    let mut change = summary(name, ChangeKind::Modified, bytes.unwrap_or(0));
    if is_readable(&change) && sides[1].is_file() {
        let [old, new] = sides.map(|side| fs::read(side).unwrap_or_default());
        compare(&mut change, &old, &new, budget)?;
    }
    if let Content::Text(hunks) = &mut change.content {
        hunks.iter_mut().for_each(|hunk| hunk.heading = UNLINKED_NOTE.into());
    }
    Ok(change)
}
