//! Which items of the inbox the user has answered, dismissed or snoozed.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::daemon::bus::Bus;
use crate::daemon::core::Core;
use crate::project::{Record, SessionDir};
use crate::session::inbox::Item;

/// The daemon's clock stands still while the machine sleeps, so a snooze is looked at this often.
const SNOOZE_CHECK: Duration = Duration::from_secs(60);

/// A snooze may be over.
pub struct Message(u64);

/// The last item of a session that was dismissed or snoozed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hidden {
    pub item: String,
    pub until: Option<Timestamp>,
}

impl Record for Hidden {
    const FILE: fn(&SessionDir) -> std::path::PathBuf = SessionDir::hidden_item;
}

#[derive(Default)]
pub struct Inbox {
    hidden: HashMap<u64, Hidden>,
    /// The items whose answers are being carried out.
    answering: HashSet<String>,
}

impl Inbox {
    pub fn recover(&mut self, core: &Core, bus: &Bus, id: u64) {
        match core.project.session_dir(id).read() {
            Ok(hidden) => hidden.into_iter().for_each(|hidden| self.hide(bus, id, hidden)),
            Err(error) => tracing::warn!("{error:#}"),
        }
    }

    pub fn hide(&mut self, bus: &Bus, id: u64, hidden: Hidden) {
        self.hidden.insert(id, hidden);
        self.handle(bus, Message(id));
    }

    /// `dismissed` or `snoozed`, if it is either.
    pub fn why_hidden(&self, item: &Item) -> Option<&'static str> {
        let hidden = self.hidden.get(&item.session_id).filter(|hidden| hidden.item == item.id)?;
        match hidden.until {
            Some(until) => (Timestamp::now() < until).then_some("snoozed"),
            None => Some("dismissed"),
        }
    }

    pub fn is_being_answered(&self, item: &Item) -> bool {
        self.answering.contains(&item.id)
    }

    pub fn begin_answer(&mut self, item: &Item) {
        self.answering.insert(item.id.clone());
    }

    pub fn end_answer(&mut self, item: &Item) {
        self.answering.remove(&item.id);
    }

    /// Every message has the overview made anew, which is all that the end of a snooze needs.
    pub fn handle(&self, bus: &Bus, Message(id): Message) {
        let until = self.hidden.get(&id).and_then(|hidden| hidden.until);
        let left = until.and_then(|it| it.duration_since(Timestamp::now()).try_into().ok());
        if let Some(left) = left {
            bus.after(SNOOZE_CHECK.min(left), Message(id));
        }
    }

    pub fn forget(&mut self, id: u64) {
        self.hidden.remove(&id);
    }
}
