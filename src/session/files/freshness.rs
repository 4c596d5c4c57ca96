//! How current a session's snapshot is, and whether another is due.

/// Each reason to take a snapshot gets the next stamp. A snapshot covers the stamps before its start.
#[derive(Clone, Debug, PartialEq)]
pub struct Freshness {
    latest: u64,
    /// Decisions wait until a snapshot covers this.
    needed: u64,
    /// As `needed`, but no change is expected, so further gates need not wait for it.
    confirmation: u64,
    /// When files were last known to change.
    changed: u64,
    /// What the snapshot under way will cover.
    under_way: Option<u64>,
    covered: u64,
    /// The last snapshot may lack edits that the watcher has yet to report.
    is_provisional: bool,
}

/// Anything may have happened while no daemon watched.
impl Default for Freshness {
    fn default() -> Self {
        Self {
            latest: 1,
            needed: 1,
            confirmation: 0,
            changed: 1,
            under_way: None,
            covered: 0,
            is_provisional: false,
        }
    }
}

impl Freshness {
    pub fn on_changed(&mut self) {
        self.latest += 1;
        self.changed = self.latest;
    }

    /// Nothing is decided before a snapshot that starts after now.
    pub fn demand(&mut self) {
        self.latest += 1;
        self.needed = self.latest;
    }

    /// For the end of a gate, when the report of an edit may still be on its way.
    pub fn demand_confirmation(&mut self) {
        self.latest += 1;
        self.confirmation = self.latest;
    }

    pub fn begin_snapshot(&mut self) {
        self.under_way = Some(self.latest);
    }

    pub fn end_snapshot(&mut self, is_provisional: bool) {
        self.covered = self.under_way.take().unwrap_or(self.covered);
        self.is_provisional = is_provisional;
    }

    /// A stamp for [`Self::covers`] that stands for every change that is known by now.
    pub fn stamp(&self) -> u64 {
        self.latest
    }

    pub fn covers(&self, stamp: u64) -> bool {
        self.covered >= stamp
    }

    pub fn is_current(&self) -> bool {
        !self.is_demanded() && !self.is_provisional
    }

    pub fn is_demanded(&self) -> bool {
        !self.covers(self.needed.max(self.confirmation))
    }

    pub fn has_met_demand(&self) -> bool {
        self.covers(self.needed)
    }

    /// Files have changed since the last snapshot began.
    pub fn is_stale(&self) -> bool {
        !self.covers(self.changed)
    }

    pub fn is_provisional(&self) -> bool {
        self.is_provisional
    }

    pub fn is_under_way(&self) -> bool {
        self.under_way.is_some()
    }
}
