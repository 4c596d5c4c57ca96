//! A session that plans first. Until the user approves the plan, no gate runs and nothing lands.

use serde::{Deserialize, Serialize};

use super::view::PlanView;

pub const APPROVED: &str = "The plan is approved. Carry it out.";
pub(super) const SENT_BACK: &str =
    "Revise the plan, and hand it in again with `spinney report plan`. Change no file yet.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Plan {
    text: String,
    is_approved: bool,
    /// It came by `report plan` since the user's last message, so no closing words replace it.
    is_reported: bool,
}

impl Plan {
    pub fn is_approved(&self) -> bool {
        self.is_approved
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Says whether the text has changed. `is_reported` is false for the last message of a turn.
    pub fn propose(&mut self, text: String, is_reported: bool) -> bool {
        if self.is_approved || (self.is_reported && !is_reported) {
            return false;
        }
        self.is_reported = is_reported;
        std::mem::replace(&mut self.text, text.clone()) != text
    }

    pub fn expect_another(&mut self) {
        self.is_reported = false;
    }

    pub fn approve(&mut self) {
        self.is_approved = true;
    }

    pub fn view(&self, has_changes: bool) -> PlanView {
        let has_early_changes = has_changes && !self.is_approved;
        PlanView { text: self.text.clone(), approved: self.is_approved, has_early_changes }
    }
}
