//! `spinney new`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::{database, describe, output, steer};
use crate::config::Untrusted;
use crate::glyph::SPINNER;
use crate::project::Project;
use crate::protocol::output::{GetLog, LogName};
use crate::protocol::{client, daemon};
use crate::session::view::SessionView;
use crate::setup::databases::Undecided;
use crate::user_env;
use crate::{files, text};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("task").args(["issues", "prompt", "prompt_file", "pr"]).required(true).multiple(true))]
pub struct New {
    /// Issues, as `spinney issues` lists them
    #[arg(value_name = "ISSUE")]
    issues: Vec<String>,
    #[command(flatten)]
    task: Task,
    /// The session's branch; one that exists is taken up where it is
    #[arg(long)]
    branch: Option<String>,
    /// Start only when this session has landed
    #[arg(long, value_name = "SESSION", value_delimiter = ',')]
    after: Vec<String>,
    /// Start on this session's work, committed or not, and land after it
    #[arg(long, value_name = "SESSION", conflicts_with_all = ["base", "branch", "with_changes", "pr"])]
    on: Option<String>,
    /// Begin with a copy of the main checkout's uncommitted edits
    #[arg(long)]
    with_changes: bool,
    /// Take up this open pull request
    #[arg(long, value_name = "NUMBER", conflicts_with_all = ["issues", "branch", "base", "with_changes"])]
    pr: Option<u64>,
}

/// What `new` and `adopt` share.
#[derive(clap::Args)]
#[group(skip)]
pub struct Task {
    /// The task, or with issues something to add to them
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Read the prompt from a file; - is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// The session's name, instead of one made from its title
    #[arg(long)]
    name: Option<String>,
    /// The agent's profile
    #[arg(long)]
    agent: Option<String>,
    /// The branch to start from and land on
    #[arg(long)]
    base: Option<String>,
    /// Have the agent write a plan for you to approve before any code
    #[arg(long)]
    plan: bool,
    /// Print the sessions as JSON
    #[arg(long)]
    json: bool,
}

impl New {
    pub fn run(self, project: &Project) -> Result<()> {
        let Self { issues, task, branch, after, on, with_changes, pr } = self;
        let start = if with_changes { daemon::Start::WithChanges } else { daemon::Start::Clean };
        task.submit(
            project,
            daemon::New { issues, branch, after, on, start, pull: pr, ..Default::default() },
        )
    }
}

impl Task {
    pub fn submit(self, project: &Project, rest: daemon::New) -> Result<()> {
        let Self { prompt, prompt_file, name, agent, base, plan, json } = self;
        let prompt = prompt_file.map(read_prompt).transpose()?.or(prompt);
        let (env, folder) = (user_env::of(project), std::env::current_dir().ok());
        let request = daemon::New { prompt, name, agent, base, plan, env, folder, ..rest };
        if database::can_ask()
            && Untrusted::find(project)?.is_none()
            && let Some(undecided) = Undecided::now(project, &request.env)?
        {
            ensure!(database::offer(project, &undecided)?, "nothing was started");
        }
        let sessions = follow_until_started(project, client::ask(project, request)?)?;
        if !json {
            return steer::report_start(&sessions, true);
        }
        output::even_if_unread(output::json(&sessions))?;
        steer::require_set_up(&sessions)
    }
}

pub fn read_prompt(file: PathBuf) -> Result<String> {
    let file = if file.as_os_str() == "-" { "/dev/stdin".into() } else { file };
    files::read_text(&file, daemon::LONGEST_PROMPT as u64)?
        .with_context(|| format!("there is no file {}", file.display()))
}

fn follow_until_started(
    project: &Project,
    mut sessions: Vec<SessionView>,
) -> Result<Vec<SessionView>> {
    let spinner = output::spinner();
    for overview in client::open(project, daemon::Watch)? {
        let overview = overview?;
        for session in sessions.iter_mut().filter(|session| session.is_starting()) {
            let now = overview.sessions.iter().find(|other| other.id == session.id);
            *session = now.with_context(|| format!("{} was discarded", session.name))?.clone();
        }
        match sessions.iter().find(|session| session.is_starting()) {
            Some(session) => show_progress(project, &spinner, session)?,
            None => return Ok(sessions),
        }
    }
    bail!("the daemon stopped. The sessions are stored; `spinney list` takes them up again")
}

/// What it is doing, over the latest line of its set-up command.
fn show_progress(project: &Project, spinner: &ProgressBar, session: &SessionView) -> Result<()> {
    let project = project.clone();
    let log = session.setup_log.is_some().then(|| GetLog::excerpt(session.id, LogName::Setup, 1));
    let latest = move |_: &ProgressState, line: &mut dyn std::fmt::Write| {
        let latest = log.clone().and_then(|log| client::ask_if_running(&project, log).ok()??);
        let _ = line.write_str(&text::title(&latest.unwrap_or_default().text));
    };
    spinner.set_style(
        ProgressStyle::with_template("{spinner} {wide_msg}\n  {latest:.dim}")?
            .tick_chars(SPINNER.text())
            .with_key("latest", latest),
    );
    spinner.set_message(text::one_line(&describe::status(session)));
    Ok(())
}
