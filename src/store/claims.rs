//! Claims on GitHub's issues. What one should show follows from its session's stored state, so no
//! crash can come between a change and the duty to post it.

use anyhow::Result;
use rusqlite::{OptionalExtension, params};

use super::Store;
use crate::github::issue::{Claim, Standing};
use crate::session::desk::DraftKind;

/// A claim that GitHub does not show as it should.
pub struct Errand {
    pub session: u64,
    pub claim: Claim,
    pub standing: Standing,
}

impl Store {
    pub fn add_claim(&self, session: u64, claim: &Claim) -> Result<()> {
        let insert = "INSERT OR REPLACE INTO claims (session, issue, data) VALUES (?1, ?2, ?3)";
        let row = params![session as i64, claim.number.to_string(), serde_json::to_string(claim)?];
        Ok(self.0.execute(insert, row).map(drop)?)
    }

    /// For a claim that is about to change on GitHub.
    pub fn update_claim(&self, session: u64, claim: &Claim) -> Result<()> {
        let update = "UPDATE claims SET data = ?2, posted = NULL WHERE session = ?1";
        Ok(self
            .0
            .execute(update, params![session as i64, serde_json::to_string(claim)?])
            .map(drop)?)
    }

    pub fn note_posted(&self, session: u64, standing: &Standing) -> Result<()> {
        let word = match standing {
            Standing::Held => "held",
            Standing::Released => "released",
            Standing::Landed(_) | Standing::Lingering | Standing::Merged(_) => "finished",
        };
        let update = "UPDATE claims SET posted = ?2 WHERE session = ?1";
        Ok(self.0.execute(update, params![session as i64, word]).map(drop)?)
    }

    /// Makes an errand of each landed session's label whose issue `is_gone`. True if there is one.
    pub fn revisit_claims(&self, is_gone: impl Fn(&Claim) -> bool) -> Result<bool> {
        let query = "SELECT session, data FROM claims \
                     WHERE posted = 'finished' AND data ->> '$.added.label'";
        let mut query = self.0.prepare_cached(query)?;
        let rows: Vec<(i64, String)> =
            query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        let mut has_any = false;
        for (session, data) in rows {
            if is_gone(&serde_json::from_str(&data)?) {
                self.0.execute(
                    "UPDATE claims SET posted = 'lingering' WHERE session = ?1",
                    [session],
                )?;
                has_any = true;
            }
        }
        Ok(has_any)
    }

    /// An issue is let go before a later session takes it; otherwise claims are the most urgent.
    pub fn next_errand(&self) -> Result<Option<Errand>> {
        let mut query = self.0.prepare_cached(
            "WITH due AS MATERIALIZED (SELECT * FROM standings WHERE posted IS NOT wanted)
             SELECT session, data, iif(wanted = 'finished' AND posted = 'lingering', posted, wanted)
             FROM due AS this
             WHERE wanted != 'held'
                OR NOT EXISTS (SELECT 1 FROM due WHERE issue = this.issue AND wanted != 'held')
             ORDER BY wanted != 'held', session LIMIT 1",
        )?;
        let row: Option<(i64, String, String)> =
            query.query_row([], |row| row.try_into()).optional()?;
        let Some((session, data, wanted)) = row else { return Ok(None) };
        let standing = match &*wanted {
            "held" => Standing::Held,
            "released" => Standing::Released,
            "lingering" => Standing::Lingering,
            _ => {
                let landed = self.session(session as u64)?;
                let comment = landed.as_ref().and_then(|it| it.draft(DraftKind::IssueComment));
                match landed.is_some_and(|it| it.spec.remote.is_some()) {
                    true => Standing::Merged(comment),
                    false => Standing::Landed(comment),
                }
            }
        };
        Ok(Some(Errand { session: session as u64, claim: serde_json::from_str(&data)?, standing }))
    }

    /// Whether the issue's claim label was set from here and has not been taken off.
    pub fn owns_claim(&self, issue: &str) -> Result<bool> {
        let query = "SELECT issue FROM claims WHERE issue = ?1 AND data ->> '$.added.label'";
        Ok(!self.column(query, [issue])?.is_empty())
    }
}
