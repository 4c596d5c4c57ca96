//! Finds a name, a branch and a folder for a new session, none of which anything else has.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Planner, Task};
use crate::git::{self, CommitId, Git};
use crate::protocol::daemon::Start;
use crate::session::{Origin, SessionName, name};
use crate::{text, worktree};

pub struct Place {
    pub name: SessionName,
    pub branch: String,
    pub worktree: PathBuf,
    pub origin: Origin,
}

impl Planner {
    pub(super) fn place(&self, task: &Task, base: &str) -> Result<Place> {
        if let Start::Adopt(path) = &self.request.start {
            return self.adopted_place(path, task, base);
        }
        let root = worktree::root(&self.project, &self.config.worktree);
        let name = self.name(task, Some(&root))?;
        let branch = match &self.request.branch {
            Some(given) => self.given_branch(given, base)?,
            None => self.made_branch(&name, task)?,
        };
        self.check_branch_name(&branch)?;
        let exists = self.branches.contains(&branch)
            || (self.request.branch.is_some() && self.remote_tip(&branch)?.is_some());
        let origin = if exists { Origin::ExistingBranch } else { Origin::NewBranch };
        Ok(Place { worktree: root.join(name.as_str()), name, branch, origin })
    }

    fn adopted_place(&self, path: &Path, task: &Task, base: &str) -> Result<Place> {
        let (worktree, branch) = worktree::adoptable(&self.project, path)?;
        self.check_unshared(&branch, base)?;
        let is_here = |other: &&crate::session::Spec| {
            other.worktree.canonicalize().is_ok_and(|it| it == worktree)
        };
        if let Some(other) = self.others.iter().find(is_here) {
            bail!("{} already belongs to the session {}", path.display(), other.name);
        }
        let has_task = self.request.prompt.is_some() || task.issue.is_some();
        Ok(Place {
            name: self.name(task, None)?,
            branch,
            worktree,
            origin: Origin::Adopted { has_task },
        })
    }

    /// `root` is where the session's folder is to be made.
    fn name(&self, task: &Task, root: Option<&Path>) -> Result<SessionName> {
        let is_free = |name: &SessionName| -> Result<bool> {
            let lower = name.as_str().to_lowercase();
            Ok(self.others.iter().all(|other| other.name.as_str().to_lowercase() != lower)
                && !self.store.has_name(name.as_str())?
                && root.is_none_or(|root| root.join(name.as_str()).symlink_metadata().is_err()))
        };
        let Some(given) = &self.request.name else {
            return SessionName::candidates(task.issue.as_deref(), &task.title)
                .find_map(|name| is_free(&name).map(|is_free| is_free.then_some(name)).transpose())
                .context("no name is free")?;
        };
        let name = SessionName::parse(given).map_err(|why| anyhow!(why))?;
        ensure!(is_free(&name)?, "the name `{name}` is taken by another session or its folder");
        Ok(name)
    }

    fn is_a_sessions(&self, branch: &str) -> bool {
        self.others.iter().any(|other| other.branch == branch)
    }

    fn check_unshared(&self, branch: &str, base: &str) -> Result<()> {
        ensure!(!self.is_a_sessions(branch), "another session has the branch {branch}");
        ensure!(branch != base, "{branch} is the base branch; a session needs one of its own");
        Ok(())
    }

    fn given_branch(&self, given: &str, base: &str) -> Result<String> {
        let full_name = Some(format!("refs/heads/{given}"));
        if let Some(checkout) =
            git::checkouts(&self.project.git_dir)?.iter().find(|it| it.branch == full_name)
        {
            bail!(
                "{given} is checked out in {}; switch that to another branch, or `spinney adopt` it",
                checkout.path.display()
            );
        }
        self.check_unshared(given, base)?;
        Ok(given.to_owned())
    }

    fn made_branch(&self, name: &SessionName, task: &Task) -> Result<String> {
        let issue = task.issue.as_deref().map_or(name.to_string(), name::slug);
        let values =
            [("name", name.as_str()), ("issue", &issue), ("slug", &name::slug(&task.title))];
        let is_free = |branch: &String| {
            let is_in_the_way =
                |other: &String| other == branch || other.starts_with(&format!("{branch}/"));
            !self.branches.iter().any(is_in_the_way) && !self.is_a_sessions(branch)
        };
        name::numbered(text::fill(&self.config.branch, &values))
            .find(is_free)
            .context("no branch name is free")
    }

    fn check_branch_name(&self, branch: &str) -> Result<()> {
        let check = Git::new(&self.project.git_dir)
            .arg("check-ref-format")
            .arg(format!("refs/heads/{branch}"));
        ensure!(
            check.optional()?.is_some() && !branch.starts_with('-'),
            "`{branch}` cannot be the name of a branch"
        );
        if let Some(above) =
            self.branches.iter().find(|other| branch.starts_with(&format!("{other}/")))
        {
            bail!(
                "git cannot make {branch} while there is a branch {above}; set `branch` in spinney.toml"
            );
        }
        Ok(())
    }

    /// Where the remotes have `branch`, as last fetched.
    pub(super) fn remote_tip(&self, branch: &str) -> Result<Option<CommitId>> {
        let query =
            Git::new(&self.project.git_dir).args(["for-each-ref", "--format=%(objectname)"]);
        let tips = query.arg(format!("refs/remotes/*/{branch}")).text()?;
        let first = tips.lines().next();
        ensure!(
            tips.lines().all(|tip| Some(tip) == first),
            "the remotes disagree on {branch}; make a local branch of the one that you mean"
        );
        Ok(first.map(CommitId::new))
    }
}
