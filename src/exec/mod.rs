//! The one way to start a program. A [`Launcher`] gives it its environment, input and log, and ends
//! its process tree at a limit or on cancellation. `clippy.toml` forbids the other ways.

pub mod browser;
mod capture;
mod detach;
mod log;
mod running;
#[cfg(test)]
mod tests;
mod watch;

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use self::capture::Bounds;
use crate::process::tree::{self, Marker};
use crate::process::{Cancel, Env, vars};

pub use log::Log;
pub use running::Running;
pub use watch::{Stop, Watch};

/// For a program that may hang or print without end, such as one that talks to a server.
#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    /// The most bytes of stdout, and of stderr.
    pub bytes: u64,
}

/// The error of a program that the launcher ended, or did not start because it was cancelled.
#[derive(Debug, thiserror::Error)]
#[error("{program} {reason}")]
pub struct Stopped {
    pub program: String,
    pub reason: Stop,
}

/// One start of a command, which names the program, its arguments and its folder.
///
/// A limit or a cancellation counts only in [`Self::capture`] and [`Self::wait`]. It puts the program
/// in a process group of its own, which cannot read the terminal.
#[must_use]
pub struct Launcher<'a> {
    command: &'a mut Command,
    marker: Option<&'a Marker>,
    bounds: Bounds<'a>,
    has_own_session: bool,
}

impl<'a> Launcher<'a> {
    pub fn new(command: &'a mut Command) -> Self {
        Self { command, marker: None, bounds: Bounds::default(), has_own_session: false }
    }

    /// Gives the program `env` in place of this process's environment. What the command itself
    /// sets or removes still holds.
    pub fn env(self, env: &Env) -> Self {
        let own: Vec<(OsString, Option<OsString>)> =
            self.command.get_envs().map(|(name, it)| (name.into(), it.map(Into::into))).collect();
        env.apply(self.command);
        for (name, value) in own {
            match value {
                Some(value) => self.command.env(name, value),
                None => self.command.env_remove(name),
            };
        }
        self
    }

    /// Marks every process of the run, so that it is found after it left its parent and its group.
    pub fn marker(self, marker: &'a Marker) -> Self {
        self.command.env(vars::RUN, marker.as_str());
        Self { marker: Some(marker), ..self }
    }

    /// Sends stdout and stderr to `log`, and gives no input.
    pub fn log(self, log: impl AsFd) -> Result<Self> {
        let copy = || log.as_fd().try_clone_to_owned();
        self.command.stdin(Stdio::null()).stdout(copy()?).stderr(copy()?);
        Ok(self)
    }

    /// Gives no input, and discards what the program prints.
    pub fn silent(self) -> Self {
        self.command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        self
    }

    /// Starts the program in a session of its own, where nothing can open the terminal to prompt.
    pub fn without_terminal(self) -> Self {
        // SAFETY: `setsid` is async-signal-safe, and the closure does not allocate.
        unsafe { self.command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        Self { has_own_session: true, ..self }
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.bounds.timeout = Some(timeout);
        self
    }

    pub fn limits(mut self, limits: Limits) -> Self {
        self.bounds.output_limit = Some(limits.bytes);
        self.timeout(limits.time)
    }

    pub fn cancel(self, cancel: &'a Cancel) -> Self {
        self.cancel_with_grace(cancel, Duration::ZERO)
    }

    /// Leaves a cancelled program `grace` to finish by itself, even one that has yet to start.
    pub fn cancel_with_grace(mut self, cancel: &'a Cancel, grace: Duration) -> Self {
        (self.bounds.cancel, self.bounds.grace) = (Some(cancel), grace);
        self
    }

    /// Runs the program to its end with `input` on stdin, and collects what it prints.
    /// The error may be [`Stopped`].
    pub fn capture(self, input: &[u8]) -> Result<Output> {
        let stdin = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
        self.command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        self.finish(input)
    }

    /// Runs the program to its end, on this process's terminal unless it has a log. It does not wait
    /// for what the program leaves running. The error may be [`Stopped`].
    pub fn wait(self) -> Result<ExitStatus> {
        Ok(self.finish(&[])?.status)
    }

    /// Starts the program for a caller that talks to it while it runs.
    pub fn start(mut self) -> Result<Running> {
        self.spawn()
    }

    /// Starts the program for a process that exists to watch over it and has no other child.
    /// Whatever it orphans becomes a child of this process. Returns its id, and calls `on_end` from
    /// another thread.
    pub fn supervise(self, on_end: impl Fn(ExitStatus) + Send + 'static) -> Result<u32> {
        tree::adopt_orphans();
        let pid = self.start()?.child.id();
        tree::reap(pid, on_end);
        Ok(pid)
    }

    /// Starts the program in a session of its own, as nobody's child, so that it outlives the caller
    /// and its terminal.
    pub fn detach(self) -> Result<()> {
        detach::on_start(self.command);
        self.start()?.child.wait()?;
        Ok(())
    }

    /// Turns this process into the program. Returns only if that fails.
    #[expect(clippy::disallowed_methods)]
    pub fn replace_this_process(self) -> io::Error {
        self.command.exec()
    }

    #[expect(clippy::disallowed_methods)]
    fn spawn(&mut self) -> Result<Running> {
        let command = &mut *self.command;
        tracing::debug!(program = ?command.get_program(), args = ?command.get_args(), "spawn");
        let _step = crate::fail_point::starting(command);
        let child = command.spawn();
        let child = child.with_context(|| format!("cannot run {}", self.program()))?;
        Ok(Running::new(child, self.marker.cloned()))
    }

    fn finish(mut self, input: &[u8]) -> Result<Output> {
        if self.bounds.is_cancelled() && self.bounds.grace.is_zero() {
            return Err(self.stopped(Stop::Cancelled));
        }
        if self.bounds.can_stop() && !self.has_own_session {
            // The group tells which processes are the program's once their parent has exited.
            self.command.process_group(0);
        }
        let started = Instant::now();
        let running = self.spawn()?;
        let outcome = capture::finish(running, input, self.bounds)?;
        let status = outcome.as_ref().map(|output| output.status);
        tracing::debug!(?status, elapsed = ?started.elapsed(), "exit");
        crate::fail_point::ended(self.command);
        outcome.map_err(|reason| self.stopped(reason))
    }

    fn stopped(&self, reason: Stop) -> anyhow::Error {
        Stopped { program: self.program(), reason }.into()
    }

    fn program(&self) -> String {
        self.command.get_program().display().to_string()
    }
}
