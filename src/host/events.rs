//! The events that no daemon has stored yet.

use std::collections::{HashSet, VecDeque};
use std::mem::discriminant;

use crate::session::host_event::{HostEvent, Numbered};

/// Past this many events, those that later ones replace are dropped.
const LONGEST: usize = 1024;
/// How many of the newest events are then kept as they are, and how many older ones at most.
const KEPT: usize = LONGEST / 4;

#[derive(Default)]
pub struct Events {
    backlog: VecDeque<Numbered>,
    last: u64,
    /// When the host last woke, which is before whatever it has typed since.
    pub moment: u64,
}

impl Events {
    pub fn last(&self) -> u64 {
        self.last
    }

    pub fn is_empty(&self) -> bool {
        self.backlog.is_empty()
    }

    pub fn push(&mut self, event: HostEvent) {
        self.last += 1;
        self.backlog.push_back(Numbered { number: self.last, moment: self.moment, event });
        if self.last.is_multiple_of(KEPT as u64) && self.backlog.len() > LONGEST {
            self.compact();
        }
    }

    pub fn acknowledge(&mut self, number: u64) {
        self.backlog.retain(|event| event.number > number);
    }

    pub fn after(&self, number: u64) -> impl Iterator<Item = &Numbered> {
        self.backlog.range(self.backlog.partition_point(|event| event.number <= number)..)
    }

    /// Drops older events that a later one of the same kind, or status record, replaces.
    fn compact(&mut self) {
        let mut seen = HashSet::new();
        let mut kept = VecDeque::new();
        for numbered in self.backlog.iter().rev() {
            let record = match &numbered.event {
                HostEvent::Status(body) => body.split(':').find(|pair| pair.starts_with("id=")),
                _ => None,
            };
            let has_room = record.is_none() || seen.len() < KEPT;
            let is_newest = has_room && seen.insert((discriminant(&numbered.event), record));
            let is_receipt = matches!(numbered.event, HostEvent::Delivered { .. });
            if is_newest || is_receipt || kept.len() < KEPT {
                kept.push_front(numbered.clone());
            }
        }
        self.backlog = kept;
    }
}
