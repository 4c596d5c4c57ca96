//! A gate that waits for a resource that the session's own agent holds, as with `npm test --watch`,
//! would wait for ever.

use super::Session;
use super::event::Rules;
use super::jobs::Step;
use super::phase::{Next, Phase};
use super::view::Reason;
use crate::lock::status::{LockStatus, LockUser};

impl Session {
    /// The agent's command that keeps others from `resource`, if nothing else holds it.
    fn own_holder<'a>(&self, resource: &str, rules: &Rules<'a>) -> Option<&'a LockUser> {
        let holders = &rules.locks.iter().find(|lock| lock.resource == resource)?.holders;
        let run = Some(self.marker()?.as_str());
        holders.first().filter(|_| holders.iter().all(|holder| holder.run.as_deref() == run))
    }

    /// The resource that a gate waits for, and the agent's command that holds it.
    pub(super) fn own_obstacle<'a>(&self, rules: &Rules<'a>) -> Option<(String, &'a str)> {
        let Step::WaitingFor(resource) = &self.live.job.as_ref().filter(|job| !job.cancelled)?.step
        else {
            return None;
        };
        Some((resource.clone(), &self.own_holder(resource, rules)?.command))
    }

    /// The agent is told once; after that it is for the user.
    pub(super) fn give_up_on_own_lock(&mut self, rules: &Rules) {
        let Some((resource, command)) = self.own_obstacle(rules) else { return };
        self.checks.end_request();
        if self.phase != Phase::Checking {
            return;
        }
        if self.kept_lock.replace(resource.clone()).is_none() && !self.checks.is_for_user() {
            self.post(format!(
                "Your command `{command}` is still running and holds the shared resource `{resource}`, so the \
                 checks cannot run and other agents are kept waiting. Let it finish or stop it, then end your turn."
            ));
        } else {
            let detail = format!(
                "the agent's `{command}` holds {resource}, which a gate needs; `spinney locks end {resource}` ends it"
            );
            self.phase = Phase::needs_you(Reason::Blocked, detail, Next::Check);
        }
    }

    pub(super) fn notice_freed_lock(&mut self, rules: &Rules) {
        if self
            .kept_lock
            .as_ref()
            .is_some_and(|resource| self.own_holder(resource, rules).is_none())
        {
            self.kept_lock = None;
            if let Phase::NeedsYou { reason: Reason::Blocked, next: Next::Check, .. } = self.phase {
                self.phase = Phase::Checking;
            }
        }
    }

    /// One of its commands holds or waits for a lock.
    pub(super) fn uses_lock(&self, rules: &Rules) -> bool {
        let mut users = rules.locks.iter().flat_map(LockStatus::users);
        users.any(|user| user.session.as_deref() == Some(self.spec.name.as_str()))
    }

    /// Whether a change among the locks could move it on.
    pub fn minds_locks(&self) -> bool {
        let is_waiting =
            self.live.job.as_ref().is_some_and(|job| matches!(job.step, Step::WaitingFor(_)));
        is_waiting || self.has_gone_quiet() || self.kept_lock.is_some()
    }
}
