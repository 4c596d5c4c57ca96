//! Finds where a change takes back what reached the base while the session was open. That is what
//! `git reset --soft main` makes of other people's work.

use std::collections::HashSet;

use anyhow::Result;

use crate::session::changes::Snapshot;
use crate::session::view::{Flag, FlagKind};
use crate::worktree::Worktree;

pub(super) fn flags(worktree: &Worktree, snapshot: &Snapshot) -> Result<Vec<Flag>> {
    let Snapshot { tree, from, base_tree } = snapshot;
    let first = worktree.taken_in()?.into_iter().next();
    let Some(first) = first.filter(|first| first != from) else { return Ok(Vec::new()) };
    let landed: HashSet<_> =
        worktree.changed_paths(&worktree.tree_of(&first)?, base_tree)?.into_iter().collect();
    let mut shared = worktree.changed_paths(base_tree, tree)?;
    shared.retain(|path| landed.contains(path));
    if shared.is_empty() {
        return Ok(Vec::new());
    }
    // What landed is applied again. That changes a file only if the file lacks it.
    let ours = worktree.scratch_commit(tree, &[from], "Try a merge")?;
    let git = worktree.shared_git().env("GIT_ATTR_SOURCE", from);
    let (again, conflicts) = git.merge_tree([&ours, from], Some(&first))?;
    let lacking: HashSet<_> = worktree.changed_paths(tree, &again)?.into_iter().collect();
    let paths = shared.iter().filter(|path| lacking.contains(*path));
    let paths = paths.map(|path| path.to_string_lossy().into_owned());
    let why = format!("takes back what landed on {} meanwhile", worktree.base);
    let flag = |path| Flag { kind: FlagKind::Protected, path, why: why.clone() };
    Ok(paths.filter(|path| !conflicts.contains(path)).map(flag).collect())
}
