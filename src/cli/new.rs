//! `spinney new`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::{database, describe, output, steer};
use crate::config::{self, Untrusted};
use crate::glyph::SPINNER;
use crate::project::Project;
use crate::protocol::output::{GetLog, LogName};
use crate::protocol::{client, daemon};
use crate::session::view::SessionView;
use crate::setup::databases::Undecided;
use crate::user_env;
use crate::{files, process, text, tracker};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("task").args(["issues", "prompt", "prompt_file", "pr"]).required(true).multiple(true))]
pub struct New {
    /// Issues, as `spinney issues` lists them, or a prompt of several words in quotes
    #[arg(value_name = "ISSUE|PROMPT")]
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
    #[arg(long, value_name = "NUMBER", conflicts_with_all = ["branch", "base", "with_changes"])]
    pr: Option<u64>,
    /// Only answer the prompt: no dependencies, database, gates or notification
    #[arg(long, conflicts_with_all = ["plan", "pr", "with_changes", "branch"])]
    ask: bool,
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
    /// The model that the agent uses, instead of its default
    #[arg(long)]
    model: Option<String>,
    /// Give the agent a copy of this file, such as a screenshot; may be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// The branch to start from and land on
    #[arg(long)]
    base: Option<String>,
    /// Have the agent write a plan for you to accept before any code
    #[arg(long)]
    plan: bool,
    /// Print the sessions as JSON
    #[arg(long)]
    json: bool,
}

impl New {
    pub fn run(self, project: &Project) -> Result<()> {
        let Self { issues, mut task, branch, after, on, with_changes, pr, ask } = self;
        let (mut prompts, issues) = split_off_prompts(project, issues)?;
        let given = usize::from(task.prompt.is_some() || task.prompt_file.is_some());
        ensure!(
            prompts.len() + given <= 1,
            "there are several prompts; put them in one pair of quotes"
        );
        task.prompt = task.prompt.or(prompts.pop());
        ensure!(pr.is_none() || issues.is_empty(), "--pr cannot be used with an issue");
        if let Some(word) = issues.first().filter(|_| ask) {
            bail!("--ask takes a question in quotes, and `{word}` would be an issue");
        }
        let start = if with_changes { daemon::Start::WithChanges } else { daemon::Start::Clean };
        let request = daemon::New { issues, branch, after, on, start, ..Default::default() };
        task.submit(project, daemon::New { pull: pr, is_question: ask, ..request })
    }
}

/// Returns the prompts among `arguments`, and the issues. Whatever may be meant as an issue counts
/// as one, so that a slip is refused and starts no agent.
fn split_off_prompts(
    project: &Project,
    arguments: Vec<String>,
) -> Result<(Vec<String>, Vec<String>)> {
    let has_spaces = |text: &str| text.trim().contains(char::is_whitespace);
    if !arguments.iter().any(|it| has_spaces(it)) {
        return Ok((Vec::new(), arguments));
    }
    let ids = issue_ids(project)?;
    let several_ids = text::regex(r"(?i)^\s*((issues?\s+|#\s*|[a-z]+-)?\d+(-[\w-]+)?[\s,]*)+$");
    let is_near = |text: &str, id: &String| {
        text.len() <= 2 * id.len()
            && strsim::normalized_damerau_levenshtein(&tracker::bare_id(text), &id.to_lowercase())
                >= 0.8
    };
    Ok(arguments.into_iter().partition(|it| {
        has_spaces(it) && !several_ids.is_match(it) && !ids.iter().any(|id| is_near(it, id))
    }))
}

/// GitHub is not asked, since its ids are numbers.
fn issue_ids(project: &Project) -> Result<Vec<String>> {
    let config = config::effective(project)?.issues;
    let known = tracker::known_issues(project, &config);
    if config.command.is_none() || !known.is_empty() {
        return Ok(known.into_iter().map(|issue| issue.id).collect());
    }
    let request =
        daemon::GetIssues { env: user_env::of(project), is_fresh: true, with_bodies: false };
    // A tracker that is down is no reason to refuse a prompt.
    let listed = client::ask(project, request).unwrap_or_default();
    Ok(listed.issues.into_iter().map(|issue| issue.id).collect())
}

impl Task {
    pub fn submit(self, project: &Project, rest: daemon::New) -> Result<()> {
        let Self { prompt, prompt_file, name, agent, model, attach, base, plan, json } = self;
        // A file or a pipe may hold anybody's text.
        let is_typed = prompt.is_some() && !process::is_run_by_agent();
        let prompt = prompt_file.map(read_prompt).transpose()?.or(prompt);
        let attachments = attach.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        let (env, folder) = (user_env::of(project), std::env::current_dir().ok());
        let request = daemon::New {
            prompt,
            is_typed,
            attachments,
            name,
            agent,
            model,
            base,
            plan,
            env,
            folder,
            ..rest
        };
        if !request.is_question
            && database::can_ask()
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
