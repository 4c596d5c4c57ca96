//! Measures and deletes what is kept of a finished session: its refs and its folder.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{ObjectType, Oid, Repository};

use super::remove::{Removal, Step};
use super::{Worktree, disk};
use crate::git::TreeId;
use crate::repo::oid;
use crate::worktree::remove;

/// For each of `sessions`, the space that its files take, and the git objects that no branch or
/// tag needs.
pub fn bytes(sessions: &[Worktree]) -> Vec<u64> {
    let objects = object_bytes(sessions).unwrap_or_default();
    let of = |session: &Worktree| objects.get(&session.ref_prefix()).copied().unwrap_or(0);
    sessions.iter().map(|session| disk_bytes(session.dir().root()) + of(session)).collect()
}

/// By the prefix of a session's refs. Git walks the history once for all of them.
fn object_bytes(sessions: &[Worktree]) -> Result<HashMap<String, u64>> {
    let Some(any) = sessions.first() else { return Ok(HashMap::new()) };
    let mut tips: HashMap<_, _> = sessions.iter().map(|it| (it.ref_prefix(), Vec::new())).collect();
    let list = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/spinney/"];
    for (id, name) in
        any.repo().git().args(list).text()?.lines().filter_map(|it| it.split_once(' '))
    {
        let prefix: String = name.split_inclusive('/').take(3).collect();
        if let Some(tips) = tips.get_mut(&prefix) {
            tips.push(oid(id)?);
        }
    }
    let walk = any.repo().git().args(["rev-list", "--objects", "--no-object-names", "--stdin"]);
    let walk = walk.args(["--not", "--branches", "--remotes", "--tags"]);
    let unneeded =
        walk.input(tips.values().flatten().map(|id| format!("{id}\n")).collect::<String>());
    let measure = ["cat-file", "--buffer", "--batch-check=%(objectname) %(objectsize:disk)"];
    let sizes = any.repo().git().args(measure).input(unneeded.bytes()?).text()?;
    let parse = |line: &str| {
        let (id, size) = line.split_once(' ')?;
        Some((oid(id).ok()?, size.parse::<u64>().ok()?))
    };
    let (sizes, repo) = (sizes.lines().filter_map(parse).collect(), any.repo().objects()?);
    tips.into_iter().map(|(prefix, tips)| Ok((prefix, sum_from(tips, &sizes, &repo)?))).collect()
}

/// Adds up those of `sizes` that can be reached from `commits`.
fn sum_from(commits: Vec<Oid>, sizes: &HashMap<Oid, u64>, repo: &Repository) -> Result<u64> {
    let mut pending: Vec<_> =
        commits.into_iter().map(|id| (id, Some(ObjectType::Commit))).collect();
    let (mut seen, mut sum) = (HashSet::new(), 0);
    while let Some((id, kind)) = pending.pop() {
        let Some(size) = sizes.get(&id).filter(|_| seen.insert(id)) else { continue };
        sum += size;
        match kind {
            Some(ObjectType::Commit) => {
                let commit = repo.find_commit(id)?;
                pending.extend(commit.parent_ids().map(|parent| (parent, kind)));
                pending.push((commit.tree_id(), Some(ObjectType::Tree)));
            }
            Some(ObjectType::Tree) => {
                pending.extend(repo.find_tree(id)?.iter().map(|entry| (entry.id(), entry.kind())));
            }
            _ => {}
        }
    }
    Ok(sum)
}

/// Git's locks on the refs under [`Worktree::ref_prefix`].
pub fn ref_locks(worktree: &Worktree) -> Vec<PathBuf> {
    let mut refs = ignore::WalkBuilder::new(worktree.project.git_dir.join(worktree.ref_prefix()));
    let paths = refs.standard_filters(false).build().flatten().map(ignore::DirEntry::into_path);
    paths.filter(|path| path.extension().is_some_and(|it| it == "lock")).collect()
}

/// Keeps a removed worktree from expiring if it held more than `landed`, and says so.
pub fn keep_unlanded(worktree: &Worktree, landed: TreeId) -> Result<Option<String>> {
    let differs = |it: &Removal| it.tree.as_ref().is_some_and(|tree| *tree != landed);
    let Some(removal) = worktree.dir().read::<Removal>()?.filter(differs) else { return Ok(None) };
    worktree.dir().write(&Removal { has_unlanded: true, ..removal })?;
    Ok(Some(format!(
        "Its files changed after the landing. Those changes did not land, and are kept under \
         {}removed/",
        worktree.ref_prefix()
    )))
}

/// Why what is kept must not be freed unasked, if there is a reason.
pub fn reason_to_keep(worktree: &Worktree) -> Option<String> {
    let removal = match worktree.dir().read::<Removal>() {
        Ok(removal) => removal?,
        Err(why) => return Some(format!("{why:#}")),
    };
    if removal.step != Step::Removed {
        return Some("its removal was cut short".into());
    }
    if removal.has_unlanded {
        return Some("its files changed after the landing".into());
    }
    // The base may point at such a commit, and this is its only copy.
    let modules = remove::kept_dir(worktree, &removal).join("git/modules");
    has_unpushed(worktree, &modules).then(|| "a submodule has unpushed commits".into())
}

/// Whether a repository at or below `dir` has commits that its remotes lack, or cannot tell.
fn has_unpushed(worktree: &Worktree, dir: &Path) -> bool {
    if !dir.join("HEAD").is_file() {
        return entries(dir).any(|below| has_unpushed(worktree, &below));
    }
    // The work tree that its config names is gone.
    let list = worktree.repo().git_in(dir).args(["--git-dir=.", "--work-tree=.", "rev-list", "-1"]);
    let unpushed = list.args(["HEAD", "--branches", "--not", "--remotes", "--"]).bytes();
    !unpushed.is_ok_and(|it| it.is_empty()) || has_unpushed(worktree, &dir.join("modules"))
}

/// Can be repeated. Git's next `gc` deletes the objects.
pub fn free_kept(worktree: &Worktree) -> Result<()> {
    let list = worktree.repo().git().args(["for-each-ref", "--format=delete %(refname)"]);
    let deletions = list.arg(worktree.ref_prefix()).bytes()?;
    worktree.repo().git().args(["update-ref", "--no-deref", "--stdin"]).input(deletions).run()?;
    disk::delete(worktree.dir().root())
}

pub(crate) fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The space that `top` takes, with all that is in it.
pub(crate) fn disk_bytes(top: &Path) -> u64 {
    let (mut bytes, mut pending) = (0, vec![top.to_owned()]);
    while let Some(path) = pending.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        bytes += found.blocks() * 512;
        if found.is_dir() {
            pending.extend(entries(&path));
        }
    }
    bytes
}
