//! A worktree is scanned in full before it is removed. Where that takes long, `approve` and `discard`
//! answer first, and the next request that depends on the removal waits for it.

use std::time::Duration;

use anyhow::Result;

use super::repository::in_worktree;
use crate::daemon::bus::blocking;
use crate::daemon::core::Entry;
use crate::daemon::handle::Handle;
use crate::daemon::overview;
use crate::landing;
use crate::session::view::{SessionView, State};
use crate::worktree::deps::edited;
use crate::worktree::snapshot;

const MANY_CLONED_FILES: usize = 5_000;
/// Past this, as with a slow `on_remove`, a request goes on and finds the session still closing.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// False too if a git lock would keep the worktree from going, which the user must hear of.
pub async fn is_expected(daemon: &Handle, id: u64) -> Result<bool> {
    in_worktree(daemon, id, |worktree| {
        let cloned =
            || edited::clone_records(worktree).all().iter().map(|it| it.entries).sum::<usize>();
        let is_large = snapshot::has_many_files(worktree) || cloned() >= MANY_CLONED_FILES;
        Ok(is_large && !worktree.own_locks().iter().any(|lock| lock.exists()))
    })
    .await
}

/// The session as it is about to be.
pub async fn answer(daemon: &Handle, id: u64) -> Result<SessionView> {
    let (mut view, worktree) = daemon.with(|it| {
        let entry = it.core.entry_mut(id).filter(|entry| is_under_way(entry));
        let is_early = entry.map(|entry| entry.was_answered_early = true).is_some();
        Ok((overview::view_of(it, id)?, is_early.then(|| it.core.worktree_of(id)).transpose()?))
    })?;
    let Some(worktree) = worktree else { return Ok(view) };
    let notes = move || {
        let notes = landing::notes(&worktree).unwrap_or_default().into_iter();
        Ok(notes.chain(landing::displaced(&worktree)).collect())
    };
    view.state = if view.commit.is_some() { State::Landed } else { State::Discarded };
    (view.detail, view.notes) = (None, blocking(notes).await?);
    Ok(view)
}

/// Waits for the removals that were answered early.
pub async fn finished(daemon: &Handle, is_wanted: impl Fn(u64) -> bool + 'static) -> Result<()> {
    let is_awaited = move |it: &Entry| {
        it.was_answered_early && is_under_way(it) && is_wanted(it.session.spec.id)
    };
    let all = daemon.until(move |it| Ok((!it.core.entries().any(&is_awaited)).then_some(())));
    tokio::time::timeout(LONGEST_WAIT, all).await.unwrap_or(Ok(()))
}

/// Its agent has ended, and no git of the user's holds the removal up.
pub fn is_under_way(Entry { session, .. }: &Entry) -> bool {
    session.phase().is_closing() && !session.agent().has_process() && !session.awaits_git()
}
