//! Takes files or hunks out of a session's changes, and gives them to whoever wants them after all.

use anyhow::{Result, ensure};
use serde_bytes::ByteBuf;

use super::actions::act;
use super::queries::changes_of;
use crate::checkpoint::{TURNS, dropped};
use crate::daemon::bus::blocking;
use crate::daemon::handle::Handle;
use crate::error::Error;
use crate::protocol::daemon::{Act, Action, DropParts, GetDropped, Target};
use crate::repo::dropping;
use crate::session::changes::Part;
use crate::session::event::Rewrite;
use crate::text;

pub async fn drop_parts(daemon: &Handle, request: DropParts) -> Result<String> {
    let DropParts { target, tree, parts, env } = request;
    let (_, session, worktree, snapshot) = changes_of(daemon, target).await?;
    let (name, from) = (session.name, snapshot.tree.clone());
    ensure!(
        tree.is_none_or(|tree| tree == from),
        Error::outdated(format!("{name} has changed since, so nothing was dropped"))
    );
    let describe = |part: &Part| match part.line {
        Some(_) => format!("the hunk at {part}"),
        None => part.path.clone(),
    };
    let described: Vec<_> = parts.iter().map(describe).collect();
    let (reader, now) = (worktree.clone(), snapshot.clone());
    let to = blocking(move || {
        let to = dropping::tree_without(reader.repo(), &now, &parts)?;
        dropped::record(&reader, &now, &to).map(|()| to)
    })
    .await?;
    let what = text::listed(&described);
    let rewrite = Rewrite {
        from: from.clone(),
        to: to.clone(),
        label: format!("Before dropping {what}"),
        note: format!(
            "In review, the developer dropped this from your changes: {}. The files are already \
             changed. Do not put it back unless you are asked to.",
            text::one_line(&described.join(", "))
        ),
    };
    let action = Action::Rewrite { rewrite, env };
    if let Err(why) = act(daemon, Act { target: Target::Id(session.id), action, wait: true }).await
    {
        let _ = blocking(move || dropped::forget(&worktree, &snapshot, &to)).await;
        return Err(why);
    }
    let checkpoints = blocking(move || TURNS.list(&worktree)).await?;
    let kept = checkpoints.iter().rfind(|checkpoint| checkpoint.tree == from);
    let way_back =
        kept.map(|kept| format!("; `spinney rewind {name} {}` brings it back", kept.number));
    Ok(format!("Dropped {what}{}", way_back.unwrap_or_default()))
}

pub async fn patch(daemon: &Handle, GetDropped(target): GetDropped) -> Result<ByteBuf> {
    let (_, _, worktree, snapshot) = changes_of(daemon, target).await?;
    blocking(move || Ok(dropped::patch(&worktree, &snapshot)?.into())).await
}
