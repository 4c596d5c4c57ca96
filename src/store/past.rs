//! Queries about sessions that may be long finished. Each reads only the rows that it returns.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Params, params};

use super::Store;
use crate::github::Repository;
use crate::session::Session;
use crate::session::view::State;
use crate::tracker::{self, Scope};

/// Selects the closed sessions that still have something on disk. It names its index, since SQLite
/// would otherwise read all sessions in order to avoid a sort.
pub(super) const KEPT: &str =
    "sessions INDEXED BY kept_sessions WHERE closed AND keeping != 'Freed'";

/// A session's id and name.
pub type Named = (u64, String);

impl Store {
    pub fn kept_sessions(&self) -> Result<Vec<Session>> {
        self.documents(&format!("SELECT data FROM {KEPT} ORDER BY id"), [])
    }

    /// The kept sessions that have no date, are partly freed, or expire by about `time`.
    pub fn sessions_to_sweep(&self, time: Option<Timestamp>) -> Result<Vec<Session>> {
        let query = format!(
            "SELECT data FROM sessions WHERE id IN (
                 SELECT id FROM {KEPT} AND keeping IN ('Undated', 'Freeing')
                 UNION ALL SELECT id FROM {KEPT} AND keeping <= ?1)"
        );
        self.documents(&query, [time.map(|time| time.to_string())])
    }

    /// Of the sessions that are in one of `states`, the one that came to it last.
    pub fn latest_in_states(&self, states: &[State]) -> Result<Option<u64>> {
        let query = "SELECT json(id) FROM timeline CROSS JOIN sessions ON id = session
                     WHERE state IN (SELECT value FROM json_each(?1)) ORDER BY number DESC LIMIT 1";
        Ok(self.documents(query, [serde_json::to_string(states)?])?.pop())
    }

    pub fn session_named(&self, name: &str) -> Result<Vec<Named>> {
        self.named_where("name = ?1", [name])
    }

    pub fn names_starting(&self, prefix: &str) -> Result<Vec<Named>> {
        self.named_where("name BETWEEN ?1 AND ?1 || char(0x10ffff) AND ?1 != ''", [prefix])
    }

    /// Whether a session has `name` in any letter case, since some filesystems ignore case.
    pub fn has_name(&self, name: &str) -> Result<bool> {
        let similar = self.named_where(&perhaps_equal("name", name), [name])?;
        Ok(similar.iter().any(|(_, other)| other.to_lowercase() == name.to_lowercase()))
    }

    /// The newest session whose issue the user means by `wanted`.
    pub fn last_with_issue(&self, wanted: &str) -> Result<Option<Named>> {
        let id = tracker::bare_id(wanted);
        let query = format!(
            "SELECT json_array(id, name, issue) FROM sessions WHERE id IN (
                 SELECT id FROM sessions WHERE {}
                 UNION SELECT id FROM sessions WHERE CAST(issue AS INTEGER) = CAST(?2 AS INTEGER))",
            perhaps_equal("issue", &id)
        );
        let number = id.parse::<u64>().is_ok().then_some(&id);
        let similar: Vec<(u64, String, String)> = self.documents(&query, params![id, number])?;
        let meant = similar.into_iter().filter(|(.., issue)| tracker::is_named_by(issue, wanted));
        Ok(meant.map(|(id, name, _)| (id, name)).max())
    }

    pub fn landed_among(&self, scope: &Scope, issues: &[&str]) -> Result<HashSet<String>> {
        self.issues_where("state = 'landed'", scope, issues)
    }

    pub fn started_among(&self, scope: &Scope, issues: &[&str]) -> Result<HashSet<String>> {
        self.issues_where("true", scope, issues)
    }

    /// A session's issue is from whichever source the project had at the time.
    fn issues_where(
        &self,
        condition: &str,
        scope: &Scope,
        ids: &[&str],
    ) -> Result<HashSet<String>> {
        let query = format!(
            "SELECT json_array(issue, data -> '$.spec.issue_repository')
             FROM json_each(?1) CROSS JOIN sessions ON issue = value COLLATE NOCASE
             WHERE issue = value AND {condition}"
        );
        let found: Vec<(String, Option<Repository>)> =
            self.documents(&query, [serde_json::to_string(ids)?])?;
        let ours = found.into_iter().filter(|(_, source)| Scope::of(source.as_ref()) == *scope);
        Ok(ours.map(|(id, _)| id).collect())
    }

    fn named_where(&self, condition: &str, params: impl Params) -> Result<Vec<Named>> {
        let query = format!("SELECT json_array(id, name) FROM sessions WHERE {condition}");
        self.documents(&query, params)
    }
}

/// An SQL condition that holds wherever `column` equals `text`, given as `?1`, ignoring case.
/// SQLite knows the cases of ASCII only, so any other text is left to the caller to compare.
fn perhaps_equal(column: &str, text: &str) -> String {
    match text.is_ascii() {
        true => format!("{column} = ?1 COLLATE NOCASE"),
        false => format!("({column} || ?1) NOT NULL"),
    }
}
