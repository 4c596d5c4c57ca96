//! Runs git commands that start the user's hooks and signing programs, which must not hang us.

use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

use crate::git::DURABLY;
use crate::process::tree::Marker;
use crate::process::{self, Cancel, Env, GIT_LOCATION_VARS};
use crate::text;

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);
/// Time for git to remove its locks.
const GRACE: Duration = Duration::from_secs(2);
/// How much of the end of the output an error quotes.
const QUOTED_BYTES: u64 = 4096;

enum End {
    Exited,
    Cancelled,
}

/// Runs `git args` in `dir` with no terminal. An error quotes what it printed.
pub(super) fn run(
    dir: &Path,
    env: &Env,
    marker: &Marker,
    args: &[&str],
    cancel: &Cancel,
) -> Result<()> {
    run_within(TIME_LIMIT, dir, env, marker, args, cancel)
}

pub(super) fn run_within(
    limit: Duration,
    dir: &Path,
    env: &Env,
    marker: &Marker,
    args: &[&str],
    cancel: &Cancel,
) -> Result<()> {
    let mut env = env.clone();
    marker.mark(&mut env);
    // Through these, a passphrase prompt would reach the terminal that created the session.
    GIT_LOCATION_VARS.iter().chain(&["GPG_TTY", "SSH_TTY"]).for_each(|name| env.remove(name));
    env.set("GIT_TERMINAL_PROMPT", "0");
    // A file, since a pipe would stay open in whatever a hook leaves running.
    let mut log = tempfile::tempfile()?;
    let mut command = Command::new("git");
    env.apply(&mut command).current_dir(dir);
    crate::git::leftovers::mark(&mut command);
    command.args(DURABLY).args(["-c", "maintenance.auto=false"]).args(args);
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    // SAFETY: `setsid` is async-signal-safe, and the closure does not allocate.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    let mut child = process::spawn(&mut command)?;

    let (ended, end) = mpsc::channel();
    let cancelled = ended.clone();
    cancel.on_cancel(move || drop(cancelled.send(End::Cancelled)));
    let pid = Pid::from_child(&child);
    std::thread::spawn(move || {
        // Leaves the child unreaped, so that its id cannot be reused before it is ended.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let _ = rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(pid), options));
        let _ = ended.send(End::Exited);
    });
    let end = end.recv_timeout(limit);
    if !matches!(end, Ok(End::Exited)) {
        marker.end(Some(child.id()), Signal::TERM, GRACE);
    }
    let status = child.wait()?;
    crate::fail_point::ended(&command);
    let mut said = Vec::new();
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(QUOTED_BYTES)))?;
    log.take(QUOTED_BYTES).read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said);
    let outcome = match end {
        Ok(End::Exited) if status.success() => return Ok(()),
        Ok(End::Exited) => "failed".to_owned(),
        Ok(End::Cancelled) => "was cancelled".to_owned(),
        Err(_) => format!("was stopped after {}", humantime::format_duration(limit)),
    };
    let colon = if said.trim().is_empty() { "" } else { ":\n" };
    bail!("git {} {outcome}{colon}{}", args.first().unwrap_or(&""), text::printable(said.trim()))
}

/// Ends a run that outlived the process which started it.
pub(super) fn end_orphans(marker: &Marker) {
    marker.end(None, Signal::TERM, GRACE);
}
