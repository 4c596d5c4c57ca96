//! `spinney doctor`.

use std::process::ExitCode;

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::output;
use crate::doctor::{self, Finding, Status};
use crate::glyph::{CROSS, TICK};
use crate::process::Cancel;
use crate::project::Project;
use crate::text;

const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Doctor {
    /// Also prove that each test gate goes red when a clean checkout's code is broken
    #[arg(long)]
    gates: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    /// The exit code is 1 if a check failed.
    pub fn run(self) -> Result<ExitCode> {
        let project = self.gates.then(Project::of_current_dir).transpose()?;
        let mut findings = doctor::run_checks(std::env::current_dir()?);
        if self.gates {
            findings = findings.into_iter().map(Finding::for_gates_only).collect();
        }
        self.print(&findings)?;
        if let Some(project) = project {
            let Some(proofs) = prove(&project)? else {
                output::say("interrupted; the checkout is untouched");
                return Ok(ExitCode::from(INTERRUPTED));
            };
            self.print(&proofs)?;
            findings.extend(proofs);
        }
        let count = |status| findings.iter().filter(|finding| finding.status == status).count();
        let (failures, warnings) = (count(Status::Failure), count(Status::Warning));
        if self.json {
            output::even_if_unread(output::json(&findings))?;
        } else {
            let counts = [text::count(failures, "failure"), text::count(warnings, "warning")];
            output::aside(&format!("\n{}.", counts.join(", ")))?;
        }
        Ok(ExitCode::from(u8::from(failures > 0)))
    }

    fn print(&self, findings: &[Finding]) -> Result<()> {
        if self.json {
            return Ok(());
        }
        findings.iter().try_for_each(|Finding { check, status, detail, fix }| {
            let glyph = match status {
                Status::Ok => TICK.char(),
                Status::Skipped => '-',
                Status::Warning => '!',
                Status::Failure => CROSS.char(),
            };
            let fix = fix.as_ref().map(|fix| format!("\nFix: {fix}")).unwrap_or_default();
            output::aside(&output::hanging(&format!("{glyph} {check}: {detail}{fix}"), 4))
        })
    }
}

/// `None` if a signal ended it. The clean checkout is cleaned up either way.
fn prove(project: &Project) -> Result<Option<Vec<Finding>>> {
    let (cancel, mut signals) = (Cancel::default(), Signals::new([SIGHUP, SIGINT, SIGTERM])?);
    let on_signal = cancel.clone();
    std::thread::spawn(move || signals.forever().for_each(|_| on_signal.cancel()));
    let spinner = output::spinner();
    let progress = |what: String| spinner.set_message(text::title(&what));
    let findings = doctor::proof::prove(project, &cancel, &progress);
    spinner.finish_and_clear();
    Ok((!cancel.is_cancelled()).then_some(findings))
}
