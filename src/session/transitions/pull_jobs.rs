//! What is pushed to a pull request and on whose word, and what follows each job for it.

use super::commands::require_no_hold;
use super::{commands, gates, jobs, landing, pull_status, stack, sync, verdict};
use crate::config::GateKind;
use crate::error::Error;
use crate::git::TreeId;
use crate::session::Session;
use crate::session::checks::GateResult;
use crate::session::event::{Job, Rules};
use crate::session::landing::{Approval, Withdrawal};
use crate::session::outcome::{Concluded, Followed, JobError, JobResult, Sent};
use crate::session::phase::{Next, Phase, PullStage};
use crate::session::pull::{PullJob, PullRef, Push, Pushed};
use crate::session::pull_request::{Outage, PullRequest};
use crate::session::texts::DraftKind;
use crate::session::view::Reason;
use crate::text::listed;

pub(super) fn waits_to_push(session: &Session) -> bool {
    session.phase().is_committing() && session.landing.outage.is_some() && session.job.is_none()
}

/// Has the files pushed as a draft. Only scans must pass, since a pushed secret is out for good.
pub(super) fn publish(
    session: &mut Session,
    seen: Option<TreeId>,
    force: bool,
    rules: &Rules,
) -> Result<(), Error> {
    require_no_hold(rules)?;
    if session.spec.remote.is_none() {
        return Err(session.refusal(
            "lands on a local branch. Only a session that began with `strategy = \"pr\"` \
             under [landing] has a pull request",
        ));
    }
    if session.is_planning() {
        return Err(session.refusal("is planning; nothing is pushed until the plan is accepted"));
    }
    if matches!(*session.phase(), Phase::Landing(_) | Phase::Pull(_)) {
        return Err(session.refusal("is already approved or published"));
    }
    let snapshot = commands::snapshot_between_turns(session)?;
    if !snapshot.has_changes() {
        return Err(session.refusal("has no changes to publish"));
    }
    commands::require_as_seen(session, seen, snapshot)?;
    let current = gates::current(session, rules);
    let scans = rules.gates.iter().filter(|gate| gate.required && gate.kind == GateKind::Scan);
    let unpassed: Vec<_> = scans
        .filter(|gate| !session.checks.result(gate, &current).is_some_and(GateResult::lets_through))
        .map(|gate| &gate.name)
        .collect();
    if !force && !unpassed.is_empty() {
        return Err(session
            .refusal(&format!(
                "has not passed {}, and a push cannot be taken back",
                listed(&unpassed)
            ))
            .hint(format!(
                "`spinney check {}` shows why; --force overrides it",
                session.spec.name
            )));
    }
    if let Some(why) = stack::obstacle_from_parent(session, rules) {
        return Err(session.refusal(&why));
    }
    let (message, before) = (session.commit_message(), session.phase().clone());
    commands::begin_landing(session, Approval::of_draft(snapshot, message, rules.now, before));
    Ok(())
}

/// The job that the phase calls for, once nothing disturbs the worktree.
pub(super) fn pull_job(session: &Session, rules: &Rules) -> Option<Job> {
    let is_too_soon = session.landing.outage.as_ref().is_some_and(|it| it.retry_at.is_some());
    let is_stopped = session.lifecycle.is_stop_requested && session.phase().is_committing();
    if (is_too_soon || rules.hold.is_some()) && !is_stopped {
        return None;
    }
    Some(Job::Pull(match session.phase().clone() {
        Phase::Landing(approval) => {
            let candidate = approval.to_push()?.clone();
            let open = session.pull_request.as_ref().filter(|it| !it.is_closed());
            let text = session.draft(DraftKind::PullRequest).unwrap_or_default();
            PullJob::Push(Push {
                tree: candidate.tree,
                onto: candidate.onto,
                message: approval.message().into(),
                is_draft: approval.phase_before_draft().is_some(),
                pull: open.map(|it| it.reference().clone()),
                is_text_new: open.is_some_and(|it| it.is_text_replaced_by(&text)),
                text,
            })
        }
        Phase::Pull(PullStage::Following { tree }) => PullJob::Follow { tree },
        Phase::Pull(PullStage::Merged { tree, head, commit }) => {
            let pull = session.pull_request.as_ref()?;
            let (pull, pushed) = (pull.reference().clone(), pull.head().clone());
            PullJob::Conclude { tree, pull, pushed, head, commit }
        }
        _ => return None,
    }))
}

pub(super) fn finish_push(
    session: &mut Session,
    push: Push,
    result: JobResult<Sent>,
    is_cancelled: bool,
    rules: &Rules,
) {
    let outage = session.landing.outage.take();
    match result {
        Ok(Sent::Pushed { head, pull }) => note_push(session, push, head, pull),
        _ if is_cancelled && !rules.closing_down => commands::stop_landing(session),
        _ if is_cancelled || session.phase().is_over() => {}
        Ok(Sent::NoLongerOpen) => {
            let why = "its pull request is no longer open".into();
            landing::withdraw(session, Withdrawal::ForUser(why), rules);
        }
        Ok(Sent::Outdated) => landing::start_landing_over(session),
        Ok(Sent::Edited) => landing::withdraw(session, Withdrawal::Edited, rules),
        Ok(Sent::HookRewrote(why)) => landing::withdraw(session, Withdrawal::ForUser(why), rules),
        Err(JobError::Unreachable { why, until }) => {
            session.landing.outage = Some(Outage::after(outage, why, until, rules))
        }
        Err(error) => landing::fail_landing(session, error, rules),
    }
}

pub(super) fn finish_following(session: &mut Session, result: JobResult<Followed>, rules: &Rules) {
    match unless_failed(session, result, rules) {
        Some(Followed::To(head)) => {
            session.files.freshness.on_changed();
            session.pull_request.iter_mut().for_each(|it| it.on_followed(head.clone()));
            session.lifecycle.enter(Phase::Pull(PullStage::Open));
        }
        Some(Followed::Conflict(files)) => jobs::send_back_conflict(session, files, rules),
        Some(Followed::Edited) => verdict::check_for_user(session),
        None => {}
    }
}

pub(super) fn finish_concluding(
    session: &mut Session,
    result: JobResult<Concluded>,
    rules: &Rules,
) {
    if let Ok(Concluded::Landed(commit)) = &result {
        // Even if it was discarded meanwhile.
        landing::note_landed(session, commit.clone(), rules);
    }
    match unless_failed(session, result, rules) {
        Some(Concluded::LeftOver) => keep_left_over(session),
        Some(Concluded::Edited) => verdict::check_for_user(session),
        Some(Concluded::Landed(_)) | None => {}
    }
}

/// Deals with the failure of a job that catches up with the pull request.
fn unless_failed<T>(session: &mut Session, result: JobResult<T>, rules: &Rules) -> Option<T> {
    let outage = session.landing.outage.take();
    match result {
        _ if session.phase().is_over() => {}
        Ok(value) => return Some(value),
        Err(JobError::Unreachable { why, until }) => {
            session.landing.outage = Some(Outage::after(outage, why, until, rules))
        }
        Err(JobError::Failed(why)) => pull_status::hand_pull_to_user(session, Reason::Blocked, why),
        Err(JobError::Cancelled) => {}
    }
    None
}

fn note_push(session: &mut Session, push: Push, head: Pushed, pull: PullRef) {
    let Some(approval) = session.phase().approval().cloned() else { return };
    let earlier = session.pull_request.take();
    session.pull_request =
        Some(PullRequest::after_push(earlier, push, (pull, head), approval.is_forced()));
    session.review.forget_commit_message();
    session.landing.has_pushed = true;
    match approval.phase_before_draft() {
        Some(before) => sync::go_on_with_new_files(session, before.clone()),
        None if session.lifecycle.is_stop_requested => {
            session.lifecycle.enter(Phase::Paused(Next::Check))
        }
        None => session.lifecycle.enter(Phase::Pull(PullStage::Open)),
    }
}

fn keep_left_over(session: &mut Session) {
    let Some(pull) = session.pull_request.take() else { return };
    session.files.freshness.on_changed();
    let detail = format!(
        "#{} was merged, but the worktree has changes that are not in it. They are safe: \
         resuming checks them for a new pull request, and `spinney discard {}` gives them up",
        pull.reference().number,
        session.spec.name
    );
    session.lifecycle.enter(Phase::needs_you(Reason::Blocked, detail, Next::Check));
}

/// Ends the wait after an outage when it is time, or when nothing waits any more.
pub(super) fn follow_outage(session: &mut Session, rules: &Rules) {
    let waits = session.phase().is_committing() || session.phase().is_catching_up();
    session.landing.outage.take_if(|_| !waits);
    if let Some(outage) = &mut session.landing.outage {
        outage.retry_at.take_if(|due| *due <= rules.clock);
    }
}
