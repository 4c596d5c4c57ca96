//! The main screen: sessions, notices and locks on the left; the agent and its gates on the right.

mod grid;
pub mod hints;
pub mod label;
mod list;
mod queue;
mod row;
mod session;
mod side;
mod status;
mod typing;
mod welcome;

use crossterm::event::{Event, MouseButton, MouseEventKind};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Position, Rect};

use super::actions::Action;
use super::layer::{Context, Flow, Layer, Shape};
use super::lines;
use super::model::{Connection, Model};
use super::scope::Scope;
use super::scroll::Motion;
use super::tail::Tail;
use super::ui::{Ui, padded};
use crate::protocol::output::LogName;
use crate::session::view::State;
pub use grid::Grid;
use list::SessionList;
pub use typing::Typing;

const SETUP_LINES: usize = 100;
/// Up to this width of the terminal, every further column goes to the agent.
const WIDE_FROM: u16 = 120;
/// A long reason leaves the pane this many rows, with its border.
const LEAST_PANE_HEIGHT: u16 = 6;

#[derive(Default)]
pub struct Regions {
    side: Rect,
    pane: Rect,
    gates: Rect,
}

impl Regions {
    pub fn of(body: Rect) -> Self {
        let side = (34 + body.width.saturating_sub(WIDE_FROM) / 3).min(80).min(body.width / 2);
        let gates = (body.height / 8 + 3).clamp(5, 9);
        let [side, main] = body.layout(&Layout::horizontal([Length(side), Fill(1)]));
        let [pane, gates] = main.layout(&Layout::vertical([Fill(1), Length(gates)]));
        Self { side, pane, gates }
    }

    /// Takes rows from the pane's area. The agent keeps its size, and its newest rows are shown.
    fn grow_gates(&mut self, height: usize) {
        let spare = self.pane.height.saturating_sub(LEAST_PANE_HEIGHT);
        let rows = height.saturating_sub(self.gates.height.into()).min(spare.into()) as u16;
        self.pane.height -= rows;
        (self.gates.y, self.gates.height) = (self.gates.y - rows, self.gates.height + rows);
    }

    /// Where the agent's screen goes.
    pub fn screen(&self) -> Rect {
        self.pane.inner(Margin::new(1, 1))
    }
}

#[derive(Default)]
pub struct Home {
    regions: Regions,
    list: SessionList,
    setup: Tail,
    /// The session whose gates the wheel has moved, and by how many rows.
    gates_moved: (u64, isize),
}

impl Layer for Home {
    fn shape(&self) -> Shape {
        Shape::Screen
    }

    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Sessions, Scope::Moving, Scope::Screen]
    }

    fn refusal(&self, action: Action, model: &Model) -> Option<String> {
        let marks = matches!(action, Action::Mark | Action::MarkAll);
        (marks && model.listed().is_empty()).then(|| "There are no sessions to mark".into())
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            Action::Move(motion) => cx.move_cursor(motion, self.list.page()),
            _ => return None,
        }
        Some(Flow::Stay)
    }

    fn input(&mut self, event: Event, cx: &mut Context) -> Flow {
        let Event::Mouse(mouse) = event else { return Flow::Stay };
        let at = Position::new(mouse.column, mouse.row);
        let in_pane = self.regions.screen().contains(at);
        let in_gates = self.regions.gates.contains(at);
        match mouse.kind {
            MouseEventKind::ScrollDown | MouseEventKind::ScrollUp if in_pane => {
                cx.pane.input(event)
            }
            MouseEventKind::ScrollDown if in_gates => self.gates_moved.1 += 1,
            MouseEventKind::ScrollUp if in_gates => self.gates_moved.1 -= 1,
            MouseEventKind::ScrollDown => drop(self.act(Action::Move(Motion::Down), cx)),
            MouseEventKind::ScrollUp => drop(self.act(Action::Move(Motion::Up), cx)),
            MouseEventKind::Down(MouseButton::Left) => {
                if let Some(position) = self.list.position_at(at) {
                    cx.go_to(Some(position));
                } else if let Some(session) =
                    cx.model.selected().filter(|_| in_pane && cx.pane.is_running())
                {
                    return Flow::open(Typing::new(session.id));
                }
            }
            _ => {}
        }
        Flow::Stay
    }

    fn refresh(&mut self, cx: &mut Context) {
        let shown = cx.model.selected();
        let shown = shown.filter(|it| session::has_no_screen(it) && !it.state.is_finished());
        let growing = shown.is_some_and(|session| session.state == State::Preparing);
        self.setup.follow(shown, &LogName::Setup, growing, SETUP_LINES, &cx.jobs);
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        self.regions = Regions::of(area);
        let is_alone = ui.models.len() == 1;
        if is_alone && ui.model.connection == Connection::Connecting {
            return;
        }
        if is_alone && ui.model.has_no_sessions() {
            return welcome::draw(frame, area, ui);
        }
        let rest = side::draw(frame, self.regions.side, ui);
        self.list.draw(frame, rest, ui);
        match ui.model.selected() {
            Some(selected) => {
                if !ui.typing {
                    self.regions.grow_gates(status::wanted_height(
                        self.regions.gates,
                        selected,
                        ui,
                    ));
                }
                session::draw_pane(frame, self.regions.pane, selected, &self.setup.text, ui);
                if self.gates_moved.0 != selected.id {
                    self.gates_moved = (selected.id, 0);
                }
                let moved = &mut self.gates_moved.1;
                status::draw(frame, self.regions.gates, selected, moved, ui);
            }
            None => {
                let main = self.regions.pane.union(self.regions.gates);
                let inside = ui.panel(frame, main, "".into(), ui.theme.border);
                if ui.model.is_online() && ui.model.has_no_sessions() {
                    let outcome = format!("starts a session in {}", ui.model.repository);
                    lines::draw(frame, padded(inside), [ui.offer(Action::New, &outcome)]);
                }
            }
        }
    }
}
