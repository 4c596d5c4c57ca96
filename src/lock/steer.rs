//! What the developer can do to a queue: end a holder, or let waiters go first.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::queue;
use super::status::LockUser;
use super::table::Table;
use crate::process::{SUPERVISOR_ROLE, tree, vars};
use crate::project::Project;

/// How long to wait for an ended holder's locks to come free. A supervisor needs far less.
const RELEASE: Duration = Duration::from_secs(10);

/// Ends the command of `holder` and all that it started. Returns when its locks are free.
///
/// Linux never uses the recorded pid: it may come from a sandbox, and mean another process here.
pub fn end(project: &Project, holder: &LockUser) -> Result<()> {
    let table = Table::of(project);
    let record = table.read()?.into_iter().find(|record| record.user == *holder);
    let id = record.with_context(|| format!("`{}` has already ended", holder.command))?.id;
    if !holder.run.as_deref().is_some_and(stop_script) {
        #[cfg(target_os = "linux")]
        let command = kept_process(&table.dir.join(&id));
        #[cfg(not(target_os = "linux"))]
        let command = recorded_process(holder);
        end_command(command, &id);
    }

    let (ended, has_ended) = mpsc::channel();
    table.when_ended(&id, move |result| drop(ended.send(result)))?;
    let result = has_ended.recv_timeout(RELEASE).ok().with_context(|| {
        format!("`{}` is out of reach and keeps its lock. End it where it runs", holder.command)
    })?;
    Ok(result?)
}

/// Has the supervisor end `run`, if that is a gate or another script. Signalled directly, a test
/// runner that exits 0 on TERM would pass its gate.
fn stop_script(run: &str) -> bool {
    let entry = OsString::from(format!("{}={run}", vars::RUN));
    let Ok(mut system) = System::new() else { return false };
    let details = ProcessRefreshKind::nothing().without_tasks();
    let details = details.with_environ(UpdateKind::Always).with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let is_supervisor = |process: &&sysinfo::Process| {
        matches!(process.cmd(), [_, role] if role == SUPERVISOR_ROLE)
            && process.session_id() == Some(process.pid())
            && process.environ().contains(&entry)
    };
    let pid = system.processes().values().find(is_supervisor).map(|process| process.pid());
    let pid = pid.and_then(|pid| Pid::from_raw(pid.as_u32() as i32));
    pid.is_some_and(|pid| kill_process(pid, Signal::TERM).is_ok())
}

fn end_command(command: Option<u32>, id: &str) {
    let prefix = format!("{}=", vars::LOCKS);
    let is_inside = |process: &sysinfo::Process| {
        let mut lists =
            process.environ().iter().filter_map(|it| it.to_str()?.strip_prefix(&prefix));
        lists.any(|list| list.split(',').any(|held| held == id))
    };
    // The pid alone could be reused while the rest of the tree is ending.
    let started = OnceCell::new();
    let is_command = |process: &sysinfo::Process| {
        command == Some(process.pid().as_u32())
            && *started.get_or_init(|| process.start_time()) == process.start_time()
    };
    tree::end_where(|process| is_command(process) || is_inside(process));
}

/// The process whose end the keeper of `request` waits for, as the kernel names it to us.
/// This finds a command that has cleared or overwritten its environment.
#[cfg(target_os = "linux")]
fn kept_process(request: &std::path::Path) -> Option<u32> {
    use std::fs;
    let request = request.canonicalize().ok()?;
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let open: Vec<_> = fs::read_dir(process.path().join("fd")).ok()?.flatten().collect();
        let about = |descriptor: &fs::DirEntry| {
            fs::read_to_string(process.path().join("fdinfo").join(descriptor.file_name())).ok()
        };
        // Waiters have the file open too, but not locked for writing.
        open.iter()
            .filter(|it| fs::read_link(it.path()).is_ok_and(|path| path == request))
            .filter_map(about)
            .find(|about| about.contains(" WRITE "))?;
        let pid = |about: String| about.split_once("\nPid:")?.1.lines().next()?.trim().parse().ok();
        open.iter().filter_map(about).find_map(pid)
    })
}

/// Moves `waiters` to the front of every queue that they are in.
pub fn put_first(project: &Project, waiters: &[LockUser]) -> Result<()> {
    let table = Table::of(project);
    let (_guard, mut records) = table.edit()?;
    let moved = queue::put_first(&mut records, |record| waiters.contains(&record.user));
    ensure!(
        moved > 0,
        "that command is no longer waiting, or waits at PostgreSQL, which keeps its own order"
    );
    let written = records[..moved].iter().try_for_each(|record| table.update(record));
    // Every waiter is woken, since each sleeps until the one before it ends, and that may now be
    // another.
    records.iter().for_each(|record| table.wake(&record.id));
    written
}

/// The command of `holder`, whose environment macOS may hide. It has taken the place of the process
/// that asked for the lock, or else runs below that and its helpers.
#[cfg(not(target_os = "linux"))]
fn recorded_process(holder: &LockUser) -> Option<u32> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing());
    let asker = system.process(sysinfo::Pid::from_u32(holder.pid));
    // A process that started after the request only happens to have the same pid.
    let mut pending = vec![asker.filter(|it| it.start_time() as i64 <= holder.since.as_second())?];
    while let Some(process) = pending.pop() {
        if process.name() != "spinney" {
            return Some(process.pid().as_u32());
        }
        pending.extend(system.processes().values().filter(|it| it.parent() == Some(process.pid())));
    }
    None
}
