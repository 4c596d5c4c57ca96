//! A message to a landed session brings it back, on the base as it is now.

use super::commands::require_no_hold;
use super::event::Rules;
use super::phase::{End, Phase};
use super::{Origin, Session};

impl Session {
    pub(super) fn reopen(&mut self, text: String, rules: &Rules) -> Result<(), String> {
        let Phase::Closed(End::Landed { commit, .. }) = self.phase.clone() else {
            return Err(
                self.refusal("has just landed or is being taken back; try again in a moment")
            );
        };
        if let Origin::Adopted { .. } = self.spec.origin {
            return Err(
                self.refusal("has landed, and its worktree is yours again; `spinney adopt` it")
            );
        }
        require_no_hold(rules)?;
        self.send(text, rules)?;
        let base = &self.spec.base;
        self.asides.push(format!(
            "Your earlier work has landed. The worktree now has {base} as it is today."
        ));
        self.undone = Some(self.revert_note(&commit));
        self.desk.forget_commit_message();
        (self.prepared, self.has_saved_work, self.is_reopening) = (false, true, true);
        (self.snapshot, self.pull_request) = (None, None);
        self.phase = Phase::Restoring;
        Ok(())
    }
}
