//! A look at the stored sessions for tab completion, which must not start a daemon.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, OpenFlags};

use crate::project::Project;
use crate::session::view::State;

const PATIENCE: Duration = Duration::from_millis(200);

/// Of the sessions in `states`, less those of which nothing is kept.
pub fn names_and_titles(project: &Project, states: &[State]) -> Result<Vec<(String, String)>> {
    let store =
        Connection::open_with_flags(project.store_file(), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    store.busy_timeout(PATIENCE)?;
    let mut query = store.prepare(
        "SELECT name, data ->> '$.spec.title' FROM sessions
         WHERE state IN (SELECT value FROM json_each(?1)) AND data ->> 'keeping' IS NOT 'Freed'
         ORDER BY id",
    )?;
    let words: Vec<_> = states.iter().map(|state| state.word()).collect();
    let rows = query.query_map([serde_json::to_string(&words)?], |row| row.try_into())?;
    Ok(rows.collect::<Result<_, _>>()?)
}
