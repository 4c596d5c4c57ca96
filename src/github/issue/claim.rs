//! What a session shows on its issue. Each attempt reads the issue and makes up the difference,
//! so one that was cut short can be repeated.

use anyhow::{Result, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::card::Card;
use super::{Found, Thread};
use crate::github::{Gh, GithubError, Repository};
use crate::{config, text};

const IN_PROGRESS: &str = "In Progress";
const DONE: &str = "Done";

/// A session's claim on an issue. It keeps the settings with which it began, so that it can take
/// back exactly what it added.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub repository: Repository,
    pub number: u32,
    label: String,
    project: Option<String>,
    /// A unique id that marks this claim's comments.
    key: String,
    added: Added,
    /// An earlier session of this repository set the label, so only that session removes it.
    #[serde(default)]
    pub is_rework: bool,
}

/// What the claim has added to the issue. It is stored before each request, since one that fails
/// may have taken effect.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Added {
    label: bool,
    assignee: Option<String>,
    card: Option<CardMove>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct CardMove {
    from: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClaimState {
    Held,
    Released,
    /// The work landed on a local branch, with the comment that the user approved. Nobody else has
    /// it until the user pushes, and then its commit closes the issue.
    Landed(Option<String>),
    /// Landed on a local branch a while ago, and the issue may have been closed since.
    AwaitingClose,
    /// The work was merged through a pull request, with the comment that the user approved.
    Merged(Option<String>),
}

impl Claim {
    pub fn new(repository: Repository, number: u32, config: &config::Issues) -> Self {
        let (label, project) = (config.claim_label.clone(), config.project.clone());
        let key = uuid::Uuid::new_v4().to_string();
        Self { repository, number, label, project, key, added: Added::default(), is_rework: false }
    }

    /// Updates the issue to show `state`. Returns notes for the user on steps that can never
    /// succeed. After an error, try again.
    pub fn post(
        self,
        state: &ClaimState,
        gh: &Gh,
        store: &dyn Fn(&Self) -> Result<()>,
    ) -> Result<Vec<String>> {
        let number = self.number;
        let thread = match super::find(gh, &self.repository, number) {
            Ok(Found::Issue(thread)) => thread,
            Ok(_) => return Ok(vec![format!("it is no longer in {}", self.repository)]),
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(refusal) => return Ok(vec![format!("it was not updated: {refusal}")]),
        };
        let mut update = Update { claim: self, thread: &thread, gh, store, remarks: Vec::new() };
        match state {
            ClaimState::Held => update.hold()?,
            ClaimState::Released => update.release()?,
            ClaimState::Landed(comment) => update.keep(comment.as_deref())?,
            ClaimState::AwaitingClose => update.release_if_closed()?,
            ClaimState::Merged(comment) => update.finish(comment.as_deref())?,
        }
        store(&update.claim)?;
        Ok(update.remarks)
    }
}

struct Update<'a> {
    claim: Claim,
    thread: &'a Thread,
    gh: &'a Gh,
    store: &'a dyn Fn(&Claim) -> Result<()>,
    remarks: Vec<String>,
}

impl Update<'_> {
    fn hold(&mut self) -> Result<()> {
        let Thread { issue, viewer, may_triage, .. } = self.thread;
        let holder = issue.claimed_by(&self.claim.label, viewer);
        let is_ours =
            |holder: &String| self.claim.added.label || (self.claim.is_rework && holder == viewer);
        if let Some(holder) = holder.filter(|holder| !is_ours(holder)) {
            self.remarks.push(format!("{holder} claimed it first; the work may be done twice"));
            return Ok(());
        }
        if !may_triage {
            let why = format!("{viewer} may not label issues in {}", self.claim.repository);
            self.remarks.push(format!("it is not claimed: {why}"));
            return Ok(());
        }
        // The label goes first, since that is what stops others from starting the issue.
        if !issue.has_label(&self.claim.label) {
            self.intend(|added| added.label = true)?;
            let labels = json!({"labels": [self.claim.label]});
            self.step("it was not labelled", |it| it.send("POST", "/labels", Some(labels)))?;
        }
        if !issue.is_assigned_to(viewer) {
            self.intend(|added| added.assignee = Some(viewer.clone()))?;
            let users = json!({"assignees": [viewer]});
            self.step("it was not assigned", |it| it.send("POST", "/assignees", Some(users)))?;
        }
        self.step("its card was not moved", Self::start_card)
    }

    fn release(&mut self) -> Result<()> {
        self.step("its card was not moved back", Self::return_card)?;
        let assignee = self.claim.added.assignee.take();
        if let Some(user) = assignee.filter(|user| self.thread.issue.is_assigned_to(user)) {
            let users = json!({"assignees": [user]});
            self.step("it is still assigned", |it| it.send("DELETE", "/assignees", Some(users)))?;
        }
        self.step("it still has its label", Self::unlabel)
    }

    fn keep(&mut self, comment: Option<&str>) -> Result<()> {
        // GitHub may have been out of reach since the session began.
        if self.thread.issue.is_open() && !self.claim.added.label {
            self.hold()?;
        }
        self.step("the comment was not posted", |it| it.comment(comment))?;
        self.release_if_closed()
    }

    fn release_if_closed(&mut self) -> Result<()> {
        if self.thread.issue.is_open() { Ok(()) } else { self.finish(None) }
    }

    /// Marks the issue as done. The assignee stays, as a record of who did the work.
    fn finish(&mut self, comment: Option<&str>) -> Result<()> {
        self.step("the comment was not posted", |it| it.comment(comment))?;
        if self.thread.issue.is_open() && self.thread.may_triage {
            let state = json!({"state": "closed", "state_reason": "completed"});
            self.step("it was not closed", |it| it.send("PATCH", "", Some(state)))?;
        }
        self.step("its card was not moved", Self::finish_card)?;
        self.step("it still has its label", Self::unlabel)
    }

    fn comment(&self, text: Option<&str>) -> Result<()> {
        let Some(text) = text else { return Ok(()) };
        let mark =
            format!("<!-- spinney {} -->", text::fingerprint([&self.claim.key, text].concat()));
        if self.thread.comments.iter().any(|comment| comment.body.contains(&mark)) {
            return Ok(());
        }
        self.send("POST", "/comments", Some(json!({"body": format!("{text}\n\n{mark}")})))
    }

    fn unlabel(&mut self) -> Result<()> {
        if self.claim.added.label && self.thread.issue.has_label(&self.claim.label) {
            let name = utf8_percent_encode(&self.claim.label, NON_ALPHANUMERIC);
            self.send("DELETE", &format!("/labels/{name}"), None)?;
        }
        self.claim.added.label = false;
        Ok(())
    }

    fn start_card(&mut self) -> Result<()> {
        let Some(project) = self.claim.project.clone() else { return Ok(()) };
        let Some(card) = self.card()? else {
            bail!(ProjectMismatch(format!("it has none in `{project}`")))
        };
        let Some(column) = card.column_called(IN_PROGRESS) else {
            bail!(ProjectMismatch(format!("`{project}` has no Status called {IN_PROGRESS}")));
        };
        let from = card.column.clone();
        if self.claim.added.card.is_none() && from.as_ref() != Some(&column) {
            self.intend(|added| added.card = Some(CardMove { from }))?;
        }
        Ok(card.move_to(self.gh, Some(&column))?)
    }

    fn return_card(&mut self) -> Result<()> {
        let Some(CardMove { from }) = self.claim.added.card.take() else { return Ok(()) };
        // A card that somebody has moved since stays where it is.
        match self.card()?.filter(|card| card.column == card.column_called(IN_PROGRESS)) {
            Some(card) => Ok(card.move_to(self.gh, from.as_deref())?),
            None => Ok(()),
        }
    }

    fn finish_card(&mut self) -> Result<()> {
        match self.card()?.and_then(|card| Some((card.column_called(DONE)?, card))) {
            Some((done, card)) => Ok(card.move_to(self.gh, Some(&done))?),
            None => Ok(()),
        }
    }

    fn card(&self) -> Result<Option<Card>, GithubError> {
        let Claim { project: Some(project), repository, number, .. } = &self.claim else {
            return Ok(None);
        };
        Card::find(self.gh, repository, *number, project)
    }

    /// Runs one step. If it can never succeed, that becomes a note, so that it blocks neither the
    /// next steps nor other issues.
    fn step(&mut self, otherwise: &str, take: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let is_final = |error: &anyhow::Error| {
            error.is::<ProjectMismatch>()
                || error.downcast_ref().is_some_and(|it| !GithubError::is_transient(it))
        };
        match take(self) {
            Err(error) if is_final(&error) => self.remarks.push(format!("{otherwise}: {error}")),
            other => other?,
        }
        Ok(())
    }

    fn intend(&mut self, note: impl FnOnce(&mut Added)) -> Result<()> {
        note(&mut self.claim.added);
        (self.store)(&self.claim)
    }

    fn send(&self, method: &str, below: &str, body: Option<Value>) -> Result<()> {
        let path = self.claim.repository.path(&format!("issues/{}{below}", self.claim.number));
        Ok(self.gh.rest::<Value>(method, &path, body.as_ref()).map(drop)?)
    }
}

/// The project is not as `issues.project` expects.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct ProjectMismatch(String);
