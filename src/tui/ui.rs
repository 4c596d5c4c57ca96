//! What drawing needs besides a frame, and the pieces that every screen shares.

use std::cell::Cell;
use std::time::Duration;

use jiff::Timestamp;
use ratatui::Frame;
use ratatui::layout::{Constraint, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Clear, Scrollbar, ScrollbarOrientation, ScrollbarState};

use super::actions::{Action, Binding};
use super::keymap::key_for;
use super::lines::{cut, plain};
use super::live::LivePane;
use super::model::Model;
use super::mouse::Targets;
use super::theme::Theme;
use crate::glyph::{self, CURSOR, DOT, FILLED, THUMB, WAITING};
use crate::lock::status::{LockStatus, LockUser};
use crate::session::view::SessionView;

/// From this width on, the hint for the palette stays like the one for help.
const WIDE: usize = 120;

pub struct Ui<'a> {
    pub model: &'a Model,
    /// The models of all open repositories, in the order of the list.
    pub models: Vec<&'a Model>,
    pub theme: &'a Theme,
    pub pane: &'a LivePane,
    /// What the top layer offers now.
    pub hints: Vec<&'static Binding>,
    pub targets: &'a Targets,
    /// The keyboard is in the pane.
    pub typing: bool,
    pub now: Timestamp,
    /// How long until the first clock that was drawn shows something else.
    pub next_tick: Cell<Option<Duration>>,
}

impl Ui<'_> {
    /// The time since then as a clock shows it, such as `0:41` or `1:04:07`.
    pub fn stopwatch(&self, since: Timestamp) -> String {
        match self.elapsed(since, 1) {
            s @ ..3600 => format!("{}:{:02}", s / 60, s % 60),
            s => crate::text::duration(Duration::from_secs(s)),
        }
    }

    /// The time since then in one unit, such as `now`, `9m`, `3h` or `2d`.
    pub fn age(&self, since: Timestamp) -> String {
        let seconds = self.now.duration_since(since).as_secs();
        // Only for the redraw that it asks for.
        self.elapsed(since, crate::text::age_unit(seconds).0);
        crate::text::age(seconds)
    }

    /// Whole units of `seconds` since then. Asks for a redraw when there is one more.
    fn elapsed(&self, since: Timestamp, seconds: u64) -> u64 {
        let elapsed = Duration::try_from(self.now.duration_since(since)).unwrap_or_default();
        let units = elapsed.as_secs() / seconds;
        let wait = Duration::from_secs((units + 1) * seconds) - elapsed;
        self.next_tick.set(Some(self.next_tick.get().map_or(wait, |other| other.min(wait))));
        units
    }

    /// A session's glyph, word and style.
    pub fn status(&self, session: &SessionView) -> (char, &'static str, Style) {
        self.status_in(self.model, session)
    }

    pub fn status_in(&self, model: &Model, session: &SessionView) -> (char, &'static str, Style) {
        if model.is_online() {
            (session.glyph(), session.word(), self.theme.of_session(session))
        } else {
            ('?', "unknown", self.theme.muted)
        }
    }

    /// The glyph and the time of a holder or waiter. `remark` marks a holder that is overdue.
    pub fn lock_user(
        &self,
        lock: &LockStatus,
        user: &LockUser,
        remark: &str,
    ) -> (Span<'static>, Span<'static>) {
        let time = self.stopwatch(user.since);
        if lock.is_overdue(user, self.now) {
            let style = self.theme.attention;
            (plain("! ", style), plain(format!("{remark} {time}"), style))
        } else if lock.holders.contains(user) {
            (plain(format!("{FILLED} "), self.theme.busy), self.muted(time))
        } else {
            (self.muted(format!("{WAITING} ")), self.muted(time))
        }
    }

    pub fn muted(&self, text: impl AsRef<str>) -> Span<'static> {
        plain(text, self.theme.muted)
    }

    pub fn strong(&self, text: impl AsRef<str>) -> Span<'static> {
        plain(text, self.theme.strong)
    }

    pub fn text(&self, text: impl AsRef<str>) -> Span<'static> {
        plain(text, Style::new())
    }

    /// An action's key and what pressing it does.
    pub fn offer(&self, action: Action, outcome: &str) -> Line<'static> {
        let key = plain(key_for(action), self.theme.key);
        Line::from(vec![key, self.text(" "), self.text(outcome)])
    }

    pub fn dotted(&self, parts: impl IntoIterator<Item = Span<'static>>) -> Line<'static> {
        parts.into_iter().flat_map(|part| [self.muted(format!(" {DOT} ")), part]).skip(1).collect()
    }

    /// As many hints as fit. The last, which is the way out or to help, is always there.
    pub fn fitting_hints(&self, width: usize) -> Vec<(Action, Line<'static>)> {
        let hint = |binding: &&Binding| {
            let word = self.muted(format!(" {}  ", binding.hint));
            (binding.action, Line::from(vec![plain(binding.first_key(), self.theme.key), word]))
        };
        let mut hints: Vec<_> = self.hints.iter().map(hint).collect();
        // `^T` for `Ctrl+T`, if that makes room for all.
        let mut short = hints.clone();
        for key in short.iter_mut().filter_map(|hint| hint.1.spans.first_mut()) {
            key.content = key.content.replace("Ctrl+", "^").into();
        }
        let fits = |hints: &[(Action, Line)]| {
            hints.iter().map(|it| it.1.width()).sum::<usize>() <= width + 2
        };
        if !fits(&hints) && fits(&short) {
            hints = short;
        }
        while hints.len() > 1 && !fits(&hints) {
            let keeps_palette = width >= WIDE && hints[hints.len() - 2].0 == Action::Palette;
            hints.remove(hints.len().saturating_sub(2 + usize::from(keeps_palette)));
        }
        hints
    }

    pub fn hint_line(&self, width: usize) -> Line<'static> {
        let mut line: Line = self.fitting_hints(width).into_iter().flat_map(|it| it.1).collect();
        if let Some(last) = line.spans.last_mut() {
            last.content = last.content.trim_end().to_owned().into();
        }
        line
    }

    pub fn clear(&self, frame: &mut Frame, area: Rect) {
        frame.render_widget(Clear, area);
        frame.buffer_mut().set_style(area, self.theme.text);
    }

    /// Draws a box and returns its inside.
    pub fn panel(&self, frame: &mut Frame, area: Rect, title: Line, border: Style) -> Rect {
        self.clear(frame, area);
        let block = Block::bordered().border_set(glyph::borders()).border_style(border);
        frame.render_widget(block, area);
        self.inset(frame, Rect { height: area.height.min(1), ..area }, title);
        area.inner(Margin::new(1, 1))
    }

    /// Sets `line` into the last row of `area`, which is a border.
    pub fn inset(&self, frame: &mut Frame, area: Rect, line: Line) {
        let Some(row) = area.inner(Margin::new(1, 0)).rows().next_back() else { return };
        let line = cut(line, usize::from(row.width).saturating_sub(2));
        if line.width() > 0 {
            let place = Rect { width: line.width() as u16 + 2, ..row }.intersection(row);
            self.clear(frame, place);
            frame.render_widget(line, padded(place));
        }
    }

    /// [`Self::inset`] at the right end, if it leaves `taken` columns to the left.
    pub fn inset_right(&self, frame: &mut Frame, area: Rect, line: Line, taken: usize) {
        let width = line.width() as u16 + 4;
        if usize::from(width) + taken <= usize::from(area.width) {
            self.inset(frame, Rect { x: area.right() - width, width, ..area }, line);
        }
    }

    /// Sets a line into the screen's lowest border, unless a toast is there.
    pub fn footer(&self, frame: &mut Frame, area: Rect, line: Line) {
        if self.model.toast.is_none() {
            self.inset(frame, area, line);
        }
    }

    /// Draws a dialog with room for `size` (columns, rows) if the screen allows, and returns that room.
    pub fn dialog(&self, frame: &mut Frame, area: Rect, title: Line, size: (u16, usize)) -> Rect {
        let rows = size.1.min(area.height.into()) as u16;
        let width = dialog_width(area, size.0) as u16 + 4;
        let place = area.centered(Constraint::Length(width), Constraint::Length(rows + 2));
        // A gap keeps its border apart from those behind it.
        let gap = place.outer(Margin::new(1, 0)).intersection(area);
        self.clear(frame, gap);
        let inside = self.panel(frame, place, title, self.theme.accent);
        let room = usize::from(width).saturating_sub(4);
        self.inset(frame, place, self.hint_line(room));
        self.hints_are_at(padded(padded(place)).rows().next_back().unwrap_or_default(), room);
        padded(inside)
    }

    /// Draws a thumb on the border to the right of `inside`, if there is more than it shows.
    pub fn scrollbar(&self, frame: &mut Frame, inside: Rect, top: usize, length: usize) {
        let rows = usize::from(inside.height);
        let length = length.max(top + rows);
        let track = Rect { x: inside.right(), width: 1, ..inside }.intersection(frame.area());
        if length <= rows || track.is_empty() {
            return;
        }
        let bar = Scrollbar::new(ScrollbarOrientation::VerticalRight)
            .begin_symbol(None)
            .end_symbol(None)
            .track_symbol(None)
            .thumb_symbol(THUMB.text())
            .thumb_style(self.theme.accent);
        let state = ScrollbarState::new(length - rows + 1).viewport_content_length(rows);
        frame.render_stateful_widget(bar, track, &mut state.position(top));
    }

    /// [`Self::scrollbar`] for what [`Self::dialog`] returned.
    pub fn dialog_scrollbar(&self, frame: &mut Frame, inside: Rect, top: usize, length: usize) {
        self.scrollbar(frame, Rect { width: inside.width + 1, ..inside }, top, length);
    }

    /// The mark at the start of a row in a list.
    pub fn cursor(&self, is_here: bool) -> Span<'static> {
        plain(if is_here { CURSOR.text() } else { " " }, self.theme.accent)
    }
}

/// The columns that [`Ui::dialog`] gives when asked for `wanted`.
pub fn dialog_width(area: Rect, wanted: u16) -> usize {
    wanted.min(area.width.saturating_sub(6)).into()
}

/// `area` without its first and last column.
pub fn padded(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// `area` without its last column.
pub fn padded_right(area: Rect) -> Rect {
    Rect { width: area.width.saturating_sub(1), ..area }
}
