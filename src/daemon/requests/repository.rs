//! Answers requests about the repository as a whole: its set-up, branches, databases and locks.

use anyhow::Result;

use crate::config::{self, Untrusted};
use crate::daemon::bus::blocking;
use crate::daemon::handle::Handle;
use crate::project::Project;
use crate::protocol::repository::{
    EndLockHolder, GetBranches, GetSetupStatus, GetTheme, GetUndecidedDatabases, InitConfig,
    PutWaitersFirst, SetupStatus, ShareDatabases, UndecidedDatabases,
};
use crate::setup::databases::Undecided;
use crate::setup::{self, MissingSetup};
use crate::worktree::Worktree;
use crate::{git, lock};

/// Runs blocking work that needs only the repository's paths, off the daemon's thread.
pub async fn with_project<T: Send + 'static>(
    daemon: &Handle,
    work: impl FnOnce(&Project) -> Result<T> + Send + 'static,
) -> Result<T> {
    let project = daemon.with(|it| Ok(it.core.project.clone()))?;
    blocking(move || work(&project)).await
}

pub async fn in_worktree<T: Send + 'static>(
    daemon: &Handle,
    id: u64,
    work: impl FnOnce(&Worktree) -> Result<T> + Send + 'static,
) -> Result<T> {
    let worktree = daemon.with(move |daemon| daemon.core.worktree_of(id))?;
    blocking(move || work(&worktree)).await
}

pub async fn setup_status(
    daemon: &Handle,
    GetSetupStatus { env }: GetSetupStatus,
) -> Result<SetupStatus> {
    with_project(daemon, move |project| Ok(MissingSetup::of(project, &env).into())).await
}

pub async fn init_config(daemon: &Handle, InitConfig { env }: InitConfig) -> Result<Vec<String>> {
    with_project(daemon, move |project| Ok(setup::init(project, &env)?.notes)).await
}

pub async fn theme(daemon: &Handle, _: GetTheme) -> Result<Option<String>> {
    with_project(daemon, |project| {
        let (effective, of_user) = (config::effective(project)?.theme, config::of_user()?.theme);
        Ok(effective.filter(|theme| Some(theme) != of_user.as_ref()))
    })
    .await
}

pub async fn branches(daemon: &Handle, _: GetBranches) -> Result<Vec<String>> {
    with_project(daemon, |project| git::branches(&project.git_dir)).await
}

pub async fn undecided_databases(
    daemon: &Handle,
    GetUndecidedDatabases { env }: GetUndecidedDatabases,
) -> Result<Option<UndecidedDatabases>> {
    with_project(daemon, move |project| {
        // A config that is not trusted yet may settle the question, so trust is asked for first.
        if Untrusted::find(project)?.is_some() {
            return Ok(None);
        }
        let describe = |it: Undecided| UndecidedDatabases {
            addresses: it.addresses(),
            explanation: it.to_string(),
        };
        Ok(Undecided::now(project, &env)?.map(describe))
    })
    .await
}

pub async fn share_databases(daemon: &Handle, request: ShareDatabases) -> Result<()> {
    with_project(daemon, move |project| {
        let undecided = Undecided::now(project, &request.env)?;
        let agreed = undecided.filter(|it| it.addresses() == request.addresses);
        agreed.map_or(Ok(()), |it| it.share(project))
    })
    .await
}

pub async fn end_lock_holder(daemon: &Handle, EndLockHolder(holder): EndLockHolder) -> Result<()> {
    with_project(daemon, move |project| lock::end(project, &holder)).await
}

pub async fn put_waiters_first(
    daemon: &Handle,
    PutWaitersFirst(waiters): PutWaitersFirst,
) -> Result<()> {
    with_project(daemon, move |project| lock::put_first(project, &waiters)).await
}
