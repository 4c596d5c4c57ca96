//! A gate that waits for a resource that the session's own agent holds, as with `npm test --watch`,
//! would wait for ever.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::alarm::Alarm;

/// A command that the agent left behind gets this long to finish before anyone is told.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct OwnLock {
    /// The resource that the agent has been found to keep from its own gates.
    kept_lock: Option<String>,
    #[serde(skip)]
    pub alarm: Alarm,
}

impl OwnLock {
    pub fn follow(&mut self, is_in_the_way: bool, now: Duration) {
        self.alarm.keep_while(is_in_the_way, now, GRACE_PERIOD);
    }

    /// Says whether this is the first report since a lock was last freed.
    pub fn report(&mut self, resource: &str) -> bool {
        self.kept_lock.replace(resource.into()).is_none()
    }

    pub fn reported(&self) -> Option<&str> {
        self.kept_lock.as_deref()
    }

    pub fn on_freed(&mut self) {
        self.kept_lock = None;
    }
}
