//! A shared folder for skills where the main checkout has none and git would ignore one. Without
//! it, a skill that an agent saves would end with its worktree.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::survey::Survey;
use super::{Provided, Worktree, paths};
use crate::files;
use crate::git::Git;
use crate::project::Project;
use crate::worktree::record;

const FOLDERS: [&str; 3] = [".claude/skills", ".codex/skills", ".agents/skills"];
/// Git is asked about a file, since a rule for a folder matches only one that exists.
const SAMPLE: &str = "/name/SKILL.md";

/// Holds each shared folder, under the path that it has in a worktree.
pub(super) fn shared_folder(project: &Project) -> PathBuf {
    project.state.join("harness")
}

pub(crate) fn share_skills(
    worktree: &Worktree,
    survey: &Survey,
    harness: &[PathBuf],
) -> Result<()> {
    let is_missing = |folder: &&str| {
        let folder = Path::new(folder);
        harness.iter().any(|root| folder.starts_with(root))
            && !paths::exists(&survey.main.join(folder))
            && !survey.holds_taken(folder)
            && paths::is_vacant(&survey.worktree, folder)
    };
    let samples: Vec<_> =
        FOLDERS.into_iter().filter(is_missing).map(|it| format!("{it}{SAMPLE}")).collect();
    if samples.is_empty() {
        return Ok(());
    }
    let ignored = Git::new(&survey.worktree).arg("check-ignore").args(samples).optional()?;
    for folder in ignored.unwrap_or_default().lines().filter_map(|it| it.strip_suffix(SAMPLE)) {
        let shared = shared_folder(&worktree.project).join(folder);
        let link = survey.worktree.join(folder);
        files::create_private_dir(&shared)?;
        record::provide(worktree, &Provided { cloned: Vec::new(), linked: vec![folder.into()] })?;
        std::fs::create_dir_all(paths::parent(&link))?;
        symlink(paths::relative(paths::parent(&link), &shared.canonicalize()?), &link)
            .with_context(|| format!("cannot link {}", link.display()))?;
    }
    Ok(())
}
