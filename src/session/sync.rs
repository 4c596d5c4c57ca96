//! Bringing the base into a session, with the merge that landing does and no approval.

use super::Session;
use super::event::{Outcome, Rules};
use super::phase::{Next, Phase};
use super::view::Reason;

impl Session {
    pub(super) fn sync(&mut self, is_asked: bool, rules: &Rules) -> Result<(), String> {
        super::commands::require_no_hold(rules)?;
        if let Phase::Landing(_) = self.phase {
            return Err(self.refusal(&format!("is landing, which merges {} in", self.spec.base)));
        }
        let tree = self.snapshot_between_turns()?.tree.clone();
        self.phase = Phase::Syncing { is_asked, tree, before: Box::new(self.phase.clone()) };
        self.checks.end_request();
        self.live.sync_failure = None;
        Ok(())
    }

    pub(super) fn finish_sync(&mut self, before: Phase, outcome: Outcome, rules: &Rules) {
        let Outcome::Conflict { files } = outcome else {
            return self.go_on_with_new_files(before, outcome);
        };
        self.live.sight.touch();
        self.hand_to_user();
        self.send_back_conflict(files, rules);
        self.setback = None;
    }

    /// After a merge or a rewrite, which began in the phase `before`.
    pub(super) fn go_on_with_new_files(&mut self, before: Phase, outcome: Outcome) {
        self.live.sight.touch();
        match outcome {
            // Work that was cut short or waits for an answer does not become ready by a merge.
            Outcome::Combined { .. } | Outcome::Rewritten if is_unfinished(&before) => {
                self.phase = before;
                self.checks.request();
            }
            Outcome::Combined { .. } | Outcome::Rewritten => self.check_for_user(),
            outcome => {
                self.live.sync_failure = Some(match outcome {
                    Outcome::Failed(why) => why,
                    _ => "its files changed meanwhile. Nothing is lost; try again".into(),
                });
                self.phase = before;
            }
        }
    }

    pub fn is_syncing(&self) -> bool {
        matches!(self.phase, Phase::Syncing { .. })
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
