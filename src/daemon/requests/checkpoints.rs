//! Requests to list a session's checkpoints, compare with one and go back to one.

use anyhow::{Context, Result, ensure};
use serde_bytes::ByteBuf;

use super::queries::{ANSWER_TIMEOUT, changes_of, resolve};
use super::repository::in_worktree;
use crate::checkpoint::{self, Checkpoint, TURNS};
use crate::daemon::bus::blocking;
use crate::daemon::handle::Handle;
use crate::error::Error;
use crate::protocol::daemon::{
    Act, Action, GetChangesSince, GetCheckpoints, GetPatchSince, NoteLook, Rewind, Target,
};
use crate::repo::diff;
use crate::session::changes::FileChange;
use crate::worktree::unlinked;

/// The session, once its last turn has its checkpoint.
async fn saved(daemon: &Handle, target: Target) -> Result<u64> {
    let id = resolve(daemon, target).await?;
    let is_saved = daemon
        .until(move |daemon| Ok((!daemon.core.session(id)?.is_checkpoint_due()).then_some(())));
    let _ = tokio::time::timeout(ANSWER_TIMEOUT * 5, is_saved).await;
    Ok(id)
}

pub async fn list(
    daemon: &Handle,
    GetCheckpoints(target): GetCheckpoints,
) -> Result<Vec<Checkpoint>> {
    in_worktree(daemon, saved(daemon, target).await?, |worktree| TURNS.list(worktree)).await
}

pub async fn note_look(daemon: &Handle, NoteLook { id, snapshot }: NoteLook) -> Result<bool> {
    if daemon.with(|it| Ok(it.core.session(id)?.state().is_finished()))? {
        return Ok(false);
    }
    in_worktree(daemon, id, move |worktree| checkpoint::note_look(worktree, &snapshot)).await
}

pub async fn changes(daemon: &Handle, request: GetChangesSince) -> Result<Vec<FileChange>> {
    let GetChangesSince { id, snapshot, since } = request;
    in_worktree(daemon, id, move |worktree| {
        unlinked::changes_with_edits(worktree, &since.narrow(worktree, &snapshot)?)
    })
    .await
}

pub async fn patch(
    daemon: &Handle,
    GetPatchSince(target, since, paths): GetPatchSince,
) -> Result<ByteBuf> {
    let target = Target::Id(saved(daemon, target).await?);
    let (_, _, worktree, snapshot) = changes_of(daemon, target).await?;
    blocking(move || {
        Ok(diff::patch_of(worktree.repo(), &since.narrow(&worktree, &snapshot)?, &paths)?.into())
    })
    .await
}

pub async fn rewind(
    daemon: &Handle,
    Rewind { target, number, tree, env }: Rewind,
) -> Result<String> {
    let id = saved(daemon, target).await?;
    let (_, view, worktree, now) = changes_of(daemon, Target::Id(id)).await?;
    let (name, before) = (view.name, now.tree.clone());
    ensure!(
        tree.is_none_or(|seen| seen == before),
        Error::outdated(format!("{name} has changed since"))
    );
    let rewrite = blocking(move || checkpoint::plan_rewind(&worktree, &now, number)).await?;
    let action = Action::Rewrite { rewrite, env };
    super::actions::act(daemon, Act { target: Target::Id(id), action, wait: true }).await?;
    let all = in_worktree(daemon, id, |worktree| TURNS.list(worktree)).await?;
    let kept = all.iter().rfind(|it| it.tree == before).context("the checkpoints are gone")?;
    Ok(format!(
        "{name} is back at checkpoint {number}; checkpoint {} has what was there",
        kept.number
    ))
}
