//! `spinney attach` and `screen`.

use anyhow::{Result, bail};
use serde_json::json;

use super::{Which, output};
use crate::pane;
use crate::project::Project;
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
        let (socket, history) = (project.host_socket(session.id), project.history_dir(session.id));
        pane::attach(&socket, &history, self.history)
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
        let text = pane::text(&project.host_socket(id), &project.history_dir(id), self.history)?;
        if self.json {
            let lines: Vec<_> = text.trim_end().lines().collect();
            return output::json(&json!({ "name": name, "lines": lines }));
        }
        output::line(&text)
    }
}
