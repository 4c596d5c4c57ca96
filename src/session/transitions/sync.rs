//! Changing a session's files between turns: merging the base in, or a rewrite for the user.

use super::commands::require_no_hold;
use super::{commands, jobs, landing, stack, turn, verdict};
use crate::error::Error;
use crate::session::Session;
use crate::session::event::{Rewrite, Rules};
use crate::session::outcome::{JobResult, Merged, Rewritten};
use crate::session::phase::{Next, Phase};
use crate::session::view::Reason;

const EDITED: &str = "its files changed meanwhile. Nothing is lost; try again";

pub(super) fn sync(session: &mut Session, is_asked: bool, rules: &Rules) -> Result<(), Error> {
    require_no_hold(rules)?;
    if let Phase::Landing(_) = *session.phase() {
        return Err(session.refusal(&format!("is landing, which merges {} in", session.spec.base)));
    }
    let tree = commands::snapshot_between_turns(session)?.tree.clone();
    if is_asked {
        stack::leave_discarded_parent(session, rules);
    }
    session.lifecycle.enter(Phase::Syncing {
        is_asked,
        tree,
        before: Box::new(session.phase().clone()),
    });
    session.checks.end_request();
    session.landing.sync_failure = None;
    Ok(())
}

pub(super) fn finish_combining(session: &mut Session, result: JobResult<Merged>, rules: &Rules) {
    if let Ok(Merged::Clean { .. } | Merged::Conflict(_)) = result {
        session.landing.stack.is_leaving = false;
    }
    let Phase::Syncing { before, is_asked, .. } = session.phase().clone() else {
        return landing::finish_merging(session, result, rules);
    };
    match result {
        Ok(Merged::Clean { .. }) => go_on_with_new_files(session, *before),
        Ok(Merged::Conflict(files)) => {
            session.files.freshness.on_changed();
            turn::on_user_stepped_in(session);
            jobs::send_back_conflict(session, files, rules);
            session.landing.failure = None;
        }
        Ok(Merged::Edited) => go_on_as_before(session, *before, EDITED.into()),
        Err(error) => {
            let Some(why) = error.failure() else { return };
            if !is_asked {
                // No command waits to print it.
                session.add_note(format!("{} was not merged in: {why}", session.spec.base_name()));
            }
            go_on_as_before(session, *before, why);
        }
    }
}

pub(super) fn rewrite(session: &mut Session, rewrite: Rewrite, rules: &Rules) -> Result<(), Error> {
    require_no_hold(rules)?;
    if let Phase::Landing(_) = *session.phase() {
        let name = &session.spec.name;
        return Err(session
            .refusal("is landing")
            .hint(format!("`spinney stop {name}` takes that back")));
    }
    if commands::snapshot_between_turns(session)?.tree != rewrite.from {
        return Err(Error::outdated(format!("{} has changed since", session.spec.name)));
    }
    if rewrite.to == rewrite.from {
        return Err(session.refusal("already has these files"));
    }
    let before = Box::new(session.phase().clone());
    session.lifecycle.enter(Phase::Rewriting { rewrite, asked: rules.now, before });
    session.checks.end_request();
    session.landing.sync_failure = None;
    Ok(())
}

pub(super) fn finish_rewrite(
    session: &mut Session,
    rewrite: Rewrite,
    result: JobResult<Rewritten>,
) {
    if let Ok(Rewritten::Done) = result {
        session.agent.append_to_next_message(rewrite.note);
    }
    let Phase::Rewriting { before, .. } = session.phase().clone() else { return };
    match result {
        Ok(Rewritten::Done) => go_on_with_new_files(session, *before),
        Ok(Rewritten::Edited) => go_on_as_before(session, *before, EDITED.into()),
        Err(error) => error.failure().map_or((), |why| go_on_as_before(session, *before, why)),
    }
}

/// After a merge or a rewrite, which began in the phase `before`.
pub(super) fn go_on_with_new_files(session: &mut Session, before: Phase) {
    session.files.freshness.on_changed();
    // Work that was cut short or waits for an answer does not become ready by a merge.
    if is_unfinished(&before) {
        session.lifecycle.enter(before);
        session.checks.request();
    } else {
        verdict::check_for_user(session);
    }
}

pub(super) fn go_on_as_before(session: &mut Session, before: Phase, failure: String) {
    session.files.freshness.on_changed();
    session.landing.sync_failure = Some(failure);
    session.lifecycle.enter(before);
}

fn is_unfinished(phase: &Phase) -> bool {
    match phase {
        Phase::NeedsYou { reason, next, .. } => {
            matches!(next, Next::Turn | Next::TurnOrCheck) && *reason != Reason::Conflict
        }
        phase => matches!(phase, Phase::Paused(_)),
    }
}
