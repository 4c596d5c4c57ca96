//! Merges the base's tip into a session's worktree.

use anyhow::Result;

use super::{Combined, Journal};
use crate::config::Gate;
use crate::gate;
use crate::git::{CommitId, Git, TreeId};
use crate::worktree::replace::{self, Replacement};
use crate::worktree::snapshot::{self, start};
use crate::worktree::{Head, Staged, Worktree, record, unresolved};

/// What to merge in. By default that is the base's tip.
#[derive(Default)]
pub(super) struct Sources {
    /// The tip of a pull request's branch, which goes first.
    pub theirs: Option<CommitId>,
    pub skips_base: bool,
    /// A commit of the session's whose changes the base has, though not the commit itself.
    pub base_from: Option<CommitId>,
    /// The session's commits have landed, so its branch starts again at the base.
    pub restarts: bool,
}

impl Sources {
    /// The next commit that the worktree lacks.
    fn missing(&self, worktree: &Worktree, staged: &Staged) -> Option<CommitId> {
        let theirs =
            self.theirs.clone().filter(|it| !start::has_taken_in(worktree, &staged.head, it));
        let lacks_base = !self.skips_base && staged.snapshot.from != staged.base_tip;
        theirs.or_else(|| lacks_base.then(|| staged.base_tip.clone()))
    }
}

/// Brings the worktree to the `approved` changes on top of the base's tip, after a checkpoint.
/// Nothing may be running in it. It can be called again with the same tree whenever the base moves.
pub fn combine(worktree: &Worktree, approved: &TreeId, gates: &[Gate]) -> Result<Combined> {
    combine_with(worktree, approved, gates, &Sources::default())
}

/// As [`combine`], for a session that has landed `approved`, or a part of it, and may land again.
pub fn continue_after_landing(
    worktree: &Worktree,
    approved: &TreeId,
    gates: &[Gate],
) -> Result<Combined> {
    let turn = worktree.exclusive()?;
    if Journal::recover(worktree)?.landed.is_some() {
        unresolved::forget_conflicts(worktree)?;
        replace::forget(worktree)?;
        Journal::default().save(worktree)?;
    }
    drop(turn);
    combine_with(worktree, approved, gates, &Sources { restarts: true, ..Sources::default() })
}

/// The latest of the commits that `later` has and `earlier` lacks, one to a line.
pub fn commits_between(
    worktree: &Worktree,
    earlier: &CommitId,
    later: &CommitId,
) -> Result<String> {
    let list = ["rev-list", "--max-count=30", "--no-commit-header", "--format=- %h %s"];
    let listed = worktree.repo().git().args(list).arg(format!("{earlier}..{later}")).text()?;
    Ok(crate::text::printable(&listed).into())
}

pub(super) fn combine_with(
    worktree: &Worktree,
    approved: &TreeId,
    gates: &[Gate],
    sources: &Sources,
) -> Result<Combined> {
    let _turn = worktree.exclusive()?;
    Journal::recover(worktree)?.require_unlanded()?;
    worktree.clear_own_locks()?;
    let mut merged = replace::finish(worktree, approved.as_str())?;
    // Each pass puts one merge on disk, and the next one checks what that left.
    loop {
        let staged = snapshot::stage(worktree)?;
        let snapshot = &staged.snapshot;
        // With another `from`, the same tree would stand for other changes.
        let is_merged =
            merged.is_some_and(|it| it.tree == snapshot.tree && it.onto == snapshot.from);
        if !is_merged && snapshot.tree != *approved {
            return Ok(Combined::Edited);
        }
        let files = gate::files_in_conflict(worktree, snapshot, gates)?;
        if !files.is_empty() {
            return Ok(Combined::Conflict { files });
        }
        let Some(theirs) = sources.missing(worktree, &staged) else {
            if !is_merged {
                staged.keep("checkpoints")?;
            }
            let (tree, onto) = (snapshot.tree.clone(), snapshot.from.clone());
            return Ok(Combined::Ready { tree, onto });
        };
        let merge = plan(worktree, &staged, [staged.save("checkpoints")?, theirs], sources)?;
        replace::apply(staged, approved.as_str(), &merge)?;
        merged = Some(merge);
    }
}

/// Works the merge out in git's objects.
fn plan(
    worktree: &Worktree,
    staged: &Staged,
    [ours, theirs]: [CommitId; 2],
    sources: &Sources,
) -> Result<Replacement> {
    let is_base = theirs == staged.base_tip;
    let from = is_base.then(|| sources.base_from.as_ref().unwrap_or(&staged.snapshot.from));
    let (to, conflicts) = merge_commits(worktree.git(), &ours, &theirs, from)?;
    let name = if is_base { &worktree.base } else { "what others pushed" };
    let message = format!("Merge {name} into {}", worktree.branch);
    // With commits in its history whose content is gone, the worktree would delete that content if
    // the base got them back. So the session's work then starts again as one commit.
    let drops_commits =
        is_base && !worktree.repo().has_content_of(&theirs, &staged.snapshot.from)?;
    let ours = match drops_commits {
        true => {
            let fork =
                start::merge_base(worktree, &theirs, &staged.head)?.unwrap_or(theirs.clone());
            worktree.repo().record_commit(&staged.snapshot.tree, [&fork], "Save the work")?
        }
        false => ours,
    };
    let merged = worktree.repo().record_commit(&to, [&ours, &theirs], &message)?;
    worktree.keep_commit("checkpoints", &merged)?;
    // A branch that the agent switched to is not ours to move, nor one of the user's to rewrite.
    let may_move = |branch: &String| {
        *branch == worktree.branch
            && (record::made_branch(worktree) || !(drops_commits || sources.restarts))
    };
    let branch = staged.head.branch.clone().filter(may_move);
    // Conflict markers are never committed, so with conflicts `HEAD` is mid-merge.
    let head = match conflicts.is_empty() {
        true if sources.restarts => Head { branch, commit: theirs.clone(), merging: Vec::new() },
        true => Head { branch, commit: merged, merging: Vec::new() },
        false => Head { branch, commit: ours, merging: vec![theirs.clone()] },
    };
    unresolved::note_conflicts(worktree, &theirs, &to, &conflicts)?;
    let onto = if is_base { theirs } else { start::if_at(worktree, &staged.base_tip, &head)? };
    Ok(Replacement { tree: to, onto, head: Some(head), shown: conflicts })
}

/// The merge of `ours` and the base's commit `onto`, and the files that conflict in it.
pub(crate) fn merge_commits(
    git: Git,
    ours: &CommitId,
    onto: &CommitId,
    from: Option<&CommitId>,
) -> Result<(TreeId, Vec<String>)> {
    git.env("GIT_ATTR_SOURCE", onto).merge_tree([ours, onto], from)
}
