//! What the user can tell a session, and when that is refused.

use super::{handoff, plan, pull_jobs, pull_status, restore, stack, sync, turn, verdict};
use crate::error::Error;
use crate::git::TreeId;
use crate::session::agent::GO_ON;
use crate::session::changes::Snapshot;
use crate::session::event::{Command, Rules};
use crate::session::landing::Approval;
use crate::session::phase::{End, Next, Phase, PullStage};
use crate::session::view::{Reason, State};
use crate::session::{AgentText, Session};
use crate::text::listed;

const LONGEST_MESSAGE: usize = 1 << 20;
const MOST_UNSENT: usize = 100;

pub(super) fn on_command(
    session: &mut Session,
    command: Command,
    rules: &Rules,
) -> Result<(), Error> {
    let moves_work_on = !matches!(command, Command::Review(_) | Command::Stop);
    carry_out(session, command, rules)?;
    if moves_work_on {
        session.checks.reset_reruns();
        session.files.churn.reset();
    }
    Ok(())
}

fn carry_out(session: &mut Session, command: Command, rules: &Rules) -> Result<(), Error> {
    session.require_kept()?;
    let is_over = session.phase().is_over();
    let gives_up = matches!(command, Command::Stop | Command::Discard);
    let may_interrupt = matches!(command, Command::Stop) || pull_jobs::waits_to_push(session);
    match command {
        Command::Restore => restore::restore(session, rules),
        Command::Undo { force } => restore::undo(session, force, rules),
        _ if is_over && session.state() == State::Discarded => Err(session
            .refusal("was discarded")
            .hint(format!("`spinney restore {}` brings it back", session.spec.name))),
        Command::Send(text) if is_over => restore::reopen(session, AgentText::typed(&text), rules),
        _ if is_over => Err(session.refusal("has already landed")),
        Command::Review(change) => session.review.change(change).map_err(Error::refused),
        _ if session.phase().is_committing() && !may_interrupt => {
            Err(session.refusal("is landing right now"))
        }
        Command::Resume if session.landing.outage.is_some() => {
            session.landing.outage.iter_mut().for_each(|outage| outage.retry_at = None);
            session.lifecycle.is_stop_due = false;
            Ok(())
        }
        _ if session.phase().is_catching_up() && !gives_up => {
            Err(session.busy("is catching up with its pull request"))
        }
        _ if session.phase().is_syncing() && !gives_up => {
            Err(session.busy(&format!("is merging {} in", session.spec.base_name())))
        }
        _ if session.phase().is_rewriting() && !gives_up => {
            Err(session.busy("is having its files changed"))
        }
        Command::Rewrite(rewrite) => sync::rewrite(session, rewrite, rules),
        Command::Publish { tree, force } => pull_jobs::publish(session, tree, force, rules),
        Command::Sync => sync::sync(session, true, rules),
        Command::Send(text) => send(session, AgentText::typed(&text), rules),
        Command::HandOff(successor) => handoff::hand_off(session, successor, rules),
        Command::Reject(remark) => reject(session, &remark, rules),
        Command::Check { again } => check(session, again),
        Command::Approve { tree, force, .. } if session.is_planning() => {
            plan::approve_plan(session, tree, force, rules)
        }
        Command::Approve { tree, force, message, keeps, part } => {
            approve(session, tree, force, message, (keeps, part), rules)
                .map(|()| session.review.seal())
        }
        Command::Stop => {
            stop(session);
            Ok(())
        }
        Command::Resume => resume(session, rules),
        Command::Discard => {
            session.lifecycle.enter(Phase::Closing(End::Discarded));
            session.checks.end_request();
            Ok(())
        }
    }
}

pub(super) fn check_message(session: &Session, text: &str) -> Result<(), Error> {
    if text.trim().is_empty() {
        return Err(Error::refused("the message is empty"));
    }
    if text.len() > LONGEST_MESSAGE {
        return Err(Error::refused("the message is over the limit of 1 MiB")
            .hint("Name a file in it instead"));
    }
    if session.agent.unsent().len() >= MOST_UNSENT {
        return Err(session.refusal(&format!("already has {MOST_UNSENT} messages waiting")));
    }
    Ok(())
}

pub(super) fn send(session: &mut Session, text: AgentText, rules: &Rules) -> Result<(), Error> {
    check_message(session, &text)?;
    if !session.agent.has_process() {
        require_no_hold(rules)?;
    }
    let was_approved = matches!(*session.phase(), Phase::Landing(_));
    turn::on_user_stepped_in(session);
    session.checks.forget_infra_failures();
    session.plan.iter_mut().for_each(|plan| plan.expect_another());
    turn::post(session, text);
    session.landing.failure = was_approved.then(|| "it was sent back to the agent".into());
    Ok(())
}

fn reject(session: &mut Session, remark: &str, rules: &Rules) -> Result<(), Error> {
    let mut message = crate::session::comment::rejection(&session.review.comments, remark);
    if message.is_empty() {
        return Err(session.refusal("has no comments to send, and the message is empty"));
    }
    if session.is_planning() {
        message.push(format!("\n\n{}", crate::session::plan::SENT_BACK));
    }
    send(session, message, rules)?;
    session.review.comments.clear();
    Ok(())
}

fn check(session: &mut Session, again: bool) -> Result<(), Error> {
    if !session.has_worktree() {
        return Err(session.lack_of_files());
    }
    if let Phase::Landing(_) = *session.phase() {
        return Err(session.refusal("is landing, which runs the gates"));
    }
    if session.is_planning() {
        return Err(session.refusal("is planning; no gate runs until the plan is accepted"));
    }
    session.checks.forget_infra_failures();
    if again {
        session.checks.forget_results();
    }
    session.checks.request();
    session.files.stop_settling();
    session.files.freshness.demand();
    match *session.phase() {
        Phase::NeedsYou { next: Next::TurnOrCheck, .. } => verdict::check_for_user(session),
        // No gate answers what happened on GitHub, which this very check may have found out.
        Phase::NeedsYou { reason: Reason::Blocked, .. } if session.spec.remote.is_some() => {}
        Phase::NeedsYou { next: Next::Check, .. }
        | Phase::NeedsYou { reason: Reason::Conflict, .. } => verdict::check_for_user(session),
        _ => {}
    }
    Ok(())
}

/// The files, unless the agent is still changing them.
pub(super) fn snapshot_between_turns(session: &Session) -> Result<&Snapshot, Error> {
    if session.phase().is_in_turn() {
        let name = &session.spec.name;
        return Err(session
            .refusal("is in a turn")
            .hint(format!("Wait for it to end, or `spinney stop {name}`")));
    }
    session
        .files
        .snapshot()
        .filter(|_| session.has_worktree())
        .ok_or_else(|| session.lack_of_files())
}

pub(super) fn require_as_seen(
    session: &Session,
    tree: Option<TreeId>,
    snapshot: &Snapshot,
) -> Result<(), Error> {
    if tree.as_ref().is_some_and(|seen| seen.as_str().len() < 7) {
        return Err(Error::refused("`--tree` needs at least 7 characters of the tree's id"));
    }
    let is_other = |seen: &TreeId| !snapshot.tree.as_str().starts_with(seen.as_str());
    if let Some(seen) = tree.filter(is_other) {
        let now = snapshot.tree.short();
        let (name, seen) = (&session.spec.name, seen.short());
        return Err(Error::outdated(format!("{name} has changed: its tree is {now}, not {seen}")));
    }
    Ok(())
}

fn approve(
    session: &mut Session,
    tree: Option<TreeId>,
    force: bool,
    message: String,
    (keeps, part): (bool, Option<TreeId>),
    rules: &Rules,
) -> Result<(), Error> {
    require_no_hold(rules)?;
    if keeps && session.spec.remote.is_some() {
        return Err(session.refusal("lands through a pull request, which takes all of its changes and goes on until it is merged"));
    }
    let name = &session.spec.name;
    if let Phase::Landing(_) | Phase::Pull(_) = *session.phase() {
        return Err(session.refusal("is already approved"));
    }
    let snapshot = snapshot_between_turns(session)?;
    if !snapshot.has_changes() {
        return Err(session.refusal("has no changes to land"));
    }
    require_as_seen(session, tree, snapshot)?;
    let unpassed = verdict::unpassed(session, rules).into_iter();
    let names: Vec<_> = unpassed.chain(pull_status::failing_required_checks(session)).collect();
    if !force && !names.is_empty() {
        let refusal =
            session.refusal(&format!("has not passed {} on these changes", listed(&names)));
        return Err(
            refusal.hint(format!("`spinney check {name}` runs the gates; --force overrides them"))
        );
    }
    if message.trim().is_empty() {
        return Err(Error::refused("the commit message is empty"));
    }
    if let Some(why) = stack::obstacle_from_parent(session, rules) {
        return Err(session.refusal(&why));
    }
    let approval = Approval::new(snapshot, message, force, rules.now).keeping(keeps, part);
    let tree = session.files.tree().cloned();
    session.pull_request.iter_mut().for_each(|it| it.on_approval(tree.as_ref()));
    begin_landing(session, approval);
    Ok(())
}

pub(super) fn begin_landing(session: &mut Session, approval: Approval) {
    session.lifecycle.enter(Phase::Landing(approval));
    session.landing.on_approved();
    session.checks.end_request();
    session.lifecycle.is_stop_requested = false;
}

fn stop(session: &mut Session) {
    session.lifecycle.is_stop_requested = true;
    session.checks.end_request();
    session.lifecycle.is_stop_due =
        session.phase().is_ended_by_job() && !pull_jobs::waits_to_push(session);
    let next = match session.phase() {
        _ if session.lifecycle.is_stop_due => return,
        phase if phase.is_in_turn() => Next::Turn,
        Phase::Queued => Next::Queue,
        Phase::Preparing => Next::Prepare,
        Phase::Restoring => Next::Restore,
        Phase::Checking | Phase::Pull(PullStage::Open) => Next::Check,
        Phase::Landing(_) => return stop_landing(session),
        _ => return,
    };
    session.lifecycle.enter(Phase::Paused(next));
}

pub(super) fn stop_when_due(session: &mut Session) {
    if session.lifecycle.is_stop_due && !session.phase().is_ended_by_job() {
        stop(session);
    }
}

pub(super) fn stop_landing(session: &mut Session) {
    session.landing.failure = Some("it was stopped".into());
    session.lifecycle.enter(Phase::Paused(Next::Check));
}

fn resume(session: &mut Session, rules: &Rules) -> Result<(), Error> {
    let (Phase::Paused(next) | Phase::NeedsYou { next, .. }) = *session.phase() else {
        return Err(
            session.refusal(&format!("is {}, so there is nothing to resume", session.state()))
        );
    };
    require_no_hold(rules)?;
    match next {
        Next::Answer => {
            return Err(session.refusal("has a dialog open").hint("Answer it in its pane"));
        }
        Next::Queue => session.lifecycle.enter(Phase::Queued),
        Next::Prepare => session.lifecycle.enter(Phase::Preparing),
        Next::Restore => session.lifecycle.enter(Phase::Restoring),
        Next::Check => {
            session.checks.take_on_base_failures();
            verdict::begin_check(session);
        }
        Next::Turn | Next::TurnOrCheck => {
            let conflict = session
                .landing
                .conflict
                .as_ref()
                .filter(|_| session.phase().reason() == Some(Reason::Conflict));
            match conflict {
                Some(conflict) => turn::post(
                    session,
                    crate::session::conflict::message(&conflict.with, &conflict.files),
                ),
                None if session.agent.unsent().is_empty() && session.agent.has_begun() => {
                    turn::post(session, GO_ON);
                }
                None => turn::begin_turn(session),
            }
        }
    }
    turn::on_user_stepped_in(session);
    session.checks.forget_infra_failures();
    session.lifecycle.is_stop_requested = false;
    Ok(())
}

pub(super) fn require_no_hold(rules: &Rules) -> Result<(), Error> {
    rules.hold.map_or(Ok(()), |why| Err(Error::refused(why)))
}
