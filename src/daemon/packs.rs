//! Chooses the moments at which the packs of saved work are merged.

use std::time::Duration;

use super::core::Core;
use crate::worktree::packs;

/// Lets the checkpoint that comes with a new state be written first.
const PAUSE: Duration = Duration::from_secs(2);

impl Core {
    pub fn merge_packs_soon(&mut self) {
        if !std::mem::replace(&mut self.merges_packs, true) {
            self.after(PAUSE, Self::merge_packs);
        }
    }

    fn merge_packs(&mut self) {
        let project = self.project.clone();
        self.in_background(
            move || packs::merge(&project),
            |core, merged| {
                core.merges_packs = false;
                merged.unwrap_or_else(|error| tracing::warn!("cannot merge packs: {error:#}"));
            },
        );
    }
}
