//! Runs the user's own commands (gates, `setup`, `on_create`) under their locks, with a time-out
//! and a log, and leaves none of their processes behind.

mod captured;
pub mod excerpt;
pub mod isolation;
pub mod server;
pub mod supervisor;
mod tail;

use std::ffi::OsString;
use std::io::{BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::exec::Launcher;
use crate::lock::Claim;
use crate::process::tree::Marker;
use crate::process::{self, Cancel, Env, vars};
use crate::project::Project;
use crate::worktree::secrets;

pub use captured::Captured;
use isolation::View;
use supervisor::{Job, Report, Request};
pub use tail::{long_tail, plain_text, tail};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    /// The command's text, which is given to `sh -c`.
    pub command: String,
    /// A failure in any of its lines, or in any part of a pipe, fails it.
    pub is_strict: bool,
    /// The command's `"$@"`.
    pub args: Vec<OsString>,
    pub dir: PathBuf,
    pub env: Env,
    pub locks: Vec<String>,
    /// How long the command may run. Waiting for a lock does not count.
    pub timeout: Option<Duration>,
    /// Replaced by what the command prints. Secrets from `.env` files are masked when it ends.
    pub log: PathBuf,
    /// The mount namespace to run in. If it cannot be entered, the command is not run.
    pub view: Option<View>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    Waiting { resource: String },
    Running,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Code(i32),
    Signal(i32),
    TimedOut,
    Cancelled,
}

/// Describes the ending in words that follow the command's name in a sentence.
impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled => f.write_str("was cancelled"),
        }
    }
}

/// Returns when all of the script's processes are gone and its locks are free.
/// An error means that it could not be run or followed, and says nothing about the command.
pub fn run(
    project: &Project,
    config: &Config,
    script: &Script,
    cancel: &Cancel,
    mut on_progress: impl FnMut(Progress),
) -> Result<Ending> {
    if cancel.is_cancelled() {
        return Ok(Ending::Cancelled);
    }
    let marker = Marker::unique();
    let job = rmp_serde::to_vec_named(&Request::Run(Box::new(Job {
        project: project.clone(),
        script: script.clone(),
        claims: Claim::on(project, config, &script.locks)?,
        may_lock: !config.resources.is_empty(),
        marker: marker.clone(),
    })))?;
    let mut command = process::own_command(process::SUPERVISOR_ROLE);
    // A `spinney lock` inside must join the same queues, whatever `[env]` does to `HOME`.
    command.env(vars::HOME, &project.home);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut supervisor = Launcher::new(&mut command).env(&script.env).marker(&marker).start()?;
    let child = &mut supervisor.child;
    let (Some(mut control_pipe), Some(reports)) = (child.stdin.take(), child.stdout.take()) else {
        bail!("the supervisor has no pipes");
    };
    // If this fails the supervisor has died, which the missing report shows below.
    let _ = control_pipe.write_all(&job);
    let control_pipe = Arc::new(Mutex::new(Some(control_pipe)));
    let to_cut = Arc::downgrade(&control_pipe);
    cancel.on_cancel(move || drop(to_cut.upgrade().and_then(|pipe| pipe.lock().ok()?.take())));

    let mut reports = BufReader::new(reports);
    let outcome = loop {
        match rmp_serde::from_read(&mut reports) {
            Ok(Report::Progress(progress)) => on_progress(progress),
            Ok(Report::Ended(outcome)) => break outcome.map_err(anyhow::Error::msg),
            Err(_) => {
                supervisor.end_tree();
                break Err(anyhow!("the command was stopped, because its supervisor died"));
            }
        }
    };
    // The supervisor is reaped in the background, since closing its folder watch delays its exit by
    // milliseconds.
    std::thread::spawn(move || supervisor.child.wait());
    secrets::mask_log(project, &script.dir, &script.log)
        .context("cannot mask the log's secrets")?;
    outcome
}
