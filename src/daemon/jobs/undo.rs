//! The job of an undo. A revert is committed and checked in a clean checkout.

use anyhow::{Context, Result, anyhow, bail};

use super::JobRunner;
use crate::config::{Gate, GateKind};
use crate::gate::Check;
use crate::git::CommitId;
use crate::landing::{self, Revert, Undone};
use crate::session::changes::Snapshot;
use crate::session::event::{GateRun, Verdict};
use crate::session::outcome::JobError;
use crate::{files, gate, lock};

impl JobRunner<'_> {
    /// Says what became of the base.
    pub(super) fn undo(&self, force: bool) -> Result<String> {
        let commit =
            |revert: &Revert| self.commit_revert(revert, force).context("nothing was undone");
        match landing::undo(self.worktree, commit) {
            Ok(Undone { how, unchecked: None }) => Ok(how),
            Ok(Undone { how, unchecked: Some(tip) }) => match self.check_tip(&tip) {
                Ok(()) => Ok(format!("{how}, which passes the gates")),
                Err(_) if self.cancel.is_cancelled() => Err(JobError::Cancelled.into()),
                Err(why) => Ok(format!(
                    "{how}. That commit had been checked only in a batch, and by itself {why:#}"
                )),
            },
            // The next daemon starts over.
            Err(_) if self.cancel.is_cancelled() => Err(JobError::Cancelled.into()),
            Err(error) => {
                // The session closes again.
                let _ = lock::ports::release(&self.worktree.project, self.spec.id);
                Err(error)
            }
        }
    }

    fn commit_revert(&self, revert: &Revert, force: bool) -> Result<CommitId> {
        let commit =
            self.with_committer(&revert.snapshot, false, |it| revert.commit(it, self.worktree))?;
        if !force {
            let name = &self.spec.name;
            self.require_passes(&revert.snapshot).map_err(|why| {
                anyhow!("on the revert, {why:#}. `spinney undo {name} --force` overrides the gates")
            })?;
        }
        Ok(commit)
    }

    fn check_tip(&self, tip: &CommitId) -> Result<()> {
        let from =
            self.worktree.repo().parents_of(tip)?.into_iter().next().context("it has no parent")?;
        let (tree, base_tree) =
            (self.worktree.repo().tree_of(tip)?, self.worktree.repo().tree_of(&from)?);
        self.require_passes(&Snapshot { tree, from, base_tree })
    }

    /// A reviewer judges work against its task, which an undo takes back on purpose.
    fn require_passes(&self, snapshot: &Snapshot) -> Result<()> {
        let config = self.config();
        let of_kind = |kind| config.gates.iter().filter(move |it| it.required && it.kind() == kind);
        let scans: Vec<_> = of_kind(GateKind::Scan).map(|gate| gate.name.clone()).collect();
        let mut scanned = gate::inspect(&self.workspace.main(), snapshot, config, &scans)?.runs;
        for gate in of_kind(GateKind::Scan) {
            self.require_pass(gate, scanned.remove(&gate.name))?;
        }
        let (runs, logs) = (self.dir().revert_runs(), self.check_logs());
        files::unless_missing(std::fs::remove_dir_all(&runs))?;
        let mut check = Check::new(self.workspace, snapshot, None);
        for (number, gate) in of_kind(GateKind::Command).enumerate() {
            self.require_pass(
                gate,
                check.run(gate, &runs.join(number.to_string()), self.task(&logs))?,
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
        bail!("`{}` {how}{log}", gate.name)
    }
}
