//! `spinney drop`.

use anyhow::Result;

use super::{output, refuse_agents};
use crate::git::TreeId;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{DropParts, Target};
use crate::session::changes::Part;
use crate::user_env;

#[derive(clap::Args)]
pub struct Drop {
    /// The session's name, a unique prefix or its issue
    session: String,
    /// A file or folder, from the top of the worktree; with a line of the new file, only its hunk
    #[arg(required = true, value_name = "PATH[:LINE]")]
    parts: Vec<String>,
    /// Refuse unless the changes are still this tree, as `show` printed it
    #[arg(long, value_name = "ID")]
    tree: Option<String>,
}

impl Drop {
    pub fn run(self, project: &Project) -> Result<()> {
        refuse_agents("drop")?;
        let request = DropParts {
            target: Target::Named(self.session),
            tree: self.tree.map(TreeId::new),
            env: user_env::of(project),
            parts: self.parts.iter().map(|typed| part(typed)).collect(),
        };
        output::line(&client::ask(project, request)?)
    }
}

fn part(typed: &str) -> Part {
    let place = typed.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse().ok()?)));
    Part { path: place.map_or(typed, |(path, _)| path).into(), line: place.map(|(_, line)| line) }
}
