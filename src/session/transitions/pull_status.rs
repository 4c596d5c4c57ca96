//! What GitHub's word on a pull request leads to: gates, a fix round, the user, or the end.

use super::{sync, verdict};
use crate::session::Session;
use crate::session::event::Rules;
use crate::session::phase::{Next, Phase, PullStage};
use crate::session::pull::{PullStatus, Pushed};
use crate::session::pull_request::{Behind, Ending, Handover};
use crate::session::view::Reason;

pub(super) fn pushed_head(session: &Session) -> Option<&Pushed> {
    session.pull_request.as_ref().filter(|it| !it.is_closed()).map(|it| it.head())
}

pub(super) fn on_pull_status(session: &mut Session, answer: Result<PullStatus, String>) {
    let is_outdated = session.pull_request.as_mut().is_some_and(|it| it.on_status(answer));
    if is_outdated && matches!(*session.phase(), Phase::NeedsYou { next: Next::Check, .. }) {
        verdict::check_for_user(session);
    }
}

pub(super) fn failing_required_checks(session: &Session) -> Vec<String> {
    let failing =
        session.pull_request.iter().flat_map(|it| it.failing_checks(session.files.tree()));
    failing.filter(|it| it.required).map(|it| it.name.clone()).collect()
}

pub(super) fn hand_pull_to_user(session: &mut Session, reason: Reason, detail: String) {
    let tree = session.files.tree().cloned();
    session.pull_request.iter_mut().for_each(|it| it.hand_to_user(tree.clone()));
    session.lifecycle.enter(Phase::needs_you(reason, detail, Next::Check));
}

pub(super) fn judge_pull(session: &mut Session, rules: &Rules) {
    let is_free = matches!(
        *session.phase(),
        Phase::Ready
            | Phase::Checking
            | Phase::Paused(Next::Turn | Next::Check)
            | Phase::NeedsYou { next: Next::Turn | Next::Check | Next::TurnOrCheck, .. }
            | Phase::Pull(PullStage::Open)
    );
    let is_seen = session.files.freshness.is_current() && !session.files.freshness.is_stale();
    if !(is_free && is_seen) || session.is_job_changing_files() {
        return;
    }
    let tree = session.files.tree().cloned();
    let Some(pull) = &mut session.pull_request else { return };
    let is_as_pushed = tree.as_ref() == Some(&pull.head().tree);
    match tree.as_ref().and_then(|tree| Some((pull.ending(tree)?, tree.clone()))) {
        Some((Ending::Merged { head, commit }, tree)) => {
            return session.lifecycle.enter(Phase::Pull(PullStage::Merged { tree, head, commit }));
        }
        Some((Ending::Closed, _)) => {
            let detail = format!(
                "#{} was closed without a merge. The work is safe: reopen it, approve again \
                 for a new pull request, or discard the session",
                pull.reference().number
            );
            return hand_pull_to_user(session, Reason::Blocked, detail);
        }
        Some((Ending::Known, _)) => return,
        None => {}
    }
    match *session.lifecycle.phase() {
        Phase::Pull(_) if !is_as_pushed => {
            verdict::check_for_user(session);
            return verdict::judge(session, rules);
        }
        Phase::Ready if is_as_pushed && pull.is_approved() => {
            session.lifecycle.enter(Phase::Pull(PullStage::Open))
        }
        Phase::Ready | Phase::Pull(_) => {}
        _ => return,
    }
    if catch_up(session, rules) {
        return;
    }
    let pull = session.pull_request.as_mut();
    match pull.and_then(|it| it.hand_over_news(tree.as_ref(), rules.max_fix_rounds)) {
        Some(Handover::Agent { message }) => verdict::send_back(session, message),
        Some(Handover::User { reason, detail }) => hand_pull_to_user(session, reason, detail),
        None => {}
    }
}

/// Begins to merge what others pushed, or a base that conflicts, into an open pull request.
fn catch_up(session: &mut Session, rules: &Rules) -> bool {
    let is_open = *session.phase() == Phase::Pull(PullStage::Open) && rules.hold.is_none();
    let Some(pull) = session.pull_request.as_mut().filter(|_| is_open) else { return false };
    match pull.take_behind() {
        Some(Behind::Branch) => {
            session
                .lifecycle
                .enter(Phase::Pull(PullStage::Following { tree: pull.head().tree.clone() }));
            true
        }
        Some(Behind::Base) => sync::sync(session, false, rules).is_ok(),
        None => false,
    }
}
