//! `spinney locks`. It does not need the daemon.

use anyhow::Result;

use super::output;
use crate::config::{self, Untrusted};
use crate::project::Project;
use crate::protocol::locks::{LockStatus, LockUser};
use crate::{lock, text};

#[derive(clap::Args)]
pub struct Locks {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Locks {
    pub fn run(self, project: &Project) -> Result<()> {
        let resources = lock::status(project, &config::in_force(project)?)?;
        if self.json {
            output::json(&resources)
        } else if !resources.is_empty() {
            output::line(&resources.iter().map(describe).collect::<String>())
        } else if Untrusted::find(project)?.is_some() {
            output::line(&format!("No resources. {}.", config::NOT_TRUSTED))
        } else {
            output::line("No resources. Declare one in spinney.toml, as [resources.db].")
        }
    }
}

fn describe(status: &LockStatus) -> String {
    let LockStatus { resource, slots, holders, waiting } = status;
    let mut lines = match (holders.len(), slots) {
        (0, 1) => format!("{resource}: free\n"),
        (1, 1) => format!("{resource}: held\n"),
        (held, _) => format!("{resource}: {held} of {slots} slots held\n"),
    };
    let who = |user: &LockUser| user.session.clone().unwrap_or_else(|| format!("pid {}", user.pid));
    let width = holders.iter().chain(waiting).map(|user| who(user).len()).max().unwrap_or(0);
    for (verb, users) in [("holds", holders), ("waits", waiting)] {
        for user in users {
            let time = jiff::Timestamp::now().duration_since(user.since).unsigned_abs();
            let time = text::duration(time);
            lines += &format!("  {verb}  {:width$}  {time:>7}  {}\n", who(user), user.command);
        }
    }
    lines
}
