//! Says which agents there are, and hands a session from one to another.

use std::path::Path;

use anyhow::Result;

use super::queries::resolve;
use super::repository::{in_worktree, with_project};
use crate::agent::{self, handoff};
use crate::config;
use crate::daemon::bus::blocking;
use crate::daemon::handle::Handle;
use crate::daemon::overview;
use crate::host::{history, line};
use crate::project::SessionDir;
use crate::protocol::agents::{AreFiles, GetAgents, HandOff, InstalledAgent};
use crate::session;
use crate::session::event::{Command, Successor};
use crate::session::view::SessionView;
use crate::worktree::traces;

pub async fn installed(
    daemon: &Handle,
    GetAgents { env }: GetAgents,
) -> Result<Vec<InstalledAgent>> {
    with_project(daemon, move |project| {
        let config = config::effective(project)?;
        let describe = |name: &str| InstalledAgent {
            name: name.into(),
            takes_model: config.agents.get(name).is_some_and(|it| !it.model_args.is_empty()),
        };
        Ok(agent::installed(&config, &env, &project.main).map(describe).collect())
    })
    .await
}

pub async fn are_files(_: &Handle, AreFiles(paths): AreFiles) -> Result<bool> {
    blocking(move || Ok(paths.iter().all(|path| path.is_file()))).await
}

/// Whatever can be refused is refused before the agent is stopped. A failure after that leaves
/// the session with its old agent, as `stop` does.
pub async fn hand_off(daemon: &Handle, request: HandOff) -> Result<SessionView> {
    let HandOff { target, agent, model, message, env } = request;
    let id = resolve(daemon, target).await?;
    let successor =
        Successor { agent, model, message, conversation: uuid::Uuid::new_v4().to_string() };
    let config = daemon.with(|it| Ok(it.core.settings.config.clone()))?;
    let (wanted, user_env) = (successor.clone(), env.clone());
    with_project(daemon, move |project| {
        let model = wanted.model.as_deref();
        agent::check_choice(&config, &wanted.agent, model, &user_env, &project.main)
    })
    .await?;

    let before = daemon.with(|it| {
        let session = it.core.session(id)?.into_owned();
        session::check_handoff(&session, &successor, &it.core.rules(&session))?;
        let view = overview::view(it, &session);
        it.command(id, Command::Stop, None).map(|()| view)
    })?;
    let stopped = daemon.until(move |it| {
        let session = it.core.session(id)?;
        Ok(session.has_stopped().then(|| session.agent().conversation().transcript.clone()))
    });
    let transcript = stopped.await?;
    in_worktree(daemon, id, move |worktree| {
        let dir = worktree.dir();
        handoff::record(&dir, &before, &readable(transcript.as_deref(), &dir))
    })
    .await?;

    let spec = daemon.with(|it| {
        it.command(id, Command::HandOff(successor), Some(env))?;
        Ok(it.core.session(id)?.spec.clone())
    })?;
    in_worktree(daemon, id, move |worktree| {
        traces::write_spec_copy(worktree, &spec);
        Ok(())
    })
    .await?;
    daemon
        .until(move |it| Ok(Some(overview::view_of(it, id)?).filter(|it| !it.is_starting())))
        .await
}

/// The conversation, or what the pane showed of an agent that keeps no transcript.
fn readable(transcript: Option<&Path>, dir: &SessionDir) -> String {
    let rendered = transcript.and_then(|file| agent::transcript::render(file).ok());
    rendered.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| {
        let above = history::read_lines(&dir.pane()).unwrap_or_default();
        let screen = history::read_screen(&dir.pane()).unwrap_or_default();
        line::plain(above.lines().chain(screen.rows.iter().map(|(_, row)| row.as_str())))
    })
}
