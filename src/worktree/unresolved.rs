//! The conflicts that a merge left in a worktree. Many have no markers, so each is stored, and lasts
//! until its file is changed or someone chooses to keep it as it is.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Worktree;
use crate::git::{CommitId, TreeId};
use crate::project::Exclusive;
use crate::project::Record;
use crate::project::SessionDir;
use crate::repo::oid;
use crate::session::changes::Snapshot;
use crate::text;
use crate::worktree::snapshot::start;
use std::path::PathBuf;

#[derive(Default, Serialize, Deserialize)]
struct Conflicts(BTreeMap<String, Conflict>);

#[derive(Serialize, Deserialize)]
struct Conflict {
    /// The commit that was merged in.
    theirs: CommitId,
    /// The mode and id that the merge left at the path, if it left anything.
    entry: Option<String>,
}

impl Record for Conflicts {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::conflicts;
}

/// To call before `tree`, a merge of `theirs` that conflicts in `paths`, is written.
pub(crate) fn note_conflicts(
    worktree: &Worktree,
    theirs: &CommitId,
    tree: &TreeId,
    paths: &[String],
) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let _turn = worktree.dir().lock(Exclusive::Conflicts)?;
    let mut all = worktree.dir().read::<Conflicts>()?.unwrap_or_default();
    for path in paths {
        let conflict = Conflict { theirs: theirs.clone(), entry: entry_in(worktree, tree, path)? };
        all.0.insert(path.clone(), conflict);
    }
    worktree.dir().write(&all)
}

/// Stores the conflicts that the agent's own merge of `theirs` left without markers in `tree`.
pub(super) fn note_unmerged(worktree: &Worktree, theirs: &CommitId, tree: &TreeId) -> Result<()> {
    let listed = worktree.git().args(["ls-files", "-z", "--unmerged"]).text()?;
    let mut paths = Vec::new();
    for (entry, path) in listed.split('\0').filter_map(|record| record.split_once('\t')) {
        // Git leaves our side on disk, or theirs if we have none.
        let is_left = entry.ends_with(" 2")
            || (entry.ends_with(" 3") && !listed.contains(&format!(" 2\t{path}\0")));
        if is_left && entry_in(worktree, tree, path)?.is_some_and(|it| entry.starts_with(&it)) {
            paths.push(path.to_owned());
        }
    }
    note_conflicts(worktree, theirs, tree, &paths)
}

pub(crate) fn forget_conflicts(worktree: &Worktree) -> Result<()> {
    super::disk::delete(&worktree.dir().conflicts())
}

/// The paths that are still as a conflicting merge left them. A merge that was aborted has none.
pub fn paths(worktree: &Worktree, snapshot: &Snapshot) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for (path, conflict) in worktree.dir().read::<Conflicts>()?.unwrap_or_default().0 {
        if entry_in(worktree, &snapshot.tree, &path)? == conflict.entry
            && (worktree.repo().is_ancestor(&conflict.theirs, &snapshot.from)
                || start::has_taken_in(worktree, &worktree.head()?, &conflict.theirs))
        {
            paths.push(path);
        }
    }
    Ok(paths)
}

/// Ends the conflicts in `paths`, with the files as they are.
pub fn resolve(worktree: &Worktree, paths: &[String]) -> Result<()> {
    let _snapshots = worktree.dir().lock(Exclusive::Snapshot)?;
    let _turn = worktree.dir().lock(Exclusive::Conflicts)?;
    let mut all = worktree.dir().read::<Conflicts>()?.unwrap_or_default();
    for path in paths {
        let others = || text::listed(&all.0.keys().collect::<Vec<_>>());
        ensure!(!all.0.is_empty(), "there is no conflict to resolve");
        ensure!(all.0.contains_key(path), "{path} has no conflict; these had one: {}", others());
    }
    // Git may have them as unmerged too.
    let add = ["update-index", "--add", "--remove", "-z", "--stdin"];
    let files = paths.iter().filter(|it| !worktree.path.join(it).is_dir());
    worktree.git().args(add).input(crate::git::listing::path_list(files)).run()?;
    all.0.retain(|path, _| !paths.contains(path));
    worktree.dir().write(&all)
}

fn entry_in(worktree: &Worktree, tree: &TreeId, path: &str) -> Result<Option<String>> {
    let repo = worktree.repo().objects()?;
    let entry = repo.find_tree(oid(tree.as_str())?)?.get_path(Path::new(path)).ok();
    Ok(entry.map(|it| format!("{:o} {}", it.filemode(), it.id())))
}
