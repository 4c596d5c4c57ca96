//! Limits the runs that changing files cause while no turn is under way and nobody asks for one.
//!
//! A round is the runs for one tree. Nothing tells a user's edit from a program's, except that a
//! user pauses, so a pause allows more rounds. It never allows more reviews, which cost money.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::git::TreeId;

pub const MOST_ROUNDS_IN_A_ROW: u32 = 4;
const MOST_ROUNDS: u32 = 20;
pub const MOST_REVIEWS: u32 = 3;
/// Checked files that stay as they are for this long end a row of rounds.
const PAUSE: SignedDuration = SignedDuration::from_mins(1);
const PATHS_KEPT: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reruns {
    /// The tree of the latest round.
    tree: Option<TreeId>,
    rounds: u32,
    rounds_in_a_row: u32,
    /// How often each reviewer has been started.
    reviews: BTreeMap<String, u32>,
    /// When a gate last ended on files that have not changed since.
    checked_at: Option<Timestamp>,
    /// The paths that have changed, the latest first.
    paths: Vec<String>,
}

impl Reruns {
    /// No further tree gets a round.
    pub fn are_used_up(&self) -> bool {
        self.rounds >= MOST_ROUNDS
            || self.rounds_in_a_row >= MOST_ROUNDS_IN_A_ROW
            || self.reviews.values().any(|runs| *runs >= MOST_REVIEWS)
    }

    pub fn allow(&self, gate: &str, tree: &TreeId) -> bool {
        if self.tree.as_ref() != Some(tree) {
            return !self.are_used_up();
        }
        // In the first round, whatever repeats a review is not a change of files.
        self.rounds == 1 || self.reviews.get(gate).is_none_or(|runs| *runs < MOST_REVIEWS)
    }

    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    pub fn note_run(&mut self, tree: &TreeId) {
        self.checked_at = None;
        if self.tree.replace(tree.clone()).as_ref() != Some(tree) {
            self.rounds += 1;
            self.rounds_in_a_row += 1;
        }
    }

    pub fn note_review(&mut self, gate: &str) {
        *self.reviews.entry(gate.into()).or_default() += 1;
    }

    pub fn note_checked(&mut self, now: Timestamp) {
        self.checked_at = Some(now);
    }

    pub fn note_edit(&mut self, mut paths: Vec<String>, now: Timestamp) {
        if self.checked_at.take().is_some_and(|then| now.duration_since(then) >= PAUSE) {
            self.rounds_in_a_row = 0;
            self.paths.clear();
        }
        paths.truncate(PATHS_KEPT);
        self.paths.retain(|path| !paths.contains(path));
        self.paths.splice(..0, paths);
        self.paths.truncate(PATHS_KEPT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many trees get a round if the files change `pause` after each.
    fn rounds(pause: SignedDuration, has_reviewer: bool) -> u32 {
        let (mut reruns, mut now) = (Reruns::default(), Timestamp::UNIX_EPOCH);
        for number in 0..100 {
            let tree = TreeId::new(number.to_string());
            if !reruns.allow("gate", &tree) {
                return number;
            }
            reruns.note_run(&tree);
            if has_reviewer {
                reruns.note_review("gate");
            }
            reruns.note_checked(now);
            now += pause;
            reruns.note_edit(vec!["file".into()], now);
        }
        panic!("the rounds never end");
    }

    #[test]
    fn pauses_between_edits_allow_more_rounds_but_no_more_reviews() {
        assert_eq!(rounds(PAUSE / 2, false), MOST_ROUNDS_IN_A_ROW);
        assert_eq!(rounds(PAUSE, false), MOST_ROUNDS);
        assert_eq!(rounds(PAUSE, true), MOST_REVIEWS);
    }
}
