//! Commands that agents run. They need neither the daemon nor a socket.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::agent::inbox;
use crate::session::event::InboxMessage;
use crate::session::texts::Role;

/// Small enough for an inbox message, however it is escaped.
const LONGEST_TEXT: usize = 32 << 10;
const LONGEST_LESSON: usize = 1000;

#[derive(clap::Args)]
pub struct Report {
    /// How the turn ends
    kind: Kind,
    /// Read the text from a file; - is stdin
    #[arg(long, conflicts_with = "text")]
    file: Option<PathBuf>,
    /// The summary, the question or the plan
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    text: Vec<String>,
}

#[derive(Clone, clap::ValueEnum)]
enum Kind {
    /// The work is ready to be checked
    Done,
    /// The developer has to answer something first
    Blocked,
    /// The plan is ready for the developer
    Plan,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let text = self.file.map_or(Ok(self.text.join(" ")), super::new::read_prompt)?;
        inbox::post_with_retries(&match self.kind {
            Kind::Done => InboxMessage::Done { summary: inbox::truncated(&text) },
            Kind::Blocked => InboxMessage::Blocked { question: inbox::truncated(&text) },
            Kind::Plan => InboxMessage::Plan { text: whole(&text, "plan")? },
        })
    }
}

#[derive(clap::Args)]
pub struct Note {
    /// Whom the lesson is for
    #[arg(long, default_value = "engineer")]
    role: Role,
    /// The lesson, in a sentence or two
    #[arg(required = true)]
    text: Vec<String>,
}

impl Note {
    pub fn run(self) -> Result<()> {
        let text = whole(&self.text.join(" "), "lesson")?;
        ensure!(
            text.chars().count() <= LONGEST_LESSON,
            "the lesson is over the limit of {LONGEST_LESSON} characters; shorten it"
        );
        inbox::post(&InboxMessage::Lesson { role: self.role, text })
    }
}

/// A text that would be spoilt by cutting it short.
pub fn whole(text: &str, what: &str) -> Result<String> {
    let (text, limit) = (text.trim(), LONGEST_TEXT >> 10);
    ensure!(!text.is_empty(), "the {what} is empty");
    ensure!(text.len() <= LONGEST_TEXT, "the {what} is over the limit of {limit} KiB; shorten it");
    Ok(text.into())
}
