//! Finds the paths that a snapshot has to read: by a full scan, or from the watcher's changes.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{ObjectType, Repository, Tree};

use super::base_index::BaseIndex;
use super::spelling::fold;
use super::{Inputs, LastRead};
use crate::git::listing::{as_path, path_list, records};
use crate::repo::oid;
use crate::worktree::disk::entry_at;
use crate::worktree::watcher::{Changes, MOST_PATHS};
use crate::worktree::{Worktree, kept, paths};

/// These decide how other files are read.
const RULE_FILES: [&str; 3] = [".gitignore", ".gitattributes", ".gitmodules"];

#[derive(Default)]
pub(super) struct Candidates {
    /// Paths that a tree has or had, or that the agent gave to git.
    pub known: BTreeSet<PathBuf>,
    /// Files that no rule ignores. Some of them may be known too.
    pub unignored: BTreeSet<PathBuf>,
    /// The files and folders outside which nothing has changed, unless all were scanned.
    pub scope: Option<Vec<PathBuf>>,
}

/// Every path that may differ from `from`.
pub(super) fn of_full_scan(base: &BaseIndex, inputs: &Inputs) -> Result<Candidates> {
    let mut candidates =
        Candidates { known: inputs.added().cloned().collect(), ..Default::default() };
    for listed in base.status(&inputs.committed)? {
        if listed.is_tracked { &mut candidates.known } else { &mut candidates.unignored }
            .insert(listed.path);
    }
    Ok(candidates)
}

/// Every path that may differ from the `last` snapshot. `None` if that takes a full scan.
pub(super) fn of_changes(
    worktree: &Worktree,
    inputs: &Inputs,
    last: &mut LastRead,
    Changes { mut paths, skipped }: Changes,
) -> Result<Option<Candidates>> {
    // `.gitmodules` may still name a folder that has become an ordinary one.
    let is_ordinary =
        |dir: PathBuf| !paths::exists(&dir.join(".git")) && kept::entries(&dir).next().is_some();
    if inputs.submodules.iter().any(|it| is_ordinary(worktree.path.join(it))) {
        return Ok(None);
    }
    // What happens inside a submodule, as in its git folder, need not show in the worktree.
    let is_outside = |path: &PathBuf| !inputs.submodules.iter().any(|it| path.starts_with(it));
    paths.retain(is_outside);
    if paths.iter().any(|path| RULE_FILES.iter().any(|name| path.ends_with(name))) {
        return Ok(None);
    }
    let skipped: BTreeSet<_> = skipped.into_iter().filter(is_outside).collect();
    last.ignored.retain(|it| skipped.contains(it) && !it.ancestors().any(|it| paths.contains(it)));
    last.ignored.extend(ignored_among(worktree, skipped.difference(&last.ignored))?);
    paths.extend(skipped.difference(&last.ignored).cloned());
    paths.extend(inputs.added_differently_from(&last.inputs).cloned());
    paths.extend(inputs.submodules.iter().cloned());
    let is_unwatched = |path: &&PathBuf| path.ancestors().any(|it| last.ignored.contains(it));
    paths.extend(inputs.added().filter(is_unwatched).cloned());

    let repo = worktree.repo().objects()?;
    let [old, base] = [&last.snapshot.tree, &last.snapshot.base_tree].map(|it| oid(it.as_str()));
    let trees = [repo.find_tree(old?)?, repo.find_tree(base?)?];
    let scope = paths::outermost(paths.into_iter().collect());
    let mut known = BTreeSet::new();
    for path in &scope {
        trees.iter().try_for_each(|tree| add_files_at(&repo, tree, path, &mut known))?;
    }
    for folder in &last.ignored {
        add_files_at(&repo, &trees[1], folder, &mut known)?;
    }
    let is_in_scope = |path: &&PathBuf| {
        path.ancestors().any(|it| scope.binary_search_by(|top| top.as_path().cmp(it)).is_ok())
    };
    known.extend(inputs.added().filter(is_in_scope).cloned());
    // It follows no link, whose time of access shows who has edited the harness.
    let has_repository = |dir: &Path| {
        dir.file_name().is_some()
            && !inputs.submodules.contains(dir)
            && matches!(entry_at(&worktree.path, &dir.join(".git")), Ok(Some(_)))
    };
    let is_in_repository =
        |path: &PathBuf| path.iter().any(|it| it == ".git") || path.ancestors().any(has_repository);
    if scope.len().max(known.len()) > MOST_PATHS || scope.iter().any(is_in_repository) {
        return Ok(None);
    }

    let mut to_list = Vec::new();
    for path in scope.iter().filter(|path| is_outside(path)) {
        let is_base_file =
            || trees[1].get_path(path).is_ok_and(|it| it.kind() == Some(ObjectType::Blob));
        let found = entry_at(&worktree.path, path)?;
        to_list.extend(found.filter(|it| it.is_dir() || !is_base_file()).map(|_| path));
    }
    let list = ["ls-files", "-z", "--others", "--exclude-standard", "--"];
    let listing = match to_list.is_empty() {
        true => Vec::new(),
        false => {
            super::on_empty_index(worktree, &inputs.from)?().args(list).args(to_list).bytes()?
        }
    };
    let unignored: BTreeSet<PathBuf> = records(&listing).map(|it| as_path(it).into()).collect();
    let all = || known.union(&unignored);
    let may_be_respelled = super::spelling::may_fold_names(worktree)
        && (HashSet::<_>::from_iter(all().map(fold)).len() < all().count()
            || all().any(|path| trees.iter().any(|tree| has_alias(&repo, tree, path))));
    // Git lists a repository as a folder.
    if may_be_respelled || records(&listing).any(|path| path.ends_with(b"/")) {
        return Ok(None);
    }
    Ok(Some(Candidates { known, unignored, scope: Some(scope) }))
}

/// The watcher only guesses what is ignored, so git is asked once about each folder that it skips.
fn ignored_among<'a>(
    worktree: &Worktree,
    folders: impl Iterator<Item = &'a PathBuf>,
) -> Result<Vec<PathBuf>> {
    let is_folder =
        |path: &&PathBuf| matches!(entry_at(&worktree.path, path), Ok(Some(it)) if it.is_dir());
    // With `./`, a name that starts with a colon is still a name.
    let asked: BTreeMap<_, _> =
        folders.filter(is_folder).map(|it| (Path::new(".").join(it), it)).collect();
    if asked.is_empty() {
        return Ok(Vec::new());
    }
    let check = ["--no-literal-pathspecs", "check-ignore", "--no-index", "-z", "--stdin"];
    // It exits with 1 if none is ignored. After a fault, the folders are read like changed ones.
    let answer = worktree.git().args(check).input(path_list(asked.keys())).output()?.stdout;
    Ok(records(&answer).filter_map(|path| Some((*asked.get(as_path(path))?).clone())).collect())
}

/// Adds the file that `tree` has at `path`, or those below it, until there are too many.
fn add_files_at(
    repo: &Repository,
    tree: &Tree,
    path: &Path,
    files: &mut BTreeSet<PathBuf>,
) -> Result<()> {
    let Ok(entry) = tree.get_path(path) else { return Ok(()) };
    if entry.kind() != Some(ObjectType::Tree) {
        files.insert(path.into());
        return Ok(());
    }
    let folder = repo.find_tree(entry.id())?;
    for entry in &folder {
        if files.len() <= MOST_PATHS {
            let (name, mut below) = (as_path(entry.name_bytes()), BTreeSet::new());
            add_files_at(repo, &folder, name, &mut below)?;
            files.extend(below.into_iter().map(|it| path.join(it)));
        }
    }
    Ok(())
}

/// Whether `tree` spells `path`, or a folder above it, in another way.
fn has_alias(repo: &Repository, tree: &Tree, path: &Path) -> bool {
    let mut parts = path.iter();
    let Some(name) = parts.next() else { return false };
    let (name, folded) = (Path::new(name), fold(name));
    let is_alias = |other: &Path| other != name && fold(other) == folded;
    let below = tree.get_path(name).and_then(|it| repo.find_tree(it.id()));
    tree.iter().any(|entry| is_alias(as_path(entry.name_bytes())))
        || below.is_ok_and(|below| has_alias(repo, &below, parts.as_path()))
}
