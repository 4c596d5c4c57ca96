//! Sends keys to the pane. Only the user ends this mode, so that typed text never runs commands.

use crossterm::event::{Event, KeyCode, MouseEventKind};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};

use crate::tui::actions::Action;
use crate::tui::jobs::Message;
use crate::tui::layer::{Context, Flow, Layer, Shape};
use crate::tui::scope::Scope;
use crate::tui::ui::Ui;

pub struct Typing {
    id: u64,
    shape: Shape,
    /// If the shell fails to start, what was meant for it must not reach the agent.
    needs_shell: bool,
    has_typed: bool,
    hint_row: u16,
}

impl Typing {
    pub fn new(id: u64) -> Self {
        Self { id, shape: Shape::Mode, needs_shell: false, has_typed: false, hint_row: 0 }
    }

    pub fn zoomed(id: u64) -> Self {
        Self { shape: Shape::Zoom, ..Self::new(id) }
    }

    pub fn in_shell(id: u64) -> Self {
        Self { needs_shell: true, ..Self::new(id) }
    }
}

impl Layer for Typing {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Pane]
    }

    fn act(&mut self, _: Action, _: &mut Context) -> Option<Flow> {
        None
    }

    fn input(&mut self, event: Event, cx: &mut Context) -> Flow {
        let is_there = cx.model.selected().is_some_and(|s| s.id == self.id)
            && cx.pane.is_running()
            && (cx.pane.shows_shell() || !self.needs_shell);
        self.has_typed |= matches!(event, Event::Key(_) | Event::Paste(_));
        match event {
            Event::Key(key) if key.code == KeyCode::Esc && !is_there => return Flow::Close,
            Event::Mouse(mouse)
                if matches!(mouse.kind, MouseEventKind::Down(_))
                    && !cx.pane.contains(Position::new(mouse.column, mouse.row)) =>
            {
                // The click counts again after closing, except on the hints, which then change.
                if mouse.row != self.hint_row {
                    cx.jobs.post(Message::Input(event));
                }
                return Flow::Close;
            }
            _ if is_there => cx.pane.input(event),
            _ => {}
        }
        Flow::Stay
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        if self.shape != Shape::Zoom {
            self.hint_row = area.y;
            return;
        }
        let session = ui.model.selected().filter(|session| session.id == self.id);
        session.into_iter().for_each(|session| ui.pane.draw(frame, area, session, ui));
        // The hint for leaving covers a corner of the pane, so it is hidden once the user types.
        let is_in_use = self.has_typed && session.is_some() && ui.pane.is_running();
        if !is_in_use && !ui.pane.is_in_history() {
            ui.inset_right(frame, area, ui.hint_line(area.width.into()), 0);
        }
    }
}
