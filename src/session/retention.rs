//! How long a finished session can be brought back.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(14 * 24);

/// The state of what `restore` and `undo` need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Retention {
    /// It is unfinished, or finished under a version that set no date.
    #[default]
    Undated,
    Until(Timestamp),
    /// Stored before the first file is deleted, so nothing is ever restored from a part.
    Freeing,
    Freed,
}

impl Retention {
    pub fn starting(now: Timestamp) -> Self {
        Self::Until(now.checked_add(KEPT_FOR).unwrap_or(Timestamp::MAX))
    }

    pub fn is_freed(self) -> bool {
        matches!(self, Self::Freeing | Self::Freed)
    }
}
