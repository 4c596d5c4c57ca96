//! The job of an undo. A revert is committed and checked in a clean checkout.

use anyhow::{Context, Result, bail};

use super::jobs::Workshop;
use crate::config::{Gate, GateKind};
use crate::gate::Check;
use crate::git::CommitId;
use crate::landing::{self, Revert};
use crate::session::event::{GateRun, Outcome, Verdict};
use crate::{files, gate, lock};

impl Workshop<'_> {
    pub(super) fn undo(&self, force: bool) -> Result<Outcome> {
        let commit =
            |revert: &Revert| self.commit_revert(revert, force).context("nothing was undone");
        match landing::undo(self.worktree, commit) {
            Ok(what) => Ok(Outcome::Undone(what)),
            // The next daemon starts over.
            Err(_) if self.cancel.is_cancelled() => Ok(Outcome::Cancelled),
            Err(error) => {
                // The session closes again.
                let _ = lock::ports::release(&self.worktree.project, self.spec.id);
                Err(error)
            }
        }
    }

    fn commit_revert(&self, revert: &Revert, force: bool) -> Result<CommitId> {
        let (mut check, logs) =
            (Check::new(self.workspace, &revert.snapshot, None), self.check_logs());
        // Hooks need the dependencies as much as gates do.
        let checkout = check.checkout(self.task(&logs))?;
        let commit = revert.commit(checkout.worktree(), self.cancel)?;
        if !force {
            self.check_revert(&mut check, revert)?;
        }
        Ok(commit)
    }

    /// A reviewer judges work against its task, which a revert undoes on purpose.
    fn check_revert(&self, check: &mut Check, revert: &Revert) -> Result<()> {
        let config = self.config();
        let of_kind = |kind| config.gates.iter().filter(move |it| it.required && it.kind() == kind);
        let scans: Vec<_> = of_kind(GateKind::Scan).map(|gate| gate.name.clone()).collect();
        let mut scanned =
            gate::inspect(&self.workspace.main(), &revert.snapshot, config, &scans)?.runs;
        for gate in of_kind(GateKind::Scan) {
            self.require_pass(gate, scanned.remove(&gate.name))?;
        }
        let runs = self.dir().join("revert");
        files::unless_missing(std::fs::remove_dir_all(&runs))?;
        for (number, gate) in of_kind(GateKind::Command).enumerate() {
            self.require_pass(
                gate,
                check.run(gate, &runs.join(number.to_string()), self.task(&self.check_logs()))?,
            )?;
        }
        Ok(())
    }

    fn require_pass(&self, gate: &Gate, run: Option<GateRun>) -> Result<()> {
        let run = run.with_context(|| format!("`{}` did not finish", gate.name))?;
        let how = match &run.verdict {
            Verdict::Passed | Verdict::Skipped => return Ok(()),
            Verdict::Failed(failure) => &failure.detail,
            Verdict::Rejected(why) | Verdict::NeedsHuman(why) => why,
        };
        let log = run.log.map(|log| format!(" (log: {})", log.display())).unwrap_or_default();
        bail!(
            "on the revert, `{}` {how}{log}. `spinney undo {} --force` overrides the gates",
            gate.name,
            self.spec.name
        )
    }
}
