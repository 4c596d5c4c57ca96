//! Lists a session's checkpoints, and goes back to one.

use anyhow::Result;

use super::{Which, output, refuse_agents};
use crate::checkpoint::Checkpoint;
use crate::project::Project;
use crate::protocol::{client, daemon};
use crate::text;
use crate::user_env;

#[derive(clap::Args)]
pub struct Checkpoints {
    #[command(flatten)]
    which: Which,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Checkpoints {
    pub fn run(self, project: &Project) -> Result<()> {
        let all = client::ask(project, daemon::GetCheckpoints(self.which.target()?))?;
        if self.json {
            return output::json(&all);
        }
        if all.is_empty() {
            return output::line("No checkpoints. One is taken when a turn has changed files.");
        }
        let row =
            |it: &Checkpoint| [it.number.to_string(), text::ago(it.time), text::title(&it.label)];
        output::line(&output::table(all.iter().map(row)))
    }
}

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Rewind {
    #[command(flatten)]
    which: Which,
    /// Its number in `spinney checkpoints`
    checkpoint: u32,
}

impl Rewind {
    pub fn run(self, project: &Project) -> Result<()> {
        refuse_agents("rewind")?;
        let (target, number) = (self.which.target()?, self.checkpoint);
        let request = daemon::Rewind { target, number, tree: None, env: user_env::of(project) };
        output::line(&client::ask(project, request)?)
    }
}
