//! The terminal, with each row written to disk just before it scrolls away.
//!
//! The emulator's own history is off: it takes 24 bytes a cell, a thousand rows at a time.

use std::sync::mpsc::Sender;

use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::{Column, Line};
use alacritty_terminal::term::cell::{Cell, Flags, LineLength};
use alacritty_terminal::term::test::TermSize;
use alacritty_terminal::term::{Config, Term, TermMode};
use alacritty_terminal::vte::ansi::{
    Attr, CharsetIndex, ClearMode, CursorShape, CursorStyle, Handler, KeyboardModes,
    KeyboardModesApplyBehavior, LineClearMode, Mode, PrivateMode, Rgb, StandardCharset,
    TabulationClearMode,
};
use unicode_width::UnicodeWidthChar;

use super::history::History;
use super::line;
use crate::protocol::host::PaneSize;

const MOST_COMBINING_MARKS: usize = 16;
const LONGEST_RUN: usize = 4096;
const LONGEST_TITLE: usize = 1024;
/// The emulator panics when its stack of keyboard modes passes 4096.
const MOST_KEYBOARD_PUSHES: u16 = 2048;

pub struct Listener(Sender<Event>);

impl EventListener for Listener {
    fn send_event(&self, event: Event) {
        let _ = self.0.send(event);
    }
}

pub struct Scrolling {
    pub term: Term<Listener>,
    pub history: History,
    /// The scroll region, which the emulator keeps to itself.
    region: std::ops::Range<usize>,
    keyboard_pushes: u16,
    /// Printable ASCII that is not on the screen yet. Every other action calls `write_run` first.
    run: Vec<u8>,
}

impl Scrolling {
    pub fn new(size: PaneSize, history: History, events: Sender<Event>) -> Self {
        let config = Config {
            scrolling_history: 0,
            kitty_keyboard: true,
            // No program can ask for this shape, so it stands for the user's own.
            default_cursor_style: CursorStyle { shape: CursorShape::HollowBlock, blinking: false },
            ..Config::default()
        };
        let rows = size.rows.into();
        let term = Term::new(config, &TermSize::new(size.columns.into(), rows), Listener(events));
        Self { term, history, region: 0..rows, keyboard_pushes: 0, run: Vec::new() }
    }

    pub fn resize(&mut self, size: PaneSize) {
        let (columns, rows) = (size.columns.into(), size.rows.into());
        // Only the active screen can be reached, and it is the main one that has a history.
        let alternate = self.is_alternate().then(|| self.term.grid().clone());
        if alternate.is_some() {
            self.term.swap_alt();
        }
        let rows_from_cursor = self.term.screen_lines() - self.cursor_row();
        self.keep(0..(self.cursor_row() + 1).saturating_sub(rows) as i32);
        self.term.resize(TermSize::new(self.term.columns(), rows));
        // History has rows of both widths, and each can return only to a screen of its own.
        self.recall(rows_from_cursor);
        self.term.grid_mut().update_history(usize::from(u16::MAX));
        self.term.resize(TermSize::new(columns, rows));
        self.keep(-(self.term.history_size() as i32)..0);
        self.term.grid_mut().update_history(0);
        self.term.grid_mut().truncate();
        self.recall(rows_from_cursor);
        if let Some(mut grid) = alternate {
            self.term.swap_alt();
            grid.resize(false, rows, columns);
            *self.term.grid_mut() = grid;
        }
        self.region = 0..rows;
    }

    /// Brings rows back from history until the cursor is as near the bottom as it was.
    fn recall(&mut self, rows_from_cursor: usize) {
        let (columns, rows) = (self.term.columns(), self.term.screen_lines());
        let gained = (rows - self.cursor_row()).saturating_sub(rows_from_cursor);
        let room = gained.min(rows - self.used_rows());
        if room == 0 {
            return;
        }
        let recalled = self.history.recall(room, |line| line::decode(line, columns));
        let (count, grid) = (recalled.len(), self.term.grid_mut());
        grid.scroll_down(&(Line(0)..Line(rows as i32)), count);
        for (row, cells) in (0..).zip(recalled.iter().rev()) {
            grid[Line(row)][..].clone_from_slice(cells);
        }
        grid.cursor.point.line += count;
        grid.saved_cursor.point.line =
            grid.bottommost_line().min(grid.saved_cursor.point.line + count);
    }

    fn used_rows(&self) -> usize {
        let is_used = |row: usize| self.term.grid()[Line(row as i32)].line_length() > Column(0);
        (0..self.term.screen_lines()).rposition(is_used).map_or(0, |last| last + 1)
    }

    fn is_alternate(&self) -> bool {
        self.term.mode().contains(TermMode::ALT_SCREEN)
    }

    fn cursor_row(&self) -> usize {
        self.term.grid().cursor.point.line.0 as usize
    }

    fn keep(&mut self, rows: std::ops::Range<i32>) {
        if !self.is_alternate() {
            rows.for_each(|row| self.history.add(&self.term.grid()[Line(row)][..]));
        }
    }

    fn keep_screen(&mut self) {
        self.keep(0..self.used_rows() as i32);
        if !self.is_alternate() {
            self.history.seal();
        }
    }

    fn before_new_line(&mut self) {
        if self.region.start == 0 && self.cursor_row() + 1 == self.region.end {
            self.keep(0..1);
        }
    }

    fn before_wrap(&mut self) {
        if self.term.mode().contains(TermMode::LINE_WRAP) {
            self.term.grid_mut().cursor_cell().flags.insert(Flags::WRAPLINE);
            self.before_new_line();
        }
    }

    #[inline]
    pub fn write_run(&mut self) {
        if !self.run.is_empty() {
            let mut run = std::mem::take(&mut self.run);
            self.write_ascii(&run);
            run.clear();
            self.run = run;
        }
    }

    fn write_ascii(&mut self, mut text: &[u8]) {
        while let [first, rest @ ..] = &text[self.write_plainly(text)..] {
            self.write_one(char::from(*first));
            text = rest;
        }
    }

    /// Writes as much of `text` as needs none of the emulator's care, several times as fast as the
    /// emulator would, and says how much that was. The last column is left to it, for the wrap.
    fn write_plainly(&mut self, text: &[u8]) -> usize {
        use CharsetIndex::{G0, G1, G2, G3};
        let cursor = &self.term.grid().cursor;
        let is_plain = [G0, G1, G2, G3].map(|it| cursor.charsets[it])
            == [StandardCharset::Ascii; 4]
            && cursor.template.extra.is_none()
            && !cursor.input_needs_wrap
            && !self.term.mode().contains(TermMode::INSERT);
        if !is_plain {
            return 0;
        }
        let (point, Cell { fg, bg, flags, .. }) = (cursor.point, &cursor.template);
        let (fg, bg, flags) = (*fg, *bg, *flags);
        let end = self.term.last_column().min(point.column + text.len());
        let grid = self.term.grid_mut();
        let mut count = 0;
        for (cell, byte) in grid[point.line][point.column..end].iter_mut().zip(text) {
            if cell.flags.intersects(Flags::WIDE_CHAR | Flags::WIDE_CHAR_SPACER)
                || cell.extra.is_some()
            {
                break;
            }
            (cell.c, cell.fg, cell.bg, cell.flags) = (char::from(*byte), fg, bg, flags);
            count += 1;
        }
        grid.cursor.point.column += count;
        count
    }

    #[inline(never)]
    fn write_one(&mut self, c: char) {
        let cursor = &self.term.grid().cursor;
        let (point, needs_wrap) = (cursor.point, cursor.input_needs_wrap);
        match c.width() {
            None => return,
            Some(0) => {
                let row = &self.term.grid()[point.line];
                let near = &row[Column(point.column.saturating_sub(2))..point.column + 1];
                let mut marks = near.iter().filter_map(|cell| cell.zerowidth());
                if marks.any(|marks| marks.len() >= MOST_COMBINING_MARKS) {
                    return;
                }
            }
            Some(1) if !needs_wrap => {}
            Some(_) if needs_wrap => self.before_wrap(),
            Some(_) if point.column == self.term.last_column() => {
                self.term.grid_mut().cursor_cell().flags.insert(Flags::LEADING_WIDE_CHAR_SPACER);
                self.before_wrap();
            }
            Some(_) => {}
        }
        self.term.input(c);
    }
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $kind:ty),*);)*) => {
        $(#[inline] fn $name(&mut self, $($argument: $kind),*) {
            self.write_run();
            Handler::$name(&mut self.term, $($argument),*)
        })*
    };
}

impl Handler for Scrolling {
    #[inline]
    fn input(&mut self, c: char) {
        if matches!(c, ' '..='~') && self.run.len() < LONGEST_RUN {
            self.run.push(c as u8);
        } else {
            self.write_run();
            self.write_one(c);
        }
    }

    fn put_tab(&mut self, count: u16) {
        self.write_run();
        if self.term.grid().cursor.input_needs_wrap {
            self.before_wrap();
        }
        self.term.put_tab(count);
    }

    fn linefeed(&mut self) {
        self.write_run();
        self.before_new_line();
        self.term.linefeed();
    }

    fn newline(&mut self) {
        self.write_run();
        self.before_new_line();
        self.term.newline();
    }

    fn scroll_up(&mut self, count: usize) {
        self.write_run();
        if self.region.start == 0 {
            self.keep(0..count.min(self.region.end) as i32);
        }
        self.term.scroll_up(count);
    }

    fn clear_screen(&mut self, mode: ClearMode) {
        self.write_run();
        if matches!(mode, ClearMode::All) {
            self.keep_screen();
        }
        self.term.clear_screen(mode);
    }

    fn reset_state(&mut self) {
        self.write_run();
        self.keep_screen();
        self.region = 0..self.term.screen_lines();
        self.term.reset_state();
    }

    fn set_scrolling_region(&mut self, top: usize, bottom: Option<usize>) {
        self.write_run();
        let rows = self.term.screen_lines();
        let end = bottom.unwrap_or(rows);
        if top < end {
            self.region = top.saturating_sub(1).min(rows)..end.min(rows);
        }
        self.term.set_scrolling_region(top, bottom);
    }

    fn push_keyboard_mode(&mut self, mode: KeyboardModes) {
        self.write_run();
        if self.keyboard_pushes < MOST_KEYBOARD_PUSHES {
            self.keyboard_pushes += 1;
        } else {
            self.term.pop_keyboard_modes(1);
        }
        self.term.push_keyboard_mode(mode);
    }

    fn set_title(&mut self, title: Option<String>) {
        self.write_run();
        self.term.set_title(title.map(|title| title.chars().take(LONGEST_TITLE).collect()));
    }

    forward! {
        set_cursor_style(a: Option<CursorStyle>); set_cursor_shape(a: CursorShape);
        goto(a: i32, b: usize); goto_line(a: i32); goto_col(a: usize); insert_blank(a: usize);
        move_up(a: usize); move_down(a: usize); identify_terminal(a: Option<char>);
        device_status(a: usize); move_forward(a: usize); move_backward(a: usize);
        move_down_and_cr(a: usize); move_up_and_cr(a: usize); backspace(); carriage_return();
        bell(); substitute(); set_horizontal_tabstop(); scroll_down(a: usize);
        insert_blank_lines(a: usize); delete_lines(a: usize); erase_chars(a: usize);
        delete_chars(a: usize); move_backward_tabs(a: u16); move_forward_tabs(a: u16);
        save_cursor_position(); restore_cursor_position(); clear_line(a: LineClearMode);
        clear_tabs(a: TabulationClearMode); set_tabs(a: u16); reverse_index();
        terminal_attribute(a: Attr); set_mode(a: Mode); unset_mode(a: Mode); report_mode(a: Mode);
        set_private_mode(a: PrivateMode); unset_private_mode(a: PrivateMode);
        report_private_mode(a: PrivateMode); set_keypad_application_mode();
        unset_keypad_application_mode(); set_active_charset(a: CharsetIndex);
        configure_charset(a: CharsetIndex, b: StandardCharset); set_color(a: usize, b: Rgb);
        dynamic_color_sequence(a: String, b: usize, c: &str); reset_color(a: usize);
        clipboard_store(a: u8, b: &[u8]); decaln(); push_title(); pop_title();
        text_area_size_chars(); report_keyboard_mode(); pop_keyboard_modes(a: u16);
        set_keyboard_mode(a: KeyboardModes, b: KeyboardModesApplyBehavior);
    }
}
