//! `spinney trust`.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

use super::{output, refuse_agents};
use crate::config::Untrusted;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Trust {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Trust {
    pub fn run(self, project: &Project) -> Result<()> {
        refuse_agents("trust")?;
        let Some(untrusted) = Untrusted::find(project)? else {
            return output::line("There is nothing new to trust.");
        };
        let shown = output::diff(&format!(
            "spinney.toml, against what you last trusted:\n\n{}\n",
            untrusted.describe()?
        ));
        if !self.yes {
            shown?;
            ensure!(
                io::stdin().is_terminal(),
                "nothing was trusted: there is no terminal to ask on. Pass --yes"
            );
            output::bytes(b"Its commands will run as you. Trust it? [y/N] ")?;
            let mut answer = String::new();
            io::stdin().read_line(&mut answer)?;
            ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was trusted");
        }
        untrusted.trust(project)?;
        output::line("Trusted.")
    }
}
