//! Several live panes at once. Programs keep their size, and a tile shows their newest rows.

use std::ops::Range;

use crossterm::event::{Event, MouseButton, MouseEventKind};
use ratatui::Frame;
use ratatui::layout::Constraint::Fill;
use ratatui::layout::{Layout, Position, Rect};
use ratatui::text::Line;

use super::label::Labels;
use super::{Typing, session, welcome};
use crate::tui::actions::Action;
use crate::tui::layer::{Context, Flow, Layer, Shape};
use crate::tui::model::Model;
use crate::tui::scope::Scope;
use crate::tui::scroll::Motion;
use crate::tui::ui::{Ui, padded};

/// The smallest tile that can be read, with its border.
const LEAST_WIDTH: usize = 40;
const LEAST_HEIGHT: usize = 10;
/// Past two columns, tiles are at least this wide.
const GOOD_WIDTH: usize = 60;

#[derive(Default)]
pub struct Grid {
    area: Rect,
}

/// The page of the list that has the selected session.
struct Page {
    columns: usize,
    rows: usize,
    shown: Range<usize>,
}

impl Page {
    fn of(area: Rect, model: &Model) -> Self {
        let (width, height) = (usize::from(area.width), usize::from(area.height));
        let most_columns = (width / GOOD_WIDTH).max((width / LEAST_WIDTH).clamp(1, 2));
        let most_rows = (height / LEAST_HEIGHT).max(1);
        let listed = model.listed().len();
        let count = listed.clamp(1, most_columns * most_rows);
        // The best tile holds the largest share of an 80x24 screen in its tighter direction.
        let (columns, rows) = (1..=most_columns)
            .map(|columns| (columns, count.div_ceil(columns)))
            .filter(|(_, rows)| *rows <= most_rows)
            .max_by_key(|(columns, rows)| (width / columns * 24).min(height / rows * 80))
            .unwrap_or((1, 1));
        let first = model.row() / count * count;
        Self { columns, rows, shown: first..listed.min(first + count) }
    }

    /// The area of each tile, with its session's position in the list.
    fn tiles(&self, area: Rect) -> Vec<(usize, Rect)> {
        let rows = area.layout_vec(&Layout::vertical(vec![Fill(1); self.rows]));
        let across = Layout::horizontal(vec![Fill(1); self.columns]);
        self.shown.clone().zip(rows.iter().flat_map(|row| row.layout_vec(&across))).collect()
    }
}

impl Layer for Grid {
    fn shape(&self) -> Shape {
        Shape::Screen
    }

    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Grid, Scope::Sessions, Scope::Moving, Scope::Screen]
    }

    fn panes(&self, area: Rect, model: &Model) -> Vec<u64> {
        model.listed()[Page::of(area, model).shown].iter().map(|session| session.id).collect()
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        let Page { columns, rows, .. } = Page::of(self.area, &cx.model);
        let (motion, step) = match action {
            Action::Grid => return Some(Flow::Close),
            Action::Left => (Motion::Up, 1),
            Action::Right => (Motion::Down, 1),
            Action::Move(Motion::Up) if cx.model.row() < columns => return Some(Flow::Stay),
            Action::Move(Motion::Up) => (Motion::PageUp, columns),
            Action::Move(Motion::Down) => (Motion::PageDown, columns),
            Action::Move(motion) => (motion, columns * rows),
            _ => return None,
        };
        let last = cx.model.listed().len().saturating_sub(1);
        cx.model.select_row(motion.apply(cx.model.row(), step, last));
        Some(Flow::Stay)
    }

    fn input(&mut self, event: Event, cx: &mut Context) -> Flow {
        let Event::Mouse(mouse) = event else { return Flow::Stay };
        let tiles = Page::of(self.area, &cx.model).tiles(self.area);
        let at = Position::new(mouse.column, mouse.row);
        let Some(&(row, _)) = tiles.iter().find(|(_, tile)| tile.contains(at)) else {
            return Flow::Stay;
        };
        let is_selected = row == cx.model.row();
        match mouse.kind {
            MouseEventKind::Down(MouseButton::Left) if is_selected && cx.pane.is_running() => {
                return cx.model.selected().map_or(Flow::Stay, |s| Flow::open(Typing::new(s.id)));
            }
            MouseEventKind::ScrollDown | MouseEventKind::ScrollUp if is_selected => {
                cx.pane.input(event)
            }
            MouseEventKind::Down(MouseButton::Left) | MouseEventKind::ScrollUp => {
                cx.model.select_row(row)
            }
            _ => {}
        }
        Flow::Stay
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        self.area = area;
        let (listed, page) = (ui.model.listed(), Page::of(area, ui.model));
        if ui.model.has_no_sessions() {
            return welcome::draw(frame, area, ui);
        }
        if listed.is_empty() {
            return frame.render_widget(ui.muted("Nothing matches."), padded(area));
        }
        // The unfinished sessions come first, and are told apart from those on other pages too.
        let open = listed.partition_point(|session| !session.state.is_finished());
        let on_page = &listed[page.shown.clone()];
        let elsewhere = (0..open).filter(|at| !page.shown.contains(at)).map(|at| listed[at]);
        let labels = Labels::of(on_page.iter().copied().chain(elsewhere));
        for (at, tile) in page.tiles(area) {
            session::draw_tile(frame, tile, listed[at], &labels, at - page.shown.start, ui);
        }
        if page.shown.len() < listed.len() {
            let Range { start, end } = page.shown;
            let place = Line::from(ui.muted(format!("{}-{end} of {}", start + 1, listed.len())));
            ui.inset_right(frame, area, place, 0);
        }
    }
}
