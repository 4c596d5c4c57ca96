//! `spinney guard`: what has changed in git behind the sessions' shim, and putting it back.

use anyhow::{Result, ensure};

use super::output;
use crate::guard::changes::{Change, Changes};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Guard {
    /// Only these changes, such as user.email, hooks/pre-commit or main
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Undo the named changes, or else those that hold landings
    #[arg(long)]
    put_back: bool,
    /// Keep the changes, and let landings go on
    #[arg(long, conflicts_with = "put_back")]
    accept: bool,
}

impl Guard {
    pub fn run(self, project: &Project) -> Result<()> {
        if self.put_back || self.accept {
            super::refuse_agents("guard")?;
        }
        let mut changes = Changes::of(project)?;
        let mut list = changes.list()?;
        for name in &self.names {
            let is_listed = list.iter().any(|it| it.name == *name);
            ensure!(is_listed, "{name} has not changed. `spinney guard` lists what has");
        }
        if list.is_empty() {
            return output::line("Nothing has changed in git's settings, your hooks or the base.");
        }
        list.retain(|it| self.names.is_empty() || self.names.contains(&it.name));
        let mut report = Vec::new();
        for change @ Change { name, text, holds_landings, .. } in &list {
            report.push(if self.accept {
                changes.accept(change).map(|()| format!("Accepted: {text}"))?
            } else if self.put_back && (*holds_landings || !self.names.is_empty()) {
                changes.put_back(change).map(|()| format!("Put back: {text}"))?
            } else if *holds_landings {
                format!("{text}. Nothing lands until you run this with --put-back or --accept")
            } else {
                format!("{text}. `spinney guard --put-back {name}` undoes that")
            });
        }
        output::line(&report.join("\n"))
    }
}
