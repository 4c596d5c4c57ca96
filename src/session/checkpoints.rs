//! When a turn's files become a checkpoint, and under which label.

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Session;
use super::changes::Snapshot;
use super::event::{Effect, Rules};
use crate::git::{CommitId, TreeId};

const LONGEST_LABEL: usize = 200;
/// Each waits a second longer than the last, so they span three minutes.
const MOST_TRIES: u32 = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Counts from 1, and is never used twice in a session.
    pub number: u32,
    pub time: Timestamp,
    pub label: String,
    pub commit: CommitId,
    pub tree: TreeId,
    pub from: CommitId,
}

/// The start of `text`, on one line.
pub fn shortened(text: &str) -> String {
    let start: String = text.trim().chars().take(LONGEST_LABEL).collect();
    crate::text::one_line(&start)
}

/// What to compare with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Since {
    /// The last review of other files than the present ones.
    Look,
    Checkpoint(u32),
}

impl FromStr for Since {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        if word.eq_ignore_ascii_case("look") {
            return Ok(Self::Look);
        }
        word.parse().map(Self::Checkpoint).or(Err("give a checkpoint's number, or `look`"))
    }
}

impl fmt::Display for Since {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Look => f.write_str("since your last look"),
            Self::Checkpoint(number) => write!(f, "since checkpoint {number}"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turns {
    is_open: bool,
    /// The files as the latest turn found them.
    from: Option<TreeId>,
    /// The agent's summary, or else the message that began the turn.
    label: Option<String>,
    /// The label and `from` of a turn that has ended, until its files have been seen.
    ended: Option<(String, Option<TreeId>)>,
    /// The oldest turn that lacks its checkpoint, and those that wait behind it.
    unsaved: Option<(Snapshot, String)>,
    #[serde(default)]
    later: VecDeque<(Snapshot, String)>,
}

impl Session {
    pub(super) fn label_turn(&mut self, text: Option<&str>) {
        let Some(label) = text.map(shortened).filter(|label| !label.is_empty()) else { return };
        match &mut self.turns.ended {
            // A summary may come just after the end.
            Some((ended, _)) if !self.turns.is_open => *ended = label,
            _ if self.phase.is_in_turn() => self.turns.label = Some(label),
            _ => {}
        }
    }

    pub(super) fn follow_turn(&mut self) {
        if !self.phase.is_in_turn() {
            self.close_turn();
        } else if !std::mem::replace(&mut self.turns.is_open, true) {
            self.turns.from = self.tree().cloned();
            self.live.churn = Default::default();
        }
    }

    pub(super) fn close_turn(&mut self) {
        let turns = &mut self.turns;
        if std::mem::take(&mut turns.is_open) {
            let first = turns.from.is_none().then(|| self.spec.title.clone());
            let label = turns.label.take().or(first).unwrap_or("A turn begun in the pane".into());
            let from = turns.ended.take().map_or(turns.from.clone(), |(_, from)| from);
            turns.ended = Some((label, from));
            self.live.churn = Default::default();
            self.live.sight.demand();
        }
    }

    /// It uses the snapshot that the gates use, and nothing of theirs waits for it.
    pub(super) fn checkpoint_effect(&mut self, rules: &Rules) -> Option<Effect> {
        if !self.has_worktree() {
            (self.turns.ended, self.turns.unsaved) = (None, None);
            self.turns.later.clear();
        }
        let is_seen = self.live.sight.is_current() && !self.live.stopping;
        if is_seen
            && let Some((label, from)) = self.turns.ended.take()
            && let Some(snapshot) = &self.snapshot
        {
            let has_changed = *from.as_ref().unwrap_or(&snapshot.base_tree) != snapshot.tree;
            self.turns.later.extend(has_changed.then(|| (snapshot.clone(), label)));
            self.turns.from = Some(snapshot.tree.clone());
        }
        if self.live.is_saving || self.live.alarms.checkpoint.is_some() || rules.closing_down {
            return None;
        }
        self.turns.unsaved = self.turns.unsaved.take().or_else(|| self.turns.later.pop_front());
        let (snapshot, label) = self.turns.unsaved.clone()?;
        self.live.is_saving = true;
        Some(Effect::Checkpoint { snapshot, label })
    }

    pub(super) fn note_checkpoint(&mut self) {
        (self.live.is_saving, self.live.failed_saves, self.turns.unsaved) = (false, 0, None);
    }

    /// In the end it gives way to later turns, but never for lack of room.
    pub(super) fn retry_checkpoint(&mut self, why: &str, lacks_room: bool, rules: &Rules) {
        self.live.is_saving = false;
        self.live.failed_saves += u32::from(!lacks_room);
        match &self.turns.unsaved {
            Some(_) if self.live.failed_saves < MOST_TRIES => {
                let delay = Duration::from_secs(self.live.failed_saves.max(1).into());
                self.live.alarms.checkpoint = Some(rules.clock + delay);
            }
            unsaved => {
                let note = |(_, label): &_| format!("The turn `{label}` has no checkpoint: {why}");
                self.notes.extend(unsaved.as_ref().map(note));
                self.note_checkpoint();
            }
        }
    }

    /// The last turn's checkpoint is about to appear.
    pub fn is_checkpoint_due(&self) -> bool {
        let Turns { ended, unsaved, later, .. } = &self.turns;
        let is_unsaved = unsaved.is_some() || !later.is_empty();
        ended.is_some() || (is_unsaved && self.live.alarms.checkpoint.is_none())
    }
}
