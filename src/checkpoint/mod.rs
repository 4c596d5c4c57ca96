//! Earlier states of a session's files: one for each turn, and those that the user has looked at.
//!
//! Each is a commit of the files on top of their merge base, kept by a ref and by nothing else.

mod compare;
pub mod dropped;
mod rewrite;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::git::{CommitId, TreeId};
use crate::project::Exclusive;
use crate::session::changes::Snapshot;
use crate::session::checkpoints::shortened;
use crate::worktree::Worktree;

pub use crate::session::checkpoints::{Checkpoint, Since};
pub use compare::{note_look, plan_rewind};
pub use rewrite::{apply_hook, rewrite};

impl Checkpoint {
    fn holds(&self, snapshot: &Snapshot) -> bool {
        self.tree == snapshot.tree && self.from == snapshot.from
    }
}

/// Numbered checkpoints under `refs/spinney/ID/KIND/NUMBER/`, of which the newest are kept.
#[derive(Clone, Copy)]
pub struct Series {
    kind: &'static str,
    kept: usize,
}

pub const TURNS: Series = Series { kind: "turns", kept: 100 };
/// The look before the last is kept too, so that opening a review twice does not lose it.
const LOOKS: Series = Series { kind: "looks", kept: 2 };

impl Series {
    fn prefix(self, worktree: &Worktree) -> String {
        format!("{}{}/", worktree.ref_prefix(), self.kind)
    }

    /// Oldest first.
    pub fn list(self, worktree: &Worktree) -> Result<Vec<Checkpoint>> {
        let prefix = self.prefix(worktree);
        let format = "--format=%(refname) %(tree) %(parent) %(committerdate:unix) %(subject)";
        let listing = worktree.repo().git().args(["for-each-ref", format, &prefix]).text()?;
        let parse = |line: &str| {
            let (number, rest) = line.strip_prefix(&prefix)?.split_once('/')?;
            let mut fields = rest.splitn(5, ' ');
            Some(Checkpoint {
                number: number.parse().ok()?,
                commit: CommitId::new(fields.next()?),
                tree: TreeId::new(fields.next()?),
                from: CommitId::new(fields.next()?),
                time: Timestamp::from_second(fields.next()?.parse().ok()?).ok()?,
                label: fields.next()?.into(),
            })
        };
        let mut all: Vec<_> = listing.lines().filter_map(parse).collect();
        all.sort_by_key(|checkpoint| checkpoint.number);
        Ok(all)
    }

    /// Adds `snapshot`, unless the newest one holds it already.
    pub fn add(self, worktree: &Worktree, snapshot: &Snapshot, label: &str) -> Result<()> {
        let _turn = worktree.dir().lock(Exclusive::Checkpoint)?;
        let all = self.list(worktree)?;
        if all.last().is_some_and(|last| last.holds(snapshot)) {
            return Ok(());
        }
        let number = all.last().map_or(0, |last| last.number).checked_add(1);
        let number = number.context("there are too many checkpoints")?;
        let commit =
            worktree.repo().record_commit(&snapshot.tree, [&snapshot.from], &shortened(label))?;
        worktree.keep_commit(&format!("{}/{number}", self.kind), &commit)?;
        for old in &all[..(all.len() + 1).saturating_sub(self.kept)] {
            self.remove(worktree, old)?;
        }
        Ok(())
    }

    fn remove(self, worktree: &Worktree, old: &Checkpoint) -> Result<()> {
        let name = format!("{}{}/{}", self.prefix(worktree), old.number, old.commit);
        worktree.repo().git().args(["update-ref", "-d", &name]).run()
    }
}
