//! What a viewer shows: the screen, and how a row of it is drawn.

use std::ops::Range;

use crossterm::cursor::SetCursorStyle;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::{Color, Modifier, Style};
use unicode_width::UnicodeWidthChar;

use crate::host::line;
use crate::protocol::pane::{Cursor, Frame, Modes};

#[derive(Default)]
pub struct Picture {
    pub rows: Vec<String>,
    size: Size,
    cursor: Option<Cursor>,
    pub modes: Modes,
    /// The size in which it was last drawn, and the rows at the top that did not fit.
    area: Option<Rect>,
    pub hidden_rows: u16,
}

impl Picture {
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

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        // A screen that is too tall loses its top, since the news is at the bottom.
        let last_used = self.rows.iter().rposition(|row| !row.is_empty()).unwrap_or(0) as u16;
        let last = last_used.max(self.cursor.map_or(0, |cursor| cursor.row));
        self.hidden_rows = last.saturating_add(1).saturating_sub(area.height);
        self.area = Some(area);
        for (row, number) in area.rows().zip(usize::from(self.hidden_rows)..) {
            draw_line(self.rows.get(number).map_or("", String::as_str), row, buffer);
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
