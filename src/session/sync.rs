//! Bringing the base into a session, with the merge that landing does and no approval.

use super::Session;
use super::event::{Outcome, Rules};
use super::phase::{Next, Phase};
use super::view::Reason;

impl Session {
    pub(super) fn sync(&mut self, rules: &Rules) -> Result<(), String> {
        super::commands::require_no_hold(rules)?;
        if let Phase::Landing(_) = self.phase {
            return Err(self.refusal(&format!("is landing, which merges {} in", self.spec.base)));
        }
        let tree = self.snapshot_between_turns()?.tree.clone();
        self.phase = Phase::Syncing { tree, before: Box::new(self.phase.clone()) };
        self.live.check_requested = false;
        self.live.sync_failure = None;
        Ok(())
    }

    pub(super) fn finish_sync(&mut self, before: Phase, outcome: Outcome, rules: &Rules) {
        self.live.sight.touch();
        match outcome {
            Outcome::Conflict { files } => {
                self.hand_to_user();
                self.send_back_conflict(files, rules);
                self.setback = None;
            }
            // Work that was cut short or waits for an answer does not become ready by a merge.
            Outcome::Combined { .. } if is_unfinished(&before) => {
                self.phase = before;
                self.live.check_requested = true;
            }
            Outcome::Combined { .. } => self.check_for_user(),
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

    /// Why the last `sync` did not bring the base in.
    pub fn sync_failure(&self) -> Option<&str> {
        self.live.sync_failure.as_deref()
    }
}

fn is_unfinished(phase: &Phase) -> bool {
    match phase {
        Phase::NeedsYou { reason, next, .. } => *next == Next::Turn && *reason != Reason::Conflict,
        phase => matches!(phase, Phase::Paused(_)),
    }
}
