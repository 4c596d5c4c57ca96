//! Makes a worktree's files another tree, after a checkpoint. `HEAD` stays where it is.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::TURNS;
use crate::git::TreeId;
use crate::session::event::Rewrite;
use crate::worktree::snapshot;
use crate::worktree::{Staged, Worktree};
use crate::{files, landing, text};

/// False if the files are no longer `from`. A call with the same `asked` finishes one that was cut
/// short. Nothing may be running in the worktree.
pub fn rewrite(worktree: &Worktree, rewrite: &Rewrite, asked: Timestamp) -> Result<bool> {
    let _turn = worktree.exclusive()?;
    worktree.clear_own_locks()?;
    let staged = snapshot::stage(worktree)?;
    let begun = worktree.dir().begun_rewrite();
    let to = if files::read_text(&begun, 1 << 10)? == Some(asked.to_string()) {
        // It may have been edited while no daemon ran.
        staged.save("checkpoints")?;
        rest_of(worktree, &staged, rewrite)?
    } else if staged.snapshot.tree == rewrite.from {
        refuse_obstacles(worktree, &staged, &rewrite.to)?;
        TURNS.add(worktree, &staged.snapshot, &rewrite.label)?;
        let (from, label) = (&staged.snapshot.from, &rewrite.label);
        let target =
            worktree.repo().record_commit(&rewrite.to, [from], &super::shortened(label))?;
        worktree.keep_commit("checkpoints", &target)?;
        landing::note_taken_back(worktree, &staged, &rewrite.to)?;
        files::write_durable(&begun, asked.to_string())?;
        rewrite.to.clone()
    } else {
        return Ok(false);
    };
    let index = worktree.admin_dir()?.join("index");
    landing::write_tree(worktree, &staged, (&to, &staged.snapshot.from), &index)?;
    landing::update_submodules(worktree)?;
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
    let obstacles = landing::obstacles(worktree, staged, to)?;
    let names: Vec<_> = obstacles.iter().filter(is_file).map(|it| it.to_string_lossy()).collect();
    ensure!(
        names.is_empty(),
        "that would overwrite {}, which git ignores and no checkpoint holds. Nothing has changed; \
         move that away and try again",
        text::listed(&names)
    );
    Ok(())
}

/// What is on disk, with every path that the rewrite changes as it is to be.
fn rest_of(worktree: &Worktree, staged: &Staged, rewrite: &Rewrite) -> Result<TreeId> {
    let updates = worktree.repo().updates_between(&rewrite.from, &rewrite.to)?;
    crate::repo::tree::with_updates(worktree.repo(), Some(&staged.snapshot.tree), &updates)
}
