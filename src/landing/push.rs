//! Commits a checked tree on top of a pull request's branch, and pushes it. No push is forced.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::commit::{Committer, Rewritten};
use super::remote::Upstream;
use super::series::Goal;
use super::{Journal, hooks, merge_commits};
use crate::git::{CommitId, TreeId};
use crate::process::tree::Marker;
use crate::session::credit;
use crate::worktree::Head;
use crate::worktree::record;
use crate::worktree::snapshot;
use crate::worktree::snapshot::start;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Made {
    pub commit: CommitId,
    from: Recipe,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Recipe {
    tree: TreeId,
    onto: CommitId,
    /// Of the remote's branch.
    tip: Option<CommitId>,
    message: String,
}

pub enum Sent {
    /// The remote's `branch` is at `commit`, which has the tree.
    Pushed { branch: String, commit: CommitId },
    /// The session must be combined again.
    Moved,
    /// The disk or the commit differs from the checked tree.
    Edited,
}

impl Upstream<'_> {
    /// Pushes `tree`, which the worktree holds and which has the base up to `onto`, as one commit.
    pub fn push(
        &self,
        committer: &mut Committer,
        tree: &TreeId,
        onto: &CommitId,
        message: &str,
    ) -> Result<Sent> {
        let worktree = self.worktree;
        let _turn = worktree.exclusive()?;
        let mut journal = Journal::recover(worktree)?;
        self.fetch_branch(&journal.branch)?;
        let (name, tip) = self.locate(&journal.branch)?;
        let made = journal.branch.made.clone();
        let has_arrived = |made: &Made| {
            Some(&made.commit) == tip.as_ref() && made.from.tree == *tree && made.from.onto == *onto
        };
        if let Some(made) = made.clone().filter(has_arrived) {
            return self.note_pushed(journal, name, made.commit);
        }

        let staged = snapshot::stage(worktree)?;
        if staged.snapshot.tree != *tree {
            return Ok(Sent::Edited);
        }
        // A commit of this tree would revert what it lacks.
        let is_foreign = |tip: &CommitId| {
            !journal.branch.is_own(tip) && !start::has_taken_in(worktree, &staged.head, tip)
        };
        if staged.snapshot.from != *onto || tip.as_ref().is_some_and(is_foreign) {
            return Ok(Sent::Moved);
        }
        let base = &worktree.base;
        ensure!(staged.snapshot.has_changes(), "there is nothing to push: {base} has all of it");
        if let Some(tip) = &tip {
            if worktree.repo().tree_of(tip)? == *tree && worktree.repo().is_ancestor(onto, tip) {
                return self.note_pushed(journal, name, tip.clone());
            }
            journal.branch.known = Some(tip.clone());
        }
        let message = credit::removed_from(message);
        let from = Recipe { tree: tree.clone(), onto: onto.clone(), tip: tip.clone(), message };
        // A hook may ask for a snapshot.
        drop(staged);
        let commit = match made.filter(|made| made.from == from) {
            Some(made) => made.commit,
            None => self.commit(committer, &mut journal, &from, &name)?,
        };
        let staged = snapshot::stage(worktree)?;
        if staged.snapshot.tree != *tree {
            return Ok(Sent::Edited);
        }
        staged.install_index()?;
        drop(staged);
        journal.branch.name = Some(name.clone());
        journal.branch.made = Some(Made { commit: commit.clone(), from });
        journal.save(worktree)?;
        self.record_as_ancestor(&commit, tree)?;

        let (remote, refspec) =
            (self.remote_of(&journal.branch), format!("{commit}:refs/heads/{name}"));
        let options = ["--quiet", "--no-follow-tags", "--recurse-submodules=check"];
        let args = [&["push"][..], &options, &["--", remote, &refspec]].concat();
        ensure!(!self.cancel.is_cancelled(), "it was cancelled; nothing was pushed");
        let pushed = hooks::run_git(worktree, &Marker::unique(), &args, self.cancel);
        if let Err(refusal) = pushed {
            // The branch tells an outage, a lost answer and a lost race from a refusal.
            self.fetch_branch(&journal.branch)?;
            match self.locate(&journal.branch)? {
                (_, Some(now)) if now == commit => {}
                now if now != (name.clone(), tip) => return Ok(Sent::Moved),
                _ => bail!("nothing was pushed, because {refusal:#}"),
            }
        }
        self.note_pushed(journal, name, commit)
    }

    fn note_pushed(&self, mut journal: Journal, name: String, commit: CommitId) -> Result<Sent> {
        (journal.branch.name, journal.branch.known) = (Some(name.clone()), Some(commit.clone()));
        journal.save(self.worktree)?;
        Ok(Sent::Pushed { branch: name, commit })
    }

    fn commit(
        &self,
        committer: &mut Committer,
        journal: &mut Journal,
        Recipe { tree, onto, tip, message }: &Recipe,
        name: &str,
    ) -> Result<CommitId> {
        let worktree = self.worktree;
        let parent = tip.as_ref().unwrap_or(onto);
        let merged = Some(onto.clone()).filter(|onto| !worktree.repo().is_ancestor(onto, parent));
        let is_plain_merge =
            merged.is_some() && merge_commits(worktree.git(), parent, onto, None)?.0 == *tree;
        let message = &match is_plain_merge {
            true => format!("Merge branch '{}' into {name}", worktree.base),
            false => message.clone(),
        };
        ensure!(!message.trim().is_empty(), "the commit message is empty; nothing was pushed");
        if let Err(why) = crate::guard::changes::require_no_blocking_change(&worktree.project) {
            bail!("nothing was pushed, because {why:#}");
        }
        let goal = Goal { worktree, tree, onto, message };
        let draft = goal.approved(tree);
        match committer.commit(worktree, journal, |writer| writer.one(&draft, parent, merged)) {
            Err(why) if !why.is::<Rewritten>() => bail!("nothing was pushed, because {why:#}"),
            made => made,
        }
    }

    /// Puts `commit` in the worktree's history, so that later merges start from it.
    fn record_as_ancestor(&self, commit: &CommitId, tree: &TreeId) -> Result<()> {
        let worktree = self.worktree;
        let head = worktree.head()?;
        if start::has_taken_in(worktree, &head, commit) {
            return Ok(());
        }
        let branch = head.branch.filter(|branch| *branch == worktree.branch);
        let commit =
            if record::made_branch(worktree) || worktree.repo().is_ancestor(&head.commit, commit) {
                worktree.keep_commit("checkpoints", &head.commit)?;
                commit.clone()
            } else {
                // The user's own commits stay on their branch.
                worktree.repo().record_commit(
                    tree,
                    [&head.commit, commit],
                    "Take in what was pushed",
                )?
            };
        worktree.set_head(&Head { branch, commit, merging: Vec::new() })
    }
}
