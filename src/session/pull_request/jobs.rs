//! What is pushed to a pull request and on whose word, and what follows each job for it.

use super::{Outage, PullRequest};
use crate::config::GateKind;
use crate::git::TreeId;
use crate::session::Session;
use crate::session::checks::GateResult;
use crate::session::commands::require_no_hold;
use crate::session::event::{Job, Rules};
use crate::session::landing::{Approval, Withdrawal};
use crate::session::outcome::{Concluded, Followed, JobError, JobResult, Sent};
use crate::session::phase::{Next, Phase, PullStage};
use crate::session::pull::{PullJob, PullRef, Push, Pushed};
use crate::session::texts::DraftKind;
use crate::session::view::Reason;
use crate::text::listed;

impl Session {
    /// The last approval or `publish` has reached GitHub, or waits until it can.
    pub fn has_pushed_or_waits(&self) -> bool {
        self.live.has_pushed || self.live.outage.is_some()
    }

    pub(in crate::session) fn waits_to_push(&self) -> bool {
        self.phase.is_committing() && self.live.outage.is_some() && self.live.job.is_none()
    }

    /// Has the files pushed as a draft. Only scans must pass, since a pushed secret is out for good.
    pub(in crate::session) fn publish(
        &mut self,
        seen: Option<TreeId>,
        force: bool,
        rules: &Rules,
    ) -> Result<(), String> {
        require_no_hold(rules)?;
        if self.spec.remote.is_none() {
            return Err(self.refusal(
                "lands on a local branch. Only a session that began with `strategy = \"pr\"` \
                 under [landing] has a pull request",
            ));
        }
        if self.is_planning() {
            return Err(self.refusal("is planning; nothing is pushed until the plan is approved"));
        }
        if matches!(self.phase, Phase::Landing(_) | Phase::Pull(_)) {
            return Err(self.refusal("is already approved or published"));
        }
        let snapshot = self.snapshot_between_turns()?;
        if !snapshot.has_changes() {
            return Err(self.refusal("has no changes to publish"));
        }
        self.require_as_seen(seen, snapshot)?;
        let current = self.current(rules);
        let scans = rules.gates.iter().filter(|gate| gate.required && gate.kind == GateKind::Scan);
        let unpassed: Vec<_> = scans
            .filter(|gate| {
                !self.checks.result(gate, &current).is_some_and(GateResult::lets_through)
            })
            .map(|gate| &gate.name)
            .collect();
        if !force && !unpassed.is_empty() {
            return Err(self.refusal(&format!(
                "has not passed {}, and a push cannot be taken back. `spinney check {}` shows why; --force overrides it",
                listed(&unpassed),
                self.spec.name
            )));
        }
        if let Some(why) = self.obstacle_from_parent(rules) {
            return Err(self.refusal(&why));
        }
        let (message, before) = (self.commit_message(), self.phase.clone());
        self.begin_landing(Approval::of_draft(snapshot, message, rules.now, before));
        Ok(())
    }

    /// The job that the phase calls for, once nothing disturbs the worktree.
    pub(in crate::session) fn pull_job(&self, rules: &Rules) -> Option<Job> {
        let is_too_soon = self.live.outage.as_ref().is_some_and(|it| it.retry_at.is_some());
        let is_stopped = self.live.stop_requested && self.phase.is_committing();
        if (is_too_soon || rules.hold.is_some()) && !is_stopped {
            return None;
        }
        Some(Job::Pull(match self.phase.clone() {
            Phase::Landing(approval) => {
                let candidate = approval.to_push()?.clone();
                let open = self.pull_request.as_ref().filter(|it| !it.is_closed());
                let text = self.draft(DraftKind::PullRequest).unwrap_or_default();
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
                let pull = self.pull_request.as_ref()?;
                let (pull, pushed) = (pull.reference().clone(), pull.head().clone());
                PullJob::Conclude { tree, pull, pushed, head, commit }
            }
            _ => return None,
        }))
    }

    pub(in crate::session) fn finish_push(
        &mut self,
        push: Push,
        result: JobResult<Sent>,
        is_cancelled: bool,
        rules: &Rules,
    ) {
        let outage = self.live.outage.take();
        match result {
            Ok(Sent::Pushed { head, pull }) => self.note_push(push, head, pull),
            _ if is_cancelled && !rules.closing_down => self.stop_landing(),
            _ if is_cancelled || self.is_over() => {}
            Ok(Sent::NoLongerOpen) => {
                let why = "its pull request is no longer open".into();
                self.withdraw(Withdrawal::ForUser(why), rules);
            }
            Ok(Sent::Outdated) => self.start_landing_over(),
            Ok(Sent::Edited) => self.withdraw(Withdrawal::Edited, rules),
            Ok(Sent::HookRewrote(why)) => self.withdraw(Withdrawal::ForUser(why), rules),
            Err(JobError::Unreachable { why, until }) => {
                self.live.outage = Some(Outage::after(outage, why, until, rules))
            }
            Err(error) => self.fail_landing(error, rules),
        }
    }

    pub(in crate::session) fn finish_following(
        &mut self,
        result: JobResult<Followed>,
        rules: &Rules,
    ) {
        match self.unless_failed(result, rules) {
            Some(Followed::To(head)) => {
                self.live.sight.touch();
                self.pull_request.iter_mut().for_each(|it| it.on_followed(head.clone()));
                self.phase = Phase::Pull(PullStage::Open);
            }
            Some(Followed::Conflict(files)) => self.send_back_conflict(files, rules),
            Some(Followed::Edited) => self.check_for_user(),
            None => {}
        }
    }

    pub(in crate::session) fn finish_concluding(
        &mut self,
        result: JobResult<Concluded>,
        rules: &Rules,
    ) {
        if let Ok(Concluded::Landed(commit)) = &result {
            // Even if it was discarded meanwhile.
            self.note_landed(commit.clone());
        }
        match self.unless_failed(result, rules) {
            Some(Concluded::LeftOver) => self.keep_left_over(),
            Some(Concluded::Edited) => self.check_for_user(),
            Some(Concluded::Landed(_)) | None => {}
        }
    }

    /// Deals with the failure of a job that catches up with the pull request.
    fn unless_failed<T>(&mut self, result: JobResult<T>, rules: &Rules) -> Option<T> {
        let outage = self.live.outage.take();
        match result {
            _ if self.is_over() => {}
            Ok(value) => return Some(value),
            Err(JobError::Unreachable { why, until }) => {
                self.live.outage = Some(Outage::after(outage, why, until, rules))
            }
            Err(JobError::Failed(why)) => self.hand_pull_to_user(Reason::Blocked, why),
            Err(JobError::Cancelled) => {}
        }
        None
    }

    fn note_push(&mut self, push: Push, head: Pushed, pull: PullRef) {
        let Some(approval) = self.approval().cloned() else { return };
        let earlier = self.pull_request.take();
        self.pull_request =
            Some(PullRequest::after_push(earlier, push, (pull, head), approval.is_forced()));
        self.desk.forget_commit_message();
        self.live.has_pushed = true;
        match approval.phase_before_draft() {
            Some(before) => self.go_on_with_new_files(before.clone()),
            None if self.live.stop_requested => self.phase = Phase::Paused(Next::Check),
            None => self.phase = Phase::Pull(PullStage::Open),
        }
    }

    fn keep_left_over(&mut self) {
        let Some(pull) = self.pull_request.take() else { return };
        self.live.sight.touch();
        let detail = format!(
            "#{} was merged, but the worktree has changes that are not in it. They are safe: \
             resuming checks them for a new pull request, and `spinney discard {}` gives them up",
            pull.reference().number,
            self.spec.name
        );
        self.phase = Phase::needs_you(Reason::Blocked, detail, Next::Check);
    }

    /// Ends the wait after an outage when it is time, or when nothing waits any more.
    pub(in crate::session) fn mind_outage(&mut self, rules: &Rules) {
        let waits = self.phase.is_committing() || self.phase.is_catching_up();
        self.live.outage.take_if(|_| !waits);
        if let Some(outage) = &mut self.live.outage {
            outage.retry_at.take_if(|due| *due <= rules.clock);
        }
    }
}
