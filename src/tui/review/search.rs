//! Looks for text in the paths and lines of the changes, in the background.

use std::sync::Arc;

use memchr::memmem::Finder;
use regex::Regex;

use super::Loaded;
use super::outline::{DiffPosition, code, hunks};
use crate::glyph::{DOT, ELLIPSIS};
use crate::session::changes::{FileChange, Hunk};
use crate::tui::jobs::{Jobs, Task};

pub struct Search {
    pub text: String,
    pub pattern: Regex,
    /// The matches in order, or `None` while the search runs.
    pub matches: Option<Vec<DiffPosition>>,
    /// The match that was last gone to, and its row.
    pub current: Option<(usize, usize)>,
    task: Option<Task<Vec<DiffPosition>>>,
    /// The user has not just asked for it, so its matches do not move the cursor.
    is_repeated: bool,
}

impl Search {
    pub fn start(text: String, loaded: Arc<Loaded>, jobs: &Jobs) -> Result<Self, regex::Error> {
        let pattern = crate::text::search_pattern(&text)?;
        let wanted = (text.clone(), pattern.clone());
        // A preview has only some of the matches, so the search waits for the whole diff.
        let task =
            (!loaded.is_preview).then(|| jobs.spawn(move |_| find(&wanted.0, &wanted.1, &loaded)));
        Ok(Self { text, pattern, matches: None, current: None, task, is_repeated: false })
    }

    /// The same search in other lines.
    pub fn again(self, loaded: Arc<Loaded>, jobs: &Jobs) -> Option<Self> {
        Some(Self { is_repeated: true, ..Self::start(self.text, loaded, jobs).ok()? })
    }

    /// True when the matches have just arrived, and the cursor should go to one.
    pub fn refresh(&mut self) -> bool {
        self.task
            .as_ref()
            .and_then(Task::take)
            .map(|matches| self.matches = Some(matches))
            .is_some_and(|()| !self.is_repeated)
    }

    /// The match after or before the cursor's row and spot, going round at the ends.
    pub fn step(
        &self,
        row: Option<usize>,
        spot: Option<DiffPosition>,
        forward: bool,
    ) -> Option<(usize, DiffPosition)> {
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
            (None, _) => format!("searching{ELLIPSIS}"),
            (Some(all), Some((index, _))) => format!("{} of {}", index + 1, all.len()),
            (Some(all), None) if all.is_empty() => "no match".to_owned(),
            (Some(all), None) => format!("{} found", all.len()),
        };
        format!("/{} {DOT} {outcome}", self.text)
    }
}

/// The lines of each hunk of each file as one text, with ASCII in lower case. Looking for plain
/// bytes in it is many times as fast as trying a pattern on each line.
pub struct Index(Vec<Vec<String>>);

impl Index {
    pub fn of(files: &[FileChange]) -> Self {
        let text = |hunk: &Hunk| {
            let mut text = hunk.lines.iter().map(code).collect::<Vec<_>>().join("\n");
            text.make_ascii_lowercase();
            text
        };
        Self(files.iter().map(|file| hunks(file).iter().map(text).collect()).collect())
    }
}

/// Bytes that the [`Index`] has wherever `text` matches: the longest run of ASCII in `text`.
fn needle(text: &str) -> String {
    let runs = text.split(|letter: char| !letter.is_ascii());
    runs.max_by_key(|run| run.len()).unwrap_or_default().to_ascii_lowercase()
}

fn find(text: &str, pattern: &Regex, loaded: &Loaded) -> Vec<DiffPosition> {
    let (needle, mut spots) = (needle(text), Vec::new());
    let (finder, is_proof) = (Finder::new(&needle), needle == text);
    let has_clue = |text: &str| finder.find(text.as_bytes()).is_some();
    for (file, (change, texts)) in loaded.review.files.iter().zip(&loaded.index.0).enumerate() {
        spots.extend(pattern.is_match(&change.path).then_some(DiffPosition { file, line: None }));
        for (hunk, text) in texts.iter().enumerate().filter(|(_, text)| has_clue(text)) {
            let lines = text.split('\n').zip(&hunks(change)[hunk].lines).enumerate();
            let found = lines.filter(|(_, (lower, line))| {
                has_clue(lower) && (is_proof || pattern.is_match(code(line)))
            });
            spots.extend(found.map(|(line, _)| DiffPosition { file, line: Some((hunk, line)) }));
        }
    }
    spots
}
