//! Plans sessions that land through a pull request, a new one or one that exists.

use anyhow::{Context, Result, bail, ensure};

use super::{Planner, Task};
use crate::config::Strategy;
use crate::git::Git;
use crate::github::Repository;
use crate::github::pull::{self, Pull, Stage};
use crate::landing::Upstream;
use crate::process::Cancel;
use crate::session::Spec;
use crate::session::pull::{ExistingPull, Remote};
use crate::worktree::Worktree;

impl Planner {
    pub(super) fn remote(&self) -> Result<Option<Remote>> {
        if self.config.landing.strategy != Strategy::Pr && self.request.pull.is_none() {
            return Ok(None);
        }
        let repository = Repository::of(&self.project, &self.request.env)?.context(
            "pull requests need a remote on GitHub, and there is none. Add one, log in to an \
             Enterprise host with `gh auth login`, or choose another `strategy` under [landing]",
        )?;
        Ok(Some(Remote { repository, taken_up: None }))
    }

    /// The pull request of `--pr`, if it can be taken up.
    pub(super) fn wanted_pull(&self, remote: Option<&Remote>) -> Result<Option<Pull>> {
        let Some((number, Remote { repository, .. })) = self.request.pull.zip(remote) else {
            return Ok(None);
        };
        if let Some(name) = self.pulls.get(&number) {
            bail!("#{number} already has the session {name}");
        }
        let pull = pull::get(&repository.gh(&self.request.env), repository, number)?;
        ensure!(pull.state != Stage::Merged, "#{number} is already merged");
        ensure!(pull.state == Stage::Open, "#{number} is closed; reopen it first");
        let source = pull.head_repository.as_ref().map(|it| &it.name_with_owner);
        let source = source.with_context(|| format!("the fork behind #{number} was deleted"))?;
        ensure!(
            pull.may_push,
            "you cannot push to {} in {source}, the branch of #{number}. Its author can allow \
             edits by maintainers",
            pull.branch
        );
        Ok(Some(pull))
    }

    /// Its description stays out, since anyone may have written that. So does a stranger's title,
    /// which a prompt template can quote.
    pub(super) fn pull_task(&self, pull: &Pull) -> Task {
        let prompt = self.request.prompt.as_deref().unwrap_or("A message follows.");
        let number = pull.reference.number;
        let text = format!("The worktree holds pull request #{number}. Work on it.\n\n{prompt}");
        let title = match self.trusts_author(pull) {
            true => crate::text::title(&pull.title),
            false => format!("Update pull request {number}"),
        };
        Task { issue: None, title, text }
    }

    fn trusts_author(&self, pull: &Pull) -> bool {
        pull.by.is_trusted(&|login| self.config.issues.trusts(login))
    }

    pub(super) fn take_up(&self, spec: &mut Spec, pull: &Pull) -> Result<()> {
        let worktree = &Worktree::of(&self.project, spec, self.request.env.clone());
        let Some(Remote { repository, taken_up }) = &mut spec.remote else { return Ok(()) };
        let source = pull.head_repository.as_ref().filter(|it| !it.is_pushed_to(repository));
        let fork = source.map(|it| self.address(repository, &it.name_with_owner)).transpose()?;
        let (cancel, is_strangers) =
            (&Cancel::default(), fork.is_some() && !self.trusts_author(pull));
        let head =
            Upstream { worktree, repository, is_branch_older: false, is_wary: false, cancel }
                .take_up(fork, &pull.branch)?;
        let has_task = self.request.prompt.is_some();
        *taken_up =
            Some(ExistingPull { pull: pull.reference.clone(), head, has_task, is_strangers });
        Ok(())
    }

    /// The URL of `OWNER/NAME`, in the form that the user's own remote has.
    fn address(&self, repository: &Repository, wanted: &str) -> Result<String> {
        let Repository { host, push_remote, push_owner, push_name, .. } = repository;
        let git = Git::with_env(&self.project.git_dir, &self.request.env);
        let own = git.arg("config").arg(format!("remote.{push_remote}.url")).text()?;
        Ok(match own.rsplit_once(&format!("{push_owner}/{push_name}")) {
            Some((start, end)) => format!("{start}{wanted}{end}"),
            None => format!("https://{host}/{wanted}.git"),
        })
    }
}
