//! Which keys the hint bar offers first for the selected session.

use crate::session::view::{Reason, SessionView, State};
use crate::tui::actions::{Action, Binding};
use crate::tui::model::Model;

/// Moves the hints that fit the selected session to the front.
pub fn rank(hints: &mut Vec<&'static Binding>, model: &Model) {
    let session = model.selected().filter(|_| model.marked.is_empty());
    let first = session.map_or(&[][..], fitting_actions);
    let place = |action| first.iter().position(|it| *it == action);
    let is_asking = |it: &SessionView| it.is_planning() || it.is_in_dialog();
    hints.retain(|hint| match hint.action {
        // Otherwise the first is not about the selected session, and the list offers the second.
        Action::Restore | Action::Finished => place(hint.action).is_some(),
        Action::Handoff => place(hint.action).is_some(),
        // The notice below the list offers it.
        Action::ResumeAll => false,
        // Only changes are approved, so this must not look like the answer to what an agent asks.
        Action::Approve => !session.is_some_and(is_asking),
        _ => true,
    });
    hints.sort_by_key(|hint| place(hint.action).unwrap_or(usize::MAX));
}

fn fitting_actions(session: &SessionView) -> &'static [Action] {
    use Action::*;
    match (session.state, session.reason) {
        (_, Some(Reason::Permission | Reason::Question)) => &[Inbox, Type],
        (_, Some(Reason::Plan)) => &[Inbox, Reply],
        (_, Some(Reason::GatesFailed)) => &[Log, Reply, Review, Handoff],
        (_, Some(Reason::NeedsHuman)) => &[Review, Log, Reply],
        (_, Some(Reason::NoChanges)) => &[Reply, Type, Discard],
        (_, Some(Reason::Conflict)) => &[Resume, Review, Shell],
        (_, Some(Reason::Blocked)) => &[Reply, Resume],
        (_, Some(Reason::Stalled | Reason::AgentFailed)) => &[Resume, Reply, Handoff, History],
        (_, Some(Reason::FilesChanging)) => &[Resume, Shell],
        (_, Some(Reason::SetupFailed)) => &[Log, Resume, Discard],
        (State::Ready | State::NeedsYou, _) => &[Review, Approve, Reply],
        (State::Answered, _) => &[Review, Reply, Discard],
        (State::Working, _) => &[Type, Review, Reply],
        (State::Checking | State::Landing, _) => &[Log, Review],
        (State::Paused, _) => &[Resume, Review],
        (State::Queued | State::Preparing, _) => &[],
        (State::Landed | State::Discarded, _) => &[Review, Restore, Finished],
    }
}
