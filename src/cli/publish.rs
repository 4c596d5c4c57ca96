//! `spinney publish`.

use anyhow::{Result, ensure};

use super::several::Several;
use super::{describe, output, refuse_agents};
use crate::project::Project;
use crate::protocol::daemon::Action;

#[derive(clap::Args)]
pub struct Publish {
    #[command(flatten)]
    sessions: Several,
    /// Refuse unless the changes are still this tree, as `show` printed it
    #[arg(long, value_name = "ID")]
    tree: Option<String>,
    /// Push even what a scan objects to
    #[arg(long)]
    force: bool,
}

impl Publish {
    pub fn run(self, project: &Project) -> Result<()> {
        refuse_agents("publish")?;
        ensure!(
            self.tree.is_none() || self.sessions.is_one(),
            "--tree is for one session at a time"
        );
        let tree = self.tree.map(crate::git::TreeId::new);
        let action = Action::Publish { tree, force: self.force };
        let answers = self.sessions.act(project, action)?;
        self.sessions.report(answers, |session| output::line(&describe::status_with_url(&session)))
    }
}
