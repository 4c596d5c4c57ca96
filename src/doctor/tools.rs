//! The programs that spinney runs: git, the agents and gh.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Finding, Installation, Topic};
use crate::config::{Config, IssueSource, Strategy};
use crate::exec::{Launcher, Limits};
use crate::git::{self, Git};
use crate::github::{GithubError, Repository, issue};
use crate::process::Env;
use crate::{agent, built_in, shell, text, tracker};

const VERSION_LIMITS: Limits = Limits { time: Duration::from_secs(20), bytes: 1 << 20 };

pub fn git(Installation { dir, env, .. }: &Installation) -> Result<Vec<Finding>> {
    let topic = Topic("git");
    let Ok(version) = git::version(dir, env) else {
        return Ok(vec![topic.failure("no git runs", git::how_to_upgrade(""))]);
    };
    if !git::is_recent(&version) {
        return Ok(vec![
            topic.failure(format!("{version} is too old"), git::how_to_upgrade(&version)),
        ]);
    }
    let identity = |options: &[&str]| {
        let ask = |who| Git::with_env(dir, env).args(options).args(["var", who]).text();
        let line = ask("GIT_COMMITTER_IDENT").and(ask("GIT_AUTHOR_IDENT")).ok()?;
        Some(line.split_inclusive('>').next()?.to_owned())
    };
    let who = Topic("git identity");
    let fix = "Run `git config --global user.name NAME` and `git config --global user.email EMAIL`";
    let identity = match (identity(&["-c", "user.useConfigOnly=true"]), identity(&[])) {
        (Some(set), _) => who.ok(set),
        (None, Some(guess)) => who.warning(format!("git guesses {guess}"), fix),
        (None, None) => who.failure("git has no name and email to commit with", fix),
    };
    Ok(vec![topic.ok(version), identity])
}

/// Checks each agent that is installed, and reports those that the config needs and that are
/// missing.
pub fn agents(installation: &Installation) -> Result<Vec<Finding>> {
    let Installation { dir, env, config: Some(config), .. } = installation else {
        return Ok(Vec::new());
    };
    let Ok(default) = agent::default_name(config, env, dir) else {
        let names: Vec<_> = config.agents.keys().collect();
        return Ok(vec![Topic("agents").failure(
            format!("none is on PATH (looked for {})", text::listed(&names)),
            "Install one, or describe yours under [agents.NAME]. `spinney demo` needs none",
        )]);
    };
    Ok(std::thread::scope(|scope| {
        let default = default.as_str();
        let start =
            |name| scope.spawn(move || one_agent(installation, config, name, name == default));
        let checks: Vec<_> = config.agents.keys().map(String::as_str).map(start).collect();
        checks.into_iter().filter_map(|check| check.join().ok()?).collect()
    }))
}

fn one_agent(
    installation: &Installation,
    config: &Config,
    name: &str,
    is_default: bool,
) -> Option<Finding> {
    let (subject, command) = (format!("agent {name}"), &config.agents.get(name)?.command);
    let (topic, program) = (Topic(&subject), command.first()?);
    let reviews = config.gates.iter().any(|gate| gate.reviewer.as_deref() == Some(name));
    let is_needed = is_default || reviews;
    let Ok(path) = agent::find_program(command, &installation.env, &[&installation.dir]) else {
        let fix = "Install it, or name another agent in spinney.toml";
        return is_needed.then(|| topic.failure(format!("`{program}` was not found"), fix));
    };
    let role = if is_default { ", the default" } else { "" };
    // Any other program might take `--version` for a task.
    if !built_in::agents().any(|(known, _)| known == shell::file_name(program)) {
        return Some(topic.ok(format!("{}{role}", path.display())));
    }
    let finding = match version_of(&path, &installation.env) {
        Ok(version) => topic.ok(format!("{version}{role}")),
        Err(error) => topic.failure(
            format!("`{program} --version` failed: {error:#}"),
            format!("Install {} again", path.display()),
        ),
    };
    Some(finding.failing_only_if(is_needed))
}

fn version_of(program: &Path, env: &Env) -> Result<String> {
    let mut command = Command::new(program);
    // Outside the repository, so that the agent loads none of its settings.
    command.current_dir("/").arg("--version");
    let output = Launcher::new(&mut command).env(env).limits(VERSION_LIMITS).capture(&[])?;
    let said = if output.stdout.is_empty() { &output.stderr } else { &output.stdout };
    let said = text::title(&String::from_utf8_lossy(said));
    ensure!(output.status.success(), "{said} ({})", output.status);
    Ok(said)
}

/// Checks that `gh` reaches the repository, if issues or pull requests are on GitHub.
pub fn gh(installation: &Installation) -> Result<Vec<Finding>> {
    let Some((project, config)) = installation.configured() else { return Ok(Vec::new()) };
    let (topic, env) = (Topic("gh"), &installation.env);
    let is_asked_for = config.landing.strategy == Strategy::Pr
        || config.issues.source == Some(IssueSource::Github);
    let repository = match is_asked_for {
        true => Repository::of(project, env)?,
        false => tracker::github::repository(project, &config.issues, env)?,
    };
    let Some(repository) = repository else {
        let missing = topic.failure(
            "the config uses GitHub, but no remote is there",
            "Add the remote. For an Enterprise server, run `gh auth login --hostname HOST`",
        );
        return Ok(is_asked_for.then_some(missing).into_iter().collect());
    };
    let host = &repository.host;
    let login = format!("`gh auth login --hostname {host}`");
    let finding = match issue::open(&repository.gh(env), &repository, 1) {
        Ok(open) => topic.ok(format!("reaches {repository} on {host} as {}", open.viewer)),
        Err(GithubError::Missing) => topic.failure(
            format!("not on PATH, and needed for {repository}"),
            format!("Install it from https://cli.github.com, then run {login}"),
        ),
        Err(GithubError::LoggedOut { .. }) => {
            topic.failure(format!("not logged in to {host}"), format!("Run {login}"))
        }
        Err(refusal @ GithubError::Refused(_)) => topic.failure(
            refusal.to_string(),
            format!("Run {login} with an account that can read {repository}"),
        ),
        Err(outage) => topic.warning(outage.to_string(), "Try again later"),
    };
    Ok(vec![finding.failing_only_if(is_asked_for)])
}
