//! A session that is made again from what is on disk, because its record was lost.

use jiff::Timestamp;

use super::agent::Agent;
use super::phase::{End, Next, Phase};
use super::view::Reason;
use super::{Retention, Session, Spec};
use crate::git::CommitId;

/// How far a session had come, by what it left on disk.
#[derive(Clone, Debug, PartialEq)]
pub enum RecoveredState {
    Unstarted,
    Worktree,
    /// At this time, which puts the rebuilt landings in order.
    Removed(Timestamp),
}

/// It has no results and no approval, and nothing runs for it until the user or its agent acts.
pub fn rebuilt(
    spec: Spec,
    state: &RecoveredState,
    landed: Option<CommitId>,
    conversation: String,
    now: Timestamp,
) -> Session {
    let name = &spec.name;
    let detail = format!(
        "its record was lost and has been rebuilt; its files are untouched. `spinney resume \
             {name}` goes on with the task. If that is done, approve it once `spinney check` passes"
    );
    let end = landed.map(|commit| End::Landed { commit, forced: false });
    let phase = match (state, end) {
        (RecoveredState::Removed(_), end) => Phase::Closed(end.unwrap_or(End::Discarded)),
        (_, Some(end)) => Phase::Closing(end),
        (RecoveredState::Worktree, None) => {
            Phase::needs_you(Reason::Blocked, detail, Next::TurnOrCheck)
        }
        (RecoveredState::Unstarted, None) => Phase::Paused(Next::Queue),
    };
    let mut session = Session::new(spec, String::new(), now);
    // A host that outlived the record ignores the ids that it has delivered before.
    session.agent = Agent::new(conversation, now.as_millisecond().unsigned_abs());
    session.lifecycle.enter(phase);
    if *state != RecoveredState::Unstarted {
        session.files.on_prepared();
    }
    if let RecoveredState::Removed(time) = *state {
        (session.lifecycle.since, session.retention) = (time, Retention::starting(now));
    }
    session
}
