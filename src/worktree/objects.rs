//! Reads commits and trees through git2, which takes no process.

use std::collections::BTreeSet;
use std::sync::Once;

use anyhow::{Context, Result};
use git2::{Oid, Repository};

use super::Worktree;
use crate::git::{CommitId, TreeId};

/// Reading this many commits costs less than starting git.
const SHORT_WALK: usize = 16;
/// git2 refuses a repository with an extension that it does not know. These change no object.
const HARMLESS_EXTENSIONS: [&str; 3] = ["noop-v1", "partialclone", "submodulepathconfig"];

impl Worktree {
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
    pub(super) fn is_shortly_before(&self, earlier: &CommitId, later: &CommitId) -> Result<bool> {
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
        let repo = Repository::open_bare(&self.project.git_dir)?;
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
            self.shared_git().args(["cat-file", "--batch-check"]).input(missing).run()?;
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
    let own = git2::Signature::new("spinney", super::plumbing::OWN_EMAIL, &time)?;
    let parents: Vec<_> = parents.iter().collect();
    let commit = repo.commit(None, &own, &own, &format!("{subject}\n"), &tree, &parents)?;
    Ok(CommitId::new(commit.to_string()))
}

pub(crate) fn oid(hex: &str) -> Result<Oid> {
    Ok(Oid::from_bytes(&hex::decode(hex)?)?)
}
