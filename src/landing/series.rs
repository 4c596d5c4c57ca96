//! Works out which commits a strategy puts on the base. Touches neither the disk nor a branch.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::taken_back;
use crate::config::{Gate, Strategy};
use crate::git::{CommitId, TreeId};
use crate::repo::OWN_EMAIL;
use crate::repo::diff;
use crate::session::changes::Snapshot;
use crate::session::credit;
use crate::worktree::Head;
use crate::worktree::Worktree;
use crate::worktree::snapshot::start;
use crate::{gate, guard};

/// Each costs a run of the user's hooks.
const MAX_COMMITS: usize = 1000;

/// A commit that is yet to be made.
pub(super) struct PlannedCommit {
    pub tree: TreeId,
    pub message: String,
    /// Who wrote it and when, if not the user now.
    pub author: Option<(String, String)>,
}

/// Commits to be made in a line on `start`.
pub(super) struct Series {
    pub start: CommitId,
    pub drafts: Vec<PlannedCommit>,
}

/// What is to land: the checked `tree`, on `onto`, with the approved `message`.
pub(super) struct Goal<'a> {
    pub worktree: &'a Worktree,
    pub tree: &'a TreeId,
    pub onto: &'a CommitId,
    pub message: &'a str,
}

/// A commit of the session's that the base lacks.
struct Original {
    id: CommitId,
    parents: Vec<CommitId>,
    author: (String, String),
    message: String,
    is_checkpoint: bool,
    is_pushed: bool,
}

impl Goal<'_> {
    pub fn approved(&self, tree: &TreeId) -> PlannedCommit {
        PlannedCommit { tree: tree.clone(), message: self.message.into(), author: None }
    }

    pub fn as_one_commit(&self) -> Series {
        Series { start: self.onto.clone(), drafts: vec![self.approved(self.tree)] }
    }

    /// The session's own commits and then its uncommitted work, or `None` if it made no commit.
    /// For `merge` they stay where they forked from the base. An error says why they cannot land.
    pub fn as_commits(
        &self,
        strategy: Strategy,
        head: &Head,
        gates: &[Gate],
    ) -> Result<Option<Series>> {
        let (pushed, mut own): (Vec<_>, Vec<_>) =
            self.originals(head)?.into_iter().partition(|commit| commit.is_pushed);
        // What was resolved in a merge is in the checked tree.
        own.retain(|commit| !commit.is_checkpoint && commit.parents.len() < 2);
        let start = match (pushed.last(), own.first()) {
            (None, None) => return Ok(None),
            (Some(tip), _) => self.check_pushed(strategy, &pushed, &tip.id)?,
            (None, Some(first)) if strategy == Strategy::Merge => self.fork_of(&first.id)?,
            (None, Some(_)) => self.onto.clone(),
        };
        taken_back::require_none(self.worktree)?;
        let from = start::if_at(self.worktree, &self.worktree.base_tip()?, head)?;
        ensure!(
            start::has_taken_in(self.worktree, head, &from),
            "they may hold changes that were taken off {}",
            self.worktree.base
        );
        let mut drafts = self.replay(&start, &own)?;
        // What lands is the developer's, whatever the session has called itself.
        let made_up = guard::shim::own_identity(self.worktree)?;
        for draft in &mut drafts {
            draft.author.take_if(|(author, _)| {
                made_up.iter().any(|it| author.starts_with(it) || author.ends_with(it))
            });
        }
        gate::require_clean_steps(self.worktree, &self.steps(&pushed, &start, &drafts)?, gates)?;
        let reached = match drafts.last() {
            Some(draft) => draft.tree.clone(),
            None => self.worktree.repo().tree_of(&start)?,
        };
        let whole = self.tree_at(&self.fork_of(&start)?)?;
        drafts.extend(whole.filter(|tree| *tree != reached).map(|tree| self.approved(&tree)));
        Ok((!drafts.is_empty() || !pushed.is_empty()).then_some(Series { start, drafts }))
    }

    /// What each commit changes. A line that one adds stays in history, whatever a later one does.
    fn steps(
        &self,
        pushed: &[Original],
        start: &CommitId,
        drafts: &[PlannedCommit],
    ) -> Result<Vec<Snapshot>> {
        let step = |base_tree, tree| Snapshot { base_tree, tree, from: self.onto.clone() };
        let mut steps = Vec::new();
        for commit in pushed {
            if let [parent] = &commit.parents[..] {
                steps.push(step(
                    self.worktree.repo().tree_of(parent)?,
                    self.worktree.repo().tree_of(&commit.id)?,
                ));
            }
        }
        let mut before = self.worktree.repo().tree_of(start)?;
        for PlannedCommit { tree, .. } in drafts {
            steps.push(step(std::mem::replace(&mut before, tree.clone()), tree.clone()));
        }
        Ok(steps)
    }

    /// Parents come before their children.
    fn originals(&self, head: &Head) -> Result<Vec<Original>> {
        let taken_in = start::taken_in(self.worktree)?;
        let list = |options: &[&str]| {
            let git = self.worktree.repo().git().args(["rev-list", "--topo-order", "--reverse"]);
            let git = git.arg(&head.commit).args(&head.merging).arg(format!("^{}", self.onto));
            let git = git.args(taken_in.iter().map(|commit| format!("^{commit}")));
            git.args(options).bytes().map(|it| String::from_utf8_lossy(&it).into_owned())
        };
        let unpushed = list(&["--not", "--remotes"])?;
        let unpushed: HashSet<&str> = unpushed.lines().collect();
        let format = "--format=%H%x00%P%x00%an <%ae>%x00%aI%x00%ce%x00%B%x00";
        let listed = list(&["--no-commit-header", "--encoding=UTF-8", format])?;
        let fields: Vec<&str> = listed.split('\0').collect();
        let (commits, _) = fields.as_chunks();
        ensure!(commits.len() <= MAX_COMMITS, "there are more than {MAX_COMMITS} commits");
        let original = |&[id, parents, author, date, committer, message]: &[&str; 6]| Original {
            id: CommitId::new(id.trim()),
            parents: parents.split_whitespace().map(CommitId::new).collect(),
            author: (author.into(), date.into()),
            message: message.into(),
            is_checkpoint: committer == OWN_EMAIL,
            is_pushed: !unpushed.contains(id.trim()),
        };
        Ok(commits.iter().map(original).collect())
    }

    /// Pushed commits land as they are or not at all. Returns their `tip`.
    fn check_pushed(
        &self,
        strategy: Strategy,
        pushed: &[Original],
        tip: &CommitId,
    ) -> Result<CommitId> {
        let list = || {
            let git = self.worktree.repo().git().args(["rev-list", "--full-history"]);
            git.arg(format!("{}..{tip}", self.onto))
        };
        let provided = self.provided()?;
        let fits = list().text()?.lines().count() == pushed.len()
            && pushed.iter().all(|it| !it.is_checkpoint && !credit::is_in(&it.message))
            && (provided.is_empty() || list().arg("--").args(&provided).bytes()?.is_empty())
            && (strategy == Strategy::Merge
                || pushed.iter().all(|it| it.parents.len() == 1)
                    && self.fork_of(tip)? == *self.onto);
        ensure!(fits, "commits that have been pushed would have to be rewritten");
        Ok(tip.clone())
    }

    /// Drops the commits that change nothing there.
    fn replay(&self, start: &CommitId, commits: &[Original]) -> Result<Vec<PlannedCommit>> {
        let (mut tip, mut shown) = (start.clone(), self.worktree.repo().tree_of(start)?);
        let mut drafts = Vec::new();
        for Original { id, parents, author, message, .. } in commits {
            let parent = parents.first().context("a commit shares no history with the base")?;
            let Some(tree) = self.apply(parent, id, &tip)? else {
                bail!("commit {} conflicts when it is replayed", id.short());
            };
            tip = self.worktree.repo().record_commit(&tree, [&tip], "Replay")?;
            let tree = self.without_provided(tree, start)?;
            if tree != shown {
                shown = tree.clone();
                let message = credit::removed_from(message);
                drafts.push(PlannedCommit { tree, message, author: Some(author.clone()) });
            }
        }
        Ok(drafts)
    }

    /// The checked tree less what the base gained after `fork`, if the two can be told apart.
    fn tree_at(&self, fork: &CommitId) -> Result<Option<TreeId>> {
        if fork == self.onto {
            return Ok(Some(self.tree.clone()));
        }
        let checked = self.worktree.repo().record_commit(self.tree, [self.onto], "Checked")?;
        self.apply(self.onto, &checked, fork)
    }

    /// `target` with the changes between `from` and `to`, unless they conflict.
    fn apply(&self, from: &CommitId, to: &CommitId, target: &CommitId) -> Result<Option<TreeId>> {
        let git = self.worktree.git().env("GIT_ATTR_SOURCE", self.onto);
        let (tree, conflicts) = git.merge_tree([target, to], Some(from))?;
        Ok(conflicts.is_empty().then_some(tree))
    }

    fn fork_of(&self, commit: &CommitId) -> Result<CommitId> {
        let query = self.worktree.repo().git().arg("merge-base").args([self.onto, commit]);
        query.optional()?.map(CommitId::new).context("a commit shares no history with the base")
    }

    /// The cloned and linked paths that are no part of the checked tree.
    fn provided(&self) -> Result<Vec<PathBuf>> {
        let provided = self.worktree.provided()?;
        diff::lacked_by(
            self.worktree.repo(),
            self.tree,
            [provided.cloned, provided.linked].concat(),
        )
    }

    /// `tree` with the cloned and linked paths as `start` has them, which is seldom at all.
    fn without_provided(&self, tree: TreeId, start: &CommitId) -> Result<TreeId> {
        let provided = self.provided()?;
        if provided.is_empty() {
            return Ok(tree);
        }
        let folder = tempfile::tempdir_in(self.worktree.dir().root())?;
        let git = || self.worktree.git_on_index(&folder.path().join("index"), start);
        git().arg("read-tree").arg(&tree).run()?;
        git()
            .args(["reset", "--quiet", "--no-refresh", start.as_str(), "--"])
            .args(provided)
            .run()?;
        Ok(TreeId::new(git().arg("write-tree").text()?))
    }
}
