//! Which of the gates that are due the session wants to run in its present state.

use super::{turn, verdict};
use crate::config::{GateKind, When};
use crate::git::TreeId;
use crate::session::Session;
use crate::session::changes::Snapshot;
use crate::session::checks::Subject;
use crate::session::event::{Effect, GateRule, Job, Rules};
use crate::session::job::RunningJob;
use crate::session::phase::Phase;

/// The files as they were last seen, or the batch that it leads.
pub(in crate::session) fn current<'a>(session: &Session, rules: &Rules<'a>) -> Subject<'a> {
    let batch = session.phase().batch();
    Subject {
        snapshot: batch.map(|it| &it.snapshot).or(session.files.snapshot()).cloned(),
        gates: rules.gates,
        is_landing: session.phase().approval().is_some_and(|it| it.is_on_base()),
        is_shared: batch.is_some_and(|it| it.is_shared()),
    }
}

/// The files that gates are started for, which lag behind during a check that was asked for.
pub(super) fn to_check<'a>(session: &Session, rules: &Rules<'a>) -> Subject<'a> {
    Subject { snapshot: snapshot_to_check(session).cloned(), ..current(session, rules) }
}

pub(super) fn snapshot_to_check(session: &Session) -> Option<&Snapshot> {
    let batch = session.phase().batch().map(|it| &it.snapshot);
    session.checks.requested_snapshot().or(batch).or(session.files.snapshot())
}

/// The tree whose clean checkout is needed: a command gate runs for it, or is about to.
pub fn tree_being_checked<'a>(session: &'a Session, rules: &Rules) -> Option<&'a TreeId> {
    if let Some(RunningJob { job: Job::Gate { snapshot, .. }, kind, .. }) = &session.job
        && *kind == Some(GateKind::Command)
    {
        return Some(&snapshot.tree);
    }
    let is_coming = session.has_worktree()
        && !rules.closing_down
        && wanted_gate(session, rules).is_some_and(|it| it.kind == GateKind::Command)
        && !is_out_of_reruns(session, rules);
    snapshot_to_check(session).map(|snapshot| &snapshot.tree).filter(|_| is_coming)
}

fn wants_all_gates(session: &Session) -> bool {
    match session.phase() {
        _ if session.is_planning() => false,
        Phase::Landing(approval) => approval.is_being_checked() && !approval.skips_gates(),
        phase => {
            (*phase == Phase::Checking && !session.is_only_asking())
                || (session.checks.is_requested() && session.has_worktree())
        }
    }
}

fn wants(session: &Session, gate: &GateRule) -> bool {
    let follows_edits =
        gate.when == When::Change && turn::follows_agent(session) && !session.is_planning();
    let can_run = |it: &Snapshot| it.has_changes() && !session.checks.has_failed_setup(&it.tree);
    wants_all_gates(session) || (follows_edits && session.files.snapshot().is_some_and(can_run))
}

/// The next command or reviewer that is due and wanted.
fn wanted_gate<'a>(session: &Session, rules: &Rules<'a>) -> Option<&'a GateRule> {
    let due = session.checks.due(&to_check(session, rules));
    due.into_iter().find(|gate| gate.kind != GateKind::Scan && wants(session, gate))
}

pub(super) fn gate_to_try_on_base<'a>(
    session: &Session,
    rules: &Rules<'a>,
) -> Option<&'a GateRule> {
    let is_time = *session.phase() == Phase::Checking;
    session.checks.gate_to_try_on_base(&to_check(session, rules)).filter(|_| is_time)
}

/// A turn has its own time limit, and an edit ends a landing, so neither needs a limit on runs.
pub(super) fn counts_reruns(session: &Session) -> bool {
    !session.phase().is_in_turn() && !matches!(*session.phase(), Phase::Landing(_))
}

/// A gate would run now, but changing files have caused too many runs already.
pub(in crate::session) fn is_out_of_reruns(session: &Session, rules: &Rules) -> bool {
    let next = wanted_gate(session, rules).zip(session.files.tree());
    counts_reruns(session)
        && !session.checks.is_requested()
        && next.is_some_and(|(gate, tree)| !session.checks.reruns().allow(&gate.name, tree))
}

pub(super) fn gate_job(session: &Session, rules: &Rules) -> Option<Job> {
    let must_wait = (session.agent.is_drafting() || verdict::is_settling(session))
        && !session.checks.is_requested();
    if must_wait || !session.has_worktree() || is_out_of_reruns(session, rules) {
        return None;
    }
    let snapshot = snapshot_to_check(session)?.clone();
    let due = wanted_gate(session, rules);
    let freshness = &session.files.freshness;
    // A result holds for its tree whatever is on disk, so a wrong guess costs only time.
    let may_start_early = due.is_some_and(|gate| gate.kind == GateKind::Command)
        && snapshot.has_changes()
        && !freshness.is_stale()
        && (*session.phase() == Phase::Checking || freshness.has_met_demand());
    if !(freshness.is_current() || may_start_early || session.checks.requested_snapshot().is_some())
    {
        return None;
    }
    let GateRule { name, definition, .. } =
        due.or_else(|| gate_to_try_on_base(session, rules))?.clone();
    Some(match due {
        Some(_) => {
            let (run, is_shared) = (session.checks.next_run(), current(session, rules).is_shared);
            Job::Gate { name, definition, snapshot, run, is_shared }
        }
        None => Job::GateOnBase { name, definition, snapshot },
    })
}

/// Whether the job that runs `gate` on `tree` should go on.
pub(super) fn still_wants_gate(
    session: &Session,
    gate: &GateRule,
    tree: &TreeId,
    running: &RunningJob,
) -> bool {
    let is_outdated = snapshot_to_check(session).is_none_or(|it| it.tree != *tree);
    let outlives_edits = running.has_run && !running.is_speculative;
    wants(session, gate) && (!is_outdated || outlives_edits)
}

/// Scans read git's objects and not the disk, so they run beside any job.
pub(super) fn scan_effect(session: &mut Session, rules: &Rules) -> Option<Effect> {
    if session.checks.is_scanning() || !session.has_worktree() || rules.closing_down {
        return None;
    }
    let is_wanted = |gate: &&GateRule| {
        let follows_edits =
            gate.when == When::Change && !session.is_planning() && !session.is_only_asking();
        gate.kind == GateKind::Scan && (follows_edits || wants_all_gates(session))
    };
    let scans = |subject: &Subject| -> Vec<GateRule> {
        session.checks.due(subject).into_iter().filter(is_wanted).cloned().collect()
    };
    let subject = Some(to_check(session, rules)).filter(|subject| !scans(subject).is_empty());
    let subject = subject.unwrap_or_else(|| current(session, rules));
    let gates = scans(&subject);
    if gates.is_empty() && session.checks.has_inspected(&subject, rules) {
        return None;
    }
    session.checks.begin_scan(subject, gates, rules)
}
