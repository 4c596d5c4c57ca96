//! Makes the user's commits of a checked tree, and has the base moved to them.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::series::{Draft, Goal, Series};
use super::{Journal, Published, advance, hooked};
use crate::config::{Config, Strategy};
use crate::files;
use crate::git::{self, CommitId, TreeId};
use crate::process::tree::Marker;
use crate::process::{Cancel, Scope, both};
use crate::session::credit;
use crate::worktree::plumbing::Head;
use crate::worktree::{Staged, Worktree};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Committing {
    /// Where `HEAD` goes back to.
    head: Head,
    /// Whether the branch moves with `HEAD` meanwhile.
    on_branch: bool,
    /// What the index goes back to, if it holds other trees meanwhile.
    index: Option<TreeId>,
    marker: Marker,
}

/// Lands `tree`, which the worktree holds, on `onto`. After an error nothing has been lost and the
/// session can go on.
pub fn publish(
    config: &Config,
    worktree: &Worktree,
    tree: &TreeId,
    onto: &CommitId,
    message: &str,
    cancel: &Cancel,
) -> Result<Published> {
    let _turn = worktree.exclusive()?;
    let mut journal = Journal::recover(worktree)?;
    if let Some(commit) = journal.landed {
        return Ok(Published::Landed { commit });
    }
    let strategy = config.landing.strategy;
    ensure!(
        strategy != Strategy::Pr,
        "it began on your local {}, before `strategy = \"pr\"` was set, so nothing was pushed. \
         Land it with another strategy",
        worktree.base
    );
    let staged = worktree.stage()?;
    if staged.snapshot.tree != *tree {
        return Ok(Published::Edited);
    }
    // A tree that was not combined with `onto` would revert the commits that it lacks.
    if staged.base_tip != *onto || staged.snapshot.merge_base != *onto {
        return Ok(Published::BaseMoved);
    }
    let base = &worktree.base;
    ensure!(staged.snapshot.has_changes(), "there is nothing to land: {base} has all of it");
    let message = &credit::removed_from(message);
    ensure!(!message.trim().is_empty(), "the commit message is empty; nothing has landed");
    advance::refuse_if_busy(worktree)?;
    let index = (strategy != Strategy::Squash).then(|| tree.clone());
    let goal = Goal { worktree, tree, onto, message };
    let made = commit(goal, &mut journal, staged, index, cancel, |it, notes| it.all(config, notes));
    let Some(commit) = made? else { return Ok(Published::Edited) };
    ensure!(!cancel.is_cancelled(), "the landing was cancelled; nothing has landed");
    advance::advance(worktree, &mut journal, onto, &commit)
}

/// Has `make` commit the goal's tree, and puts `HEAD` back, and the index too if `index` is given.
/// `None` if the commit or the disk came out as another tree.
pub(super) fn commit(
    goal: Goal,
    journal: &mut Journal,
    staged: Staged,
    index: Option<TreeId>,
    cancel: &Cancel,
    make: impl FnOnce(&Committer, &mut Vec<String>) -> Result<CommitId>,
) -> Result<Option<CommitId>> {
    let Goal { worktree, tree, onto, .. } = goal;
    worktree.clear_own_locks()?;
    // Hooks may read the branch's name, but only a branch of our own is moved for them.
    let head = staged.head.clone();
    let on_branch = worktree.made_branch() && head.branch.as_ref() == Some(&worktree.branch);
    let left_behind = (on_branch && head.commit != *onto).then_some(&staged.head.commit);
    let committing = Committing { head, on_branch, index, marker: Marker::unique() };
    journal.committing = Some(committing.clone());
    journal.notes.clear();
    let get_ready = || {
        journal.save(worktree)?;
        staged.install_index()?;
        // Git would take the author from a cherry-pick that the agent left open.
        worktree.plumbing().args(["cherry-pick", "--quit"]).run()
    };
    let keep = || left_behind.map_or(Ok(()), |commit| worktree.keep_commit("checkpoints", commit));
    let (ready, kept) = both(get_ready, keep);
    ready.and(kept)?;
    // A hook may ask for a snapshot.
    drop(staged);
    let made = make(&Committer { goal, committing: &committing, cancel }, &mut journal.notes);
    put_head_back(worktree, journal)?;
    let commit = match made {
        Ok(commit) => commit,
        Err(why) if why.is::<Altered>() => return Ok(None),
        Err(why) => bail!("nothing has landed, because {why:#}"),
    };
    let (disk, kept) = both(|| worktree.snapshot(), || worktree.keep_commit("commits", &commit));
    if worktree.tree_of(&commit)? != *tree || disk?.tree != *tree {
        return Ok(None);
    }
    kept.map(|()| Some(commit))
}

/// A commit came out other than it was drafted.
#[derive(Debug)]
struct Altered;

impl fmt::Display for Altered {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a hook changed a commit")
    }
}

/// Makes commits in the worktree as the user would. The files on disk stay as they were checked.
pub(super) struct Committer<'a> {
    goal: Goal<'a>,
    committing: &'a Committing,
    cancel: &'a Cancel,
}

impl Committer<'_> {
    /// Returns the base's next tip.
    fn all(&self, config: &Config, notes: &mut Vec<String>) -> Result<CommitId> {
        let (goal, strategy) = (&self.goal, config.landing.strategy);
        let kept = match strategy {
            Strategy::Squash => Ok(None),
            _ => goal.as_commits(strategy, &self.committing.head, &config.gates),
        };
        let tip = match kept.and_then(|series| series.map(|it| self.line(it)).transpose()) {
            Ok(Some(tip)) => tip,
            Err(why) if self.cancel.is_cancelled() => return Err(why),
            other => {
                let note = |why| format!("Its commits were squashed into one, because {why:#}");
                notes.extend(other.err().map(note));
                self.line(goal.as_one_commit())?
            }
        };
        match strategy {
            Strategy::Merge => self.one(&goal.approved(goal.tree), goal.onto, Some(tip)),
            _ => Ok(tip),
        }
    }

    fn line(&self, series: Series) -> Result<CommitId> {
        series.drafts.iter().try_fold(series.start, |tip, draft| self.one(draft, &tip, None))
    }

    pub fn one(
        &self,
        draft: &Draft,
        parent: &CommitId,
        merged: Option<CommitId>,
    ) -> Result<CommitId> {
        let (worktree, committing) = (self.goal.worktree, self.committing);
        let branch = committing.on_branch.then(|| worktree.branch.clone());
        let head = Head { branch, commit: parent.clone(), merging: Vec::from_iter(merged) };
        worktree.set_head(&head)?;
        if !head.merging.is_empty() {
            // Without it, git drops a parent that the other one contains.
            files::write_atomic(&worktree.admin_dir()?.join("MERGE_MODE"), "no-ff")?;
        }
        if committing.index.is_some() {
            set_index(worktree, &draft.tree)?;
        }
        let file = worktree.project.session_dir(worktree.id).join("commit-message");
        files::write_atomic(&file, &draft.message)?;
        let file = file.to_str().context("the path of spinney's state is not UTF-8")?;
        let mut args = vec!["commit", "--quiet", "--cleanup=whitespace", "--file", file];
        if let Some((author, date)) = &draft.author {
            args.extend(["--author", author, "--date", date]);
        }
        hooked::run(&worktree.path, &worktree.env, &committing.marker, &args, self.cancel)?;

        let commit = worktree.head()?.commit;
        let expected = std::iter::once(parent).chain(&head.merging);
        let has_parents = worktree.parents_of(&commit)?.iter().eq(expected);
        ensure!(has_parents && worktree.tree_of(&commit)? == draft.tree, Altered);
        Ok(commit)
    }
}

fn set_index(worktree: &Worktree, tree: &TreeId) -> Result<()> {
    worktree.plumbing().args(["read-tree", "--reset"]).arg(tree).run()
}

/// Takes back a commit that was cut short.
pub(super) fn recover(worktree: &Worktree, journal: &mut Journal) -> Result<()> {
    let Some(committing) = &journal.committing else { return Ok(()) };
    hooked::end_orphans(&committing.marker);
    put_head_back(worktree, journal)
}

fn put_head_back(worktree: &Worktree, journal: &mut Journal) -> Result<()> {
    let _whole = Scope::uncancelled();
    if let Some(Committing { mut head, on_branch, index, .. }) = journal.committing.take()
        && worktree.admin_dir().is_ok()
    {
        // The user's branch was free meanwhile. If it moved, going back on it would rewind it.
        if !on_branch && let Some(branch) = &head.branch {
            let tip = git::branch_tip(&worktree.project.git_dir, branch)?;
            if tip.as_ref() != Some(&head.commit) || *branch == worktree.base {
                head.branch = None;
            }
        }
        // A live lock on the index is no reason to leave `HEAD` set aside.
        worktree.remove_dead_locks()?;
        worktree.set_head(&head)?;
        index.map_or(Ok(()), |tree| set_index(worktree, &tree))?;
    }
    journal.save(worktree)
}
