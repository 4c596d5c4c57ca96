//! Makes commits as the user would, with their identity, signature and hooks. Hooks run in a clean
//! checkout, so they see only what lands and cannot change a session's files.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::series::{PlannedCommit, Series};
use super::{Journal, hooked, hooks};
use crate::git::{self, CommitId, Git, TreeId};
use crate::process::Scope;
use crate::process::tree::Marker;
use crate::session::changes::Snapshot;
use crate::workspace::{CleanCheckout, Owner, Task, Workspace};
use crate::worktree::Head;
use crate::worktree::Worktree;
use crate::worktree::record;
use crate::{files, text};

/// What is to be put back once a session's commits are made.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Committing {
    /// The worktree's `HEAD`, if it is set aside.
    head: Option<Head>,
    /// Whether the branch is moved meanwhile.
    on_branch: bool,
    /// The worktree's index. Only a journal of format 4 or earlier has it.
    index: Option<TreeId>,
    marker: Marker,
}

/// A hook has changed files, so the commit would not hold what was checked.
#[derive(Debug, thiserror::Error)]
#[error("a commit hook changed {}", text::listed(paths))]
pub struct Rewritten {
    pub paths: Vec<String>,
    /// The files before and after.
    pub checked: TreeId,
    pub tree: TreeId,
}

pub struct Committer<'a> {
    pub workspace: &'a Workspace,
    pub task: Task<'a>,
    /// The files that hooks see.
    snapshot: Snapshot,
    owner: Option<Owner>,
    checkout: Option<CleanCheckout>,
}

/// Commits the work of one session.
pub(super) struct Writer<'a> {
    worktree: &'a Worktree,
    /// `None` if there are no hooks to run.
    checkout: Option<&'a CleanCheckout>,
    committing: &'a Committing,
    task: Task<'a>,
}

impl<'a> Committer<'a> {
    pub fn new(
        workspace: &'a Workspace,
        snapshot: Snapshot,
        owner: Option<Owner>,
        task: Task<'a>,
    ) -> Self {
        Self { workspace, task, snapshot, owner, checkout: None }
    }

    /// Has `make` write commits for the session in `worktree`, and keeps the one that it returns.
    pub(super) fn commit(
        &mut self,
        worktree: &Worktree,
        journal: &mut Journal,
        make: impl FnOnce(&Writer) -> Result<CommitId>,
    ) -> Result<CommitId> {
        if self.checkout.is_none() && hooks::may_run_on_commit(worktree)? {
            let Self { workspace, snapshot, owner, task, .. } = self;
            self.checkout = Some(CleanCheckout::open(workspace, snapshot, owner.as_ref(), *task)?);
        }
        // Hooks may read the branch's name, but only a branch of our own is lent to them.
        let lends =
            self.checkout.is_some() && record::made_branch(worktree) && worktree.path.exists();
        let head = lends.then(|| worktree.head()).transpose()?;
        let head = head.filter(|head| head.branch.as_ref() == Some(&worktree.branch));
        let on_branch = head.is_some();
        let committing = Committing { head, on_branch, index: None, marker: Marker::unique() };
        journal.committing = Some(committing.clone());
        journal.save(worktree)?;
        let (checkout, task) = (self.checkout.as_ref(), self.task);
        let writer = Writer { worktree, checkout, committing: &committing, task };
        let made = writer.take_branch().and_then(|()| make(&writer));
        put_head_back(worktree, journal)?;
        let commit = made?;
        worktree.keep_commit("commits", &commit).map(|()| commit)
    }
}

impl Writer<'_> {
    fn take_branch(&self) -> Result<()> {
        let Some(head) = &self.committing.head else { return Ok(()) };
        self.worktree.clear_own_locks()?;
        self.worktree.keep_commit("checkpoints", &head.commit)?;
        self.worktree.set_head(&Head { branch: None, ..head.clone() })
    }

    pub fn is_cancelled(&self) -> bool {
        self.task.cancel.is_cancelled()
    }

    pub fn line(&self, series: Series) -> Result<CommitId> {
        series.drafts.iter().try_fold(series.start, |tip, draft| self.one(draft, &tip, None))
    }

    pub fn one(
        &self,
        draft: &PlannedCommit,
        parent: &CommitId,
        merged: Option<CommitId>,
    ) -> Result<CommitId> {
        let file = self.worktree.dir().commit_message();
        files::write_atomic(
            &file,
            git2::message_prettify(text::without_controls(&draft.message), None)?,
        )?;
        let file = file.to_str().context("the path of spinney's state is not UTF-8")?;
        let branch = self.committing.on_branch.then(|| self.worktree.branch.clone());
        let head = Head { branch, commit: parent.clone(), merging: Vec::from_iter(merged) };
        match self.checkout {
            Some(checkout) => self.with_hooks(checkout, draft, &head, file),
            None => self.without_hooks(draft, &head, file),
        }
    }

    fn without_hooks(&self, draft: &PlannedCommit, head: &Head, message: &str) -> Result<CommitId> {
        let dir = settings_dir(self.worktree);
        let mut env = self.worktree.env.clone();
        if let Some((author, date)) = &draft.author {
            let (name, email) = author.trim_end_matches('>').rsplit_once('<').unwrap_or_default();
            env.set("GIT_AUTHOR_NAME", name);
            env.set("GIT_AUTHOR_EMAIL", email);
            env.set("GIT_AUTHOR_DATE", date);
        }
        let mut args = vec!["commit-tree", "-F", message, draft.tree.as_str()];
        for parent in std::iter::once(&head.commit).chain(&head.merging) {
            args.extend(["-p", parent.as_str()]);
        }
        // Unlike `git commit`, it does not read this setting.
        let signs = Git::with_env(dir, &env).args(["config", "--type=bool", "commit.gpgSign"]);
        args.extend((signs.optional()?.as_deref() == Some("true")).then_some("-S"));
        let said = hooked::output(dir, &env, &self.committing.marker, &args, self.task.cancel)?;
        Ok(CommitId::new(said.lines().last().context("git named no commit")?))
    }

    fn with_hooks(
        &self,
        checkout: &CleanCheckout,
        draft: &PlannedCommit,
        head: &Head,
        message: &str,
    ) -> Result<CommitId> {
        let place = checkout.worktree();
        place.set_head(head)?;
        if !head.merging.is_empty() {
            // Without it, git drops a parent that the other one contains.
            files::write_atomic(&place.admin_dir()?.join("MERGE_MODE"), "no-ff")?;
        }
        set_index(place, &draft.tree)?;
        let mut args = vec!["commit", "--quiet", "--cleanup=whitespace", "--file", message];
        if let Some((author, date)) = &draft.author {
            args.extend(["--author", author, "--date", date]);
        }
        let ran = hooks::run_git(place, &self.committing.marker, &args, self.task.cancel);
        // A hook that rewrites files often fails the commit too.
        let indexed = TreeId::new(place.git().arg("write-tree").text()?);
        let checked = checkout.snapshot().tree.clone();
        let tree = checkout.tree_with_edits(&place.repo().changed_paths(&draft.tree, &indexed)?)?;
        if tree != checked && !self.is_cancelled() {
            let paths = place.repo().changed_paths(&checked, &tree)?;
            let paths = paths.iter().map(|it| text::one_line(&it.to_string_lossy())).collect();
            bail!(Rewritten { paths, checked, tree });
        }
        ran?;
        let commit = place.head()?.commit;
        let expected = std::iter::once(&head.commit).chain(&head.merging);
        ensure!(
            place.repo().parents_of(&commit)?.iter().eq(expected)
                && place.repo().tree_of(&commit)? == draft.tree,
            "a hook changed the commit"
        );
        Ok(commit)
    }
}

/// Where git reads the settings for a session's commits. An undo has no worktree.
pub(super) fn settings_dir(worktree: &Worktree) -> &Path {
    if worktree.admin_dir().is_ok() { &worktree.path } else { &worktree.project.main }
}

fn set_index(worktree: &Worktree, tree: &TreeId) -> Result<()> {
    worktree.git().args(["read-tree", "--reset"]).arg(tree).run()
}

/// Takes back a commit that was cut short.
pub(super) fn recover(worktree: &Worktree, journal: &mut Journal) -> Result<()> {
    let Some(committing) = &journal.committing else { return Ok(()) };
    hooked::end_orphans(&committing.marker);
    put_head_back(worktree, journal)
}

fn put_head_back(worktree: &Worktree, journal: &mut Journal) -> Result<()> {
    let _whole = Scope::uncancelled();
    if let Some(Committing { head: Some(mut head), on_branch, index, .. }) =
        journal.committing.take()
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
