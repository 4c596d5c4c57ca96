//! History and the screen as one still text, in which places are found and copied.

use std::ops::{Range, RangeInclusive};

use regex::Regex;

use crate::host::line;
use crate::pane::screen::glyphs;

/// A line that wraps over more rows is searched in parts, so that drawing it stays cheap.
const MOST_JOINED_ROWS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub row: usize,
    pub column: u16,
}

pub struct Text {
    /// The rows in the format of [`line`]. There is at least one.
    rows: Vec<String>,
    /// The plain text of each [`MOST_JOINED_ROWS`] rows, so that a search passes most at once.
    blocks: Vec<String>,
}

impl Text {
    /// Indexes `rows` for searching, which is slow for a long history.
    pub fn new(mut rows: Vec<String>) -> Self {
        let used = rows.iter().rposition(|row| !row.is_empty()).unwrap_or(0) + 1;
        rows.resize(used, String::new());
        let plain = |rows: &[String]| -> String {
            rows.iter().flat_map(|row| line::runs(row)).map(|(_, text)| text).collect()
        };
        Self { blocks: rows.chunks(MOST_JOINED_ROWS).map(plain).collect(), rows }
    }

    pub fn last_row(&self) -> usize {
        self.rows.len() - 1
    }

    pub fn row(&self, number: usize) -> &str {
        self.rows.get(number).map_or("", String::as_str)
    }

    /// The column at which each character of a row starts.
    pub fn columns(&self, row: usize) -> impl Iterator<Item = u16> {
        glyphs(self.row(row)).map(|glyph| glyph.columns.start)
    }

    /// The rows of the wrapped line that `row` is part of.
    pub fn line_at(&self, row: usize) -> Range<usize> {
        let floor = row - row % MOST_JOINED_ROWS;
        let ceiling = (floor + MOST_JOINED_ROWS).min(self.rows.len());
        let ends_line = |row: &usize| !line::wraps(self.row(*row));
        let start = (floor..row).rev().find(ends_line).map_or(floor, |before| before + 1);
        start..(row..ceiling).find(ends_line).map_or(ceiling, |last| last + 1)
    }

    /// Every match on the lines that `rows` touch, in order.
    pub fn matches(&self, pattern: &Regex, rows: Range<usize>) -> Vec<RangeInclusive<Place>> {
        let (mut found, mut plain, mut next) = (Vec::new(), String::new(), rows.start);
        while next < rows.end.min(self.rows.len()) {
            let rows = self.line_at(next);
            next = rows.end;
            plain.clear();
            plain.extend(rows.clone().flat_map(|row| line::runs(self.row(row))).map(|run| run.1));
            if !pattern.is_match(&plain) {
                continue;
            }
            plain.clear();
            let mut starts = Vec::new();
            for row in rows {
                for glyph in glyphs(self.row(row)) {
                    starts.push((plain.len(), Place { row, column: glyph.columns.start }));
                    plain.push_str(glyph.text);
                }
            }
            let place = |byte| starts[starts.partition_point(|start| start.0 <= byte) - 1].1;
            found.extend(
                pattern.find_iter(&plain).map(|it| place(it.start())..=place(it.end() - 1)),
            );
        }
        found
    }

    /// The nearest match before or after `from`, going round at the ends.
    pub fn find(&self, pattern: &Regex, from: Place, upwards: bool) -> Option<Place> {
        let count = self.rows.len();
        let after = |rows: Range<usize>| match upwards {
            true => (rows.start + count - 1) % count,
            false => rows.end % count,
        };
        let (mut row, mut searched) = (from.row, 0);
        let mut block_with_match = None;
        while searched <= count {
            let block = row / MOST_JOINED_ROWS;
            if block_with_match != Some(block) && !pattern.is_match(&self.blocks[block]) {
                let rows = block * MOST_JOINED_ROWS..count.min((block + 1) * MOST_JOINED_ROWS);
                searched += rows.len();
                row = after(rows);
                continue;
            }
            block_with_match = Some(block);
            let rows = self.line_at(row);
            let starts = self.matches(pattern, rows.clone()).into_iter().map(|it| *it.start());
            let mut starts =
                starts.filter(|at| searched > 0 || (*at != from && (*at < from) == upwards));
            if let Some(found) = if upwards { starts.next_back() } else { starts.next() } {
                return Some(found);
            }
            searched += rows.len();
            row = after(rows);
        }
        None
    }

    /// Plain text, with wrapped lines joined.
    pub fn copy(&self, range: RangeInclusive<Place>) -> String {
        let mut text = String::new();
        for row in range.start().row..=range.end().row {
            let chosen = glyphs(self.row(row)).filter(|glyph| {
                glyph.columns.clone().any(|column| range.contains(&Place { row, column }))
            });
            text.extend(chosen.map(|glyph| glyph.text));
            if !line::wraps(self.row(row)) {
                text.truncate(text.trim_end_matches(' ').len());
                text.extend((row < range.end().row).then_some('\n'));
            }
        }
        text
    }
}
