//! Finished sessions in the order in which they finished.

use anyhow::Result;

use super::Store;

/// A finished session, as far as a search needs it.
#[derive(serde::Deserialize)]
pub struct FinishedRow {
    /// The number of its last entry in the timeline.
    pub number: u64,
    pub id: u64,
    /// Its name, title, agent and state.
    pub words: String,
}

impl Store {
    /// At most `most` sessions whose numbers are less than `before`, the latest first.
    pub fn finished_before(&self, before: Option<u64>, most: usize) -> Result<Vec<FinishedRow>> {
        let query = "SELECT json_array(number, id,
                 concat_ws(' ', name, data ->> '$.spec.title', data ->> '$.spec.agent', state))
             FROM timeline AS last CROSS JOIN sessions ON id = session
             WHERE number < ?1 AND state IN ('landed', 'discarded')
                 AND number = (SELECT max(number) FROM timeline WHERE session = last.session)
             ORDER BY number DESC LIMIT ?2";
        self.documents(query, [before.map_or(i64::MAX, |number| number as i64), most as i64])
    }
}
