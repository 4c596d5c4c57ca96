//! The commit `from` at which a session's change starts. It is recorded, so that nothing done to
//! the base makes other commits a part of the change, and moves only when the base is taken in.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::history::Seen;
use crate::git::CommitId;
use crate::git::listing::records;
use crate::project::Exclusive;
use crate::project::Record;
use crate::project::SessionDir;
use crate::worktree::Head;
use crate::worktree::Worktree;
use crate::worktree::create::created_from;
use crate::worktree::record::Claim;
use crate::worktree::snapshot::history;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Start {
    from: CommitId,
    /// The commit of the base that was taken in. It is `from` unless the base had been rewritten.
    taken: CommitId,
}

impl Start {
    fn at(commit: &CommitId) -> Self {
        Self { from: commit.clone(), taken: commit.clone() }
    }
}

/// Oldest first. The earlier ones count again when `HEAD` goes back, as when a merge is aborted.
#[derive(Default, Serialize, Deserialize)]
struct Starts(Vec<Start>);

impl Record for Starts {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::starts;
}

/// `from` for a worktree at `head`. A change of it is recorded.
pub(crate) fn current(worktree: &Worktree, base_tip: &CommitId, head: &Head) -> Result<CommitId> {
    let _turn = worktree.dir().lock(Exclusive::Starts)?;
    let (Starts(mut starts), is_recorded) = starts(worktree)?;
    let shared = merge_base(worktree, base_tip, head)?;
    let held = newest_held(worktree, &starts, head, shared.as_ref());
    let start = match (shared, held) {
        (Some(shared), held) => next_start(worktree, base_tip, head, shared, held, starts.last())?,
        (None, held) => held.cloned().with_context(|| {
            let Worktree { base, branch, .. } = worktree;
            format!("the worktree shares no history with {base}; switch it back to {branch}")
        })?,
    };
    let (from, is_new) = (start.from.clone(), starts.last() != Some(&start));
    // Off its branch, `HEAD` may be in the middle of a rebase or a bisection.
    if (is_new || !is_recorded) && head.branch.is_some() {
        if from != start.taken {
            worktree.keep_commit("from", &from)?;
        }
        starts.extend(is_new.then_some(start));
        worktree.dir().write(&Starts(starts))?;
    }
    Ok(from)
}

/// As [`current`] for a `head` that the worktree is not at, so nothing is recorded.
pub(crate) fn if_at(worktree: &Worktree, base_tip: &CommitId, head: &Head) -> Result<CommitId> {
    current(worktree, base_tip, &Head { branch: None, ..head.clone() })
}

/// For when the files have been put on `commit`.
pub(crate) fn move_to(worktree: &Worktree, commit: &CommitId) -> Result<()> {
    let _turn = worktree.dir().lock(Exclusive::Starts)?;
    let Starts(mut starts) = starts(worktree)?.0;
    starts.push(Start::at(commit));
    starts.dedup();
    worktree.dir().write(&Starts(starts))
}

/// Forgets what was taken in before `commit`, and after.
pub(crate) fn restart_at(worktree: &Worktree, commit: &CommitId) -> Result<()> {
    let _turn = worktree.dir().lock(Exclusive::Starts)?;
    worktree.dir().write(&Starts(vec![Start::at(commit)]))
}

/// The commits of the base that the worktree has had, oldest first. None is the session's work.
pub(crate) fn taken_in(worktree: &Worktree) -> Result<Vec<CommitId>> {
    let taken = starts(worktree)?.0.0.into_iter().map(|start| start.taken);
    Ok(taken.filter(|commit| worktree.repo().tree_of(commit).is_ok()).collect())
}

/// Whether `head` has `commit`, or is merging it in.
pub(crate) fn has_taken_in(worktree: &Worktree, head: &Head, commit: &CommitId) -> bool {
    let mut sides = std::iter::once(&head.commit).chain(&head.merging);
    sides.any(|side| worktree.repo().is_ancestor(commit, side))
}

/// Also says whether a record has them.
fn starts(worktree: &Worktree) -> Result<(Starts, bool)> {
    if let Some(starts) = worktree.dir().read()? {
        return Ok((starts, true));
    }
    Ok(match worktree.dir().read::<Claim>()? {
        Some(Claim { from: Some(from), .. }) => (Starts(vec![Start::at(&from)]), true),
        claim => (starts_from_history(worktree, claim)?, false),
    })
}

/// Before format 5, snapshots noted git's merge base, which goes back when the base is
/// rewritten. So they are gone through in order, as if each had been recorded then.
fn starts_from_history(worktree: &Worktree, claim: Option<Claim>) -> Result<Starts> {
    let first = claim.and_then(|claim| branched_at(worktree, &claim));
    let mut starts = Vec::from_iter(first.as_ref().map(Start::at));
    let mut history = history::all_seen(worktree)?;
    history.dedup_by(|later, earlier| later.from == earlier.from);
    let exists = |commit: &CommitId| worktree.repo().tree_of(commit).is_ok();
    for Seen { from: shared, head, .. } in history.into_iter().filter(|it| exists(&it.from)) {
        let commit = head.filter(exists).unwrap_or(shared.clone());
        let head = Head { branch: None, commit, merging: Vec::new() };
        let held = newest_held(worktree, &starts, &head, Some(&shared));
        let start = next_start(worktree, &shared, &head, shared.clone(), held, starts.last())?;
        if start.from != start.taken {
            worktree.keep_commit("from", &start.from)?;
        }
        starts.push(start);
        starts.dedup();
    }
    Ok(Starts(starts))
}

/// Where the session's branch was made, if the reflogs show that the base was there.
fn branched_at(worktree: &Worktree, claim: &Claim) -> Option<CommitId> {
    let (commit, _) = created_from(worktree.repo().git(), &claim.branch, &claim.token).ok()??;
    let query = worktree.repo().git().args(["merge-base", "--fork-point", &worktree.base_ref()]);
    (query.arg(&commit).optional().ok()?? == commit.as_str()).then_some(commit)
}

fn newest_held<'a>(
    worktree: &Worktree,
    starts: &'a [Start],
    head: &Head,
    shared: Option<&CommitId>,
) -> Option<&'a Start> {
    starts
        .iter()
        .rev()
        .find(|it| shared == Some(&it.taken) || has_taken_in(worktree, head, &it.taken))
}

/// `shared` is the newest commit that `head` and the base both have, and `held` the newest
/// start that `head` has.
fn next_start(
    worktree: &Worktree,
    base_tip: &CommitId,
    head: &Head,
    shared: CommitId,
    held: Option<&Start>,
    last: Option<&Start>,
) -> Result<Start> {
    let mut next = match held {
        Some(held) if held.taken == shared || worktree.repo().is_ancestor(&shared, &held.taken) => {
            held.clone()
        }
        Some(held) => Start { from: join(worktree, &held.from, &shared, base_tip)?, taken: shared },
        None => Start::at(&shared),
    };
    // History was rewritten here too. A rebase keeps the content that the base has dropped, and
    // a reset does not, so only the files can tell.
    if let Some(last) =
        last.filter(|last| Some(*last) != held && worktree.repo().tree_of(&last.from).is_ok())
    {
        let other = join(worktree, &last.from, &next.taken, base_tip)?;
        if other != next.from
            && distance(worktree, &other, head)? < distance(worktree, &next.from, head)?
        {
            next.from = other;
        }
    }
    Ok(next)
}

/// A commit with all of `from` and of `taken`. Where they conflict it has the files of `taken`,
/// so that the resolution shows as a part of the change.
fn join(
    worktree: &Worktree,
    from: &CommitId,
    taken: &CommitId,
    base_tip: &CommitId,
) -> Result<CommitId> {
    if worktree.repo().contains(base_tip, from)? {
        return Ok(taken.clone());
    }
    if worktree.repo().contains(from, taken)? {
        return Ok(from.clone());
    }
    let git = worktree.repo().git().env("GIT_ATTR_SOURCE", taken);
    let Ok((mut tree, conflicts)) = git.merge_tree([from, taken], None) else {
        // They share no history.
        return Ok(taken.clone());
    };
    if !conflicts.is_empty() {
        let conflicts: BTreeSet<_> = conflicts.into_iter().map(PathBuf::from).collect();
        let mut updates = worktree.repo().updates_between(&tree, taken)?;
        updates.retain(|path, _| conflicts.contains(path));
        tree = crate::repo::tree::with_updates(worktree.repo(), Some(&tree), &updates)?;
    }
    if tree == worktree.repo().tree_of(taken)? {
        return Ok(taken.clone());
    }
    worktree.repo().scratch_commit(&tree, &[taken, from], "Join two versions of the base")
}

/// The lines that differ between `commit` and `HEAD`. A binary file counts as one.
fn distance(worktree: &Worktree, commit: &CommitId, head: &Head) -> Result<usize> {
    let diff = worktree.repo().git().args(["diff-tree", "-r", "-z", "--numstat", "--no-renames"]);
    let lines = |record: &[u8]| {
        let record = String::from_utf8_lossy(record);
        record.split('\t').take(2).filter_map(|it| it.parse::<usize>().ok()).sum::<usize>().max(1)
    };
    Ok(records(&diff.args([commit, &head.commit]).bytes()?).map(lines).sum())
}

pub(crate) fn merge_base(
    worktree: &Worktree,
    base_tip: &CommitId,
    head: &Head,
) -> Result<Option<CommitId>> {
    if head.commit == *base_tip
        || head.merging.contains(base_tip)
        || worktree.repo().is_shortly_before(base_tip, &head.commit)?
    {
        return Ok(Some(base_tip.clone()));
    }
    // With more than two commits, git answers for the first and a merge of the rest.
    let query = worktree.repo().git().arg("merge-base").args([base_tip, &head.commit]);
    Ok(query.args(&head.merging).optional()?.map(CommitId::new))
}
