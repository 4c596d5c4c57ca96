//! Runs a gate on a session's base, in a scratch worktree that is set up as a session's is.

use anyhow::Result;

use super::core::Core;
use super::jobs::Workshop;
use super::surroundings;
use crate::gate::{self, BaseAnswer};
use crate::process::Cancel;
use crate::session::changes::Snapshot;
use crate::session::event::{GateRun, Outcome, Progress, Verdict};
use crate::session::view::Cause;
use crate::worktree::{self, Claimed, Worktree};
use crate::{files, lock};

impl Workshop<'_> {
    pub(super) fn gate_on_base(
        &self,
        name: &str,
        definition: &str,
        snapshot: &Snapshot,
    ) -> Result<Outcome> {
        let answer = BaseAnswer::of(&self.worktree.project, definition, &snapshot.base_tree);
        (self.report)(Progress::Doing(format!("trying {name} on {}", self.spec.base)));
        let Some(_turn) = answer.take_turn(self.cancel)? else { return Ok(Outcome::Cancelled) };
        if let Some(fails) = answer.fails() {
            return Ok(Outcome::BaseTried { fails });
        }
        let ran = self.with_scratch_turn(|| self.run_in_scratch(name, snapshot, &answer))?;
        let fails = match ran.map(|run| run.verdict) {
            None => return Ok(Outcome::Cancelled),
            Some(Verdict::Passed) => false,
            Some(Verdict::Failed(failure)) if failure.cause == Cause::Code => true,
            // An accident says nothing about the base, so it is not kept.
            Some(_) => return Ok(Outcome::BaseTried { fails: false }),
        };
        answer.keep(fails)?;
        Ok(Outcome::BaseTried { fails })
    }

    fn run_in_scratch(
        &self,
        name: &str,
        snapshot: &Snapshot,
        answer: &BaseAnswer,
    ) -> Result<Option<GateRun>> {
        let Self { config, cancel, report, .. } = *self;
        let gate = self.gate_named(name)?;
        let scratch = self.scratch()?;
        scratch.create_scratch(&snapshot.merge_base)?;
        self.in_scratch(&scratch).furnish(Claimed::default())?;
        // Furnishing may have changed the environment.
        let worktree = &self.scratch()?;
        let snapshot = &Snapshot { tree: snapshot.base_tree.clone(), ..snapshot.clone() };
        self.in_scratch(worktree).set_up_for(snapshot.tree.clone())?;
        let dir = &answer.run_dir();
        files::unless_missing(std::fs::remove_dir_all(dir))?;
        gate::Run { gate, worktree, snapshot, config, dir, cancel, report }.run()
    }

    /// Has the place of the scratch worktree to itself, and clears it before and after `work`.
    pub(super) fn with_scratch_turn<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _in_use = self.worktree.take_scratch_turn()?;
        self.clear_scratch_now()?;
        let worked = work();
        self.clear_scratch_now().unwrap_or_else(|error| tracing::warn!("{error:#}"));
        worked
    }

    /// Its steps go unreported, since their logs do not outlast it.
    pub(super) fn in_scratch<'a>(&'a self, worktree: &'a Worktree) -> Workshop<'a> {
        Workshop { worktree, report: &drop, ..*self }
    }

    /// With a name and ports of its own, so that it shares no server or database with the session.
    pub(super) fn scratch(&self) -> Result<Worktree> {
        let (project, id) = (&self.worktree.project, self.worktree.scratch_id());
        files::create_private_dir(&project.session_dir(id))?;
        let port = lock::ports::claim(project, id)?;
        let name = format!("{}-base-{port}", self.spec.name.as_str());
        let path = worktree::root(project, &self.config.worktree).join(&name);
        let scratch = Worktree { id, path, env: self.user_env.clone(), ..self.worktree.clone() };
        surroundings::surround(scratch, self.config, &name, port)
    }

    /// Clears what a run on the base has left, if anything.
    pub(super) fn clear_scratch(&self) -> Result<()> {
        if !has_scratch(self.worktree) {
            return Ok(());
        }
        let _in_use = self.worktree.take_scratch_turn()?;
        self.clear_scratch_now()
    }

    pub(super) fn clear_scratch_now(&self) -> Result<()> {
        if !has_scratch(self.worktree) {
            return Ok(());
        }
        let scratch = self.scratch()?;
        crate::landing::end_revert_hooks(&scratch)?;
        // A run that was cancelled is cleaned up all the same.
        let workshop = Workshop { cancel: &Cancel::default(), ..self.in_scratch(&scratch) };
        if workshop.created_mark().exists() {
            let cleaned = workshop.run_step("on_remove", &self.config.worktree.on_remove);
            cleaned.unwrap_or_else(|error| tracing::warn!("{error:#}"));
        }
        scratch.remove_scratch()?;
        lock::ports::release(&scratch.project, scratch.id)
    }
}

fn has_scratch(worktree: &Worktree) -> bool {
    worktree.project.session_dir(worktree.scratch_id()).exists()
}

impl Core {
    /// Clears the scratch worktree of a run that the last daemon did not see to its end.
    pub fn clear_scratch(&mut self, id: u64) {
        let Some(entry) = self.sessions.get(&id) else { return };
        let (spec, user_env) = (entry.session.spec.clone(), entry.user_env.clone());
        let worktree = Worktree::of(&self.project, &spec, user_env.clone());
        if !has_scratch(&worktree) {
            return;
        }
        let config = self.settings.config.clone();
        let clear = move || {
            let (worktree, spec, user_env, config) = (&worktree, &spec, &user_env, &config);
            let cancel = &Cancel::default();
            Workshop { worktree, spec, user_env, config, cancel, report: &drop }.clear_scratch()
        };
        self.in_background(clear, |_, cleared| {
            cleared.unwrap_or_else(|error| tracing::warn!("{error:#}"))
        });
    }
}
