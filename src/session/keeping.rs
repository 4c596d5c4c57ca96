//! How long a finished session can be brought back.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Session;

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(14 * 24);
/// Begins the note of a landed session whose removal failed.
pub(super) const WORKTREE_IS_LEFT: &str = "The worktree is left";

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
}

impl Session {
    pub fn is_freed(&self) -> bool {
        matches!(self.keeping, Retention::Freeing | Retention::Freed)
    }

    pub fn require_kept(&self) -> Result<(), String> {
        let gone = "finished, and what was kept of it has been freed, after 14 days or by \
                    `spinney clean`. It cannot be brought back; `git revert` takes back a landing";
        if self.is_freed() { Err(self.refusal(gone)) } else { Ok(()) }
    }

    /// Why nothing of it may be freed, whoever asks.
    pub fn objection_to_freeing(&self) -> Option<&'static str> {
        if !self.is_closed() {
            return Some("it has not finished");
        }
        let is_left = self.notes.iter().any(|note| note.starts_with(WORKTREE_IS_LEFT));
        is_left.then_some("its worktree could not be removed")
    }
}
