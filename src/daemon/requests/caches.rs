//! Requests about what spinney keeps only to save time.

use anyhow::Result;

use crate::daemon::bus::blocking;
use crate::daemon::handle::Handle;
use crate::process::{Cancel, Env};
use crate::protocol::daemon::{Cache, FreeCaches, GetCaches};
use crate::workspace::{Upkeep, Usage};

pub async fn list(daemon: &Handle, _: GetCaches) -> Result<Vec<Cache>> {
    let workspace = daemon.with(|it| Ok(it.core.workspace(Env::of_user())))?;
    let describe = |Usage { what, count, bytes }| Cache { what: what.into(), count, bytes };
    blocking(move || Ok(workspace.usage().into_iter().map(describe).collect())).await
}

pub async fn free(daemon: &Handle, _: FreeCaches) -> Result<()> {
    let workspace = daemon.with(|it| Ok(it.core.workspace(Env::of_user())))?;
    blocking(move || Upkeep { workspace: &workspace, cancel: &Cancel::default() }.free()).await
}
