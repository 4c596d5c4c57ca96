//! Takes a landed session back: first the base, then the worktree.

use super::Session;
use super::commands::require_no_hold;
use super::event::Rules;
use super::outcome::{JobError, JobResult};
use super::phase::{End, Phase};

impl Session {
    pub(super) fn undo(&mut self, force: bool, rules: &Rules) -> Result<(), String> {
        if let Some(pull) = self.pull_request.as_ref().map(|it| it.reference()) {
            let advice = match self.phase {
                Phase::Closed(End::Landed { .. }) => "was merged on GitHub. Press Revert there",
                _ => {
                    "has not landed. To give it up, discard the session and close its pull request"
                }
            };
            return Err(self.refusal(&format!("{advice}: {}", pull.url)));
        }
        let end = match &self.phase {
            Phase::Closed(end @ End::Landed { .. }) => end.clone(),
            Phase::Closing(End::Landed { .. }) => return Err(self.refusal("is still landing")),
            Phase::Undoing(_) => return Err(self.refusal("is already being taken back")),
            _ => return Err(self.refusal("has not landed, so there is nothing to undo")),
        };
        require_no_hold(rules)?;
        self.phase = Phase::Undoing(end);
        self.undo_is_forced = force;
        self.setback = None;
        Ok(())
    }

    pub(super) fn finish_undo(&mut self, result: JobResult<String>) {
        let Phase::Undoing(end) = self.phase.clone() else { return };
        match result.map_err(JobError::failure) {
            Ok(what) => {
                (self.prepared, self.has_saved_work) = (false, true);
                self.undone = Some(what);
                self.phase = Phase::Restoring;
            }
            Err(Some(why)) => {
                self.setback = Some(why);
                self.phase = Phase::Closed(end);
            }
            Err(None) => {}
        }
    }
}
