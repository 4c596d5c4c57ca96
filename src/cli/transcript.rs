//! `spinney transcript`.

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Which, output};
use crate::pane::{self, SessionPane};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::history::GetTranscript;
use crate::protocol::output::PaneId;
use crate::session::view::SessionView;

#[derive(clap::Args)]
pub struct Transcript {
    #[command(flatten)]
    which: Which,
    /// Print the text of each conversation as JSON
    #[arg(long)]
    json: bool,
}

impl Transcript {
    pub fn run(self, project: &Project) -> Result<()> {
        let SessionView { id, name, state, .. } = self.which.find(project)?;
        let transcript = client::ask(project, GetTranscript(id))?;
        let mut conversations = transcript.conversations;
        if transcript.needs_pane {
            let pane = SessionPane { project: project.clone(), id: PaneId::Agent(id) };
            conversations.extend(Some(pane::text(&pane, true)?).filter(|it| !it.trim().is_empty()));
        }
        if self.json {
            return output::json(&json!({ "name": name, "conversations": conversations }));
        }
        ensure!(!conversations.is_empty(), "{name} is {state}, and its agent has said nothing");
        let count = conversations.len();
        let titled = conversations.iter().zip(1..).map(|(text, number)| match count {
            1 => text.clone(),
            _ => format!("# Conversation {number} of {count}\n\n{}\n", text.trim_end()),
        });
        output::line(&titled.collect::<Vec<_>>().join("\n"))
    }
}
