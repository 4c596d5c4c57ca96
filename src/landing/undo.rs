//! Takes a landing back, by moving the base back or by a revert, and readies the session to land
//! again.

use anyhow::{Context, Result, ensure};

use super::Journal;
use super::advance::{self, Purpose};
use super::commit::{Committer, Rewritten, Writer};
use super::series::PlannedCommit;
use crate::git::CommitId;
use crate::session::changes::Snapshot;
use crate::worktree::Head;
use crate::worktree::record;
use crate::worktree::snapshot;
use crate::worktree::snapshot::start;
use crate::worktree::{Worktree, disk};
use crate::{files, text};

pub struct Undone {
    /// What became of the base.
    pub how: String,
    /// The base's new tip, if that was checked only as a part of a batch.
    pub unchecked: Option<CommitId>,
}

/// Removes the landed changes from the base. A second call only says how. Where that takes a
/// revert, `commit` makes it.
pub fn undo(worktree: &Worktree, commit: impl Fn(&Revert) -> Result<CommitId>) -> Result<Undone> {
    let _turn = worktree.exclusive()?;
    let mut journal = Journal::recover(worktree)?;
    let landing = journal.before.clone().zip(journal.landed.clone());
    let (before, landed) = landing.context("the record of its landing is gone")?;
    let (base, short) = (&worktree.base, landed.short());
    let from = journal.files.as_ref().map_or(&before, |files| &files.from);
    files::write_durable(&worktree.dir().landed_on(), from.as_str())?;
    // Another pass is needed only if the base moves meanwhile.
    loop {
        if let Some(to) = &journal.undone {
            let how = match *to == before {
                true => format!("Moved {base} back to {}", to.short()),
                false => format!("Reverted {short}; {base} is at {}", to.short()),
            };
            return Ok(Undone {
                how,
                unchecked: (*to == before && journal.follows_unchecked).then_some(before),
            });
        }
        let tip = worktree.base_tip()?;
        let (to, purpose) = if tip == landed && !is_elsewhere(worktree, &before, &landed)? {
            (before.clone(), Purpose::Rewind)
        } else if let Some(revert) = Revert::of(worktree, &before, &landed, &tip)? {
            // It goes by content, so it also finds a landing that has been rebased.
            let commit = commit(&revert)?;
            journal = Journal::recover(worktree)?;
            (commit, Purpose::Revert)
        } else {
            ensure!(
                worktree.repo().contains(&tip, &landed)?,
                "{base} no longer has {short}, as which it landed, so nothing was changed"
            );
            (tip.clone(), Purpose::Revert)
        };
        advance::advance_for(purpose, worktree, &mut journal, (&tip, &to), Vec::new())?;
    }
}

/// Whether another branch, a tag or a discarded session has some of the landing, and would bring
/// it back to a rewound base.
fn is_elsewhere(worktree: &Worktree, before: &CommitId, landed: &CommitId) -> Result<bool> {
    let range = format!("{before}..{landed}");
    let commits = worktree.repo().git().args(["rev-list", "--first-parent", &range]).text()?;
    let first = commits.lines().last().unwrap_or(landed.as_str());
    let query = ["for-each-ref", "--format=%(refname)", "--contains", first];
    let kinds = ["refs/heads", "refs/remotes", "refs/tags", "refs/spinney"];
    let holders = worktree.repo().git().args(query).args(kinds).text()?;
    let own = [&worktree.base, &worktree.branch].map(|name| format!("refs/heads/{name}"));
    let kept = worktree.ref_prefix();
    Ok(holders.lines().any(|name| !own.iter().any(|own| own == name) && !name.starts_with(&kept)))
}

/// A commit that is yet to be made: the base's tip without the landed changes.
pub struct Revert {
    pub snapshot: Snapshot,
    message: String,
}

impl Revert {
    /// `None` if `tip` has none of the changes left.
    fn of(
        worktree: &Worktree,
        before: &CommitId,
        landed: &CommitId,
        tip: &CommitId,
    ) -> Result<Option<Self>> {
        let git = worktree.repo().git().env("GIT_ATTR_SOURCE", tip);
        let (tree, conflicts) = git.merge_tree([tip, before], Some(landed))?;
        ensure!(
            conflicts.is_empty(),
            "a revert conflicts with later commits on {} in {}. Nothing was changed; \
             use `git revert` to resolve that by hand",
            worktree.base,
            text::listed(&conflicts)
        );
        let base_tree = worktree.repo().tree_of(tip)?;
        if tree == base_tree {
            return Ok(None);
        }
        let log = ["log", "-1", "--no-show-signature", "--format=%s"];
        let subject = worktree.repo().git().args(log).arg(landed).text()?;
        let message = format!("revert: {subject}\n\nThis reverts {before}..{landed}.");
        Ok(Some(Self { snapshot: Snapshot { tree, from: tip.clone(), base_tree }, message }))
    }

    /// Only for the `commit` that [`undo`] calls.
    pub fn commit(&self, committer: &mut Committer, worktree: &Worktree) -> Result<CommitId> {
        let draft = PlannedCommit {
            tree: self.snapshot.tree.clone(),
            message: self.message.clone(),
            author: None,
        };
        let make = |writer: &Writer| writer.one(&draft, &self.snapshot.from, None);
        match committer.commit(worktree, &mut Journal::recover(worktree)?, make) {
            Err(why) if why.is::<Rewritten>() => {
                anyhow::bail!("{why} in the revert; use `git revert` by hand")
            }
            made => made,
        }
    }
}

/// Makes the changes of an undone landing show again in its restored worktree. Does nothing for
/// any other session.
pub fn reopen(worktree: &Worktree) -> Result<()> {
    let file = worktree.dir().landed_on();
    let Some(before) = files::read_text(&file, 1 << 10)?.map(CommitId::new) else { return Ok(()) };
    let _turn = worktree.exclusive()?;
    // After a revert the base may still have the session's own commits, which then count as landed.
    start::restart_at(worktree, &before)?;
    if start::if_at(worktree, &worktree.base_tip()?, &worktree.head()?)? != before {
        let staged = snapshot::stage(worktree)?;
        staged.save("checkpoints")?;
        let is_own = |branch: &String| record::made_branch(worktree) && *branch == worktree.branch;
        let branch = staged.head.branch.clone().filter(is_own);
        worktree.set_head(&Head { branch, commit: before.clone(), merging: Vec::new() })?;
        start::restart_at(worktree, &before)?;
    }
    Journal::default().save(worktree)?;
    disk::delete(&file)
}
