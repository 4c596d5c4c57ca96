//! `spinney draft`: the texts that an approval posts or keeps.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Which, for_agents, output, refuse_agents};
use crate::agent::inbox;
use crate::process;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::ChangeReview;
use crate::session::event::InboxMessage;
use crate::session::review::ReviewChange;
use crate::session::texts::{DraftKind, Role};

#[derive(clap::Args)]
pub struct Draft {
    #[command(flatten)]
    which: Which,
    /// The commit message, which is the default
    #[arg(long, group = "kind")]
    commit: bool,
    /// The pull request: its title on the first line, then its body
    #[arg(long, group = "kind")]
    pull_request: bool,
    /// The comment for the GitHub issue
    #[arg(long, group = "kind")]
    issue_comment: bool,
    /// The lessons that the agent left for this role
    #[arg(long, group = "kind", value_name = "ROLE")]
    lessons: Option<Role>,
    /// The new text. An empty one removes a comment or lessons, and otherwise undoes your edit
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
    /// Read the new text from a file; - is stdin
    #[arg(long, conflicts_with = "message")]
    file: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Draft {
    pub fn run(self, project: &Project) -> Result<()> {
        let kind = match self.lessons {
            Some(role) => role.lessons(),
            None if self.pull_request => DraftKind::PullRequest,
            None if self.issue_comment => DraftKind::IssueComment,
            None => DraftKind::CommitMessage,
        };
        let text = self.file.map(super::new::read_prompt).transpose()?.or(self.message);
        let is_own = process::is_run_by_agent() && self.which.session.is_none();
        if let Some(text) = text.as_ref().filter(|_| is_own && !kind.is_lessons()) {
            return inbox::post(&InboxMessage::Draft {
                kind,
                text: for_agents::whole(text, "draft")?,
            });
        }
        if let Some(text) = text {
            refuse_agents("draft SESSION --message")?;
            let applies = self.which.clone().show(project)?.texts.contains_key(&kind);
            ensure!(applies || kind.is_lessons(), absence(kind));
            let change = ReviewChange::Draft { kind, text };
            client::ask(project, ChangeReview { target: self.which.clone().target()?, change })?;
        }
        let text = self.which.show(project)?.texts.remove(&kind);
        let text = text.or(kind.is_lessons().then(String::new)).context(absence(kind))?;
        if self.json {
            return output::json(&serde_json::json!({ "text": text }));
        }
        output::line(&text)
    }
}

fn absence(kind: DraftKind) -> &'static str {
    match kind {
        DraftKind::PullRequest => "no pull request is opened unless `landing.strategy` is \"pr\"",
        _ => "this session has no GitHub issue to comment on",
    }
}
