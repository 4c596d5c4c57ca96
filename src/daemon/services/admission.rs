//! Moves on the sessions that wait for others: to start, for their parent, or to land.

use crate::daemon::bus::Bus;
use crate::daemon::core::Core;
use crate::session::Session;
use crate::session::event::{Admission, Event};
use crate::session::view::State;

/// A queued session. Each is judged after the one before it has had its answer.
pub struct Message(u64);

pub fn review_all(core: &Core, bus: &mut Bus) {
    // A parent has a lower id, so news passes down a whole stack.
    for id in core.caught_up(|it| it.spec.on.is_some() || it.state() == State::Landing) {
        bus.tell(id, Event::Reconsider);
    }
    core.caught_up(|it| it.state() == State::Queued)
        .into_iter()
        .for_each(|id| bus.then(Message(id)));
}

pub fn handle(core: &Core, bus: &mut Bus, Message(id): Message) {
    if let Some(session) = core.open_session(id) {
        bus.tell(id, Event::Admission(admission(core, session)));
    }
}

fn admission(core: &Core, session: &Session) -> Admission {
    for &id in &session.spec.after {
        let Ok(earlier) = core.session(id) else {
            return Admission::Blocked(
                "it was to start after a session whose record is lost; resuming starts it anyway"
                    .into(),
            );
        };
        let name = &earlier.spec.name;
        match earlier.state() {
            State::Landed => {}
            State::Discarded => {
                return Admission::Blocked(format!(
                    "it was to start after {name}, which was discarded; resuming starts it anyway"
                ));
            }
            _ => return Admission::Wait(format!("starts when {name} has landed")),
        }
    }
    if let Some(on) = &session.spec.on {
        let name = &on.name;
        match core.session(on.id).ok().filter(|it| it.state() != State::Discarded) {
            Some(parent) if parent.has_worktree() => {}
            Some(_) => return Admission::Wait(format!("starts when {name} has started")),
            None => {
                return Admission::Blocked(format!(
                    "it was to start on {name}, which was discarded; resuming starts it without"
                ));
            }
        }
    }
    let limit = core.settings.config.max_running.get();
    let running = core.open_sessions().filter(|session| session.state().is_running()).count();
    if let Some(hold) = &core.settings.hold {
        Admission::Wait(hold.message().to_owned())
    } else if running >= limit || core.closing_down {
        Admission::Wait(format!("waits for a free place (max_running = {limit})"))
    } else {
        Admission::Start
    }
}
