//! Tab completion. It reads what is on disk: it starts no daemon and asks no tracker.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, Command};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};

use super::{help, output};
use crate::git::Git;
use crate::project::Project;
use crate::session::view::State;
use crate::{config, store, text, tracker};

/// Names the shell that calls. Without arguments, it asks for the script that registers us.
const SHELL_VAR: &str = "SPINNEY_COMPLETE";

#[derive(clap::Args)]
pub struct Completions {
    /// Your shell
    shell: Shell,
}

#[derive(Clone, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Completions {
    /// The script itself is made at each start of a shell, so that it always fits the binary.
    pub fn run(self) -> Result<()> {
        output::line(&match self.shell {
            Shell::Bash => format!(r#"eval "$({SHELL_VAR}=bash spinney)""#),
            Shell::Zsh => format!(
                r#"(( $+functions[compdef] )) || {{ autoload -Uz compinit && compinit }}; eval "$({SHELL_VAR}=zsh spinney)""#
            ),
            Shell::Fish => format!("{SHELL_VAR}=fish spinney | source"),
        })
    }
}

/// Answers the shell, if this process was started by one to complete a word.
pub fn answer() -> Option<ExitCode> {
    std::env::var_os(SHELL_VAR)?;
    let here = std::env::current_dir().ok();
    let engine = CompleteEnv::with_factory(|| with_candidates(help::built())).var(SHELL_VAR);
    match engine.try_complete(std::env::args_os(), here.as_deref()) {
        Ok(has_answered) => has_answered.then_some(ExitCode::SUCCESS),
        // A message would land in the middle of the line that the user is typing.
        Err(_) => Some(ExitCode::FAILURE),
    }
}

/// Values, each with a description.
type Source = fn(&Project) -> Result<Vec<(String, String)>>;

fn with_candidates(command: Command) -> Command {
    let name = command.get_name().to_owned();
    let fitted = |arg: Arg| {
        // Hidden ones are offered when nothing else fits, so a lone session completes at once.
        let is_option = !arg.is_positional();
        let arg = arg.hide(is_option);
        match source(&name, &arg) {
            Some(source) => arg.add(ArgValueCandidates::new(move || candidates(source))),
            None => arg,
        }
    };
    command.mut_args(fitted).mut_subcommands(with_candidates)
}

fn source(command: &str, arg: &Arg) -> Option<Source> {
    let source: Source = match (command, arg.get_id().as_str()) {
        ("restore", "sessions") => |it| sessions(it, |state| state == State::Discarded),
        ("undo", "session") => |it| sessions(it, |state| state == State::Landed),
        ("clean", "sessions") => |it| sessions(it, State::is_finished),
        (_, "session" | "sessions" | "after" | "who") => {
            |it| sessions(it, |state| !state.is_finished())
        }
        ("log", "gate") => {
            |it| Ok(bare(config::effective(it)?.gates.into_iter().map(|it| it.name)))
        }
        (_, "issue" | "issues") => issues,
        (_, "base" | "branch") => branches,
        (_, "agent") => |it| Ok(bare(config::effective(it)?.agents.into_keys())),
        (_, "resource" | "resources") => {
            |it| Ok(bare(config::effective(it)?.resources.into_keys()))
        }
        _ => return None,
    };
    Some(source)
}

fn candidates(source: Source) -> Vec<CompletionCandidate> {
    // bash would put any other character on the command line unquoted.
    let is_plain = |value: &str| value.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
    let candidate = |(value, about): (String, String)| {
        let about = (!about.is_empty()).then(|| text::title(&about).into());
        CompletionCandidate::new(value).help(about)
    };
    let found = project().and_then(|project| source(&project)).unwrap_or_default();
    found.into_iter().filter(|(value, _)| is_plain(value)).map(candidate).collect()
}

/// The one that the line's `--repo` names, or else the one that we are in.
fn project() -> Result<Project> {
    let Some(word) = std::env::args_os().skip_while(|word| word != "--repo").nth(1) else {
        return Project::of_current_dir();
    };
    // Shells pass the word as it was typed.
    let folder = match Path::new(&word).strip_prefix("~") {
        Ok(rest) => etcetera::home_dir()?.join(rest),
        Err(_) => PathBuf::from(word),
    };
    Project::discover(&folder.canonicalize()?)
}

fn branches(project: &Project) -> Result<Vec<(String, String)>> {
    let list = ["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"];
    let names = Git::new(&project.main).args(list).optional()?.unwrap_or_default();
    Ok(bare(names.lines().map(String::from)))
}

fn sessions(project: &Project, is_wanted: fn(State) -> bool) -> Result<Vec<(String, String)>> {
    let states: Vec<_> = State::ALL.iter().copied().filter(|state| is_wanted(*state)).collect();
    store::names_and_titles(project, &states)
}

fn issues(project: &Project) -> Result<Vec<(String, String)>> {
    let issues = tracker::known_issues(project, &config::effective(project)?.issues);
    Ok(issues.into_iter().map(|issue| (issue.id, issue.title)).collect())
}

fn bare(values: impl Iterator<Item = String>) -> Vec<(String, String)> {
    values.map(|value| (value, String::new())).collect()
}
