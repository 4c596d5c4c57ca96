//! Marked sessions, and which of them an action takes.

use super::actions::Action;
use super::model::Model;
use super::refusals;
use crate::session::view::{SessionView, State};

impl Model {
    pub fn marked_sessions(&self) -> impl Iterator<Item = &SessionView> {
        self.overview.sessions.iter().filter(|session| self.marked.contains(&session.id))
    }

    /// Marks or unmarks the selected session, and goes on to the next.
    pub fn mark(&mut self) {
        let Some(id) = self.selected().map(|session| session.id) else { return };
        if !self.marked.remove(&id) {
            self.marked.insert(id);
        }
        self.select_row(self.row() + 1);
    }

    /// Marks all that the filter shows, or unmarks them if they all are marked.
    pub fn mark_all(&mut self) {
        let open = self.listed().into_iter().filter(|session| !session.state.is_finished());
        let listed: Vec<_> = open.map(|session| session.id).collect();
        if listed.iter().all(|id| self.marked.contains(id)) {
            self.marked.retain(|id| !listed.contains(id));
        } else {
            self.marked.extend(listed);
        }
    }
}

/// For an action that takes marked sessions: how to ask for it, and how to say that it is done.
pub fn verbs(action: Action) -> Option<(&'static str, &'static str)> {
    Some(match action {
        Action::Approve => ("Approve", "Approved"),
        Action::Reply => ("Reply to", "Replied to"),
        Action::Check => ("Check", "Checking"),
        Action::Sync => ("Merge the base into", "Synced"),
        Action::Stop => ("Stop", "Stopped"),
        Action::Resume => ("Resume", "Resumed"),
        Action::Discard => ("Discard", "Discarded"),
        _ => return None,
    })
}

/// Whether `action`, asked for in the list, means the marked sessions.
pub fn are_meant(action: Action, model: &Model) -> bool {
    verbs(action).is_some() && model.marked_sessions().next().is_some()
}

/// The reason if `action` can be done to none of the marked sessions.
pub fn refusal(action: Action, model: &Model) -> Option<String> {
    refusals::general_refusal(action, model).or_else(|| {
        let reasons = model.marked_sessions().map(|session| why_left_out(action, session));
        Some(reasons.collect::<Option<Vec<_>>>()?.join("\n"))
    })
}

/// Why `action` skips this session, as a sentence that starts with its name.
pub fn why_left_out(action: Action, session: &SessionView) -> Option<String> {
    let why = refusals::session_refusal(action, session).or_else(|| match action {
        Action::Approve if session.state != State::Ready || session.tree.is_none() => {
            Some("is not ready")
        }
        Action::Approve => session.why_approved_alone(),
        _ => None,
    })?;
    Some(format!("{} {why}", session.name))
}
