//! Steps each session again at the time that it asks for, and at no other.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::task::AbortHandle;

use crate::daemon::bus::{Bus, Message};
use crate::daemon::core::Core;
use crate::session::Session;
use crate::session::event::Event;

#[derive(Default)]
pub struct Alarms(BTreeMap<u64, (Duration, AbortHandle)>);

impl Alarms {
    pub fn follow(&mut self, core: &Core, bus: &Bus, id: u64) {
        let due = core.open_session(id).and_then(Session::next_alarm);
        if self.0.get(&id).map(|(due, _)| *due) == due {
            return;
        }
        self.forget(id);
        if let Some(due) = due {
            let ring = Message::Session(id, Event::Reconsider);
            self.0.insert(id, (due, bus.after(due.saturating_sub(core.clock()), ring)));
        }
    }

    pub fn forget(&mut self, id: u64) {
        self.0.remove(&id).inspect(|(_, timer)| timer.abort());
    }
}
