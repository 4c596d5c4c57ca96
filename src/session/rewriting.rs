//! Changing a session's files for the user, and telling the agent so with its next message.

use super::Session;
use super::event::{Rewrite, Rules};
use super::outcome::{JobResult, Rewritten};
use super::phase::Phase;

impl Session {
    pub(super) fn rewrite(&mut self, rewrite: Rewrite, rules: &Rules) -> Result<(), String> {
        super::commands::require_no_hold(rules)?;
        if let Phase::Landing(_) = self.phase {
            let name = &self.spec.name;
            return Err(self.refusal(&format!("is landing; `spinney stop {name}` takes that back")));
        }
        if self.snapshot_between_turns()?.tree != rewrite.from {
            return Err(self.refusal("has changed since. Look again"));
        }
        if rewrite.to == rewrite.from {
            return Err(self.refusal("already has these files"));
        }
        let before = Box::new(self.phase.clone());
        self.phase = Phase::Rewriting { rewrite, asked: rules.now, before };
        self.checks.end_request();
        self.live.sync_failure = None;
        Ok(())
    }

    pub(super) fn finish_rewrite(&mut self, rewrite: Rewrite, result: JobResult<Rewritten>) {
        if let Ok(Rewritten::Done) = result {
            self.asides.push(rewrite.note);
        }
        let Phase::Rewriting { before, .. } = self.phase.clone() else { return };
        match result {
            Ok(Rewritten::Done) => self.go_on_with_new_files(*before),
            Ok(Rewritten::Edited) => self.go_on_as_before(*before, super::sync::EDITED.into()),
            Err(error) => error.failure().map_or((), |why| self.go_on_as_before(*before, why)),
        }
    }

    pub fn is_rewriting(&self) -> bool {
        matches!(self.phase, Phase::Rewriting { .. })
    }

    /// The agent is stopped for a rewrite, so no message is on its way when this changes one.
    pub(super) fn attach_asides(&mut self) {
        if let Some(message) = self.outbox.iter_mut().find(|message| !message.is_command()) {
            for aside in self.asides.drain(..) {
                message.text += &format!("\n\n{aside}");
            }
        }
    }
}
