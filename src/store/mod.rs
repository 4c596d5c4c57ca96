//! Sessions and their timeline in SQLite. Only the daemon writes it.

mod claims;
mod damage;
mod digest;
mod finished;
mod past;
mod peek;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, Params, params};
use serde::de::DeserializeOwned;

use crate::protocol::daemon::TimelineEntry;
use crate::session::Session;

pub use claims::DueClaim;
pub use past::Named;
pub use peek::names_and_titles;

/// The database's `user_version` counts those that have been applied.
const MIGRATIONS: [&str; 5] = [
    include_str!("1.sql"),
    include_str!("2.sql"),
    include_str!("3.sql"),
    include_str!("4.sql"),
    include_str!("5.sql"),
];
const TIMELINE_BATCH: i64 = 1000;

pub struct Store(Connection);

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let opened = Self::migrate(path).map_err(|error| damage::explain_disk_error(path, error));
        opened.with_context(|| format!("cannot open {}", path.display()))
    }

    fn migrate(path: &Path) -> Result<Self> {
        let mut connection = Connection::open(path)?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(
            version as usize <= MIGRATIONS.len(),
            "a newer spinney wrote it (format {version}; this one reads up to {}). Nothing was \
             changed; upgrade spinney, which is {} here",
            MIGRATIONS.len(),
            env!("CARGO_PKG_VERSION")
        );
        // Without `fullfsync`, macOS leaves a commit in the drive's cache.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON",
        )?;
        // In KiB. Open sessions are in memory anyway, so a larger cache fills with finished ones.
        connection.pragma_update(None, "cache_size", -256)?;
        for (number, migration) in (1..).zip(MIGRATIONS).skip(version as usize) {
            let transaction = connection.transaction()?;
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", number)?;
            transaction.commit()?;
        }
        Ok(Self(connection))
    }

    /// Stores all of `changes` or none.
    pub fn save(&mut self, changes: &[(&Session, Option<TimelineEntry>)]) -> Result<()> {
        self.write(changes).map_err(|error| damage::explain(&self.0, error))
    }

    fn write(&mut self, changes: &[(&Session, Option<TimelineEntry>)]) -> Result<()> {
        let state = changes.first().map_or("", |(session, _)| session.state().word());
        let _step = crate::fail_point::step("store", state);
        let transaction = self.0.transaction()?;
        for (session, entry) in changes {
            let spec = &session.spec;
            let id = spec.id as i64;
            transaction
                .prepare_cached(
                    "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                     ON CONFLICT (id) DO UPDATE SET state = ?4, closed = ?5, data = ?6",
                )?
                .execute(params![
                    id,
                    spec.name.as_str(),
                    spec.issue,
                    session.state().word(),
                    session.is_closed(),
                    serde_json::to_string(session)?,
                ])?;
            claims::follow(&transaction, session)?;
            if let Some(entry) = entry {
                transaction
                    .prepare_cached("INSERT INTO timeline (session, entry) VALUES (?1, ?2)")?
                    .execute(params![id, serde_json::to_string(entry)?])?;
            }
        }
        Ok(transaction.commit()?)
    }

    pub fn open_sessions(&self) -> Result<Vec<Session>> {
        self.documents("SELECT data FROM sessions WHERE NOT closed ORDER BY id", [])
    }

    pub fn closed_sessions(&self) -> Result<Vec<Session>> {
        self.documents("SELECT data FROM sessions WHERE closed ORDER BY id", [])
    }

    pub fn session(&self, id: u64) -> Result<Option<Session>> {
        Ok(self.documents("SELECT data FROM sessions WHERE id = ?1", [id as i64])?.pop())
    }

    pub fn last_id(&self) -> Result<u64> {
        let query = "SELECT json(id) FROM sessions ORDER BY id DESC LIMIT 1";
        Ok(self.documents(query, [])?.pop().unwrap_or(0))
    }

    /// The next batch of entries after the first `skip`, of one session or of all.
    pub fn timeline(&self, session: Option<u64>, skip: usize) -> Result<Vec<TimelineEntry>> {
        if let Some(id) = session {
            let query =
                "SELECT entry FROM timeline WHERE session = ?1 ORDER BY number LIMIT ?2 OFFSET ?3";
            return self.documents(query, [id as i64, TIMELINE_BATCH, skip as i64]);
        }
        let query = "SELECT entry FROM timeline WHERE number > ?1 ORDER BY number LIMIT ?2";
        self.documents(query, [skip as i64, TIMELINE_BATCH])
    }

    fn execute(&self, statement: &str, params: impl Params) -> Result<()> {
        let done = self.0.execute(statement, params).map(drop);
        done.map_err(|error| damage::explain(&self.0, error.into()))
    }

    fn column(&self, query: &str, params: impl Params) -> Result<Vec<String>> {
        let read = || -> rusqlite::Result<Vec<String>> {
            self.0.prepare_cached(query)?.query_map(params, |row| row.get(0))?.collect()
        };
        read().map_err(|error| damage::explain(&self.0, error.into()))
    }

    fn documents<T: DeserializeOwned>(&self, query: &str, params: impl Params) -> Result<Vec<T>> {
        let parse = |text: &String| {
            serde_json::from_str(text).map_err(|error| damage::explain(&self.0, error.into()))
        };
        self.column(query, params)?.iter().map(parse).collect()
    }
}
