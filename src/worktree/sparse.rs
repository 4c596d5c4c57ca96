//! A session that is started from a sparse worktree is as sparse as that.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Worktree;
use super::record::{any_path, own_git_dir};
use super::survey::linked_worktrees;
use crate::project::Record;
use crate::project::SessionDir;

#[derive(Serialize, Deserialize)]
struct StartedFrom(#[serde(with = "any_path")] PathBuf);

impl Record for StartedFrom {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::started_from;
}

fn has_patterns(worktree: &Path) -> bool {
    own_git_dir(worktree).is_some_and(|dir| dir.join("info/sparse-checkout").exists())
}

/// Notes the folder in which the user asked for the session.
pub fn started_in(worktree: &Worktree, folder: &Path) -> Result<()> {
    let all = linked_worktrees(&worktree.project).filter_map(|it| it.canonicalize().ok());
    let innermost = all.filter(|it| folder.starts_with(it)).max();
    innermost
        .filter(|it| has_patterns(it))
        .map_or(Ok(()), |it| worktree.dir().write(&StartedFrom(it)))
}

/// Where to run `git worktree add`, which copies the sparse settings of the checkout that it runs in.
pub(super) fn model(worktree: &Worktree) -> Result<PathBuf> {
    let sparse = worktree.dir().read()?.map(|StartedFrom(path)| path).filter(|it| has_patterns(it));
    Ok(sparse.unwrap_or_else(|| worktree.project.main.clone()))
}
