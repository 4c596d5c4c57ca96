//! Makes a worktree's files another tree, after a checkpoint. `HEAD` stays where it is.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::TURNS;
use crate::git::TreeId;
use crate::session::event::Rewrite;
use crate::worktree::replace::{self, Replacement};
use crate::worktree::snapshot;
use crate::worktree::{Staged, Worktree};
use crate::{landing, text};

/// False if the files are no longer `from`. A call with the same `asked` finishes one that was cut
/// short. Nothing may be running in the worktree.
pub fn rewrite(worktree: &Worktree, rewrite: &Rewrite, asked: Timestamp) -> Result<bool> {
    let _turn = worktree.exclusive()?;
    worktree.clear_own_locks()?;
    let request = asked.to_string();
    if replace::finish(worktree, &request)?.is_some() {
        return Ok(true);
    }
    let staged = snapshot::stage(worktree)?;
    if staged.snapshot.tree != rewrite.from {
        return Ok(false);
    }
    let (tree, onto) = (rewrite.to.clone(), staged.snapshot.from.clone());
    refuse_obstacles(worktree, &staged, &tree)?;
    TURNS.add(worktree, &staged.snapshot, &rewrite.label)?;
    let target =
        worktree.repo().record_commit(&tree, [&onto], &super::shortened(&rewrite.label))?;
    worktree.keep_commit("checkpoints", &target)?;
    landing::note_taken_back(worktree, &staged, &tree)?;
    replace::apply(staged, &request, &Replacement { tree, onto, head: None, shown: Vec::new() })?;
    Ok(true)
}

/// Makes the same edits in the worktree as a commit hook made in a clean checkout.
pub fn apply_hook(worktree: &Worktree, rewritten: &landing::Rewritten) -> Result<()> {
    let now = snapshot::take(worktree)?;
    let commit = |tree| worktree.repo().scratch_commit(tree, &[&now.from], "Try a merge");
    let (ours, theirs) = (commit(&now.tree)?, commit(&rewritten.tree)?);
    let (to, conflicts) =
        worktree.repo().git().merge_tree([&ours, &theirs], Some(&commit(&rewritten.checked)?))?;
    let conflicts = (!conflicts.is_empty() || to == now.tree).then_some(&worktree.base);
    if let Some(base) = conflicts {
        anyhow::bail!(
            "the worktree lacks what it changed. Merge {base} in with `spinney sync`, and approve again"
        );
    }
    let (label, note) = ("Before a commit hook".into(), String::new());
    let edit = Rewrite { from: now.tree, to, label, note };
    ensure!(rewrite(worktree, &edit, Timestamp::now())?, "its files changed meanwhile");
    Ok(())
}

fn refuse_obstacles(worktree: &Worktree, staged: &Staged, to: &TreeId) -> Result<()> {
    // A folder that becomes a file is set aside with all that it holds.
    let is_file = |path: &&PathBuf| {
        worktree.path.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir())
    };
    let obstacles = replace::obstacles(staged, to)?;
    let names: Vec<_> = obstacles.iter().filter(is_file).map(|it| it.to_string_lossy()).collect();
    ensure!(
        names.is_empty(),
        "that would overwrite {}, which git ignores and no checkpoint holds. Nothing has changed; \
         move that away and try again",
        text::listed(&names)
    );
    Ok(())
}
