//! Commits a checked batch, one change after the other, and has the base moved to the last commit.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::advance::{self, Share};
use super::commit::{Committer, Rewritten, Writer};
use super::series::Goal;
use super::{BaseMove, Journal};
use crate::config::{Config, Strategy};
use crate::git::CommitId;
use crate::session::credit;
use crate::session::queue::Batch;
use crate::worktree::Head;
use crate::worktree::Worktree;
use crate::worktree::snapshot;
use crate::{guard, text};

/// `worktrees` are those of the batch's members. After an error nothing has been lost and the
/// sessions can go on.
pub fn land(committer: &mut Committer, batch: &Batch, worktrees: &[Worktree]) -> Result<BaseMove> {
    let leader = worktrees.first().context("the batch is empty")?;
    for worktree in worktrees {
        let _turn = worktree.exclusive()?;
        Journal::recover(worktree)?.require_unlanded()?;
        worktree.clear_own_locks()?;
        // Otherwise the base would be moved through the session's files.
        let head = worktree.head()?;
        if head.branch.as_ref() == Some(&worktree.base) {
            worktree.set_head(&Head { branch: None, ..head })?;
        }
    }
    let config = committer.workspace.config.clone();
    ensure!(
        config.landing.strategy != Strategy::Pr,
        "it began on your local {}, before `strategy = \"pr\"` was set, so nothing was pushed. \
         Land it with another strategy",
        leader.base
    );
    if leader.base_tip()? != batch.snapshot.from {
        return Ok(BaseMove::Outdated);
    }
    advance::refuse_if_busy(leader)?;
    guard::changes::require_no_blocking_change(&leader.project)
        .map_err(|why| anyhow!("nothing has landed, because {why:#}"))?;
    let (mut tip, mut shares) = (batch.snapshot.from.clone(), Vec::new());
    for ((member, tree), worktree) in batch.steps.iter().zip(worktrees) {
        let message = &credit::removed_from(&text::without_controls(&member.message));
        ensure!(!message.trim().is_empty(), "the commit message is empty; nothing has landed");
        let _turn = worktree.exclusive()?;
        let (head, mut notes) = (worktree.head()?, Vec::new());
        let goal = Goal { worktree, tree, onto: &tip, message };
        let make = |writer: &Writer| {
            commits(writer, &goal, &head, member.part.is_some(), &config, &mut notes)
        };
        let commit = match committer.commit(worktree, &mut Journal::recover(worktree)?, make) {
            Err(why) if !why.is::<Rewritten>() => bail!("nothing has landed, because {why:#}"),
            made => made?,
        };
        let files = snapshot::take(worktree)?;
        if !member.is_held_by(&files) {
            return Ok(BaseMove::Outdated);
        }
        if batch.is_shared() {
            let alone = if *tree == batch.snapshot.tree { "" } else { ", and not by itself" };
            notes.push(format!("Checked together with {}{alone}", batch.names_but(member.id)));
        }
        let before = std::mem::replace(&mut tip, commit.clone());
        let follows_unchecked = !shares.is_empty();
        shares.push(Share { id: member.id, before, commit, files, notes, follows_unchecked });
    }
    ensure!(!committer.task.cancel.is_cancelled(), "the landing was cancelled; nothing has landed");
    let _turn = leader.exclusive()?;
    advance::land(leader, &mut Journal::recover(leader)?, (&batch.snapshot.from, &tip), shares)
}

/// Returns the base's next tip.
fn commits(
    writer: &Writer,
    goal: &Goal,
    head: &Head,
    is_part: bool,
    config: &Config,
    notes: &mut Vec<String>,
) -> Result<CommitId> {
    let strategy = config.landing.strategy;
    // The session's own commits hold more than a part.
    let kept = match strategy == Strategy::Squash || is_part {
        true => Ok(None),
        false => goal.as_commits(strategy, head, &config.gates),
    };
    let tip = match kept.and_then(|series| series.map(|it| writer.line(it)).transpose()) {
        Ok(Some(tip)) => tip,
        Err(why) if writer.is_cancelled() || why.is::<Rewritten>() => return Err(why),
        other => {
            let note = |why| format!("Its commits were squashed into one, because {why:#}");
            notes.extend(other.err().map(note));
            writer.line(goal.as_one_commit())?
        }
    };
    match strategy {
        Strategy::Merge => writer.one(&goal.approved(goal.tree), goal.onto, Some(tip)),
        _ => Ok(tip),
    }
}
