//! What the results lead to: `ready`, another fix round, the user, or the next stage of landing.

use super::{gates, landing, plan, turn};
use crate::session::Session;
use crate::session::checks::Handover;
use crate::session::event::Rules;
use crate::session::phase::{Next, Phase};
use crate::session::view::Reason;
use crate::text::listed;

pub(super) fn begin_check(session: &mut Session) {
    session.lifecycle.enter(Phase::Checking);
    session.checks.set_for_user(false);
    session.checks.reset_reruns();
    session.files.stop_settling();
    session.files.freshness.demand();
}

pub(super) fn check_for_user(session: &mut Session) {
    session.lifecycle.enter(Phase::Checking);
    session.checks.set_for_user(true);
}

/// The names of the required gates that have not passed on the current tree.
pub(super) fn unpassed(session: &Session, rules: &Rules) -> Vec<String> {
    session
        .checks
        .unpassed(&gates::current(session, rules))
        .iter()
        .map(|gate| gate.name.clone())
        .collect()
}

/// Moves on from `checking`, `ready` or a stage of landing as far as the results allow.
pub(super) fn judge(session: &mut Session, rules: &Rules) {
    if session.is_planning() {
        return plan::judge_plan(session);
    }
    if *session.phase() == Phase::Answered && session.files.has_changes() {
        session.lifecycle.enter(Phase::Checking);
    }
    // Taking `ready` away needs no current snapshot; only giving it does.
    let has_changes = session.files.has_changes();
    let has_passed = has_changes && unpassed(session, rules).is_empty();
    let was_mended = has_passed
        && !session.pull_request.as_ref().is_some_and(|it| it.holds(session.files.tree()))
        && matches!(session.phase().reason(), Some(Reason::GatesFailed | Reason::NeedsHuman));
    if (*session.phase() == Phase::Ready && !has_passed) || was_mended {
        check_for_user(session);
    }
    landing::review_stage(session, rules);
    let is_held = session.files.churn.held_until().is_some();
    if is_held && matches!(*session.phase(), Phase::Checking | Phase::Ready) {
        let detail = changing_files_detail(session);
        session.lifecycle.enter(Phase::needs_you(Reason::FilesChanging, detail, Next::Check));
    }
    if !session.files.freshness.is_current() || session.is_job_changing_files() {
        return;
    }
    landing::judge_landing(session, rules);
    follow_request(session, rules);
    let may_go_on = !is_held && !is_settling(session) && !session.checks.reruns().are_used_up();
    if session.phase().reason() == Some(Reason::FilesChanging) && may_go_on {
        session.lifecycle.enter(Phase::Checking);
    }
    if !matches!(*session.phase(), Phase::Checking | Phase::Ready) {
        return;
    }
    if session.files.snapshot().is_none() {
        let why = session.files.error().unwrap_or_default().to_owned();
        session.lifecycle.enter(Phase::needs_you(Reason::Blocked, why, Next::Check));
    } else if session.is_only_asking() {
        session.lifecycle.enter(Phase::Answered);
    } else if !has_changes {
        let detail = "the turn ended without changing any file";
        session.lifecycle.enter(Phase::needs_you(Reason::NoChanges, detail, Next::Turn));
    } else if session.job.is_none()
        && ((is_settling(session) && session.files.has_settled_too_slowly(rules.clock))
            || gates::is_out_of_reruns(session, rules))
    {
        let detail = changing_files_detail(session);
        session.lifecycle.enter(Phase::needs_you(Reason::FilesChanging, detail, Next::Check));
    } else if !is_check_complete(session, rules) || is_settling(session) {
        session.lifecycle.enter(Phase::Checking);
    } else if unpassed(session, rules).is_empty() {
        session.lifecycle.enter(Phase::Ready);
        // Whatever kept it from landing has been worked on since.
        if session.checks.fix_rounds() > 0 || session.landing.conflict.is_some() {
            (session.landing.failure, session.landing.conflict) = (None, None);
        }
        session.checks.reset_fix_rounds();
    } else {
        match session.checks.hand_over(
            &gates::current(session, rules),
            &session.spec.base_name(),
            rules,
        ) {
            Handover::Agent { message } => send_back(session, message),
            Handover::User { reason, detail } => {
                session.lifecycle.enter(Phase::needs_you(reason, detail, Next::Check))
            }
        }
    }
}

/// A check that was asked for takes the first current snapshot, and ends with its last gate.
fn follow_request(session: &mut Session, rules: &Rules) {
    session.checks.fix_request_to(session.files.snapshot());
    let is_outdated = session.checks.requested_snapshot() != session.files.snapshot();
    if session.checks.is_requested()
        && have_gates_ended(session, rules)
        && (is_outdated || session.checks.has_inspected(&gates::current(session, rules), rules))
    {
        session.checks.end_request();
    }
}

fn have_gates_ended(session: &Session, rules: &Rules) -> bool {
    session.job.is_none()
        && session.checks.due(&gates::to_check(session, rules)).is_empty()
        && gates::gate_to_try_on_base(session, rules).is_none()
}

pub(super) fn is_check_complete(session: &Session, rules: &Rules) -> bool {
    !session.checks.is_requested()
        && have_gates_ended(session, rules)
        && session.checks.has_inspected(&gates::current(session, rules), rules)
}

pub(in crate::session) fn changing_files_detail(session: &Session) -> String {
    let paths = match session.checks.reruns().paths() {
        [] => String::new(),
        paths => format!(" ({})", listed(paths)),
    };
    format!(
        "files keep changing after the turn{paths}, so the gates have stopped. If a program \
         writes them, end it or add them to .gitignore. `spinney check {}` runs the gates again",
        session.spec.name
    )
}

/// Files have changed since the turn, and must be still for a while before gates run.
pub(in crate::session) fn is_settling(session: &Session) -> bool {
    session.files.is_settling() && !session.checks.is_requested()
}

/// Starts a fix round.
pub(super) fn send_back(session: &mut Session, message: String) {
    let failure = session.landing.failure.take();
    session.checks.begin_fix_round();
    turn::post(session, message);
    session.landing.failure = failure;
}
