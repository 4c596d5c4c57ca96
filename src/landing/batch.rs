//! Puts approved changes on the base's tip, one after the other, in git's objects alone.

use anyhow::{Result, bail, ensure};

use super::{Journal, merge_commits};
use crate::config::Gate;
use crate::gate;
use crate::git::{self, CommitId, DURABLY, TreeId};
use crate::session::changes::Snapshot;
use crate::session::outcome::Assembled;
use crate::session::queue::{Batch, Member};
use crate::worktree::snapshot;
use crate::worktree::snapshot::start;
use crate::worktree::{Staged, Worktree};

/// A later change that does not fit is left out. It is dealt with when it comes first.
pub fn assemble(members: &[(Worktree, &Member)], gates: &[Gate]) -> Result<Assembled> {
    let [(leader, _), ..] = members else { bail!("the batch is empty") };
    let tip = leader.base_tip()?;
    let (mut top, mut steps) = (tip.clone(), Vec::new());
    for (worktree, member) in members {
        match put_on(&top, worktree, member, gates) {
            Ok(Ok(tree)) => {
                top = leader.repo().scratch_commit(&tree, &[&top], "Put a change on the base")?;
                steps.push(((*member).clone(), tree));
            }
            Ok(Err(unfit)) if steps.is_empty() => return Ok(unfit),
            Err(error) if steps.is_empty() => return Err(error),
            _ => {}
        }
    }
    let (tree, base_tree) = (leader.repo().tree_of(&top)?, leader.repo().tree_of(&tip)?);
    if steps.iter().any(|(member, tree)| member.tree != *tree) {
        leader.keep_commit("checkpoints", &top)?;
    }
    Ok(Assembled::Ready(Batch { snapshot: Snapshot { tree, from: tip, base_tree }, steps }))
}

/// The tree with the change, or why it does not fit.
fn put_on(
    top: &CommitId,
    worktree: &Worktree,
    member: &Member,
    gates: &[Gate],
) -> Result<Result<TreeId, Assembled>> {
    let _turn = worktree.exclusive()?;
    Journal::recover(worktree)?.require_unlanded()?;
    worktree.clear_own_locks()?;
    let staged = snapshot::stage(worktree)?;
    let snapshot = &staged.snapshot;
    if !member.is_held_by(snapshot) {
        return Ok(Err(Assembled::Edited));
    }
    if !gate::files_in_conflict(worktree, snapshot, gates)?.is_empty() {
        return Ok(Err(Assembled::Conflict));
    }
    refuse_published(worktree, &staged)?;
    staged.keep("checkpoints")?;
    let mut tree = member.part.clone().unwrap_or(member.tree.clone());
    if snapshot.from != *top {
        let change = worktree.repo().scratch_commit(&tree, &[&snapshot.from], "Approved")?;
        let git = worktree.git().args(DURABLY);
        let (merged, conflicts) = merge_commits(git, &change, top, Some(&snapshot.from))?;
        if !conflicts.is_empty() {
            return Ok(Err(Assembled::Conflict));
        }
        tree = merged;
    }
    let base = &worktree.base;
    ensure!(
        tree != worktree.repo().tree_of(top)?,
        "there is nothing to land: {base} has all of it"
    );
    Ok(Ok(tree))
}

/// Commits of the base's upstream that the agent merged in would land again under other ids.
fn refuse_published(worktree: &Worktree, staged: &Staged) -> Result<()> {
    let base = &worktree.base;
    let upstream = ["for-each-ref", "--format=%(upstream)", &worktree.base_ref()];
    let upstream = worktree.repo().git().args(upstream).text()?;
    let tip = (!upstream.is_empty()).then(|| git::tip(&worktree.project.git_dir, &upstream));
    let Some(tip) = tip.transpose()?.flatten() else { return Ok(()) };
    let query = worktree.repo().git().arg("merge-base").args([&tip, &staged.head.commit]);
    let Some(shared) = query.args(&staged.head.merging).optional()?.map(CommitId::new) else {
        return Ok(());
    };
    let mut known = start::taken_in(worktree)?;
    known.push(staged.base_tip.clone());
    let upstream = upstream.trim_start_matches("refs/remotes/").trim_start_matches("refs/heads/");
    ensure!(
        known.iter().rev().any(|commit| worktree.repo().is_ancestor(&shared, commit)),
        "it has commits of {upstream} that {base} lacks, and landing would publish them a second \
         time. Run `git pull` on {base}, then approve again"
    );
    Ok(())
}

impl Member {
    pub(super) fn is_held_by(&self, snapshot: &Snapshot) -> bool {
        snapshot.tree == self.tree && snapshot.base_tree == self.base_tree
    }
}
