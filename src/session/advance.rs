//! Compares what the state calls for with what is under way.

use super::Session;
use super::event::{Admission, Effect, Rules};
use super::phase::{Next, Phase};
use super::view::Reason;

impl Session {
    pub(super) fn advance(&mut self, rules: &Rules) -> Vec<Effect> {
        self.ring_alarms(rules);
        self.notice_freed_lock(rules);
        if self.phase == Phase::Working && self.has_gone_quiet() && !self.uses_lock(rules) {
            self.end_turn();
        }
        self.follow_turn();
        let checkpoint = self.checkpoint_effect(rules);
        if self.has_worktree() {
            self.judge(rules);
            self.judge_pull(rules);
        }
        self.follow_parent(rules);
        self.mind_outage(rules);
        let job = self.job_effect(rules);
        self.follow_turn();
        self.attach_asides();
        let agent = self.agent_effect(rules);
        if let Some(Effect::Launch { message: Some(text), .. } | Effect::Deliver { text, .. }) =
            &agent
        {
            self.label_turn(Some(text));
        }
        self.set_alarms(rules);
        [
            job,
            self.dialog_effect(),
            agent,
            self.usage_effect(),
            self.snapshot_effect(rules),
            self.scan_effect(rules),
            checkpoint,
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    pub(super) fn admit(&mut self, admission: Admission) {
        match admission {
            _ if self.phase != Phase::Queued => {}
            Admission::Start => self.phase = Phase::Preparing,
            Admission::Wait(why) => self.live.queued_for = Some(why),
            Admission::Blocked(why) => {
                self.phase = Phase::needs_you(Reason::Blocked, why, Next::Prepare)
            }
        }
    }
}
