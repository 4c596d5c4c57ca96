//! Moving through more rows than fit: a page of text, or a list with a cursor.

use std::ops::Range;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::lines;
use super::ui::Ui;
use crate::glyph::DOWNWARD;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Down,
    Up,
    PageDown,
    PageUp,
    First,
    Last,
}

impl Motion {
    /// Where a position within `0..=last` ends up.
    pub fn apply(self, at: usize, page: usize, last: usize) -> usize {
        match self {
            Self::Down => at + 1,
            Self::Up => at.saturating_sub(1),
            Self::PageDown => at + page.max(1),
            Self::PageUp => at.saturating_sub(page.max(1)),
            Self::First => 0,
            Self::Last => last,
        }
        .min(last)
    }
}

/// The first visible row of a list: as near `top` as shows the cursor and wastes no room.
pub fn scrolled_to(cursor: usize, top: usize, rows: usize, length: usize) -> usize {
    let rows = rows.max(1);
    top.min(length.saturating_sub(rows)).clamp((cursor + 1).saturating_sub(rows), cursor)
}

/// A dialog of rows that are only read.
#[derive(Default)]
pub struct Page {
    top: usize,
    height: usize,
    last_top: usize,
}

impl Page {
    pub fn go(&mut self, motion: Motion) {
        self.top = motion.apply(self.top, self.height, self.last_top);
    }

    /// Draws the dialog `width` columns wide, and returns the `spare` rows that it has below `rows`.
    pub fn draw(
        &mut self,
        frame: &mut Frame,
        area: Rect,
        mut title: Vec<Span<'static>>,
        (width, spare): (u16, usize),
        rows: Vec<Line>,
        ui: &Ui,
    ) -> Rect {
        self.height = rows.len().min(usize::from(area.height).saturating_sub(spare + 2));
        self.last_top = rows.len() - self.height;
        self.top = self.top.min(self.last_top);
        if let below @ 1.. = self.last_top - self.top {
            title.push(ui.muted(format!("{DOWNWARD} {below} more")));
        }
        let inside = ui.dialog(frame, area, ui.dotted(title), (width, self.height + spare));
        let text = Rect { height: inside.height.min(self.height as u16), ..inside };
        ui.dialog_scrollbar(frame, text, self.top, rows.len());
        lines::draw(frame, text, rows.into_iter().skip(self.top));
        Rect { y: text.bottom(), height: inside.height - text.height, ..inside }
    }
}

/// The chosen item of a list, which is kept in view.
#[derive(Default)]
pub struct Cursor {
    pub at: usize,
    pub top: usize,
    page: usize,
}

impl Cursor {
    pub fn go(&mut self, motion: Motion, length: usize) {
        self.at = motion.apply(self.at, self.page, length.saturating_sub(1));
    }

    pub fn pick(&mut self, item: usize, length: usize) {
        self.at = item.min(length.saturating_sub(1));
    }

    /// The items that `area` shows, with `rows_each` rows each. A click on one picks it.
    pub fn show(&mut self, area: Rect, length: usize, rows_each: usize, ui: &Ui) -> Range<usize> {
        self.page = usize::from(area.height) / rows_each;
        self.top = scrolled_to(self.at, self.top, self.page, length);
        let shown = self.top..length.min(self.top + usize::from(area.height).div_ceil(rows_each));
        ui.targets.add_list(area, shown.clone(), rows_each);
        shown
    }
}
