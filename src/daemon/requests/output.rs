//! Reads a session's logs and the saved part of its panes for clients.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::queries;
use super::repository::with_project;
use crate::daemon::bus::blocking;
use crate::daemon::handle::Handle;
use crate::host::{self, colors, history};
use crate::project::Project;
use crate::protocol::output::{
    GetLog, GetPaneHistory, GetSavedScreen, GetWholeLog, LogTail, LogVersion, PaneId,
    RestorePaneSocket, SetTerminalColor,
};
use crate::protocol::pane::Frame;
use crate::script;

const LOG_POLL_INTERVAL: Duration = Duration::from_millis(150);
/// A client that no longer shows a log stops asking for it after at most this long.
const LONGEST_LOG_WAIT: Duration = Duration::from_secs(2);

pub async fn log(daemon: &Handle, request: GetLog) -> Result<Option<LogTail>> {
    let GetLog { session, log, lines, is_excerpt, known } = request;
    let session = queries::view(daemon, session)?;
    let Some(path) = log.path_in(&session).map(Path::to_owned) else {
        return Ok(Some(LogTail::default()));
    };
    let deadline = Instant::now() + LONGEST_LOG_WAIT;
    while known == Some(version_of(&path)) {
        if Instant::now() >= deadline {
            return Ok(None);
        }
        tokio::time::sleep(LOG_POLL_INTERVAL).await;
    }
    let read = if is_excerpt { script::tail } else { script::long_tail };
    // The version is taken first, so that a write during the read shows as a change next time.
    let version = version_of(&path);
    blocking(move || Ok(Some(LogTail { text: read(&path, lines), version }))).await
}

pub async fn whole_log(daemon: &Handle, request: GetWholeLog) -> Result<String> {
    let session = queries::view(daemon, request.session)?;
    blocking(move || Ok(request.log.path_in(&session).map(script::plain_text).unwrap_or_default()))
        .await
}

fn version_of(log: &Path) -> LogVersion {
    let file = log.metadata();
    file.map(|it| LogVersion { bytes: it.len(), modified: it.modified().ok() }).unwrap_or_default()
}

pub async fn saved_screen(
    daemon: &Handle,
    GetSavedScreen(pane): GetSavedScreen,
) -> Result<Option<Frame>> {
    with_project(daemon, move |project| Ok(history::read_screen(&history_dir(project, pane)))).await
}

pub async fn pane_history(daemon: &Handle, GetPaneHistory(pane): GetPaneHistory) -> Result<String> {
    with_project(daemon, move |project| history::read_lines(&history_dir(project, pane))).await
}

pub async fn restore_socket(
    daemon: &Handle,
    RestorePaneSocket(pane): RestorePaneSocket,
) -> Result<()> {
    with_project(daemon, move |project| {
        host::restore_socket(&pane.socket(project), &history_dir(project, pane));
        Ok(())
    })
    .await
}

pub async fn set_color(daemon: &Handle, SetTerminalColor(reply): SetTerminalColor) -> Result<()> {
    with_project(daemon, move |project| {
        colors::save(&project.daemon_socket(), &reply);
        Ok(())
    })
    .await
}

fn history_dir(project: &Project, pane: PaneId) -> PathBuf {
    match pane {
        PaneId::Agent(id) => project.session_dir(id).pane(),
        PaneId::Shell(id) => project.session_dir(id).shell_pane(),
    }
}
