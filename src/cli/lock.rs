//! `spinney lock`. It does not need the daemon.

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};

use super::heartbeat::Heartbeat;
use super::output::say;
use crate::config::{self, Untrusted};
use crate::exec::Launcher;
use crate::lock::{self, Claim, Deadlock, Ticket, Unavailable, Wrapper};
use crate::project::Project;

/// A lock is freed a moment after its command ends. A wait this short is not worth a message,
/// and must not fail the next line of a script.
const MOMENT: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Lock {
    /// Resources from spinney.toml, separated by commas
    #[arg(value_name = "RESOURCE", required = true, num_args = 1, value_delimiter = ',')]
    #[arg(action = clap::ArgAction::Set)]
    resources: Vec<String>,
    /// Give up with exit status 75 after waiting this long, such as 30s or 5m
    #[arg(long, value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Lock {
    pub fn of(resources: Vec<String>, command: Vec<OsString>) -> Self {
        Self { resources, timeout: None, command }
    }

    pub fn run(self) -> Result<ExitCode> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        self.run_as(&Project::of_current_dir()?, command)
    }

    /// Becomes `command`, or its wrapper if a lock is held in PostgreSQL.
    pub fn run_as(self, project: &Project, command: Command) -> Result<ExitCode> {
        match self.lock_and_run(project, command) {
            Err(error) if error.is::<Deadlock>() || error.is::<Unavailable>() => {
                say(&error.to_string());
                Ok(lock::EXIT_NOT_LOCKED.into())
            }
            result => result,
        }
    }

    fn lock_and_run(self, project: &Project, mut command: Command) -> Result<ExitCode> {
        let claims = Claim::on(project, &config::without_agents(project)?, &self.resources)
            .map_err(|error| with_advice(project, error))?;
        let mut ticket = Ticket::join(project, claims, &self.command_line())?;
        let wrapper = Wrapper::keep(&ticket, say)?;
        ticket.wait(MOMENT)?;
        let left = self.timeout.unwrap_or(Duration::MAX).saturating_sub(MOMENT);
        if let Some(obstacle) = ticket.obstacle().filter(|_| !left.is_zero()) {
            say(&format!("waiting for {obstacle}"));
            let _heartbeat = Heartbeat::start(&obstacle.resource);
            ticket.wait(left)?;
        }
        if let Some(obstacle) = ticket.obstacle() {
            say(&format!("timed out waiting for {obstacle}. The command was not run"));
            return Ok(lock::EXIT_NOT_LOCKED.into());
        }
        ticket.export_to(&mut command);
        let Some(wrapper) = wrapper else { return Ok(exec(command)) };
        Ok(wrapper.run(ticket, &mut command).unwrap_or_else(|error| not_run(&command, &error)))
    }

    fn command_line(&self) -> String {
        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_else(|_| words.join(" "))
    }
}

/// Returns only if `command` cannot be run, with the status that a shell would give.
pub fn exec(mut command: Command) -> ExitCode {
    let error = Launcher::new(&mut command).replace_this_process();
    not_run(&command, &error)
}

fn not_run(command: &Command, error: &io::Error) -> ExitCode {
    say(&format!("cannot run {}: {error}", command.get_program().display()));
    if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into()
}

fn with_advice(project: &Project, unknown: Error) -> Error {
    match Untrusted::find(project) {
        Ok(None) => anyhow!("{unknown}. Resources are declared in spinney.toml, as [resources.db]"),
        Ok(Some(_)) => anyhow!("{unknown}. {}", config::NOT_TRUSTED),
        Err(broken) => anyhow!("{unknown}. {broken:#}"),
    }
}
