//! Takes files or hunks out of a session's changes.

use anyhow::{Result, ensure};

use super::actions::act;
use super::handle::{Handle, blocking};
use super::queries::changes_of;
use crate::checkpoint::TURNS;
use crate::protocol::daemon::{Act, Action, DropParts, Target};
use crate::session::changes::Part;
use crate::session::event::Rewrite;
use crate::text;

pub async fn drop_parts(core: &Handle, request: DropParts) -> Result<String> {
    let DropParts { target, tree, parts, env } = request;
    let (_, session, worktree, snapshot) = changes_of(core, target).await?;
    let (name, from) = (session.name, snapshot.tree.clone());
    ensure!(
        tree.is_none_or(|tree| tree == from),
        "{name} has changed since, so nothing was dropped. Look again"
    );
    let describe = |part: &Part| match part.line {
        Some(_) => format!("the hunk at {part}"),
        None => part.path.clone(),
    };
    let described: Vec<_> = parts.iter().map(describe).collect();
    let reader = worktree.clone();
    let to = blocking(move || reader.tree_without(&snapshot, &parts)).await?;
    let what = text::listed(&described);
    let rewrite = Rewrite {
        from: from.clone(),
        to,
        label: format!("Before dropping {what}"),
        note: format!(
            "In review, the developer dropped this from your changes: {}. The files are already \
             changed. Do not put it back unless you are asked to.",
            text::one_line(&described.join(", "))
        ),
    };
    let action = Action::Rewrite { rewrite, env };
    act(core, Act { target: Target::Id(session.id), action, wait: true }).await?;
    let checkpoints = blocking(move || TURNS.list(&worktree)).await?;
    let kept = checkpoints.iter().rfind(|checkpoint| checkpoint.tree == from);
    let way_back =
        kept.map(|kept| format!("; `spinney rewind {name} {}` brings it back", kept.number));
    Ok(format!("Dropped {what}{}", way_back.unwrap_or_default()))
}
