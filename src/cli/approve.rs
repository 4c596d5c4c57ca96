//! `spinney approve`.

use anyhow::{Result, ensure};

use super::{Which, describe, output, refuse_agents};
use crate::git::TreeId;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{Act, Action, List, Target};
use crate::session::view::{SessionView, State};
use crate::text;

#[derive(clap::Args)]
pub struct Approve {
    #[command(flatten)]
    which: Which,
    /// Refuse unless the changes are still this tree, as `show` printed it
    #[arg(long, value_name = "ID")]
    tree: Option<String>,
    /// Refuse unless the agent's texts and plan are still this revision, as `show` printed it
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
    /// Land it whatever the gates say; this goes on record
    #[arg(long)]
    force: bool,
    /// The commit message, in place of the one that `draft` prints
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
    /// Every ready session that passed its gates and has no flags or unsent comments
    #[arg(long, conflicts_with_all = ["session", "tree", "revision", "force", "message"])]
    all: bool,
    /// Return once it is in the merge queue
    #[arg(long)]
    no_wait: bool,
}

impl Approve {
    pub fn run(self, project: &Project) -> Result<()> {
        refuse_agents("approve")?;
        let wait = !self.no_wait;
        if self.all {
            return approve_all(project, wait);
        }
        let action = Action::Approve {
            tree: self.tree.map(TreeId::new),
            force: self.force,
            message: self.message,
            revision: self.revision,
        };
        report(&client::ask(project, Act { target: self.which.target()?, action, wait })?)
    }
}

fn approve_all(project: &Project, wait: bool) -> Result<()> {
    let sessions = client::ask(project, List { finished_too: false })?;
    let ready: Vec<_> =
        sessions.into_iter().filter(|session| session.state == State::Ready).collect();
    ensure!(!ready.is_empty(), "no session is ready");
    let mut failures = 0;
    for session in ready {
        if let Some(why) = session.why_approved_alone() {
            output::aside(&format!(
                "{}: left out, since it {why}\n{}",
                session.name,
                describe::flags(&session)
            ))?;
            continue;
        }
        let (tree, revision) = (session.tree, Some(session.revision));
        let action = Action::Approve { tree, force: false, message: None, revision };
        match client::ask(project, Act { target: Target::Id(session.id), action, wait }) {
            Ok(session) => report(&session)?,
            Err(error) => {
                output::say(&format!("{error:#}"));
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{} did not land", text::count(failures, "session"));
    Ok(())
}

fn report(session: &SessionView) -> Result<()> {
    if session.comments > 0 {
        let (count, name) = (text::count(session.comments, "unsent comment"), &session.name);
        output::say(&format!("approved with {count}; see `spinney comments {name}`"));
    }
    let outcome = match &session.commit {
        Some(commit) => {
            session.notes.iter().for_each(|note| output::say(note));
            format!("{}: landed on {} as {}", session.name, session.base, commit.short())
        }
        None => describe::status_with_url(session),
    };
    output::aside(&(describe::flags(session) + &outcome))
}
