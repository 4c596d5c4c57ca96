//! `spinney handoff`.

use anyhow::Result;

use super::{Which, describe, output};
use crate::project::Project;
use crate::protocol::agents::HandOff;
use crate::protocol::client;
use crate::user_env;

#[derive(clap::Args)]
pub struct Handoff {
    #[command(flatten)]
    which: Which,
    /// The profile of the agent that goes on
    #[arg(long)]
    agent: String,
    /// The model that it uses, instead of its default
    #[arg(long)]
    model: Option<String>,
    /// Something to tell it, such as what to do differently
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
}

impl Handoff {
    pub fn run(self, project: &Project) -> Result<()> {
        let Self { which, agent, model, message } = self;
        let message = message.map(|text| which.words(project, text)).transpose()?;
        let (target, env) = (which.target()?, user_env::of(project));
        let session = client::ask(project, HandOff { target, agent, model, message, env })?;
        output::line(&format!("{}, with {}", describe::status(&session), session.describe_agent()))
    }
}
