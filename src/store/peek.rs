//! Reading the store from outside the daemon's core: to plan sessions, and for tab completion,
//! which must not start a daemon.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, OpenFlags};

use super::Store;
use super::past::KEPT;
use crate::project::Project;
use crate::session::view::State;

const BUSY_TIMEOUT: Duration = Duration::from_millis(200);

impl Store {
    pub fn read_only(project: &Project) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
        Ok(Self(Connection::open_with_flags(project.store_file(), flags)?))
    }
}

/// The names and titles of the sessions in `states`, which are all finished or all unfinished.
/// Those of which nothing is kept are left out.
pub fn names_and_titles(project: &Project, states: &[State]) -> Result<Vec<(String, String)>> {
    let store = Store::read_only(project)?;
    store.0.busy_timeout(BUSY_TIMEOUT)?;
    let are_finished = states.iter().all(|state| state.is_finished());
    let sessions = if are_finished { KEPT } else { "sessions WHERE NOT closed" };
    let query = format!(
        "SELECT json_array(name, data ->> '$.spec.title') FROM {sessions}
         AND state IN (SELECT value FROM json_each(?1)) ORDER BY id"
    );
    store.documents(&query, [serde_json::to_string(states)?])
}
