//! The ignored files of a session's worktree that gates do not see, because they will not land.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::worktree::deps::layout::is_tool_artifact;
use crate::worktree::deps::{self, Kind};
use crate::worktree::kept::entries;
use crate::worktree::{Worktree, harness, paths};

/// Inside an ignored folder that both sides have, this many entries are compared.
const MOST_COMPARED: usize = 5000;

/// What git ignores in `worktree` and `other` lacks, less what spinney put there. A folder stands for
/// all that is in it.
pub fn ignored_files(worktree: &Worktree, other: &dyn Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let provided = worktree.provided()?;
    let is_placed = |path: &Path| {
        let mut roots = provided.cloned.iter().chain(&provided.linked).map(PathBuf::as_path);
        roots.any(|it| path.starts_with(it))
            || harness::DEFAULT.iter().any(|it| path.starts_with(it))
    };
    let mut pending = paths::outermost(deps::ignored(&worktree.path, &worktree.env)?);
    let (mut lacked, mut compared) = (Vec::new(), 0);
    while let Some(path) = pending.pop() {
        let full = worktree.path.join(&path);
        if is_placed(&path) || is_tool_artifact(&path) {
            continue;
        } else if !other(&path) {
            lacked.push(path);
        } else if compared < MOST_COMPARED
            && !full.is_symlink()
            && deps::kind(&worktree.path, &path) == Kind::Other
        {
            let before = pending.len();
            pending.extend(entries(&full).filter_map(|it| Some(path.join(it.file_name()?))));
            compared += pending.len() - before;
        }
    }
    Ok(paths::outermost(lacked))
}
