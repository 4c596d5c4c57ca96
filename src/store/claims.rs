//! Claims on GitHub's issues. What an issue should show is stored in the same transaction as its
//! session's state, so a crash cannot lose the update.

use anyhow::Result;
use rusqlite::{Transaction, params};

use super::Store;
use crate::github::issue::{Claim, ClaimState};
use crate::session::Session;
use crate::session::texts::DraftKind;
use crate::session::view::State;

/// A claim whose issue on GitHub still has to be updated.
pub struct DueClaim {
    pub session: u64,
    pub claim: Claim,
    pub state: ClaimState,
}

/// Records what the session's issue should show, in the transaction that stores `session`.
pub(super) fn follow(transaction: &Transaction, session: &Session) -> Result<()> {
    let wanted = match session.state() {
        State::Landed => "finished",
        State::Discarded => "released",
        _ => "held",
    };
    let update = "UPDATE claims SET wanted = ?3
                  WHERE session = ?1 AND issue = ?2 AND wanted IS NOT ?3";
    let row = params![session.spec.id as i64, session.spec.issue, wanted];
    Ok(transaction.prepare_cached(update)?.execute(row).map(drop)?)
}

impl Store {
    pub fn add_claim(&self, session: u64, claim: &Claim) -> Result<()> {
        let insert = "INSERT OR REPLACE INTO claims (session, issue, data) VALUES (?1, ?2, ?3)";
        let row = params![session as i64, claim.number.to_string(), serde_json::to_string(claim)?];
        self.execute(insert, row)
    }

    /// Stores `claim`, before the request that changes its issue on GitHub.
    pub fn update_claim(&self, session: u64, claim: &Claim) -> Result<()> {
        let update = "UPDATE claims SET data = ?2, posted = NULL WHERE session = ?1";
        self.execute(update, params![session as i64, serde_json::to_string(claim)?])
    }

    pub fn note_posted(&self, session: u64, state: &ClaimState) -> Result<()> {
        let word = match state {
            ClaimState::Held => "held",
            ClaimState::Released => "released",
            ClaimState::Landed(_) | ClaimState::AwaitingClose | ClaimState::Merged(_) => "finished",
        };
        let update = "UPDATE claims SET posted = ?2 WHERE session = ?1";
        self.execute(update, params![session as i64, word])
    }

    /// Marks as due the claim of each landed session whose issue `is_gone`. True if there is one.
    pub fn revisit_claims(&self, is_gone: impl Fn(&Claim) -> bool) -> Result<bool> {
        let query = "SELECT json_array(session, json(data)) FROM claims INDEXED BY labels_left
                     WHERE posted = 'finished' AND data ->> '$.added.label'";
        let mut labelled: Vec<(i64, Claim)> = self.documents(query, [])?;
        labelled.retain(|(_, claim)| is_gone(claim));
        for (session, _) in &labelled {
            self.execute("UPDATE claims SET posted = 'lingering' WHERE session = ?1", [session])?;
        }
        Ok(!labelled.is_empty())
    }

    /// The next claim to post. New claims go first, but an issue is released before a later session
    /// claims it.
    pub fn next_due_claim(&self) -> Result<Option<DueClaim>> {
        let query = "WITH due AS MATERIALIZED (
                 SELECT claims.* FROM claims INDEXED BY due_claims CROSS JOIN sessions ON id = session
                 WHERE posted IS NOT wanted AND wanted NOT NULL)
             SELECT json_array(
                 session, json(data), iif(wanted = 'finished' AND posted = 'lingering', posted, wanted))
             FROM due AS this
             WHERE wanted != 'held'
                OR NOT EXISTS (SELECT 1 FROM due WHERE issue = this.issue AND wanted != 'held')
             ORDER BY wanted != 'held', session LIMIT 1";
        let next: Option<(u64, Claim, String)> = self.documents(query, [])?.pop();
        let Some((session, claim, wanted)) = next else { return Ok(None) };
        let state = match &*wanted {
            "held" => ClaimState::Held,
            "released" => ClaimState::Released,
            "lingering" => ClaimState::AwaitingClose,
            _ => {
                let landed = self.session(session)?;
                let comment = landed.as_ref().and_then(|it| it.draft(DraftKind::IssueComment));
                match landed.is_some_and(|it| it.spec.remote.is_some()) {
                    true => ClaimState::Merged(comment),
                    false => ClaimState::Landed(comment),
                }
            }
        };
        Ok(Some(DueClaim { session, claim, state }))
    }

    /// Whether the issue's claim label was set from here and has not been taken off.
    pub fn owns_claim(&self, issue: &str) -> Result<bool> {
        let query = "SELECT issue FROM claims WHERE issue = ?1 AND data ->> '$.added.label'";
        Ok(!self.column(query, [issue])?.is_empty())
    }
}
