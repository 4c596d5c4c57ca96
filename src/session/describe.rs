//! Turns a session into what users see.

use super::Session;
use super::agent::Process;
use super::checks::Subject;
use super::event::{GateRule, Job, Rules, Verdict};
use super::jobs::{RunningJob, Step};
use super::phase::{End, Next, Phase, PullStage};
use super::view::{GateStatus, GateView, Reason, SessionView, State};
use crate::config::When;

impl Session {
    pub fn view(&self, rules: &Rules) -> SessionView {
        let spec = &self.spec;
        let (commit, forced) = match &self.phase {
            Phase::Closing(End::Landed { commit, forced })
            | Phase::Undoing(End::Landed { commit, forced })
            | Phase::Closed(End::Landed { commit, forced }) => (Some(commit.clone()), *forced),
            Phase::Landing(approval) => (None, approval.is_forced()),
            Phase::Pull(_) => (None, self.pull_request.as_ref().is_some_and(|it| it.is_forced())),
            _ => (None, false),
        };
        let subject = self.current(rules);
        let checks =
            |gate: &GateRule| gate.required && !gate.is_built_in && gate.when != When::Land;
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
            on: spec.on.as_ref().map(|parent| parent.name.clone()),
            worktree: spec.worktree.clone(),
            tree: self.tree().cloned(),
            queue: self.queue_view(),
            from: self.snapshot.as_ref().map(|it| it.from.clone()),
            gates: rules
                .gates
                .iter()
                .filter_map(|gate| self.gate_view(gate, &subject))
                .chain(self.check_views())
                .collect(),
            pull_request: self.pull_view(),
            lands_by_pull_request: spec.remote.is_some(),
            flags: self.checks.flags(&subject),
            caveats: self.checks.caveats(&subject),
            lines: self.checks.lines(),
            conflicts: self.conflict.iter().cloned().collect(),
            overlaps: Vec::new(),
            unchecked: !rules.gates.iter().any(checks),
            id: spec.id,
            port: spec.port,
            fix_round: self.checks.fix_rounds(),
            max_fix_rounds: rules.max_fix_rounds,
            summary: self.summary.clone(),
            plan: self.plan(),
            texts: Default::default(),
            revision: self.desk.revision,
            prompt: None,
            notes: self.notes.clone(),
            server: None,
            setup_log: self.setup_log.clone(),
            unsent: self.outbox.len(),
            comments: self.desk.comments.len(),
            usage: self.usage.values().copied().reduce(super::view::Usage::plus),
            since: self.since,
            commit,
            forced,
        }
    }

    /// Its files have changed, or may have while no daemon ran, and nobody has looked yet.
    pub(super) fn is_unverified(&self) -> bool {
        self.has_worktree() && self.live.sight.is_in_doubt() && !self.is_rewriting_files()
    }

    /// No snapshot or scan is about to change its view. In a turn that is never worth the wait.
    pub fn is_settled(&self) -> bool {
        let is_held = self.live.churn.held_until().is_some();
        self.phase.is_in_turn() || is_held || !(self.is_unverified() || self.checks.is_scanning())
    }

    fn detail(&self, rules: &Rules) -> Option<String> {
        if let Some(outage) = &self.live.outage {
            return Some(format!("{}\nNothing is lost, and it goes on by itself", outage.why));
        }
        if let Some(RunningJob { step: Step::Doing(what), .. }) = &self.live.job {
            return Some(what.clone());
        }
        if let Some(RunningJob { job: Job::GateOnBase { name, .. }, .. }) = &self.live.job {
            return Some(format!(
                "running {name} on {} to see if it fails there too",
                self.spec.base
            ));
        }
        let hold = || rules.hold.map(str::to_owned);
        let setback = || self.setback.as_ref().map(|why| format!("not landed: {why}"));
        let say = |text: &str| Some(text.to_owned());
        match &self.phase {
            Phase::Queued => hold().or(self.live.queued_for.clone()),
            Phase::NeedsYou { reason, detail, .. }
                if *reason != Reason::FilesChanging && self.is_out_of_reruns(rules) =>
            {
                Some(format!("{detail}\nAlso, {}", self.changing_files_detail()))
            }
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
            Phase::Working if self.live.churn.culprit().is_some() => {
                self.live.churn.culprit().map(|path| {
                    format!("{path} keeps changing, so edits show late; add it to .gitignore")
                })
            }
            Phase::Paused(Next::Turn) => say("resuming continues the same conversation"),
            Phase::Landing(approval) => hold().or(Some(self.landing_detail(approval, rules))),
            Phase::Pull(stage) => self.pull().map(|pull| match stage {
                PullStage::Open => format!("#{} waits to be merged", pull.number),
                PullStage::Following { .. } => "taking in what others pushed".into(),
                PullStage::Merged { .. } => format!("#{} was merged", pull.number),
            }),
            Phase::Syncing { .. } => Some(format!("merging {} in", self.base_name())),
            Phase::Rewriting { .. } => say("changing its files"),
            Phase::Undoing(_) => say("taking the landing back"),
            Phase::Closing(_) => say(self.wait_for_git().unwrap_or("removing the worktree")),
            Phase::Closed(End::Landed { .. }) if self.setback.is_some() => self.setback.clone(),
            Phase::Closed(End::Landed { forced: true, .. }) => say("approved with --force"),
            _ => setback(),
        }
    }

    fn gate_view(&self, gate: &GateRule, subject: &Subject) -> Option<GateView> {
        let current = self.checks.result(gate, subject).filter(|_| !self.is_unverified());
        if gate.is_built_in && current.is_none_or(|result| result.lets_through()) {
            return None;
        }
        let last = current.or_else(|| self.checks.latest_result(gate));
        let mut view = GateView {
            name: gate.name.clone(),
            command: gate.command.clone(),
            required: gate.required,
            status: if last.is_some() { GateStatus::Stale } else { GateStatus::Pending },
            earlier_status: None,
            cause: None,
            attempts: current.map_or(0, |result| result.attempts),
            tests: None,
            findings: Vec::new(),
            criteria: Vec::new(),
            artifacts: Vec::new(),
            unseen: Vec::new(),
            at_landing: gate.when == When::Land && current.is_none() && !subject.is_landing,
            on_github: false,
            url: None,
            log: last.and_then(|result| result.run.log.clone()),
            detail: None,
            since: None,
            duration_ms: None,
        };
        let is_this = |running: &&RunningJob| {
            !running.cancelled
                && matches!(&running.job, Job::Gate { name, .. } if *name == gate.name)
        };
        if let Some(running) = self.live.job.as_ref().filter(is_this) {
            (view.status, view.detail) = match &running.step {
                Step::Starting | Step::Doing(_) => (GateStatus::Pending, None),
                Step::WaitingFor(resource) => (GateStatus::Waiting, Some(resource.clone())),
                Step::Running => (GateStatus::Running, None),
            };
            view.since = Some(running.since);
            view.log = running.log.clone();
        } else if let Some(result) = current {
            (view.status, view.detail) = status_of(&result.run.verdict);
            view.unseen = result.run.unseen.clone();
            view.cause = result.cause();
            view.criteria = result.run.criteria.clone();
            view.artifacts = result.run.artifacts.clone();
            view.tests = result.run.tests;
            view.findings = result.run.findings.clone();
            view.duration_ms = Some(result.run.duration.as_millis() as u64);
        } else {
            view.earlier_status = last.map(|result| status_of(&result.run.verdict).0);
        }
        Some(view)
    }
}

fn status_of(verdict: &Verdict) -> (GateStatus, Option<String>) {
    match verdict {
        Verdict::Passed => (GateStatus::Passed, None),
        Verdict::Skipped => (GateStatus::Skipped, Some("none of its paths changed".into())),
        Verdict::Failed(failure) => (GateStatus::Failed, Some(failure.detail.clone())),
        Verdict::Rejected(why) => (GateStatus::Failed, Some(why.clone())),
        Verdict::NeedsHuman(why) => (GateStatus::NeedsHuman, Some(why.clone())),
    }
}
