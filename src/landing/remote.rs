//! Fetches a pull request's base and branch, and merges them into the worktree.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::combine::{Sources, combine_with};
use super::push::Made;
use super::{Combined, Journal, hooked};
use crate::config::Gate;
use crate::git::{self, CommitId, TreeId};
use crate::github::Repository;
use crate::process::Cancel;
use crate::process::tree::Marker;
use crate::session::name;
use crate::session::pull::Pushed;
use crate::worktree::Worktree;
use crate::worktree::snapshot::start;
use crate::{files, text};

const FETCH_LIMIT: Duration = Duration::from_secs(120);

/// A fetch failed, so the same step may succeed later.
#[derive(Debug, thiserror::Error)]
#[error("cannot fetch from {remote}: {cause}")]
pub struct Unreachable {
    remote: String,
    cause: String,
}

/// The session's branch on the remote.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Branch {
    /// A remote or a URL, if not the one to which the user's branches go.
    fork: Option<String>,
    /// If not that of the local branch.
    pub name: Option<String>,
    /// Its last tip that the worktree took in or pushed.
    pub known: Option<CommitId>,
    /// The last commit that was made for it.
    pub made: Option<Made>,
    /// An earlier one was merged, so this one must be new.
    follows_merge: bool,
}

pub struct Upstream<'a> {
    pub worktree: &'a Worktree,
    pub repository: &'a Repository,
    /// The local branch is older than the session, so its namesake on the remote is its own.
    pub is_branch_older: bool,
    /// New commits on a fork's branch are refused instead of merged.
    pub is_wary: bool,
    pub cancel: &'a Cancel,
}

impl Upstream<'_> {
    pub fn fetch_base(&self) -> Result<()> {
        let Worktree { base, project, .. } = self.worktree;
        // Two fetches of one ref fail on its lock.
        let _turn = files::wait_for_lock(&project.state, "fetch.lock")?;
        let refspec = format!("+refs/heads/{base}:{}", self.worktree.target_ref());
        self.fetch(&self.repository.remote, &refspec, "--no-prune")
    }

    /// Makes the branch `name`, of `fork` if given, the session's own. Returns its tip.
    pub fn take_up(&self, fork: Option<String>, name: &str) -> Result<Pushed> {
        let mut branch = Branch { fork, name: Some(name.into()), ..Branch::default() };
        self.fetch_branch(&branch)?;
        let commit = self.fetched(name)?.with_context(|| format!("the branch {name} is gone"))?;
        branch.known = Some(commit.clone());
        Journal { branch, ..Journal::default() }.save(self.worktree)?;
        Ok(Pushed { tree: self.worktree.repo().tree_of(&commit)?, commit })
    }

    /// Like [`super::combine`], with the commits that others pushed to the branch too. Where a
    /// fetch fails, `on_outage` is told and the last one counts.
    pub fn combine(
        &self,
        approved: &TreeId,
        gates: &[Gate],
        on_outage: impl FnOnce(anyhow::Error),
    ) -> Result<Combined> {
        let branch = self.branch()?;
        let may_exist = self.owns_name(&branch) || branch.made.is_some();
        let fetch_branch = |()| if may_exist { self.fetch_branch(&branch) } else { Ok(()) };
        self.fetch_base().and_then(fetch_branch).unwrap_or_else(on_outage);
        let theirs = self.admit(&branch, self.locate(&branch)?.1)?;
        combine_with(self.worktree, approved, gates, &Sources { theirs, ..Sources::default() })
    }

    /// Merges only the branch in, and also returns its tip.
    pub fn follow(&self, tree: &TreeId, gates: &[Gate]) -> Result<(Combined, Pushed)> {
        let branch = self.branch()?;
        self.fetch_base().and_then(|()| self.fetch_branch(&branch))?;
        let commit = self.locate(&branch)?.1.or(branch.known.clone());
        let commit = commit.context("the pull request's branch is gone")?;
        let theirs = self.admit(&branch, Some(commit.clone()))?;
        let sources = Sources { theirs, skips_base: true, ..Sources::default() };
        let combined = combine_with(self.worktree, tree, gates, &sources)?;
        Ok((combined, Pushed { tree: self.worktree.repo().tree_of(&commit)?, commit }))
    }

    /// After pull request `number` was merged with `head` as `merge`: brings the base in, so that
    /// only what the merge lacks is left as changes.
    pub fn combine_merged(
        &self,
        tree: &TreeId,
        number: u64,
        [pushed, head, merge]: [&CommitId; 3],
        gates: &[Gate],
    ) -> Result<Combined> {
        let worktree = self.worktree;
        self.fetch_base()?;
        // Without it, the merge below only has more conflicts.
        let refspec = format!("+refs/pull/{number}/head:{}merged", worktree.ref_prefix());
        let _ = self.fetch(&self.repository.remote, &refspec, "--no-prune");
        let shared = worktree.repo().git().arg("merge-base").args([pushed, head]).optional();
        let tip = worktree.base_tip()?;
        // A squash or a rebase leaves no trace in history of what the base already has.
        let base_from = shared.ok().flatten().map(CommitId::new).filter(|shared| {
            worktree.repo().is_ancestor(merge, &tip) && !worktree.repo().is_ancestor(shared, &tip)
        });
        let combined =
            combine_with(worktree, tree, gates, &Sources { base_from, ..Sources::default() })?;
        let _turn = worktree.exclusive()?;
        Journal { branch: Branch::after_merge(), ..Journal::recover(worktree)? }.save(worktree)?;
        Ok(combined)
    }

    /// The branch's `tip`, if it is to be merged in.
    fn admit(&self, branch: &Branch, tip: Option<CommitId>) -> Result<Option<CommitId>> {
        let theirs = tip.filter(|tip| !branch.is_own(tip));
        if let Some(tip) = theirs.as_ref().filter(|_| self.is_wary && branch.fork.is_some()) {
            ensure!(
                start::has_taken_in(self.worktree, &self.worktree.head()?, tip),
                "a stranger's fork has new commits, up to {}, and none is here yet. Read them on \
                 GitHub; `spinney sync` then takes them in, and the gates run their code",
                tip.short()
            );
        }
        Ok(theirs)
    }

    fn branch(&self) -> Result<Branch> {
        Ok(Journal::read(self.worktree)?.branch)
    }

    pub(super) fn remote_of<'a>(&'a self, branch: &'a Branch) -> &'a str {
        branch.fork.as_ref().unwrap_or(&self.repository.push_remote)
    }

    fn name_of(&self, branch: &Branch) -> String {
        branch.name.as_ref().unwrap_or(&self.worktree.branch).clone()
    }

    fn owns_name(&self, branch: &Branch) -> bool {
        branch.known.is_some() || (self.is_branch_older && !branch.follows_merge)
    }

    /// The branch's name and its tip as last fetched. A name that another has is passed over.
    pub(super) fn locate(&self, branch: &Branch) -> Result<(String, Option<CommitId>)> {
        let has_our_commit = |tip: &CommitId| {
            branch
                .made
                .as_ref()
                .is_some_and(|made| self.worktree.repo().is_ancestor(&made.commit, tip))
        };
        for name in name::numbered(self.name_of(branch)) {
            let tip = self.fetched(&name)?;
            if self.owns_name(branch) || tip.as_ref().is_none_or(has_our_commit) {
                return Ok((name, tip));
            }
        }
        anyhow::bail!("no branch name is free on {}", self.remote_of(branch))
    }

    fn fetched(&self, name: &str) -> Result<Option<CommitId>> {
        let copy = format!("{}remote/{name}", self.worktree.ref_prefix());
        git::resolve(&self.worktree.project.git_dir, &copy)
    }

    /// With a pattern, a branch that is not there is no failure, and numbered names come along.
    pub(super) fn fetch_branch(&self, branch: &Branch) -> Result<()> {
        let (name, prefix) = (self.name_of(branch), self.worktree.ref_prefix());
        let refspec = format!("+refs/heads/{name}*:{prefix}remote/{name}*");
        self.fetch(self.remote_of(branch), &refspec, "--prune")
    }

    fn fetch(&self, remote: &str, refspec: &str, pruning: &str) -> Result<()> {
        let Worktree { project, env, .. } = self.worktree;
        let only_that = ["--no-tags", "--no-prune-tags", "--no-recurse-submodules", "--refmap="];
        let start = ["fetch", "--quiet", "--no-write-fetch-head", pruning];
        let args = [&start[..], &only_that, &["--", remote, refspec]].concat();
        let marker = Marker::unique();
        hooked::run_within(FETCH_LIMIT, &project.main, env, &marker, &args, self.cancel)
            .map(drop)
            .map_err(|error| {
                let said = error.to_string();
                let cause = said.lines().nth(1).unwrap_or(&said).trim_start_matches("fatal: ");
                Unreachable { remote: remote.into(), cause: text::one_line(cause) }.into()
            })
    }
}

/// The name on the remote of a branch that has been pushed.
pub fn pushed_branch(worktree: &Worktree) -> Result<String> {
    Ok(Journal::read(worktree)?.branch.name.unwrap_or(worktree.branch.clone()))
}

impl Branch {
    pub fn after_merge() -> Self {
        Self { follows_merge: true, ..Self::default() }
    }

    /// The files descend from it, even if the agent has since rewritten its history.
    pub fn is_own(&self, tip: &CommitId) -> bool {
        self.known.as_ref() == Some(tip) || self.made.as_ref().is_some_and(|it| it.commit == *tip)
    }
}
