//! What an agent's dialog asks, as its hook tells it, and what the user decides.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Dialog {
    /// `text` is the whole command or edit.
    Permission {
        headline: String,
        text: String,
    },
    Plan {
        text: String,
    },
    /// Never empty.
    Questions(Vec<Question>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub question: String,
    #[serde(default)]
    pub options: Vec<Choice>,
    #[serde(default, rename = "multiSelect")]
    pub takes_several: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub label: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub preview: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Decision {
    Allow,
    /// With what the user has to say about it.
    Deny(Option<String>),
    /// One for each question.
    Answers(Vec<String>),
}

impl Question {
    /// With its choices, numbered.
    pub fn text(&self) -> String {
        let mut text = format!("{}\n", self.question.trim());
        for (number, Choice { label, description, preview }) in (1..).zip(&self.options) {
            text += &format!("\n{number}. {label}");
            text.extend(description.lines().chain(preview.lines()).map(|it| format!("\n   {it}")));
        }
        if self.takes_several {
            text += "\n\nTo choose several, answer with their numbers, such as 1,2.";
        }
        text
    }

    /// `words`, or the labels that they list by number if several may be chosen.
    pub fn answer_in(&self, words: &str) -> String {
        let label = |word: &str| {
            let named = self.options.iter().find(|it| it.label == word.trim());
            let numbered = || self.options.get(word.trim().parse::<usize>().ok()?.checked_sub(1)?);
            named.or_else(numbered).map(|it| it.label.as_str())
        };
        let labels: Option<Vec<_>> = words.split(',').map(label).collect();
        let labels = labels.filter(|_| self.takes_several);
        labels.map_or(words.trim().to_owned(), |labels| labels.join(", "))
    }
}
