//! `spinney approve`.

use anyhow::{Result, ensure};

use super::{Which, describe, output, refuse_agents};
use crate::git::TreeId;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{Act, ActTogether, Action, Extent, List, Target};
use crate::session::view::{SessionView, State};
use crate::text;

#[derive(clap::Args)]
pub struct Approve {
    /// Each session's name, a unique prefix or its issue [default: the session you are in]
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
    /// Land it, and keep the session and its conversation for more work
    #[arg(long)]
    keep: bool,
    /// Land only these files or folders, and keep the session with the rest
    #[arg(long, num_args = 1.., value_name = "PATH")]
    only: Vec<String>,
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
    #[arg(long, conflicts_with_all = ["sessions", "tree", "revision", "force", "message", "only"])]
    all: bool,
    /// Return once it is in the merge queue
    #[arg(long)]
    no_wait: bool,
}

impl Approve {
    pub fn run(self, project: &Project) -> Result<()> {
        refuse_agents("approve")?;
        let extent = match self.only.is_empty() {
            false => Extent::Only(self.only.clone()),
            true if self.keep => Extent::Keep,
            true => Extent::Whole,
        };
        let act = |target, tree, revision| {
            let (force, message, extent) = (self.force, self.message.clone(), extent.clone());
            Act {
                target,
                action: Action::Approve { tree, force, message, revision, extent },
                wait: !self.no_wait,
            }
        };
        if self.all {
            let approve = |it: SessionView| act(Target::Id(it.id), it.tree, Some(it.revision));
            return approve_together(
                project,
                ready_sessions(project)?.into_iter().map(approve).collect(),
            );
        }
        if self.sessions.len() > 1 {
            ensure!(
                self.tree.is_none()
                    && self.revision.is_none()
                    && self.message.is_none()
                    && self.only.is_empty(),
                "--tree, --revision, --message and --only are for one session at a time"
            );
            let approve = |name: &String| act(Target::Named(name.clone()), None, None);
            return approve_together(project, self.sessions.iter().map(approve).collect());
        }
        let target = Which { session: self.sessions.first().cloned() }.target()?;
        report(&client::ask(
            project,
            act(target, self.tree.clone().map(TreeId::new), self.revision),
        )?)
    }
}

/// Those that may be approved unseen. Says why each other one that is ready is left out.
fn ready_sessions(project: &Project) -> Result<Vec<SessionView>> {
    let mut ready = client::ask(project, List { finished_too: false })?;
    ready.retain(|session| session.state == State::Ready);
    ensure!(!ready.is_empty(), "no session is ready");
    for session in &ready {
        if let Some(why) = session.why_approved_alone() {
            let flags = describe::flags(session);
            output::aside(&format!("{}: left out, since it {why}\n{flags}", session.name))?;
        }
    }
    ready.retain(|session| session.why_approved_alone().is_none());
    Ok(ready)
}

fn approve_together(project: &Project, approvals: Vec<Act>) -> Result<()> {
    let mut failures = 0;
    for answer in client::ask(project, ActTogether(approvals))? {
        match answer {
            Ok(session) => report(&session)?,
            Err(why) => {
                output::say(&why.to_string());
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
    let say_notes =
        || session.notes.iter().for_each(|note| output::say(&format!("{}: {note}", session.name)));
    let outcome = match &session.commit {
        Some(commit) => {
            say_notes();
            format!("{}: landed on {} as {}", session.name, session.base, commit.short())
        }
        None if !matches!(session.state, State::Landing | State::Working) => {
            say_notes();
            describe::status(session)
        }
        None => describe::status_with_url(session),
    };
    output::aside(&(describe::flags(session) + &outcome))
}
