//! Lands a session: [`combine`] it with the base, let the gates run, then [`publish`] it.
//!
//! Each step that could be cut short is written to the journal first, and is finished or taken
//! back by the next call.

mod advance;
mod afterwards;
mod combine;
mod hooked;
pub mod predict;
mod publish;
mod push;
mod remote;
mod rewind;
mod series;
mod taken_back;
mod undo;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::git::{CommitId, TreeId};
use crate::process::Scope;
use crate::worktree::Worktree;

pub use afterwards::{displaced, follow_up, notes};
pub use combine::combine;
pub(crate) use combine::{merge_commits, obstacles, update_submodules, write_tree};
pub use publish::publish;
pub use push::Sent;
pub use remote::{Unreachable, Upstream};
pub(crate) use taken_back::note_taken_back;
pub use undo::{Revert, reopen, undo};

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
pub enum Published {
    Landed {
        commit: CommitId,
    },
    /// The session must be combined again.
    BaseMoved,
    /// The disk or the commit differs from the checked tree, as when a hook rewrites files.
    Edited,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Journal {
    /// The latest merge of the base into the worktree.
    merge: Option<combine::Merge>,
    /// `HEAD` is set aside while the commit is made.
    committing: Option<publish::Committing>,
    /// The base is being moved.
    advancing: Option<advance::Advance>,
    landed: Option<CommitId>,
    /// The base's tip just before it moved to `landed`.
    before: Option<CommitId>,
    /// `on_land` has had its one chance.
    followed_up: bool,
    notes: Vec<String>,
    /// Where the base went when the landing was taken back.
    undone: Option<CommitId>,
    #[serde(default)]
    branch: remote::Branch,
}

impl Journal {
    fn save(&self, worktree: &Worktree) -> Result<()> {
        worktree.write_journal(self.clone())
    }

    /// The journal, once whatever was cut short has been settled.
    fn recover(worktree: &Worktree) -> Result<Self> {
        let _whole = Scope::uncancelled();
        let mut journal: Self = worktree.read_journal()?;
        publish::recover(worktree, &mut journal)?;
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
