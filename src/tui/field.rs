//! A place to type, and fuzzy search for what was typed.

use crossterm::event::{Event, MouseEventKind};
use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use super::ui::Ui;
use crate::text;

pub struct Field {
    area: TextArea<'static>,
    is_one_line: bool,
}

impl Field {
    pub fn line(text: &str, placeholder: &str) -> Self {
        Self::new(text, placeholder, true)
    }

    pub fn paragraph(text: &str, placeholder: &str) -> Self {
        let mut field = Self::new(text, placeholder, false);
        field.area.set_wrap_mode(WrapMode::WordOrGlyph);
        field
    }

    fn new(text: &str, placeholder: &str, is_one_line: bool) -> Self {
        let mut field = Self { area: TextArea::default(), is_one_line };
        field.area.set_cursor_line_style(Style::new());
        field.area.set_placeholder_text(placeholder);
        field.insert(text);
        field
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn is_blank(&self) -> bool {
        self.area.lines().iter().all(|line| line.trim().is_empty())
    }

    pub fn insert(&mut self, text: &str) {
        // Terminals paste line ends as carriage returns.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let text = if self.is_one_line { text.replace('\n', " ") } else { text };
        self.area.insert_str(text::printable(&text));
    }

    pub fn input(&mut self, event: Event) {
        match event {
            Event::Paste(text) => self.insert(&text),
            // The widget binds Ctrl+U to undo, but in shells and agents it deletes the line.
            Event::Key(key) if crokey::key!(ctrl - u) == key.into() => {
                self.area.delete_line_by_head();
            }
            Event::Key(key) => _ = self.area.input(key),
            Event::Mouse(mouse) if !self.is_one_line => match mouse.kind {
                MouseEventKind::ScrollDown => self.area.move_cursor(CursorMove::Down),
                MouseEventKind::ScrollUp => self.area.move_cursor(CursorMove::Up),
                _ => {}
            },
            _ => {}
        }
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        self.area.set_placeholder_style(ui.theme.muted);
        if !area.is_empty() {
            frame.render_widget(&self.area, area);
        }
    }

    /// Draws it on the first row of `area` after `sign`, and returns the rows below.
    pub fn draw_after(&mut self, sign: &str, frame: &mut Frame, area: Rect, ui: &Ui) -> Rect {
        use ratatui::layout::{Constraint::*, Layout};
        let [row, below] = area.layout(&Layout::vertical([Length(1), Fill(1)]));
        let [start, rest] = row.layout(&Layout::horizontal([Length(2), Fill(1)]));
        frame.render_widget(super::lines::plain(sign, ui.theme.key), start);
        self.draw(frame, rest, ui);
        below
    }

    /// The positions of the `choices` that match the text, best first.
    pub fn rank(&self, choices: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<usize> {
        let pattern = Pattern::parse(&self.text(), CaseMatching::Ignore, Normalization::Smart);
        let (mut matcher, mut buffer) = (Matcher::new(Config::DEFAULT), Vec::new());
        let mut score =
            |choice: &str| pattern.score(Utf32Str::new(choice, &mut buffer), &mut matcher);
        let scored = choices.into_iter().enumerate();
        let mut scored: Vec<_> =
            scored.filter_map(|(at, text)| Some((score(text.as_ref())?, at))).collect();
        scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        scored.into_iter().map(|(_, at)| at).collect()
    }
}
