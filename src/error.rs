//! An error that keeps its kind and its hint until it is printed, also across the protocol.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub struct Error {
    pub kind: ErrorKind,
    /// What happened, without a full stop.
    pub cause: String,
    /// What the user can do about it, as a sentence.
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The request does not fit its input or the session's state. Nothing has changed.
    Refused,
    /// The same request may succeed in a moment.
    Busy,
    /// What the user was shown has changed since.
    Outdated,
    NotFound,
    ShutDown,
    /// The work was tried and went wrong.
    Failed,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), hint: None }
    }

    pub fn refused(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, cause)
    }

    pub fn busy(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Busy, cause).hint("Try again in a moment")
    }

    pub fn outdated(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Outdated, cause).hint("Look again")
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.hint.as_ref().map_or(Ok(()), |hint| write!(f, ". {hint}"))
    }
}

/// Keeps the kind and the hint of an [`Error`] in the chain, and every layer of context.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let typed = error.chain().find_map(|layer| layer.downcast_ref::<Self>());
        let cause = |layer: &(dyn std::error::Error + 'static)| {
            layer.downcast_ref::<Self>().map_or_else(|| layer.to_string(), |it| it.cause.clone())
        };
        Self {
            kind: typed.map_or(ErrorKind::Failed, |it| it.kind),
            cause: Vec::from_iter(error.chain().map(cause)).join(": "),
            hint: typed.and_then(|it| it.hint.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn context_keeps_the_kind_and_the_hint() {
        let wrapped = anyhow::Error::from(Error::busy("a is merging")).context("cannot send");
        let printed = format!("{wrapped:#}");
        let error = Error::from(wrapped);
        assert_eq!(error, Error::busy("cannot send: a is merging"));
        assert_eq!(error.to_string(), printed);
    }
}
