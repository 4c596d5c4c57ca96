//! Typing to narrow things down: the filter of the session list, and the palette of commands.

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::matching::{Fit, fit};
use crate::glyph::DOWN;
use crate::tui::actions::{Action, Binding};
use crate::tui::field::Field;
use crate::tui::layer::{Context, Flow, Layer, Shape};
use crate::tui::lines::{self, plain, spread};
use crate::tui::model::Model;
use crate::tui::scope::Scope;
use crate::tui::scroll::{Cursor, Motion};
use crate::tui::ui::{Ui, padded};

const SCOPES: &[Scope] = &[Scope::Search, Scope::Choosing, Scope::Dialog];

pub struct Filter(Field);

impl Filter {
    pub fn new(model: &Model) -> Self {
        Self(Field::line(&model.filter, "name, title, state or agent"))
    }
}

impl Layer for Filter {
    fn shape(&self) -> Shape {
        Shape::Mode
    }

    fn scopes(&self) -> &'static [Scope] {
        SCOPES
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        Some(match action {
            Action::Move(motion) => {
                cx.move_cursor(motion, cx.models().iter().map(|it| it.listed().len() + 1).sum());
                Flow::Stay
            }
            Action::Confirm => Flow::Close,
            _ => {
                cx.model.set_filter(String::new());
                Flow::Close
            }
        })
    }

    fn input(&mut self, event: Event, cx: &mut Context) -> Flow {
        self.0.input(event);
        cx.model.set_filter(self.0.text());
        Flow::Stay
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        ui.clear(frame, area);
        let area = padded(area);
        let hints = ui.hint_line(usize::from(area.width) / 2);
        let field = Rect { width: area.width.saturating_sub(hints.width() as u16 + 1), ..area };
        let row = Rect { x: area.right().saturating_sub(hints.width() as u16), ..area };
        ui.hints_are_at(row, usize::from(area.width) / 2);
        frame.render_widget(hints.right_aligned(), area);
        self.0.draw_after("/", frame, field, ui);
    }
}

/// An action, and why it cannot be done now.
type Entry = (&'static Binding, Option<String>);

pub struct Palette {
    query: Field,
    entries: Vec<Entry>,
    found: Vec<usize>,
    cursor: Cursor,
    /// False while the text fits only loosely, so that Enter runs nothing that was not picked.
    has_choice: bool,
}

impl Palette {
    pub fn new(entries: impl Iterator<Item = Entry>) -> Self {
        let is_command = |(binding, _): &Entry| {
            !matches!(binding.action, Action::Move(_) | Action::Jump(_) | Action::Palette)
        };
        let mut entries: Vec<_> = entries.filter(is_command).collect();
        entries.sort_by_key(|(_, refusal)| refusal.is_some());
        let found = (0..entries.len()).collect();
        let query = Field::line("", "Search");
        Self { query, entries, found, cursor: Cursor::default(), has_choice: true }
    }

    fn search(&mut self) {
        let typed = self.query.text();
        let fit =
            |binding| if self.query.is_blank() { Some(Fit::Name) } else { fit(&typed, binding) };
        let entries = self.entries.iter().enumerate();
        let mut fits: Vec<_> = entries.filter_map(|(at, it)| Some((fit(it.0)?, at))).collect();
        fits.sort_unstable();
        self.has_choice = fits.first().is_some_and(|(best, _)| *best != Fit::Loose);
        (self.found, self.cursor.at) = (fits.into_iter().map(|(_, at)| at).collect(), 0);
    }

    fn chosen(&self) -> Option<&Entry> {
        self.entries.get(*self.found.get(self.cursor.at)?).filter(|_| self.has_choice)
    }
}

impl Layer for Palette {
    fn scopes(&self) -> &'static [Scope] {
        SCOPES
    }

    fn act(&mut self, action: Action, _: &mut Context) -> Option<Flow> {
        match action {
            Action::Move(motion) => {
                let motion = if self.has_choice { motion } else { Motion::First };
                self.cursor.go(motion, self.found.len());
                self.has_choice = true;
                Some(Flow::Stay)
            }
            Action::Pick(at) => Some(Flow::CloseThen(self.entries[*self.found.get(at)?].0.action)),
            Action::Confirm => {
                Some(self.chosen().map_or(Flow::Stay, |it| Flow::CloseThen(it.0.action)))
            }
            _ => None,
        }
    }

    fn input(&mut self, event: Event, _: &mut Context) -> Flow {
        if let Event::Key(_) | Event::Paste(_) = event {
            self.query.input(event);
            self.search();
        }
        Flow::Stay
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let title = ui.strong("Commands").into();
        let inside = ui.dialog(frame, area, title, (70, self.entries.len() + 2));
        let below = self.query.draw_after(":", frame, inside, ui);
        let list = Rect { height: below.height.saturating_sub(1), ..below };
        let rows = self.cursor.show(list, self.found.len(), 1, ui).map(|at| {
            let (binding, refusal) = &self.entries[self.found[at]];
            let is_chosen = self.has_choice && at == self.cursor.at;
            let (style, key) = match refusal {
                Some(_) => (ui.theme.muted, ui.theme.muted),
                None if is_chosen => (ui.theme.selected, ui.theme.key),
                None => (Style::new(), ui.theme.key),
            };
            let name = vec![ui.cursor(is_chosen), ui.text(" "), plain(binding.help, style)];
            spread(name, plain(binding.first_key(), key), list.width.into())
        });
        lines::draw(frame, list, rows);
        let why = match self.chosen() {
            Some((_, refusal)) => refusal.clone(),
            None if self.found.is_empty() => Some("No command matches".into()),
            None => Some(format!("No command has that name; {DOWN} picks one of these")),
        };
        let last = Rect { y: list.bottom(), height: below.height.min(1), ..below };
        lines::draw(frame, last, why.map(|why| plain(why, ui.theme.attention).into()));
    }
}
