//! Puts the restored worktree of a landed session on the base as it is now.

use anyhow::Result;

use super::combine::{Sources, combine_with};
use super::remote::Branch;
use super::{Journal, landed_files};
use crate::config::Gate;
use crate::files;
use crate::git::TreeId;
use crate::worktree::snapshot;
use crate::worktree::{Worktree, disk};

/// Comes before the restore, which clears the journal.
pub fn remember_landed_files(worktree: &Worktree) -> Result<()> {
    let landed = landed_files(worktree)?;
    landed.map_or(Ok(()), |tree| files::write_durable(&worktree.dir().landed_tree(), tree.as_str()))
}

/// Only edits that were made after the landing are left as changes.
pub fn restart_on_base(worktree: &Worktree, gates: &[Gate]) -> Result<()> {
    let snapshot = snapshot::take(worktree)?;
    // A pull request lands only when its merge has all of the files.
    let landed = files::read_text(&worktree.dir().landed_tree(), 1 << 10)?;
    let landed = landed.map_or(snapshot.tree.clone(), TreeId::new);
    let base_from = Some(worktree.repo().scratch_commit(&landed, &[&snapshot.from], "Landed")?);
    Journal { branch: Branch::after_merge(), ..Journal::default() }.save(worktree)?;
    let sources = Sources { base_from, restarts: true, ..Sources::default() };
    // A conflict is stored, and comes to the agent with its next check.
    combine_with(worktree, &snapshot.tree, gates, &sources)?;
    disk::delete(&worktree.dir().landed_tree())
}
