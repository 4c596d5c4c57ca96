//! `spinney publish`.

use anyhow::Result;

use super::{Which, output, refuse_agents};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{Act, Action};
use crate::session::view::SessionView;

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
        output::line(&status_with_url(&session))
    }
}

pub fn status_with_url(session: &SessionView) -> String {
    let status = output::status(session);
    match session.pull_request.as_ref().filter(|pull| !status.contains(&pull.url)) {
        Some(pull) => format!("{status}\n{}", pull.url),
        None => status,
    }
}
