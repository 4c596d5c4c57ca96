//! The rules that join a session's state machines: what each event does to them, which phase
//! follows, and which effects the new state calls for.

mod commands;
pub(super) mod gates;
pub(super) mod handoff;
mod jobs;
pub(super) mod landing;
mod own_lock;
mod plan;
mod pull_jobs;
mod pull_status;
mod restore;
mod snapshots;
pub(super) mod stack;
mod sync;
mod turn;
pub(super) mod verdict;

use super::Session;
use super::event::{Admission, Effect, Event, Rules};
use super::phase::{Next, Phase};
use super::view::Reason;
use crate::error::Error;

pub(super) fn record(session: &mut Session, event: Event, rules: &Rules) -> Result<(), Error> {
    match event {
        Event::Command(command) => commands::on_command(session, command, rules)?,
        Event::Agent(event) => turn::on_agent_event(session, event, rules),
        Event::FilesChanged => session.files.on_changed(rules.clock),
        Event::NeedSnapshot => session.files.freshness.demand(),
        Event::SnapshotEnded(result) => snapshots::on_snapshot(session, result, rules),
        Event::WorktreeLost(why) => restore::lose_worktree(session, why),
        Event::Scanned(outcome) => session.checks.end_scan(outcome),
        Event::Checkpointed => session.turns.on_saved(),
        Event::CheckpointFailed { why, lacks_room } => {
            session.notes.extend(session.turns.on_failed(&why, lacks_room, rules.clock))
        }
        Event::Progress(progress) => jobs::note_progress(session, progress, rules.now),
        Event::JobEnded(outcome) => jobs::finish_job(session, outcome, rules),
        Event::Admission(admission) => admit(session, admission),
        Event::Queue(order) => landing::on_queue_order(session, order, rules),
        Event::Carried(commit) => landing::note_carried(session, commit, rules),
        Event::Resolved => session.checks.forget_scans(rules),
        Event::Pull(answer) => pull_status::on_pull_status(session, answer),
        Event::Note(note) => session.add_note(note),
        Event::Reconsider => {}
    }
    Ok(())
}

/// Compares what the state calls for with what is under way, and returns the difference.
pub(super) fn advance(session: &mut Session, rules: &Rules) -> Vec<Effect> {
    on_clock(session, rules);
    commands::stop_when_due(session);
    own_lock::notice_freed_lock(session, rules);
    if *session.phase() == Phase::Working
        && session.agent.has_gone_quiet()
        && !own_lock::uses_lock(session, rules)
    {
        let ended = session.agent.end_turn();
        turn::on_report(session, ended, rules);
    }
    turn::follow_turn(session);
    let checkpoint = snapshots::checkpoint_effect(session, rules);
    if session.has_worktree() {
        verdict::judge(session, rules);
        pull_status::judge_pull(session, rules);
    }
    stack::follow_parent(session, rules);
    pull_jobs::follow_outage(session, rules);
    let job = jobs::job_effect(session, rules);
    turn::follow_turn(session);
    let agent = turn::agent_effect(session, rules);
    session.agent.set_alarms(session.lifecycle.phase(), rules);
    session.own_lock.follow(own_lock::own_obstacle(session, rules).is_some(), rules.clock);
    [
        job,
        session.agent.dialog_effect(),
        agent,
        session.agent.transcript_effect(),
        snapshots::snapshot_effect(session, rules),
        gates::scan_effect(session, rules),
        checkpoint,
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn on_clock(session: &mut Session, rules: &Rules) {
    session.files.on_clock(rules.clock);
    if session.own_lock.alarm.take_due(rules.clock) {
        own_lock::give_up_on_own_lock(session, rules);
    }
    if let Some(report) = session.agent.on_clock(session.lifecycle.phase(), rules) {
        turn::on_report(session, report, rules);
    }
}

fn admit(session: &mut Session, admission: Admission) {
    match admission {
        _ if *session.phase() != Phase::Queued => {}
        Admission::Start => session.lifecycle.enter(Phase::Preparing),
        Admission::Wait(why) => session.lifecycle.queued_for = Some(why),
        Admission::Blocked(why) => {
            session.lifecycle.enter(Phase::needs_you(Reason::Blocked, why, Next::Prepare))
        }
    }
}
