//! Names the tracked files of the main checkout that changed during a session's turn. Nothing
//! tells who wrote them, so this gives a note and never a refusal.

use anyhow::Result;

use super::Worktree;
use super::turn_start::{Time, TurnStart, changed_at};
use crate::git::Git;
use crate::git::listing::{as_path, records};
use crate::{files, text};

/// `None` also if no turn is marked.
pub fn note(worktree: &Worktree) -> Result<Option<String>> {
    let project = &worktree.project;
    let start = TurnStart::of(project, worktree.id).time();
    let Some(start) = start.filter(|_| project.main != project.git_dir) else { return Ok(None) };
    if changed_since(worktree, start)?.is_empty() {
        return Ok(None);
    }
    // A landing leaves its files equal to `HEAD`, but the first look may have caught it half-way.
    let _no_landing = files::wait_for_lock(&project.state, "base.lock")?;
    let changed = changed_since(worktree, start)?;
    Ok((!changed.is_empty()).then(|| {
        format!(
            "Changed in your checkout during its turn: {}. If that was not you, the agent edited \
             the wrong folder, and this session lacks those edits",
            text::listed(&changed)
        )
    }))
}

fn changed_since(worktree: &Worktree, start: Time) -> Result<Vec<String>> {
    let main = &worktree.project.main;
    let status = Git::with_env(main, &worktree.env).args(["status", "--porcelain", "-z"]);
    let only_tracked = ["--untracked-files=no", "--no-renames", "--ignore-submodules=all"];
    let listing = status.args(only_tracked).bytes()?;
    let paths = records(&listing).filter_map(|record| record.get("XY ".len()..)).map(as_path);
    let changed = paths.filter(|path| changed_at(&main.join(path)) >= start);
    Ok(changed.map(|path| text::one_line(&path.to_string_lossy())).collect())
}
