//! Finds where a change takes back what reached the base while the session was open. That is what
//! `git reset --soft main` makes of other people's work.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::git::TreeId;
use crate::repo::oid;
use crate::session::changes::Snapshot;
use crate::session::view::{Flag, FlagKind};
use crate::worktree::Worktree;
use crate::worktree::snapshot::start;

pub(super) fn flags(worktree: &Worktree, snapshot: &Snapshot) -> Result<Vec<Flag>> {
    let Snapshot { tree, from, base_tree } = snapshot;
    let first = start::taken_in(worktree)?.into_iter().next();
    let Some(first) = first.filter(|first| first != from) else { return Ok(Vec::new()) };
    let landed: HashSet<_> = worktree
        .repo()
        .changed_paths(&worktree.repo().tree_of(&first)?, base_tree)?
        .into_iter()
        .collect();
    let mut shared = worktree.repo().changed_paths(base_tree, tree)?;
    shared.retain(|path| landed.contains(path));
    if shared.is_empty() {
        return Ok(Vec::new());
    }
    // What landed is applied again. That changes a file only if the file lacks it.
    let ours = worktree.repo().scratch_commit(tree, &[from], "Try a merge")?;
    let git = worktree.repo().git().env("GIT_ATTR_SOURCE", from);
    let (again, conflicts) = git.merge_tree([&ours, from], Some(&first))?;
    let lacking: HashSet<_> = worktree.repo().changed_paths(tree, &again)?.into_iter().collect();
    let versions = [&worktree.repo().tree_of(&first)?, base_tree, tree];
    let is_taken_back = |path: &&PathBuf| match conflicts.iter().any(|it| Path::new(it) == *path) {
        true => has_old_lines(worktree, versions, path),
        false => lacking.contains(*path),
    };
    let paths = shared.iter().filter(is_taken_back);
    let paths = paths.map(|path| path.to_string_lossy().into_owned());
    let why = format!("takes back what landed on {} meanwhile", worktree.base);
    let flag = |path| Flag { kind: FlagKind::Protected, path, why: why.clone() };
    Ok(paths.map(flag).collect())
}

/// For a file that the change edits at or beside the lines that landed: whether it has none of
/// those, and all that they replaced. `versions` are from before the landing, after it, and now.
fn has_old_lines(worktree: &Worktree, versions: [&TreeId; 3], path: &Path) -> bool {
    let lines = |tree: &TreeId| -> Option<HashSet<Vec<u8>>> {
        let repo = worktree.repo().objects().ok()?;
        let entry = repo.find_tree(oid(tree.as_str()).ok()?).ok()?.get_path(path).ok()?;
        let blob = repo.find_blob(entry.id()).ok()?;
        Some(blob.content().split(|byte| *byte == b'\n').map(Vec::from).collect())
    };
    let [Some(old), landed, now] = versions.map(lines) else { return false };
    let (landed, now) = (landed.unwrap_or_default(), now.unwrap_or_default());
    landed.difference(&old).all(|it| !now.contains(it))
        && old.difference(&landed).all(|it| now.contains(it))
}
