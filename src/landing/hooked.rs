//! Runs git commands that start the user's hooks and signing programs, which must not hang us.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use rustix::process::Signal;

use crate::exec::{Launcher, Stop, Stopped};
use crate::git::DURABLY;
use crate::process::tree::{GRACE, Marker};
use crate::process::{Cancel, Env, GIT_LOCATION_VARS};
use crate::text;

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);
/// How much of the end of the output an error quotes.
const QUOTED_BYTES: u64 = 4096;

/// Runs `git args` in `dir` with no terminal. An error quotes what it printed.
pub(super) fn run(
    dir: &Path,
    env: &Env,
    marker: &Marker,
    args: &[&str],
    cancel: &Cancel,
) -> Result<()> {
    output(dir, env, marker, args, cancel).map(drop)
}

/// As [`run`], and returns the end of what it printed.
pub(super) fn output(
    dir: &Path,
    env: &Env,
    marker: &Marker,
    args: &[&str],
    cancel: &Cancel,
) -> Result<String> {
    run_within(TIME_LIMIT, dir, env, marker, args, cancel)
}

pub(super) fn run_within(
    limit: Duration,
    dir: &Path,
    env: &Env,
    marker: &Marker,
    args: &[&str],
    cancel: &Cancel,
) -> Result<String> {
    let mut command = crate::git::command(env.get("PATH"));
    command.current_dir(dir).args(DURABLY).args(["-c", "maintenance.auto=false"]).args(args);
    // Through these, a passphrase prompt would reach the terminal that created the session.
    for name in GIT_LOCATION_VARS.iter().chain(&["GPG_TTY", "SSH_TTY"]) {
        command.env_remove(name);
    }
    command.env("GIT_TERMINAL_PROMPT", "0");
    crate::git::leftovers::mark(&mut command);
    // A file, since a pipe would stay open in whatever a hook leaves running.
    let log = tempfile::tempfile()?;
    let launcher = Launcher::new(&mut command).env(env).marker(marker).without_terminal();
    let outcome = match launcher.log(&log)?.timeout(limit).cancel(cancel).wait() {
        Ok(status) if status.success() => return end_of(log),
        Ok(_) => "failed".to_owned(),
        Err(error) => match error.downcast::<Stopped>()?.reason {
            Stop::TimedOut(_) => format!("was stopped after {}", humantime::format_duration(limit)),
            reason => reason.to_string(),
        },
    };
    let said = end_of(log)?;
    let colon = if said.trim().is_empty() { "" } else { ":\n" };
    let name = args.chunks(2).find(|pair| pair[0] != "-c").map_or("", |pair| pair[0]);
    bail!("git {name} {outcome}{colon}{}", text::printable(said.trim()))
}

fn end_of(mut log: std::fs::File) -> Result<String> {
    let mut said = Vec::new();
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(QUOTED_BYTES)))?;
    log.take(QUOTED_BYTES).read_to_end(&mut said)?;
    Ok(String::from_utf8_lossy(&said).into_owned())
}

/// Ends a run that outlived the process which started it.
pub(super) fn end_orphans(marker: &Marker) {
    marker.end(None, Signal::TERM, GRACE);
}
