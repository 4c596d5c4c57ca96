//! Gives a session's [`Approval`] its events, and moves the session on when the approval ends.

use super::{commands, gates, jobs, stack, verdict};
use crate::git::CommitId;
use crate::session::Session;
use crate::session::event::{Job, Rules};
use crate::session::landing::{Approval, Landing, Results, Route, Withdrawal};
use crate::session::outcome::{Assembled, Committed, JobError, JobResult, Merged};
use crate::session::phase::{End, Next, Phase};
use crate::session::queue::{Member, Order, Place, QueueView};
use crate::session::view::Reason;

/// Does nothing if the approval was taken back meanwhile.
pub(super) fn step_approval(
    session: &mut Session,
    rules: &Rules,
    step: impl FnOnce(&mut Approval) -> Option<Withdrawal>,
) {
    if let Some(withdrawal) = session.lifecycle.approval_mut().and_then(step) {
        withdraw(session, withdrawal, rules);
    }
}

pub(super) fn withdraw(session: &mut Session, withdrawal: Withdrawal, rules: &Rules) {
    let why = match withdrawal {
        Withdrawal::Conflict(files) => return jobs::send_back_conflict(session, files, rules),
        Withdrawal::Stopped => return commands::stop_landing(session),
        Withdrawal::Edited => {
            verdict::check_for_user(session);
            "the files changed after they were approved".into()
        }
        Withdrawal::ForUser(why) => {
            session.files.freshness.on_changed();
            verdict::check_for_user(session);
            why
        }
        Withdrawal::ForAgent { why, news } => {
            if let Some(news) = news {
                session.files.freshness.on_changed();
                session.agent.append_to_next_message(crate::session::conflict::failed_combination(
                    &session.spec.base,
                    &news,
                ));
            }
            session.lifecycle.enter(Phase::Checking);
            session.checks.set_for_user(false);
            why
        }
        Withdrawal::Blocked(why) => {
            session.lifecycle.enter(Phase::needs_you(Reason::Blocked, why.clone(), Next::Check));
            why
        }
    };
    session.landing.failure = Some(why);
}

pub(super) fn fail_landing(session: &mut Session, error: JobError, rules: &Rules) {
    step_approval(session, rules, |it| it.on_failure(error.failure()?));
}

pub fn place_in_queue<'a>(session: &'a Session, rules: &Rules) -> Option<Place<'a>> {
    let is_in_queue = session.spec.route() == Route::MergeQueue && session.spec.on.is_none();
    let approval = session.phase().approval().filter(|_| is_in_queue)?;
    let (tree, base_tree) = approval.reviewed();
    let is_reviewed = || session.checks.has_passed_reviews(tree, base_tree, rules);
    let role = approval.role(is_reviewed, session.lifecycle.is_stop_requested)?;
    Some(Place { member: approval.member(session.spec.id, session.spec.name.clone()), role })
}

pub(super) fn on_queue_order(session: &mut Session, order: Order, rules: &Rules) {
    session.landing.place_in_queue =
        if let Order::Wait(it) = &order { Some(it.clone()) } else { None };
    if let (Order::Interrupt, Some(running)) = (&order, &mut session.job) {
        running.is_interrupted = true;
    }
    let is_stopping = session.lifecycle.is_stop_requested;
    step_approval(session, rules, |it| it.on_order(order, is_stopping));
}

pub(super) fn landing_job(session: &Session, approval: &Approval, rules: &Rules) -> Option<Job> {
    let is_held = rules.hold.is_some() || stack::awaited_parent(session, rules).is_some();
    approval.job(session.spec.route(), is_held, session.lifecycle.is_stop_requested)
}

/// The gates may have changed since a commit was cut short.
pub(super) fn review_stage(session: &mut Session, rules: &Rules) {
    let is_idle = session.phase().approval().is_some()
        && !session.lifecycle.is_stop_requested
        && session.job.is_none();
    let (route, lacks_passes) =
        (session.spec.route(), is_idle && !verdict::unpassed(session, rules).is_empty());
    session
        .lifecycle
        .approval_mut()
        .into_iter()
        .for_each(|it| it.review_stage(route, lacks_passes));
}

/// Moves on as far as the snapshot and the results allow.
pub(super) fn judge_landing(session: &mut Session, rules: &Rules) {
    let Phase::Landing(approval) = session.lifecycle.phase() else { return };
    if approval.is_revoked_by(session.files.snapshot()) {
        return withdraw(session, Withdrawal::Edited, rules);
    }
    if !approval.is_being_checked() {
        return;
    }
    let ((tree, base_tree), subject) = (approval.reviewed(), gates::current(session, rules));
    session.checks.carry_reviews_over(tree, base_tree, &subject);
    let results = Results {
        is_complete: verdict::is_check_complete(session, rules),
        unpassed: verdict::unpassed(session, rules),
        may_go_on: rules.hold.is_none() && session.job.is_none(),
    };
    let base = session.spec.base_name();
    step_approval(session, rules, |it| it.on_results(results, &base));
}

pub(super) fn finish_assembling(
    session: &mut Session,
    members: &[Member],
    result: JobResult<Assembled>,
    rules: &Rules,
) {
    // The approval may have been taken back meanwhile, or given again.
    if !session.phase().approval().is_some_and(|it| it.is_assembling(members)) {
        return;
    }
    match result {
        Ok(assembled) => step_approval(session, rules, |it| it.on_assembled(assembled)),
        Err(error) => fail_landing(session, error, rules),
    }
}

pub(super) fn finish_merging(session: &mut Session, result: JobResult<Merged>, rules: &Rules) {
    let (route, base) = (session.spec.route(), session.spec.base_name());
    match result {
        Ok(merged) => {
            session.landing.conflict.take_if(|_| matches!(merged, Merged::Clean { .. }));
            step_approval(session, rules, |it| it.on_merged(merged, route, &base));
        }
        Err(error) => fail_landing(session, error, rules),
    }
}

pub(super) fn finish_commit(
    session: &mut Session,
    result: JobResult<Committed>,
    is_cancelled: bool,
    rules: &Rules,
) {
    match result {
        Ok(Committed::Landed { commit, .. }) => note_landed(session, commit, rules),
        // The next daemon commits it again.
        _ if is_cancelled && rules.closing_down => {}
        _ if is_cancelled && session.lifecycle.is_stop_requested => commands::stop_landing(session),
        _ if is_cancelled => start_landing_over(session),
        Ok(Committed::BaseMoved) => start_landing_over(session),
        Ok(Committed::HookRewrote(why)) => withdraw(session, Withdrawal::ForUser(why), rules),
        Err(error) => fail_landing(session, error, rules),
    }
}

pub(super) fn start_landing_over(session: &mut Session) {
    let route = session.spec.route();
    session.lifecycle.approval_mut().into_iter().for_each(|it| it.start_over(route));
}

/// The base has moved, whatever was asked for meanwhile.
pub(super) fn note_landed(session: &mut Session, commit: CommitId, rules: &Rules) {
    session.landing.landings.push(Landing { commit: commit.clone(), time: rules.now });
    session.landing.conflict = None;
    if session.lifecycle.approval_mut().is_some_and(Approval::on_landed) {
        session.notes = vec![revert_note(session, &commit)];
        return session.review.forget_commit_message();
    }
    let forced = session.phase().approval().is_some_and(Approval::is_forced)
        || session.pull_request.as_ref().is_some_and(|it| it.is_forced());
    // The record then shows the results that let it land.
    if let Some(batch) = session.phase().batch().filter(|batch| !batch.is_shared()) {
        session.files.replace_snapshot(Some(batch.snapshot.clone()));
    }
    session.lifecycle.enter(Phase::Closing(End::Landed { commit, forced }));
}

/// For a session that goes on after a landing, which `undo` then no longer takes back.
pub(super) fn revert_note(session: &Session, commit: &CommitId) -> String {
    let (base, commit) = (&session.spec.base, commit.short());
    format!("Landed on {base} as {commit}; `git revert {commit}` takes that back")
}

pub(super) fn note_carried(session: &mut Session, commit: CommitId, rules: &Rules) {
    if session.phase().approval().is_some_and(Approval::is_carried) {
        note_landed(session, commit, rules);
    }
}

/// After a landing that keeps the session.
pub(super) fn finish_going_on(session: &mut Session, result: JobResult<Merged>, rules: &Rules) {
    let result = match result.map_err(JobError::failure) {
        Ok(merged) => Ok(merged),
        Err(Some(why)) => Err(why),
        Err(None) if session.lifecycle.is_stop_requested && !rules.closing_down => {
            Err("it has landed, and was stopped before it had caught up; `spinney sync` does that"
                .into())
        }
        Err(None) => return,
    };
    if !session.phase().approval().is_some_and(Approval::has_landed) {
        return;
    }
    session.files.freshness.on_changed();
    let base = &session.spec.base;
    session
        .agent
        .append_to_next_message(format!("What the developer approved has landed on {base}."));
    match result {
        Ok(Merged::Clean { snapshot, .. }) if !snapshot.has_changes() => {
            session.lifecycle.enter(Phase::Paused(Next::Turn))
        }
        Ok(Merged::Clean { .. } | Merged::Edited) => verdict::check_for_user(session),
        Ok(Merged::Conflict(files)) => jobs::send_back_conflict(session, files, rules),
        Err(why) => session.lifecycle.enter(Phase::needs_you(Reason::Blocked, why, Next::Check)),
    }
    session.landing.failure = None;
}

pub(in crate::session) fn queue_view(session: &Session) -> Option<QueueView> {
    session
        .landing
        .place_in_queue
        .clone()
        .filter(|_| session.phase().approval().is_some_and(Approval::is_queued))
}

pub(in crate::session) fn landing_detail(
    session: &Session,
    approval: &Approval,
    rules: &Rules,
) -> String {
    match stack::awaited_parent(session, rules) {
        Some(parent) => format!("waits for {parent}, which goes first"),
        None => approval.detail(
            session.spec.id,
            session.spec.route(),
            &session.spec.base_name(),
            queue_view(session),
        ),
    }
}
