//! What a click does. Whatever draws a thing also says where it can be clicked.

use std::cell::RefCell;
use std::ops::Range;

use ratatui::layout::{Position, Rect};

use super::actions::Action;
use super::ui::Ui;

#[derive(Default)]
pub struct Targets(RefCell<Vec<(Rect, Action)>>);

impl Targets {
    pub fn add(&self, area: Rect, action: Action) {
        self.0.borrow_mut().push((area, action));
    }

    /// Each of the list's `items` takes `rows_each` rows of `area`, and a click picks it.
    pub fn add_list(&self, area: Rect, items: Range<usize>, rows_each: usize) {
        for (item, row) in items.zip(area.rows().step_by(rows_each)) {
            let place = Rect { height: rows_each as u16, ..row }.intersection(area);
            self.add(place, Action::Pick(item));
        }
    }

    /// A click on the item that is picked already does `action`.
    pub fn on_second_click(&self, item: usize, action: Action) {
        let mut targets = self.0.borrow_mut();
        let picked = targets.iter_mut().filter(|(_, old)| *old == Action::Pick(item));
        picked.for_each(|(_, old)| *old = action);
    }

    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }

    /// The action of a click at this position. Of targets that overlap, the one drawn last wins.
    pub fn at(&self, position: Position) -> Option<Action> {
        self.0.borrow().iter().rfind(|(area, _)| area.contains(position)).map(|it| it.1)
    }
}

impl Ui<'_> {
    /// Makes the hints clickable, after a [`Self::hint_line`] of `width` was drawn in `row`.
    pub fn hints_are_at(&self, mut row: Rect, width: usize) {
        for (action, hint) in self.fitting_hints(width) {
            let columns = (hint.width() as u16).min(row.width);
            self.targets.add(Rect { width: columns.saturating_sub(1), ..row }, action);
            (row.x, row.width) = (row.x + columns, row.width - columns);
        }
    }
}
