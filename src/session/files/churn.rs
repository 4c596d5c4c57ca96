//! Slows snapshots down for files that keep changing, since git stores every version of them.
//!
//! It holds back only the snapshots that the watcher asks for. One that a decision needs is always
//! taken, and until the next one no result counts as current.

use std::collections::HashMap;
use std::time::Duration;

use crate::session::event::Edited;

/// Each time that rewritten files add up to this, they must be still four times as long.
const ALLOWANCE: u64 = 32 << 20;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// What a version takes beside its content: whole blocks for it and for the folders above it.
const OVERHEAD: u64 = 16 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Churn {
    /// By path, the bytes stored since its first version.
    stored: HashMap<String, u64>,
    total: u64,
    /// No snapshot is taken unasked before then.
    held_until: Option<Duration>,
}

impl Churn {
    pub fn reset(&mut self) {
        *self = Self::default();
    }

    pub fn on_snapshot(&mut self, edited: &[Edited]) {
        for Edited { path, bytes } in edited {
            match self.stored.get_mut(path) {
                Some(stored) => {
                    *stored += bytes + OVERHEAD;
                    self.total += bytes + OVERHEAD;
                }
                None => _ = self.stored.insert(path.clone(), 0),
            }
        }
    }

    pub fn on_changed(&mut self, now: Duration) {
        let level = u32::try_from(self.total / ALLOWANCE).unwrap_or(u32::MAX);
        let pause = level.checked_sub(1).map(|it| FIRST_PAUSE * 4_u32.pow(it.min(8)));
        self.held_until = pause.map(|pause| now + pause);
    }

    pub fn on_clock(&mut self, now: Duration) {
        self.held_until.take_if(|until| *until <= now);
    }

    pub fn held_until(&self) -> Option<Duration> {
        self.held_until
    }

    /// The file that costs most, while snapshots are held back.
    pub fn culprit(&self) -> Option<&str> {
        let most = self.held_until.and_then(|_| self.stored.iter().max_by_key(|(_, it)| **it));
        most.map(|(path, _)| path.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes stored in a night for a file of this size that is written at this interval.
    fn stored_overnight(bytes: u64, interval: Duration) -> u64 {
        let (mut churn, mut now, mut stored) = (Churn::default(), Duration::ZERO, 0);
        while now < Duration::from_secs(12 * 3600) {
            churn.on_changed(now);
            now += interval;
            churn.on_clock(now);
            if churn.held_until().is_none() {
                churn.on_snapshot(&[Edited { path: "dev.db".into(), bytes }]);
                stored += bytes + OVERHEAD;
            }
        }
        stored
    }

    #[test]
    fn a_night_of_writes_stores_little_at_any_size_and_rate() {
        for bytes in [10, 1 << 20, 20 << 20] {
            for millis in [100, 3_000, 60_000, 600_000] {
                let stored = stored_overnight(bytes, Duration::from_millis(millis));
                assert!(stored < 8 * ALLOWANCE, "{stored} for {bytes} bytes every {millis} ms");
            }
        }
    }
}
