//! Removes the lock files of gits that died, and never those of a git that runs.
//!
//! A lock names no owner, so it counts as dead once it has outlasted every git that could own it.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::ops::RangeBounds;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::{files, shell};

/// Longer than an editor with a git library of its own holds a lock.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);
/// How long a git that may own a lock is waited for.
const OWNER_PATIENCE: Duration = Duration::from_secs(3);
/// Commands that take no lock, and that an editor, a pager or git itself keeps running for hours.
const READERS: [&str; 8] = [
    "blame",
    "cat-file",
    "check-attr",
    "check-ignore",
    "credential-cache--daemon",
    "fsmonitor--daemon",
    "log",
    "show",
];

/// Locks, and the running gits that may own them.
pub struct Held {
    /// With the time at which each was made, which tells it from a later one.
    locks: Vec<(PathBuf, SystemTime)>,
    owners: BTreeSet<Pid>,
    git_dirs: HashSet<PathBuf>,
}

/// Removes those of `locks` that were made `within` that time, unless a git that is at work in
/// `dirs`, which are checkouts or git folders, runs on.
pub fn remove_dead(
    locks: impl IntoIterator<Item = PathBuf>,
    within: impl RangeBounds<SystemTime>,
    dirs: &[PathBuf],
) -> Result<Option<Held>> {
    let dated = locks.into_iter().filter_map(|lock| stamp(&lock).map(|made| (lock, made)));
    let locks: Vec<_> = dated.filter(|(_, made)| within.contains(made)).collect();
    if locks.is_empty() {
        return Ok(None);
    }
    let git_dirs = dirs.iter().filter_map(|dir| git_dir_of(dir)).collect();
    let owners = gits_in(&git_dirs, ProcessesToUpdate::All)?;
    Held { locks, owners, git_dirs }.outlast_owners(OWNER_PATIENCE)
}

impl Held {
    /// Waits for the owners on another thread, however long they run, and then calls `done`.
    pub fn remove_later(self, done: impl FnOnce() + Send + 'static) {
        std::thread::spawn(move || match self.outlast_owners(Duration::MAX) {
            Ok(_) => done(),
            Err(error) => tracing::warn!("cannot remove a git lock: {error:#}"),
        });
    }

    fn outlast_owners(mut self, patience: Duration) -> Result<Option<Self>> {
        let started = Instant::now();
        loop {
            std::thread::sleep(LOCK_PATIENCE);
            let owners = Vec::from_iter(self.owners);
            self.owners = gits_in(&self.git_dirs, ProcessesToUpdate::Some(&owners))?;
            self.locks.retain(|(lock, made)| stamp(lock) == Some(*made));
            if self.owners.is_empty() || self.locks.is_empty() {
                break;
            } else if started.elapsed() > patience {
                return Ok(Some(self));
            }
        }
        for (lock, _) in self.locks {
            files::unless_missing(fs::remove_file(lock))?;
        }
        Ok(None)
    }

    pub fn pids(&self) -> Vec<String> {
        self.owners.iter().map(Pid::to_string).collect()
    }
}

fn stamp(lock: &Path) -> Option<SystemTime> {
    lock.metadata().and_then(|found| found.modified()).ok()
}

/// A checkout whose record is half-written stands for itself.
fn git_dir_of(dir: &Path) -> Option<PathBuf> {
    let found = git2::Repository::discover_path(dir, std::iter::empty::<&OsStr>());
    found.as_deref().unwrap_or(dir).canonicalize().ok()
}

fn gits_in(git_dirs: &HashSet<PathBuf>, among: ProcessesToUpdate) -> Result<BTreeSet<Pid>> {
    let mut system = System::new()?;
    let details = ProcessRefreshKind::nothing().without_tasks().with_cwd(UpdateKind::Always);
    let details = details.with_cmd(UpdateKind::Always).with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(among, true, details);
    let is_git = |name: &OsStr| name == "git" || name.as_bytes().starts_with(b"git-");
    let gits = system.processes().values().filter(|it| is_git(it.name()) && !only_reads(it));
    Ok(gits.filter(|git| may_work_in(git, git_dirs)).map(Process::pid).collect())
}

fn only_reads(git: &Process) -> bool {
    const VALUED: &str = "-C -c --git-dir --work-tree --namespace --config-env --attr-source";
    let words: Vec<_> = git.cmd().iter().skip(1).map(|it| it.to_string_lossy().into()).collect();
    let command = shell::past_options(&words, VALUED).first();
    git.name() == "git" && command.is_some_and(|command| READERS.contains(&command.as_str()))
}

fn may_work_in(git: &Process, git_dirs: &HashSet<PathBuf>) -> bool {
    let Some(cwd) = git.cwd() else { return false };
    let is_there = |dir: &Path| git_dir_of(dir).map(|dir| git_dirs.contains(&dir));
    // A relative name leads nowhere once git has moved to the top of its work tree.
    let may_lead_there = |name: &Path| is_there(&cwd.join(name)).unwrap_or(name.is_relative());
    is_there(cwd) == Some(true) || named_git_dirs(git).any(may_lead_there)
}

fn named_git_dirs(git: &Process) -> impl Iterator<Item = &Path> {
    fn values<'a>(words: &'a [OsString], start: &'a str) -> impl Iterator<Item = &'a OsStr> {
        let value = |word: &'a OsString| word.as_bytes().strip_prefix(start.as_bytes());
        words.iter().filter_map(value).map(OsStr::from_bytes)
    }
    let pairs = git.cmd().windows(2).filter(|pair| pair[0] == "--git-dir");
    pairs
        .map(|pair| &*pair[1])
        .chain(values(git.cmd(), "--git-dir="))
        .chain(values(git.environ(), "GIT_DIR="))
        .map(Path::new)
}

/// A running git may own one of the worktree's locks.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "git is at work in {} (process {pids}) and has it locked. Finish or quit that, then try again",
    path.display()
)]
pub struct Locked {
    pub path: PathBuf,
    pub pids: String,
}

impl Locked {
    pub fn why_removal_waits(&self) -> String {
        format!("The worktree goes once git (process {}) has finished in it", self.pids)
    }
}
