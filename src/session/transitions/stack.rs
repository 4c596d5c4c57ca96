//! How a session follows its parent's edits, waits for it to land, and then moves to the base.

use super::{landing, pull_status, sync, verdict};
use crate::git::{CommitId, TreeId};
use crate::session::event::Rules;
use crate::session::landing::{Route, Withdrawal};
use crate::session::phase::{End, Next, Phase, PullStage};
use crate::session::stack::{ParentState, Stack, Work};
use crate::session::view::Reason;
use crate::session::{Session, SessionName};

pub fn as_parent(session: &Session) -> ParentState {
    match session.phase() {
        Phase::Closing(end) | Phase::Closed(end) | Phase::Undoing(end) => match end {
            End::Landed { .. } => ParentState::Landed,
            End::Discarded => ParentState::Discarded,
        },
        phase => {
            let is_still = session.has_worktree()
                && !phase.is_in_turn()
                && !session.is_job_changing_files()
                && !session.is_unverified()
                && session.landing.conflict.is_none();
            let snapshot = session.files.snapshot().filter(|_| is_still);
            ParentState::Open(Work {
                tree: snapshot.filter(|_| !verdict::is_settling(session)).map(|it| it.tree.clone()),
                has_no_changes: session.spec.on.is_none()
                    && snapshot.is_some_and(|it| !it.has_changes()),
                may_be_landing: session.phase().approval().is_some() || session.is_unverified(),
                pushed: pull_status::pushed_head(session)
                    .filter(|head| Some(&head.tree) == session.files.tree())
                    .map(|head| head.commit.clone()),
            })
        }
    }
}

/// The parent's commit that the session must build on in place of its files. Only that may be
/// pushed with it.
pub fn builds_on_pushed(session: &Session, parent: &Session) -> Option<CommitId> {
    let head = pull_status::pushed_head(parent)?;
    (session.phase().approval().is_some() || parent.files.tree() == Some(&head.tree))
        .then(|| head.commit.clone())
}

fn parent<'a>(
    session: &'a Session,
    rules: &'a Rules,
) -> Option<(&'a SessionName, &'a ParentState)> {
    Some((&session.spec.on.as_ref()?.name, rules.parent.as_ref()?))
}

/// GitHub stacks a pull request only on a branch of the repository itself.
fn stacks_pull_requests(session: &Session) -> bool {
    session.spec.remote.as_ref().is_some_and(|it| !it.repository.pushes_to_fork())
}

/// The parent, while an approval has to wait for it.
pub(super) fn awaited_parent<'a>(
    session: &'a Session,
    rules: &'a Rules,
) -> Option<&'a SessionName> {
    let (name, state) = parent(session, rules)?;
    let is_pushed = matches!(state, ParentState::Open(Work { pushed: Some(_), .. }));
    let is_queued = session.phase().approval().is_none_or(|it| it.is_queued());
    (is_queued && !(is_pushed && stacks_pull_requests(session))).then_some(name)
}

/// Why an approval would wait without end.
pub(super) fn obstacle_from_parent(session: &Session, rules: &Rules) -> Option<String> {
    let (_, state) = parent(session, rules)?;
    let parent = awaited_parent(session, rules)?;
    match state {
        ParentState::Landed => None,
        ParentState::Discarded => Some(orphan_advice(session, parent)),
        ParentState::Open(work) if work.has_no_changes => None,
        _ if session.spec.route() == Route::PullRequest && !stacks_pull_requests(session) => {
            Some(format!("builds on {parent}, whose pull request has to be merged first"))
        }
        ParentState::Open(work) if work.may_be_landing => None,
        ParentState::Open(_) => Some(format!(
            "builds on {parent}, which has to go first: `spinney approve {parent} {}`",
            session.spec.name
        )),
    }
}

fn orphan_advice(session: &Session, parent: &SessionName) -> String {
    let (name, base) = (&session.spec.name, &session.spec.base);
    format!(
        "builds on {parent}, which was discarded. `spinney restore {parent}` brings that back, \
         and `spinney sync {name}` moves this change to {base} without it"
    )
}

pub(super) fn leave_discarded_parent(session: &mut Session, rules: &Rules) {
    if rules.parent == Some(ParentState::Discarded) {
        leave_parent(session);
    }
}

fn leave_parent(session: &mut Session) {
    if session.spec.on.take().is_some() {
        session.landing.stack =
            Stack { is_leaving: session.files.has_had_worktree(), ..Stack::default() };
    }
}

pub(super) fn follow_parent(session: &mut Session, rules: &Rules) {
    if session.phase().is_over() || session.is_job_changing_files() {
        return;
    }
    let waits_to_land = session.phase().approval().is_some_and(|it| it.is_queued());
    match &rules.parent {
        Some(ParentState::Landed) => leave_parent(session),
        Some(ParentState::Open(work)) if waits_to_land && work.has_no_changes => {
            leave_parent(session)
        }
        _ if *session.phase() == Phase::Preparing => leave_discarded_parent(session, rules),
        _ => {}
    }
    if let Some(why) = obstacle_from_parent(session, rules).filter(|_| waits_to_land) {
        landing::withdraw(session, Withdrawal::ForUser(format!("it {why}")), rules);
    }
    match parent(session, rules) {
        Some((parent, ParentState::Discarded)) if *session.phase() == Phase::Ready => {
            let advice = format!("it {}", orphan_advice(session, parent));
            session.lifecycle.enter(Phase::needs_you(Reason::Blocked, advice, Next::Check));
            session.landing.stack.is_orphaned = true;
        }
        Some((_, ParentState::Open(Work { tree, .. }))) => {
            let tree = tree.clone();
            if std::mem::take(&mut session.landing.stack.is_orphaned)
                && session.phase().reason() == Some(Reason::Blocked)
            {
                verdict::check_for_user(session);
            }
            let is_new =
                |tree: &TreeId| session.files.snapshot().is_some_and(|own| own.base_tree != *tree);
            if tree.as_ref().is_some_and(is_new) {
                merge_when_idle(session, tree, rules);
            }
        }
        None if session.landing.stack.is_leaving => merge_when_idle(session, None, rules),
        _ => {}
    }
}

fn merge_when_idle(session: &mut Session, parent_tree: Option<TreeId>, rules: &Rules) {
    let is_idle = matches!(*session.phase(), Phase::Ready | Phase::Pull(PullStage::Open))
        || matches!(session.phase().reason(), Some(Reason::GatesFailed | Reason::NeedsHuman));
    let is_due = is_idle && !session.agent.is_drafting() && !session.is_unverified();
    let attempt = session.files.tree().cloned().map(|own| (own, parent_tree));
    if is_due && attempt != session.landing.stack.tried && sync::sync(session, false, rules).is_ok()
    {
        session.landing.stack.tried = attempt;
    }
}
