//! A worktree is scanned in full before it is removed. Where that takes long, `approve` and `discard`
//! answer first, and the next request that depends on the removal waits for it.

use anyhow::Result;

use crate::daemon::Daemon;
use crate::daemon::bus::blocking;
use crate::daemon::core::Entry;
use crate::daemon::handle::Handle;
use crate::landing;
use crate::session::view::{SessionView, State};
use crate::worktree::deps::edited;
use crate::worktree::snapshot;

const MANY_CLONED_FILES: usize = 5_000;

pub fn is_expected(daemon: &Daemon, id: u64) -> Result<bool> {
    let worktree = daemon.core.worktree_of(id)?;
    let cloned =
        || edited::clone_records(&worktree).all().iter().map(|it| it.entries).sum::<usize>();
    Ok(snapshot::has_many_files(&worktree) || cloned() >= MANY_CLONED_FILES)
}

/// The answer for a session whose removal may have only begun.
pub async fn answer(daemon: &Handle, mut view: SessionView) -> Result<SessionView> {
    let worktree = daemon.with(|it| match it.core.entry_mut(view.id) {
        Some(entry) if is_under_way(entry) => {
            entry.was_answered_early = true;
            it.core.worktree_of(view.id).map(Some)
        }
        _ => Ok(None),
    })?;
    let Some(worktree) = worktree else { return Ok(view) };
    view.state = if view.commit.is_some() { State::Landed } else { State::Discarded };
    (view.detail, view.notes) = (None, blocking(move || landing::notes(&worktree)).await?);
    Ok(view)
}

/// Waits for the removals that were answered early.
pub async fn finished(daemon: &Handle, is_wanted: impl Fn(u64) -> bool + 'static) -> Result<()> {
    let is_awaited = move |it: &Entry| {
        it.was_answered_early && is_under_way(it) && is_wanted(it.session.spec.id)
    };
    daemon.until(move |it| Ok((!it.core.entries().any(&is_awaited)).then_some(()))).await
}

/// Its agent has ended, and no git of the user's holds the removal up.
pub fn is_under_way(Entry { session, .. }: &Entry) -> bool {
    session.phase().is_closing() && !session.agent().has_process() && !session.awaits_git()
}
