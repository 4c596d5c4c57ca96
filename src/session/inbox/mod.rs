//! What waits for the user's decision, and the answers that each such item takes.

mod items;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use items::{of_dialog, of_state};

use super::SessionName;
use crate::error::Error;

pub const ALLOW: &str = "allow";
pub const DENY: &str = "deny";
pub const ACCEPT: &str = "accept";
pub const RETRY: &str = "retry";
pub const APPROVE: &str = "approve";

/// One entry of `spinney inbox --json`. A session has at most one at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// Stands for what is asked, and so is another once that has changed.
    pub id: String,
    pub session: SessionName,
    pub session_id: u64,
    pub kind: Kind,
    pub headline: String,
    /// All that is needed to decide.
    pub text: String,
    pub choices: Vec<String>,
    /// A dialog that only the agent's pane can answer.
    pub only_in_pane: bool,
    /// A hook of the agent waits for the answer.
    pub is_from_hook: bool,
    /// How many more questions the same dialog has.
    pub questions_left: usize,
    /// The agent cannot finish its task without an answer.
    pub blocks_agent: bool,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Permission,
    Question,
    Plan,
    Failed,
    Ready,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Response {
    /// One of the item's choices.
    Choice(String),
    /// The answer to a question. To anything else, why not and what to do instead.
    Words(String),
    /// Hides the item until it changes.
    Dismiss,
    Snooze(Duration),
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Permission => "permission",
            Self::Question => "question",
            Self::Plan => "plan",
            Self::Failed => "failed",
            Self::Ready => "ready",
        }
    }
}

impl Item {
    /// Sorts blocked agents first, and then by the time waited.
    pub fn rank(&self) -> impl Ord + use<> {
        (!self.blocks_agent, self.since)
    }

    pub fn offers(&self, choice: &str) -> bool {
        self.choices.iter().any(|it| it == choice)
    }

    /// The choice that a plain "yes" means. It never lands anything.
    pub fn yes(&self) -> Option<&'static str> {
        [ALLOW, ACCEPT, RETRY].into_iter().find(|it| self.kind != Kind::Question && self.offers(it))
    }

    pub fn no(&self) -> Option<&'static str> {
        (self.kind != Kind::Question && self.offers(DENY)).then_some(DENY)
    }

    /// What `typed` means: a choice, by its word or its number, or else words of the user's own.
    pub fn read(&self, typed: &str) -> Result<Response, Error> {
        let (typed, word) = (typed.trim(), typed.trim().to_lowercase());
        let named = self.choices.iter().find(|choice| choice.to_lowercase() == word);
        let numbered = || self.choices.get(word.parse::<usize>().ok()?.checked_sub(1)?);
        let choice = named.or_else(numbered).map(String::as_str).or(match &*word {
            "y" | "yes" => self.yes(),
            "n" | "no" => self.no(),
            _ => None,
        });
        if let Some(choice) = choice {
            return Ok(Response::Choice(choice.into()));
        }
        let choice_words = [ALLOW, DENY, ACCEPT, RETRY, APPROVE, "y", "yes", "n", "no"];
        let first = word.split([' ', ',', '.', '!']).next().unwrap_or_default();
        let is_other_choice = choice_words.contains(&&*word)
            || [ACCEPT, APPROVE, "yes"].contains(&first)
            || word.parse::<usize>().is_ok();
        let reason = typed.split_once([' ', ':', ',']).filter(|it| it.0.eq_ignore_ascii_case(DENY));
        match (self.kind, reason) {
            (Kind::Question, _) => Ok(Response::Words(typed.into())),
            (_, Some((_, reason))) if self.offers(DENY) => {
                Ok(Response::Words(reason.trim().into()))
            }
            // Words that agree, such as "go ahead", must not be taken for a refusal.
            _ if self.offers(DENY) || is_other_choice => Err(self.misfit(typed)),
            _ => Ok(Response::Words(typed.into())),
        }
    }

    /// Refuses a response that this item does not take.
    pub fn check(&self, response: &Response) -> Result<(), Error> {
        match response {
            Response::Dismiss | Response::Snooze(_) => Ok(()),
            Response::Choice(choice) if !self.offers(choice) => Err(self.misfit(choice)),
            Response::Words(words) if self.only_in_pane => Err(self.misfit(words)),
            Response::Words(words) if words.trim().is_empty() => {
                Err(Error::refused("the answer is empty"))
            }
            _ => Ok(()),
        }
    }

    /// The answers that it takes, for the command line.
    pub fn ways_to_answer(&self) -> String {
        let words = match self.kind {
            _ if self.only_in_pane => {
                return format!("in its pane: `spinney attach {}`", self.session);
            }
            Kind::Question => "your own words",
            _ if self.offers(DENY) => "\"deny REASON\"",
            Kind::Failed => "a message for the agent",
            _ => "what has to change",
        };
        match (self.kind, &self.choices[..]) {
            (_, []) => format!("with {words}"),
            (Kind::Question, _) => format!("with a number, or {words}"),
            (_, choices) => format!("with {}, or {words}", choices.join(", ")),
        }
    }

    fn misfit(&self, typed: &str) -> Error {
        let typed = crate::text::title(typed);
        Error::refused(format!("`{typed}` is no answer for {}", self.session))
            .hint(format!("Answer {}", self.ways_to_answer()))
    }
}

pub fn gone(id: &str) -> Error {
    Error::outdated(format!("item {id} was answered or has changed, so nothing was done"))
}
