//! `spinney comment` and `comments`.

use anyhow::{Context, Result};

use super::{Which, output, refuse_agents};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{AddComment, ChangeReview, GetComments, Target};
use crate::session::comment::{self, Version};
use crate::session::review::ReviewChange;
use crate::text;

#[derive(clap::Args)]
pub struct Comment {
    /// The session's name, a unique prefix or its issue
    session: String,
    /// A changed file, from the top of the repository; without lines, the whole file
    #[arg(value_name = "PATH[:LINE[-LINE]]")]
    place: String,
    /// The comment
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Count the lines in the file as it was before the changes
    #[arg(long)]
    old: bool,
}

/// What follows the last colon is lines only if it reads as such.
fn split_place(place: &str) -> Option<(&str, (u32, u32))> {
    let (path, lines) = place.rsplit_once(':')?;
    let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
    Some((path, (first.parse().ok()?, last.parse().ok()?)))
}

impl Comment {
    pub fn run(self, project: &Project) -> Result<()> {
        refuse_agents("comment")?;
        let (path, lines) = split_place(&self.place).unzip();
        let request = AddComment {
            target: Target::Named(self.session.clone()),
            path: path.unwrap_or(&self.place).trim_start_matches("./").to_owned(),
            lines,
            side: if self.old { Version::Old } else { Version::New },
            text: self.text,
        };
        let comments = client::ask(project, request)?.comments;
        let added = comments.iter().max_by_key(|it| it.id).context("the comment was not kept")?;
        output::line(&format!(
            "Comment {} is on {}. `spinney reject {}` sends {}",
            added.id,
            added.place(),
            self.session,
            text::count(comments.len(), "comment")
        ))
    }
}

#[derive(clap::Args)]
pub struct Comments {
    #[command(flatten)]
    which: Which,
    /// Delete this comment
    #[arg(long, value_name = "ID", conflicts_with = "edit")]
    delete: Option<u32>,
    /// Replace this comment's text with --message
    #[arg(long, value_name = "ID", requires = "message")]
    edit: Option<u32>,
    /// The new text
    #[arg(short, long, requires = "edit", allow_hyphen_values = true)]
    message: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Comments {
    pub fn run(self, project: &Project) -> Result<()> {
        let target = self.which.target()?;
        let edit = self.edit.zip(self.message).map(|(id, text)| ReviewChange::Reword { id, text });
        if let Some(change) = edit.or(self.delete.map(ReviewChange::Delete)) {
            refuse_agents("comments")?;
            client::ask(project, ChangeReview { target: target.clone(), change })?;
        }
        let comments = client::ask(project, GetComments(target))?;
        if self.json {
            return output::json(&comments);
        }
        if comments.is_empty() {
            return output::line("No comments are waiting.");
        }
        let entry = |comment: &comment::Comment| {
            let outdated = if comment.outdated { " (outdated)" } else { "" };
            let text = comment.text.replace('\n', "\n     ");
            format!("{:>3}  {}{outdated}\n     {text}", comment.id, comment.place())
        };
        output::line(&comments.iter().map(entry).collect::<Vec<_>>().join("\n"))
    }
}
