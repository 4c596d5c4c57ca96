//! Tells a damaged database from one that cannot be written, and sets the damaged one aside.
//!
//! Reading all of it at each start would cost more with every finished session. So whichever query
//! meets damage leaves a mark, and the next start makes the thorough check.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};
use rusqlite::{Connection, ErrorCode};
use serde::de::DeserializeOwned;

use super::Store;
use crate::files;
use crate::protocol::daemon::TimelineEntry;
use crate::session::Session;

/// The suffixes of SQLite's files. The database is moved last, so that a new one never meets the
/// old one's log.
const PARTS: [&str; 3] = ["-shm", "-wal", ""];

/// Describes a database that was found damaged at start-up.
pub struct Damage {
    /// Where the damaged database is kept.
    pub kept_at: Option<PathBuf>,
}

impl Store {
    /// Opens what is readable. The caller adds the lost sessions, then calls [`Self::mark_sound`].
    pub fn salvage(path: &Path) -> Result<(Self, Option<Damage>)> {
        let size = |file: &Path| file.metadata().map_or(0, |it| it.len());
        // SQLite would delete a log that has no database.
        if size(path) > 0 || size(&part(path, "-wal")) == 0 {
            match Self::open(path).and_then(|store| store.without_bad_rows(path)) {
                Err(error) if is_damage(&error) => {}
                other => return other,
            }
        }
        let aside = files::aside(path, "damaged");
        for suffix in PARTS {
            files::unless_missing(fs::rename(part(path, suffix), part(&aside, suffix)))?;
        }
        let kept_at = Some(aside).filter(|aside| aside.exists());
        Ok((Self::open(path)?, Some(Damage { kept_at })))
    }

    pub fn is_marked_damaged(path: &Path) -> bool {
        mark(path).exists()
    }

    pub fn mark_sound(path: &Path) -> Result<()> {
        Ok(files::unless_missing(fs::remove_file(mark(path))).map(drop)?)
    }

    fn without_bad_rows(mut self, path: &Path) -> Result<(Self, Option<Damage>)> {
        if self.open_sessions().is_ok() && !Self::is_marked_damaged(path) {
            return Ok((self, None));
        }
        let verdict: String = self.0.pragma_query_value(None, "quick_check", |row| row.get(0))?;
        if verdict != "ok" {
            let corrupt = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
            return Err(rusqlite::Error::SqliteFailure(corrupt, Some(verdict)).into());
        }
        let sessions = self.unreadable::<Session>("SELECT id, data FROM sessions")?;
        let entries = self.unreadable::<TimelineEntry>("SELECT number, entry FROM timeline")?;
        if sessions.is_empty() && entries.is_empty() {
            return Ok((self, Some(Damage { kept_at: None })));
        }
        let aside = files::aside(path, "damaged");
        self.0.execute("VACUUM INTO ?1", [aside.to_string_lossy()])?;
        fs::File::open(&aside)?.sync_all()?;
        files::write_durable(&mark(path), "")?;
        self.delete_rows(&sessions, &entries)?;
        Ok((self, Some(Damage { kept_at: Some(aside) })))
    }

    /// The keys of the rows whose second column is no `T`.
    fn unreadable<T: DeserializeOwned>(&self, query: &str) -> Result<Vec<i64>> {
        let mut query = self.0.prepare(query)?;
        let rows = query.query_map([], |row| {
            let is_readable =
                row.get::<_, String>(1).is_ok_and(|text| serde_json::from_str::<T>(&text).is_ok());
            Ok((!is_readable).then_some(row.get::<_, i64>(0)?))
        })?;
        Ok(rows.filter_map(Result::transpose).collect::<Result<_, _>>()?)
    }

    fn delete_rows(&mut self, sessions: &[i64], entries: &[i64]) -> Result<()> {
        // Foreign keys are off, so that a deleted session's timeline stays until the session is
        // rebuilt.
        self.0.pragma_update(None, "foreign_keys", false)?;
        let transaction = self.0.transaction()?;
        for id in sessions {
            transaction.execute("DELETE FROM sessions WHERE id = ?1", [id])?;
        }
        for number in entries.iter().rev() {
            transaction.execute("DELETE FROM timeline WHERE number = ?1", [number])?;
            // The timeline is renumbered, since readers rely on numbers without gaps.
            let close_gap = "UPDATE timeline SET number = number - 1 WHERE number > ?1";
            transaction.execute(close_gap, [number])?;
        }
        transaction.commit()?;
        Ok(self.0.pragma_update(None, "foreign_keys", true)?)
    }
}

/// Says what is behind a failed query, which SQLite mostly calls a "disk I/O error".
pub fn explain(connection: &Connection, error: Error) -> Error {
    let path = Path::new(connection.path().unwrap_or_default());
    if !is_damage(&error) {
        return explain_disk_error(path, error);
    }
    // An error is ignored here: the next query meets the same damage and tries again.
    let _ = files::write_atomic(&mark(path), "");
    error.context(format!(
        "{} is damaged. No work is lost: the next command sets it aside and rebuilds the sessions",
        path.display()
    ))
}

pub fn explain_disk_error(path: &Path, error: Error) -> Error {
    let is_sqlites = error.is::<rusqlite::Error>() && !is_damage(&error);
    let obstacle = path.parent().filter(|_| is_sqlites).and_then(files::obstacle_to_writing);
    obstacle.map_or(error, |why| anyhow!(why))
}

fn is_damage(error: &Error) -> bool {
    match error.downcast_ref::<rusqlite::Error>() {
        Some(rusqlite::Error::Utf8Error(..) | rusqlite::Error::InvalidColumnType(..)) => true,
        Some(error) => {
            let code = error.sqlite_error_code();
            matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
                || error.to_string().contains("malformed JSON")
        }
        None => error.is::<serde_json::Error>(),
    }
}

fn mark(path: &Path) -> PathBuf {
    part(path, "-suspect")
}

fn part(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
