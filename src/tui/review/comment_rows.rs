//! Comments as rows among those of the diff.

use std::collections::HashMap;

use ratatui::style::Style;
use ratatui::text::Line;

use super::Loaded;
use super::outline::{Row, Side, code, hunks};
use crate::glyph::{BAR, BOTTOM_CORNER, PENCIL, TOP_CORNER};
use crate::session::changes::FileChange;
use crate::session::comment::{Comment, Quote, Version};
use crate::tui::lines::{first_rows, plain, wrap};
use crate::tui::ui::Ui;

const INDENT: usize = 8;
const WIDEST: usize = 92;
const QUOTED_ROWS: usize = 3;

#[derive(Default)]
pub struct CommentRows {
    pub comments: Vec<Comment>,
    pub width: usize,
    /// All rows of the files that have comments.
    pub rows: HashMap<usize, Vec<Row>>,
    /// What each [`Row::Comment`] shows: a comment's position, and one part of it.
    parts: Vec<(usize, Part)>,
}

enum Part {
    Heading { is_detached: bool },
    Code(Line<'static>),
    Text { line: Line<'static>, is_last: bool },
}

/// A row's hunk, and its line on one side.
pub fn side_of(row: Row, side: Version) -> Option<(usize, Side)> {
    let Row::Code { hunk, old, new } = row else { return None };
    Some((hunk, if side == Version::Old { old } else { new }?))
}

fn last_row(quote: &Quote, file: &FileChange, rows: &[Row]) -> Option<usize> {
    rows.iter().position(|row| {
        side_of(*row, quote.side).is_some_and(|(hunk, line)| {
            line.number == quote.last()
                && quote.ends_with(code(&hunks(file)[hunk].lines[line.index]))
        })
    })
}

impl CommentRows {
    /// A comment whose lines the diff does not show goes under its file's title, with its quote.
    pub fn new(comments: Vec<Comment>, width: usize, loaded: &Loaded, split: bool) -> Self {
        let (mut parts, mut rows) = (Vec::new(), HashMap::<usize, Vec<Row>>::new());
        let room = width.saturating_sub(INDENT + 2).min(WIDEST);
        // Comments are inserted last first, since each goes directly under its line.
        for (at, comment) in comments.iter().enumerate().rev() {
            let Some(file) = loaded.file_at(&comment.path) else { continue };
            let rows = rows.entry(file).or_insert_with(|| loaded.outlines[file].rows(split).into());
            let current = comment.lines.as_ref().filter(|_| !comment.outdated);
            let under = current.and_then(|it| last_row(it, &loaded.review.files[file], rows));
            let detached = comment.lines.as_ref().filter(|_| under.is_none());
            let quoted = detached.iter().flat_map(|quote| &quote.code);
            let quoted = quoted.map(|line| plain(line, Style::new()).into()).collect();
            let text = wrap(&comment.text, room, Style::new());
            let (start, height) = (parts.len(), text.len());
            parts.push((at, Part::Heading { is_detached: detached.is_some() }));
            parts
                .extend(first_rows(quoted, QUOTED_ROWS).into_iter().map(|it| (at, Part::Code(it))));
            let part = |(line, number)| (at, Part::Text { line, is_last: number == height });
            parts.extend(text.into_iter().zip(1..).map(part));
            let place = under.unwrap_or(0) + 1;
            rows.splice(place..place, (start..parts.len()).map(Row::Comment));
        }
        Self { comments, width, rows, parts }
    }

    pub fn comment(&self, row: Row) -> Option<&Comment> {
        let Row::Comment(part) = row else { return None };
        Some(&self.comments[self.parts[part].0])
    }

    pub fn line(&self, part: usize, ui: &Ui) -> Line<'static> {
        let (at, part) = &self.parts[part];
        let comment = &self.comments[*at];
        let (edge, content) = match part {
            Part::Heading { is_detached } => {
                let lines = comment.lines.as_ref().map_or("whole file".into(), ToString::to_string);
                let state = match comment.outdated {
                    true => Some(plain("outdated", ui.theme.attention)),
                    false => is_detached.then(|| ui.muted("outside this diff")),
                };
                let heading = [plain(format!("{PENCIL} you"), ui.theme.accent), ui.muted(lines)];
                (TOP_CORNER.char(), ui.dotted(heading.into_iter().chain(state)))
            }
            Part::Code(line) => (BAR.char(), ui.muted(format!("> {line}")).into()),
            Part::Text { line, is_last } => {
                (if *is_last { BOTTOM_CORNER.char() } else { BAR.char() }, line.clone())
            }
        };
        let mut line = Line::from(plain(format!("{:INDENT$}{edge} ", ""), ui.theme.accent));
        line.extend(content);
        line
    }
}
