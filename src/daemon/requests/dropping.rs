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
use crate::protocol::review::{BroughtBack, UndoDrop};
use crate::repo::{diff, dropping};
use crate::session::changes::{Content, FileChange, Line, Part, Snapshot};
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
    let described: Vec<_> = parts.iter().map(Part::describe).collect();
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

pub async fn undo(daemon: &Handle, UndoDrop { target, env }: UndoDrop) -> Result<BroughtBack> {
    let (_, session, worktree, snapshot) = changes_of(daemon, target).await?;
    let (reader, from) = (worktree.clone(), snapshot.tree.clone());
    let (drop, to, parts) = blocking(move || {
        let (drop, to) = dropped::plan_undo(&reader, &snapshot.tree, session.name.as_str())?;
        let step = Snapshot { tree: to.clone(), from: snapshot.from, base_tree: snapshot.tree };
        let parts: Vec<_> = diff::changes(reader.repo(), &step)?.0.iter().map(start_of).collect();
        Ok((drop, to, parts))
    })
    .await?;
    let what = text::listed(&parts.iter().map(Part::to_string).collect::<Vec<_>>());
    let rewrite = Rewrite {
        from,
        to,
        label: format!("Before bringing back {what}"),
        note: format!(
            "The developer then took back a drop, so your change at {} is in the files again and \
             should stay.",
            text::one_line(&what)
        ),
    };
    let action = Action::Rewrite { rewrite, env };
    act(daemon, Act { target: Target::Id(session.id), action, wait: true }).await?;
    // A record that is left behind does no harm, since the next undo passes over it.
    let _ = blocking(move || dropped::remove(&worktree, &drop)).await;
    Ok(parts)
}

/// A changed file, with its first changed line if it was there before.
fn start_of(file: &FileChange) -> Part {
    let hunks = if let Content::Text(hunks) = &file.content { &hunks[..] } else { &[] };
    let line = hunks.first().filter(|hunk| hunk.old_start > 0 && hunk.new_start > 0).map(|hunk| {
        let unchanged = hunk.lines.iter().take_while(|line| matches!(line, Line::Context(_)));
        hunk.new_start + unchanged.count() as u32
    });
    Part { path: file.path.clone(), line }
}

pub async fn patch(daemon: &Handle, GetDropped(target): GetDropped) -> Result<ByteBuf> {
    let (_, _, worktree, snapshot) = changes_of(daemon, target).await?;
    blocking(move || Ok(dropped::patch(&worktree, &snapshot)?.into())).await
}
