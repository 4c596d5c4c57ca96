//! The commit `from` at which a session's change starts. It is recorded, so that nothing done to
//! the base makes other commits a part of the change, and moves only when the base is taken in.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Worktree;
use super::create::created_from;
use super::plumbing::{Head, index_entry, new_entries, records};
use super::record::{Claim, Record};
use super::trail::Seen;
use crate::git::CommitId;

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
    const FILE: &str = "from.json";
}

impl Worktree {
    /// `from` for a worktree at `head`. A change of it is recorded.
    pub(crate) fn start(&self, base_tip: &CommitId, head: &Head) -> Result<CommitId> {
        let _turn = self.wait_for_turn("from.lock")?;
        let (Starts(mut starts), is_recorded) = self.starts()?;
        let shared = self.merge_base(base_tip, head)?;
        let held = self.newest_held(&starts, head, shared.as_ref());
        let start = match (shared, held) {
            (Some(shared), held) => self.next_start(base_tip, head, shared, held, starts.last())?,
            (None, held) => held.cloned().with_context(|| {
                let Self { base, branch, .. } = self;
                format!("the worktree shares no history with {base}; switch it back to {branch}")
            })?,
        };
        let (from, is_new) = (start.from.clone(), starts.last() != Some(&start));
        // Off its branch, `HEAD` may be in the middle of a rebase or a bisection.
        if (is_new || !is_recorded) && head.branch.is_some() {
            if from != start.taken {
                self.keep_commit("from", &from)?;
            }
            starts.extend(is_new.then_some(start));
            self.remember(&Starts(starts))?;
        }
        Ok(from)
    }

    /// As [`Self::start`] for a `head` that the worktree is not at, so nothing is recorded.
    pub(crate) fn start_if_at(&self, base_tip: &CommitId, head: &Head) -> Result<CommitId> {
        self.start(base_tip, &Head { branch: None, ..head.clone() })
    }

    /// For when the files have been put on `commit`.
    pub(crate) fn move_start(&self, commit: &CommitId) -> Result<()> {
        let _turn = self.wait_for_turn("from.lock")?;
        let Starts(mut starts) = self.starts()?.0;
        starts.push(Start::at(commit));
        starts.dedup();
        self.remember(&Starts(starts))
    }

    /// Forgets what was taken in before `commit`, and after.
    pub(crate) fn restart_at(&self, commit: &CommitId) -> Result<()> {
        let _turn = self.wait_for_turn("from.lock")?;
        self.remember(&Starts(vec![Start::at(commit)]))
    }

    /// The commits of the base that the worktree has had, oldest first. None is the session's work.
    pub(crate) fn taken_in(&self) -> Result<Vec<CommitId>> {
        let taken = self.starts()?.0.0.into_iter().map(|start| start.taken);
        Ok(taken.filter(|commit| self.tree_of(commit).is_ok()).collect())
    }

    /// Whether `head` has `commit`, or is merging it in.
    pub(crate) fn has_taken_in(&self, head: &Head, commit: &CommitId) -> bool {
        let mut sides = std::iter::once(&head.commit).chain(&head.merging);
        sides.any(|side| self.is_ancestor(commit, side))
    }

    /// Whether `tip` has all that `commit` brought, be it under other ids.
    pub(crate) fn has_content_of(&self, tip: &CommitId, commit: &CommitId) -> Result<bool> {
        let (tree, git) = (self.tree_of(tip)?, self.shared_git().env("GIT_ATTR_SOURCE", tip));
        Ok(self.contains(tip, commit)?
            || git.merge_tree([tip, commit], None).is_ok_and(|it| it == (tree, Vec::new())))
    }

    /// Also says whether a record has them.
    fn starts(&self) -> Result<(Starts, bool)> {
        if let Some(starts) = self.recall()? {
            return Ok((starts, true));
        }
        Ok(match self.recall::<Claim>()? {
            Some(Claim { from: Some(from), .. }) => (Starts(vec![Start::at(&from)]), true),
            claim => (self.starts_from_history(claim)?, false),
        })
    }

    /// Before format 5, snapshots noted git's merge base, which goes back when the base is
    /// rewritten. So they are gone through in order, as if each had been recorded then.
    fn starts_from_history(&self, claim: Option<Claim>) -> Result<Starts> {
        let first = claim.and_then(|claim| self.branched_at(&claim));
        let mut starts = Vec::from_iter(first.as_ref().map(Start::at));
        let mut history = self.all_seen()?;
        history.dedup_by(|later, earlier| later.from == earlier.from);
        let exists = |commit: &CommitId| self.tree_of(commit).is_ok();
        for Seen { from: shared, head, .. } in history.into_iter().filter(|it| exists(&it.from)) {
            let commit = head.filter(exists).unwrap_or(shared.clone());
            let head = Head { branch: None, commit, merging: Vec::new() };
            let held = self.newest_held(&starts, &head, Some(&shared));
            let start = self.next_start(&shared, &head, shared.clone(), held, starts.last())?;
            if start.from != start.taken {
                self.keep_commit("from", &start.from)?;
            }
            starts.push(start);
            starts.dedup();
        }
        Ok(Starts(starts))
    }

    /// Where the session's branch was made, if the reflogs show that the base was there.
    fn branched_at(&self, claim: &Claim) -> Option<CommitId> {
        let (commit, _) = created_from(self.shared_git(), &claim.branch, &claim.token).ok()??;
        let query = self.shared_git().args(["merge-base", "--fork-point", &self.base_ref()]);
        (query.arg(&commit).optional().ok()?? == commit.as_str()).then_some(commit)
    }

    fn newest_held<'a>(
        &self,
        starts: &'a [Start],
        head: &Head,
        shared: Option<&CommitId>,
    ) -> Option<&'a Start> {
        starts
            .iter()
            .rev()
            .find(|it| shared == Some(&it.taken) || self.has_taken_in(head, &it.taken))
    }

    /// `shared` is the newest commit that `head` and the base both have, and `held` the newest
    /// start that `head` has.
    fn next_start(
        &self,
        base_tip: &CommitId,
        head: &Head,
        shared: CommitId,
        held: Option<&Start>,
        last: Option<&Start>,
    ) -> Result<Start> {
        let mut next = match held {
            Some(held) if held.taken == shared || self.is_ancestor(&shared, &held.taken) => {
                held.clone()
            }
            Some(held) => Start { from: self.join(&held.from, &shared, base_tip)?, taken: shared },
            None => Start::at(&shared),
        };
        // History was rewritten here too. A rebase keeps the content that the base has dropped, and
        // a reset does not, so only the files can tell.
        if let Some(last) =
            last.filter(|last| Some(*last) != held && self.tree_of(&last.from).is_ok())
        {
            let other = self.join(&last.from, &next.taken, base_tip)?;
            if other != next.from
                && self.distance(&other, head)? < self.distance(&next.from, head)?
            {
                next.from = other;
            }
        }
        Ok(next)
    }

    /// A commit with all of `from` and of `taken`. Where they conflict it has the files of `taken`,
    /// so that the resolution shows as a part of the change.
    fn join(&self, from: &CommitId, taken: &CommitId, base_tip: &CommitId) -> Result<CommitId> {
        if self.contains(base_tip, from)? {
            return Ok(taken.clone());
        }
        if self.contains(from, taken)? {
            return Ok(from.clone());
        }
        let git = self.shared_git().env("GIT_ATTR_SOURCE", taken);
        let Ok((mut tree, conflicts)) = git.merge_tree([from, taken], None) else {
            // They share no history.
            return Ok(taken.clone());
        };
        if !conflicts.is_empty() {
            let conflicts: BTreeSet<_> = conflicts.into_iter().map(PathBuf::from).collect();
            let diff = self.shared_git().args(["diff-tree", "-r", "-z", "--no-renames"]);
            let entries = new_entries(&diff.arg(&tree).arg(taken).bytes()?);
            let entries = entries.iter().filter(|(path, _)| conflicts.contains(*path));
            let entries = entries.flat_map(|(path, entry)| index_entry(entry, path));
            tree = self.tree_with(&tree, entries.collect())?;
        }
        if tree == self.tree_of(taken)? {
            return Ok(taken.clone());
        }
        self.scratch_commit(&tree, &[taken, from], "Join two versions of the base")
    }

    /// The lines that differ between `commit` and `HEAD`. A binary file counts as one.
    fn distance(&self, commit: &CommitId, head: &Head) -> Result<usize> {
        let diff = self.shared_git().args(["diff-tree", "-r", "-z", "--numstat", "--no-renames"]);
        let lines = |record: &[u8]| {
            let record = String::from_utf8_lossy(record);
            record
                .split('\t')
                .take(2)
                .filter_map(|it| it.parse::<usize>().ok())
                .sum::<usize>()
                .max(1)
        };
        Ok(records(&diff.args([commit, &head.commit]).bytes()?).map(lines).sum())
    }

    pub(crate) fn merge_base(&self, base_tip: &CommitId, head: &Head) -> Result<Option<CommitId>> {
        if head.commit == *base_tip
            || head.merging.contains(base_tip)
            || self.is_shortly_before(base_tip, &head.commit)?
        {
            return Ok(Some(base_tip.clone()));
        }
        // With more than two commits, git answers for the first and a merge of the rest.
        let query = self.shared_git().arg("merge-base").args([base_tip, &head.commit]);
        Ok(query.args(&head.merging).optional()?.map(CommitId::new))
    }
}
