//! A time at which a state machine wants to be stepped again.

use std::time::Duration;

/// On the daemon's own clock, which neither jumps nor runs while the machine sleeps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Alarm(Option<Duration>);

impl Alarm {
    pub fn at(time: Duration) -> Self {
        Self(Some(time))
    }

    pub fn time(self) -> Option<Duration> {
        self.0
    }

    pub fn is_set(self) -> bool {
        self.0.is_some()
    }

    /// Clears it if its time has come, and says whether it has.
    pub fn take_due(&mut self, now: Duration) -> bool {
        self.0.take_if(|due| *due <= now).is_some()
    }

    /// Sets it for `delay` after the first call at which it `applies`, and clears it otherwise.
    pub fn keep_while(&mut self, applies: bool, now: Duration, delay: Duration) {
        self.0 = applies.then(|| self.0.unwrap_or(now.saturating_add(delay)));
    }
}
