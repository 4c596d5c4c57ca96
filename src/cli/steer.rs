//! Commands that tell a session what to do.

use anyhow::{Result, ensure};

use super::several::Several;
use super::{Which, describe, output};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{Act, ActOnAll, Action, Find, Target};
use crate::session::view::{Reason, SessionView};
use crate::user_env;

impl Which {
    fn act_and_report(self, project: &Project, action: Action) -> Result<()> {
        let session = client::ask(project, Act { target: self.target()?, action, wait: true })?;
        report_start(&[session], false)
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
        if super::inbox::answer_open_question(project, self.which.clone().target()?, &self.text)? {
            return Ok(());
        }
        let text = self.which.words(project, self.text)?;
        self.which.act_and_report(project, Action::Send { text, env: user_env::of(project) })
    }
}

#[derive(clap::Args)]
pub struct Reject {
    #[command(flatten)]
    which: Which,
    /// What has to change; needed unless there are comments
    #[arg(allow_hyphen_values = true)]
    text: Option<String>,
    /// The same as TEXT
    #[arg(short, long, allow_hyphen_values = true, conflicts_with = "text")]
    message: Option<String>,
}

impl Reject {
    pub fn run(self, project: &Project) -> Result<()> {
        // Other commands take `42 57` for two sessions.
        if let Some(word) = self.text.as_ref().filter(|text| !text.contains(char::is_whitespace))
            && let Ok(other) = client::ask(project, Find(Target::Named(word.clone())))
        {
            ensure!(
                other.name.as_str() != word && other.issue.as_ref() != Some(word),
                "`{word}` is a session, and `reject` takes one at a time. To send it as the \
                 text, use --message"
            );
        }
        let text = self.which.words(project, self.text.or(self.message).unwrap_or_default())?;
        self.which.act_and_report(project, Action::Reject { text, env: user_env::of(project) })
    }
}

#[derive(clap::Args)]
pub struct Sync {
    #[command(flatten)]
    sessions: Several,
}

impl Sync {
    pub fn run(self, project: &Project) -> Result<()> {
        let answers = self.sessions.act(project, Action::Sync { env: user_env::of(project) })?;
        self.sessions.report(answers, |session| output::line(&session.sync_report()))
    }
}

#[derive(clap::Args)]
struct SeveralOrAll {
    #[command(flatten)]
    named: Several,
    /// Every session that it applies to
    #[arg(long, conflicts_with = "sessions")]
    all: bool,
}

impl SeveralOrAll {
    fn act_and_report(self, project: &Project, action: Action, report: Report) -> Result<()> {
        if !self.all {
            return self.named.report(self.named.act(project, action)?, |it| report(&[it]));
        }
        let sessions = client::ask(project, ActOnAll(action))?;
        if sessions.is_empty() {
            output::line("No session needed it.")?;
        }
        report(&sessions)
    }
}

type Report = fn(&[SessionView]) -> Result<()>;

#[derive(clap::Args)]
pub struct Stop {
    #[command(flatten)]
    sessions: SeveralOrAll,
}

impl Stop {
    pub fn run(self, project: &Project) -> Result<()> {
        self.sessions.act_and_report(project, Action::Stop, |sessions| {
            sessions.iter().try_for_each(|session| output::line(&describe::status(session)))
        })
    }
}

#[derive(clap::Args)]
pub struct Resume {
    #[command(flatten)]
    sessions: SeveralOrAll,
}

impl Resume {
    pub fn run(self, project: &Project) -> Result<()> {
        let action = Action::Resume { env: user_env::of(project) };
        self.sessions.act_and_report(project, action, |sessions| report_start(sessions, false))
    }
}

#[derive(clap::Args)]
pub struct Discard {
    #[command(flatten)]
    sessions: Several,
}

impl Discard {
    pub fn run(self, project: &Project) -> Result<()> {
        self.sessions.report(self.sessions.act(project, Action::Discard)?, |session| {
            session.notes.iter().for_each(|note| output::say(note));
            let name = session.name;
            output::line(&format!("{name}: discarded. `spinney restore {name}` brings it back"))
        })
    }
}

#[derive(clap::Args)]
pub struct Restore {
    #[command(flatten)]
    sessions: Several,
}

impl Restore {
    pub fn run(self, project: &Project) -> Result<()> {
        let answers = self.sessions.act(project, Action::Restore { env: user_env::of(project) })?;
        self.sessions.report(answers, |session| report_start(&[session], true))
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
