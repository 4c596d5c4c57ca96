//! Which job the state calls for, and what each outcome leads to.

use jiff::Timestamp;

use super::{gates, landing, pull_jobs, restore, sync, verdict};
use crate::config::GateKind;
use crate::git::TreeId;
use crate::session::Retention;
use crate::session::checks::GateResult;
use crate::session::event::{Effect, GateRun, Job, Progress, Rules};
use crate::session::job::{RunningJob, Step};
use crate::session::outcome::{
    Assembled, Checked, JobError, JobResult, Outcome, Removed, Restored,
};
use crate::session::phase::{End, Next, Phase};
use crate::session::pull::PullJob;
use crate::session::view::{Conflict, Reason};
use crate::session::{Origin, Session};
use crate::text::listed;

pub(super) fn job_effect(session: &mut Session, rules: &Rules) -> Option<Effect> {
    if let Some(running) = &session.job {
        if running.cancelled || (still_wants(session, running, rules) && !rules.closing_down) {
            session.job.as_mut()?.is_speculative &= !session.files.freshness.has_met_demand();
            return None;
        }
        session.job.as_mut()?.cancelled = true;
        return Some(Effect::CancelJob);
    }
    let mut job = next_job(session, rules).filter(|_| !rules.closing_down)?;
    let mut kind = None;
    match &mut job {
        Job::Gate { name, snapshot, .. } => {
            kind = rules.gates.iter().find(|gate| gate.name == *name).map(|gate| gate.kind);
            session.checks.begin_run(&snapshot.tree, gates::counts_reruns(session));
        }
        Job::Combine { retarget, .. } => {
            *retarget =
                session.pull().filter(|_| session.landing.stack.is_leaving).map(|it| it.number);
            session.lifecycle.approval_mut().into_iter().for_each(|it| it.merge_base_in());
        }
        _ => {}
    }
    let is_speculative = !session.files.freshness.has_met_demand();
    session.job = Some(RunningJob::new(job.clone(), kind, is_speculative, rules.now));
    Some(Effect::Run(job))
}

fn still_wants(session: &Session, running: &RunningJob, rules: &Rules) -> bool {
    match &running.job {
        Job::Prepare => *session.phase() == Phase::Preparing,
        Job::Gate { definition, snapshot, .. } => {
            let gate = rules.gates.iter().find(|gate| gate.definition == *definition);
            gate.is_some_and(|gate| gates::still_wants_gate(session, gate, &snapshot.tree, running))
        }
        Job::GateOnBase { .. } => *session.phase() == Phase::Checking,
        Job::Commit(_) | Job::GoOn { .. } | Job::Pull(PullJob::Push(_)) => {
            !session.lifecycle.is_stop_requested && !running.is_interrupted
        }
        Job::Assemble(_) => session.phase().approval().is_some(),
        Job::Restore { .. } | Job::Pull(_) | Job::Combine { .. } | Job::Rewrite { .. } => {
            !session.phase().is_closing()
        }
        Job::Remove | Job::Undo { .. } => true,
    }
}

fn next_job(session: &Session, rules: &Rules) -> Option<Job> {
    let is_undisturbed = !session.agent.has_process() && !session.files.freshness.is_under_way();
    match session.phase() {
        Phase::Preparing => Some(Job::Prepare),
        Phase::Restoring => Some(Job::Restore { reopens: session.landing.is_reopening }),
        Phase::Syncing { tree, is_asked, .. } => is_undisturbed.then(|| Job::Combine {
            approved: tree.clone(),
            is_asked: *is_asked,
            retarget: None,
        }),
        Phase::Rewriting { rewrite, asked, .. } => (is_undisturbed && !session.turns.is_saving())
            .then(|| Job::Rewrite { rewrite: rewrite.clone(), asked: *asked }),
        Phase::Undoing(_) => Some(Job::Undo { force: session.landing.undo_is_forced }),
        // A closed session takes no more events, so its cost has to be known before.
        Phase::Closing(_) => {
            (is_undisturbed && session.agent.are_transcripts_read()).then_some(Job::Remove)
        }
        phase
            if phase.is_catching_up()
                || (phase.is_committing() && session.spec.remote.is_some()) =>
        {
            pull_jobs::pull_job(session, rules).filter(|_| is_undisturbed)
        }
        Phase::Landing(approval) if !approval.is_being_checked() => {
            landing::landing_job(session, approval, rules).filter(|_| is_undisturbed)
        }
        _ => gates::gate_job(session, rules),
    }
}

pub(super) fn note_progress(session: &mut Session, progress: Progress, now: Timestamp) {
    let counts_reruns = gates::counts_reruns(session);
    let Some(running) = &mut session.job else { return };
    running.since = now;
    match progress {
        Progress::Doing(what) => running.step = Step::Doing(what),
        Progress::Note(note) => session.add_note(note),
        Progress::ReviewerUsed(usage) => session.checks.add_reviewer_usage(usage),
        Progress::SettingUp { what, log } => {
            running.step = Step::Doing(what);
            session.files.setup_log = Some(log);
        }
        Progress::GateWaiting { resource, log } => {
            (running.step, running.log) = (Step::WaitingFor(resource), Some(log));
        }
        Progress::GateRunning { log } => {
            // A review that is skipped or cancelled before this has cost nothing.
            if let (Job::Gate { name, .. }, Some(GateKind::Reviewer)) = (&running.job, running.kind)
                && counts_reruns
                && !running.has_run
            {
                session.checks.count_review(name);
            }
            (running.step, running.log, running.has_run) = (Step::Running, Some(log), true);
        }
    }
}

pub(super) fn finish_job(session: &mut Session, outcome: Outcome, rules: &Rules) {
    let Some(RunningJob { cancelled, .. }) = session.job.take() else { return };
    if let Outcome::Gate { .. } | Outcome::GateOnBase { .. } = outcome {
        session.files.freshness.demand_confirmation();
    } else if !matches!(outcome, Outcome::Assemble(_, Ok(Assembled::Ready(_)))) {
        // Assembling has just compared an exact snapshot with the approval.
        session.files.freshness.demand();
    }
    match outcome {
        Outcome::Prepare(_) | Outcome::Gate { .. } | Outcome::GateOnBase { .. } if cancelled => {}
        Outcome::Prepare(result) => finish_preparing(session, result),
        Outcome::Restore(result) => finish_restoring(session, result),
        Outcome::Gate { name, definition, snapshot, result } => {
            let run = match result.map_err(JobError::failure) {
                Ok(Checked::Ran(run)) => *run,
                Ok(Checked::SetupFailed(why)) => return fail_setup(session, snapshot.tree, why),
                Err(Some(why)) => GateRun::could_not_run(&why),
                Err(None) => return,
            };
            let result = GateResult::new(&name, &definition, &snapshot, run);
            let current = session.files.snapshot().map(|it| &it.tree);
            session.checks.end_run(result, current, rules.now);
        }
        Outcome::GateOnBase { fails: Err(JobError::Cancelled), .. } => {}
        Outcome::GateOnBase { name, snapshot, fails } => {
            session.checks.note_base(&name, &snapshot.tree, fails.unwrap_or(false))
        }
        Outcome::Combine(result) => sync::finish_combining(session, result, rules),
        Outcome::Rewrite(rewrite, result) => sync::finish_rewrite(session, rewrite, result),
        Outcome::Assemble(members, result) => {
            landing::finish_assembling(session, &members, result, rules)
        }
        Outcome::Commit(result) => landing::finish_commit(session, result, cancelled, rules),
        Outcome::GoOn(result) => landing::finish_going_on(session, result, rules),
        Outcome::Push(push, result) => {
            pull_jobs::finish_push(session, push, result, cancelled, rules)
        }
        Outcome::Follow(result) => pull_jobs::finish_following(session, result, rules),
        Outcome::Conclude(result) => pull_jobs::finish_concluding(session, result, rules),
        Outcome::Remove(result) => finish_removal(session, result, rules.now),
        Outcome::Undo(result) => restore::finish_undo(session, result),
    }
}

fn finish_preparing(session: &mut Session, result: JobResult<Vec<String>>) {
    if !take_worktree(session, result, Next::Prepare) {
        return;
    }
    let taken_up = session.spec.remote.as_ref().and_then(|it| it.taken_up.as_ref());
    let has_task = session.spec.origin != Origin::Adopted { has_task: false }
        && taken_up.is_none_or(|it| it.has_task);
    if has_task || !session.agent.unsent().is_empty() {
        session.lifecycle.enter(Phase::Working);
    } else {
        verdict::check_for_user(session);
    }
}

fn finish_restoring(session: &mut Session, result: JobResult<Restored>) {
    let notes = match result {
        Ok(Restored::Moved(path)) => return session.spec.worktree = path,
        Ok(Restored::Ready { notes }) => Ok(notes),
        Err(error) => Err(error),
    };
    if take_worktree(session, notes, Next::Restore) {
        let has_message = std::mem::take(&mut session.landing.is_reopening);
        session.lifecycle.enter(if has_message {
            Phase::Working
        } else {
            Phase::Paused(Next::Turn)
        });
    }
}

/// Says whether the worktree is ready, and still wanted. `again` is what follows a failure.
fn take_worktree(session: &mut Session, notes: JobResult<Vec<String>>, again: Next) -> bool {
    if !matches!(*session.phase(), Phase::Preparing | Phase::Restoring) {
        return false;
    }
    match notes.map_err(JobError::failure) {
        Ok(notes) => {
            session.files.on_prepared();
            session.notes = session.landing.undone.take().into_iter().chain(notes).collect();
            return true;
        }
        Err(Some(why)) => {
            session.lifecycle.enter(Phase::needs_you(Reason::SetupFailed, why, again))
        }
        Err(None) => {}
    }
    false
}

fn fail_setup(session: &mut Session, tree: TreeId, why: String) {
    // The files that are to be checked by now may have mended it.
    if gates::snapshot_to_check(session).is_some_and(|it| it.tree != tree) {
        return;
    }
    if session.lifecycle.approval_mut().is_some_and(|it| it.split_batch()) {
        return;
    }
    session.checks.note_failed_setup(tree);
    if let Phase::Landing(_) = *session.phase() {
        session.landing.failure = Some(why.clone());
    }
    if !session.phase().is_in_turn() {
        session.lifecycle.enter(Phase::needs_you(Reason::SetupFailed, why, Next::Check));
    }
}

pub(super) fn send_back_conflict(session: &mut Session, files: Vec<String>, rules: &Rules) {
    let base = session.spec.base_name();
    let other = match session.pull_request {
        Some(_) => format!("{base} or the pull request's branch"),
        None => base.clone(),
    };
    let detail = format!("it conflicts with {other} in {}", listed(&files));
    session.landing.failure = Some(detail.clone());
    if rules.max_fix_rounds == 0 {
        session.lifecycle.enter(Phase::needs_you(Reason::Conflict, detail, Next::Turn));
    } else {
        verdict::send_back(session, crate::session::conflict::message(&other, &files));
    }
    session.landing.conflict = Some(Conflict { with: base, files });
}

fn finish_removal(session: &mut Session, result: JobResult<Removed>, now: Timestamp) {
    let Phase::Closing(end) = session.phase().clone() else { return };
    session.landing.awaited_git = None;
    let result = match result {
        Ok(Removed::Locked(locked)) if end == End::Discarded => Err(Some(locked.to_string())),
        other => other.map_err(JobError::failure),
    };
    match result {
        Err(None) => return,
        Err(Some(why)) if end == End::Discarded => {
            let why = format!("it was not discarded, and nothing is lost: {why}");
            session.landing.failure = Some(why.clone());
            return session.lifecycle.enter(Phase::needs_you(
                Reason::Blocked,
                why,
                session.files.next_step(),
            ));
        }
        // The job starts again. It has waited some seconds for the lock, which sets the pace.
        Ok(Removed::Locked(locked)) => {
            session.notes = vec![locked.why_removal_waits()];
            session.landing.awaited_git = Some(locked);
            return;
        }
        Err(Some(why)) => {
            session.files.is_worktree_left = true;
            session.notes = vec![format!("The worktree is left: {why}")];
        }
        Ok(Removed::Gone { notes }) => session.notes = notes,
    }
    if let Some(pull) = session.pull_request.as_ref().filter(|_| end == End::Discarded) {
        let url = &pull.reference().url;
        session
            .notes
            .push(format!("Its pull request and its branch on GitHub are untouched: {url}"));
    }
    session.retention = Retention::starting(now);
    session.lifecycle.enter(Phase::Closed(end));
}
