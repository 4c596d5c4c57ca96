//! `spinney attach` and `screen`.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::json;

use super::{Which, output};
use crate::pane::{self, SessionPane};
use crate::project::Project;
use crate::protocol::output::PaneId;
use crate::session::view::SessionView;

#[derive(clap::Args)]
pub struct Attach {
    /// Begin in history mode, to scroll, search and copy; also works when the agent has stopped
    #[arg(long)]
    history: bool,
    #[command(flatten)]
    which: Which,
}

impl Attach {
    pub fn run(self, project: &Project) -> Result<()> {
        let session = self.which.find(project)?;
        if session.pid.is_none() && !self.history {
            bail!(
                "the agent of {0} is not running. `spinney screen {0}` shows its last screen, and a message starts it again",
                session.name
            );
        }
        let _presence = (!self.history).then(|| pane::Presence::begin(project, session.id));
        pane::attach(Arc::new(agent_pane(project, session.id)), self.history)
    }
}

#[derive(clap::Args)]
pub struct Screen {
    #[command(flatten)]
    which: Which,
    /// What has scrolled off the screen too
    #[arg(long)]
    history: bool,
    /// Print the lines as JSON
    #[arg(long)]
    json: bool,
}

impl Screen {
    pub fn run(self, project: &Project) -> Result<()> {
        let SessionView { id, name, .. } = self.which.find(project)?;
        let text = pane::text(&agent_pane(project, id), self.history)?;
        if self.json {
            let lines: Vec<_> = text.trim_end().lines().collect();
            return output::json(&json!({ "name": name, "lines": lines }));
        }
        output::line(&text)
    }
}

fn agent_pane(project: &Project, session: u64) -> SessionPane {
    SessionPane { project: project.clone(), id: PaneId::Agent(session) }
}
