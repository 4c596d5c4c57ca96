//! Finished sessions in the order in which they finished.

use anyhow::Result;

use super::Store;
use crate::session::Session;

impl Store {
    /// At most `most` finished sessions, the latest first, each with the number of its last entry
    /// in the timeline. All those numbers are less than `before`.
    pub fn finished_before(&self, before: Option<u64>, most: usize) -> Result<Vec<(u64, Session)>> {
        let query = "SELECT '[' || number || ',' || data || ']'
             FROM timeline AS last CROSS JOIN sessions ON id = session
             WHERE number < ?1 AND state IN ('landed', 'discarded')
                 AND number = (SELECT max(number) FROM timeline WHERE session = last.session)
             ORDER BY number DESC LIMIT ?2";
        self.documents(query, [before.map_or(i64::MAX, |number| number as i64), most as i64])
    }
}
