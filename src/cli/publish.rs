//! `spinney publish`.

use anyhow::Result;

use super::{Which, describe, output, refuse_agents};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{Act, Action};

#[derive(clap::Args)]
pub struct Publish {
    #[command(flatten)]
    which: Which,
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
        let tree = self.tree.map(crate::git::TreeId::new);
        let action = Action::Publish { tree, force: self.force };
        let session =
            client::ask(project, Act { target: self.which.target()?, action, wait: true })?;
        output::line(&describe::status_with_url(&session))
    }
}
