//! What a crash leaves of our git commands: those that run on, and the locks of those that died.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::ops::RangeBounds;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::files;
use crate::process::{tree, vars};

/// Longer than an editor with a git library of its own holds a lock.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);
/// How long a git that may own a lock is waited for.
const OWNER_PATIENCE: Duration = Duration::from_secs(3);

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

/// A lock names no owner. One of `locks` counts as dead if it was made `within` the time when our
/// git could have been running, and outlasts every git that is at work in `dirs` now.
pub fn remove_dead_locks(
    locks: impl IntoIterator<Item = PathBuf>,
    within: impl RangeBounds<SystemTime>,
    dirs: &[PathBuf],
) -> Result<()> {
    let stamp = |lock: &Path| lock.metadata().and_then(|found| found.modified()).ok();
    let suspects: Vec<_> = locks
        .into_iter()
        .filter_map(|lock| Some((stamp(&lock)?, lock)))
        .filter(|(made, _)| within.contains(made))
        .collect();
    if suspects.is_empty() {
        return Ok(());
    }
    let (started, possible_owners) = (Instant::now(), gits_in(dirs)?);
    loop {
        std::thread::sleep(LOCK_PATIENCE);
        if possible_owners.is_disjoint(&gits_in(dirs)?) {
            break;
        } else if started.elapsed() > OWNER_PATIENCE {
            return Ok(());
        }
    }
    for (_, lock) in suspects.iter().filter(|(made, lock)| stamp(lock) == Some(*made)) {
        files::unless_missing(fs::remove_file(lock))?;
    }
    Ok(())
}

fn gits_in(dirs: &[PathBuf]) -> Result<HashSet<Pid>> {
    let mut system = System::new()?;
    let details = ProcessRefreshKind::nothing().without_tasks().with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    // Git goes to the top of the checkout before it does anything.
    let is_there = |cwd: &Path| dirs.iter().any(|dir| dir == cwd);
    let gits = system.processes().values().filter(|it| it.name() == "git");
    Ok(gits.filter(|it| it.cwd().is_some_and(is_there)).map(|it| it.pid()).collect())
}
