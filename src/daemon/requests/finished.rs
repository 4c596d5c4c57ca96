//! Lists finished sessions in pages, so that thousands of them hold up nothing else.

use anyhow::Result;

use super::queries::ANSWER_TIMEOUT;
use crate::daemon::handle::Handle;
use crate::daemon::overview;
use crate::protocol::finished::{FinishedPage, GetFinished};

const PAGE: usize = 100;

pub async fn page(daemon: &Handle, GetFinished { before }: GetFinished) -> Result<FinishedPage> {
    if before.is_none() {
        // Nobody follows a finished session, so one that is still closing would stay so on screen.
        let are_closed = daemon.until(|it| {
            Ok((!it.core.open_sessions().any(|session| session.phase().is_closing())).then_some(()))
        });
        let _ = tokio::time::timeout(ANSWER_TIMEOUT, are_closed).await;
    }
    daemon.with(|it| {
        let found = it.core.store.finished_before(before, PAGE)?;
        Ok(FinishedPage {
            sessions: found.iter().map(|(_, session)| overview::view(it, session)).collect(),
            older: found.get(PAGE - 1).map(|(number, _)| *number),
        })
    })
}
