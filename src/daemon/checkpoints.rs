//! Requests to list a session's checkpoints, compare with one and go back to one.

use anyhow::{Context, Result, ensure};
use serde_bytes::ByteBuf;

use super::handle::{Handle, blocking};
use super::queries::{PATIENCE, changes_of, resolve};
use crate::checkpoint::{self, Checkpoint, TURNS};
use crate::protocol::daemon::{
    Act, Action, GetChangesSince, GetCheckpoints, GetPatchSince, NoteLook, Rewind, Target,
};
use crate::session::changes::FileChange;
use crate::worktree::Worktree;

/// The session, once its last turn has its checkpoint.
async fn saved(core: &Handle, target: Target) -> Result<u64> {
    let id = resolve(core, target).await?;
    let is_saved =
        core.until(move |core| Ok((!core.session(id)?.is_checkpoint_due()).then_some(())));
    let _ = tokio::time::timeout(PATIENCE * 5, is_saved).await;
    Ok(id)
}

async fn in_worktree<T: Send + 'static>(
    core: &Handle,
    id: u64,
    work: impl FnOnce(&Worktree) -> Result<T> + Send + 'static,
) -> Result<T> {
    let worktree = core.with(move |core| core.worktree_of(id)).await?;
    blocking(move || work(&worktree)).await
}

pub async fn list(
    core: &Handle,
    GetCheckpoints(target): GetCheckpoints,
) -> Result<Vec<Checkpoint>> {
    in_worktree(core, saved(core, target).await?, |worktree| TURNS.list(worktree)).await
}

pub async fn note_look(core: &Handle, NoteLook { id, snapshot }: NoteLook) -> Result<bool> {
    in_worktree(core, id, move |worktree| checkpoint::note_look(worktree, &snapshot)).await
}

pub async fn changes(core: &Handle, request: GetChangesSince) -> Result<Vec<FileChange>> {
    let GetChangesSince { id, snapshot, since } = request;
    in_worktree(core, id, move |worktree| worktree.changes(&since.narrow(worktree, &snapshot)?))
        .await
}

pub async fn patch(core: &Handle, GetPatchSince(target, since): GetPatchSince) -> Result<ByteBuf> {
    let target = Target::Id(saved(core, target).await?);
    let (_, _, worktree, snapshot) = changes_of(core, target).await?;
    blocking(move || Ok(worktree.patch(&since.narrow(&worktree, &snapshot)?)?.into())).await
}

pub async fn rewind(core: &Handle, Rewind { target, number, tree, env }: Rewind) -> Result<String> {
    let id = saved(core, target).await?;
    let (_, view, worktree, now) = changes_of(core, Target::Id(id)).await?;
    let (name, before) = (view.name, now.tree.clone());
    ensure!(tree.is_none_or(|seen| seen == before), "{name} has changed since. Look again");
    let rewrite = blocking(move || checkpoint::plan_rewind(&worktree, &now, number)).await?;
    let action = Action::Rewrite { rewrite, env };
    super::actions::act(core, Act { target: Target::Id(id), action, wait: true }).await?;
    let all = in_worktree(core, id, |worktree| TURNS.list(worktree)).await?;
    let kept = all.iter().rfind(|it| it.tree == before).context("the checkpoints are gone")?;
    Ok(format!(
        "{name} is back at checkpoint {number}; checkpoint {} has what was there",
        kept.number
    ))
}
