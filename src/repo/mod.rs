//! The repository's objects: commits, trees and their differences. Nothing here needs a checkout.

mod changed_paths;
pub mod diff;
pub mod dropping;
pub mod edits;
pub mod packs;
pub mod tree;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result};
use git2::{Oid, Repository};

use crate::git::{self, CommitId, DURABLY, Git, TreeId};
use crate::process::Env;
use tree::Updates;

/// Makes git look at the disk whatever the repository's config says, and run no hooks.
const SETTINGS: [&str; 11] = [
    git::NO_HOOKS,
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.safecrlf=false",
    "index.sparse=false",
    "sparse.expectFilesOutsideOfPatterns=false",
    "submodule.recurse=false",
];

/// Marks the commits that spinney makes for its own use.
pub(crate) const OWN_EMAIL: &str = "spinney@localhost";

/// Reading this many commits costs less than starting git.
const SHORT_WALK: usize = 16;
/// git2 refuses a repository with an extension that it does not know. These change no object.
const HARMLESS_EXTENSIONS: [&str; 3] = ["noop-v1", "partialclone", "submodulepathconfig"];

#[derive(Clone, Copy)]
pub struct Repo<'a> {
    /// The git folder that all worktrees share.
    pub git_dir: &'a Path,
    /// For git commands that run filters.
    pub env: &'a Env,
}

impl Repo<'_> {
    /// Git in the shared git folder, which is there even when a worktree is not.
    pub(crate) fn git(&self) -> Git {
        self.git_in(self.git_dir).args(DURABLY)
    }

    /// For commands that are none of the hooks' business.
    pub(crate) fn git_in(&self, dir: &Path) -> Git {
        let settings = SETTINGS.iter().flat_map(|setting| ["-c", setting]);
        Git::with_env(dir, self.env).args(settings).arg("--literal-pathspecs")
    }

    /// What turns one tree or commit into another. Unlike git2, git does not descend into folders
    /// that are the same on both sides.
    pub(crate) fn updates_between(
        &self,
        from: impl AsRef<OsStr>,
        to: impl AsRef<OsStr>,
    ) -> Result<Updates> {
        let diff = ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none"];
        let git = self.git().env("GIT_NO_REPLACE_OBJECTS", "1");
        tree::updates_in(&git.args(diff).arg(from).arg(to).bytes()?)
    }

    /// Every path that differs between two trees. A rename gives both of its names.
    pub fn changed_paths(&self, from: &TreeId, to: &TreeId) -> Result<Vec<PathBuf>> {
        Ok(self.updates_between(from, to)?.into_keys().collect())
    }

    pub(crate) fn has_tree(&self, tree: &TreeId) -> bool {
        let find = || anyhow::Ok(self.objects()?.odb()?.exists(oid(tree.as_str())?));
        find().unwrap_or(false)
    }

    /// Whether `commit` is `tip` or comes before it. An error if git lacks either.
    pub(crate) fn contains(&self, tip: &CommitId, commit: &CommitId) -> Result<bool> {
        let query = self.git().args(["merge-base", "--is-ancestor"]);
        Ok(tip == commit || query.args([commit, tip]).optional()?.is_some())
    }

    /// Like [`Self::contains`], for commits that git may lack.
    pub(crate) fn is_ancestor(&self, earlier: &CommitId, later: &CommitId) -> bool {
        self.contains(later, earlier).unwrap_or(false)
    }

    /// A commit for spinney's own use, which needs no identity, hook or key of the user's.
    pub(crate) fn record_commit<'a>(
        &self,
        tree: &TreeId,
        parents: impl IntoIterator<Item = &'a CommitId>,
        message: &str,
    ) -> Result<CommitId> {
        let mut commit = self.git().args(["commit-tree", "--no-gpg-sign", "-m", message]);
        for role in ["AUTHOR", "COMMITTER"] {
            commit = commit.env(&format!("GIT_{role}_NAME"), "spinney");
            commit = commit.env(&format!("GIT_{role}_EMAIL"), OWN_EMAIL);
        }
        let parents = parents.into_iter().flat_map(|parent| ["-p", parent.as_str()]);
        Ok(CommitId::new(commit.args(parents).arg(tree).text()?))
    }

    /// Whether `tip` has all that `commit` brought, be it under other ids.
    pub(crate) fn has_content_of(&self, tip: &CommitId, commit: &CommitId) -> Result<bool> {
        let (tree, git) = (self.tree_of(tip)?, self.git().env("GIT_ATTR_SOURCE", tip));
        Ok(self.contains(tip, commit)?
            || git.merge_tree([tip, commit], None).is_ok_and(|it| it == (tree, Vec::new())))
    }

    pub(crate) fn tree_of(&self, commit: &CommitId) -> Result<TreeId> {
        let tree = self.objects()?.find_commit(oid(commit.as_str())?)?.tree_id();
        Ok(TreeId::new(tree.to_string()))
    }

    pub(crate) fn parents_of(&self, commit: &CommitId) -> Result<Vec<CommitId>> {
        let repo = self.objects()?;
        let commit = repo.find_commit(oid(commit.as_str())?)?;
        Ok(commit.parent_ids().map(|id| CommitId::new(id.to_string())).collect())
    }

    /// The same arguments always give the same commit. It is not synced, and no ref keeps it.
    pub(crate) fn scratch_commit(
        &self,
        tree: &TreeId,
        parents: &[&CommitId],
        subject: &str,
    ) -> Result<CommitId> {
        scratch_commit(&self.objects()?, tree, parents, subject)
    }

    /// Whether a short walk from `later` along first parents meets `earlier`.
    pub(crate) fn is_shortly_before(&self, earlier: &CommitId, later: &CommitId) -> Result<bool> {
        let (repo, earlier) = (self.objects()?, oid(earlier.as_str())?);
        let parent = |id: &Oid| repo.find_commit(*id).ok()?.parent_id(0).ok();
        let line = std::iter::successors(Some(oid(later.as_str())?), parent);
        Ok(line.take(SHORT_WALK).any(|id| id == earlier))
    }

    /// The repository as a store of objects. git2 cannot read every kind of index, so it gets none.
    pub(crate) fn objects(&self) -> Result<Repository> {
        static EXTENSIONS: Once = Once::new();
        // SAFETY: only opening a repository reads the list, and none is opened before this call.
        EXTENSIONS.call_once(|| drop(unsafe { git2::opts::set_extensions(&HARMLESS_EXTENSIONS) }));
        let repo = Repository::open_bare(self.git_dir)?;
        repo.set_index(&mut git2::Index::new_ext(repo.object_format())?)?;
        Ok(repo)
    }

    /// In a partial clone, git fetches an object when it is asked about it.
    pub(super) fn fetch_missing_blobs(
        &self,
        repo: &Repository,
        blobs: impl Iterator<Item = Oid>,
    ) -> Result<()> {
        let odb = repo.odb()?;
        let blobs: BTreeSet<Oid> = blobs.collect();
        let missing: String =
            blobs.into_iter().filter(|id| !odb.exists(*id)).map(|id| format!("{id}\n")).collect();
        if !missing.is_empty() {
            self.git().args(["cat-file", "--batch-check"]).input(missing).run()?;
            odb.refresh()?;
        }
        Ok(())
    }
}

pub(crate) fn scratch_commit(
    repo: &Repository,
    tree: &TreeId,
    parents: &[&CommitId],
    subject: &str,
) -> Result<CommitId> {
    let find = |id: &&CommitId| Ok(repo.find_commit(oid(id.as_str())?)?);
    let parents = parents.iter().map(find).collect::<Result<Vec<_>>>()?;
    let tree = repo.find_tree(oid(tree.as_str())?).context("git no longer has the files")?;
    let time = parents.first().context("a commit needs a parent")?.time();
    let own = git2::Signature::new("spinney", OWN_EMAIL, &time)?;
    let parents: Vec<_> = parents.iter().collect();
    let commit = repo.commit(None, &own, &own, &format!("{subject}\n"), &tree, &parents)?;
    Ok(CommitId::new(commit.to_string()))
}

pub(crate) fn oid(hex: &str) -> Result<Oid> {
    Ok(Oid::from_bytes(&hex::decode(hex)?)?)
}
