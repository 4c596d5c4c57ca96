//! Sets a checkpoint beside the present files, leaving out what the base has changed in between.

use anyhow::{Context, Result, ensure};

use super::{Checkpoint, LOOKS, Since, TURNS};
use crate::git::TreeId;
use crate::session::changes::Snapshot;
use crate::session::event::Rewrite;
use crate::worktree::Worktree;
use crate::{landing, text};

impl Since {
    /// `now`, with the earlier files in the place of the base's. Where those conflict with a base
    /// that was merged since, they have conflict markers, so the changes show the resolution.
    pub fn narrow(self, worktree: &Worktree, now: &Snapshot) -> Result<Snapshot> {
        let earlier = match self {
            Self::Look => last_look(worktree, now)?
                .context("no earlier state of these changes has been open for review")?,
            Self::Checkpoint(number) => numbered(worktree, number)?,
        };
        Ok(Snapshot { base_tree: earlier.on_base_of(worktree, now)?.0, ..now.clone() })
    }
}

impl Checkpoint {
    /// Its changes on top of the base that `now` has, and the files where that conflicts.
    fn on_base_of(&self, worktree: &Worktree, now: &Snapshot) -> Result<(TreeId, Vec<String>)> {
        if self.from == now.from {
            return Ok((self.tree.clone(), Vec::new()));
        }
        let git = worktree.repo().git();
        landing::merge_commits(git, &self.commit, &now.from, Some(&self.from))
    }
}

fn numbered(worktree: &Worktree, number: u32) -> Result<Checkpoint> {
    let all = TURNS.list(worktree)?;
    all.iter().find(|it| it.number == number).cloned().with_context(|| match &all[..] {
        [] => "there are no checkpoints; one is taken when a turn has changed files".into(),
        [only] => format!("there is no checkpoint {number}, only {}", only.number),
        [first, .., last] => {
            format!("there is no checkpoint {number}, only {} to {}", first.number, last.number)
        }
    })
}

fn last_look(worktree: &Worktree, now: &Snapshot) -> Result<Option<Checkpoint>> {
    Ok(LOOKS.list(worktree)?.into_iter().rfind(|look| look.tree != now.tree))
}

/// Records that the user has `now` on screen. True if they have seen other files before.
pub fn note_look(worktree: &Worktree, now: &Snapshot) -> Result<bool> {
    LOOKS.add(worktree, now, "Open for review")?;
    Ok(last_look(worktree, now)?.is_some())
}

/// The rewrite that takes the files `now` back to a checkpoint, and keeps the base that they have.
pub fn plan_rewind(worktree: &Worktree, now: &Snapshot, number: u32) -> Result<Rewrite> {
    let (to, conflicts) = numbered(worktree, number)?.on_base_of(worktree, now)?;
    ensure!(
        conflicts.is_empty(),
        "checkpoint {number} conflicts in {} with what was merged from {} since. Nothing has \
         changed; choose a later checkpoint, or tell the agent what to take back",
        text::listed(&conflicts),
        worktree.base
    );
    let paths = worktree.repo().changed_paths(&now.tree, &to)?;
    let paths: Vec<_> = paths.iter().map(|path| text::one_line(&path.to_string_lossy())).collect();
    let note = format!(
        "Since your last turn, the developer has put the worktree back to an earlier state, which \
         changed {}. Read files again before you rely on them, and do not redo what was taken \
         back unless you are asked to.",
        text::listed(&paths)
    );
    let label = format!("Before going back to {number}");
    Ok(Rewrite { from: now.tree.clone(), to, label, note })
}
