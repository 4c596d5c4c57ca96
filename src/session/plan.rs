//! A session that plans first. Until the user approves the plan, no gate runs and nothing lands.

use serde::{Deserialize, Serialize};

use super::Session;
use super::event::Rules;
use super::phase::{Next, Phase};
use super::view::{PlanView, Reason};
use crate::git::TreeId;

pub const APPROVED: &str = "The plan is approved. Carry it out.";
pub(super) const SENT_BACK: &str =
    "Revise the plan, and hand it in again with `spinney report plan`. Change no file yet.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    text: String,
    is_approved: bool,
    /// It came by `report plan` since the user's last message, so no closing words replace it.
    is_reported: bool,
}

impl Session {
    pub fn planning_first(self, plans: bool) -> Self {
        Self { plan: plans.then(Plan::default), ..self }
    }

    pub fn is_planning(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| !plan.is_approved)
    }

    pub fn plan(&self) -> Option<PlanView> {
        let plan = self.plan.as_ref()?;
        let (text, has_early_changes) = (plan.text.clone(), self.has_early_changes());
        Some(PlanView { text, approved: plan.is_approved, has_early_changes })
    }

    fn has_early_changes(&self) -> bool {
        self.is_planning() && self.snapshot.as_ref().is_some_and(|it| it.has_changes())
    }

    /// `is_reported` is false for the last message of a turn, which stands in for a plan.
    pub(super) fn hear_plan(&mut self, text: Option<&str>, is_reported: bool) {
        let plan = self.plan.as_mut().filter(|plan| !plan.is_approved);
        let (Some(plan), Some(text)) = (plan, text) else { return };
        if is_reported || !plan.is_reported {
            self.desk.revision += u64::from(plan.text != text);
            (plan.text, plan.is_reported) = (text.into(), is_reported);
        }
    }

    pub(super) fn expect_new_plan(&mut self) {
        self.plan.iter_mut().for_each(|plan| plan.is_reported = false);
    }

    /// Takes the place of the gates' verdict.
    pub(super) fn judge_plan(&mut self) {
        self.checks.end_request();
        let is_due = self.phase == Phase::Checking || self.phase.reason() == Some(Reason::Plan);
        if !is_due || !self.live.sight.is_current() {
            return;
        }
        let detail = if self.plan.as_ref().is_some_and(|plan| plan.text.is_empty()) {
            "the turn ended without a plan; ask the agent for one"
        } else if self.has_early_changes() {
            "the plan waits for your approval, and files have already changed"
        } else {
            "the plan waits for your approval"
        };
        self.phase = Phase::needs_you(Reason::Plan, detail, Next::Turn);
    }

    pub(super) fn approve_plan(
        &mut self,
        tree: Option<TreeId>,
        force: bool,
        rules: &Rules,
    ) -> Result<(), String> {
        if force {
            return Err(self.refusal("is planning, so there is nothing to force"));
        }
        self.require_as_seen(tree, self.snapshot_between_turns()?)?;
        if self.plan.as_ref().is_none_or(|plan| plan.text.is_empty()) {
            return Err(self.refusal("has no plan yet; ask its agent for one"));
        }
        self.send(APPROVED.into(), rules)?;
        self.plan.iter_mut().for_each(|plan| plan.is_approved = true);
        // So that a second approval of the same plan cannot land the work.
        self.desk.revision += 1;
        Ok(())
    }
}
