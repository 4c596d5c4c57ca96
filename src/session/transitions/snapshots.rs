//! When a snapshot or a checkpoint is due, and what a new snapshot changes.

use super::gates;
use crate::config::{GateKind, When};
use crate::session::Session;
use crate::session::event::{Accuracy, Effect, GateRule, Rules, SnapshotResult};
use crate::session::phase::{Next, Phase};
use crate::session::view::Reason;

pub(super) fn snapshot_effect(session: &mut Session, rules: &Rules) -> Option<Effect> {
    let freshness = &session.files.freshness;
    let must_confirm = freshness.is_provisional() && may_decide(session, rules);
    let is_held = session.files.churn.held_until().is_some() && !freshness.is_demanded();
    let is_wanted = (!freshness.covers(freshness.stamp()) || must_confirm) && !is_held;
    let is_due = !freshness.is_under_way() && is_wanted;
    if !is_due || !session.has_worktree() || session.is_job_changing_files() || rules.closing_down {
        return None;
    }
    let accuracy = if freshness.is_demanded() && session.turns.awaits_files() {
        Accuracy::FullScan
    } else if freshness.is_demanded() || must_confirm || session.phase().approval().is_some() {
        Accuracy::Exact
    } else {
        Accuracy::Provisional
    };
    session.files.freshness.begin_snapshot();
    Some(Effect::Snapshot(accuracy))
}

/// Whether anything but scans and line counts may follow from the snapshot.
fn may_decide(session: &Session, rules: &Rules) -> bool {
    let runs_on_edits = |gate: &GateRule| gate.kind != GateKind::Scan && gate.when == When::Change;
    !session.phase().is_in_turn()
        || session.turns.is_checkpoint_due()
        || session.checks.is_requested()
        || rules.gates.iter().any(runs_on_edits)
}

pub(super) fn on_snapshot(session: &mut Session, result: SnapshotResult, rules: &Rules) {
    let Some(update) = session.files.on_snapshot(&result, session.has_worktree()) else { return };
    if update.has_changed && (update.is_unasked || session.phase().is_in_turn()) {
        session.files.let_settle(rules.clock);
    }
    let is_after_turn = update.is_unasked || !session.turns.is_checkpoint_due();
    if update.has_changed && is_after_turn && gates::counts_reruns(session) {
        session.checks.note_edit(result.edited.into_iter().map(|it| it.path).collect(), rules.now);
    }
    let has_news = match session.phase() {
        Phase::NeedsYou { reason: Reason::NoChanges, .. } => update.has_changed,
        Phase::NeedsYou { reason: Reason::Blocked, next: Next::Check, .. } => update.is_first,
        _ => false,
    };
    if has_news && session.files.snapshot().is_some() {
        session.lifecycle.enter(Phase::Checking);
    }
}

/// It uses the snapshot that the gates use, and nothing of theirs waits for it.
pub(super) fn checkpoint_effect(session: &mut Session, rules: &Rules) -> Option<Effect> {
    if !session.has_worktree() {
        session.turns.forget_unsaved();
    }
    if session.files.freshness.is_current() && !session.agent.is_stopping() {
        session.turns.on_current_snapshot(session.files.snapshot());
    }
    session.turns.effect(rules)
}
