//! Bringing the base into a session, with the merge that landing does and no approval.

use super::Session;
use super::event::Rules;
use super::outcome::{JobResult, Merged};
use super::phase::{Next, Phase};
use super::view::Reason;

pub(super) const EDITED: &str = "its files changed meanwhile. Nothing is lost; try again";

impl Session {
    pub(super) fn sync(&mut self, is_asked: bool, rules: &Rules) -> Result<(), String> {
        super::commands::require_no_hold(rules)?;
        if let Phase::Landing(_) = self.phase {
            return Err(self.refusal(&format!("is landing, which merges {} in", self.spec.base)));
        }
        let tree = self.snapshot_between_turns()?.tree.clone();
        if is_asked {
            self.leave_discarded_parent(rules);
        }
        self.phase = Phase::Syncing { is_asked, tree, before: Box::new(self.phase.clone()) };
        self.checks.end_request();
        self.live.sync_failure = None;
        Ok(())
    }

    pub(super) fn finish_combining(&mut self, result: JobResult<Merged>, rules: &Rules) {
        if let Ok(Merged::Clean { .. } | Merged::Conflict(_)) = result {
            self.stack.on_merged();
        }
        let Phase::Syncing { before, is_asked, .. } = self.phase.clone() else {
            return self.finish_merging(result, rules);
        };
        match result {
            Ok(Merged::Clean { .. }) => self.go_on_with_new_files(*before),
            Ok(Merged::Conflict(files)) => {
                self.live.sight.touch();
                self.hand_to_user();
                self.send_back_conflict(files, rules);
                self.setback = None;
            }
            Ok(Merged::Edited) => self.go_on_as_before(*before, EDITED.into()),
            Err(error) => {
                let Some(why) = error.failure() else { return };
                if !is_asked {
                    // No command waits to print it.
                    self.add_note(format!("{} was not merged in: {why}", self.base_name()));
                }
                self.go_on_as_before(*before, why);
            }
        }
    }

    /// After a merge or a rewrite, which began in the phase `before`.
    pub(super) fn go_on_with_new_files(&mut self, before: Phase) {
        self.live.sight.touch();
        // Work that was cut short or waits for an answer does not become ready by a merge.
        if is_unfinished(&before) {
            self.phase = before;
            self.checks.request();
        } else {
            self.check_for_user();
        }
    }

    pub(super) fn go_on_as_before(&mut self, before: Phase, failure: String) {
        self.live.sight.touch();
        self.live.sync_failure = Some(failure);
        self.phase = before;
    }

    pub fn is_syncing(&self) -> bool {
        matches!(self.phase, Phase::Syncing { .. })
    }

    pub fn is_syncing_unasked(&self) -> bool {
        matches!(self.phase, Phase::Syncing { is_asked: false, .. })
    }

    /// Why the last `sync` or rewrite did not happen.
    pub fn sync_failure(&self) -> Option<&str> {
        self.live.sync_failure.as_deref()
    }
}

fn is_unfinished(phase: &Phase) -> bool {
    match phase {
        Phase::NeedsYou { reason, next, .. } => {
            matches!(next, Next::Turn | Next::TurnOrCheck) && *reason != Reason::Conflict
        }
        phase => matches!(phase, Phase::Paused(_)),
    }
}
