//! A gate that is a shell command.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Run;
use crate::config::{Config, Gate};
use crate::lock::shim;
use crate::script::{self, Ending, Script};
use crate::session::event::{Failure, GateRun, Progress, Verdict};
use crate::session::view::Cause;

const EXCERPT_LINES: usize = 40;
/// `EX_TEMPFAIL`, which `spinney lock` also gives.
const TRY_AGAIN: i32 = 75;

pub fn run(run: &Run, _changed: &[PathBuf]) -> Result<Option<GateRun>> {
    let Run { gate, worktree, config, dir, cancel, report, .. } = *run;
    let log = dir.join("log");
    let script = Script {
        command: gate.run.clone().unwrap_or_default(),
        args: Vec::new(),
        dir: worktree.path.clone(),
        env: worktree.env.clone(),
        locks: locks(gate, config),
        timeout: Some(gate.timeout),
        log: log.clone(),
    };
    let mut clock = Stopwatch::default();
    let ending = script::run(&worktree.project, config, &script, cancel, |progress| {
        let log = log.clone();
        clock.set_running(matches!(progress, script::Progress::Running));
        report(match progress {
            script::Progress::Waiting { resource } => Progress::GateWaiting { resource, log },
            script::Progress::Running => Progress::GateRunning { log },
        });
    })?;
    clock.set_running(false);
    let failure = match ending {
        Ending::Cancelled => return Ok(None),
        Ending::Code(0) => None,
        Ending::Code(TRY_AGAIN) => {
            Some((Cause::Infra, format!("exited with {TRY_AGAIN}, a temporary failure")))
        }
        Ending::Code(126 | 127) => Some((Cause::Infra, "could not start its command".into())),
        Ending::Code(code) => Some((Cause::Code, format!("exited with {code}"))),
        Ending::Signal(signal @ (libc::SIGKILL | libc::SIGTERM | libc::SIGHUP | libc::SIGINT)) => {
            Some((Cause::Infra, format!("was killed by signal {signal}")))
        }
        Ending::Signal(signal) => Some((Cause::Code, format!("crashed with signal {signal}"))),
        Ending::TimedOut => Some((
            Cause::Timeout,
            format!("timed out after {}", humantime::format_duration(gate.timeout)),
        )),
    };
    let failure = failure.map(|(cause, detail)| Failure {
        cause,
        detail,
        excerpt: script::tail(&log, EXCERPT_LINES),
    });
    let verdict = failure.map_or(Verdict::Passed, Verdict::Failed);
    Ok(Some(GateRun { duration: clock.total, log: Some(log), ..GateRun::of(verdict) }))
}

/// The gate's `locks`, and those of the commands in its `run`, which a shim may not see.
fn locks(gate: &Gate, config: &Config) -> Vec<String> {
    let (rules, calls) =
        (shim::Rules::of(config), crate::shell::calls(gate.run.as_deref().unwrap_or_default()));
    gate.locks.iter().cloned().chain(calls.iter().flat_map(|call| rules.lacked_by(call))).collect()
}

/// Counts the time that a gate runs, without the time that it waits.
#[derive(Default)]
struct Stopwatch {
    total: Duration,
    started: Option<Instant>,
}

impl Stopwatch {
    fn set_running(&mut self, running: bool) {
        self.total += self.started.map(|started| started.elapsed()).unwrap_or_default();
        self.started = running.then(Instant::now);
    }
}
