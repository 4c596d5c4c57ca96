//! Requests that change nothing.

use std::time::Duration;

use anyhow::{Result, bail};
use serde_bytes::ByteBuf;

use super::{lookup, slow_removal};
use crate::daemon::bus::blocking;
use crate::daemon::core::Entry;
use crate::daemon::handle::Handle;
use crate::daemon::{Daemon, overview};
use crate::protocol::daemon::{
    Find, GetOpening, GetPatch, GetReview, List, Review, Show, Target, Wait,
};
use crate::repo::diff;
use crate::session::Session;
use crate::session::changes::{FileChange, Snapshot};
use crate::session::event::Event;
use crate::session::texts::DraftKind;
use crate::session::view::SessionView;
use crate::worktree::Worktree;
use crate::worktree::snapshot;

/// A host that is stuck, or files that keep changing, delay an answer no longer than this.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
/// So many added and removed lines take a noticeable time to read.
const MANY_LINES: usize = 5_000;

type Seen = (Session, SessionView, Worktree, Snapshot);

/// Waits until the hosts that ran without a daemon have reported.
pub async fn caught_up(daemon: &Handle) {
    let all =
        daemon.until(|it| Ok(it.core.entries().all(|entry| !entry.catching_up).then_some(())));
    let _ = tokio::time::timeout(ANSWER_TIMEOUT, all).await;
}

pub async fn resolve(daemon: &Handle, target: Target) -> Result<u64> {
    caught_up(daemon).await;
    if let Target::LastFinished = target {
        slow_removal::finished(daemon, |_| true).await?;
    }
    let id = daemon.with(|it| lookup::resolve(&it.core, &target))?;
    slow_removal::finished(daemon, move |it| it == id).await?;
    Ok(id)
}

/// Returns once the wanted sessions have a snapshot that covers their last known change, and
/// conflicts are predicted from that.
async fn settled(daemon: &Handle, is_wanted: impl Fn(&Session) -> bool + 'static) {
    let mut mark = None;
    let settled = daemon.until(move |Daemon { core, services, .. }| {
        let mut wanted = core.open_sessions().filter(|session| is_wanted(session)).peekable();
        if wanted.peek().is_none() {
            return Ok(Some(()));
        }
        let is_settled =
            wanted.all(|it| it.is_settled() && services.outside_edits.is_settled(it.spec.id));
        let conflicts = &services.conflicts;
        Ok((is_settled && conflicts.covers(*mark.get_or_insert(conflicts.mark()))).then_some(()))
    });
    let _ = tokio::time::timeout(ANSWER_TIMEOUT, settled).await;
}

/// Returns when the session's snapshot is newer than this call.
pub async fn fresh_snapshot(daemon: &Handle, id: u64) -> Result<()> {
    let stamp = daemon.with(|it| {
        it.tell(id, Event::NeedSnapshot);
        Ok(it.core.session(id)?.change_stamp())
    })?;
    let has_it = move |entry: &Entry| {
        entry.catching_up || !entry.is_stored() || entry.session.has_snapshot_since(stamp)
    };
    daemon.until(move |it| Ok(it.core.entry(id).is_none_or(has_it).then_some(()))).await
}

pub async fn list(daemon: &Handle, List { finished_too }: List) -> Result<Vec<SessionView>> {
    caught_up(daemon).await;
    // A new daemon has to scan every worktree. Until then it shows them as being checked.
    let scanned_before = daemon.with(|it| {
        let with_files = it.core.open_sessions().filter(|session| session.has_worktree());
        Ok(with_files
            .filter(|session| session.was_ever_verified())
            .map(|it| it.spec.id)
            .collect::<Vec<_>>())
    })?;
    settled(daemon, move |session| scanned_before.contains(&session.spec.id)).await;
    daemon.with(|it| {
        if !finished_too {
            return Ok(overview::open_views(it));
        }
        let closed = it.core.store.closed_sessions()?;
        let all = closed.iter().chain(it.core.open_sessions());
        let mut views: Vec<_> = all.map(|session| overview::view(it, session)).collect();
        views.sort_by_key(|view| view.id);
        Ok(views)
    })
}

pub async fn show(daemon: &Handle, Show(target): Show) -> Result<SessionView> {
    let id = resolve(daemon, target).await?;
    settled(daemon, move |session| session.spec.id == id).await;
    view(daemon, id)
}

pub async fn find(daemon: &Handle, Find(target): Find) -> Result<SessionView> {
    view(daemon, resolve(daemon, target).await?)
}

pub fn view(daemon: &Handle, id: u64) -> Result<SessionView> {
    daemon.with(|it| overview::view_of(it, id))
}

pub async fn wait(daemon: &Handle, Wait { target, until }: Wait) -> Result<SessionView> {
    let id = resolve(daemon, target).await?;
    let reached = daemon.until(move |it| {
        let session = it.core.session(id)?;
        let view = overview::view(it, &session);
        if session.is_closed() && !until.contains(&view.state) {
            bail!("{} is {}", view.name, view.state);
        }
        let is_tidy = session.is_closed() || !view.state.is_finished();
        let is_sure = session.is_settled() || view.state == session.state();
        Ok((until.contains(&view.state) && is_tidy && is_sure).then_some(view))
    });
    reached.await
}

/// The changes as they are now, or as they were when the session finished.
pub async fn changes_of(daemon: &Handle, target: Target) -> Result<Seen> {
    let id = resolve(daemon, target).await?;
    fresh_snapshot(daemon, id).await?;
    daemon.with(|it| last_seen(it, id))
}

fn last_seen(daemon: &Daemon, id: u64) -> Result<Seen> {
    let session = daemon.core.session(id)?.into_owned();
    session.require_kept()?;
    let snapshot = session.snapshot().ok_or_else(|| session.lack_of_files())?.clone();
    let (view, worktree) = (overview::view(daemon, &session), daemon.core.worktree_of(id)?);
    Ok((session, view, worktree, snapshot))
}

pub async fn review(daemon: &Handle, GetReview(target): GetReview) -> Result<Review> {
    read_review(changes_of(daemon, target).await?, crate::worktree::unlinked::changes_with_edits)
        .await
}

pub async fn opening(daemon: &Handle, GetOpening(id): GetOpening) -> Result<Option<Review>> {
    let seen = daemon.with(move |daemon| last_seen(daemon, id))?;
    let (_, view, worktree, _) = &seen;
    let lines = view.lines.map_or(0, |(added, removed)| added + removed);
    let whole_is_slow = lines >= MANY_LINES || (lines > 0 && snapshot::has_many_files(worktree));
    if !whole_is_slow {
        return Ok(None);
    }
    read_review(seen, |worktree, it| crate::repo::diff::first_changes(worktree.repo(), it))
        .await
        .map(Some)
}

async fn read_review(
    (session, view, worktree, snapshot): Seen,
    files: fn(&Worktree, &Snapshot) -> Result<Vec<FileChange>>,
) -> Result<Review> {
    blocking(move || {
        Ok(Review {
            session: view,
            task: std::fs::read_to_string(worktree.dir().task())?,
            files: files(&worktree, &snapshot)?,
            tree: snapshot.tree,
            commit_message: session.commit_message(),
            default_message: session.unedited(DraftKind::CommitMessage).unwrap_or_default(),
            from: snapshot.from,
            base_tree: snapshot.base_tree,
        })
    })
    .await
}

pub async fn patch(daemon: &Handle, GetPatch(target, paths): GetPatch) -> Result<ByteBuf> {
    let (_, _, worktree, snapshot) = changes_of(daemon, target).await?;
    blocking(move || Ok(diff::patch_of(worktree.repo(), &snapshot, &paths)?.into())).await
}
