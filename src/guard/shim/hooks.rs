//! Has programs that install hooks write to a copy of the developer's.
//!
//! They ask `git rev-parse` where hooks are, and write there themselves. `pre-commit install` would
//! leave the developer a hook that needs the worktree's virtualenv.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::Result;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::line::{Line, is_among};
use super::own::SessionGit;
use crate::guard::hook_files;
use crate::project::Project;
use crate::shell::file_name;
use crate::worktree::kept::entries;

/// Hook installers, which ask git for its common folder. Other programs use that answer to find the
/// main checkout, so they get the real one.
const INSTALLERS: &str =
    "pre-commit pre_commit -mpre_commit prek lefthook husky husky.js overcommit";

pub fn are_asked_for(line: &Line) -> bool {
    let names_hooks = |pair: &[std::ffi::OsString]| {
        pair[0] == "--git-path" && std::path::Path::new(&pair[1]).starts_with("hooks")
    };
    line.name() == "rev-parse"
        && (line.words.windows(2).any(names_hooks)
            || line.words.iter().any(|it| it == "--git-common-dir") && is_run_by_installer())
}

fn is_run_by_installer() -> bool {
    let Ok(mut system) = System::new() else { return false };
    let parent = Pid::from_u32(std::os::unix::process::parent_id());
    let details = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[parent]), false, details);
    // An interpreter and its options may come first.
    let mut words = system.process(parent).into_iter().flat_map(|it| it.cmd().iter().take(3));
    words.any(|word| is_among(file_name(&word.to_string_lossy()), INSTALLERS))
}

/// Makes a substitute for git's common folder: links to all that is in the real one, and a copy of
/// the hooks.
pub fn substitute_git_dir(own: &SessionGit, project: &Project) -> Result<PathBuf> {
    let dir = own.git_dir.join("spinney-shared");
    if !dir.join("hooks").exists() {
        hook_files::copy_all(&project.git_dir.join("hooks"), &dir.join("hooks"))?;
    }
    for real in entries(&project.git_dir).filter(|it| !it.ends_with("worktrees")) {
        let link = dir.join(real.file_name().unwrap_or_default());
        if link.symlink_metadata().is_err() {
            symlink(real, link)?;
        }
    }
    Ok(dir)
}
