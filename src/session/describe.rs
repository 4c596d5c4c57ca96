//! Turns a session into what users see.

use super::Session;
use super::agent::Process;
use super::event::{GateRule, Job, Rules};
use super::jobs::{RunningJob, Step};
use super::phase::{End, Next, Phase, Stage};
use super::view::{GateStatus, GateView, SessionView, State};

impl Session {
    pub fn view(&self, rules: &Rules) -> SessionView {
        let spec = &self.spec;
        let (commit, forced) = match &self.phase {
            Phase::Closing(End::Landed { commit, forced })
            | Phase::Closed(End::Landed { commit, forced }) => (Some(commit.clone()), *forced),
            Phase::Landing(approval) => (None, approval.forced),
            _ => (None, false),
        };
        let state = match self.phase {
            Phase::Ready if self.is_unverified() => State::Checking,
            // Its agent may not start, so nobody should wait for it to.
            Phase::Working if !self.has_process() && rules.hold.is_some() => State::Queued,
            _ => self.state(),
        };
        SessionView {
            name: spec.name.clone(),
            title: spec.title.clone(),
            issue: spec.issue.clone(),
            agent: spec.agent.clone(),
            pid: self.running().map(|running| running.pid),
            state,
            reason: self.phase.reason(),
            detail: self.detail(rules),
            branch: spec.branch.clone(),
            base: spec.base.clone(),
            worktree: spec.worktree.clone(),
            tree: self.tree().cloned(),
            gates: rules.gates.iter().map(|gate| self.gate_view(gate)).collect(),
            conflicts: self.conflict.iter().cloned().collect(),
            unchecked: !rules.gates.iter().any(|gate| gate.required),
            id: spec.id,
            port: spec.port,
            fix_round: self.fix_rounds,
            max_fix_rounds: rules.max_fix_rounds,
            summary: self.summary.clone(),
            notes: self.notes.clone(),
            setup_log: self.setup_log.clone(),
            unsent: self.outbox.len(),
            usage: self.usage.values().copied().reduce(super::view::Usage::plus),
            since: self.since,
            commit,
            forced,
        }
    }

    /// Its files may have changed while no daemon ran, and nobody has looked yet.
    fn is_unverified(&self) -> bool {
        self.has_worktree() && !self.live.sight.has_ever_seen()
    }

    /// Whether its view could still be overturned by a snapshot that is due.
    pub fn may_show_old_pass(&self) -> bool {
        self.results.iter().any(|result| Some(&result.tree) == self.tree())
            || self.phase == Phase::Ready
    }

    fn detail(&self, rules: &Rules) -> Option<String> {
        if let Some(RunningJob { step: Step::Doing(what), .. }) = &self.live.job {
            return Some(what.clone());
        }
        let hold = || rules.hold.map(str::to_owned);
        let setback = || self.setback.as_ref().map(|why| format!("not landed: {why}"));
        let say = |text: &str| Some(text.to_owned());
        match &self.phase {
            Phase::Queued => hold().or(self.live.queued_for.clone()),
            Phase::NeedsYou { detail, .. } => say(detail),
            Phase::Working if self.awaits_retry => Some(format!(
                "rate-limited; it goes on after {}",
                humantime::format_duration(self.retry_delay(rules))
            )),
            Phase::Checking if self.is_settling() && self.live.job.is_none() => {
                say("waiting for the files to stop changing")
            }
            Phase::Working if self.process == Process::None => hold(),
            Phase::Working if self.is_drafting() && !self.outbox.is_empty() => {
                say("a message waits until you send or clear your line in the pane")
            }
            Phase::Checking if self.is_drafting() && self.live.job.is_none() => {
                say("the gates wait until you send or clear your line in the pane")
            }

            Phase::Paused(Next::Turn) => say("resuming continues the same conversation"),
            Phase::Landing(approval) => hold().or(match approval.stage {
                Stage::Queued if !rules.may_land => say("in the merge queue"),
                Stage::Queued | Stage::Combine => Some(format!("merging {} in", self.spec.base)),
                Stage::Verify(_) => Some(format!("checking it together with {}", self.spec.base)),
                Stage::Publish(_) => say("committing"),
            }),
            Phase::Closing(_) => say("removing the worktree"),
            Phase::Closed(End::Landed { forced: true, .. }) => say("approved with --force"),
            _ => setback(),
        }
    }

    fn gate_view(&self, gate: &GateRule) -> GateView {
        let current = self.tree().and_then(|tree| self.result_on(gate, tree));
        let current = current.filter(|_| !self.is_unverified());
        let last = current.or_else(|| self.results.iter().rfind(|result| result.name == gate.name));
        let mut view = GateView {
            name: gate.name.clone(),
            required: gate.required,
            status: if last.is_some() { GateStatus::Stale } else { GateStatus::Pending },
            cause: None,
            attempts: current.map_or(0, |result| result.attempts),
            tests: None,
            findings: Vec::new(),
            log: last.and_then(|result| result.run.log.clone()),
            detail: None,
            since: None,
            duration_ms: None,
        };
        let is_this = |running: &&RunningJob| {
            !running.cancelled
                && matches!(&running.job, Job::Gate { name, .. } if *name == gate.name)
        };
        let unconfirmed = self.live.unconfirmed.as_ref().filter(|result| result.name == gate.name);
        if let Some(running) = self.live.job.as_ref().filter(is_this) {
            (view.status, view.detail) = match &running.step {
                Step::Starting | Step::Doing(_) => (GateStatus::Pending, None),
                Step::WaitingFor(resource) => (GateStatus::Waiting, Some(resource.clone())),
                Step::Running => (GateStatus::Running, None),
            };
            view.since = Some(running.since);
            view.log = running.log.clone();
        } else if let Some(result) = unconfirmed {
            view.status = GateStatus::Running;
            view.log = result.run.log.clone();
        } else if let Some(result) = current {
            let failure = result.run.failure.as_ref();
            view.status = if failure.is_some() { GateStatus::Failed } else { GateStatus::Passed };
            view.cause = failure.map(|failure| failure.cause);
            view.detail = failure.map(|failure| failure.detail.clone());
            view.tests = result.run.tests;
            view.findings = result.run.findings.clone();
            view.duration_ms = Some(result.run.duration.as_millis() as u64);
        }
        view
    }
}
