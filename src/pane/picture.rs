//! What a viewer shows: the screen, or a place in its history.

use std::path::Path;

use crossterm::cursor::SetCursorStyle;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Modifier, Style};
use unicode_width::UnicodeWidthChar;

use crate::host::{history, line};
use crate::protocol::pane::{Cursor, Frame, Modes};

#[derive(Default)]
pub struct Picture {
    rows: Vec<String>,
    cursor: Option<Cursor>,
    pub modes: Modes,
    scrolled: Option<Scrolled>,
    /// The size in which it was last drawn, and the rows at the top that did not fit.
    area: Option<Rect>,
    pub hidden_rows: u16,
}

/// History and the screen as they were when scrolling began, so that new output moves nothing.
struct Scrolled {
    lines: Vec<String>,
    /// The first line shown, and the value at which it is the live screen again.
    top: usize,
    bottom: usize,
}

impl Picture {
    pub fn apply(&mut self, frame: Frame) {
        self.rows.resize(frame.size.rows.into(), String::new());
        for (number, content) in frame.rows {
            if let Some(row) = self.rows.get_mut(usize::from(number)) {
                *row = content;
            }
        }
        self.cursor = frame.cursor;
        self.modes = frame.modes;
    }

    pub fn is_scrolled(&self) -> bool {
        self.scrolled.is_some()
    }

    /// Back to the live screen. False if it was there already.
    pub fn stop_scrolling(&mut self) -> bool {
        self.scrolled.take().is_some()
    }

    /// Up for negative `lines`.
    pub fn scroll(&mut self, lines: isize, history_dir: &Path) {
        if self.scrolled.is_none() && lines < 0 {
            let earlier = history::read_lines(history_dir).unwrap_or_default();
            let mut lines: Vec<String> = earlier.lines().map(String::from).collect();
            let bottom = lines.len() + usize::from(self.hidden_rows);
            lines.extend_from_slice(&self.rows);
            self.scrolled = Some(Scrolled { lines, top: bottom, bottom });
        }
        self.scrolled.take_if(|scrolled| {
            scrolled.top = scrolled.top.saturating_add_signed(lines);
            scrolled.top >= scrolled.bottom
        });
    }

    pub fn cursor(&self) -> Option<(Position, SetCursorStyle)> {
        let cursor = self.cursor.filter(|_| !self.is_scrolled())?;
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
        let area = area.intersection(buffer.area);
        // A screen that is too tall loses its top, since the news is at the bottom.
        let last_used = self.rows.iter().rposition(|row| !row.is_empty()).unwrap_or(0) as u16;
        let last = last_used.max(self.cursor.map_or(0, |cursor| cursor.row));
        self.hidden_rows = last.saturating_add(1).saturating_sub(area.height);
        self.area = Some(area);
        let (lines, top) = match &self.scrolled {
            Some(scrolled) => (&scrolled.lines, scrolled.top),
            None => (&self.rows, self.hidden_rows.into()),
        };
        for (row, number) in area.rows().zip(top..) {
            draw_line(lines.get(number).map_or("", String::as_str), row, buffer);
        }
        if let Some(scrolled) = self.scrolled.as_ref().filter(|_| !area.is_empty()) {
            let label = format!(" ↑ {} of {} ", scrolled.bottom - scrolled.top, scrolled.bottom);
            let x = area.right().saturating_sub(label.chars().count() as u16).max(area.x);
            let style = Style::reset().add_modifier(Modifier::REVERSED);
            buffer.set_stringn(x, area.y, label, area.width.into(), style);
        }
    }
}

/// Measures characters one by one, as the emulator did, so that each keeps its column.
fn draw_line(content: &str, row: Rect, buffer: &mut Buffer) {
    row.positions().for_each(|position| buffer[position].reset());
    let mut x = row.x;
    for (pen, text) in line::runs(content) {
        let style = style(pen);
        let mut characters = text.char_indices().peekable();
        while let Some((start, c)) = characters.next() {
            while characters.next_if(|(_, mark)| mark.width() == Some(0)).is_some() {}
            let end = characters.peek().map_or(text.len(), |(next, _)| *next);
            let Some(width @ 1..) = c.width() else { continue };
            let width = width.min(2) as u16;
            if row.right() - x < width {
                return;
            }
            buffer[(x, row.y)].set_symbol(&text[start..end]).set_style(style);
            x += width;
        }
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
