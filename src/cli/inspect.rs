//! Commands that look at sessions and change nothing.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::{Which, describe, output};
use crate::project::Project;
use crate::protocol::{client, daemon};
use crate::session::view::{SessionView, State};
use crate::{pane, text};

impl Which {
    pub(super) fn show(self, project: &Project) -> Result<SessionView> {
        client::ask(project, daemon::Show(self.target()?))
    }

    pub(super) fn find(self, project: &Project) -> Result<SessionView> {
        client::ask(project, daemon::Find(self.target()?))
    }
}

#[derive(clap::Args)]
pub struct List {
    /// Landed and discarded sessions too
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self, project: &Project) -> Result<()> {
        let sessions = client::ask(project, daemon::List { finished_too: self.all })?;
        if self.json {
            return output::json(&sessions);
        }
        super::say_post_notice(project, false);
        if sessions.is_empty() {
            return output::line("No sessions. Start one with `spinney new --prompt \"...\"`.");
        }
        let row = |session: &SessionView| {
            let gates =
                session.gates.iter().map(|gate| format!("{} {}", gate.status.glyph(), gate.name));
            let state = match session.reason {
                Some(reason) => format!("{}: {reason}", session.state),
                None => session.word().to_owned(),
            };
            let state = match session.comments {
                0 => state,
                count => format!("{state}, {}", text::count(count, "comment")),
            };
            let state = match &session.pull_request {
                Some(pull) => format!("{state}, {}", pull.label()),
                None => state,
            };
            let name = format!("{} {}", session.glyph(), session.name);
            [name, state, gates.collect::<Vec<_>>().join(" "), session.title.clone()]
        };
        output::line(&output::table(sessions.iter().map(row)))
    }
}

#[derive(clap::Args)]
pub struct Show {
    #[command(flatten)]
    which: Which,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self, project: &Project) -> Result<()> {
        let session = self.which.show(project)?;
        if self.json {
            return output::json(&session);
        }
        let pid = session.pid.map_or("not running".into(), |pid| format!("pid {pid}"));
        let facts = [
            ("title", Some(session.title.clone())),
            ("issue", session.issue.clone()),
            ("agent", Some(format!("{} ({pid})", session.agent))),
            ("tokens", session.usage.map(|usage| usage.to_string())),
            ("branch", Some(format!("{}, from {}", session.branch, session.base))),
            ("pull request", session.pull_request.as_ref().map(|pull| pull.describe())),
            ("worktree", Some(session.worktree.display().to_string())),
            ("port", Some(session.port.to_string())),
            ("server", session.server.as_ref().map(|it| format!("{it} ({})", it.log.display()))),
            ("tree", session.tree.as_ref().map(ToString::to_string)),
            ("revision", (session.revision > 0).then(|| session.revision.to_string())),
            ("prompt", session.prompt.as_ref().map(|file| file.display().to_string())),
            ("comments", (session.comments > 0).then(|| format!("{} unsent", session.comments))),
            ("commit", session.commit.as_ref().map(ToString::to_string)),
        ];
        let facts =
            facts.into_iter().filter_map(|(name, value)| Some([format!("  {name}"), value?]));
        let parts = [
            format!("{}\n{}", describe::status(&session), output::table(facts)),
            describe::checks(&session),
            describe::conflicts(&session),
            session.notes.join("\n"),
            session.summary.clone().unwrap_or_default(),
            texts(&session),
        ];
        let parts: Vec<_> =
            parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty()).collect();
        output::line(&parts.join("\n\n"))
    }
}

/// The plan, then what an approval of the work would post or keep.
fn texts(session: &SessionView) -> String {
    let plan = session
        .plan
        .iter()
        .map(|plan| (if plan.approved { "Approved plan" } else { "Plan" }, &plan.text));
    let texts = session.texts.iter().filter(|_| !session.is_planning() && session.commit.is_none());
    plan.chain(texts.map(|(kind, text)| (kind.heading(), text)))
        .filter(|(_, text)| !text.is_empty())
        .map(|(heading, text)| format!("{heading}\n  {}\n\n", text.trim().replace('\n', "\n  ")))
        .collect()
}

#[derive(clap::Args)]
pub struct Events {
    /// Only this session: its name, a unique prefix or its issue
    #[arg(value_name = "SESSION")]
    session: Option<String>,
    /// Go on printing as things happen
    #[arg(long)]
    follow: bool,
    /// Changes nothing: the lines are always JSON
    #[arg(long = "json")]
    _json: bool,
}

impl Events {
    pub fn run(self, project: &Project) -> Result<()> {
        let session = self.session.map(daemon::Target::Named);
        for batch in client::open(project, daemon::GetEvents { session, follow: self.follow })? {
            let lines = batch?
                .iter()
                .map(|entry| Ok(serde_json::to_string(entry)? + "\n"))
                .collect::<Result<String>>()?;
            output::bytes(lines.as_bytes())?;
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Attach {
    /// Begin in history mode, to scroll, search and copy; also works when the agent has stopped
    #[arg(long)]
    history: bool,
    #[command(flatten)]
    which: Which,
}

impl Attach {
    pub fn run(self, project: &Project) -> Result<()> {
        let session = self.which.find(project)?;
        if session.pid.is_none() && !self.history {
            bail!(
                "the agent of {0} is not running. `spinney screen {0}` shows its last screen, and a message starts it again",
                session.name
            );
        }
        let (socket, history) = (project.host_socket(session.id), project.history_dir(session.id));
        pane::attach(&socket, &history, self.history)
    }
}

#[derive(clap::Args)]
pub struct Screen {
    #[command(flatten)]
    which: Which,
    /// What has scrolled off the screen too
    #[arg(long)]
    history: bool,
    /// Print the lines as JSON
    #[arg(long)]
    json: bool,
}

impl Screen {
    pub fn run(self, project: &Project) -> Result<()> {
        let SessionView { id, name, .. } = self.which.find(project)?;
        let text = pane::text(&project.host_socket(id), &project.history_dir(id), self.history)?;
        if self.json {
            let lines: Vec<_> = text.trim_end().lines().collect();
            return output::json(&json!({ "name": name, "lines": lines }));
        }
        output::line(&text)
    }
}

#[derive(clap::Args)]
pub struct Path {
    #[command(flatten)]
    which: Which,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Path {
    pub fn run(self, project: &Project) -> Result<()> {
        let SessionView { name, state, worktree, .. } = self.which.find(project)?;
        if !worktree.is_dir() {
            bail!("{name} is {state} and has no worktree");
        }
        if self.json {
            return output::json(&json!({ "name": name, "worktree": worktree }));
        }
        output::line(&worktree.to_string_lossy())
    }
}

#[derive(clap::Args)]
pub struct Wait {
    #[command(flatten)]
    which: Which,
    /// States, separated by commas
    #[arg(long, required = true, value_name = "STATE", value_delimiter = ',', value_parser = state_parser())]
    until: Vec<State>,
    /// Give up with exit status 1 after this long, such as 25s
    #[arg(long, value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Print the session as JSON
    #[arg(long)]
    json: bool,
}

fn state_parser() -> impl TypedValueParser<Value = State> {
    let words = PossibleValuesParser::new(State::ALL.iter().map(|state| state.word()));
    words.try_map(|word| {
        State::ALL.iter().copied().find(|state| state.word() == word).ok_or("not a state")
    })
}

impl Wait {
    pub fn run(self, project: &Project) -> Result<()> {
        let json = self.json;
        let print = |session: &SessionView| {
            if json { output::json(session) } else { output::line(&describe::status(session)) }
        };
        let first = self.which.show(project)?;
        if self.until.contains(&first.state) && !first.state.is_finished() {
            return print(&first);
        }
        let target = daemon::Target::Id(first.id);
        let request = daemon::Wait { target: target.clone(), until: self.until };
        let (sender, reached) = mpsc::channel();
        let asked = project.clone();
        std::thread::spawn(move || drop(sender.send(client::ask_until_answered(&asked, request))));
        match reached.recv_timeout(self.timeout.unwrap_or(Duration::MAX)) {
            Ok(session) => print(&session?),
            Err(_) => {
                bail!(
                    "timed out; {}",
                    describe::status(&client::ask(project, daemon::Show(target))?)
                )
            }
        }
    }
}
