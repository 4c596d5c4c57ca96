//! The files in which the agent has kept a session's conversations, and which of them to read again.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Conversation;
use crate::session::event::Effect;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Transcripts(Vec<Transcript>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Transcript {
    conversation: String,
    path: PathBuf,
    /// It may have grown since it was read. This is stored, so that a crash loses no cost.
    is_unread: bool,
    #[serde(skip)]
    reading: Reading,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Reading {
    #[default]
    None,
    UnderWay,
    /// The file may have grown since the read began.
    Outdated,
}

impl Transcripts {
    /// Makes `current` the last one. The one that the agent has left is read once more.
    pub fn follow(&mut self, current: &Conversation) {
        let Some(path) = &current.transcript else { return };
        if self.0.last().is_some_and(|it| it.conversation == current.id && it.path == *path) {
            return;
        }
        self.on_grown();
        let earlier = self.0.extract_if(.., |it| it.conversation == current.id).next();
        self.0.push(Transcript {
            conversation: current.id.clone(),
            path: path.clone(),
            is_unread: true,
            reading: earlier.map_or(Reading::None, |it| it.reading),
        });
    }

    /// The agent may have added to the last one.
    pub fn on_grown(&mut self) {
        let Some(last) = self.0.last_mut() else { return };
        last.is_unread = true;
        if last.reading == Reading::UnderWay {
            last.reading = Reading::Outdated;
        }
    }

    /// One is read at a time, so that an older result never replaces a newer one.
    pub fn effect(&mut self) -> Option<Effect> {
        if self.0.iter().any(|it| it.reading != Reading::None) {
            return None;
        }
        let next = self.0.iter_mut().find(|it| it.is_unread)?;
        next.reading = Reading::UnderWay;
        let (conversation, transcript) = (next.conversation.clone(), next.path.clone());
        Some(Effect::ReadTranscript { conversation, transcript })
    }

    pub fn on_read(&mut self, conversation: &str) {
        if let Some(read) = self.0.iter_mut().find(|it| it.conversation == conversation) {
            read.is_unread &= std::mem::take(&mut read.reading) != Reading::UnderWay;
        }
    }

    pub fn are_read(&self) -> bool {
        self.0.iter().all(|it| !it.is_unread)
    }

    /// Each conversation's id and file, the oldest first. `current` may not have been followed, in
    /// a session that an older release finished.
    pub fn all(&self, current: &Conversation) -> Vec<(String, PathBuf)> {
        let mut all = self.clone();
        all.follow(current);
        all.0.into_iter().map(|it| (it.conversation, it.path)).collect()
    }
}
