//! How turns begin and end, from what the agent reports.

use super::verdict;
use crate::session::agent::{AfterTurn, Context, Report};
use crate::session::event::{AgentEvent, Effect, Rules};
use crate::session::phase::{Next, Phase};
use crate::session::view::Reason;
use crate::session::{AgentText, Session};

pub(super) fn on_agent_event(session: &mut Session, event: AgentEvent, rules: &Rules) {
    let (is_followed, is_planning) = (follows_agent(session), session.is_planning());
    let context = Context { phase: session.lifecycle.phase(), is_followed, is_planning, rules };
    for report in session.agent.on_event(event, context) {
        on_report(session, report, rules);
    }
}

pub(super) fn on_report(session: &mut Session, report: Report, rules: &Rules) {
    match report {
        Report::TurnBegan => begin_turn(session),
        Report::TurnGoesOn => session.lifecycle.enter(Phase::Working),
        Report::TurnEnded(after) => {
            close_turn(session);
            match after {
                AfterTurn::NextMessage => session.lifecycle.enter(Phase::Working),
                AfterTurn::Question(question) => {
                    session.lifecycle.enter(Phase::needs_you(Reason::Blocked, question, Next::Turn))
                }
                AfterTurn::Check => verdict::begin_check(session),
            }
        }
        Report::NeedsUser { reason, detail, next } => {
            session.lifecycle.enter(Phase::needs_you(reason, detail, next))
        }
        Report::Stalled => {
            let limit = humantime::format_duration(rules.turn_timeout);
            let detail =
                format!("the turn ran past {limit} and was interrupted; resuming continues it");
            session.lifecycle.enter(Phase::needs_you(Reason::Stalled, detail, Next::Turn));
            session.lifecycle.is_stop_requested = true;
        }
        Report::Lost => session.lifecycle.enter(Phase::Paused(Next::Turn)),
        Report::UserSteppedIn => on_user_stepped_in(session),
        Report::Summary(text) => {
            session.turns.label(&text, session.phase().is_in_turn());
            session.turns.summaries.set(&text);
            take_plan(session, text, false);
        }
        Report::Plan(text) => take_plan(session, text, true),
        // Also after a turn: the revision keeps the user from approving what they have not seen.
        Report::Draft(..) | Report::Lesson(..) if !session.phase().takes_texts() => {}
        Report::Draft(kind, text) => session.review.propose(kind, &text, &session.spec),
        Report::Lesson(role, text) => session.review.add_lesson(role, &text),
    }
}

/// `is_reported` is false for the last message of a turn, which stands in for a plan.
fn take_plan(session: &mut Session, text: String, is_reported: bool) {
    let has_changed = session.plan.as_mut().is_some_and(|plan| plan.propose(text, is_reported));
    session.review.revision += u64::from(has_changed);
}

/// Whether what the agent does can change the phase.
pub(super) fn follows_agent(session: &Session) -> bool {
    session.files.is_prepared()
        && matches!(
            session.phase(),
            Phase::Working
                | Phase::Checking
                | Phase::Ready
                | Phase::Answered
                | Phase::NeedsYou { .. }
        )
}

/// Queues a message. Unless the session is yet to start or a dialog is open, its turn begins.
pub(super) fn post(session: &mut Session, text: impl Into<AgentText>) {
    session.agent.post(text.into());
    if session.has_worktree() && !session.phase().is_in_turn() {
        begin_turn(session);
    }
}

pub(super) fn begin_turn(session: &mut Session) {
    session.lifecycle.enter(Phase::Working);
    session.lifecycle.is_stop_requested = false;
    session.checks.end_request();
    session.checks.reset_reruns();
    session.landing.failure = None;
}

/// The agent's failures are counted afresh from here.
pub(super) fn on_user_stepped_in(session: &mut Session) {
    session.checks.reset_fix_rounds();
    session.agent.on_user_stepped_in();
    session.pull_request.iter_mut().for_each(|it| it.hand_back());
}

/// Opens or closes the record of a turn, as the phase calls for.
pub(super) fn follow_turn(session: &mut Session) {
    if !session.phase().is_in_turn() {
        close_turn(session);
    } else if session.turns.open(session.files.snapshot()) {
        session.files.churn.reset();
    }
}

fn close_turn(session: &mut Session) {
    if session.turns.close(&session.spec.title) {
        session.files.churn.reset();
        session.files.freshness.demand();
    }
}

pub(super) fn agent_effect(session: &mut Session, rules: &Rules) -> Option<Effect> {
    let must_stop = session.lifecycle.is_stop_requested || !follows_agent(session);
    if !session.agent.has_process() {
        // The stop is complete, unless it has yet to cancel a commit.
        session.lifecycle.is_stop_requested &= session.phase().is_committing();
    }
    let is_allowed = rules.hold.is_none() && !rules.closing_down;
    let may_start = is_allowed && *session.phase() == Phase::Working && session.job.is_none();
    let effect = session.agent.effect(may_start, must_stop, rules)?;
    if let Effect::Launch { message: Some(text), .. } | Effect::Deliver { text, .. } = &effect {
        session.turns.label(text, session.phase().is_in_turn());
    }
    Some(effect)
}
