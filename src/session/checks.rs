//! What the results lead to: `ready`, another fix round, the user, or the next stage of landing.

use serde::{Deserialize, Serialize};

use super::Session;
use super::changes::Snapshot;
use super::event::{Rules, Verdict};
use super::phase::{Next, Phase, Stage};
use super::results::GateResult;
use super::view::{Cause, Reason};
use crate::git::TreeId;
use crate::text::{self, listed};

const FINDINGS_SENT: usize = 30;

/// The failures that the agent was last sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SentBack {
    tree: TreeId,
    pub gates: Vec<String>,
}

impl Session {
    pub(super) fn begin_check(&mut self) {
        self.phase = Phase::Checking;
        self.checks_for_user = false;
        self.stop_settling();
        self.live.sight.demand();
    }

    pub(super) fn check_for_user(&mut self) {
        self.phase = Phase::Checking;
        self.checks_for_user = true;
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
            && !self.is_held_by_pull()
            && matches!(self.phase.reason(), Some(Reason::GatesFailed | Reason::NeedsHuman));
        if (self.phase == Phase::Ready && !has_passed) || was_mended {
            self.check_for_user();
        }
        // A commit that was cut short starts over if the gates have changed since.
        if matches!(&self.phase, Phase::Landing(approval) if !approval.forced)
            && self.phase.is_publishing()
            && self.live.job.is_none()
            && !self.live.stop_requested
            && !self.unpassed(rules).is_empty()
        {
            self.set_stage(Stage::Combine);
        }
        if !self.live.sight.is_current() || self.is_rewriting_files() {
            return;
        }
        if let Phase::Landing(_) = self.phase {
            self.judge_landing(rules);
        }
        let is_complete = self.is_check_complete(rules);
        if is_complete {
            self.live.void_runs.clear();
        }
        self.live.check_requested &= !is_complete && self.snapshot.is_some();
        if !matches!(self.phase, Phase::Checking | Phase::Ready) {
            return;
        }
        if self.snapshot.is_none() {
            let why = self.live.sight.error.clone().unwrap_or_default();
            self.phase = Phase::needs_you(Reason::Blocked, why, Next::Check);
        } else if !has_changes {
            let detail = "the turn ended without changing any file";
            self.phase = Phase::needs_you(Reason::NoChanges, detail, Next::Turn);
        } else if !is_complete || self.is_settling() {
            self.phase = Phase::Checking;
        } else if self.unpassed(rules).is_empty() {
            self.phase = Phase::Ready;
            // Whatever kept it from landing has been worked on since.
            if std::mem::take(&mut self.fix_rounds) > 0 || self.conflict.is_some() {
                (self.setback, self.conflict) = (None, None);
            }
            self.sent_back = None;
        } else {
            self.send_back_or_give_up(rules);
        }
    }

    fn is_check_complete(&self, rules: &Rules) -> bool {
        self.live.job.is_none()
            && self.due_gates(rules).is_empty()
            && self.gate_to_try_on_base(rules).is_none()
            && self.inspected(rules).is_some()
    }

    fn judge_landing(&mut self, rules: &Rules) {
        let Phase::Landing(approval) = self.phase.clone() else { return };
        let is_as_approved = match &approval.stage {
            Stage::Queued => self.snapshot.as_ref().is_some_and(|now| {
                now.tree == approval.tree && now.base_tree == approval.base_tree
            }),
            Stage::Verify(candidate) => self.tree() == Some(&candidate.tree),
            Stage::Combine | Stage::Publish(_) => return,
        };
        if !is_as_approved {
            return self.revoke_for_edit();
        }
        let Stage::Verify(candidate) = approval.stage else { return };
        self.carry_reviews_over(&approval.tree, &approval.base_tree, rules);
        let is_complete = self.is_check_complete(rules);
        let failed: Vec<_> =
            self.unpassed(rules).iter().map(|(gate, _)| gate.name.clone()).collect();
        if approval.forced || (is_complete && failed.is_empty()) {
            if rules.hold.is_none() && self.live.job.is_none() {
                self.set_stage(Stage::Publish(candidate));
            }
        } else if is_complete {
            let merged = format!(" once {} was merged in", self.spec.base);
            let when = if candidate.tree == approval.tree { "" } else { &merged };
            self.setback = Some(format!("{} failed{when}", listed(&failed)));
            (self.phase, self.checks_for_user) = (Phase::Checking, false);
        }
    }

    fn send_back_or_give_up(&mut self, rules: &Rules) {
        let failures: Vec<_> =
            self.unpassed(rules).into_iter().filter_map(|(_, result)| result).collect();
        let gates: Vec<_> = failures.iter().map(|result| result.name.clone()).collect();
        let names = listed(&gates);
        let is_unchanged = self.sent_back.as_ref().map(|sent| &sent.tree) == self.tree();
        let (reason, detail) = match failures.iter().find_map(|result| self.for_the_user(result)) {
            Some(news) => news,
            None if is_unchanged => {
                (Reason::GatesFailed, format!("{names} failed, and the agent changed nothing"))
            }
            None if rules.max_fix_rounds == 0 => (Reason::GatesFailed, format!("{names} failed")),
            None if self.checks_for_user => {
                (Reason::GatesFailed, format!("{names} failed; resuming hands that to the agent"))
            }
            None if self.fix_rounds >= rules.max_fix_rounds => {
                let rounds = text::count(self.fix_rounds as usize, "fix round");
                (Reason::GatesFailed, format!("{names} failed after {rounds}"))
            }
            None => {
                let message = failure_message(&failures);
                self.sent_back = self.tree().cloned().map(|tree| SentBack { tree, gates });
                return self.send_back(message);
            }
        };
        self.phase = Phase::needs_you(reason, detail, Next::Check);
    }

    /// Why a result is no business of the agent's, if it is not.
    fn for_the_user(&self, result: &GateResult) -> Option<(Reason, String)> {
        let name = &result.name;
        Some(match &result.run.verdict {
            Verdict::NeedsHuman(why) => (Reason::NeedsHuman, format!("{name}: {why}")),
            Verdict::Rejected(why) => (Reason::GatesFailed, format!("{name}: {why}")),
            Verdict::Failed(failure) => match failure.cause {
                Cause::Code => return None,
                Cause::Base => (
                    Reason::GatesFailed,
                    format!("{name} fails on {} too, without these changes", self.spec.base),
                ),
                Cause::Timeout | Cause::Infra => {
                    (Reason::GatesFailed, format!("{name} {}", failure.detail))
                }
            },
            Verdict::Passed | Verdict::Skipped => return None,
        })
    }

    /// Starts a fix round.
    pub(super) fn send_back(&mut self, message: String) {
        let setback = self.setback.take();
        self.fix_rounds += 1;
        self.post(message);
        self.setback = setback;
    }
}

fn failure_message(results: &[&GateResult]) -> String {
    let mut parts = Vec::new();
    for GateResult { name, run, .. } in results {
        let Verdict::Failed(failure) = &run.verdict else { continue };
        parts.push(format!("The gate `{name}` {}.", failure.detail));
        let findings: Vec<_> =
            run.findings.iter().take(FINDINGS_SENT).map(|finding| format!("- {finding}")).collect();
        // A scan's excerpt lists its findings already.
        if !failure.excerpt.is_empty() {
            parts.push(format!("```\n{}\n```", failure.excerpt.trim_end()));
        } else if !findings.is_empty() {
            parts.push(findings.join("\n"));
        }
        parts.extend(run.log.as_ref().map(|log| format!("Full log: {}", log.display())));
    }
    parts.push(
        "Fix the cause, without weakening the checks. They run again when your turn ends.".into(),
    );
    parts.join("\n\n")
}
