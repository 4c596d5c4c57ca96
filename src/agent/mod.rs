//! Turns an agent's profile into a command line, and reads what agents leave for the daemon.

pub mod attachments;
pub mod codex;
mod dialog;
mod edits;
pub mod handoff;
pub mod hook;
pub mod inbox;
mod json_lines;
pub mod literal;
pub mod memory;
mod model;
pub mod prompt;
pub mod pushing;
mod refusal;
mod services;
pub mod settings;
pub mod transcript;
pub mod usage;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::config::{Agent, Config};
use crate::process::{Env, vars};
use crate::session::{AgentText, Conversation, GO_ON, Reporting};
use crate::{files, text};

/// Linux allows 128 KiB for one argument.
const LONGEST_ARGUMENT: usize = 100 << 10;

pub fn profile<'a>(config: &'a Config, name: &str) -> Result<&'a Agent> {
    let known = || config.agents.keys().map(String::as_str);
    config.agents.get(name).with_context(|| text::unknown("agent", name, known()))
}

/// The configured agent, or else the first that is installed.
pub fn default_name(config: &Config, env: &Env, dir: &Path) -> Result<String> {
    if let Some(name) = &config.agent {
        return Ok(name.clone());
    }
    match installed(config, env, dir).next() {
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

/// The agents whose program is there: the configured one, the built-in ones, then the others.
pub fn installed<'a>(config: &'a Config, env: &Env, dir: &Path) -> impl Iterator<Item = &'a str> {
    let is_built_in = |name: &str| crate::built_in::agents().any(|(built_in, _)| built_in == name);
    let mut names: Vec<_> = config.agents.keys().map(String::as_str).collect();
    names.sort_by_key(|name| (config.agent.as_deref() != Some(*name), !is_built_in(name)));
    names.into_iter().filter(move |name| check_installed(config, name, env, dir).is_ok())
}

/// Fails unless the agent `name` can be started, with `model` if there is one.
pub fn check_choice(
    config: &Config,
    name: &str,
    model: Option<&str>,
    env: &Env,
    dir: &Path,
) -> Result<()> {
    check_installed(config, name, env, dir)?;
    model.map_or(Ok(()), |model| model::check(name, profile(config, name)?, model))
}

pub fn check_installed(config: &Config, name: &str, env: &Env, dir: &Path) -> Result<()> {
    find_program(&profile(config, name)?.command, env, &[dir]).map(drop)
}

pub fn find_program(command: &[String], env: &Env, dirs: &[&Path]) -> Result<PathBuf> {
    let program = command.first().context("the agent's command is empty")?;
    dirs.iter().find_map(|dir| env.find_program(program, dir)).with_context(|| {
        format!("the agent's program `{program}` was not found. Install it, or pick another agent")
    })
}

pub fn reporting(profile: &Agent) -> Reporting {
    if profile.reports_status || !profile.screen.working.is_empty() {
        Reporting::Status
    } else if profile.quiet.is_some() {
        Reporting::Quiet
    } else {
        Reporting::Nothing
    }
}

/// Whether the agent calls `spinney hook` after each tool, and so says which files it writes.
pub fn has_tool_hooks(config: &Config, name: &str) -> bool {
    let is_hook = |word: &String| word.contains("PostToolUse") && word.contains(vars::BIN);
    config.agents.get(name).is_some_and(|profile| profile.args.iter().any(is_hook))
}

/// One start of an agent.
pub struct Start<'a> {
    pub profile: &'a Agent,
    pub conversation: &'a Conversation,
    /// The whole first prompt.
    pub task: &'a AgentText,
    pub message: Option<&'a AgentText>,
    pub model: Option<&'a str>,
    pub attachments: &'a [PathBuf],
    /// The session's own folder.
    pub dir: &'a Path,
    pub inbox: &'a Path,
    pub locks: &'a Path,
    pub worktree: &'a Path,
}

impl Start<'_> {
    /// Writes the start's files, completes `env`, and returns the program and its arguments.
    /// A relative program is looked for in each of `dirs`.
    pub fn prepare(&self, env: &mut Env, dirs: &[&Path]) -> Result<(PathBuf, Vec<String>)> {
        let Conversation { id, opened, transcript, is_agents_own, .. } = self.conversation;
        let takes_id =
            |words: &Vec<String>| words.iter().any(|word| word.contains("{conversation}"));
        let Agent { command, args, resume, .. } = self.profile;
        // Some agents choose their own conversation id. Until one has reported it, the stored id is
        // unknown to the agent and cannot be resumed.
        let lacks_id = !is_agents_own
            && !takes_id(command)
            && !takes_id(args)
            && resume.as_ref().is_some_and(takes_id);
        let can_resume =
            !lacks_id && transcript.as_ref().map_or(*opened, |transcript| transcript.exists());
        let resume = resume.as_ref().filter(|_| can_resume);
        let (template, prompt) = match (resume, self.message.cloned()) {
            (Some(resume), message) => (resume, message.unwrap_or(GO_ON.into())),
            (None, Some(message)) => {
                (command, AgentText::paragraphs([self.task.clone(), "---".into(), message]))
            }
            (None, None) => (command, self.task.clone()),
        };
        let prompt = literal::escaped(&prompt, self.worktree);
        let (prompt_file, files_dir) = (self.dir.join("prompt.md"), self.dir.join("agent"));
        files::write_atomic(&prompt_file, &prompt)?;
        // A sandbox opens only folders that exist.
        files::create_private_dir(self.inbox)?;
        files::create_private_dir(self.locks)?;
        let prompt = as_argument(prompt, &prompt_file);
        let [file, folder, inbox, locks] =
            [&*prompt_file, &files_dir, self.inbox, self.locks].map(Path::to_string_lossy);
        let places = [
            ("prompt_file", &*file),
            ("files", &*folder),
            ("inbox", &*inbox),
            ("locks", &*locks),
            ("conversation", &**id),
        ];
        write_profile_files(self.profile, &files_dir, &places, env)?;
        env.set(vars::INBOX, self.inbox);
        env.set(vars::PROMPT_FILE, &prompt_file);
        let values = [&places[..], &[("prompt", &prompt)]].concat();

        let fill = |word: &String| text::fill(word, &values);
        let merged = files_dir.join("merged-settings.json");
        let mut args = settings::merge(args.iter().map(fill).collect(), dirs, &merged)?;
        if let Some(model) = self.model {
            args = model::choose(args, self.profile, model);
        }
        if resume.is_none() {
            args.extend(attachments::image_args(self.attachments, self.profile));
        }
        let words = with_args(template, fill, &args);
        Ok((find_program(template, env, dirs)?, words.into_iter().skip(1).collect()))
    }
}

/// `review` with its arguments. Of `args` only the model is taken: the rest may let an agent write.
pub fn review_command(profile: &Agent) -> Option<Vec<String>> {
    let mut words = profile.review.clone()?;
    if let Some(at) = words.iter().position(|word| word == "{model}") {
        let model = model::chosen_in(&profile.args)
            .filter(|_| model::chosen_in(&profile.review_args).is_none());
        words.splice(at..=at, model.map(|model| format!("--model={model}")));
    }
    Some(with_args(&words, String::clone, &profile.review_args))
}

/// `args` take the place of `{args}`, or else follow the program. `fill` is for the other words.
fn with_args(
    template: &[String],
    fill: impl Fn(&String) -> String,
    args: &[String],
) -> Vec<String> {
    let after_program = template.len().min(1);
    let marker = template.iter().position(|word| word == "{args}");
    let mut words: Vec<_> = template.iter().map(fill).collect();
    words.splice(marker.map_or(after_program..after_program, |at| at..at + 1), args.to_vec());
    words
}

/// Writes the profile's `files` and sets its variables.
pub fn write_profile_files(
    profile: &Agent,
    files_dir: &Path,
    places: &[(&str, &str)],
    env: &mut Env,
) -> Result<()> {
    for (name, content) in &profile.files {
        files::write_atomic(&files_dir.join(name), content)?;
    }
    let mut defaults = profile.default_env.clone();
    defaults.retain(|name, _| env.get(name).is_none());
    for (name, value) in defaults.iter().chain(&profile.env) {
        env.set(name, text::fill(value, places));
        env.mark_as_added(name);
    }
    Ok(())
}

fn as_argument(prompt: String, file: &Path) -> String {
    if prompt.len() > LONGEST_ARGUMENT || prompt.contains('\0') {
        prompt::pointer(file)
    } else if prompt.starts_with('-') {
        // The leading space keeps programs from reading the prompt as an option.
        format!(" {prompt}")
    } else {
        prompt
    }
}
