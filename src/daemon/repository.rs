//! Answers requests about the repository as a whole: its set-up, branches, databases and locks.

use anyhow::Result;

use super::handle::{Handle, blocking};
use crate::config::{self, Untrusted};
use crate::project::Project;
use crate::protocol::repository::{
    EndLockHolder, GetBranches, GetDefaultAgent, GetSetupStatus, GetTheme, GetUndecidedDatabases,
    InitConfig, PutWaitersFirst, SetupStatus, ShareDatabases, UndecidedDatabases,
};
use crate::setup::databases::Undecided;
use crate::setup::{self, Lacks};
use crate::{agent, git, lock};

/// Runs blocking work that needs only the repository's paths, off the core's thread.
pub async fn with_project<T: Send + 'static>(
    core: &Handle,
    work: impl FnOnce(&Project) -> Result<T> + Send + 'static,
) -> Result<T> {
    let project = core.with(|core| Ok(core.project.clone())).await?;
    blocking(move || work(&project)).await
}

pub async fn setup_status(
    core: &Handle,
    GetSetupStatus { env }: GetSetupStatus,
) -> Result<SetupStatus> {
    with_project(core, move |project| Ok(Lacks::of(project, &env).into())).await
}

pub async fn init_config(core: &Handle, InitConfig { env }: InitConfig) -> Result<Vec<String>> {
    with_project(core, move |project| Ok(setup::init(project, &env)?.notes)).await
}

pub async fn theme(core: &Handle, _: GetTheme) -> Result<Option<String>> {
    with_project(core, |project| {
        let (in_force, of_user) = (config::in_force(project)?.theme, config::of_user()?.theme);
        Ok(in_force.filter(|theme| Some(theme) != of_user.as_ref()))
    })
    .await
}

pub async fn branches(core: &Handle, _: GetBranches) -> Result<Vec<String>> {
    with_project(core, |project| git::branches(&project.git_dir)).await
}

pub async fn default_agent(
    core: &Handle,
    GetDefaultAgent { env }: GetDefaultAgent,
) -> Result<String> {
    with_project(core, move |project| {
        agent::default_name(&config::in_force(project)?, &env, &project.main)
    })
    .await
}

pub async fn undecided_databases(
    core: &Handle,
    GetUndecidedDatabases { env }: GetUndecidedDatabases,
) -> Result<Option<UndecidedDatabases>> {
    with_project(core, move |project| {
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

pub async fn share_databases(core: &Handle, request: ShareDatabases) -> Result<()> {
    with_project(core, move |project| {
        let undecided = Undecided::now(project, &request.env)?;
        let agreed = undecided.filter(|it| it.addresses() == request.addresses);
        agreed.map_or(Ok(()), |it| it.share(project))
    })
    .await
}

pub async fn end_lock_holder(core: &Handle, EndLockHolder(holder): EndLockHolder) -> Result<()> {
    with_project(core, move |project| lock::end(project, &holder)).await
}

pub async fn put_waiters_first(
    core: &Handle,
    PutWaitersFirst(waiters): PutWaitersFirst,
) -> Result<()> {
    with_project(core, move |project| lock::put_first(project, &waiters)).await
}
