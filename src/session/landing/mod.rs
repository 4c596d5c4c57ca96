//! Gives a session's [`Approval`] its events, and moves the session on when the approval ends.

mod approval;

pub(super) use approval::{Approval, Route, Withdrawal};

use super::Session;
use super::event::{Job, Rules};
use super::outcome::{Assembled, Committed, JobError, JobResult, Merged};
use super::phase::{End, Next, Phase};
use super::queue::{Batch, Member, Order, Place, QueueView};
use super::view::Reason;
use crate::git::CommitId;

impl Session {
    pub(super) fn approval(&self) -> Option<&Approval> {
        if let Phase::Landing(approval) = &self.phase { Some(approval) } else { None }
    }

    pub(super) fn approval_mut(&mut self) -> Option<&mut Approval> {
        if let Phase::Landing(approval) = &mut self.phase { Some(approval) } else { None }
    }

    pub(super) fn route(&self) -> Route {
        if self.spec.remote.is_some() { Route::PullRequest } else { Route::MergeQueue }
    }

    pub(super) fn batch(&self) -> Option<&Batch> {
        self.approval()?.batch()
    }

    /// Does nothing if the approval was taken back meanwhile.
    pub(super) fn step_approval(
        &mut self,
        rules: &Rules,
        step: impl FnOnce(&mut Approval) -> Option<Withdrawal>,
    ) {
        if let Some(withdrawal) = self.approval_mut().and_then(step) {
            self.withdraw(withdrawal, rules);
        }
    }

    pub(super) fn withdraw(&mut self, withdrawal: Withdrawal, rules: &Rules) {
        let why = match withdrawal {
            Withdrawal::Conflict(files) => return self.send_back_conflict(files, rules),
            Withdrawal::Stopped => return self.stop_landing(),
            Withdrawal::Edited => {
                self.check_for_user();
                "the files changed after they were approved".into()
            }
            Withdrawal::ForUser(why) => {
                self.live.sight.touch();
                self.check_for_user();
                why
            }
            Withdrawal::ForAgent { why, news } => {
                if let Some(news) = news {
                    self.live.sight.touch();
                    self.asides.push(super::conflict::failed_combination(&self.spec.base, &news));
                }
                self.phase = Phase::Checking;
                self.checks.set_for_user(false);
                why
            }
            Withdrawal::Blocked(why) => {
                self.phase = Phase::needs_you(Reason::Blocked, why.clone(), Next::Check);
                why
            }
        };
        self.setback = Some(why);
    }

    pub(super) fn fail_landing(&mut self, error: JobError, rules: &Rules) {
        self.step_approval(rules, |it| it.on_failure(error.failure()?));
    }

    pub fn place_in_queue(&self, rules: &Rules) -> Option<Place<'_>> {
        let is_in_queue = self.route() == Route::MergeQueue && self.spec.on.is_none();
        let approval = self.approval().filter(|_| is_in_queue)?;
        let (tree, base_tree) = approval.reviewed();
        let is_reviewed = || self.checks.has_passed_reviews(tree, base_tree, rules);
        let role = approval.role(is_reviewed, self.live.stop_requested)?;
        Some(Place { member: approval.member(self.spec.id, self.spec.name.clone()), role })
    }

    pub(super) fn on_queue_order(&mut self, order: Order, rules: &Rules) {
        self.live.place_in_queue =
            if let Order::Wait(it) = &order { Some(it.clone()) } else { None };
        if let (Order::Interrupt, Some(running)) = (&order, &mut self.live.job) {
            running.is_interrupted = true;
        }
        let is_stopping = self.live.stop_requested;
        self.step_approval(rules, |it| it.on_order(order, is_stopping));
    }

    pub(super) fn landing_job(&self, approval: &Approval, rules: &Rules) -> Option<Job> {
        let is_held = rules.hold.is_some() || self.awaited_parent(rules).is_some();
        approval.job(self.route(), is_held, self.live.stop_requested)
    }

    /// The gates may have changed since a commit was cut short.
    pub(super) fn review_stage(&mut self, rules: &Rules) {
        let is_idle = self.approval().is_some() && !self.live.stop_requested && !self.has_job();
        let (route, lacks_passes) = (self.route(), is_idle && !self.unpassed(rules).is_empty());
        self.approval_mut().into_iter().for_each(|it| it.review_stage(route, lacks_passes));
    }

    /// Moves on as far as the snapshot and the results allow.
    pub(super) fn judge_landing(&mut self, rules: &Rules) {
        let Phase::Landing(approval) = &self.phase else { return };
        if approval.is_revoked_by(self.snapshot.as_ref()) {
            return self.withdraw(Withdrawal::Edited, rules);
        }
        if !approval.is_being_checked() {
            return;
        }
        let ((tree, base_tree), subject) = (approval.reviewed(), self.current(rules));
        self.checks.carry_reviews_over(tree, base_tree, &subject);
        let results = approval::Results {
            is_complete: self.is_check_complete(rules),
            unpassed: self.unpassed(rules),
            may_go_on: rules.hold.is_none() && !self.has_job(),
        };
        let base = self.base_name();
        self.step_approval(rules, |it| it.on_results(results, &base));
    }

    pub(super) fn finish_assembling(
        &mut self,
        members: &[Member],
        result: JobResult<Assembled>,
        rules: &Rules,
    ) {
        // The approval may have been taken back meanwhile, or given again.
        if !self.approval().is_some_and(|it| it.is_assembling(members)) {
            return;
        }
        match result {
            Ok(assembled) => self.step_approval(rules, |it| it.on_assembled(assembled)),
            Err(error) => self.fail_landing(error, rules),
        }
    }

    pub(super) fn finish_merging(&mut self, result: JobResult<Merged>, rules: &Rules) {
        let (route, base) = (self.route(), self.base_name());
        match result {
            Ok(merged) => {
                self.conflict.take_if(|_| matches!(merged, Merged::Clean { .. }));
                self.step_approval(rules, |it| it.on_merged(merged, route, &base));
            }
            Err(error) => self.fail_landing(error, rules),
        }
    }

    pub(super) fn finish_commit(
        &mut self,
        result: JobResult<Committed>,
        is_cancelled: bool,
        rules: &Rules,
    ) {
        match result {
            Ok(Committed::Landed { commit, .. }) => self.note_landed(commit),
            // The next daemon commits it again.
            _ if is_cancelled && rules.closing_down => {}
            _ if is_cancelled && self.live.stop_requested => self.stop_landing(),
            _ if is_cancelled => self.start_landing_over(),
            Ok(Committed::BaseMoved) => self.start_landing_over(),
            Ok(Committed::HookRewrote(why)) => self.withdraw(Withdrawal::ForUser(why), rules),
            Err(error) => self.fail_landing(error, rules),
        }
    }

    pub(super) fn start_landing_over(&mut self) {
        let route = self.route();
        self.approval_mut().into_iter().for_each(|it| it.start_over(route));
    }

    /// The base has moved, whatever was asked for meanwhile.
    pub(super) fn note_landed(&mut self, commit: CommitId) {
        self.conflict = None;
        if self.approval_mut().is_some_and(Approval::on_landed) {
            self.notes = vec![self.revert_note(&commit)];
            return self.desk.forget_commit_message();
        }
        let forced = self.approval().is_some_and(Approval::is_forced)
            || self.pull_request.as_ref().is_some_and(|it| it.is_forced());
        // The record then shows the results that let it land.
        if let Some(batch) = self.batch().filter(|batch| !batch.is_shared()) {
            self.snapshot = Some(batch.snapshot.clone());
        }
        self.phase = Phase::Closing(End::Landed { commit, forced });
    }

    /// For a session that goes on after a landing, which `undo` then no longer takes back.
    pub(super) fn revert_note(&self, commit: &CommitId) -> String {
        let (base, commit) = (&self.spec.base, commit.short());
        format!("Landed on {base} as {commit}; `git revert {commit}` takes that back")
    }

    pub(super) fn note_carried(&mut self, commit: CommitId) {
        if self.approval().is_some_and(Approval::is_carried) {
            self.note_landed(commit);
        }
    }

    /// After a landing that keeps the session.
    pub(super) fn finish_going_on(&mut self, result: JobResult<Merged>, rules: &Rules) {
        let Some(result) = result.map_or_else(|it| it.failure().map(Err), |it| Some(Ok(it))) else {
            return;
        };
        if !self.approval().is_some_and(Approval::has_landed) {
            return;
        }
        self.live.sight.touch();
        let base = &self.spec.base;
        self.asides.push(format!("What the developer approved has landed on {base}."));
        match result {
            Ok(Merged::Clean { snapshot, .. }) if !snapshot.has_changes() => {
                self.phase = Phase::Paused(Next::Turn)
            }
            Ok(Merged::Clean { .. } | Merged::Edited) => self.check_for_user(),
            Ok(Merged::Conflict(files)) => self.send_back_conflict(files, rules),
            Err(why) => self.phase = Phase::needs_you(Reason::Blocked, why, Next::Check),
        }
        self.setback = None;
    }

    pub(super) fn queue_view(&self) -> Option<QueueView> {
        self.live
            .place_in_queue
            .clone()
            .filter(|_| self.approval().is_some_and(Approval::is_queued))
    }

    pub(super) fn landing_detail(&self, approval: &Approval, rules: &Rules) -> String {
        match self.awaited_parent(rules) {
            Some(parent) => format!("waits for {parent}, which goes first"),
            None => {
                approval.detail(self.spec.id, self.route(), &self.base_name(), self.queue_view())
            }
        }
    }
}
