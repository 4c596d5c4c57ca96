//! History and the screen as one still text, in which places are found and copied.

use std::ops::{Range, RangeInclusive};

use regex::{Regex, RegexBuilder};

use crate::host::line;
use crate::pane::picture::glyphs;

/// A line that wraps over more rows is searched in parts, so that drawing it stays cheap.
const MOST_JOINED_ROWS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub row: usize,
    pub column: u16,
}

/// Rows as [`line`] writes them. There is at least one.
pub struct Text(Vec<String>);

/// Finds `query` as it is written; without a capital letter, in either case.
pub fn pattern(query: &str) -> Option<Regex> {
    let mut builder = RegexBuilder::new(&regex::escape(query));
    builder.case_insensitive(!query.chars().any(char::is_uppercase));
    builder.build().ok().filter(|_| !query.is_empty())
}

impl Text {
    pub fn new(mut rows: Vec<String>) -> Self {
        let used = rows.iter().rposition(|row| !row.is_empty()).unwrap_or(0) + 1;
        rows.resize(used, String::new());
        Self(rows)
    }

    pub fn last_row(&self) -> usize {
        self.0.len() - 1
    }

    pub fn row(&self, number: usize) -> &str {
        self.0.get(number).map_or("", String::as_str)
    }

    /// The column at which each character of a row starts.
    pub fn columns(&self, row: usize) -> impl Iterator<Item = u16> {
        glyphs(self.row(row)).map(|glyph| glyph.columns.start)
    }

    /// The rows of the wrapped line that `row` is part of.
    pub fn line_at(&self, row: usize) -> Range<usize> {
        let floor = row - row % MOST_JOINED_ROWS;
        let ceiling = (floor + MOST_JOINED_ROWS).min(self.0.len());
        let ends_line = |row: &usize| !line::wraps(self.row(*row));
        let start = (floor..row).rev().find(ends_line).map_or(floor, |before| before + 1);
        start..(row..ceiling).find(ends_line).map_or(ceiling, |last| last + 1)
    }

    /// Every match on the lines that `rows` touch, in order.
    pub fn matches(&self, pattern: &Regex, rows: Range<usize>) -> Vec<RangeInclusive<Place>> {
        let (mut found, mut plain, mut next) = (Vec::new(), String::new(), rows.start);
        while next < rows.end.min(self.0.len()) {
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
        let count = self.0.len();
        let (mut row, mut searched) = (from.row, 0);
        while searched <= count {
            let rows = self.line_at(row);
            let starts = self.matches(pattern, rows.clone()).into_iter().map(|it| *it.start());
            let mut starts =
                starts.filter(|at| searched > 0 || (*at != from && (*at < from) == upwards));
            if let Some(found) = if upwards { starts.next_back() } else { starts.next() } {
                return Some(found);
            }
            searched += rows.len();
            row = if upwards { rows.start + count - 1 } else { rows.end } % count;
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
