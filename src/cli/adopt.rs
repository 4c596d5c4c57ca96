//! `spinney adopt`.

use std::path::PathBuf;

use anyhow::Result;

use super::new::Task;
use crate::project::Project;
use crate::protocol::daemon::{New, Start};

#[derive(clap::Args)]
pub struct Adopt {
    /// A worktree of this repository. spinney never deletes it or its branch
    path: PathBuf,
    /// The issue that it is for. With neither an issue nor a prompt, no agent starts
    #[arg(long)]
    issue: Option<String>,
    #[command(flatten)]
    task: Task,
}

impl Adopt {
    pub fn run(self, project: &Project) -> Result<()> {
        let start = Start::Adopt(std::path::absolute(self.path)?);
        self.task.submit(
            project,
            New { issues: self.issue.into_iter().collect(), start, ..New::default() },
        )
    }
}
