//! What the agent said of each turn, so that a fix round does not replace the summary of the change.

use serde::{Deserialize, Serialize};

use super::changes::Snapshot;
use crate::git::TreeId;
use crate::glyph::ELLIPSIS;

/// The first turn is kept, and the latest ones.
const MOST_TURNS: usize = 10;
/// The most bytes kept of a summary that is neither the first nor the latest.
const LONGEST_BETWEEN: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Summaries(Vec<Turn>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Turn {
    summary: String,
    /// The files that it left, once they have been read.
    tree: Option<TreeId>,
    changed_nothing: bool,
}

impl Summaries {
    /// Begins a turn, and forgets those that are no part of the change `found`.
    pub fn open(&mut self, found: Option<&Snapshot>) {
        let has_landed = self.are_files_read() && !found.is_some_and(Snapshot::has_changes);
        let in_force = if has_landed { 0 } else { self.in_force(found.map(|it| &it.tree)).len() };
        self.0.truncate(in_force);
        self.0.retain(|turn| !turn.summary.is_empty() && !turn.changed_nothing);
        if self.0.len() >= MOST_TURNS {
            self.0.remove(1);
        }
        for Turn { summary, .. } in self.0.iter_mut().skip(1) {
            if summary.len() > LONGEST_BETWEEN {
                summary.truncate(summary.floor_char_boundary(LONGEST_BETWEEN - 3));
                summary.push_str(ELLIPSIS.text());
            }
        }
        self.0.push(Turn::default());
    }

    /// Sets the latest turn's summary, which may come just after its end.
    pub fn set(&mut self, summary: &str) {
        self.0.last_mut().into_iter().for_each(|turn| turn.summary = summary.trim().into());
    }

    /// Gives the turns that have ended their files. The latest has not, if it `is_open`.
    pub fn on_files(&mut self, tree: &TreeId, has_changed: bool, is_open: bool) {
        let ended = self.0.iter_mut().rev().skip(is_open.into());
        for turn in ended.take_while(|turn| turn.tree.is_none()) {
            (turn.tree, turn.changed_nothing) = (Some(tree.clone()), !has_changed);
        }
    }

    /// The summaries of the turns that led to `tree`, oldest first.
    pub fn of(&self, tree: Option<&TreeId>) -> Vec<String> {
        let mut all: Vec<_> = self.in_force(tree).iter().map(|it| it.summary.clone()).collect();
        all.retain(|summary| !summary.is_empty());
        all.dedup();
        all
    }

    /// Leaves out the turns that a rewind to `tree` has taken back.
    fn in_force(&self, tree: Option<&TreeId>) -> &[Turn] {
        let last = self.0.iter().rposition(|turn| turn.tree.as_ref() == tree);
        last.filter(|_| self.are_files_read()).map_or(&self.0, |last| &self.0[..=last])
    }

    fn are_files_read(&self) -> bool {
        self.0.last().is_some_and(|turn| turn.tree.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::CommitId;

    #[test]
    fn a_long_session_keeps_its_first_and_latest_summaries_whole() {
        let (mut summaries, base_tree) = (Summaries::default(), TreeId::new("0"));
        let mut now = Snapshot { tree: base_tree.clone(), from: CommitId::new("c"), base_tree };
        let text = |turn: usize| format!("{turn} {}", "é".repeat(LONGEST_BETWEEN));
        for turn in 1..=30 {
            summaries.open(Some(&now));
            summaries.set(&text(turn));
            now.tree = TreeId::new(turn.to_string());
            summaries.on_files(&now.tree, true, false);
        }
        let all = summaries.of(Some(&now.tree));
        let [first, between @ .., latest] = &all[..] else { panic!("there are too few") };
        assert_eq!((first, latest), (&text(1), &text(30)));
        assert_eq!(between.len(), MOST_TURNS - 2);
        assert!(between[0].starts_with("22 é"));
        assert!(between.iter().all(|summary| summary.len() <= LONGEST_BETWEEN));
    }
}
