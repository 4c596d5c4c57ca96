//! Text for an agent that knows which of its parts the user typed. Only those may attach a file
//! with `@`; see `agent::literal`.

use std::ops::{Deref, Range};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentText {
    text: String,
    /// In bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    typed: Vec<Range<usize>>,
}

impl AgentText {
    pub fn typed(text: &str) -> Self {
        Self::ending_in_typed(text.into(), text)
    }

    /// Only the last `typed` in `text` is the user's. An earlier one may be part of an issue.
    pub fn ending_in_typed(text: String, typed: &str) -> Self {
        let place = text.rfind(typed).map(|start| start..start + typed.len());
        Self { typed: Vec::from_iter(place.filter(|it| !it.is_empty())), text }
    }

    pub fn join(parts: impl IntoIterator<Item = Self>, between: &Self) -> Self {
        let joined = parts.into_iter().reduce(|mut all, part| {
            all.push(between.clone());
            all.push(part);
            all
        });
        joined.unwrap_or_default()
    }

    /// The parts that are not empty, with a blank line between them.
    pub fn paragraphs(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts.into_iter().filter(|part| !part.is_empty()), &"\n\n".into())
    }

    pub fn push(&mut self, more: impl Into<Self>) {
        let (Self { text, typed }, start) = (more.into(), self.text.len());
        self.typed.extend(typed.into_iter().map(|it| start + it.start..start + it.end));
        self.text += &text;
    }

    pub fn is_typed_at(&self, byte: usize) -> bool {
        self.typed.iter().any(|range| range.contains(&byte))
    }
}

impl<T: Into<String>> From<T> for AgentText {
    fn from(text: T) -> Self {
        Self { text: text.into(), typed: Vec::new() }
    }
}

impl Deref for AgentText {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}
