//! Turns an agent's profile into a command line, and reads what agents leave for the daemon.

pub mod hook;
pub mod inbox;
pub mod prompt;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::config::{Agent, Config};
use crate::process::Env;
use crate::session::{Conversation, Reporting};
use crate::{files, text};

/// Linux allows 128 KiB for one argument.
const LONGEST_ARGUMENT: usize = 100 << 10;
/// Tried in this order when the config names no agent.
const PREFERRED: [&str; 1] = ["claude"];

pub fn profile<'a>(config: &'a Config, name: &str) -> Result<&'a Agent> {
    let known = || config.agents.keys().map(String::as_str);
    config.agents.get(name).with_context(|| text::unknown("agent", name, known()))
}

/// The configured agent, or else the first that is installed.
pub fn default_name(config: &Config, env: &Env, dir: &Path) -> Result<String> {
    if let Some(name) = &config.agent {
        return Ok(name.clone());
    }
    let mut names = PREFERRED.into_iter().chain(config.agents.keys().map(String::as_str));
    match names.find(|name| check_installed(config, name, env, dir).is_ok()) {
        Some(name) => Ok(name.to_owned()),
        None => bail!(
            "no coding agent is installed (looked on PATH for {}). Install one, or describe yours \
             under [agents.NAME] in spinney.toml",
            config
                .agents
                .values()
                .filter_map(|agent| agent.command.first().cloned())
                .collect::<Vec<_>>()
                .join(", ")
        ),
    }
}

pub fn check_installed(config: &Config, name: &str, env: &Env, dir: &Path) -> Result<()> {
    find_program(&profile(config, name)?.command, env, &[dir]).map(drop)
}

fn find_program(command: &[String], env: &Env, dirs: &[&Path]) -> Result<PathBuf> {
    let program = command.first().context("the agent's command is empty")?;
    dirs.iter().find_map(|dir| env.find_program(program, dir)).with_context(|| {
        format!("the agent's program `{program}` was not found. Install it, or pick another agent")
    })
}

pub fn reporting(profile: &Agent) -> Reporting {
    match (profile.reports_status, profile.quiet) {
        (true, _) => Reporting::Status,
        (false, Some(_)) => Reporting::Quiet,
        (false, None) => Reporting::Nothing,
    }
}

/// One start of an agent.
pub struct Start<'a> {
    pub profile: &'a Agent,
    pub conversation: &'a Conversation,
    /// The whole first prompt.
    pub task: &'a str,
    pub message: Option<&'a str>,
    /// Receives the prompt of this start.
    pub prompt_file: &'a Path,
}

impl Start<'_> {
    /// The program and its arguments. A relative program is looked for in each of `dirs`.
    pub fn command_line(&self, env: &Env, dirs: &[&Path]) -> Result<(PathBuf, Vec<String>)> {
        let Conversation { id, opened, transcript } = self.conversation;
        let can_resume = transcript.as_ref().map_or(*opened, |transcript| transcript.exists());
        let (template, prompt) =
            match (self.profile.resume.as_ref().filter(|_| can_resume), self.message) {
                (Some(resume), message) => (resume, message.unwrap_or(prompt::GO_ON).to_owned()),
                (None, Some(message)) => {
                    (&self.profile.command, format!("{}\n\n---\n\n{message}", self.task))
                }
                (None, None) => (&self.profile.command, self.task.to_owned()),
            };
        files::write_atomic(self.prompt_file, &prompt)?;
        let prompt = as_argument(prompt, self.prompt_file);
        let file = self.prompt_file.to_string_lossy();
        let values = [("prompt", &*prompt), ("prompt_file", &*file), ("conversation", &**id)];

        let mut words: Vec<&String> = template.iter().skip(1).collect();
        let place = words.iter().position(|word| *word == "{args}").map_or(0..0, |at| at..at + 1);
        words.splice(place, &self.profile.args);
        let args = words.into_iter().map(|word| text::fill(word, &values)).collect();
        Ok((find_program(template, env, dirs)?, args))
    }
}

fn as_argument(prompt: String, file: &Path) -> String {
    if prompt.len() > LONGEST_ARGUMENT || prompt.contains('\0') {
        prompt::pointer(file)
    } else if prompt.starts_with('-') {
        // So that no program reads it as an option.
        format!(" {prompt}")
    } else {
        prompt
    }
}
