//! `spinney undo`.

use anyhow::Result;

use super::{refuse_agents, steer};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{Act, Action, Target};
use crate::user_env;

#[derive(clap::Args)]
pub struct Undo {
    /// The session's name, a unique prefix or its issue [default: the one that landed last]
    session: Option<String>,
    /// Commit a revert without running the gates on it
    #[arg(long)]
    force: bool,
}

impl Undo {
    pub fn run(self, project: &Project) -> Result<()> {
        refuse_agents("undo")?;
        let target = self.session.map_or(Target::LastLanded, Target::Named);
        let action = Action::Undo { force: self.force, env: user_env::of(project) };
        steer::report_start(&[client::ask(project, Act { target, action, wait: true })?], true)
    }
}
