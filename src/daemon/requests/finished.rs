//! Lists finished sessions in pages, so that thousands of them hold up nothing else.

use anyhow::Result;

use super::queries::ANSWER_TIMEOUT;
use crate::daemon::handle::Handle;
use crate::daemon::overview;
use crate::protocol::finished::{FinishedPage, GetFinished};
use crate::text;

const PAGE: usize = 100;
/// A page with a filter ends after this many sessions, however few of them pass.
const MOST_SEARCHED: usize = 500;

pub async fn page(daemon: &Handle, request: GetFinished) -> Result<FinishedPage> {
    let GetFinished { before, filter } = request;
    if before.is_none() {
        // Nobody follows a finished session, so one that is still closing would stay so on screen.
        let are_closed = daemon.until(|it| {
            Ok((!it.core.open_sessions().any(|session| session.phase().is_closing())).then_some(()))
        });
        let _ = tokio::time::timeout(ANSWER_TIMEOUT, are_closed).await;
    }
    daemon.with(|it| {
        let most = if filter.is_empty() { PAGE } else { MOST_SEARCHED };
        let rows = it.core.store.finished_before(before, most)?;
        let passing = rows.iter().filter(|row| text::has_words(&row.words, &filter));
        let found: Vec<_> = passing.take(PAGE).collect();
        let last = found.get(PAGE - 1).copied().or(rows.get(most - 1));
        let sessions = found.iter().map(|row| overview::view_of(it, row.id));
        Ok(FinishedPage {
            sessions: sessions.collect::<Result<_>>()?,
            older: last.map(|row| row.number),
        })
    })
}
