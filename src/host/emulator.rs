//! The pane's screen: takes what the program prints, and answers what it asks of a terminal.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use alacritty_terminal::event::Event;
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::Line;
use alacritty_terminal::term::{ClipboardType, TermMode};
use alacritty_terminal::vte::ansi::{CursorShape, NamedColor, Processor, Rgb, Timeout};

use super::history::History;
use super::osc::{Piece, Scanner};
use super::scrolling::Scrolling;
use super::{colors, line};
use crate::protocol::host::PaneSize;
use crate::protocol::pane::{Cursor, Frame, Modes, Mouse, clipboard_sequence};

/// How long a synchronised update may stay open. Generous, since a busy machine must not tear one.
const SYNC_TIMEOUT: Duration = Duration::from_secs(1);

/// What output asked for, apart from changes to the screen.
#[derive(Default)]
pub struct Requests {
    pub replies: String,
    pub statuses: Vec<String>,
    pub bell: bool,
    /// The newest OSC 52 sequence.
    pub copy: Option<String>,
}

#[derive(Default)]
struct SyncDeadline(Option<Instant>);

impl Timeout for SyncDeadline {
    fn set_timeout(&mut self, _: Duration) {
        self.0 = Some(Instant::now() + SYNC_TIMEOUT);
    }

    fn clear_timeout(&mut self) {
        self.0 = None;
    }

    fn pending_timeout(&self) -> bool {
        self.0.is_some()
    }
}

pub struct Emulator {
    screen: Scrolling,
    parser: Processor<SyncDeadline>,
    scanner: Scanner,
    events: Receiver<Event>,
    /// The folder in which the colours of the user's terminal are saved.
    pub socket_dir: Option<PathBuf>,
    pub title: String,
    pub requests: Requests,
}

/// The nearest size that a pane can have.
pub fn clamp_size(size: PaneSize) -> PaneSize {
    PaneSize { columns: size.columns.clamp(2, 1000), rows: size.rows.clamp(1, 500) }
}

impl Emulator {
    pub fn new(size: PaneSize, history: History) -> Self {
        let (sender, events) = mpsc::channel();
        Self {
            screen: Scrolling::new(size, history, sender),
            parser: Processor::new(),
            scanner: Scanner::default(),
            events,
            socket_dir: None,
            title: String::new(),
            requests: Requests::default(),
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        let mut scanner = std::mem::take(&mut self.scanner);
        scanner.scan(bytes, |piece| match piece {
            Piece::Output(bytes) => {
                self.parser.advance(&mut self.screen, bytes);
                self.screen.write_run();
                self.collect_requests();
            }
            Piece::Status(body) if body == "?" => self.requests.replies += "\x1b]7501;?\x1b\\",
            Piece::Status(body) => self.requests.statuses.push(body),
        });
        self.scanner = scanner;
    }

    /// When to give up on the end of a synchronised update.
    pub fn sync_deadline(&self) -> Option<Instant> {
        self.parser.sync_timeout().0
    }

    pub fn end_sync(&mut self) {
        self.parser.stop_sync(&mut self.screen);
        self.screen.write_run();
        self.collect_requests();
    }

    fn collect_requests(&mut self) {
        for event in self.events.try_iter() {
            match event {
                Event::PtyWrite(reply) => self.requests.replies += &reply,
                Event::ColorRequest(index, reply) => {
                    let color = self.screen.term.colors()[index];
                    let color = color.or_else(|| colors::load(self.socket_dir.as_ref()?, index));
                    self.requests.replies += &reply(color.unwrap_or_else(|| default_color(index)));
                }
                Event::Title(title) => self.title = title,
                Event::ResetTitle => self.title.clear(),
                Event::Bell => self.requests.bell = true,
                Event::ClipboardStore(clipboard, text) => {
                    let target = if clipboard == ClipboardType::Clipboard { 'c' } else { 'p' };
                    self.requests.copy = Some(clipboard_sequence(target, &text));
                }
                _ => {}
            }
        }
    }

    pub fn history(&mut self) -> &mut History {
        &mut self.screen.history
    }

    pub fn size(&self) -> PaneSize {
        let term = &self.screen.term;
        PaneSize { columns: term.columns() as u16, rows: term.screen_lines() as u16 }
    }

    pub fn resize(&mut self, size: PaneSize) {
        self.screen.resize(size);
    }

    /// The whole screen.
    pub fn frame(&self) -> Frame {
        let size = self.size();
        let row = |number: u16| {
            let mut row = String::with_capacity(size.columns.into());
            line::encode(&self.screen.term.grid()[Line(number.into())][..], &mut row);
            (number, row)
        };
        let rows = (0..size.rows).map(row).collect();
        Frame { size, rows, cursor: self.cursor(), modes: self.modes(), ..Frame::default() }
    }

    pub fn text(&self) -> String {
        let term = &self.screen.term;
        let mut lines = String::with_capacity(term.screen_lines() * term.columns());
        for row in 0..term.screen_lines() {
            line::encode_unstyled(&term.grid()[Line(row as i32)][..], &mut lines);
            lines.push('\n');
        }
        line::plain(lines.lines())
    }

    fn cursor(&self) -> Option<Cursor> {
        let term = &self.screen.term;
        let (point, style) = (term.grid().cursor.point, term.cursor_style());
        let steady = u8::from(!style.blinking);
        let style = match style.shape {
            CursorShape::Block => 1 + steady,
            CursorShape::Underline => 3 + steady,
            CursorShape::Beam => 5 + steady,
            CursorShape::HollowBlock | CursorShape::Hidden => 0,
        };
        let cursor = Cursor { column: point.column.0 as u16, row: point.line.0 as u16, style };
        term.mode().contains(TermMode::SHOW_CURSOR).then_some(cursor)
    }

    pub fn modes(&self) -> Modes {
        let on = |mode| self.screen.term.mode().contains(mode);
        let mouse = [
            (TermMode::MOUSE_MOTION, Mouse::Motion),
            (TermMode::MOUSE_DRAG, Mouse::Drags),
            (TermMode::MOUSE_REPORT_CLICK, Mouse::Clicks),
        ];
        let kitty = [
            TermMode::DISAMBIGUATE_ESC_CODES,
            TermMode::REPORT_EVENT_TYPES,
            TermMode::REPORT_ALTERNATE_KEYS,
            TermMode::REPORT_ALL_KEYS_AS_ESC,
            TermMode::REPORT_ASSOCIATED_TEXT,
        ];
        Modes {
            application_cursor: on(TermMode::APP_CURSOR),
            bracketed_paste: on(TermMode::BRACKETED_PASTE),
            focus: on(TermMode::FOCUS_IN_OUT),
            alternate_screen: on(TermMode::ALT_SCREEN),
            alternate_scroll: on(TermMode::ALTERNATE_SCROLL),
            mouse: mouse
                .into_iter()
                .find(|(mode, _)| on(*mode))
                .map_or(Mouse::Off, |found| found.1),
            sgr_mouse: on(TermMode::SGR_MOUSE),
            kitty: (0..).zip(kitty).map(|(bit, mode)| u8::from(on(mode)) << bit).sum(),
        }
    }
}

/// xterm's palette, light on dark, for the colours that no client has reported.
fn default_color(index: usize) -> Rgb {
    let grey = |level: usize| [level; 3];
    let [r, g, b] = match index {
        8 => grey(0x7f),
        0..16 => [1, 2, 4].map(|bit| usize::from(index & bit != 0) * [0xcd, 0xff][index / 8]),
        16..232 => [36, 6, 1].map(|step| [0, 95, 135, 175, 215, 255][(index - 16) / step % 6]),
        232..256 => grey(8 + 10 * (index - 232)),
        _ if index == NamedColor::Background as usize => grey(0),
        _ => grey(0xe5),
    };
    Rgb { r: r as u8, g: g as u8, b: b as u8 }
}
