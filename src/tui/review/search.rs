//! Looks for text in the paths and lines of the changes, in the background.

use std::sync::Arc;

use regex::{Regex, RegexBuilder};

use super::Loaded;
use super::outline::{Spot, code, hunks};
use crate::tui::jobs::{Jobs, Task};

pub struct Search {
    pub text: String,
    pub pattern: Regex,
    /// In order; `None` until they are known.
    pub matches: Option<Vec<Spot>>,
    /// The match that was last gone to, and its row.
    pub current: Option<(usize, usize)>,
    task: Task<Vec<Spot>>,
}

impl Search {
    /// Case matters only if `text` has a capital.
    pub fn start(text: String, loaded: Arc<Loaded>, jobs: &Jobs) -> Result<Self, regex::Error> {
        let any_case = !text.chars().any(char::is_uppercase);
        let pattern =
            RegexBuilder::new(&regex::escape(&text)).case_insensitive(any_case).build()?;
        let wanted = pattern.clone();
        let task = jobs.spawn(move |_| find(&wanted, &loaded));
        Ok(Self { text, pattern, matches: None, current: None, task })
    }

    /// True when the matches have just arrived.
    pub fn refresh(&mut self) -> bool {
        self.task.take().map(|matches| self.matches = Some(matches)).is_some()
    }

    /// The match after or before the cursor's row and spot, going round at the ends.
    pub fn step(
        &self,
        row: Option<usize>,
        spot: Option<Spot>,
        forward: bool,
    ) -> Option<(usize, Spot)> {
        let matches = self.matches.as_ref().filter(|matches| !matches.is_empty())?;
        let (before, after) = match self.current {
            Some((index, at)) if Some(at) == row => (index, index + 1),
            _ => {
                let index = matches.partition_point(|found| Some(*found) < spot);
                (index, index)
            }
        };
        let index = if forward { after } else { before + matches.len() - 1 } % matches.len();
        Some((index, matches[index]))
    }

    pub fn status(&self) -> String {
        let outcome = match (&self.matches, self.current) {
            (None, _) => "searching…".to_owned(),
            (Some(all), Some((index, _))) => format!("{} of {}", index + 1, all.len()),
            (Some(_), None) => "no match".to_owned(),
        };
        format!("/{} · {outcome}", self.text)
    }
}

fn find(pattern: &Regex, loaded: &Loaded) -> Vec<Spot> {
    let mut spots = Vec::new();
    for (file, change) in loaded.review.files.iter().enumerate() {
        spots.extend(pattern.is_match(&change.path).then_some(Spot { file, line: None }));
        for (hunk, content) in hunks(change).iter().enumerate() {
            let found =
                content.lines.iter().enumerate().filter(|(_, line)| pattern.is_match(code(line)));
            spots.extend(found.map(|(line, _)| Spot { file, line: Some((hunk, line)) }));
        }
    }
    spots
}
