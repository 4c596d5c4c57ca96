//! Commands that look at sessions and change nothing.

use anyhow::{Result, bail};
use serde_json::json;

use super::several::Several;
use super::{Which, describe, log, output};
use crate::project::Project;
use crate::protocol::{client, daemon};
use crate::session::view::SessionView;

impl Which {
    pub(super) fn show(self, project: &Project) -> Result<SessionView> {
        client::ask(project, daemon::Show(self.target()?))
    }

    pub(super) fn find(self, project: &Project) -> Result<SessionView> {
        client::ask(project, daemon::Find(self.target()?))
    }
}

#[derive(clap::Args)]
pub struct Show {
    #[command(flatten)]
    sessions: Several,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self, project: &Project) -> Result<()> {
        let answers = self.sessions.ask(|target| client::ask(project, daemon::Show(target)))?;
        if self.json {
            self.sessions.json(&answers)?;
            return self.sessions.report(answers, |_| Ok(()));
        }
        let mut gap = "";
        self.sessions.report(answers, |session| {
            let gap = std::mem::replace(&mut gap, "\n");
            output::line(&format!("{gap}{}", in_full(project, &session)?))
        })
    }
}

fn in_full(project: &Project, session: &SessionView) -> Result<String> {
    let pid = session.pid.map_or("not running".into(), |pid| format!("pid {pid}"));
    let facts = [
        ("title", Some(session.title.clone())),
        ("issue", session.issue.clone()),
        ("agent", Some(format!("{} ({pid})", session.describe_agent()))),
        ("tokens", session.usage.map(|usage| usage.to_string())),
        ("branch", Some(session.describe_branch())),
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
    let facts = facts.into_iter().filter_map(|(name, value)| Some([format!("  {name}"), value?]));
    let parts = [
        format!("{}\n{}", describe::status(session), output::table(facts)),
        describe::checks(session),
        log::failures(project, session)?,
        describe::conflicts(session),
        session.notes.join("\n"),
        session.summaries_of_change().join("\n\n"),
        texts(session),
    ];
    let parts: Vec<_> =
        parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty()).collect();
    Ok(parts.join("\n\n"))
}

/// The plan, then what an approval of the work would post or keep.
fn texts(session: &SessionView) -> String {
    let plan = session
        .plan
        .iter()
        .map(|plan| (if plan.approved { "Accepted plan" } else { "Plan" }, &plan.text));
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
            output::json_lines(&batch?)?;
        }
        Ok(())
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
