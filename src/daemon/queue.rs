//! The queue of sessions that wait to start.

use super::core::Core;
use crate::session::Session;
use crate::session::event::{Admission, Event};
use crate::session::view::State;

impl Core {
    pub fn serve_queues(&mut self) {
        for id in self.ids() {
            let Some(entry) = self.sessions.get(&id).filter(|entry| !entry.catching_up) else {
                continue;
            };
            match entry.session.state() {
                State::Queued => self.tell(id, Event::Admission(self.admission(&entry.session))),
                State::Landing => self.tell(id, Event::Reconsider),
                _ => {}
            }
        }
    }

    fn admission(&self, session: &Session) -> Admission {
        for &id in &session.spec.after {
            let Ok(earlier) = self.session(id) else {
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
            match self.session(on.id).ok().filter(|it| it.state() != State::Discarded) {
                Some(parent) if parent.has_worktree() => {}
                Some(_) => return Admission::Wait(format!("starts when {name} has started")),
                None => {
                    return Admission::Blocked(format!(
                        "it was to start on {name}, which was discarded; resuming starts it without"
                    ));
                }
            }
        }
        let limit = self.settings.config.max_running.get();
        let running =
            self.sessions.values().filter(|entry| entry.session.state().is_running()).count();
        if let Some(hold) = &self.settings.hold {
            Admission::Wait(hold.message().to_owned())
        } else if running >= limit || self.closing_down {
            Admission::Wait(format!("waits for a free place (max_running = {limit})"))
        } else {
            Admission::Start
        }
    }
}
