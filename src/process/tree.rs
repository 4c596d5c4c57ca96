//! Ends everything that one run of a command started, and nothing else.
//!
//! A run is known by a marker in its environment. A stored pid could have been reused, and a
//! process group misses children that left it. An environment can be cleared, and macOS hides that
//! of its own programs, such as `/bin/sh`. Such a process goes with the others in its session.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Env, ids, vars};

/// How long processes get between TERM and KILL.
pub const GRACE: Duration = Duration::from_secs(3);
/// How long the kernel gets to take away processes that were sent SIGKILL.
const KILL_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker(String);

impl Marker {
    pub fn unique() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn mark(&self, env: &mut Env) {
        env.set(vars::RUN, &self.0);
    }

    /// [`end_run`] of the run with this marker.
    pub fn end(&self, leader: Option<u32>, signal: Signal, grace: Duration) {
        end_run(Some(self), leader, None, signal, grace);
    }
}

/// Sends `signal` to a run's processes, then SIGKILL to those left after `grace`. Returns when they
/// are gone. `leader`, a process that the caller started and has not reaped, also finds those in its
/// session or group that cleared or overwrote their environment.
/// `known` is a process of the run, whatever its environment.
pub fn end_run(
    marker: Option<&Marker>,
    leader: Option<u32>,
    known: Option<Identity>,
    signal: Signal,
    grace: Duration,
) {
    let entry = marker.map(|marker| OsString::from(format!("{}={}", vars::RUN, marker.0)));
    let is_marked = |process: &sysinfo::Process| {
        entry.as_ref().is_some_and(|entry| process.environ().contains(entry))
            || known == Some(Identity::of(process))
    };
    let since = leader.and_then(start_of);
    // A marked run starts in a session of its own. macOS starts every application in session 1.
    let own = ids::own_session();
    let sessions = RefCell::new(HashSet::new());
    let note_sessions = |system: &System| {
        let marked = system.processes().values().filter(|it| is_marked(it));
        let found = marked.filter_map(sysinfo::Process::session_id);
        sessions.borrow_mut().extend(found.filter(|it| it.as_u32() > 1 && it.as_u32() != own));
    };
    let is_beside_marked = |process: &sysinfo::Process| {
        process.environ().is_empty()
            && process.session_id().is_some_and(|session| sessions.borrow().contains(&session))
    };
    end_trees(signal, grace, since, note_sessions, |process| {
        is_marked(process)
            || is_beside_marked(process)
            || leader.is_some_and(|leader| is_led_by(process, leader))
    });
}

fn is_led_by(process: &sysinfo::Process, leader: u32) -> bool {
    let pid = process.pid().as_u32();
    pid == leader
        || ids::group_of(pid) == Some(leader)
        || process.session_id() == Some(sysinfo::Pid::from_u32(leader))
}

/// Ends `root`, unless it is this process, and its descendants: TERM, then KILL after [`GRACE`].
pub fn end_below(root: u32) {
    end_where(|process| process.pid().as_u32() == root);
}

/// Ends the processes that `is_root` picks and their descendants. No root started before `since`, a
/// time from [`start_of`]. `on_listing` sees each list of processes first.
fn end_trees(
    signal: Signal,
    grace: Duration,
    since: Option<u64>,
    on_listing: impl Fn(&System),
    is_root: impl Fn(&sysinfo::Process) -> bool,
) {
    let started = Instant::now();
    let mut known = HashSet::new();
    let mut asked = HashSet::new();
    let mut pause = Duration::from_millis(1);
    while started.elapsed() < grace + KILL_WAIT {
        let Some(system) = processes(since) else { return };
        on_listing(&system);
        known = members(&system, &is_root, &known);
        if known.is_empty() {
            return;
        }
        for pid in known.iter().filter_map(|it| Pid::from_raw(it.pid as i32)) {
            // An error means that the process has just gone.
            if asked.insert(pid) {
                let _ = rustix::process::kill_process(pid, signal);
                let _ = rustix::process::kill_process(pid, Signal::CONT);
            } else if started.elapsed() >= grace {
                let _ = rustix::process::kill_process(pid, Signal::KILL);
            }
        }
        // These are not our children, so there is nothing portable to wait on.
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}

fn processes(since: Option<u64>) -> Option<System> {
    let mut system = System::new().ok()?;
    let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    let recent = since.and_then(started_since);
    let wanted = recent.as_deref().map_or(ProcessesToUpdate::All, ProcessesToUpdate::Some);
    system.refresh_processes_specifics(wanted, true, details);
    Some(system)
}

/// Live processes that are roots or `known`, and their descendants.
fn members(
    system: &System,
    is_root: impl Fn(&sysinfo::Process) -> bool,
    known: &HashSet<Identity>,
) -> HashSet<Identity> {
    let is_root =
        |process: &sysinfo::Process| is_root(process) || known.contains(&Identity::of(process));
    let parent = |process: &&sysinfo::Process| system.process(process.parent()?);
    system
        .processes()
        .values()
        .filter(|process| process.status() != ProcessStatus::Zombie)
        .filter(|process| process.pid().as_u32() != std::process::id())
        .filter(|process| std::iter::successors(Some(*process), parent).take(256).any(is_root))
        .map(Identity::of)
        .collect()
}

/// When a process began, in ticks since boot. Only Linux tells.
fn start_of(pid: u32) -> Option<u64> {
    let mut stat = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
    // The name may hold any byte. The time is the 20th field after it.
    let after_name = stat[..length].rsplit(|byte| *byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(19)?.parse().ok()
}

/// The processes that started at or after `since`. Skipping an older one costs a fraction of
/// reading its details.
fn started_since(since: u64) -> Option<Vec<sysinfo::Pid>> {
    let entries = fs::read_dir("/proc").ok()?.flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_recent = |pid: &u32| start_of(*pid).is_none_or(|start| start >= since);
    Some(pids.filter(is_recent).map(sysinfo::Pid::from_u32).collect())
}

/// Keeps a process that clears its environment and leaves the session among our descendants.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Calls `on_end`, on another thread, when the child `pid` has ended. Adopted orphans are reaped
/// too, or a script that waits for one to go would hang.
pub fn reap(pid: u32, on_end: impl Fn(ExitStatus) + Send + 'static) {
    std::thread::spawn(move || {
        let reap = || rustix::process::wait(rustix::process::WaitOptions::empty());
        while let Ok(Some((ended, status))) = rustix::io::retry_on_intr(reap) {
            if ended.as_raw_pid() as u32 == pid {
                on_end(ExitStatus::from_raw(status.as_raw()));
            }
        }
    });
}

/// Names a process even after its pid has been reused.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pid: u32,
    started: u64,
}

impl Identity {
    fn of(process: &sysinfo::Process) -> Self {
        Self { pid: process.pid().as_u32(), started: process.start_time() }
    }

    pub fn of_pid(pid: u32) -> Option<Self> {
        let (mut system, pid) = (System::new().ok()?, sysinfo::Pid::from_u32(pid));
        let details = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, details);
        system.process(pid).map(Self::of)
    }
}

/// The nearest process above this one that is no shell, unless that is spinney itself.
pub fn caller() -> Option<u32> {
    let mut system = System::new().ok()?;
    let mut pid = sysinfo::Pid::from_u32(std::os::unix::process::parent_id());
    loop {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            false,
            ProcessRefreshKind::nothing().without_tasks(),
        );
        let process = system.process(pid)?;
        match process.name().to_str()? {
            "spinney" => return None,
            name if super::is_shell(name) => pid = process.parent()?,
            _ => return Some(pid.as_u32()),
        }
    }
}

/// Ends the processes that `is_root` picks and their descendants: TERM, then KILL after [`GRACE`].
pub fn end_where(is_root: impl Fn(&sysinfo::Process) -> bool) {
    end_trees(Signal::TERM, GRACE, None, |_| (), is_root);
}
