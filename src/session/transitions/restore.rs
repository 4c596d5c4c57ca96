//! Brings back a session that was discarded, has landed or has lost its worktree.

use super::commands::require_no_hold;
use super::{commands, landing, turn};
use crate::error::Error;
use crate::session::event::Rules;
use crate::session::outcome::{JobError, JobResult};
use crate::session::phase::{End, Next, Phase, PullStage};
use crate::session::view::Reason;
use crate::session::{AgentText, Origin, Session};

pub(super) fn restore(session: &mut Session, rules: &Rules) -> Result<(), Error> {
    match *session.phase() {
        Phase::Closed(End::Discarded) | Phase::NeedsYou { next: Next::Restore, .. } => {
            require_no_hold(rules)?
        }
        Phase::Closing(End::Discarded) => return Err(session.busy("is still being discarded")),
        Phase::Closing(_) => return Err(session.busy("is still landing")),
        _ => return Err(session.refusal("was not discarded")),
    }
    // One that was discarded before it had a worktree starts from the beginning.
    session.files.on_worktree_gone();
    session.lifecycle.enter(if session.files.has_had_worktree() {
        Phase::Restoring
    } else {
        Phase::Paused(Next::Queue)
    });
    session.landing.failure = None;
    Ok(())
}

/// A message to a landed session brings it back, on the base as it is now.
pub(super) fn reopen(session: &mut Session, text: AgentText, rules: &Rules) -> Result<(), Error> {
    let Phase::Closed(End::Landed { commit, .. }) = session.phase().clone() else {
        return Err(session.busy("has just landed or is being taken back"));
    };
    if let Origin::Adopted { .. } = session.spec.origin {
        return Err(session
            .refusal("has landed, and its worktree is yours again")
            .hint("`spinney adopt` it"));
    }
    require_no_hold(rules)?;
    commands::send(session, text, rules)?;
    let base = &session.spec.base;
    session.agent.append_to_next_message(format!(
        "Your earlier work has landed. The worktree now has {base} as it is today."
    ));
    session.landing.undone = Some(landing::revert_note(session, &commit));
    session.review.forget_commit_message();
    session.files.on_worktree_gone();
    session.files.replace_snapshot(None);
    (session.landing.is_reopening, session.pull_request) = (true, None);
    session.lifecycle.enter(Phase::Restoring);
    Ok(())
}

/// Stops the agent and waits for `restore`. A job that is changing the files fails by itself.
pub(super) fn lose_worktree(session: &mut Session, why: String) {
    match session.phase() {
        _ if !session.has_worktree() || session.is_job_changing_files() => return,
        Phase::Landing(approval) if approval.is_queued() || approval.is_being_checked() => {
            session.landing.failure = Some(why.clone());
        }
        Phase::Paused(_) | Phase::Pull(PullStage::Open) => {}
        _ if turn::follows_agent(session) => {}
        _ => return,
    }
    session.lifecycle.enter(Phase::needs_you(Reason::Blocked, why, Next::Restore));
    session.files.on_worktree_gone();
    session.files.replace_snapshot(None);
    session.checks.end_request();
}

pub(super) fn undo(session: &mut Session, force: bool, rules: &Rules) -> Result<(), Error> {
    if let Some(pull) = session.pull_request.as_ref().map(|it| it.reference()) {
        let advice = match *session.phase() {
            Phase::Closed(End::Landed { .. }) => "was merged on GitHub. Press Revert there",
            _ => "has not landed. To give it up, discard the session and close its pull request",
        };
        return Err(session.refusal(&format!("{advice}: {}", pull.url)));
    }
    let end = match session.phase() {
        Phase::Closed(end @ End::Landed { .. }) => end.clone(),
        Phase::Closing(End::Landed { .. }) => return Err(session.busy("is still landing")),
        Phase::Undoing(_) => return Err(session.refusal("is already being taken back")),
        _ => return Err(session.refusal("has not landed, so there is nothing to undo")),
    };
    require_no_hold(rules)?;
    session.lifecycle.enter(Phase::Undoing(end));
    session.landing.undo_is_forced = force;
    session.landing.failure = None;
    Ok(())
}

pub(super) fn finish_undo(session: &mut Session, result: JobResult<String>) {
    let Phase::Undoing(end) = session.phase().clone() else { return };
    match result.map_err(JobError::failure) {
        Ok(what) => {
            session.files.on_worktree_gone();
            session.landing.undone = Some(what);
            session.landing.landings.pop();
            session.lifecycle.enter(Phase::Restoring);
        }
        Err(Some(why)) => {
            session.landing.failure = Some(why);
            session.lifecycle.enter(Phase::Closed(end));
        }
        Err(None) => {}
    }
}
