//! Requests that change nothing.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_bytes::ByteBuf;

use super::core::{Core, Entry};
use super::handle::{Handle, blocking};
use crate::protocol::daemon::{
    Find, GetOpening, GetPatch, GetReview, List, Review, Show, Target, Wait,
};
use crate::session::Session;
use crate::session::changes::{FileChange, Snapshot};
use crate::session::event::Event;
use crate::session::texts::DraftKind;
use crate::session::view::SessionView;
use crate::worktree::Worktree;

/// A host that is stuck, or files that keep changing, delay an answer no longer than this.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// So many added and removed lines take a noticeable time to read.
const MANY_LINES: usize = 5_000;

type Seen = (Session, SessionView, Worktree, Snapshot);

/// Waits until the daemon has heard from the hosts that ran without it.
pub async fn caught_up(core: &Handle) {
    let all_heard =
        core.until(|core| Ok(core.sessions.values().all(|entry| !entry.catching_up).then_some(())));
    let _ = tokio::time::timeout(PATIENCE, all_heard).await;
}

pub async fn resolve(core: &Handle, target: Target) -> Result<u64> {
    caught_up(core).await;
    core.with(move |core| core.resolve(&target)).await
}

/// `read`, once the wanted sessions' files have been looked at since they last changed, and
/// conflicts predicted from that.
async fn settled<T: Send + 'static>(
    core: &Handle,
    is_wanted: impl Fn(u64) -> bool + Send + 'static,
    read: impl Fn(&Core) -> Result<T> + Clone + Send + 'static,
) -> Result<T> {
    let read_now = read.clone();
    let mut mark = None;
    let when_settled = core.until(move |core| {
        let mut wanted = core.open_sessions().filter(|session| is_wanted(session.spec.id));
        let is_settled =
            wanted.all(|it| it.is_settled() && core.outside_edits.is_settled(it.spec.id));
        let is_predicted =
            is_settled && core.forecast.covers(*mark.get_or_insert(core.forecast.mark()));
        is_predicted.then(|| read(core)).transpose()
    });
    match tokio::time::timeout(PATIENCE, when_settled).await {
        Ok(answer) => answer,
        Err(_) => core.with(move |core| read_now(core)).await,
    }
}

/// Returns when the session's snapshot is newer than this call.
pub async fn look(core: &Handle, id: u64) -> Result<()> {
    let mark = core.with(move |core| {
        core.tell(id, Event::NeedSnapshot);
        Ok(core.session(id)?.sight_mark())
    });
    let mark = mark.await?;
    core.until(move |core| {
        let is_seen =
            |entry: &Entry| entry.catching_up || !entry.is_stored() || entry.session.has_seen(mark);
        Ok(core.sessions.get(&id).is_none_or(is_seen).then_some(()))
    })
    .await
}

pub async fn list(core: &Handle, List { finished_too }: List) -> Result<Vec<SessionView>> {
    caught_up(core).await;
    settled(
        core,
        |_| true,
        move |core| {
            if !finished_too {
                return Ok(core.open_views());
            }
            let closed = core.store.closed_sessions()?;
            let mut views: Vec<_> = closed
                .iter()
                .chain(core.open_sessions())
                .map(|session| core.view(session))
                .collect();
            views.sort_by_key(|view| view.id);
            Ok(views)
        },
    )
    .await
}

pub async fn show(core: &Handle, Show(target): Show) -> Result<SessionView> {
    let id = resolve(core, target).await?;
    settled(core, move |other| other == id, move |core| Ok(core.view(&*core.session(id)?))).await
}

pub async fn find(core: &Handle, Find(target): Find) -> Result<SessionView> {
    view(core, resolve(core, target).await?).await
}

pub async fn view(core: &Handle, id: u64) -> Result<SessionView> {
    core.with(move |core| Ok(core.view(&*core.session(id)?))).await
}

pub async fn wait(core: &Handle, Wait { target, until }: Wait) -> Result<SessionView> {
    let id = resolve(core, target).await?;
    core.until(move |core| {
        let session = core.session(id)?;
        let view = core.view(&session);
        if session.is_closed() && !until.contains(&view.state) {
            bail!("{} is {}", view.name, view.state);
        }
        let is_tidy = session.is_closed() || !view.state.is_finished();
        Ok((until.contains(&view.state)
            && is_tidy
            && (session.is_settled() || view.state == session.state()))
        .then_some(view))
    })
    .await
}

/// The changes as they are now, or as they were when the session finished.
pub async fn changes_of(core: &Handle, target: Target) -> Result<Seen> {
    let id = resolve(core, target).await?;
    look(core, id).await?;
    core.with(move |core| last_seen(core, id)).await
}

fn last_seen(core: &Core, id: u64) -> Result<Seen> {
    let session = core.session(id)?.into_owned();
    session.require_kept().map_err(anyhow::Error::msg)?;
    let snapshot = session.snapshot().with_context(|| session.lack_of_files())?.clone();
    let (view, worktree) = (core.view(&session), core.worktree_of(id)?);
    Ok((session, view, worktree, snapshot))
}

pub async fn review(core: &Handle, GetReview(target): GetReview) -> Result<Review> {
    read_review(changes_of(core, target).await?, Worktree::changes).await
}

pub async fn opening(core: &Handle, GetOpening(id): GetOpening) -> Result<Option<Review>> {
    let seen = core.with(move |core| last_seen(core, id)).await?;
    let (_, view, worktree, _) = &seen;
    let lines = view.lines.map_or(0, |(added, removed)| added + removed);
    let whole_is_slow = lines >= MANY_LINES || (lines > 0 && worktree.has_many_files());
    if !whole_is_slow {
        return Ok(None);
    }
    read_review(seen, Worktree::first_changes).await.map(Some)
}

async fn read_review(
    (session, view, worktree, snapshot): Seen,
    files: fn(&Worktree, &Snapshot) -> Result<Vec<FileChange>>,
) -> Result<Review> {
    blocking(move || {
        Ok(Review {
            session: view,
            task: std::fs::read_to_string(worktree.project.task_file(worktree.id))?,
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

pub async fn patch(core: &Handle, GetPatch(target): GetPatch) -> Result<ByteBuf> {
    let (_, _, worktree, snapshot) = changes_of(core, target).await?;
    blocking(move || Ok(worktree.patch(&snapshot)?.into())).await
}
