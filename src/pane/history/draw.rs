//! Draws history with its matches, selection and hint bar.

use std::ops::RangeInclusive;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::{History, Place};
use crate::glyph::{self, UP_DOWN};
use crate::pane::screen::draw_line;

const MATCH: Style = Style::reset().fg(Color::Black).bg(Color::Yellow);
const CURRENT_MATCH: Style = Style::reset().fg(Color::Black).bg(Color::LightCyan).underlined();
const INVERSE: Style = Style::reset().reversed();

impl History {
    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        let Some(bar) = area.rows().next_back().filter(|_| !area.is_empty()) else { return };
        self.fit(area.as_size());
        for (row, number) in area.rows().zip(self.top..) {
            draw_line(self.text.row(number), row, buffer);
        }
        let shown = self.top..self.top + self.height();
        let (current, other) = match glyph::is_colourless() {
            true => (INVERSE.bold().underlined(), INVERSE),
            false => (CURRENT_MATCH, MATCH),
        };
        for found in self.pattern.iter().flat_map(|it| self.text.matches(it, shown.clone())) {
            let style = if *found.start() == self.cursor { current } else { other };
            self.paint(found, style, area, buffer);
        }
        if let Some(selection) = self.selection {
            self.paint(self.range(selection), INVERSE, area, buffer);
        }
        self.draw_bar(bar, buffer);
    }

    /// Relative to the pane.
    pub fn cursor(&self) -> Option<Position> {
        let (column, row) = match self.search_origin {
            Some(_) => (self.query.cursor_column() + 2, self.height()),
            None if self.opened_by_mouse => return None,
            None => (self.cursor.column.into(), self.cursor.row.checked_sub(self.top)?),
        };
        let column = column.min(usize::from(self.size.width) - 1);
        (row <= self.height()).then_some(Position::new(column as u16, row as u16))
    }

    fn paint(&self, range: RangeInclusive<Place>, style: Style, area: Rect, buffer: &mut Buffer) {
        let (first, last) = range.into_inner();
        for row in first.row.max(self.top)..(last.row + 1).min(self.top + self.height()) {
            let start = if row == first.row { first.column } else { 0 };
            let end = if row == last.row { last.column } else { u16::MAX };
            for column in start..=end.min(area.width - 1) {
                buffer[(area.x + column, area.y + (row - self.top) as u16)].set_style(style);
            }
        }
    }

    fn draw_bar(&self, bar: Rect, buffer: &mut Buffer) {
        let mut hints: String = match (self.search_origin, self.selection, &self.pattern) {
            (Some(_), ..) => {
                format!("/{}   {UP_DOWN} match  enter keep  esc cancel", self.query.text())
            }
            (_, Some(_), _) => "y copy  esc unselect  q leave".into(),
            (_, _, Some(_)) => "q leave  n older  N newer  / search  v select  y copy".into(),
            _ => "q leave  / search  v select  y copy line  g top".into(),
        };
        // A hint is shown whole or not at all. A search keeps what was typed.
        while self.search_origin.is_none()
            && hints.len() >= usize::from(bar.width)
            && let Some(end) = hints.rfind("  ")
        {
            hints.truncate(end);
        }
        let place = format!("history {}/{}", self.cursor.row + 1, self.text.last_row() + 1);
        let status = format!("  {} ", self.notice.as_ref().unwrap_or(&place));
        draw_line("", bar, buffer);
        buffer.set_style(bar, INVERSE);
        let (hints, status) = (Line::from(format!(" {hints}")), Line::from(status));
        let has_room = hints.width() + status.width() <= usize::from(bar.width);
        hints.render(bar, buffer);
        if has_room || self.notice.is_some() {
            status.right_aligned().render(bar, buffer);
        }
    }
}
