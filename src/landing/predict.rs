//! Foresees conflicts between sessions and with their base, by merges in git's objects alone.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::trial_objects::TrialObjects;
use crate::git::{CommitId, Git, TreeId};
use crate::process::both;
use crate::session::changes::Snapshot;
use crate::session::view::Conflict;
use crate::worktree::Worktree;

/// Fewer merges than this are not worth a second process.
const MANY_MERGES: usize = 16;

/// A session's changes.
#[derive(Clone, PartialEq)]
pub struct Work {
    pub id: u64,
    pub name: String,
    pub snapshot: Snapshot,
}

#[derive(Clone, Default)]
pub struct Prediction {
    pub conflicts: Vec<Conflict>,
    /// Files that both change, and that merge cleanly.
    pub overlaps: Vec<Conflict>,
}

impl Prediction {
    fn note(&mut self, with: &str, conflicts: &[String], shared: &[String]) {
        let overlaps = shared.iter().filter(|file| conflicts.binary_search(file).is_err());
        let overlaps = overlaps.cloned().collect();
        for (list, files) in
            [(&mut self.conflicts, conflicts.to_vec()), (&mut self.overlaps, overlaps)]
        {
            list.extend((!files.is_empty()).then(|| Conflict { with: with.into(), files }));
        }
    }
}

/// A tree, as a change to a commit.
type Side = (TreeId, CommitId);

/// Predicts for the sessions of one base, and asks git only about what is new since the last time.
pub struct Predictor {
    /// Holds the commits and the merged trees.
    objects: TrialObjects,
    paths: Memo<[TreeId; 2], Arc<Paths>>,
    commits: Memo<Side, CommitId>,
    trials: Memo<[CommitId; 2], Trial>,
}

impl Predictor {
    /// Goes on with `earlier` unless that has stored too much.
    pub fn after(earlier: Option<Self>, repository: &Worktree) -> Result<Self> {
        if let Some(earlier) = earlier.filter(|it| !it.objects.is_full()) {
            return Ok(earlier);
        }
        let (paths, commits, trials) = Default::default();
        Ok(Self { objects: TrialObjects::new(repository)?, paths, commits, trials })
    }

    /// One prediction for each of `works`. `repository` is the worktree of any of them.
    pub fn predict(&mut self, repository: &Worktree, works: &[Work]) -> Result<Vec<Prediction>> {
        let tip = repository.base_tip()?;
        let mut predictions = vec![Prediction::default(); works.len()];
        let side = |work: &Work| (work.snapshot.tree.clone(), work.snapshot.from.clone());
        let mut sides: Vec<Side> = works.iter().map(side).collect();

        let mut starts: Vec<_> = works.iter().map(|it| it.snapshot.base_tree.clone()).collect();
        let tip_tree = repository.repo().tree_of(&tip)?;

        let old: Vec<_> = (0..works.len()).filter(|at| sides[*at].1 != tip).collect();
        let both_sides =
            |&at: &usize| [&sides[at].0, &tip_tree].map(|to| [starts[at].clone(), to.clone()]);
        let paths = self.paths(repository, old.iter().flat_map(both_sides).collect())?;
        let (mut behind, mut merges) = (Vec::new(), Vec::new());
        for (at, [ours, theirs]) in old.into_iter().zip(paths.as_chunks().0) {
            if let Some(shared) = ours.overlapping_paths(theirs) {
                behind.push((at, shared));
                // As a change to `from`, the tip meets the session there, whatever its history is.
                let theirs = (tip_tree.clone(), sides[at].1.clone());
                merges.push([self.commit(&sides[at])?, self.commit(&theirs)?]);
            }
        }
        for ((at, shared), trial) in behind.into_iter().zip(self.merge(repository, &tip, &merges)?)
        {
            predictions[at].note(&repository.base, &trial.conflicts, &shared);
            // Or a session that has the base's commits would be blamed for conflicts with them.
            (sides[at], starts[at]) = ((trial.tree, tip.clone()), tip_tree.clone());
        }

        let changes = starts.into_iter().zip(&sides).map(|(from, side)| [from, side.0.clone()]);
        let paths = self.paths(repository, changes.collect())?;
        let (mut pairs, mut merges) = (Vec::new(), Vec::new());
        for (a, b) in (0..works.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
            if let Some(shared) = paths[a].overlapping_paths(&paths[b]) {
                pairs.push((a, b, shared));
                merges.push([self.commit(&sides[a])?, self.commit(&sides[b])?]);
            }
        }
        for ((a, b, shared), trial) in pairs.into_iter().zip(self.merge(repository, &tip, &merges)?)
        {
            predictions[a].note(&works[b].name, &trial.conflicts, &shared);
            predictions[b].note(&works[a].name, &trial.conflicts, &shared);
        }
        self.paths.forget_unused();
        self.commits.forget_unused();
        self.trials.forget_unused();
        Ok(predictions)
    }

    /// One git process compares all the trees that are not known yet.
    fn paths(&mut self, repository: &Worktree, pairs: Vec<[TreeId; 2]>) -> Result<Vec<Arc<Paths>>> {
        let new: HashSet<_> = pairs.iter().filter(|pair| self.paths.get(pair).is_none()).collect();
        if !new.is_empty() {
            let diff = ["diff-tree", "--stdin", "-r", "-t", "-z", "--raw", "--no-renames"];
            let input: String = new.iter().map(|pair| line(pair)).collect();
            let answers = self.objects.git(repository).args(diff).input(input).bytes()?;
            let mut rest = &*String::from_utf8_lossy(&answers);
            for pair in new {
                rest = rest.strip_prefix(&line(pair)).context("git diff-tree left out a tree")?;
                self.paths.used.insert(pair.clone(), Arc::new(Paths::take_from(&mut rest)));
            }
        }
        Ok(pairs.iter().map(|pair| self.paths.used[pair].clone()).collect())
    }

    fn commit(&mut self, side: &Side) -> Result<CommitId> {
        let make = || self.objects.commit(&side.0, &side.1);
        self.commits.get_or_make(side.clone(), make)
    }

    /// At most two git processes make all the merges that are not known yet.
    fn merge(
        &mut self,
        repository: &Worktree,
        tip: &CommitId,
        merges: &[[CommitId; 2]],
    ) -> Result<Vec<Trial>> {
        let new: Vec<_> = merges.iter().filter(|pair| self.trials.get(pair).is_none()).collect();
        if !new.is_empty() {
            let git = || self.objects.git(repository).env("GIT_ATTR_SOURCE", tip);
            let ask = |git: Git, pairs: &[&[CommitId; 2]]| {
                let input: String = pairs.iter().map(|pair| line(pair)).collect();
                let merge = ["merge-tree", "--stdin", "-z", "--name-only", "--no-messages"];
                git.args(merge).input(input).text()
            };
            let answers = if new.len() < MANY_MERGES {
                ask(git(), &new)?
            } else {
                let (first, second) = new.split_at(new.len() / 2);
                let (one, other) = (git(), git());
                let (first, second) = both(|| ask(one, first), || ask(other, second));
                first? + &second?
            };
            for (pair, answer) in new.into_iter().zip(answers.split_terminator("\0\0")) {
                self.trials.used.insert(pair.clone(), Trial::parse(answer, pair)?);
            }
        }
        let trial = |pair| self.trials.get(pair).context("git merge-tree left out a merge");
        merges.iter().map(trial).collect()
    }
}

/// A question for a git command's `--stdin`.
fn line([a, b]: &[impl Display; 2]) -> String {
    format!("{a} {b}\n")
}

#[derive(Clone)]
struct Trial {
    /// With markers where there are conflicts.
    tree: TreeId,
    /// Sorted.
    conflicts: Vec<String>,
}

impl Trial {
    fn parse(answer: &str, pair: &[CommitId; 2]) -> Result<Self> {
        let mut fields = answer.split('\0');
        let is_clean = fields.next() == Some("1");
        let tree = TreeId::new(fields.next().context("git merge-tree named no tree")?);
        // Git renames a file that is in a folder's way to `PATH~COMMIT`.
        let original = |path: &str| match path.rsplit_once('~') {
            Some((path, side)) if pair.iter().any(|it| it.as_str() == side) => path.to_owned(),
            _ => path.to_owned(),
        };
        let mut conflicts: BTreeSet<_> = fields.map(original).collect();
        conflicts.extend((conflicts.is_empty() && !is_clean).then(|| ".".to_owned()));
        Ok(Self { tree, conflicts: conflicts.into_iter().collect() })
    }
}

/// What one side changes.
#[derive(Default)]
struct Paths {
    files: BTreeSet<String>,
    folders: BTreeSet<String>,
    removed_folders: BTreeSet<String>,
}

impl Paths {
    /// Reads one answer off the front of `git diff-tree`'s output.
    fn take_from(output: &mut &str) -> Self {
        let mut paths = Self::default();
        while output.starts_with(':')
            && let Some((header, rest)) = output.split_once('\0')
            && let Some((path, rest)) = rest.split_once('\0')
        {
            *output = rest;
            if header.starts_with(":040000 000000") {
                paths.removed_folders.insert(path.to_string());
            }
            let is_folder = header.split([':', ' ']).any(|mode| mode == "040000");
            if is_folder { &mut paths.folders } else { &mut paths.files }.insert(path.into());
        }
        paths
    }

    /// The files that both change, or `None` if they cannot conflict. They can without sharing a
    /// file, when one replaces or moves a folder in which the other works.
    fn overlapping_paths(&self, other: &Self) -> Option<Vec<String>> {
        let shared: Vec<_> = self.files.intersection(&other.files).cloned().collect();
        let undermines = |a: &Self, b: &Self| {
            !a.files.is_disjoint(&b.folders) || !a.removed_folders.is_disjoint(&b.folders)
        };
        (!shared.is_empty() || undermines(self, other) || undermines(other, self)).then_some(shared)
    }
}

/// Keeps what the last prediction used, so it stays as small as the sessions are few.
struct Memo<K, V> {
    used: HashMap<K, V>,
    earlier: HashMap<K, V>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self { used: HashMap::new(), earlier: HashMap::new() }
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    fn get(&mut self, key: &K) -> Option<V> {
        self.used.extend(self.earlier.remove_entry(key));
        self.used.get(key).cloned()
    }

    fn get_or_make(&mut self, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let value = self.get(&key).map_or_else(make, Ok)?;
        self.used.insert(key, value.clone());
        Ok(value)
    }

    fn forget_unused(&mut self) {
        self.earlier = std::mem::take(&mut self.used);
    }
}
