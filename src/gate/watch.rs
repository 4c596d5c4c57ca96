//! Runs a gate's script: reports its progress, times it, and says what its ending means.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Run;
use crate::config::Gate;
use crate::script::{self, Ending, Script};
use crate::session::event::Progress;
use crate::session::view::Cause;

/// `EX_TEMPFAIL`.
const TRY_AGAIN: i32 = crate::lock::EXIT_NOT_LOCKED as i32;

impl Run<'_> {
    /// Runs `script`. Returns how it ended, and how long it ran without the time that it waited for
    /// locks.
    pub(super) fn watch(&self, script: &Script) -> Result<(Ending, Duration)> {
        let (project, mut clock) = (&self.worktree.project, Stopwatch::default());
        let ending = script::run(project, self.config, script, self.cancel, |progress| {
            clock.set_running(matches!(progress, script::Progress::Running));
            self.report_progress(progress, &script.log);
        })?;
        clock.set_running(false);
        Ok((ending, clock.total))
    }

    pub(super) fn report_progress(&self, progress: script::Progress, log: &Path) {
        let log = log.to_owned();
        (self.report)(match progress {
            script::Progress::Waiting { resource } => Progress::GateWaiting { resource, log },
            script::Progress::Running => Progress::GateRunning { log },
        })
    }
}

/// The cause of a command's failure, and a description that completes the sentence "the gate …".
pub fn explain_ending(ending: Ending, gate: &Gate) -> (Cause, String) {
    match ending {
        Ending::Code(TRY_AGAIN) => {
            (Cause::Infra, format!("exited with {TRY_AGAIN}, a temporary failure"))
        }
        Ending::Code(126 | 127) => (Cause::Infra, "could not start its command".into()),
        Ending::Code(code) => (Cause::Code, format!("exited with {code}")),
        Ending::Signal(signal @ (libc::SIGKILL | libc::SIGTERM | libc::SIGHUP | libc::SIGINT)) => {
            (Cause::Infra, format!("was killed by signal {signal}"))
        }
        Ending::Signal(signal) => (Cause::Code, format!("crashed with signal {signal}")),
        Ending::TimedOut => (
            Cause::Timeout,
            format!("timed out after {}", humantime::format_duration(gate.timeout)),
        ),
        Ending::Cancelled => (Cause::Infra, "was stopped".into()),
    }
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
