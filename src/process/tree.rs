//! Ends everything that one run of a command started, and nothing else.
//!
//! A run is known by a marker in its environment. A stored pid could have been reused, and a
//! process group misses children that left it.

use std::collections::HashSet;
use std::ffi::OsString;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Env, vars};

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

    /// Sends `signal` to the run's processes, then SIGKILL to those left after `grace`.
    /// Returns when they are gone. `leader`, the id of a session that the caller started and has not
    /// reaped, also finds processes that cleared or overwrote their environment.
    pub fn end(&self, leader: Option<u32>, signal: Signal, grace: Duration) {
        let started = Instant::now();
        let mut known = HashSet::new();
        let mut asked = HashSet::new();
        let mut pause = Duration::from_millis(1);
        while started.elapsed() < grace + KILL_WAIT {
            known = self.members(leader, &known);
            if known.is_empty() {
                return;
            }
            for pid in known.iter().filter_map(|(pid, _)| Pid::from_raw(pid.as_u32() as i32)) {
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

    /// Live processes that are marked, in the leader's session or `known`, and their descendants.
    fn members(&self, leader: Option<u32>, known: &HashSet<Identity>) -> HashSet<Identity> {
        let entry = OsString::from(format!("{}={}", vars::RUN, self.0));
        let Ok(mut system) = System::new() else { return HashSet::new() };
        let details =
            ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let identity = |process: &sysinfo::Process| (process.pid(), process.start_time());
        let is_root = |process: &sysinfo::Process| {
            process.environ().contains(&entry)
                || known.contains(&identity(process))
                || leader.is_some_and(|id| process.session_id() == Some(sysinfo::Pid::from_u32(id)))
        };
        let parent = |process: &&sysinfo::Process| system.process(process.parent()?);
        system
            .processes()
            .values()
            .filter(|process| process.status() != ProcessStatus::Zombie)
            .filter(|process| process.pid().as_u32() != std::process::id())
            .filter(|process| std::iter::successors(Some(*process), parent).take(256).any(is_root))
            .map(identity)
            .collect()
    }
}

/// A pid and its start time.
type Identity = (sysinfo::Pid, u64);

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
