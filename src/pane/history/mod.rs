//! History mode: the user scrolls, searches and selects in a text that new output does not move.

mod draw;
mod query;
mod text;

use std::ops::RangeInclusive;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Size;
use regex::Regex;

use query::Query;
use text::Place;
pub use text::Text;

pub const WHEEL_LINES: isize = 3;
/// What terminals can be expected to take in one clipboard sequence.
const LARGEST_COPY: usize = 512 << 10;
const LONGEST_QUERY: usize = 256;

#[derive(Default)]
pub struct Outcome {
    pub copy: Option<String>,
    pub leave: bool,
}

pub struct History {
    text: Text,
    /// The size of the pane without the hint bar.
    size: Size,
    /// The first row shown, and its value when the mode began.
    top: usize,
    home: usize,
    cursor: Place,
    selection: Option<Selection>,
    /// Where the mouse button went down.
    pressed: Option<Place>,
    query: Query,
    pattern: Option<Regex>,
    /// While a query is typed: the cursor and `top` from before.
    search_origin: Option<(Place, usize)>,
    notice: Option<String>,
    /// Opened by the mouse and with no key used since, so the mouse also ends it.
    opened_by_mouse: bool,
}

#[derive(Clone, Copy)]
struct Selection {
    anchor: Place,
    whole_lines: bool,
}

impl History {
    /// `home` is the row at the top of the pane, whose size is `size`.
    pub fn new(text: Text, home: usize, size: Size, opened_by_mouse: bool) -> Self {
        let mut history = Self {
            cursor: Place { row: text.last_row(), column: 0 },
            text,
            size,
            top: home,
            home,
            selection: None,
            pressed: None,
            query: Query::default(),
            pattern: None,
            search_origin: None,
            notice: None,
            opened_by_mouse,
        };
        history.fit(size);
        // Under the mouse, nothing may move to make room for the hint bar.
        if opened_by_mouse {
            history.scroll(0)
        } else {
            history.go_to(history.cursor)
        }
        history
    }

    pub fn notify(&mut self, notice: String) {
        self.notice = Some(notice);
    }

    pub fn input(&mut self, event: &Event) -> Outcome {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                (self.opened_by_mouse, self.notice) = (false, None);
                match self.search_origin {
                    Some(_) => self.search_key(*key),
                    None => return self.key(*key),
                }
            }
            Event::Paste(text) if self.search_origin.is_some() => {
                let printable = text.chars().filter(|c| !c.is_control());
                self.query.insert(&printable.take(LONGEST_QUERY).collect::<String>());
                self.search();
            }
            Event::Mouse(mouse) => return self.mouse(*mouse),
            _ => {}
        }
        Outcome::default()
    }

    fn key(&mut self, key: KeyEvent) -> Outcome {
        use KeyCode::{Char, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Up};
        let page = self.size.height as isize;
        let Place { row, column } = self.cursor;
        let along =
            |column: Option<u16>| column.map_or(self.cursor, |column| Place { row, column });
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (Esc, _) if self.selection.is_some() => self.selection = None,
            (Esc, _) | (Char('q'), false) | (Char('c'), true) => {
                return Outcome { copy: None, leave: true };
            }
            (Enter | Char('y'), false) => return self.copy(true),
            (Up | Char('k'), false) => self.go_to(Place { row: row.saturating_sub(1), column }),
            (Down | Char('j'), false) => self.go_to(Place { row: row + 1, column }),
            (Left | Char('h'), false) => {
                self.go_to(along(self.text.columns(row).filter(|at| *at < column).last()));
            }
            (Right | Char('l'), false) => {
                let next = self.text.columns(row).find(|at| *at > column);
                self.go_to(along(next));
            }
            (Char('0'), false) => self.go_to(along(Some(0))),
            (Char('$'), false) => self.go_to(along(self.text.columns(row).last())),
            (PageUp | Char('b'), _) => self.page(-page),
            (PageDown | Char('f' | ' '), _) => self.page(page),
            (Char('u'), _) => self.page(-page / 2),
            (Char('d'), _) => self.page(page / 2),
            (Home | Char('g'), _) => self.go_to(Place::default()),
            (End | Char('G'), _) => self.go_to(Place { row: usize::MAX, column: 0 }),
            (Char(c @ ('v' | 'V')), false) => {
                let begun = Selection { anchor: self.cursor, whole_lines: c == 'V' };
                self.selection = self.selection.xor(Some(begun));
            }
            (Char('/' | '?'), false) => {
                self.search_origin = Some((self.cursor, self.top));
                (self.query, self.pattern) = Default::default();
            }
            (Char(c @ ('n' | 'N')), false) => self.find(self.cursor, c == 'n'),
            _ => {}
        }
        Outcome::default()
    }

    fn search_key(&mut self, key: KeyEvent) {
        match (key.code, key.modifiers) {
            (KeyCode::Enter, _) => self.search_origin = None,
            (KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL) => {
                self.query = Query::default();
                self.search();
                self.search_origin = None;
            }
            (KeyCode::Up | KeyCode::Down, _) => self.find(self.cursor, key.code == KeyCode::Up),
            _ => {
                if self.query.key(key) {
                    self.search();
                }
            }
        }
    }

    /// Searches upwards for the query, since the search begins at the newest output.
    fn search(&mut self) {
        (self.cursor, self.top) = self.search_origin.unwrap_or((self.cursor, self.top));
        let query = self.query.text();
        self.pattern = crate::text::search_pattern(query).ok().filter(|_| !query.is_empty());
        self.find(Place { column: u16::MAX, ..self.cursor }, true);
    }

    fn find(&mut self, from: Place, upwards: bool) {
        let Some(pattern) = &self.pattern else { return };
        let Some(found) = self.text.find(pattern, from, upwards) else {
            return self.notify("no match".into());
        };
        if !(self.top..self.top + self.height()).contains(&found.row) {
            self.top = found.row.saturating_sub(self.height() / 2).min(self.lowest_top());
        }
        self.go_to(found);
    }

    fn mouse(&mut self, mouse: MouseEvent) -> Outcome {
        let row = (self.top + usize::from(mouse.row)).min(self.text.last_row());
        let place = Place { row, column: mouse.column };
        match mouse.kind {
            MouseEventKind::ScrollUp => self.scroll(-WHEEL_LINES),
            MouseEventKind::ScrollDown => {
                self.scroll(WHEEL_LINES);
                let is_back = self.top >= self.home && self.pressed.is_none();
                return Outcome { copy: None, leave: self.opened_by_mouse && is_back };
            }
            MouseEventKind::Down(MouseButton::Left) => {
                (self.cursor, self.pressed) = (place, Some(place));
                (self.selection, self.notice) = (None, None);
            }
            MouseEventKind::Drag(MouseButton::Left) => {
                let anchor = *self.pressed.get_or_insert(place);
                self.selection = Some(Selection { anchor, whole_lines: false });
                // Dragging to the first row or onto the hint bar scrolls.
                if mouse.row == 0 && place.row < anchor.row {
                    self.scroll(-1);
                }
                self.go_to(place);
            }
            MouseEventKind::Up(_) if self.pressed.take().and(self.selection).is_some() => {
                return self.copy(self.opened_by_mouse && self.top >= self.home);
            }
            _ => {}
        }
        Outcome::default()
    }

    /// Copies the selection, or else the line at the cursor.
    fn copy(&mut self, leave: bool) -> Outcome {
        let line = Selection { anchor: self.cursor, whole_lines: true };
        let text = self.text.copy(self.range(self.selection.unwrap_or(line)));
        if text.len() > LARGEST_COPY {
            self.notify(format!("not copied: select at most {} KiB", LARGEST_COPY >> 10));
        } else if text.trim().is_empty() {
            self.notify("nothing to copy here".into());
        } else {
            self.notify(format!("copied {}", crate::text::count(text.lines().count(), "line")));
            return Outcome { copy: Some(text), leave };
        }
        Outcome { copy: None, leave: leave && self.opened_by_mouse }
    }

    fn range(&self, Selection { anchor, whole_lines }: Selection) -> RangeInclusive<Place> {
        let (first, last) = (anchor.min(self.cursor), anchor.max(self.cursor));
        if !whole_lines {
            return first..=last;
        }
        let (start, end) = (self.text.line_at(first.row).start, self.text.line_at(last.row).end);
        Place { row: start, column: 0 }..=Place { row: end - 1, column: u16::MAX }
    }

    fn fit(&mut self, pane: Size) {
        self.size = Size::new(pane.width.max(1), pane.height.saturating_sub(1).max(1));
    }

    fn height(&self) -> usize {
        self.size.height.into()
    }

    fn lowest_top(&self) -> usize {
        self.home.max((self.text.last_row() + 1).saturating_sub(self.height()))
    }

    /// Moves the view; the cursor follows only to stay in it.
    fn scroll(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows).min(self.lowest_top());
        let row = self.cursor.row.clamp(self.top, self.top + self.height() - 1);
        self.cursor.row = row.min(self.text.last_row());
    }

    fn page(&mut self, rows: isize) {
        let target = Place { row: self.cursor.row.saturating_add_signed(rows), ..self.cursor };
        self.scroll(rows);
        self.go_to(target);
    }

    /// Moves the cursor; the view follows only to show it.
    fn go_to(&mut self, place: Place) {
        let row = place.row.min(self.text.last_row());
        self.cursor = Place { row, ..place };
        self.top = self.top.clamp((row + 1).saturating_sub(self.height()), row);
    }
}
