//! What the list shows of the merge queue.

use crate::session::view::{SessionView, State};
use crate::tui::model::Model;

/// The sessions that are being checked together with `session`, in order, itself included. The
/// first runs the gates, and has no place in the queue because it does not wait.
fn batch_of<'a>(model: &'a Model, session: &SessionView) -> Vec<&'a SessionView> {
    let names = |one: &SessionView, other: &SessionView| {
        one.queue.as_ref().is_some_and(|queue| queue.checked_with.contains(&other.name))
    };
    let belongs =
        |it: &&SessionView| it.id == session.id || names(it, session) || names(session, it);
    let mut batch: Vec<_> = model.overview.sessions.iter().filter(belongs).collect();
    batch.sort_by_key(|it| it.queue.as_ref().map(|queue| queue.place));
    batch
}

/// `batch 2/3` or `queue #4`, and the session whose gates decide whether this one lands.
pub fn queue_status<'a>(
    model: &'a Model,
    session: &'a SessionView,
) -> Option<(String, &'a SessionView)> {
    if !model.is_online() || session.state != State::Landing {
        return None;
    }
    let batch = batch_of(model, session);
    if batch.len() < 2 {
        return Some((format!("queue #{}", session.queue.as_ref()?.place), session));
    }
    let at = batch.iter().position(|it| it.id == session.id)?;
    Some((format!("batch {}/{}", at + 1, batch.len()), batch[0]))
}
