//! Requests to start and stop the server with which the user tries a session.

use anyhow::{Context, Result, bail};

use super::queries::{resolve, view};
use crate::daemon::handle::Handle;
use crate::protocol::daemon::{Serve, StopServing};
use crate::script;
use crate::session::view::{ServerStatus, ServerView, SessionView};

const LOG_LINES: usize = 10;

pub async fn start(daemon: &Handle, Serve { target, env }: Serve) -> Result<ServerView> {
    let id = resolve(daemon, target).await?;
    daemon.with(|it| it.services.servers.start(&it.core, &it.bus, id, env))?;
    let server = daemon.until(move |it| {
        let server =
            it.services.servers.view(id).context("the server was stopped before it answered")?;
        Ok((server.status != ServerStatus::Starting).then_some(server))
    });
    let server = server.await?;
    if server.status == ServerStatus::Failed {
        bail!(
            "{}\n{}",
            server.detail.unwrap_or_default(),
            script::tail(&server.log, LOG_LINES).trim_end()
        );
    }
    Ok(server)
}

pub async fn stop(daemon: &Handle, StopServing(target): StopServing) -> Result<SessionView> {
    let id = resolve(daemon, target).await?;
    daemon.with(|it| Ok(it.services.servers.stop(id)))?;
    daemon.until(move |it| Ok(it.services.servers.has_stopped(id).then_some(()))).await?;
    view(daemon, id)
}
