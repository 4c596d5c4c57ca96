//! The digest, at a cost that follows the sessions in it and not those that finished earlier.

use anyhow::Result;
use jiff::Timestamp;

use super::Store;
use crate::protocol::daemon::TimelineEntry;
use crate::session::digest::{Change, Digest, Item};

/// The time must be written as in the index `timeline_by_time`, or SQLite would read every entry.
const ACTIVE_OR_OPEN: &str = "SELECT json(id) FROM (
    SELECT session AS id FROM timeline
    WHERE CASE WHEN json_valid(entry) THEN unixepoch(entry ->> '$.time') END >= ?1
    UNION ALL SELECT id FROM sessions WHERE NOT closed)";

impl Store {
    pub fn digest(&self, since: Timestamp) -> Result<Digest> {
        // A session and its timeline are then of one moment.
        let _reading = self.0.unchecked_transaction()?;
        let mut ids: Vec<u64> = self.documents(ACTIVE_OR_OPEN, [since.as_second()])?;
        ids.sort_unstable();
        ids.dedup();
        let (now, mut items) = (Timestamp::now(), Vec::new());
        for id in ids {
            let Some(session) = self.session(id)? else { continue };
            items.extend(Item::of(&session, &self.changes(id)?, since, now));
        }
        Ok(Digest::new(since, now, items))
    }

    fn changes(&self, id: u64) -> Result<Vec<Change>> {
        let query = "SELECT entry FROM timeline WHERE session = ?1 ORDER BY number";
        let entries: Vec<TimelineEntry> = self.documents(query, [id as i64])?;
        let change = |TimelineEntry { time, state, reason, .. }| Change { time, state, reason };
        Ok(entries.into_iter().map(change).collect())
    }
}
