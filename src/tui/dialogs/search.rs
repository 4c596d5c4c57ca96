//! Typing to narrow things down: the filter of the session list, and the palette of commands.

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::tui::actions::{Action, Binding};
use crate::tui::field::Field;
use crate::tui::layer::{Context, Flow, Layer, Shape};
use crate::tui::lines::{self, plain, spread};
use crate::tui::model::Model;
use crate::tui::scope::Scope;
use crate::tui::scroll::Cursor;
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
}

impl Palette {
    pub fn new(entries: impl Iterator<Item = Entry>) -> Self {
        let is_command = |(binding, _): &Entry| {
            !matches!(binding.action, Action::Move(_) | Action::Jump(_) | Action::Palette)
        };
        let mut entries: Vec<_> = entries.filter(is_command).collect();
        entries.sort_by_key(|(_, refusal)| refusal.is_some());
        let found = (0..entries.len()).collect();
        Self { query: Field::line("", "Search"), entries, found, cursor: Cursor::default() }
    }

    fn chosen(&self) -> Option<&Entry> {
        self.entries.get(*self.found.get(self.cursor.at)?)
    }
}

impl Layer for Palette {
    fn scopes(&self) -> &'static [Scope] {
        SCOPES
    }

    fn act(&mut self, action: Action, _: &mut Context) -> Option<Flow> {
        match action {
            Action::Move(motion) => {
                self.cursor.go(motion, self.found.len());
                Some(Flow::Stay)
            }
            Action::Pick(at) => Some(Flow::CloseThen(self.entries[*self.found.get(at)?].0.action)),
            Action::Confirm => self.chosen().map(|(binding, _)| Flow::CloseThen(binding.action)),
            _ => None,
        }
    }

    fn input(&mut self, event: Event, _: &mut Context) -> Flow {
        if let Event::Key(_) | Event::Paste(_) = event {
            self.query.input(event);
            let words = |(binding, _): &Entry| {
                format!("{} {} {}", binding.hint, binding.help, binding.name())
            };
            (self.found, self.cursor.at) = (self.query.rank(self.entries.iter().map(words)), 0);
        }
        Flow::Stay
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let title = ui.strong("Commands").into();
        let inside = ui.dialog(frame, area, title, (60, self.entries.len() + 2));
        let below = self.query.draw_after(":", frame, inside, ui);
        let list = Rect { height: below.height.saturating_sub(1), ..below };
        let rows = self.cursor.show(list, self.found.len(), 1, ui).map(|at| {
            let (binding, refusal) = &self.entries[self.found[at]];
            let (style, key) = match refusal {
                Some(_) => (ui.theme.muted, ui.theme.muted),
                None if at == self.cursor.at => (ui.theme.selected, ui.theme.key),
                None => (Style::new(), ui.theme.key),
            };
            let name =
                vec![ui.cursor(at == self.cursor.at), ui.text(" "), plain(binding.help, style)];
            spread(name, plain(binding.first_key(), key), list.width.into())
        });
        lines::draw(frame, list, rows);
        let why = self.chosen().map_or(Some("No command matches"), |(_, why)| why.as_deref());
        let last = Rect { y: list.bottom(), height: below.height.min(1), ..below };
        lines::draw(frame, last, why.map(|why| plain(why, ui.theme.attention).into()));
    }
}
