//! What GitHub's word on a pull request leads to: gates, a fix round, the user, or the end.

use super::state::{Behind, Ending, Handover};
use crate::session::Session;
use crate::session::event::Rules;
use crate::session::phase::{Next, Phase, PullStage};
use crate::session::pull::{PullRef, PullStatus, Pushed};
use crate::session::view::{GateStatus, GateView, PullView, Reason};

impl Session {
    /// The pull request to keep an eye on.
    pub fn pull(&self) -> Option<&PullRef> {
        self.pull_request.as_ref().filter(|_| !self.is_over()).map(|it| it.reference())
    }

    pub(in crate::session) fn pushed_head(&self) -> Option<&Pushed> {
        self.pull_request.as_ref().filter(|it| !it.is_closed()).map(|it| it.head())
    }

    pub(in crate::session) fn on_pull_status(&mut self, answer: Result<PullStatus, String>) {
        let is_outdated = self.pull_request.as_mut().is_some_and(|it| it.on_status(answer));
        if is_outdated && matches!(self.phase, Phase::NeedsYou { next: Next::Check, .. }) {
            self.check_for_user();
        }
    }

    pub(in crate::session) fn failing_required_checks(&self) -> Vec<String> {
        let failing = self.pull_request.iter().flat_map(|it| it.failing_checks(self.tree()));
        failing.filter(|it| it.required).map(|it| it.name.clone()).collect()
    }

    pub(super) fn hand_pull_to_user(&mut self, reason: Reason, detail: String) {
        let tree = self.tree().cloned();
        self.pull_request.iter_mut().for_each(|it| it.hand_to_user(tree.clone()));
        self.phase = Phase::needs_you(reason, detail, Next::Check);
    }

    pub(in crate::session) fn judge_pull(&mut self, rules: &Rules) {
        let is_free = matches!(
            self.phase,
            Phase::Ready
                | Phase::Checking
                | Phase::Paused(Next::Turn | Next::Check)
                | Phase::NeedsYou { next: Next::Turn | Next::Check | Next::TurnOrCheck, .. }
                | Phase::Pull(PullStage::Open)
        );
        let is_seen = self.live.sight.is_current() && !self.live.sight.is_in_doubt();
        if !(is_free && is_seen) || self.is_rewriting_files() {
            return;
        }
        let tree = self.tree().cloned();
        let Some(pull) = &mut self.pull_request else { return };
        let is_as_pushed = tree.as_ref() == Some(&pull.head().tree);
        match tree.as_ref().and_then(|tree| Some((pull.ending(tree)?, tree.clone()))) {
            Some((Ending::Merged { head, commit }, tree)) => {
                return self.phase = Phase::Pull(PullStage::Merged { tree, head, commit });
            }
            Some((Ending::Closed, _)) => {
                let detail = format!(
                    "#{} was closed without a merge. The work is safe: reopen it, approve again \
                     for a new pull request, or discard the session",
                    pull.reference().number
                );
                return self.hand_pull_to_user(Reason::Blocked, detail);
            }
            Some((Ending::Known, _)) => return,
            None => {}
        }
        match self.phase {
            Phase::Pull(_) if !is_as_pushed => {
                self.check_for_user();
                return self.judge(rules);
            }
            Phase::Ready if is_as_pushed && pull.is_approved() => {
                self.phase = Phase::Pull(PullStage::Open)
            }
            Phase::Ready | Phase::Pull(_) => {}
            _ => return,
        }
        if self.catch_up(rules) {
            return;
        }
        let pull = self.pull_request.as_mut();
        match pull.and_then(|it| it.hand_over_news(tree.as_ref(), rules.max_fix_rounds)) {
            Some(Handover::Agent { message }) => self.send_back(message),
            Some(Handover::User { reason, detail }) => self.hand_pull_to_user(reason, detail),
            None => {}
        }
    }

    /// Begins to merge what others pushed, or a base that conflicts, into an open pull request.
    fn catch_up(&mut self, rules: &Rules) -> bool {
        let is_open = self.phase == Phase::Pull(PullStage::Open) && rules.hold.is_none();
        let Some(pull) = self.pull_request.as_mut().filter(|_| is_open) else { return false };
        match pull.take_behind() {
            Some(Behind::Branch) => {
                self.phase = Phase::Pull(PullStage::Following { tree: pull.head().tree.clone() });
                true
            }
            Some(Behind::Base) => self.sync(false, rules).is_ok(),
            None => false,
        }
    }

    pub fn pull_view(&self) -> Option<PullView> {
        self.pull_request.as_ref().map(|it| it.view(self.tree()))
    }

    pub(in crate::session) fn check_views(&self) -> impl Iterator<Item = GateView> {
        let pull = self.pull_request.as_ref();
        let is_current =
            pull.is_some_and(|it| it.checks_of(self.tree()).is_some()) && !self.is_unverified();
        let status = pull.and_then(|it| it.status());
        let is_old = self.pull_view().is_some_and(|it| it.outdated.is_some());
        status.into_iter().flat_map(|status| &status.checks).map(move |check| GateView {
            name: check.name.clone(),
            command: None,
            required: check.required,
            status: if is_current { check.status } else { GateStatus::Stale },
            earlier_status: None,
            unseen: Vec::new(),
            cause: None,
            attempts: 0,
            tests: None,
            findings: Vec::new(),
            criteria: Vec::new(),
            artifacts: Vec::new(),
            at_landing: false,
            on_github: true,
            url: check.url.clone(),
            log: check.log.clone(),
            detail: is_old.then(|| "as last seen".into()),
            since: None,
            duration_ms: None,
        })
    }
}
