//! The screen of the selected session's agent. Only that one session is connected to.

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::{Position, Rect};

use super::jobs::{Jobs, Message};
use super::lines::{self, wrap};
use super::look::Look;
use crate::pane::Viewer;
use crate::protocol::host::PaneSize;
use crate::session::view::SessionView;

pub struct LivePane {
    /// Where on the terminal the agent's screen goes.
    area: Rect,
    /// The session and the agent's pid: each run has a host of its own.
    run: Option<(u64, Option<u32>)>,
    viewer: Option<anyhow::Result<Viewer>>,
}

impl LivePane {
    pub fn new(area: Rect) -> Self {
        Self { area, run: None, viewer: None }
    }

    /// A tiny window shows a part of the pane instead of squeezing the agent.
    pub fn size(&self) -> PaneSize {
        PaneSize { columns: self.area.width.max(20), rows: self.area.height.max(5) }
    }

    pub fn move_to(&mut self, area: Rect) {
        self.area = area;
    }

    pub fn contains(&self, position: Position) -> bool {
        self.area.contains(position)
    }

    pub fn viewer(&self) -> Option<&Viewer> {
        self.viewer.as_ref()?.as_ref().ok()
    }

    pub fn follow(&mut self, session: Option<&SessionView>, jobs: &Jobs) {
        let run = session.map(|session| (session.id, session.pid));
        if run == std::mem::replace(&mut self.run, run) {
            return;
        }
        let (project, jobs) = (&jobs.project, jobs.clone());
        let wake = move || _ = jobs.post(Message::Wake);
        self.viewer = run.map(|(id, _)| {
            Viewer::connect(&project.host_socket(id), &project.history_dir(id), wake)
        });
    }

    pub fn input(&self, mut event: Event) {
        if let Event::Mouse(mouse) = &mut event {
            if !self.contains(Position::new(mouse.column, mouse.row)) {
                return;
            }
            (mouse.column, mouse.row) = (mouse.column - self.area.x, mouse.row - self.area.y);
        }
        if let Some(viewer) = self.viewer() {
            viewer.input(event);
        }
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, look: &Look) {
        match &self.viewer {
            Some(Ok(viewer)) => {
                frame.render_widget(viewer, area);
                let cursor =
                    viewer.cursor().map(|(at, _)| Position::new(area.x + at.x, area.y + at.y));
                if let Some(cursor) = cursor.filter(|at| look.typing && area.contains(*at)) {
                    frame.set_cursor_position(cursor);
                }
            }
            Some(Err(error)) => {
                lines::draw(
                    frame,
                    area,
                    wrap(&format!("{error:#}"), area.width.into(), look.theme.bad),
                );
            }
            None => {}
        }
    }
}
