//! Shows more of the unchanged lines around a hunk.
//!
//! Hunks grow but never merge, so each keeps its index, and a drop takes what it took before.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::Loaded;
use super::outline::hunks;
use super::reader::Reader;
use crate::session::changes::{Content, Hunk, Line};
use crate::session::comment::Version;
use crate::tui::actions::Action;
use crate::tui::commands::report;
use crate::tui::jobs::{Jobs, Task};
use crate::tui::layer::Context;
use crate::tui::model::Tone;

/// How many lines one key adds above and below a hunk.
const STEP: usize = 10;

/// For some files, how many more lines each hunk shows on either side.
type Extra = HashMap<usize, Vec<usize>>;

#[derive(Default)]
pub struct Expansion {
    extra: Extra,
    task: Option<Task<Result<Loaded>>>,
}

impl Reader {
    /// Widens the hunk under the cursor, or from its title the whole file, or narrows the file
    /// again. `plain` are the changes as they were loaded.
    pub fn change_context(&mut self, action: Action, plain: &Arc<Loaded>, cx: &mut Context) {
        let Some(spot) = self.row().and_then(|row| self.document.spot(row)) else {
            return cx.model.say(Tone::Plain, "Move the cursor to a hunk first");
        };
        let (extra, count) =
            (&mut self.expansion.extra, hunks(&plain.review.files[spot.file]).len());
        if action == Action::LessContext {
            if extra.remove(&spot.file).is_none() {
                return cx.model.say(Tone::Plain, "This file shows no extra lines");
            }
        } else if count == 0 || !plain.outlines[spot.file].has_sides() {
            return cx.model.say(Tone::Plain, "This file has no more lines to show");
        } else {
            let lines = extra.entry(spot.file).or_insert_with(|| vec![0; count]);
            match spot.line {
                Some((hunk, _)) => lines[hunk] = lines[hunk].saturating_add(STEP),
                None => lines.fill(usize::MAX),
            }
            self.document.set_folded(spot.file, false);
        }
        let (plain, extra) = (plain.clone(), extra.clone());
        self.expansion.task = Some(cx.jobs.spawn(move |jobs| expanded(&plain, &extra, jobs)));
    }

    pub fn refresh_context(&mut self, cx: &mut Context) {
        match self.expansion.task.as_ref().and_then(Task::take) {
            Some(Ok(loaded)) if loaded.review.files == self.document.loaded.review.files => {
                cx.model.say(Tone::Plain, "There are no more lines to show here")
            }
            Some(Ok(loaded)) => self.replace_lines(Arc::new(loaded), &cx.jobs),
            Some(Err(error)) => {
                self.expansion = Expansion::default();
                report(&mut cx.model, Err(error));
            }
            None => {}
        }
    }
}

fn expanded(plain: &Loaded, extra: &Extra, jobs: &Jobs) -> Result<Loaded> {
    let mut review = plain.review.clone();
    for (file, extra) in extra {
        let bytes = plain.fetch_file(*file, Version::New, jobs)?;
        if let Content::Text(hunks) = &mut review.files[*file].content {
            widen(hunks, extra, &String::from_utf8_lossy(&bytes).lines().collect::<Vec<_>>());
        }
    }
    Ok(plain.with_context(review))
}

/// Adds up to `extra` of the new file's `lines` on either side of each hunk. None shows twice.
fn widen(hunks: &mut [Hunk], extra: &[usize], lines: &[&str]) {
    let spans: Vec<_> = hunks.iter().map(super::outline::new_lines).collect();
    let mut shown = 0;
    for (at, (hunk, extra)) in hunks.iter_mut().zip(extra).enumerate() {
        let (span, next) = (&spans[at], spans.get(at + 1).map_or(lines.len(), |it| it.start));
        let start = span.start.saturating_sub(*extra).max(shown);
        shown = span.end.saturating_add(*extra).min(next);
        let [above, below] =
            [start..span.start, span.end..shown].map(|range| lines.get(range).unwrap_or_default());
        // Once the heading's own line shows, the hunk no longer starts inside what it names.
        if above.iter().any(|line| line.starts_with(&hunk.heading)) {
            hunk.heading.clear();
        }
        let context = |line: &&str| Line::Context((*line).into());
        hunk.lines.splice(..0, above.iter().map(context));
        hunk.lines.extend(below.iter().map(context));
        hunk.old_start = hunk.old_start.saturating_sub(above.len() as u32);
        hunk.new_start -= above.len() as u32;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::outline::{code, new_lines};
    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_line_keeps_its_number_and_shows_once(
            steps in prop::collection::vec((1..30u32, 0..40usize), 1..6),
            tail in 0..30u32,
        ) {
            let (mut hunks, mut number) = (Vec::new(), 0);
            for (gap, _) in &steps {
                number += gap;
                let lines = vec![Line::Removed("old".into()), Line::Added(number.to_string())];
                hunks.push(Hunk { old_start: number, new_start: number, heading: "".into(), lines });
            }
            let text: Vec<_> = (1..=number + tail).map(|it| it.to_string()).collect();
            let lines: Vec<_> = text.iter().map(String::as_str).collect();
            let (before, extra) = (hunks.clone(), Vec::from_iter(steps.iter().map(|it| it.1)));
            widen(&mut hunks, &extra, &lines);
            let spans: Vec<_> = hunks.iter().map(new_lines).collect();
            prop_assert!(spans.is_sorted_by(|a, b| a.end <= b.start));
            for (hunk, span) in hunks.iter().zip(&spans) {
                let new: Vec<_> = hunk.lines.iter().map(code).filter(|it| *it != "old").collect();
                prop_assert_eq!(&new[..], &lines[span.clone()]);
                prop_assert_eq!(hunk.old_start, hunk.new_start);
            }
            let starts: Vec<_> = before.iter().map(|hunk| new_lines(hunk).start).collect();
            for (at, extra) in extra.into_iter().enumerate() {
                // A hunk grows no further than its neighbours.
                let first = starts[..at].last().copied().unwrap_or(0);
                let end = starts.get(at + 1).copied().unwrap_or(lines.len());
                let mut near = (first..end).filter(|line| line.abs_diff(starts[at]) <= extra);
                prop_assert!(near.all(|line| spans.iter().any(|span| span.contains(&line))));
            }
        }
    }
}
