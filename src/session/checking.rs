//! What the results lead to: `ready`, another fix round, the user, or the next stage of landing.

use super::Session;
use super::changes::Snapshot;
use super::checks::Handover;
use super::event::Rules;
use super::phase::{Next, Phase};
use super::view::Reason;
use crate::text::listed;

impl Session {
    pub(super) fn begin_check(&mut self) {
        self.phase = Phase::Checking;
        self.checks.set_for_user(false);
        self.checks.reset_reruns();
        self.stop_settling();
        self.live.sight.demand();
    }

    pub(super) fn check_for_user(&mut self) {
        self.phase = Phase::Checking;
        self.checks.set_for_user(true);
    }

    /// The names of the required gates that have not passed on the current tree.
    pub(super) fn unpassed(&self, rules: &Rules) -> Vec<String> {
        self.checks.unpassed(&self.current(rules)).iter().map(|gate| gate.name.clone()).collect()
    }

    /// Moves on from `checking`, `ready` or a stage of landing as far as the results allow.
    pub(super) fn judge(&mut self, rules: &Rules) {
        if self.is_planning() {
            return self.judge_plan();
        }
        // Taking `ready` away needs no current snapshot; only giving it does.
        let has_changes = self.snapshot.as_ref().is_some_and(Snapshot::has_changes);
        let has_passed = has_changes && self.unpassed(rules).is_empty();
        let was_mended = has_passed
            && !self.pull_request.as_ref().is_some_and(|it| it.holds(self.tree()))
            && matches!(self.phase.reason(), Some(Reason::GatesFailed | Reason::NeedsHuman));
        if (self.phase == Phase::Ready && !has_passed) || was_mended {
            self.check_for_user();
        }
        self.review_stage(rules);
        let is_held = self.live.churn.held_until().is_some();
        if is_held && matches!(self.phase, Phase::Checking | Phase::Ready) {
            let detail = self.changing_files_detail();
            self.phase = Phase::needs_you(Reason::FilesChanging, detail, Next::Check);
        }
        if !self.live.sight.is_current() || self.is_rewriting_files() {
            return;
        }
        self.judge_landing(rules);
        self.follow_request(rules);
        let may_go_on = !is_held && !self.is_settling() && !self.checks.reruns().are_used_up();
        if self.phase.reason() == Some(Reason::FilesChanging) && may_go_on {
            self.phase = Phase::Checking;
        }
        if !matches!(self.phase, Phase::Checking | Phase::Ready) {
            return;
        }
        if self.snapshot.is_none() {
            let why = self.live.sight.error.clone().unwrap_or_default();
            self.phase = Phase::needs_you(Reason::Blocked, why, Next::Check);
        } else if !has_changes {
            let detail = "the turn ended without changing any file";
            self.phase = Phase::needs_you(Reason::NoChanges, detail, Next::Turn);
        } else if self.live.job.is_none()
            && (self.never_settles(rules) || self.is_out_of_reruns(rules))
        {
            let detail = self.changing_files_detail();
            self.phase = Phase::needs_you(Reason::FilesChanging, detail, Next::Check);
        } else if !self.is_check_complete(rules) || self.is_settling() {
            self.phase = Phase::Checking;
        } else if self.unpassed(rules).is_empty() {
            self.phase = Phase::Ready;
            // Whatever kept it from landing has been worked on since.
            if self.checks.fix_rounds() > 0 || self.conflict.is_some() {
                (self.setback, self.conflict) = (None, None);
            }
            self.checks.reset_fix_rounds();
        } else {
            match self.checks.hand_over(&self.current(rules), &self.base_name(), rules) {
                Handover::Agent { message } => self.send_back(message),
                Handover::User { reason, detail } => {
                    self.phase = Phase::needs_you(reason, detail, Next::Check)
                }
            }
        }
    }

    /// A check that was asked for takes the first current snapshot, and ends with its last gate.
    fn follow_request(&mut self, rules: &Rules) {
        self.checks.fix_request_to(self.snapshot.as_ref());
        let is_outdated = self.checks.requested_snapshot() != self.snapshot.as_ref();
        if self.checks.is_requested()
            && self.have_gates_ended(rules)
            && (is_outdated || self.checks.has_inspected(&self.current(rules), rules))
        {
            self.checks.end_request();
        }
    }

    fn have_gates_ended(&self, rules: &Rules) -> bool {
        self.live.job.is_none()
            && self.checks.due(&self.to_check(rules)).is_empty()
            && self.gate_to_try_on_base(rules).is_none()
    }

    pub(super) fn is_check_complete(&self, rules: &Rules) -> bool {
        !self.checks.is_requested()
            && self.have_gates_ended(rules)
            && self.checks.has_inspected(&self.current(rules), rules)
    }

    pub(super) fn changing_files_detail(&self) -> String {
        let paths = match self.checks.reruns().paths() {
            [] => String::new(),
            paths => format!(" ({})", listed(paths)),
        };
        format!(
            "files keep changing after the turn{paths}, so the gates have stopped. If a program \
             writes them, end it or add them to .gitignore. `spinney check {}` runs the gates again",
            self.spec.name
        )
    }

    /// Starts a fix round.
    pub(super) fn send_back(&mut self, message: String) {
        let setback = self.setback.take();
        self.checks.begin_fix_round();
        self.post(message);
        self.setback = setback;
    }
}
