//! Turns what is on disk into a tree, without touching or trusting the agent's index.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::Worktree;
use super::disk::entry_at;
use super::index::{BaseIndex, copy_index};
use super::plumbing::{Head, as_path, index_entry, new_entries, path_list, records};
use super::rules::{Drift, WAY_OUT};
use super::spelling::Spelling;
use super::stored::Inputs;
use crate::git::{CommitId, Git, TreeId};
use crate::process::both;
use crate::session::changes::Snapshot;
use crate::text;

/// Limits on new files that were never given to `git add`.
pub const MAX_UNTRACKED_FILES: usize = 20_000;
pub const MAX_UNTRACKED_BYTES: u64 = 1 << 30;

/// A snapshot and the index that holds it. No other snapshot is taken while this lives.
pub(crate) struct Staged<'a> {
    worktree: &'a Worktree,
    pub snapshot: Snapshot,
    pub head: Head,
    pub base_tip: CommitId,
    pub index: PathBuf,
    _turn: File,
}

impl Staged<'_> {
    pub fn git(&self) -> Git {
        self.worktree.git_on_index(&self.index, &self.snapshot.from)
    }

    /// Makes our index the worktree's own.
    pub fn install_index(&self) -> Result<()> {
        copy_index(&self.index, &self.worktree.admin_dir()?.join("index"))
    }

    /// As [`Self::save`], but with no new commit where `HEAD` holds all that is on disk.
    pub fn keep(&self, kind: &str) -> Result<()> {
        let Head { commit, merging, .. } = &self.head;
        if merging.is_empty() && self.worktree.tree_of(commit)? == self.snapshot.tree {
            return self.worktree.keep_commit(kind, commit);
        }
        self.save(kind).map(drop)
    }

    /// Saves the disk and the commits behind it under `refs/spinney/ID/KIND/`.
    pub fn save(&self, kind: &str) -> Result<CommitId> {
        let parents = std::iter::once(&self.head.commit).chain(&self.head.merging);
        let message = format!("Save the work on {}", self.worktree.branch);
        let commit = self.worktree.record_commit(&self.snapshot.tree, parents, &message)?;
        self.worktree.keep_commit(kind, &commit)?;
        Ok(commit)
    }
}

impl Worktree {
    /// What is on disk: every path tracked in `from`, `HEAD` or the index, and files that
    /// are not ignored. What spinney cloned or linked counts only once it is given to git, and a
    /// link of spinney's never does.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.stage()?.snapshot)
    }

    /// For a worktree that has just been checked out: its commit's files, or else its index's.
    pub fn staged_snapshot(&self, has_changes: bool) -> Result<Snapshot> {
        let from = self.head()?.commit;
        let base_tree = self.tree_of(&from)?;
        let staged = has_changes.then(|| self.plumbing().arg("write-tree").text()).transpose()?;
        Ok(Snapshot { tree: staged.map_or(base_tree.clone(), TreeId::new), from, base_tree })
    }

    pub(crate) fn stage(&self) -> Result<Staged<'_>> {
        let turn = self.wait_for_turn("snapshot.lock")?;
        let index = self.project.session_dir(self.id).join("snapshot.index");
        let (snapshot, head, base_tip) = self.under_steady_rules(|| {
            let find_place = || -> Result<_> {
                let (head, base_tip) = (self.head()?, self.base_tip()?);
                Ok((self.start(&base_tip, &head)?, head, base_tip))
            };
            let (place, drift) = both(find_place, || Drift::of(self));
            let ((from, head, base_tip), drift) = (place?, drift?);
            let base = BaseIndex::new(self, &from, &drift)?;
            let tree = self.fill_index(&index, &base, &from, &drift)?;
            let snapshot = Snapshot { tree, base_tree: self.tree_of(&from)?, from };
            Ok((snapshot, head, base_tip))
        })?;
        if let Some(theirs) = head.merging.first() {
            self.note_unmerged(theirs, &snapshot.tree)?;
        }
        Ok(Staged { worktree: self, snapshot, head, base_tip, index, _turn: turn })
    }

    fn fill_index(
        &self,
        index: &Path,
        base: &BaseIndex,
        from: &CommitId,
        drift: &Drift,
    ) -> Result<TreeId> {
        let (listed, in_index) = both(|| base.status(), || self.index_changes(from));
        let (listed, in_index) = (listed?, in_index?);
        let submodules = self.submodules()?;
        let provided = self.provided()?;
        let is_link = |path: &&Path| self.path.join(path).is_symlink();
        let links: HashSet<&Path> =
            provided.linked.iter().map(PathBuf::as_path).filter(is_link).collect();
        let provided: HashSet<&Path> =
            provided.cloned.iter().chain(&provided.linked).map(PathBuf::as_path).collect();
        let is_own = |path: &&Path| !path.ancestors().any(|above| provided.contains(above));

        let tracked: BTreeSet<&Path> =
            listed.iter().filter(|entry| entry.tracked).map(|entry| &*entry.path).collect();
        let committed = listed.iter().filter(|entry| entry.committed).map(|entry| &entry.path);
        let added = committed.chain(in_index.keys()).map(PathBuf::as_path);
        let added = added.filter(|path| !path.ancestors().any(|above| links.contains(above)));
        let others = listed.iter().map(|entry| &*entry.path).filter(is_own);
        let mut paths: BTreeSet<&Path> =
            others.chain(added).chain(tracked.iter().copied()).collect();
        let Spelling { renamed, shadowed } = match self.may_fold_names() {
            true => self.spelling(&base.tracked()?, in_index.keys().map(|it| &**it), &paths)?,
            false => Spelling::default(),
        };
        paths.extend(renamed.iter().flat_map(|(old, new)| [&**old, new]));

        // `unseen` paths are not on disk and need not be, so the agent's index speaks for them.
        let (mut present, mut absent, mut unseen, mut untracked) = (vec![], vec![], vec![], vec![]);
        for path in paths {
            match entry_at(&self.path, path)? {
                _ if renamed.contains_key(path) => absent.push(path),
                _ if shadowed.contains(path) => unseen.push(path),
                Some(entry) if entry.is_file() || entry.is_symlink() => {
                    present.push(path);
                    if !tracked.contains(path) && !in_index.contains_key(path) {
                        untracked.push((path, entry.len()));
                    }
                }
                Some(entry) if entry.is_dir() => {
                    match (submodules.contains(path), self.path.join(path).join(".git").exists()) {
                        (true, true) => present.push(path),
                        (true, false) => unseen.push(path),
                        (false, true) => bail!(
                            "{0} is a git repository of its own, so its files cannot land. Delete \
                             {0}/.git, ignore the folder, or make it a submodule",
                            path.display()
                        ),
                        (false, false) => absent.push(path),
                    }
                }
                _ => absent.push(path),
            }
        }
        check_limits(&untracked)?;
        super::git_crypt::refuse_plain_text(self, from, &present)?;
        for path in submodules.iter().filter(|path| self.path.join(path).join(".git").exists()) {
            self.check_submodule(path, present.contains(&&**path))?;
        }
        let outside: HashSet<_> =
            base.outside_sparse_checkout(absent.clone())?.into_iter().collect();
        absent.retain(|path| !outside.contains(path));
        unseen.extend(outside);

        let removal = format!("0 {}", "0".repeat(from.as_str().len()));
        let removed = absent.into_iter().map(|path| (&removal, path));
        let adopted = unseen.into_iter().filter_map(|path| Some((in_index.get(path)?, path)));
        let line = |(entry, path): (&String, &Path)| index_entry(entry, path);
        let entries: Vec<u8> = removed.chain(adopted).flat_map(line).collect();

        let store = |git: &dyn Fn() -> Git| -> Result<TreeId> {
            base.copy_to(index)?;
            update_index(git, &entries, &present)?;
            Ok(TreeId::new(git().arg("write-tree").text()?))
        };
        let git = || self.git_on_index(index, from);
        let inputs = || Inputs::of((&base.file, from), &entries, &self.path, &present);
        let inputs = drift.is_none().then(inputs);
        let tree = self.store_once(index, inputs.flatten(), || store(&|| drift.undo(git())))?;
        drift.check_ignored(git, &untracked, is_own)?;
        // Neither tree is safe to pick: the later rule may hide code, or it may encrypt a secret.
        let later = drift.in_storing();
        if !later.is_empty() {
            let differing = self.changed_paths(&tree, &store(&git)?)?;
            let differing: Vec<_> = differing.iter().map(|path| path.to_string_lossy()).collect();
            ensure!(
                differing.is_empty(),
                "git would store {} differently than when the session began, after a change to \
                 {}. Nothing is lost: undo that change. {WAY_OUT}",
                text::listed(&differing),
                text::listed(&later)
            );
        }
        Ok(tree)
    }

    /// The mode and id, as `--index-info` reads them, of each path where the agent's index differs
    /// from `from`.
    fn index_changes(&self, from: &CommitId) -> Result<BTreeMap<PathBuf, String>> {
        let diff = ["diff-index", "--cached", "-z", "--no-renames", "--ignore-submodules=none"];
        Ok(new_entries(&self.plumbing().args(diff).arg(from).arg("--").bytes()?))
    }

    /// The paths that `.gitmodules` names.
    pub(crate) fn submodules(&self) -> Result<BTreeSet<PathBuf>> {
        if !self.path.join(".gitmodules").is_file() {
            return Ok(BTreeSet::new());
        }
        let query =
            ["config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$"];
        // Conflict markers make the file unreadable for a while.
        let output = self.plumbing().args(query).output()?.stdout;
        let value =
            |record: &'_ [u8]| Some(as_path(&record[memchr::memchr(b'\n', record)? + 1..]).into());
        Ok(records(&output).filter_map(value).collect())
    }

    /// A tree holds only a submodule's commit id, so the gates must see no more than that commit,
    /// and others must be able to get it.
    fn check_submodule(&self, path: &Path, moved: bool) -> Result<()> {
        let git = || self.plumbing_in(&self.path.join(path));
        let shown = path.display();
        ensure!(
            git().args(["status", "--porcelain", "-unormal"]).bytes()?.is_empty(),
            "the submodule {shown} has uncommitted changes, which cannot land from here. Commit \
             and push them in the submodule, or undo them"
        );
        let unpushed = ["rev-list", "-1", "HEAD", "--not", "--remotes", "--"];
        ensure!(
            !moved || git().args(unpushed).bytes()?.is_empty(),
            "the submodule {shown} is at a commit that has not been pushed. Push it first"
        );
        Ok(())
    }
}

/// Enters `entries`, which are for `--index-info`, and then hashes the files `present`.
pub(super) fn update_index(git: impl Fn() -> Git, entries: &[u8], present: &[&Path]) -> Result<()> {
    for (source, input) in [("--index-info", entries.to_vec()), ("--stdin", path_list(present))] {
        if !input.is_empty() {
            let update = ["update-index", "--add", "--remove", "--replace", "-z", source];
            git().args(update).input(input).run()?;
        }
    }
    Ok(())
}

pub(super) fn check_limits(untracked: &[(&Path, u64)]) -> Result<()> {
    let too_many = untracked.len() > MAX_UNTRACKED_FILES;
    let weight = |bytes: u64| if too_many { 1 } else { bytes };
    let total: u64 = untracked.iter().map(|(_, bytes)| weight(*bytes)).sum();
    if !too_many && total <= MAX_UNTRACKED_BYTES {
        return Ok(());
    }
    let mut weights = BTreeMap::<&Path, u64>::new();
    for (path, bytes) in untracked {
        for above in path.ancestors().filter(|above| above.file_name().is_some()) {
            *weights.entry(above).or_default() += weight(*bytes);
        }
    }
    // The heaviest path; among equals the deepest.
    let heaviest = weights.into_iter().max_by_key(|(_, weight)| *weight);
    let place = heaviest.filter(|(_, weight)| *weight > 1).map_or(Path::new("."), |(path, _)| path);
    bail!(
        "the new files are over the limit of {MAX_UNTRACKED_FILES} files or {} GiB; the largest \
         part is in {}. Nothing is lost: add it to .gitignore, delete it, or `git add` it",
        MAX_UNTRACKED_BYTES >> 30,
        place.display()
    )
}
