//! Commands that tell a session what to do.

use anyhow::{Result, bail, ensure};

use super::{Which, describe, output};
use crate::glyph::RULE;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{AcceptGitRules, Act, ActOnAll, Action};
use crate::protocol::output::{GetLog, LogName};
use crate::session::view::{GateStatus, GateView, Reason, SessionView};
use crate::user_env;

const FAILURE_LINES: usize = 20;

impl Which {
    fn act(self, project: &Project, action: Action) -> Result<SessionView> {
        client::ask(project, Act { target: self.target()?, action, wait: true })
    }

    fn act_and_report(self, project: &Project, action: Action) -> Result<()> {
        report_start(&[self.act(project, action)?], false)
    }
}

/// Prints where each session stands, and fails if one could not be started.
pub fn report_start(sessions: &[SessionView], with_notes: bool) -> Result<()> {
    for session in sessions.iter().filter(|session| session.reason != Some(Reason::SetupFailed)) {
        output::aside(&describe::status(session))?;
        for note in session.notes.iter().filter(|_| with_notes) {
            output::aside(&format!("  {note}"))?;
        }
    }
    require_set_up(sessions)
}

pub fn require_set_up(sessions: &[SessionView]) -> Result<()> {
    let failed: Vec<_> =
        sessions.iter().filter(|session| session.reason == Some(Reason::SetupFailed)).collect();
    let advice = |session: &&SessionView| {
        format!(
            "{}\n`spinney resume {1}` tries again; `spinney discard {1}` gives up",
            describe::status(session),
            session.name
        )
    };
    ensure!(failed.is_empty(), failed.iter().map(advice).collect::<Vec<_>>().join("\n"));
    Ok(())
}

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Send {
    #[command(flatten)]
    which: Which,
    /// The message. It waits while the agent works, has a dialog open, or you are typing to it
    #[arg(allow_hyphen_values = true)]
    text: String,
}

impl Send {
    pub fn run(self, project: &Project) -> Result<()> {
        self.which
            .act_and_report(project, Action::Send { text: self.text, env: user_env::of(project) })
    }
}

#[derive(clap::Args)]
pub struct Reject {
    #[command(flatten)]
    which: Which,
    /// What has to change; needed unless there are comments
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
}

impl Reject {
    pub fn run(self, project: &Project) -> Result<()> {
        self.which.act_and_report(
            project,
            Action::Reject { text: self.message.unwrap_or_default(), env: user_env::of(project) },
        )
    }
}

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    which: Which,
    /// Run every gate, also those that have a result
    #[arg(long)]
    again: bool,
    /// First accept git's ignore rules, attributes and filters as they now are
    #[arg(long)]
    accept_git_rules: bool,
    /// Print the session as JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub fn run(self, project: &Project) -> Result<()> {
        if self.accept_git_rules {
            super::refuse_agents("check --accept-git-rules")?;
            client::ask(project, AcceptGitRules(self.which.clone().target()?))?;
        }
        let heartbeat = super::heartbeat::Heartbeat::start("the gates");
        let session = self.which.act(project, Action::Check { again: self.again })?;
        drop(heartbeat);
        let mut report = String::new();
        let has_failed = |gate: &&GateView| {
            gate.earlier_status.unwrap_or(gate.status) == GateStatus::Failed
                && gate.findings.is_empty()
        };
        for gate in session.gates.iter().filter(has_failed) {
            let log = GetLog::excerpt(session.id, LogName::Gate(gate.name.clone()), FAILURE_LINES);
            let tail = client::ask(project, log)?.unwrap_or_default().text;
            report += &format!("{RULE}{RULE} {} {RULE}{RULE}\n{}\n\n", gate.name, tail.trim_end());
        }
        report += &describe::checks(&session);
        if session.unchecked {
            report += "unchecked: no required gate is configured";
        }
        // The exit status is the verdict, whether or not anyone reads on.
        output::even_if_unread(if self.json {
            output::json(&session)
        } else {
            output::line(&report)
        })?;
        let blocked = session.gates.iter().find(|gate| gate.blocks()).map(|gate| {
            match gate.earlier_status.is_some_and(GateStatus::lets_through) {
                true => "not every required gate passed on the files as they are now",
                false => "not every required gate passed",
            }
        });
        if let Some(why) = blocked.or(session.awaited_on_github()) {
            bail!("{why}; {}", describe::status(&session));
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Sync {
    #[command(flatten)]
    which: Which,
}

impl Sync {
    pub fn run(self, project: &Project) -> Result<()> {
        output::line(
            &self.which.act(project, Action::Sync { env: user_env::of(project) })?.sync_report(),
        )
    }
}

#[derive(clap::Args)]
struct OneOrAll {
    #[command(flatten)]
    which: Which,
    /// Every session that it applies to
    #[arg(long, conflicts_with = "session")]
    all: bool,
}

impl OneOrAll {
    fn act(self, project: &Project, action: Action) -> Result<Vec<SessionView>> {
        if !self.all {
            return Ok(vec![self.which.act(project, action)?]);
        }
        let sessions = client::ask(project, ActOnAll(action))?;
        if sessions.is_empty() {
            output::line("No session needed it.")?;
        }
        Ok(sessions)
    }
}

#[derive(clap::Args)]
pub struct Stop {
    #[command(flatten)]
    sessions: OneOrAll,
}

impl Stop {
    pub fn run(self, project: &Project) -> Result<()> {
        let sessions = self.sessions.act(project, Action::Stop)?;
        sessions.iter().try_for_each(|session| output::line(&describe::status(session)))
    }
}

#[derive(clap::Args)]
pub struct Resume {
    #[command(flatten)]
    sessions: OneOrAll,
}

impl Resume {
    pub fn run(self, project: &Project) -> Result<()> {
        report_start(
            &self.sessions.act(project, Action::Resume { env: user_env::of(project) })?,
            false,
        )
    }
}

#[derive(clap::Args)]
pub struct Discard {
    #[command(flatten)]
    which: Which,
}

impl Discard {
    pub fn run(self, project: &Project) -> Result<()> {
        let session = self.which.act(project, Action::Discard)?;
        session.notes.iter().for_each(|note| output::say(note));
        output::line(&format!("{0}: discarded. `spinney restore {0}` brings it back", session.name))
    }
}

#[derive(clap::Args)]
pub struct Restore {
    #[command(flatten)]
    which: Which,
}

impl Restore {
    pub fn run(self, project: &Project) -> Result<()> {
        report_start(
            &[self.which.act(project, Action::Restore { env: user_env::of(project) })?],
            true,
        )
    }
}

#[derive(clap::Args)]
pub struct Resolve {
    /// A file, from the top of the worktree
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<String>,
    /// The session's name, a unique prefix or its issue [default: the session you are in]
    #[arg(long)]
    session: Option<String>,
}

impl Resolve {
    pub fn run(self, project: &Project) -> Result<()> {
        let target = Which { session: self.session }.target()?;
        let paths = self.paths.iter().map(|it| it.trim_start_matches("./").to_owned()).collect();
        client::ask(project, crate::protocol::daemon::Resolve { target, paths })
    }
}
