//! What was dropped from a session's changes, for as long as the session is kept.
//!
//! A drop is kept as the change that takes it back: a commit of the files before it, whose parent
//! has those after it.

use anyhow::{Result, bail, ensure};

use super::{Checkpoint, Series};
use crate::error::Error;
use crate::git::TreeId;
use crate::landing;
use crate::repo::diff;
use crate::session::changes::Snapshot;
use crate::worktree::Worktree;

const DROPS: Series = Series { kind: "dropped", kept: usize::MAX };

/// To call before the files `now` become `to`, so that no crash comes between the drop and its record.
pub fn record(worktree: &Worktree, now: &Snapshot, to: &TreeId) -> Result<()> {
    let from = worktree.repo().scratch_commit(to, &[&now.from], "After a drop")?;
    let way_back = Snapshot { tree: now.tree.clone(), from, base_tree: to.clone() };
    DROPS.add(worktree, &way_back, "What was dropped")
}

/// Takes back the [`record`] of a drop that was refused.
pub fn forget(worktree: &Worktree, now: &Snapshot, to: &TreeId) -> Result<()> {
    match DROPS.list(worktree)?.last() {
        Some(last) if last.tree == now.tree && worktree.repo().tree_of(&last.from)? == *to => {
            DROPS.remove(worktree, last)
        }
        _ => Ok(()),
    }
}

/// The latest drop that `files` still lack, and what they become with it taken back.
pub fn plan_undo(worktree: &Worktree, files: &TreeId, name: &str) -> Result<(Checkpoint, TreeId)> {
    for drop in DROPS.list(worktree)?.into_iter().rev() {
        let (tree, unfit) = put_back(worktree, files, vec![drop.clone()])?;
        ensure!(
            unfit.is_empty(),
            Error::refused("the lines of the last drop have changed since, so it stays dropped")
                .hint(format!("`spinney diff {name} --dropped` prints it"))
        );
        if tree != *files {
            return Ok((drop, tree));
        }
    }
    bail!(Error::refused(format!("nothing was dropped from {name} that could be brought back")))
}

/// Forgets a drop that was undone.
pub fn remove(worktree: &Worktree, drop: &Checkpoint) -> Result<()> {
    DROPS.remove(worktree, drop)
}

/// The patch that puts back what `now` still lacks. A drop whose lines have changed since follows
/// as it was made.
pub fn patch(worktree: &Worktree, now: &Snapshot) -> Result<Vec<u8>> {
    let (tree, unfit) = put_back(worktree, &now.tree, DROPS.list(worktree)?)?;
    let mut patch = diff::patch(
        worktree.repo(),
        &Snapshot { tree, from: now.from.clone(), base_tree: now.tree.clone() },
    )?;
    for Checkpoint { tree, from, .. } in unfit {
        let base_tree = worktree.repo().tree_of(&from)?;
        patch.extend(diff::patch(worktree.repo(), &Snapshot { tree, from, base_tree })?);
    }
    Ok(patch)
}

/// Tells the user of a finished session how to get what was dropped, unless it landed after all.
pub fn note(worktree: &Worktree, name: &str) -> Option<String> {
    let drops = DROPS.list(worktree).ok().filter(|drops| !drops.is_empty())?;
    let is_all_back = landing::landed_files(worktree).ok().flatten().is_some_and(|landed| {
        put_back(worktree, &landed, drops)
            .is_ok_and(|(tree, unfit)| tree == landed && unfit.is_empty())
    });
    (!is_all_back)
        .then(|| format!("What you dropped is kept: `spinney diff {name} --dropped` prints it"))
}

/// `files` with the `drops` taken back, newest first, and those that conflict with them.
fn put_back(
    worktree: &Worktree,
    files: &TreeId,
    drops: Vec<Checkpoint>,
) -> Result<(TreeId, Vec<Checkpoint>)> {
    let (mut files, mut unfit) = (files.clone(), Vec::new());
    for drop in drops.into_iter().rev() {
        let ours = worktree.repo().scratch_commit(&files, &[&drop.from], "Try a merge")?;
        match worktree.repo().git().merge_tree([&ours, &drop.commit], Some(&drop.from))? {
            (merged, conflicts) if conflicts.is_empty() => files = merged,
            _ => unfit.push(drop),
        }
    }
    Ok((files, unfit))
}
