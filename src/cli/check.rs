//! `spinney check`.

use anyhow::{Result, bail};
use serde::Serialize;

use super::heartbeat::Heartbeat;
use super::several::Several;
use super::{describe, log, output};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{AcceptGitRules, Act, Action, Show, Target};
use crate::session::view::{GateStatus, GateView, SessionView};

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    sessions: Several,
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

#[derive(Serialize)]
struct Checked {
    #[serde(flatten)]
    session: SessionView,
    /// The gates that did not run, since they had a result for these files.
    stored: Vec<String>,
}

impl Check {
    pub fn run(self, project: &Project) -> Result<()> {
        if self.accept_git_rules {
            super::refuse_agents("check --accept-git-rules")?;
        }
        let heartbeat = Heartbeat::start("the gates");
        let answers = self.sessions.ask(|target| self.check(project, target))?;
        drop(heartbeat);
        if self.json {
            self.sessions.json(&answers)?;
        }
        self.sessions.report(answers, |checked| {
            if !self.json {
                // The exit status is the verdict, whether or not anyone reads on.
                output::aside(&self.describe(project, &checked)?)?;
            }
            require_passed(&checked.session)
        })
    }

    fn check(&self, project: &Project, target: Target) -> Result<Checked> {
        if self.accept_git_rules {
            client::ask(project, AcceptGitRules(target.clone()))?;
        }
        let before = client::ask(project, Show(target))?;
        let (target, action) = (Target::Id(before.id), Action::Check { again: self.again });
        let session = client::ask(project, Act { target, action, wait: true })?;
        // Each run has a log of its own, so a gate that ran again differs from what it was.
        let is_stored = |gate: &&GateView| {
            let has_run = gate.duration_ms.is_some() && gate.status != GateStatus::Skipped;
            has_run && !self.again && before.tree == session.tree && before.gates.contains(gate)
        };
        let stored = session.gates.iter().filter(is_stored).map(|it| it.name.clone()).collect();
        Ok(Checked { session, stored })
    }

    fn describe(&self, project: &Project, Checked { session, stored }: &Checked) -> Result<String> {
        let mut report = match self.sessions.is_one() {
            true => String::new(),
            false => describe::status(session) + "\n",
        };
        report += &log::failures(project, session)?;
        report += &describe::checks(session);
        if session.unchecked {
            report += "unchecked: no required gate is configured\n";
        }
        if !stored.is_empty() {
            report += &format!(
                "Stored result for these same files: {}. `spinney check {} --again` runs every gate",
                stored.join(", "),
                session.name
            );
        }
        Ok(report)
    }
}

fn require_passed(session: &SessionView) -> Result<()> {
    let blocked = session.gates.iter().find(|gate| gate.blocks()).map(|gate| {
        match gate.earlier_status.is_some_and(GateStatus::lets_through) {
            true => "not every required gate passed on the files as they are now",
            false => "not every required gate passed",
        }
    });
    if let Some(why) = blocked.or(session.awaited_on_github()) {
        bail!("{why}; {}", describe::status(session));
    }
    Ok(())
}
