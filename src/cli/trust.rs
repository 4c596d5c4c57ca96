//! `spinney trust`.

use anyhow::Result;

use super::{output, refuse_agents};
use crate::config::{self, Untrusted};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::List;
use crate::setup::databases::Undecided;
use crate::user_env;

#[derive(clap::Args)]
pub struct Trust {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Instead, let agents and gates use the database servers that .env names
    #[arg(long)]
    database: bool,
}

impl Trust {
    pub fn run(self, project: &Project) -> Result<()> {
        refuse_agents("trust")?;
        if self.database {
            return share_databases(project);
        }
        let Some(untrusted) = Untrusted::find(project)? else {
            return output::line("There is nothing new to trust.");
        };
        let shown = output::line("spinney.toml, against what you last trusted:")
            .and_then(|()| show(&untrusted));
        if !self.yes {
            shown?;
            output::confirm("\nIts commands will run as you. Trust it?", "nothing was trusted")?;
        }
        crate::setup::trust(project, untrusted)?;
        let Some(label) = config::effective(project)?.issues.auto else {
            return output::line("Trusted.");
        };
        // Any request starts the daemon, which then stays for the label.
        client::ask(project, List { finished_too: false })?;
        output::line(&format!("Trusted. Issues labelled {label} now start by themselves."))
    }
}

fn share_databases(project: &Project) -> Result<()> {
    let Some(undecided) = Undecided::now(project, &user_env::of(project))? else {
        return output::line("There is no database to decide on.");
    };
    undecided.share(project)?;
    if config::effective(project)?.issues.auto.is_some() {
        client::ask(project, List { finished_too: false })?;
    }
    output::line(&format!("Agents and gates may use {}.", undecided.addresses()))
}

/// Only the commands are in colour.
pub fn show(untrusted: &Untrusted) -> Result<()> {
    for section in untrusted.describe().sections() {
        output::line(&format!("\n{}", section.heading))?;
        let lines = section.lines.join("\n");
        if section.has_commands { output::diff(&lines)? } else { output::line(&lines)? }
    }
    Ok(())
}
