//! Our git commands that run on after a crash.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::process::{tree, vars};

static OWNER: OnceLock<PathBuf> = OnceLock::new();

/// From now on, [`end_commands_of`] can find this process's git commands by `owner`.
pub fn mark_commands_with(owner: &Path) {
    OWNER.get_or_init(|| owner.into());
}

pub(crate) fn mark(command: &mut Command) {
    command.envs(OWNER.get().map(|owner| (vars::GIT_OWNER, owner)));
}

/// Ends them with their hooks and filters. A server that a finished hook started is left alone,
/// and so is a git that the user runs through it, which has inherited the mark.
pub fn end_commands_of(owner: &Path) {
    let mut mark = OsString::from(format!("{}=", vars::GIT_OWNER));
    mark.push(owner);
    tree::end_where(|process| {
        process.name() == "git"
            && process.environ().contains(&mark)
            && !process.parent().is_some_and(|parent| bears(parent, &mark))
    });
}

fn bears(pid: Pid, mark: &OsString) -> bool {
    let Ok(mut system) = System::new() else { return false };
    let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, details);
    system.process(pid).is_some_and(|process| process.environ().contains(mark))
}
