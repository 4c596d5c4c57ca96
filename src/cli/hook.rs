//! `spinney hook`, which agents run at each of their events.

use std::time::Duration;

use anyhow::{Context, Result};

use super::output;
use crate::agent::hook::{self, Payload};
use crate::agent::inbox;
use crate::process::{self, vars};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::inbox::AskUser;
use crate::session::dialog::{Decision, Dialog};

/// How often a hook looks for the next daemon while none runs.
const RETRY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Hook {
    /// Wait for an answer from the inbox, while the agent's own dialog is shown or held back
    #[arg(long, value_name = "DIALOG")]
    wait: Option<OwnDialog>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OwnDialog {
    Shown,
    HeldBack,
}

impl Hook {
    pub fn run(self) -> Result<()> {
        let moment = process::monotonic_nanos();
        let payload = Payload::read(std::io::stdin().lock())?;
        if let Some(refusal) = payload.refusal()? {
            return output::json(&refusal);
        }
        let reported = payload.report_writes();
        let posted = hook::parse(&payload).map_or(Ok(()), |said| inbox::post(&said));
        // What the agent is about to do is only for display, and no reason to disturb it.
        posted.or_else(|error| if payload.precedes_tool() { Ok(()) } else { Err(error) })?;
        reported?;
        let Some((own, dialog)) = self.wait.and_then(|own| Some((own, payload.dialog()?))) else {
            return Ok(());
        };
        let answer = ask_user(dialog, own, moment)?.and_then(|it| payload.hook_output(it));
        answer.map_or(Ok(()), |answer| output::json(&answer))
    }
}

fn ask_user(dialog: Dialog, own: OwnDialog, moment: u64) -> Result<Option<Decision>> {
    let variable = |name| std::env::var(name).with_context(|| format!("{name} is not set"));
    let project = Project::discover(variable(vars::MAIN)?.as_ref())?;
    let (session, id) = (variable(vars::SESSION)?, uuid::Uuid::new_v4().to_string());
    let ask =
        AskUser { session, id, moment, dialog, holds_back_dialog: own == OwnDialog::HeldBack };
    let agent = std::os::unix::process::parent_id();
    while std::os::unix::process::parent_id() == agent {
        match client::ask_if_running(&project, ask.clone()) {
            Ok(Some(decision)) => return Ok(decision),
            Ok(None) => std::thread::sleep(RETRY),
            // As after an upgrade. The agent's own dialog still asks.
            Err(_) => break,
        }
    }
    Ok(None)
}
