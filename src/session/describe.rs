//! Turns a session into what users see.

use super::Session;
use super::checks::Subject;
use super::event::{GateRule, Job, Rules, Verdict};
use super::job::{RunningJob, Step};
use super::phase::{End, Next, Phase, PullStage};
use super::transitions::{gates, landing, verdict};
use super::view::{GateStatus, GateView, Reason, SessionView, State};
use crate::config::When;
use crate::git::locks::Locked;

pub fn view(session: &Session, rules: &Rules) -> SessionView {
    let spec = &session.spec;
    let (commit, forced) = match session.phase() {
        Phase::Closing(End::Landed { commit, forced })
        | Phase::Undoing(End::Landed { commit, forced })
        | Phase::Closed(End::Landed { commit, forced }) => (Some(commit.clone()), *forced),
        Phase::Landing(approval) => (None, approval.is_forced()),
        Phase::Pull(_) => (None, session.pull_request.as_ref().is_some_and(|it| it.is_forced())),
        _ => (None, false),
    };
    let subject = gates::current(session, rules);
    let checks = |gate: &GateRule| gate.required && !gate.is_built_in && gate.when != When::Land;
    let state = match *session.phase() {
        Phase::Ready if session.is_unverified() => State::Checking,
        // Its agent may not start, so nobody should wait for it to.
        Phase::Working if !session.agent.has_process() && rules.hold.is_some() => State::Queued,
        _ => session.state(),
    };
    SessionView {
        name: spec.name.clone(),
        title: spec.title.clone(),
        issue: spec.issue.clone(),
        agent: spec.agent.clone(),
        model: spec.model.clone(),
        pid: session.agent.pid(),
        state,
        reason: session.phase().reason(),
        detail: detail(session, rules),
        doing: session.agent.doing().filter(|_| state == State::Working).map(Into::into),
        branch: spec.branch.clone(),
        base: spec.base.clone(),
        on: spec.on.as_ref().map(|parent| parent.name.clone()),
        worktree: spec.worktree.clone(),
        tree: session.files.tree().cloned(),
        queue: landing::queue_view(session),
        from: session.files.snapshot().map(|it| it.from.clone()),
        gates: rules
            .gates
            .iter()
            .filter_map(|gate| gate_view(session, gate, &subject))
            .chain(check_views(session))
            .collect(),
        pull_request: session.pull_view(),
        lands_by_pull_request: spec.remote.is_some(),
        flags: session.checks.flags(&subject),
        caveats: session.checks.caveats(&subject),
        lines: session.checks.lines(),
        conflicts: session.landing.conflict.iter().cloned().collect(),
        overlaps: Vec::new(),
        unchecked: !rules.gates.iter().any(checks),
        id: spec.id,
        port: spec.port,
        fix_round: session.checks.fix_rounds(),
        max_fix_rounds: rules.max_fix_rounds,
        summary: session.agent.summary().map(Into::into),
        summaries: session.turns.summaries.of(session.files.tree()),
        plan: session.plan(),
        texts: Default::default(),
        revision: session.review.revision,
        prompt: None,
        notes: session.notes.clone(),
        server: None,
        setup_log: session.files.setup_log.clone(),
        unsent: session.agent.unsent().len(),
        comments: session.review.comments.len(),
        usage: session.usage().total(),
        usage_by: session.usage(),
        since: session.lifecycle.since,
        commit,
        forced,
    }
}

pub fn detail(session: &Session, rules: &Rules) -> Option<String> {
    if let Some(outage) = &session.landing.outage {
        return Some(format!("{}\nNothing is lost, and it goes on by itself", outage.why));
    }
    if let Some(RunningJob { step: Step::Doing(what), .. }) = &session.job {
        return Some(what.clone());
    }
    if let Some(RunningJob { job: Job::GateOnBase { name, .. }, .. }) = &session.job {
        return Some(format!(
            "running {name} on {} to see if it fails there too",
            session.spec.base
        ));
    }
    let hold = || rules.hold.map(str::to_owned);
    let failure = || session.landing.failure.as_ref().map(|why| format!("not landed: {why}"));
    let say = |text: &str| Some(text.to_owned());
    match session.phase() {
        Phase::Queued => hold().or(session.lifecycle.queued_for.clone()),
        Phase::NeedsYou { reason, detail, .. }
            if *reason != Reason::FilesChanging && gates::is_out_of_reruns(session, rules) =>
        {
            Some(format!("{detail}\nAlso, {}", verdict::changing_files_detail(session)))
        }
        Phase::NeedsYou { detail, .. } => say(detail),
        Phase::Working if let Some(delay) = session.agent.retry_delay(rules) => {
            Some(format!("rate-limited; it goes on after {}", humantime::format_duration(delay)))
        }
        Phase::Checking if verdict::is_settling(session) && session.job.is_none() => {
            say("waiting for the files to stop changing")
        }
        Phase::Working if !session.agent.has_process() => hold(),
        Phase::Working if session.agent.is_drafting() && !session.agent.unsent().is_empty() => {
            say("a message waits until you send or clear your line in the pane")
        }
        Phase::Checking if session.agent.is_drafting() && session.job.is_none() => {
            say("the gates wait until you send or clear your line in the pane")
        }
        Phase::Working if session.files.churn.culprit().is_some() => {
            session.files.churn.culprit().map(|path| {
                format!("{path} keeps changing, so edits show late; add it to .gitignore")
            })
        }
        Phase::Paused(Next::Turn) => say("resuming continues the same conversation"),
        Phase::Landing(approval) => {
            hold().or(Some(landing::landing_detail(session, approval, rules)))
        }
        Phase::Pull(stage) => session.pull().map(|pull| match stage {
            PullStage::Open => format!("#{} waits to be merged", pull.number),
            PullStage::Following { .. } => "taking in what others pushed".into(),
            PullStage::Merged { .. } => format!("#{} was merged", pull.number),
        }),
        Phase::Syncing { .. } => Some(format!("merging {} in", session.spec.base_name())),
        Phase::Rewriting { .. } => say("changing its files"),
        Phase::Undoing(_) => say("taking the landing back"),
        Phase::Closing(_) if session.awaits_git() => {
            session.landing.awaited_git.as_ref().map(Locked::why_removal_waits)
        }
        Phase::Closing(_) => say("removing the worktree"),
        Phase::Closed(End::Landed { .. }) if session.landing.failure.is_some() => {
            session.landing.failure.clone()
        }
        Phase::Closed(End::Landed { forced: true, .. }) => say("approved with --force"),
        _ => failure(),
    }
}

fn check_views(session: &Session) -> impl Iterator<Item = GateView> {
    let pull = session.pull_request.as_ref();
    let is_current = pull.is_some_and(|it| it.checks_of(session.files.tree()).is_some())
        && !session.is_unverified();
    let status = pull.and_then(|it| it.status());
    let is_old = session.pull_view().is_some_and(|it| it.outdated.is_some());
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

fn gate_view(session: &Session, gate: &GateRule, subject: &Subject) -> Option<GateView> {
    let current = session.checks.result(gate, subject).filter(|_| !session.is_unverified());
    if gate.is_built_in && current.is_none_or(|result| result.lets_through()) {
        return None;
    }
    let last = current.or_else(|| session.checks.latest_result(gate));
    if last.is_none() && session.is_only_asking() && !session.checks.is_requested() {
        return None;
    }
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
        !running.cancelled && matches!(&running.job, Job::Gate { name, .. } if *name == gate.name)
    };
    if let Some(running) = session.job.as_ref().filter(is_this) {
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

fn status_of(verdict: &Verdict) -> (GateStatus, Option<String>) {
    match verdict {
        Verdict::Passed => (GateStatus::Passed, None),
        Verdict::Skipped => (GateStatus::Skipped, Some("none of its paths changed".into())),
        Verdict::Failed(failure) => (GateStatus::Failed, Some(failure.detail.clone())),
        Verdict::Rejected(why) => (GateStatus::Failed, Some(why.clone())),
        Verdict::NeedsHuman(why) => (GateStatus::NeedsHuman, Some(why.clone())),
    }
}
