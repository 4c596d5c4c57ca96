//! The messages that wait for the agent.

use serde::{Deserialize, Serialize};

use crate::session::AgentText;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: u64,
    #[serde(flatten)]
    pub text: AgentText,
}

impl Message {
    /// Whether it is one of the agent's own commands, such as `/clear`.
    pub(super) fn is_command(&self) -> bool {
        let first_word = self.text.split_whitespace().next().unwrap_or_default();
        first_word.strip_prefix('/').is_some_and(|name| !name.contains(['/', '.']))
    }
}

pub(super) fn joined(messages: &[Message]) -> AgentText {
    AgentText::paragraphs(messages.iter().map(|message| message.text.clone()))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Outbox {
    #[serde(rename = "outbox")]
    messages: Vec<Message>,
    #[serde(rename = "last_message")]
    last_id: u64,
    /// Texts that start no turn, and are added to the next message.
    #[serde(default, rename = "asides")]
    postscripts: Vec<String>,
}

impl Outbox {
    pub fn numbered_after(last_id: u64) -> Self {
        Self { last_id, ..Self::default() }
    }

    #[cfg(test)]
    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn push(&mut self, text: AgentText) {
        self.last_id += 1;
        self.messages.push(Message { id: self.last_id, text });
    }

    pub fn append_to_next_message(&mut self, text: String) {
        self.postscripts.push(text);
    }

    pub fn attach_postscripts(&mut self) {
        if let Some(message) = self.messages.iter_mut().find(|message| !message.is_command()) {
            for postscript in self.postscripts.drain(..) {
                message.text.push(format!("\n\n{postscript}"));
            }
        }
    }

    /// A command would take the next message for its arguments, so it goes alone.
    pub fn next_batch(&self) -> Option<&[Message]> {
        self.messages.chunk_by(|a, b| !a.is_command() && !b.is_command()).next()
    }

    pub fn take_up_to(&mut self, id: u64) -> Vec<Message> {
        let count = self.messages.iter().take_while(|message| message.id <= id).count();
        self.messages.drain(..count).collect()
    }

    pub fn put_back(&mut self, messages: Vec<Message>) {
        self.messages.splice(..0, messages);
    }
}
