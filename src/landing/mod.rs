//! Lands approved changes: [`assemble`] them on the base, let the gates run, then [`land`] them.
//!
//! Each step that could be cut short is written to the journal first, and is finished or taken
//! back by the next call.

mod advance;
mod afterwards;
mod batch;
mod combine;
mod commit;
mod hooked;
mod hooks;
mod land;
pub mod predict;
mod push;
mod remote;
mod restart;
mod rewind;
mod series;
mod taken_back;
pub mod trial_objects;
mod undo;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::git::{CommitId, TreeId};
use crate::process::Scope;
use crate::project::Record;
use crate::project::SessionDir;
use crate::session::changes::Snapshot;
use crate::worktree::Worktree;
use std::path::PathBuf;

pub use afterwards::{displaced, follow_up, notes};
pub use batch::assemble;
pub(crate) use combine::merge_commits;
pub use combine::{combine, commits_between, continue_after_landing};
pub use commit::{Committer, Rewritten};
pub use land::land;
pub use push::Sent;
pub use remote::{Unreachable, Upstream, pushed_branch};
pub use restart::{remember_landed_files, restart_on_base};
pub(crate) use taken_back::note_taken_back;
pub use undo::{Revert, Undone, reopen, undo};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Combined {
    /// The worktree holds `tree`: the approved changes on top of `onto`.
    Ready { tree: TreeId, onto: CommitId },
    /// These files conflict with the base. Editing them is enough to resolve that.
    Conflict { files: Vec<String> },
    /// The disk holds neither the approved tree nor what earlier calls made of it.
    Edited,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BaseMove {
    Landed {
        commit: CommitId,
    },
    /// The base has moved, or a worktree has changed.
    Outdated,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Journal {
    /// Its commits are being made.
    committing: Option<commit::Committing>,
    /// The base is being moved.
    advancing: Option<advance::Advance>,
    landed: Option<CommitId>,
    /// The base's tip just before it moved to `landed`.
    before: Option<CommitId>,
    /// The worktree's files as they landed. Before format 5 they were those of `landed`.
    #[serde(default)]
    files: Option<Snapshot>,
    /// `before` was checked only as a part of a batch.
    #[serde(default)]
    follows_unchecked: bool,
    /// The rest of the batch that it led, by session.
    #[serde(default)]
    others: Vec<(u64, CommitId)>,
    /// `on_land` has had its one chance.
    followed_up: bool,
    notes: Vec<String>,
    /// Where the base went when the landing was taken back.
    undone: Option<CommitId>,
    #[serde(default)]
    branch: remote::Branch,
}

impl Record for Journal {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::landing_journal;
}

impl Journal {
    fn read(worktree: &Worktree) -> Result<Self> {
        Ok(worktree.dir().read()?.unwrap_or_default())
    }

    fn save(&self, worktree: &Worktree) -> Result<()> {
        worktree.dir().write(self)
    }

    fn require_unlanded(&self) -> Result<()> {
        let Some(commit) = &self.landed else { return Ok(()) };
        anyhow::bail!("this session has already landed as {}", commit.short())
    }

    /// The journal, once whatever was cut short has been settled.
    fn recover(worktree: &Worktree) -> Result<Self> {
        let _whole = Scope::uncancelled();
        let mut journal: Self = Journal::read(worktree)?;
        commit::recover(worktree, &mut journal)?;
        advance::recover(worktree, &mut journal)?;
        Ok(journal)
    }
}

/// The commit as which the session has landed, if it has. Finishes a landing that was cut short
/// while the base was moving.
pub fn landed(worktree: &Worktree) -> Result<Option<CommitId>> {
    let _turn = worktree.exclusive()?;
    Ok(Journal::recover(worktree)?.landed)
}

/// The other sessions that landed in the batch which this one led, each with its commit.
pub fn landed_with(worktree: &Worktree) -> Result<Vec<(u64, CommitId)>> {
    Ok(Journal::read(worktree)?.others)
}

/// The worktree's files at the moment when the session landed, if it has.
pub fn landed_files(worktree: &Worktree) -> Result<Option<TreeId>> {
    let Some(commit) = landed(worktree)? else { return Ok(None) };
    let files = Journal::read(worktree)?.files;
    files.map_or_else(|| worktree.repo().tree_of(&commit), |it| Ok(it.tree)).map(Some)
}
