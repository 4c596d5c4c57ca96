//! Checks the machine, the repository and the config, and gives the fix for each problem.

mod commands;
mod interpreters;
mod machine;
pub mod proof;

mod tools;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use crate::config::{self, Config, Untrusted};
use crate::process::Env;
use crate::project::Project;
use crate::text;

/// The time-out for all checks together. They run in parallel.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Skipped,
    /// Sessions work, but slower or less surely than they could.
    Warning,
    Failure,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: String,
    pub status: Status,
    pub detail: String,
    /// Every warning and failure has one.
    pub fix: Option<String>,
}

/// What a finding is about, such as `git` or `gate test`.
struct Topic<'a>(&'a str);

impl Topic<'_> {
    fn ok(&self, detail: impl Into<String>) -> Finding {
        Finding { check: self.0.into(), status: Status::Ok, detail: detail.into(), fix: None }
    }

    fn skipped(&self, why: impl Into<String>) -> Finding {
        Finding { status: Status::Skipped, ..self.ok(why) }
    }

    fn warning(&self, detail: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { status: Status::Warning, fix: Some(fix.into()), ..self.ok(detail) }
    }

    fn failure(&self, detail: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { status: Status::Failure, ..self.warning(detail, fix) }
    }
}

impl Finding {
    /// For `--gates`, whose verdict is on the gates: they run without an agent, `gh` or a name to
    /// commit with, so the lack of one is only a warning.
    pub fn for_gates_only(self) -> Self {
        let is_unneeded = matches!(&*self.check, "agents" | "gh" | "git identity")
            || self.check.starts_with("agent ");
        self.failing_only_if(!is_unneeded)
    }

    /// Turns a failure into a warning unless it `stops_work`.
    fn failing_only_if(self, stops_work: bool) -> Self {
        match self.status {
            Status::Failure if !stops_work => Self { status: Status::Warning, ..self },
            _ => self,
        }
    }
}

/// What the checks look at.
struct Installation {
    /// The main checkout, or outside a repository the current folder.
    dir: PathBuf,
    project: Option<Project>,
    /// The config in force, so nothing that is untrusted. `None` if it cannot be read.
    config: Option<Config>,
    env: Env,
}

impl Installation {
    fn configured(&self) -> Option<(&Project, &Config)> {
        self.project.as_ref().zip(self.config.as_ref())
    }
}

type Check = fn(&Installation) -> Result<Vec<Finding>>;

const CHECKS: [(&str, Check); 12] = [
    ("git", tools::git),
    ("repository", repository),
    ("config", settings),
    ("agents", tools::agents),
    ("gh", tools::gh),
    ("disk", machine::disk),
    ("copy-on-write", machine::copy_on_write),
    ("isolation", machine::isolation),
    ("watches", machine::watches),
    ("virtualenv", interpreters::virtualenvs),
    ("gates", commands::gates),
    ("paths", commands::paths),
];

/// Runs the checks that apply in `dir`. None runs a gate or changes anything.
pub fn run_checks(dir: PathBuf) -> Vec<Finding> {
    let project = Project::discover(&dir).ok();
    let config = project.as_ref().map_or_else(config::of_user, config::effective).ok();
    let dir = project.as_ref().map_or(dir, |project| project.main.clone());
    let installation = Arc::new(Installation { dir, project, config, env: Env::of_user() });
    let deadline = Instant::now() + TIMEOUT;
    let started = CHECKS.map(|(name, check)| {
        let (installation, (sender, receiver)) = (installation.clone(), mpsc::channel());
        // Not joined, since it may hang on a dead mount.
        std::thread::spawn(move || drop(sender.send(check(&installation))));
        (Topic(name), receiver)
    });
    let findings = started.into_iter().flat_map(|(topic, receiver)| {
        match receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Ok(findings)) => findings,
            Ok(Err(error)) => {
                vec![topic.failure(format!("{error:#}"), "Mend that, then run `spinney doctor`")]
            }
            Err(_) => vec![topic.failure(
                format!("no answer in {}", text::duration(TIMEOUT)),
                "Look for a slow disk or network, then run `spinney doctor` again",
            )],
        }
    });
    findings.collect()
}

fn repository(installation: &Installation) -> Result<Vec<Finding>> {
    let topic = Topic("repository");
    let Some(project) = &installation.project else {
        let why = Project::discover(&installation.dir).err().map(|error| format!("{error:#}"));
        let fix = "Run `spinney doctor` in your project for the other checks";
        return Ok(vec![topic.warning(why.unwrap_or_default(), fix)]);
    };
    let Some(config) = &installation.config else { return Ok(Vec::new()) };
    Ok(vec![match base_of(project, config) {
        Ok(base) => topic.ok(format!("sessions start from {base}")),
        Err(error) => topic.failure(
            format!("{error:#}"),
            "Sessions need a branch with a commit: make one, or name it as `base` in spinney.toml",
        ),
    }])
}

fn base_of(project: &Project, config: &Config) -> Result<String> {
    let Some(base) = &config.base else { return project.default_branch() };
    let exists = crate::git::branch_tip(&project.git_dir, base)?.is_some();
    anyhow::ensure!(exists, "there is no branch {base}");
    Ok(base.clone())
}

fn settings(installation: &Installation) -> Result<Vec<Finding>> {
    let topic = Topic("config");
    let read = || match &installation.project {
        None => config::of_user().map(|_| topic.ok("your own settings are valid")),
        Some(project) => {
            if Untrusted::find(project)?.is_some() {
                return Ok(topic.failure(
                    "spinney.toml is new or has changed, so its commands were not checked",
                    "Run `spinney trust` to see its commands and allow them",
                ));
            }
            config::effective(project)?;
            Ok(topic.ok(match config::repository_file(project).exists() {
                true => "spinney.toml is valid and trusted",
                false => "no spinney.toml, so the defaults apply",
            }))
        }
    };
    let broken = |error| topic.failure(format!("{error:#}"), "Correct the file");
    Ok(vec![read().unwrap_or_else(broken)])
}
