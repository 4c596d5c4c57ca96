//! `spinney shell`: becomes a shell or a command in a session's worktree.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};

use super::Which;
use crate::exec::Launcher;
use crate::process::{self, vars};
use crate::project::Project;
use crate::protocol::{client, daemon};
use crate::user_env;

/// What the caller is and holds does not change by entering a worktree: an agent stays an agent.
const INHERITED: [&str; 3] = [vars::AGENT, vars::RUN, vars::LOCKS];

#[derive(clap::Args)]
pub struct Shell {
    #[command(flatten)]
    which: Which,
    /// Run this instead of $SHELL
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Shell {
    pub fn run(self, project: &Project) -> Result<()> {
        let request = daemon::GetShell { target: self.which.target()?, env: user_env::of(project) };
        let mut shell = client::ask(project, request)?;
        if process::is_run_by_agent() {
            crate::agent::pushing::forbid(&shell.dir, &mut shell.env)?;
        }
        let mut words = self.command.into_iter();
        let program = words.next().unwrap_or(shell.program.into());
        let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(&program);
        command.envs(inherited).args(words).current_dir(shell.dir);
        let error = Launcher::new(&mut command).env(&shell.env).replace_this_process();
        Err(error).with_context(|| format!("cannot run {}", program.display()))
    }
}
