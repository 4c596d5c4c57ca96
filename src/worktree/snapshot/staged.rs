//! A snapshot that stays the latest while its worktree is merged, rewritten or removed.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;

use super::base_index::copy_index;
use crate::files;
use crate::git::listing::{as_path, path_list, records};
use crate::git::{CommitId, Git, TreeId};
use crate::repo::oid;
use crate::repo::tree::Entry;
use crate::repo::tree::{Updates, index_info, with_updates};
use crate::session::changes::Snapshot;
use crate::worktree::{Head, Worktree};

/// No other snapshot is taken while this lives.
pub(crate) struct Staged<'a> {
    pub worktree: &'a Worktree,
    pub snapshot: Snapshot,
    pub head: Head,
    pub base_tip: CommitId,
    pub(super) index: OnceLock<PathBuf>,
    pub(super) _lock: File,
}

impl Staged<'_> {
    /// An index of all of the snapshot. It is made at the first call, since that takes time in a
    /// large repository.
    pub fn index(&self) -> Result<&Path> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        let (Snapshot { tree, base_tree, from }, dir) = (&self.snapshot, self.worktree.dir());
        let index = dir.snapshot_index();
        files::unless_missing(std::fs::remove_file(index.with_added_extension("lock")))?;
        copy_index(&dir.base_index(), &index)?;
        let updates = self.worktree.repo().updates_between(base_tree, tree)?;
        self.update_index(self.worktree.git_on_index(&index, from), &updates)?;
        Ok(self.index.get_or_init(|| index))
    }

    fn update_index(&self, git: Git, updates: &Updates) -> Result<()> {
        if updates.is_empty() {
            return Ok(());
        }
        let update = ["update-index", "--add", "--remove", "--replace", "-z", "--index-info"];
        git.args(update).input(index_info(updates, self.snapshot.tree.as_str())).run()
    }

    /// Writes the files in which `to` differs, under the attributes of `base`, and notes them in
    /// `index`. Git is shown only those paths, so it does not look at any other file.
    pub fn check_out(&self, to: &TreeId, base: &CommitId, index: &Path) -> Result<()> {
        let (worktree, repo, now) = (self.worktree, self.worktree.repo(), &self.snapshot.tree);
        let (new, objects) = (repo.updates_between(now, to)?, repo.objects()?);
        let tree = objects.find_tree(oid(now.as_str())?)?;
        let old: Updates = new.keys().map(|path| (path.clone(), Entry::at(&tree, path))).collect();
        let switch = |index: &Path, trees: [&TreeId; 2]| {
            let refresh = ["update-index", "-q", "--refresh"];
            worktree.git_on_index(index, &self.snapshot.from).args(refresh).output()?;
            let git = || worktree.git_on_index(index, base);
            git().args(["read-tree", "-m", "-u"]).args(trees).run()?;
            git().args(["ls-files", "-t", "-z"]).bytes()
        };
        self.update_index(super::on_empty_index(worktree, base)?(), &old)?;
        let parts = [&with_updates(repo, None, &old)?, &with_updates(repo, None, &new)?];
        // A file that was committed against its own attributes counts as unchanged only by the times
        // that the whole index has for it. The second try also fails on what the first has written.
        let listing = switch(&worktree.dir().hashing_index(), parts)
            .or_else(|why| switch(self.index()?, [now, to]).or(Err(why)))?;
        self.update_index(worktree.git_on_index(index, base), &new)?;

        // Without its mark, a file that a sparse checkout leaves off the disk counts as deleted.
        let left_off =
            path_list(records(&listing).filter_map(|it| it.strip_prefix(b"S ")).map(as_path));
        if !left_off.is_empty() {
            let mark = ["update-index", "--skip-worktree", "-z", "--stdin"];
            worktree.git_on_index(index, base).args(mark).input(left_off).run()?;
        }
        Ok(())
    }

    pub fn git(&self) -> Result<Git> {
        Ok(self.worktree.git_on_index(self.index()?, &self.snapshot.from))
    }

    /// Makes our index the worktree's own.
    pub fn install_index(&self) -> Result<()> {
        copy_index(self.index()?, &self.worktree.admin_dir()?.join("index"))
    }

    /// As [`Self::save`], but with no new commit where `HEAD` holds all that is on disk.
    pub fn keep(&self, kind: &str) -> Result<()> {
        let Head { commit, merging, .. } = &self.head;
        if merging.is_empty() && self.worktree.repo().tree_of(commit)? == self.snapshot.tree {
            return self.worktree.keep_commit(kind, commit);
        }
        self.save(kind).map(drop)
    }

    /// Saves the disk and the commits behind it under `refs/spinney/ID/KIND/`.
    pub fn save(&self, kind: &str) -> Result<CommitId> {
        let parents = std::iter::once(&self.head.commit).chain(&self.head.merging);
        let message = format!("Save the work on {}", self.worktree.branch);
        let commit = self.worktree.repo().record_commit(&self.snapshot.tree, parents, &message)?;
        self.worktree.keep_commit(kind, &commit)?;
        Ok(commit)
    }
}
