//! An approval's way through the merge queue, or to the point where it is pushed.

use super::Session;
use super::changes::Snapshot;
use super::event::{Job, Outcome, Rules};
use super::phase::{Approval, Candidate, End, Next, Phase, Stage};
use super::queue::{Batch, Member, Order, Place, QueueView, Role};

use super::view::Reason;
use crate::git::CommitId;
use crate::text::listed;

impl Session {
    /// The changes that its gates judge in place of its own.
    pub(super) fn batch(&self) -> Option<&Batch> {
        match self.stage()? {
            Stage::Check(batch) | Stage::Passed(batch) | Stage::Commit(batch) => Some(batch),
            _ => None,
        }
    }

    pub(super) fn is_checking_approval(&self) -> bool {
        matches!(self.stage(), Some(Stage::Check(_) | Stage::Verify(_)))
    }

    pub(super) fn stage(&self) -> Option<&Stage> {
        if let Phase::Landing(approval) = &self.phase { Some(&approval.stage) } else { None }
    }

    pub(super) fn set_stage(&mut self, stage: Stage) {
        if let Phase::Landing(approval) = &mut self.phase {
            approval.stage = stage;
        }
    }

    pub fn place_in_queue(&self, rules: &Rules) -> Option<Place<'_>> {
        let Phase::Landing(approval) = &self.phase else { return None };
        let role = match &approval.stage {
            Stage::Queued if self.spec.remote.is_none() => {
                let lacks_review = !self.checks.has_passed_reviews(
                    approval.part.as_ref().unwrap_or(&approval.tree),
                    &approval.base_tree,
                    rules,
                );
                Role::Waiting { goes_alone: approval.forced || lacks_review }
            }
            Stage::Assemble(_) => Role::Assembling,
            Stage::Check(batch) => Role::Checking(batch),
            Stage::Passed(batch) => Role::Passed(batch),
            Stage::Failed(batch) => Role::Failed(batch),
            Stage::Commit(_) => Role::Committing,
            Stage::Carried if self.live.stop_requested => Role::Stopping,
            Stage::Carried => Role::Carried,
            _ => return None,
        };
        let Approval { tree, base_tree, part, message, time, .. } = approval.clone();
        let (id, name) = (self.spec.id, self.spec.name.clone());
        Some(Place { member: Member { id, name, tree, base_tree, part, message, time }, role })
    }

    pub(super) fn obey_queue(&mut self, order: Order) {
        self.live.place_in_queue = None;
        match (order, self.stage().cloned()) {
            (Order::Wait(place), _) => self.live.place_in_queue = Some(place),
            (Order::Interrupt, _) => {
                self.live.job.iter_mut().for_each(|it| it.is_interrupted = true)
            }
            (Order::Lead(members), _) => self.set_stage(Stage::Assemble(members)),
            (Order::Requeue, Some(Stage::Carried)) if self.live.stop_requested => {
                self.stop_landing()
            }
            (Order::Requeue, _) => self.set_stage(Stage::Queued),
            (Order::Carry, _) => self.set_stage(Stage::Carried),
            (Order::Commit, Some(Stage::Passed(batch))) => self.set_stage(Stage::Commit(batch)),
            (Order::Commit, _) => {}
        }
    }

    /// The job that the stage calls for, once nothing disturbs the worktree.
    pub(super) fn landing_job(&self, approval: &Approval, rules: &Rules) -> Option<Job> {
        let approved = approval.tree.clone();
        let job = match &approval.stage {
            Stage::Queued if self.spec.remote.is_none() => return None,
            Stage::Queued | Stage::Combine => Job::Combine { approved, is_asked: false },
            Stage::Assemble(members) => Job::Assemble(members.clone()),
            // After a `stop` the job is cancelled at once, and settles what was cut short.
            Stage::Commit(batch) if self.live.stop_requested => {
                return Some(Job::Commit(batch.clone()));
            }
            Stage::Commit(batch) => Job::Commit(batch.clone()),
            Stage::GoOn => return Some(Job::GoOn { approved }),
            _ => return None,
        };
        rules.hold.is_none().then_some(job)
    }

    /// Starts over where a stored stage no longer holds.
    pub(super) fn review_stage(&mut self, rules: &Rules) {
        let Phase::Landing(approval) = &self.phase else { return };
        // The gates may have changed since a commit was cut short.
        let is_outdated = !approval.forced
            && !self.live.stop_requested
            && self.live.job.is_none()
            && !self.unpassed(rules).is_empty();
        match approval.stage {
            // Before format 5, a local landing was checked in its worktree too.
            Stage::Verify(_) | Stage::Publish(_) if self.spec.remote.is_none() => {
                self.set_stage(Stage::Combine)
            }
            Stage::Publish(_) if is_outdated => self.set_stage(Stage::Combine),
            Stage::Commit(_) if is_outdated => self.set_stage(Stage::Queued),
            _ => {}
        }
    }

    /// Moves on as far as the snapshot and the results allow.
    pub(super) fn judge_landing(&mut self, rules: &Rules) {
        let Phase::Landing(approval) = self.phase.clone() else { return };
        let is_approved =
            |now: &Snapshot| now.tree == approval.tree && now.base_tree == approval.base_tree;
        let is_as_approved = match &approval.stage {
            Stage::Queued | Stage::Check(_) => self.snapshot.as_ref().is_some_and(is_approved),
            Stage::Verify(candidate) => self.tree() == Some(&candidate.tree),
            _ => return,
        };
        if !is_as_approved {
            return self.revoke_for_edit();
        }
        let (next, tree) = match &approval.stage {
            Stage::Check(batch) => (Stage::Passed(batch.clone()), &batch.snapshot.tree),
            Stage::Verify(candidate) => (Stage::Publish(candidate.clone()), &candidate.tree),
            _ => return,
        };
        let reviewed = approval.part.as_ref().unwrap_or(&approval.tree);
        self.checks.carry_reviews_over(reviewed, &approval.base_tree, &self.current(rules));
        let (is_complete, failed) = (self.is_check_complete(rules), self.unpassed(rules));
        if approval.forced || (is_complete && failed.is_empty()) {
            if rules.hold.is_none() && self.live.job.is_none() {
                self.set_stage(next);
            }
        } else if !is_complete || self.split_batch() {
        } else if approval.part.is_some() {
            self.setback = Some(format!("{} failed on that part alone", listed(&failed)));
            self.check_for_user();
        } else {
            let is_merged = *tree != approval.tree;
            let merged = format!(" once {} was merged in", self.spec.base);
            let when = if is_merged { &merged } else { "" };
            self.setback = Some(format!("{} failed{when}", listed(&failed)));
            match approval.stage {
                // The agent needs the base to find the cause.
                Stage::Check(_) if is_merged => self.set_stage(Stage::Combine),
                _ => self.check_for_agent(),
            }
        }
    }

    /// If it leads several changes, has the queue find out which of them is at fault.
    pub(super) fn split_batch(&mut self) -> bool {
        let batch = self.batch().filter(|batch| batch.is_shared()).cloned();
        batch.map(|batch| self.set_stage(Stage::Failed(batch))).is_some()
    }

    fn check_for_agent(&mut self) {
        self.phase = Phase::Checking;
        self.checks.set_for_user(false);
    }

    pub(super) fn finish_stage(&mut self, outcome: Outcome, rules: &Rules) {
        if let Phase::Syncing { before, .. } = self.phase.clone() {
            return self.finish_sync(*before, outcome, rules);
        }
        let Phase::Landing(approval) = self.phase.clone() else { return };
        match outcome {
            Outcome::Assembled(batch) => self.set_stage(Stage::Check(batch)),
            Outcome::Combined { snapshot, news } => self.finish_combining(approval, snapshot, news),
            Outcome::NeedsMerge => self.set_stage(Stage::Combine),
            Outcome::BaseMoved if self.spec.remote.is_some() => self.set_stage(Stage::Combine),
            Outcome::BaseMoved => self.set_stage(Stage::Queued),
            Outcome::Conflict { files } => self.send_back_conflict(files, rules),
            Outcome::Failed(_) if self.split_batch() => {}
            Outcome::Failed(why) => {
                self.setback = Some(why.clone());
                self.phase = Phase::needs_you(Reason::Blocked, why, Next::Check);
            }
            Outcome::HookRewrote(why) => {
                self.live.sight.touch();
                self.setback = Some(why);
                self.check_for_user();
            }
            _ => self.revoke_for_edit(),
        }
    }

    /// The worktree now holds `snapshot`, which has the base.
    fn finish_combining(&mut self, approval: Approval, snapshot: Snapshot, news: String) {
        self.conflict = None;
        let Snapshot { tree, from, base_tree } = snapshot;
        if self.spec.remote.is_some() {
            self.set_stage(Stage::Verify(Candidate { tree, onto: from }));
        } else if self.setback.is_some() {
            self.live.sight.touch();
            self.asides.push(super::conflict::failed_combination(&self.spec.base, &news));
            self.check_for_agent();
        } else if approval.part.is_some() {
            let base = &self.spec.base;
            self.setback = Some(format!("that part conflicts with {base}, which is now merged in"));
            self.check_for_user();
        } else {
            let stage = Stage::Queued;
            self.phase = Phase::Landing(Approval { tree, base_tree, stage, ..approval });
        }
    }

    /// The base has moved, whatever was asked for meanwhile.
    pub(super) fn note_landed(&mut self, commit: CommitId) {
        self.conflict = None;
        let approval = if let Phase::Landing(it) = &self.phase { Some(it) } else { None };
        let forced = approval.is_some_and(|it| it.forced)
            || self.published.as_ref().is_some_and(|it| it.forced);
        if approval.is_some_and(|it| it.keeps) {
            let (base, commit) = (&self.spec.base, commit.short());
            self.notes = vec![format!(
                "Landed on {base} as {commit}; `git revert {commit}` takes that back"
            )];
            self.desk.forget_commit_message();
            return self.set_stage(Stage::GoOn);
        }
        // The record then shows the results that let it land.
        if let Some(batch) = self.batch().filter(|batch| !batch.is_shared()) {
            self.snapshot = Some(batch.snapshot.clone());
        }
        self.phase = Phase::Closing(End::Landed { commit, forced });
    }

    pub(super) fn note_carried(&mut self, commit: CommitId) {
        if self.stage() == Some(&Stage::Carried) {
            self.note_landed(commit);
        }
    }

    /// After a landing that keeps the session.
    pub(super) fn finish_going_on(&mut self, outcome: Outcome, rules: &Rules) {
        if self.stage() != Some(&Stage::GoOn) {
            return;
        }
        self.live.sight.touch();
        let base = &self.spec.base;
        self.asides.push(format!("What the developer approved has landed on {base}."));
        match outcome {
            Outcome::Combined { snapshot, .. } if !snapshot.has_changes() => {
                self.phase = Phase::Paused(Next::Turn)
            }
            Outcome::Conflict { files } => self.send_back_conflict(files, rules),
            Outcome::Failed(why) => {
                self.phase = Phase::needs_you(Reason::Blocked, why, Next::Check)
            }
            _ => self.check_for_user(),
        }
        self.setback = None;
    }

    fn revoke_for_edit(&mut self) {
        self.setback = Some("the files changed after they were approved".into());
        self.check_for_user();
    }

    pub(super) fn queue_view(&self) -> Option<QueueView> {
        self.live.place_in_queue.clone().filter(|_| self.stage() == Some(&Stage::Queued))
    }

    pub(super) fn landing_detail(&self, stage: &Stage) -> String {
        let base = &self.spec.base;
        match stage {
            Stage::Queued | Stage::Failed(_) if self.spec.remote.is_none() => {
                match self.queue_view() {
                    Some(QueueView { place, checked_with }) if checked_with.is_empty() => {
                        format!("in the merge queue, place {place}")
                    }
                    Some(QueueView { checked_with, .. }) => {
                        let names: Vec<_> = checked_with.iter().map(|it| it.as_str()).collect();
                        format!("in the merge queue, checked with {}", listed(&names))
                    }
                    None => "in the merge queue".into(),
                }
            }
            Stage::Queued | Stage::Failed(_) | Stage::Combine | Stage::GoOn => {
                format!("merging {base} in")
            }
            Stage::Assemble(_) => format!("putting it on {base}"),
            Stage::Check(batch) if batch.is_shared() => {
                format!("checking it together with {base} and {}", batch.names_but(self.spec.id))
            }
            Stage::Check(_) | Stage::Verify(_) => format!("checking it together with {base}"),
            Stage::Passed(_) | Stage::Commit(_) | Stage::Carried | Stage::Publish(_) => {
                "committing".into()
            }
        }
    }
}
