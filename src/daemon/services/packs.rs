//! Chooses the moments at which the packs of saved work are merged.

use std::time::Duration;

use anyhow::Result;

use crate::daemon::bus::Bus;
use crate::daemon::core::Core;
use crate::repo::packs;

/// Lets the checkpoint that comes with a new state be written first.
const PAUSE: Duration = Duration::from_secs(2);

pub enum Message {
    Merge,
    Merged(Result<()>),
}

#[derive(Default)]
pub struct Packs {
    /// A merge is scheduled or under way.
    is_due: bool,
}

impl Packs {
    pub fn merge_soon(&mut self, bus: &Bus) {
        if !std::mem::replace(&mut self.is_due, true) {
            bus.after(PAUSE, Message::Merge);
        }
    }

    pub fn handle(&mut self, core: &Core, bus: &Bus, message: Message) {
        match message {
            Message::Merge => {
                let project = core.project.clone();
                bus.spawn(move || packs::merge(&project), Message::Merged);
            }
            Message::Merged(merged) => {
                self.is_due = false;
                merged.unwrap_or_else(|error| tracing::warn!("cannot merge packs: {error:#}"));
            }
        }
    }
}
