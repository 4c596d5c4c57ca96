//! Snapshots: when one is due, and what a new one changes.

use super::Session;
use super::event::{Effect, GateRule, Rules, SnapshotResult};
use super::phase::{Next, Phase};
use super::view::Reason;
use crate::config::{GateKind, When};
use crate::git::TreeId;

/// How current the snapshot is. Each reason to look takes the next stamp.
#[derive(Clone, Debug, PartialEq)]
pub struct Sight {
    latest: u64,
    /// Decisions wait until a snapshot with this stamp has come.
    needed: u64,
    /// As `needed`, but no change is expected, so further gates need not wait for it.
    confirmation: u64,
    /// Files are known to have changed since any snapshot with a lower stamp.
    touched: u64,
    looking: Option<u64>,
    seen: u64,
    /// The last snapshot rests on the watcher's word, so nothing is decided by it.
    is_quick: bool,
    pub error: Option<String>,
}

/// Anything may have happened while no daemon watched.
impl Default for Sight {
    fn default() -> Self {
        Self {
            latest: 1,
            needed: 1,
            confirmation: 0,
            touched: 1,
            looking: None,
            seen: 0,
            is_quick: false,
            error: None,
        }
    }
}

impl Sight {
    pub fn touch(&mut self) {
        self.latest += 1;
        self.touched = self.latest;
    }

    pub fn demand(&mut self) {
        self.latest += 1;
        self.needed = self.latest;
    }

    /// The watcher may have missed an edit while a gate ran.
    pub fn demand_confirmation(&mut self) {
        self.latest += 1;
        self.confirmation = self.latest;
    }

    pub fn is_current(&self) -> bool {
        !self.needs_full_snapshot() && !self.is_quick
    }

    fn needs_full_snapshot(&self) -> bool {
        self.seen < self.needed.max(self.confirmation)
    }

    pub fn has_met_demand(&self) -> bool {
        self.seen >= self.needed
    }

    /// Files have changed, and nobody has looked yet.
    pub fn is_in_doubt(&self) -> bool {
        self.seen < self.touched
    }

    pub fn is_looking(&self) -> bool {
        self.looking.is_some()
    }
}

impl Session {
    /// A mark for [`Self::has_seen`]: every change that is known by now.
    pub fn sight_mark(&self) -> u64 {
        self.live.sight.latest
    }

    pub fn has_seen(&self, mark: u64) -> bool {
        // In a turn the files may never hold still for long enough to be scanned.
        let is_final = !self.checks.is_scanning() && !self.live.sight.is_quick;
        (self.live.sight.seen >= mark && (is_final || self.phase.is_in_turn()))
            || !self.has_worktree()
            || self.is_rewriting_files()
    }

    pub(super) fn tree(&self) -> Option<&TreeId> {
        self.snapshot.as_ref().map(|snapshot| &snapshot.tree)
    }

    pub(super) fn snapshot_effect(&mut self, rules: &Rules) -> Option<Effect> {
        let sight = &self.live.sight;
        let must_confirm = sight.is_quick && self.may_decide(rules);
        let is_held = self.live.churn.held_until().is_some() && !sight.needs_full_snapshot();
        let is_wanted = (sight.seen < sight.latest || must_confirm) && !is_held;
        let is_due = sight.looking.is_none() && is_wanted;
        if !is_due || !self.has_worktree() || self.is_rewriting_files() || rules.closing_down {
            return None;
        }
        let may_be_quick = !sight.needs_full_snapshot()
            && !must_confirm
            && !matches!(self.phase, Phase::Landing(_));
        let quick_from = self.snapshot.clone().filter(|_| may_be_quick);
        self.live.sight.looking = Some(self.live.sight.latest);
        Some(Effect::Snapshot { quick_from })
    }

    /// Whether anything but scans and line counts may follow from the snapshot.
    fn may_decide(&self, rules: &Rules) -> bool {
        let runs_on_edits =
            |gate: &GateRule| gate.kind != GateKind::Scan && gate.when == When::Change;
        !self.phase.is_in_turn()
            || self.is_checkpoint_due()
            || self.checks.is_requested()
            || rules.gates.iter().any(runs_on_edits)
    }

    pub(super) fn see(&mut self, sighting: SnapshotResult, rules: &Rules) {
        let SnapshotResult { snapshot, edited, is_quick } = sighting;
        self.live.churn.on_snapshot(&edited);
        let sight = &mut self.live.sight;
        // The snapshot that a turn's end asks for is expected to differ. A later one is not.
        let is_late = sight.has_met_demand();
        sight.seen = sight.looking.take().unwrap_or(sight.seen);
        sight.is_quick = is_quick;
        let had_failed = std::mem::replace(&mut sight.error, snapshot.clone().err()).is_some();
        if !self.has_worktree() {
            return;
        }
        let before = std::mem::replace(&mut self.snapshot, snapshot.ok());
        if before != self.snapshot && (is_late || self.phase.is_in_turn()) {
            self.let_files_settle(rules);
        }
        let is_after_turn = self.counts_reruns() && (is_late || !self.is_checkpoint_due());
        if before != self.snapshot && is_after_turn {
            self.checks.note_edit(edited.into_iter().map(|it| it.path).collect(), rules.now);
        }
        let could_not_see = had_failed || before.is_none();
        let has_news = match self.phase {
            Phase::NeedsYou { reason: Reason::NoChanges, .. } => before != self.snapshot,
            Phase::NeedsYou { reason: Reason::Blocked, next: Next::Check, .. } => could_not_see,
            _ => false,
        };
        if has_news && self.snapshot.is_some() {
            self.phase = Phase::Checking;
        }
    }
}
