//! Makes the user's commit of a checked tree, and has the base moved to it.

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::{Journal, Published, advance, hooked};
use crate::files;
use crate::git::{self, CommitId, TreeId};
use crate::process::Cancel;
use crate::process::tree::Marker;
use crate::worktree::Worktree;
use crate::worktree::plumbing::Head;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Committing {
    /// Where `HEAD` goes back to.
    head: Head,
    /// Whether the branch moves with `HEAD` meanwhile.
    on_branch: bool,
    marker: Marker,
}

/// Lands `tree`, which the worktree holds, as one commit on `onto`. After an error nothing has
/// been lost and the session can go on.
pub fn publish(
    worktree: &Worktree,
    tree: &TreeId,
    onto: &CommitId,
    message: &str,
    cancel: &Cancel,
) -> Result<Published> {
    let _turn = worktree.exclusive()?;
    let mut journal = Journal::recover(worktree)?;
    if let Some(commit) = journal.landed {
        return Ok(Published::Landed { commit });
    }
    let staged = worktree.stage()?;
    if staged.snapshot.tree != *tree {
        return Ok(Published::Edited);
    }
    // A tree that was not combined with `onto` would revert the commits that it lacks.
    if staged.base_tip != *onto || staged.snapshot.merge_base != *onto {
        return Ok(Published::BaseMoved);
    }
    let base = &worktree.base;
    ensure!(staged.snapshot.has_changes(), "there is nothing to land: {base} has all of it");
    ensure!(!message.trim().is_empty(), "the commit message is empty; nothing has landed");
    advance::refuse_if_busy(worktree)?;

    // Hooks may read the branch's name, but only a branch of our own is moved for them.
    let head = staged.head.clone();
    let on_branch = worktree.made_branch() && head.branch.as_ref() == Some(&worktree.branch);
    if on_branch && head.commit != *onto {
        worktree.keep_commit("checkpoints", &head.commit)?;
    }
    let committing = Committing { head, on_branch, marker: Marker::unique() };
    journal.committing = Some(committing.clone());
    journal.save(worktree)?;
    staged.install_index()?;
    // A hook may ask for a snapshot.
    drop(staged);
    let made = commit(worktree, onto, message, &committing, cancel);
    put_head_back(worktree, &mut journal)?;
    let commit = made.map_err(|why| anyhow!("nothing has landed, because {why:#}"))?;

    let parents = worktree.shared_git().args(["rev-parse", &format!("{commit}^@")]).text()?;
    let is_checked = worktree.tree_of(&commit)? == *tree && parents == onto.as_str();
    if !is_checked || worktree.snapshot()?.tree != *tree {
        return Ok(Published::Edited);
    }
    worktree.keep_commit("commits", &commit)?;
    ensure!(!cancel.is_cancelled(), "the landing was cancelled; nothing has landed");
    advance::advance(worktree, &mut journal, onto, &commit)
}

fn commit(
    worktree: &Worktree,
    onto: &CommitId,
    message: &str,
    committing: &Committing,
    cancel: &Cancel,
) -> Result<CommitId> {
    let branch = committing.on_branch.then(|| worktree.branch.clone());
    worktree.set_head(&Head { branch, commit: onto.clone(), merging: Vec::new() })?;
    // Git would take the author from a cherry-pick that the agent left open.
    worktree.plumbing().args(["cherry-pick", "--quit"]).run()?;
    let file = worktree.project.session_dir(worktree.id).join("commit-message");
    files::write_atomic(&file, message)?;
    let file = file.to_str().context("the path of spinney's state is not UTF-8")?;
    let args = ["commit", "--quiet", "--cleanup=whitespace", "--file", file];
    hooked::run(&worktree.path, &worktree.env, &committing.marker, &args, cancel)?;
    Ok(worktree.head()?.commit)
}

/// Takes back a commit that was cut short.
pub(super) fn recover(worktree: &Worktree, journal: &mut Journal) -> Result<()> {
    let Some(committing) = &journal.committing else { return Ok(()) };
    hooked::end_orphans(&committing.marker);
    put_head_back(worktree, journal)
}

fn put_head_back(worktree: &Worktree, journal: &mut Journal) -> Result<()> {
    if let Some(Committing { mut head, on_branch, .. }) = journal.committing.take()
        && worktree.admin_dir().is_ok()
    {
        // The user's branch was free meanwhile. If it moved, going back on it would rewind it.
        if !on_branch && let Some(branch) = &head.branch {
            let tip = git::branch_tip(&worktree.project.git_dir, branch)?;
            if tip.as_ref() != Some(&head.commit) || *branch == worktree.base {
                head.branch = None;
            }
        }
        worktree.clear_own_locks()?;
        worktree.set_head(&head)?;
    }
    journal.save(worktree)
}
