//! Runs one gate on a worktree and says how it went.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::config::{Config, Gate};
use crate::lock::shim;
use crate::process::Cancel;
use crate::script::{self, Ending, Script};
use crate::session::event::{Failure, GateRule, GateRun, Progress};
use crate::session::view::Cause;
use crate::text;
use crate::worktree::Worktree;

const EXCERPT_LINES: usize = 40;
/// `EX_TEMPFAIL`, which `spinney lock` also gives.
const TRY_AGAIN: i32 = 75;

/// The gates of `config` as the state machine knows them.
pub fn rules(config: &Config) -> Vec<GateRule> {
    let rule = |gate: &Gate| GateRule {
        name: gate.name.clone(),
        definition: text::fingerprint(serde_json::json!([gate, config.env]).to_string()),
        required: gate.required,
    };
    config.gates.iter().map(rule).collect()
}

/// Keeps the run's evidence in `dir`. `None` if it was cancelled.
pub fn run(
    gate: &Gate,
    worktree: &Worktree,
    config: &Config,
    dir: &Path,
    cancel: &Cancel,
    report: &dyn Fn(Progress),
) -> Result<Option<GateRun>> {
    crate::files::create_private_dir(dir)?;
    let log = dir.join("log");
    let script = Script {
        command: gate.run.clone(),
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
    Ok(Some(GateRun {
        failure,
        tests: None,
        findings: Vec::new(),
        duration: clock.total,
        log: Some(log),
    }))
}

/// The gate's `locks`, and those of the commands in its `run`, which a shim may not see.
fn locks(gate: &Gate, config: &Config) -> Vec<String> {
    let (rules, calls) = (shim::Rules::of(config), crate::shell::calls(&gate.run));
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
