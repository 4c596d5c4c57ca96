//! Gives a session to another agent, which begins a conversation of its own.

use super::commands;
use crate::error::Error;
use crate::session::event::{Rules, Successor};
use crate::session::view::State;
use crate::session::{AgentText, GO_ON, Session};

/// Why [`hand_off`] would be refused even after the agent has stopped.
pub fn check_handoff(session: &Session, successor: &Successor, rules: &Rules) -> Result<(), Error> {
    commands::require_no_hold(rules)?;
    let state = session.state();
    if state.is_finished() || state == State::Landing {
        return Err(session.refusal(&format!("is {state}, so no agent can take it over")));
    }
    if !session.has_worktree() {
        return Err(session.lack_of_files());
    }
    if session.phase().is_ended_by_job() {
        return Err(session.busy("is having its files changed"));
    }
    commands::check_message(session, &message(successor))
}

pub(super) fn hand_off(
    session: &mut Session,
    successor: Successor,
    rules: &Rules,
) -> Result<(), Error> {
    check_handoff(session, &successor, rules)?;
    if session.agent.has_process() {
        return Err(session.busy("has had its agent started again"));
    }
    commands::send(session, message(&successor), rules)?;
    let Successor { agent, model, conversation, .. } = successor;
    session.add_note(format!("Handed from {} to {agent}", session.spec.agent));
    (session.spec.agent, session.spec.model) = (agent, model);
    session.agent.begin_anew(conversation);
    Ok(())
}

fn message(successor: &Successor) -> AgentText {
    successor.message.as_deref().map_or(GO_ON.into(), AgentText::typed)
}
