//! Why an action cannot be done now, on whichever screen it is offered.

use super::actions::{Action, Need};
use super::keymap::key_for;
use super::model::Model;
use crate::protocol::overview::Hold;
use crate::session::view::{Reason, SessionView, State};

pub const NOT_FOR_AGENTS: &str =
    "That is the developer's decision, and an agent opened this screen";

pub fn refusal(action: Action, model: &Model) -> Option<String> {
    let means_shell = matches!(action, Action::Shell | Action::Type) && model.shell().is_some();
    let general = general_refusal(action, model);
    if general.is_some() || means_shell || !action.needs(Need::Session) {
        return general;
    }
    let Some(session) = model.selected() else {
        return Some(format!("No session is selected; {} starts one", key_for(Action::New)));
    };
    Some(format!("{} {}", session.name, session_refusal(action, session)?))
}

/// Why an action cannot be done to any session.
pub fn general_refusal(action: Action, model: &Model) -> Option<String> {
    use Action::*;
    let hold = model.overview.hold.as_ref();
    let reason = match action {
        Shell if model.shell().is_some() => return None,
        Shell if !model.is_online() => "A shell can open once the daemon is back",
        _ if action.needs(Need::Daemon) && !model.is_online() => {
            "Waiting for the daemon; agents go on meanwhile"
        }
        _ if action.needs(Need::Developer) && model.run_by_agent => NOT_FOR_AGENTS,
        _ if action.needs(Need::TrustedConfig) && hold.is_some() => match hold? {
            Hold::BrokenConfig(message) => message,
            Hold::Untrusted { .. } => {
                let key = key_for(Trust);
                return Some(format!(
                    "Nothing starts or lands until you trust the config: press {key}"
                ));
            }
        },
        Grid if model.has_no_sessions() => "There are no sessions to show",
        Init if !model.setup.needs_config => "This repository already has a spinney.toml",
        Trust if !matches!(hold, Some(Hold::Untrusted { .. })) => "There is nothing new to trust",
        Locks if model.overview.locks.is_empty() => {
            "There are no resources; declare one in spinney.toml, as [resources.db]"
        }
        ResumeAll if model.cut_short() == 0 => "No session was cut short",
        Inbox if model.overview.inbox.is_empty() => "Nothing waits for you",
        NextForYou if !has_other_item(model) => "No other session needs you",
        Filter if model.has_no_sessions() => "There are no sessions to filter",
        _ => return None,
    };
    Some(reason.to_owned())
}

/// Why `action` cannot be done to `session`, as words that follow the session's name.
pub fn session_refusal(action: Action, session: &SessionView) -> Option<&'static str> {
    use Action::*;
    let has_logs = session.setup_log.is_some() || session.gates.iter().any(|g| g.log.is_some());
    let waits_for_merge = session.state == State::Landing && session.pull_request.is_some();
    Some(match (action, session.state) {
        (OpenPull, _) if session.pull_request.is_none() => "has no pull request",
        (Publish, _) if !session.lands_by_pull_request => {
            "lands on a local branch; pull requests need `strategy = \"pr\"` under [landing]"
        }
        (Approve | Publish, _) if waits_for_merge => "is already approved",
        (Type | Zoom | Reply | Check | Sync | Discard, _) if waits_for_merge => return None,
        (
            Type | Zoom | Shell | History | Review | Approve | Check | Sync | Serve | Publish
            | EditWorktree,
            State::Queued | State::Preparing,
        ) => "has not started yet",
        (Type | Zoom | Approve | Reply | Check | Sync | Publish | Discard, State::Landing) => {
            "is landing"
        }
        (Approve | Publish | Sync, State::Working) => "is still working",
        (Approve | Publish, State::Answered) => "has no changes",
        (Handoff, State::Queued | State::Preparing) => "has not started yet",
        (Handoff, State::Landing) => "is landing",
        (Approve | Publish, _) if session.reason == Some(Reason::NoChanges) => "has no changes",
        (Approve, _) if session.plan.as_ref().is_some_and(|plan| plan.text.is_empty()) => {
            "has no plan yet"
        }
        (Check | Publish, _) if session.is_planning() => "is planning",
        (Check, _) if session.gates.is_empty() && session.pull_request.is_none() => {
            "has no gates; add [[gates]] to spinney.toml"
        }
        (StopServing, _) if session.server.is_none() => "has no server running",
        (Log, _) if !has_logs && session.server.is_none() => "has no logs yet",
        (Stop, State::Paused) => "is already paused",
        (Stop, State::Ready | State::Answered | State::NeedsYou) if session.pid.is_none() => {
            "has no agent running"
        }
        (Resume, _) if !can_resume(session) && session.reason != Some(Reason::Blocked) => {
            "was not cut short"
        }
        _ => return None,
    })
}

fn has_other_item(model: &Model) -> bool {
    let selected = model.selected().map(|session| session.id);
    let has_item = |id| model.overview.inbox.iter().any(|item| item.session_id == id);
    model.matching().iter().any(|session| Some(session.id) != selected && has_item(session.id))
}

pub fn can_resume(session: &SessionView) -> bool {
    session.was_cut_short()
        || matches!(
            session.reason,
            Some(Reason::SetupFailed | Reason::Stalled | Reason::FilesChanging)
        )
}
