//! What follows when a gate waits for a resource that the session's own agent holds.

use super::turn;
use crate::lock::status::{LockStatus, LockUser};
use crate::session::Session;
use crate::session::event::Rules;
use crate::session::phase::{Next, Phase};
use crate::session::view::Reason;

/// The agent's command that keeps others from `resource`, if nothing else holds it.
fn own_holder<'a>(session: &Session, resource: &str, rules: &Rules<'a>) -> Option<&'a LockUser> {
    let holders = &rules.locks.iter().find(|lock| lock.resource == resource)?.holders;
    let run = Some(session.agent.marker()?.as_str());
    holders.first().filter(|_| holders.iter().all(|holder| holder.run.as_deref() == run))
}

/// The resource that a gate waits for, and the agent's command that holds it.
pub(super) fn own_obstacle<'a>(session: &Session, rules: &Rules<'a>) -> Option<(String, &'a str)> {
    let resource = session.job.as_ref().filter(|job| !job.cancelled)?.awaited_resource()?;
    Some((resource.into(), &own_holder(session, resource, rules)?.command))
}

/// The agent is told once; after that it is for the user.
pub(super) fn give_up_on_own_lock(session: &mut Session, rules: &Rules) {
    let Some((resource, command)) = own_obstacle(session, rules) else { return };
    session.checks.end_request();
    if *session.phase() != Phase::Checking {
        return;
    }
    if session.own_lock.report(&resource) && !session.checks.is_for_user() {
        turn::post(
            session,
            format!(
                "Your command `{command}` is still running and holds the shared resource `{resource}`, so the \
             checks cannot run and other agents are kept waiting. Let it finish or stop it, then end your turn."
            ),
        );
    } else {
        let detail = format!(
            "the agent's `{command}` holds {resource}, which a gate needs; `spinney locks end {resource}` ends it"
        );
        session.lifecycle.enter(Phase::needs_you(Reason::Blocked, detail, Next::Check));
    }
}

pub(super) fn notice_freed_lock(session: &mut Session, rules: &Rules) {
    if session.own_lock.reported().is_some_and(|it| own_holder(session, it, rules).is_none()) {
        session.own_lock.on_freed();
        if let Phase::NeedsYou { reason: Reason::Blocked, next: Next::Check, .. } = session.phase()
        {
            session.lifecycle.enter(Phase::Checking);
        }
    }
}

/// One of its commands holds or waits for a lock.
pub(super) fn uses_lock(session: &Session, rules: &Rules) -> bool {
    let mut users = rules.locks.iter().flat_map(LockStatus::users);
    users.any(|user| user.session.as_deref() == Some(session.spec.name.as_str()))
}
