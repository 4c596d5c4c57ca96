//! Which job the state calls for, and what each outcome leads to.

use std::path::PathBuf;

use jiff::Timestamp;

use super::checks::GateResult;
use super::event::{Effect, GateRun, Job, Progress, Rules};
use super::keeping::{Retention, WORKTREE_IS_LEFT};
use super::outcome::{Assembled, Checked, JobError, JobResult, Outcome, Removed, Restored};
use super::phase::{End, Next, Phase};
use super::pull::PullJob;
use super::view::{Conflict, Reason};
use super::{Origin, Session};
use crate::config::GateKind;
use crate::git::TreeId;
use crate::text::listed;

const AWAITS_GIT: &str = "The worktree goes once git";

#[derive(Clone, Debug, PartialEq)]
pub struct RunningJob {
    pub job: Job,
    /// The kind of gate that a [`Job::Gate`] runs.
    pub kind: Option<GateKind>,
    pub cancelled: bool,
    /// The merge queue wants its commit cancelled.
    pub is_interrupted: bool,
    pub step: Step,
    /// The gate's command has started.
    pub has_run: bool,
    /// It was started on the watcher's word that nothing had changed, and no snapshot has agreed yet.
    /// If the watcher was wrong, the run is for files that nobody asked to have checked.
    pub is_hasty: bool,
    pub since: Timestamp,
    pub log: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Starting,
    Doing(String),
    WaitingFor(String),
    Running,
}

impl Session {
    /// A job is changing the worktree, so a snapshot would show a state that means nothing.
    pub(super) fn is_rewriting_files(&self) -> bool {
        self.live.job.as_ref().is_some_and(|running| {
            !matches!(running.job, Job::Gate { .. } | Job::GateOnBase { .. })
        })
    }

    pub(super) fn job_effect(&mut self, rules: &Rules) -> Option<Effect> {
        if let Some(running) = &self.live.job {
            if running.cancelled || (self.still_wants(running, rules) && !rules.closing_down) {
                self.live.job.as_mut()?.is_hasty &= !self.live.sight.has_met_demand();
                return None;
            }
            self.live.job.as_mut()?.cancelled = true;
            return Some(Effect::CancelJob);
        }
        let mut job = self.next_job(rules).filter(|_| !rules.closing_down)?;
        let mut kind = None;
        match &mut job {
            Job::Gate { name, snapshot, .. } => {
                kind = rules.gates.iter().find(|gate| gate.name == *name).map(|gate| gate.kind);
                self.checks.begin_run(&snapshot.tree, self.counts_reruns());
            }
            Job::Combine { retarget, .. } => {
                *retarget = self.pull().filter(|_| self.stack.is_leaving()).map(|it| it.number);
                self.approval_mut().into_iter().for_each(|it| it.merge_base_in());
            }
            _ => {}
        }
        let (step, since) = (Step::Starting, rules.now);
        self.live.job = Some(RunningJob {
            job: job.clone(),
            cancelled: false,
            is_interrupted: false,
            step,
            has_run: false,
            kind,
            is_hasty: !self.live.sight.has_met_demand(),
            since,
            log: None,
        });
        Some(Effect::Run(job))
    }

    fn still_wants(&self, running: &RunningJob, rules: &Rules) -> bool {
        match &running.job {
            Job::Prepare => self.phase == Phase::Preparing,
            Job::Gate { definition, snapshot, .. } => {
                let gate = rules.gates.iter().find(|gate| gate.definition == *definition);
                gate.is_some_and(|gate| self.still_wants_gate(gate, &snapshot.tree, running))
            }
            Job::GateOnBase { .. } => self.phase == Phase::Checking,
            Job::Commit(_) | Job::Pull(PullJob::Push(_)) => {
                !self.live.stop_requested && !running.is_interrupted
            }
            Job::Restore { .. }
            | Job::Pull(_)
            | Job::Combine { .. }
            | Job::Assemble(_)
            | Job::GoOn { .. }
            | Job::Rewrite { .. }
            | Job::Remove
            | Job::Undo { .. } => true,
        }
    }

    fn next_job(&self, rules: &Rules) -> Option<Job> {
        let is_undisturbed = !self.has_process() && !self.live.sight.is_looking();
        match &self.phase {
            Phase::Preparing => Some(Job::Prepare),
            Phase::Restoring => Some(Job::Restore { reopens: self.is_reopening }),
            Phase::Syncing { tree, is_asked, .. } => is_undisturbed.then(|| Job::Combine {
                approved: tree.clone(),
                is_asked: *is_asked,
                retarget: None,
            }),
            Phase::Rewriting { rewrite, asked, .. } => (is_undisturbed && !self.live.is_saving)
                .then(|| Job::Rewrite { rewrite: rewrite.clone(), asked: *asked }),
            Phase::Undoing(_) => Some(Job::Undo { force: self.undo_is_forced }),
            Phase::Closing(_) => is_undisturbed.then_some(Job::Remove),
            phase
                if phase.is_catching_up()
                    || (phase.is_committing() && self.spec.remote.is_some()) =>
            {
                self.pull_job(rules).filter(|_| is_undisturbed)
            }
            Phase::Landing(approval) if !approval.is_being_checked() => {
                self.landing_job(approval, rules).filter(|_| is_undisturbed)
            }
            _ => self.gate_job(rules),
        }
    }

    pub(super) fn note_progress(&mut self, progress: Progress, now: Timestamp) {
        let counts_reruns = self.counts_reruns();
        let Some(running) = &mut self.live.job else { return };
        running.since = now;
        match progress {
            Progress::Doing(what) => running.step = Step::Doing(what),
            Progress::Note(note) => self.add_note(note),
            Progress::SettingUp { what, log } => {
                running.step = Step::Doing(what);
                self.setup_log = Some(log);
            }
            Progress::GateWaiting { resource, log } => {
                (running.step, running.log) = (Step::WaitingFor(resource), Some(log));
            }
            Progress::GateRunning { log } => {
                // A review that is skipped or cancelled before this has cost nothing.
                if let (Job::Gate { name, .. }, Some(GateKind::Reviewer)) =
                    (&running.job, running.kind)
                    && counts_reruns
                    && !running.has_run
                {
                    self.checks.count_review(name);
                }
                (running.step, running.log, running.has_run) = (Step::Running, Some(log), true);
            }
        }
    }

    pub(super) fn add_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn finish_job(&mut self, outcome: Outcome, rules: &Rules) {
        let Some(RunningJob { cancelled, .. }) = self.live.job.take() else { return };
        if let Outcome::Gate { .. } | Outcome::GateOnBase { .. } = outcome {
            self.live.sight.demand_confirmation();
        } else if !matches!(outcome, Outcome::Assemble(_, Ok(Assembled::Ready(_)))) {
            // Assembling has just compared a full snapshot with the approval.
            self.live.sight.demand();
        }
        match outcome {
            Outcome::Prepare(_) | Outcome::Gate { .. } | Outcome::GateOnBase { .. }
                if cancelled => {}
            Outcome::Prepare(result) => self.finish_preparing(result),
            Outcome::Restore(result) => self.finish_restoring(result),
            Outcome::Gate { name, definition, snapshot, result } => {
                let run = match result.map_err(JobError::failure) {
                    Ok(Checked::Ran(run)) => *run,
                    Ok(Checked::SetupFailed(why)) => return self.fail_setup(snapshot.tree, why),
                    Err(Some(why)) => GateRun::could_not_run(&why),
                    Err(None) => return,
                };
                let result = GateResult::new(&name, &definition, &snapshot, run);
                let current = self.snapshot.as_ref().map(|it| &it.tree);
                self.checks.end_run(result, current, rules.now);
            }
            Outcome::GateOnBase { fails: Err(JobError::Cancelled), .. } => {}
            Outcome::GateOnBase { name, snapshot, fails } => {
                self.checks.note_base(&name, &snapshot.tree, fails.unwrap_or(false))
            }
            Outcome::Combine(result) => self.finish_combining(result, rules),
            Outcome::Rewrite(rewrite, result) => self.finish_rewrite(rewrite, result),
            Outcome::Assemble(members, result) => self.finish_assembling(&members, result, rules),
            Outcome::Commit(result) => self.finish_commit(result, cancelled, rules),
            Outcome::GoOn(result) => self.finish_going_on(result, rules),
            Outcome::Push(push, result) => self.finish_push(push, result, cancelled, rules),
            Outcome::Follow(result) => self.finish_following(result, rules),
            Outcome::Conclude(result) => self.finish_concluding(result, rules),
            Outcome::Remove(result) => self.finish_removal(result, rules.now),
            Outcome::Undo(result) => self.finish_undo(result),
        }
    }

    fn finish_preparing(&mut self, result: JobResult<Vec<String>>) {
        if !self.take_worktree(result, Next::Prepare) {
            return;
        }
        let taken_up = self.spec.remote.as_ref().and_then(|it| it.taken_up.as_ref());
        let has_task = self.spec.origin != Origin::Adopted { has_task: false }
            && taken_up.is_none_or(|it| it.has_task);
        if has_task || !self.outbox.is_empty() {
            self.phase = Phase::Working;
        } else {
            self.check_for_user();
        }
    }

    fn finish_restoring(&mut self, result: JobResult<Restored>) {
        let notes = match result {
            Ok(Restored::Moved(path)) => return self.spec.worktree = path,
            Ok(Restored::Ready { notes }) => Ok(notes),
            Err(error) => Err(error),
        };
        if self.take_worktree(notes, Next::Restore) {
            let has_message = std::mem::take(&mut self.is_reopening);
            self.phase = if has_message { Phase::Working } else { Phase::Paused(Next::Turn) };
        }
    }

    /// Says whether the worktree is ready, and still wanted. `again` is what follows a failure.
    fn take_worktree(&mut self, notes: JobResult<Vec<String>>, again: Next) -> bool {
        if !matches!(self.phase, Phase::Preparing | Phase::Restoring) {
            return false;
        }
        match notes.map_err(JobError::failure) {
            Ok(notes) => {
                self.prepared = true;
                self.notes = self.undone.take().into_iter().chain(notes).collect();
                return true;
            }
            Err(Some(why)) => self.phase = Phase::needs_you(Reason::SetupFailed, why, again),
            Err(None) => {}
        }
        false
    }

    fn fail_setup(&mut self, tree: TreeId, why: String) {
        // The files that are to be checked by now may have mended it.
        if self.snapshot_to_check().is_some_and(|it| it.tree != tree) {
            return;
        }
        if self.approval_mut().is_some_and(|it| it.split_batch()) {
            return;
        }
        self.checks.note_failed_setup(tree);
        if let Phase::Landing(_) = self.phase {
            self.setback = Some(why.clone());
        }
        if !self.phase.is_in_turn() {
            self.phase = Phase::needs_you(Reason::SetupFailed, why, Next::Check);
        }
    }

    pub(super) fn send_back_conflict(&mut self, files: Vec<String>, rules: &Rules) {
        let base = self.base_name();
        let other = match self.pull_request {
            Some(_) => format!("{base} or the pull request's branch"),
            None => base.clone(),
        };
        let detail = format!("it conflicts with {other} in {}", listed(&files));
        self.setback = Some(detail.clone());
        if rules.max_fix_rounds == 0 {
            self.phase = Phase::needs_you(Reason::Conflict, detail, Next::Turn);
        } else {
            self.send_back(super::conflict::message(&other, &files));
        }
        self.conflict = Some(Conflict { with: base, files });
    }

    /// What the user is told while a git keeps the worktree of a landed session from going.
    pub fn wait_for_git(&self) -> Option<&str> {
        let note = self.notes.iter().find(|note| note.starts_with(AWAITS_GIT));
        note.filter(|_| self.has_just_landed()).map(String::as_str)
    }

    fn finish_removal(&mut self, result: JobResult<Removed>, now: Timestamp) {
        let Phase::Closing(end) = self.phase.clone() else { return };
        match result.map_err(JobError::failure) {
            Err(None) => return,
            Err(Some(why)) | Ok(Removed::Locked { why, .. }) if end == End::Discarded => {
                let why = format!("it was not discarded, and nothing is lost: {why}");
                let next = match (self.prepared, self.has_saved_work) {
                    (true, _) => Next::Turn,
                    (false, true) => Next::Restore,
                    (false, false) => Next::Prepare,
                };
                self.setback = Some(why.clone());
                self.phase = Phase::needs_you(Reason::Blocked, why, next);
                return;
            }
            // The job starts again. It has waited some seconds for the lock, which sets the pace.
            Ok(Removed::Locked { pids, .. }) => {
                self.notes = vec![format!("{AWAITS_GIT} (process {pids}) has finished in it")];
                return;
            }
            Err(Some(why)) => self.notes = vec![format!("{WORKTREE_IS_LEFT}: {why}")],
            Ok(Removed::Gone { notes }) => self.notes = notes,
        }
        if let Some(pull) = self.pull_request.as_ref().filter(|_| end == End::Discarded) {
            let url = &pull.reference().url;
            self.notes
                .push(format!("Its pull request and its branch on GitHub are untouched: {url}"));
        }
        self.keeping = Retention::starting(now);
        self.phase = Phase::Closed(end);
    }
}
