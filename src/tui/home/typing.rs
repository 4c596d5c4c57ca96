//! The keyboard is the agent's. Only the user ends this, so that no word is ever taken for commands.

use crossterm::event::{Event, KeyCode, MouseEventKind};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};

use crate::pane;
use crate::tui::actions::{Action, Scope};
use crate::tui::jobs::Message;
use crate::tui::layer::{Context, Flow, Layer, Shape};
use crate::tui::look::Look;

pub struct Typing {
    id: u64,
}

impl Typing {
    pub fn new(id: u64) -> Self {
        Self { id }
    }
}

impl Layer for Typing {
    fn shape(&self) -> Shape {
        Shape::Mode
    }

    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Pane]
    }

    fn act(&mut self, _: Action, _: &mut Context) -> Option<Flow> {
        None
    }

    fn input(&mut self, event: Event, cx: &mut Context) -> Flow {
        let is_there = cx.model.selected().is_some_and(|s| s.id == self.id && s.pid.is_some());
        match event {
            Event::Key(key) if pane::is_leave_key(&key) => return Flow::Close,
            Event::Key(key) if key.code == KeyCode::Esc && !is_there => return Flow::Close,
            Event::Mouse(mouse)
                if matches!(mouse.kind, MouseEventKind::Down(_))
                    && !cx.pane.contains(Position::new(mouse.column, mouse.row)) =>
            {
                cx.jobs.post(Message::Input(event));
                return Flow::Close;
            }
            _ if is_there => cx.pane.input(event),
            _ => {}
        }
        Flow::Stay
    }

    fn draw(&mut self, _: &mut Frame, _: Rect, _: &Look) {}
}
