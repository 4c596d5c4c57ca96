//! When a turn's files become a checkpoint, and under which label.

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::alarm::Alarm;
use super::changes::Snapshot;
use super::event::{Effect, Rules};
use super::summaries::Summaries;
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
    /// The files as the user last reviewed them, before the agent changed them.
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
pub(super) struct Turns {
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
    #[serde(default)]
    pub summaries: Summaries,
    #[serde(skip)]
    is_saving: bool,
    /// Tries in a row to write `unsaved` that failed.
    #[serde(skip)]
    failed_saves: u32,
    #[serde(skip)]
    retry: Alarm,
}

impl Turns {
    /// Notes that a turn is under way that began with the files `found`, and says whether that is news.
    pub fn open(&mut self, found: Option<&Snapshot>) -> bool {
        let is_new = !std::mem::replace(&mut self.is_open, true);
        if is_new {
            self.from = found.map(|it| it.tree.clone());
            self.summaries.open(found);
        }
        is_new
    }

    /// Says whether a turn was under way. The first turn's label is the session's `title`.
    pub fn close(&mut self, title: &str) -> bool {
        let was_open = std::mem::take(&mut self.is_open);
        if was_open {
            let first = self.from.is_none().then(|| title.to_owned());
            let label = self.label.take().or(first).unwrap_or("A turn begun in the pane".into());
            let from = self.ended.take().map_or(self.from.clone(), |(_, from)| from);
            self.ended = Some((label, from));
        }
        was_open
    }

    pub fn label(&mut self, text: &str, is_in_turn: bool) {
        let label = shortened(text);
        match &mut self.ended {
            _ if label.is_empty() => {}
            // A summary may come just after the end.
            Some((ended, _)) if !self.is_open => *ended = label,
            _ if is_in_turn => self.label = Some(label),
            _ => {}
        }
    }

    /// Gives a turn that has ended its files, and a checkpoint if it changed any.
    pub fn on_current_snapshot(&mut self, snapshot: Option<&Snapshot>) {
        if let Some(((label, from), snapshot)) = self.ended.take().zip(snapshot) {
            let has_changed = *from.as_ref().unwrap_or(&snapshot.base_tree) != snapshot.tree;
            self.later.extend(has_changed.then(|| (snapshot.clone(), label)));
            self.summaries.on_files(&snapshot.tree, has_changed, self.is_open);
            self.from = Some(snapshot.tree.clone());
        }
    }

    pub fn forget_unsaved(&mut self) {
        (self.ended, self.unsaved) = (None, None);
        self.later.clear();
    }

    pub fn effect(&mut self, rules: &Rules) -> Option<Effect> {
        self.retry.take_due(rules.clock);
        if self.is_saving || self.retry.is_set() || rules.closing_down {
            return None;
        }
        self.unsaved = self.unsaved.take().or_else(|| self.later.pop_front());
        let (snapshot, label) = self.unsaved.clone()?;
        self.is_saving = true;
        Some(Effect::Checkpoint { snapshot, label })
    }

    pub fn on_saved(&mut self) {
        (self.is_saving, self.failed_saves, self.unsaved) = (false, 0, None);
    }

    /// A checkpoint that keeps failing gives way to later ones, unless the disk lacks room.
    /// Returns a note for the user when it does.
    pub fn on_failed(&mut self, why: &str, lacks_room: bool, now: Duration) -> Option<String> {
        self.is_saving = false;
        self.failed_saves += u32::from(!lacks_room);
        if self.unsaved.is_some() && self.failed_saves < MOST_TRIES {
            self.retry = Alarm::at(now + Duration::from_secs(self.failed_saves.max(1).into()));
            return None;
        }
        let given_up = self.unsaved.take();
        self.on_saved();
        given_up.map(|(_, label)| format!("The turn `{label}` has no checkpoint: {why}"))
    }

    /// A turn has ended, and its files have yet to be read.
    pub fn awaits_files(&self) -> bool {
        self.ended.is_some()
    }

    pub fn is_saving(&self) -> bool {
        self.is_saving
    }

    /// The last turn's checkpoint is about to appear.
    pub fn is_checkpoint_due(&self) -> bool {
        let is_unsaved = self.unsaved.is_some() || !self.later.is_empty();
        self.ended.is_some() || (is_unsaved && !self.retry.is_set())
    }

    pub fn next_alarm(&self) -> Option<Duration> {
        self.retry.time()
    }
}
