//! The jobs that run gates, and the clean checkout that a session holds from one gate to the next.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

use super::JobRunner;
use crate::config::{Gate, GateKind};
use crate::files;
use crate::gate::{self, BaseResult, Check, SetupFailure};
use crate::session::changes::Snapshot;
use crate::session::event::{Progress, Verdict};
use crate::session::outcome::{Checked, JobError};
use crate::session::view::Cause;
use crate::workspace::{Owner, Task};

/// Older runs' evidence is removed.
const RUNS_KEPT: u64 = 200;

/// A session's check. It is locked while a gate runs in it and while it is cleaned up.
#[derive(Clone, Default)]
pub struct HeldCheck(Arc<Mutex<Option<Check>>>);

impl HeldCheck {
    fn lock(&self) -> MutexGuard<'_, Option<Check>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns when `on_remove` has run and the checkout is free for others.
    pub fn end(&self) {
        *self.lock() = None;
    }
}

impl JobRunner<'_> {
    pub(super) fn gate(
        &self,
        name: &str,
        definition: &str,
        run: u64,
        snapshot: &Snapshot,
        is_shared: bool,
    ) -> Result<Checked> {
        let (gate, runs) = (self.gate_named(name)?, self.dir().gate_runs());
        files::remove_numbered_before(&runs, (run + 1).saturating_sub(RUNS_KEPT))?;
        let dir = &runs.join(run.to_string());
        if gate.kind() == GateKind::Reviewer {
            let (Self { worktree, cancel, report, .. }, config) = (*self, self.config());
            let reviewed =
                gate::Run { gate, worktree, snapshot, config, view: None, dir, cancel, report }
                    .review()?;
            return Ok(Checked::Ran(reviewed.ok_or(JobError::Cancelled)?.into()));
        }
        // The agent may get the failure, and then needs its dependencies to look into it.
        self.replenish().unwrap_or_else(|error| tracing::warn!("{error:#}"));
        let mut held = self.check.lock();
        held.take_if(|check| !check.is_for(self.workspace, snapshot));
        let check = held.get_or_insert_with(|| {
            Check::new(self.workspace, snapshot, (!is_shared).then(|| self.owner()))
        });
        let mut ran = match check.run(gate, dir, self.task(&self.check_logs())) {
            Ok(ran) => ran,
            Err(error) => {
                let why = error.downcast::<SetupFailure>()?;
                let Some(run) = why.as_failure(dir)? else {
                    *held = None;
                    return Ok(Checked::SetupFailed(why.to_string()));
                };
                Some(run)
            }
        };
        if let Some(Verdict::Failed(failure)) = ran.as_mut().map(|run| &mut run.verdict)
            && failure.cause == Cause::Code
            && !gate.selects_files()
            && BaseResult::of(&self.workspace.project, definition, &snapshot.base_tree).fails()
                == Some(true)
        {
            failure.cause = Cause::Base;
        }
        Ok(Checked::Ran(ran.ok_or(JobError::Cancelled)?.into()))
    }

    /// Says whether it fails there.
    pub(super) fn gate_on_base(
        &self,
        name: &str,
        definition: &str,
        snapshot: &Snapshot,
    ) -> Result<bool> {
        let answer = BaseResult::of(&self.workspace.project, definition, &snapshot.base_tree);
        (self.report)(Progress::Doing(format!("trying {name} on {}", self.spec.base)));
        let _turn = answer.take_turn(self.cancel)?.ok_or(JobError::Cancelled)?;
        if let Some(fails) = answer.fails() {
            return Ok(fails);
        }
        let (base, dir) =
            (Snapshot { tree: snapshot.base_tree.clone(), ..snapshot.clone() }, answer.run_dir());
        files::unless_missing(std::fs::remove_dir_all(&dir))?;
        // The logs of its set-up are not the session's.
        let report = |progress| {
            if !matches!(progress, Progress::SettingUp { .. }) {
                (self.report)(progress)
            }
        };
        let task = Task { cancel: self.cancel, report: &report, logs: &dir };
        // The answer holds for every session, so nothing of this one may shape it.
        let ran =
            Check::new(self.workspace, &base, None).run(self.gate_named(name)?, &dir, task)?;
        let fails = match ran.ok_or(JobError::Cancelled)?.verdict {
            Verdict::Passed => false,
            Verdict::Failed(failure) if failure.cause == Cause::Code => true,
            // An accident says nothing about the base, so it is not kept.
            _ => return Ok(false),
        };
        answer.keep(fails)?;
        Ok(fails)
    }

    /// Apart from the logs of the session's own set-up.
    pub(super) fn check_logs(&self) -> std::path::PathBuf {
        self.dir().check_logs()
    }

    pub(super) fn owner(&self) -> Owner {
        Owner { worktree: self.worktree.clone(), name: self.spec.name.to_string() }
    }

    fn gate_named(&self, name: &str) -> Result<&Gate> {
        self.config()
            .gates
            .iter()
            .find(|gate| gate.name == name)
            .context("it is no longer configured")
    }
}
