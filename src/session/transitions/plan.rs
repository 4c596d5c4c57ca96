//! The end of a turn, and the approval, while a session is planning.

use super::commands;
use crate::error::Error;
use crate::git::TreeId;
use crate::session::event::Rules;
use crate::session::phase::{Next, Phase};
use crate::session::view::Reason;
use crate::session::{Session, plan};

/// Takes the place of the gates' verdict.
pub(super) fn judge_plan(session: &mut Session) {
    session.checks.end_request();
    let is_due =
        *session.phase() == Phase::Checking || session.phase().reason() == Some(Reason::Plan);
    if !is_due || !session.files.freshness.is_current() {
        return;
    }
    let detail = if session.plan.as_ref().is_some_and(|plan| plan.is_empty()) {
        "the turn ended without a plan; ask the agent for one"
    } else if session.files.has_changes() {
        "the plan waits for you to accept it, and files have already changed"
    } else {
        "the plan waits for you to accept it"
    };
    session.lifecycle.enter(Phase::needs_you(Reason::Plan, detail, Next::Turn));
}

pub(super) fn approve_plan(
    session: &mut Session,
    tree: Option<TreeId>,
    force: bool,
    rules: &Rules,
) -> Result<(), Error> {
    if force {
        return Err(session.refusal("is planning, so there is nothing to force"));
    }
    commands::require_as_seen(session, tree, commands::snapshot_between_turns(session)?)?;
    if session.plan.as_ref().is_none_or(|plan| plan.is_empty()) {
        return Err(session.refusal("has no plan yet; ask its agent for one"));
    }
    commands::send(session, plan::APPROVED.into(), rules)?;
    session.plan.iter_mut().for_each(|plan| plan.approve());
    // So that a second approval of the same plan cannot land the work.
    session.review.revision += 1;
    Ok(())
}
