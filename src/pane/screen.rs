//! What a viewer shows: the screen, and how a row of it is drawn.

use std::ops::Range;

use crossterm::cursor::SetCursorStyle;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::{Color, Modifier, Style};
use unicode_width::UnicodeWidthChar;

use crate::glyph::CUT;
use crate::host::line;
use crate::protocol::pane::{Cursor, Frame, Modes};

const MOST_PATCHED_ROWS: usize = 8;

#[derive(Default)]
pub struct Screen {
    pub rows: Vec<String>,
    size: Size,
    cursor: Option<Cursor>,
    pub modes: Modes,
    /// The size in which it was last drawn, and the rows at the top that did not fit.
    area: Option<Rect>,
    pub hidden_rows: u16,
    /// The rows and the cursor as they were last drawn.
    drawn: (Vec<String>, Option<Cursor>),
}

/// The few rows that changed since a pane was drawn.
pub struct Patch {
    /// Each as it was drawn and as it is now.
    pub rows: Vec<[Buffer; 2]>,
    /// Where to put the terminal's cursor. `None` if it has not moved, or is hidden.
    pub cursor: Option<Position>,
}

impl Screen {
    pub fn apply(&mut self, frame: Frame) {
        self.rows.resize(frame.size.rows.into(), String::new());
        for (number, content) in frame.rows {
            if let Some(row) = self.rows.get_mut(usize::from(number)) {
                *row = content;
            }
        }
        self.size = Size::new(frame.size.columns, frame.size.rows);
        self.cursor = frame.cursor;
        self.modes = frame.modes;
    }

    pub fn shown_size(&self) -> Size {
        self.area.map_or(self.size, Rect::as_size)
    }

    pub fn cursor(&self) -> Option<(Position, SetCursorStyle)> {
        let cursor = self.cursor?;
        let position = Position::new(cursor.column, cursor.row.checked_sub(self.hidden_rows)?);
        let style = match cursor.style {
            1 => SetCursorStyle::BlinkingBlock,
            2 => SetCursorStyle::SteadyBlock,
            3 => SetCursorStyle::BlinkingUnderScore,
            4 => SetCursorStyle::SteadyUnderScore,
            5 => SetCursorStyle::BlinkingBar,
            6 => SetCursorStyle::SteadyBar,
            _ => SetCursorStyle::DefaultUserShape,
        };
        let fits = |area: Rect| position.x < area.width && position.y < area.height;
        self.area.is_none_or(fits).then_some((position, style))
    }

    /// The changed rows, which then count as drawn. `None` if too much has changed for a patch.
    pub fn take_patch(&mut self) -> Option<Patch> {
        let area = self.area.filter(|area| area.as_size() == self.size && self.hidden_rows == 0)?;
        let (drawn, drawn_cursor) = &self.drawn;
        let pairs = drawn.iter().zip(&self.rows).zip(area.rows());
        let changed: Vec<_> = pairs.filter(|((old, new), _)| old != new).collect();
        let style = |cursor: Option<Cursor>| cursor.map(|cursor| cursor.style);
        if drawn.len() != self.rows.len()
            || changed.len() > MOST_PATCHED_ROWS
            || style(*drawn_cursor) != style(self.cursor)
        {
            return None;
        }
        let render = |content: &str, row| {
            let mut buffer = Buffer::empty(row);
            draw_line(content, row, &mut buffer);
            buffer
        };
        let rows = changed.iter().map(|((old, new), row)| [render(old, *row), render(new, *row)]);
        let cursor = self.cursor.filter(|_| !changed.is_empty() || *drawn_cursor != self.cursor);
        let cursor = cursor.map(|at| Position::new(area.x + at.column, area.y + at.row));
        let patch = Patch { rows: rows.collect(), cursor };
        self.note_drawn();
        Some(patch)
    }

    fn note_drawn(&mut self) {
        self.drawn.0.clone_from(&self.rows);
        self.drawn.1 = self.cursor;
    }

    /// Rules out patches until the next draw, because something else covers the pane.
    pub fn forget_drawn(&mut self) {
        self.drawn.0.clear();
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        self.note_drawn();
        // A screen that is too tall loses its top, since the newest output is at the bottom.
        let last_used = self.rows.iter().rposition(|row| !row.is_empty()).unwrap_or(0) as u16;
        let last = last_used.max(self.cursor.map_or(0, |cursor| cursor.row));
        self.hidden_rows = last.saturating_add(1).saturating_sub(area.height);
        self.area = Some(area);
        for (row, number) in area.rows().zip(usize::from(self.hidden_rows)..) {
            let content = self.rows.get(number).map_or("", String::as_str);
            draw_line(content, row, buffer);
            if row.width < self.size.width {
                mark_if_cut(content, row, buffer);
            }
        }
    }
}

/// A character with its combining marks.
pub struct Glyph<'a> {
    pub text: &'a str,
    pub columns: Range<u16>,
    pen: line::Pen,
}

/// Measures characters one by one, as the emulator did, so that each keeps its column.
pub fn glyphs(content: &str) -> impl Iterator<Item = Glyph<'_>> {
    let pieces = line::runs(content).flat_map(|(pen, mut rest)| {
        std::iter::from_fn(move || {
            let mut characters = rest.char_indices();
            let width = characters.next()?.1.width().unwrap_or(0).min(2) as u16;
            let next = characters.find(|(_, c)| c.width() != Some(0));
            let text;
            (text, rest) = rest.split_at(next.map_or(rest.len(), |(at, _)| at));
            Some((text, width, pen))
        })
    });
    pieces.filter(|(_, width, _)| *width > 0).scan(0_u16, |column, (text, width, pen)| {
        let start = std::mem::replace(column, column.checked_add(width)?);
        Some(Glyph { text, columns: start..*column, pen })
    })
}

pub fn draw_line(content: &str, row: Rect, buffer: &mut Buffer) {
    row.positions().for_each(|position| buffer[position].reset());
    let mut last = (line::Pen::default(), Style::new());
    for glyph in glyphs(content).take_while(|glyph| glyph.columns.end <= row.width) {
        if glyph.pen != last.0 {
            last = (glyph.pen, style(glyph.pen));
        }
        buffer[(row.x + glyph.columns.start, row.y)].set_symbol(glyph.text).set_style(last.1);
    }
}

fn mark_if_cut(content: &str, row: Rect, buffer: &mut Buffer) {
    let is_cut = glyphs(content).any(|glyph| glyph.columns.end > row.width && glyph.text != " ");
    if let Some(last) = row.positions().last().filter(|_| is_cut) {
        buffer[last].set_symbol(CUT.text());
    }
}

fn style(pen: line::Pen) -> Style {
    let modifiers = [
        (line::BOLD, Modifier::BOLD),
        (line::DIM, Modifier::DIM),
        (line::ITALIC, Modifier::ITALIC),
        (line::UNDERLINE, Modifier::UNDERLINED),
        (line::INVERSE, Modifier::REVERSED),
        (line::HIDDEN, Modifier::HIDDEN),
        (line::STRIKEOUT, Modifier::CROSSED_OUT),
    ];
    let set = modifiers.into_iter().filter(|(bit, _)| pen.attributes & bit != 0);
    Style::new()
        .fg(color(pen.foreground))
        .bg(color(pen.background))
        .underline_color(color(pen.underline))
        .add_modifier(set.map(|(_, modifier)| modifier).collect())
}

fn color(value: u32) -> Color {
    match value {
        line::RGB.. => Color::from_u32(value),
        line::INDEXED.. => Color::Indexed(value as u8),
        _ => Color::Reset,
    }
}
