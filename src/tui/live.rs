//! The screens of agents and shells. Only those on view are connected to.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::{Position, Rect};

use super::jobs::{Jobs, Message};
use super::lines::{self, wrap};
use super::model::Model;
use super::ui::Ui;
use crate::pane::{SessionPane, Viewer};
use crate::protocol::host::PaneSize;
use crate::protocol::output::PaneId;
use crate::session::view::SessionView;

/// One run of a program, which has a host of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Run {
    session: u64,
    pid: Option<u32>,
    is_shell: bool,
    /// Zooming has its own connection, since a host restores the pane's size when that closes.
    is_zoomed: bool,
}

impl Run {
    fn of_agent(session: &SessionView) -> Self {
        Self { session: session.id, pid: session.pid, is_shell: false, is_zoomed: false }
    }

    fn is_starting_shell(self) -> bool {
        self.is_shell && self.pid.is_none()
    }
}

#[derive(Default)]
pub struct LivePane {
    /// Where the main screen puts the pane, which sets the size of all programs.
    area: Rect,
    /// Where the selected pane was last drawn.
    drawn: Cell<Rect>,
    selected: Option<Run>,
    /// The size that the selected program was given through its viewer.
    given: Option<PaneSize>,
    viewers: HashMap<Run, anyhow::Result<Viewer>>,
    /// Input that was typed while the shell was starting.
    early_input: Vec<Event>,
}

impl LivePane {
    pub fn new(area: Rect) -> Self {
        Self { area, ..Self::default() }
    }

    /// Drops all viewers when the repository changes, since the same ids then mean other sessions.
    pub fn disconnect(&mut self) {
        *self = Self::new(self.area);
    }

    /// Has the next [`Self::follow`] connect again to the panes that have ended. One that was opened
    /// while no daemon ran could not get its saved screen.
    pub fn reload_ended(&mut self) {
        let is_kept = |viewer: &Viewer| viewer.is_live() || viewer.is_in_history();
        self.viewers.retain(|_, viewer| viewer.as_ref().is_ok_and(is_kept));
    }

    pub fn size(&self) -> PaneSize {
        size_of(self.area)
    }

    pub fn move_to(&mut self, area: Rect) {
        self.area = area;
    }

    pub fn contains(&self, position: Position) -> bool {
        self.drawn.get().contains(position)
    }

    /// The viewer of the selected session's pane.
    pub fn viewer(&self) -> Option<&Viewer> {
        self.viewers.get(&self.selected?)?.as_ref().ok()
    }

    pub fn shows_shell(&self) -> bool {
        self.selected.is_some_and(|run| run.is_shell)
    }

    /// Whether there is a program to type to.
    pub fn is_running(&self) -> bool {
        self.selected.is_some_and(|run| match run.pid {
            Some(_) => !run.is_shell || self.viewer().is_some_and(Viewer::is_live),
            None => run.is_shell,
        })
    }

    pub fn is_in_history(&self) -> bool {
        self.viewer().is_some_and(Viewer::is_in_history)
    }

    /// The next [`Self::follow`] starts afresh on the live screen.
    pub fn leave_history(&mut self) {
        self.selected.take().map(|run| self.viewers.remove(&run));
    }

    /// Bells and copies of the selected pane. Those of the others are dropped.
    pub fn take_terminal_output(&self, has_keyboard: bool) -> Vec<u8> {
        self.viewer().filter(|_| !has_keyboard).inspect(|viewer| viewer.drop_program_copy());
        let output = self.viewer().map(Viewer::take_terminal_output);
        self.viewers.values().flatten().for_each(|other| drop(other.take_terminal_output()));
        output.unwrap_or_default()
    }

    /// Connects to the selected session, which takes the size of `zoom`, and to `others`.
    pub fn follow(&mut self, model: &Model, others: &[u64], zoom: Option<Rect>, jobs: &Jobs) {
        let selected = model.selected().map(|session| {
            let run = Run { is_zoomed: zoom.is_some(), ..Run::of_agent(session) };
            model.shell().map_or(run, |shell| Run { pid: shell.pid, is_shell: true, ..run })
        });
        if std::mem::replace(&mut self.selected, selected) != selected {
            self.given = None;
        }
        let others = others.iter().filter_map(|id| model.session(*id)).map(Run::of_agent);
        let wanted: Vec<_> = others.chain(selected).filter(|r| !r.is_starting_shell()).collect();
        self.viewers.retain(|run, _| wanted.contains(run));
        for run in wanted {
            self.viewers.entry(run).or_insert_with(|| connect(run, jobs));
        }
        if !selected.is_some_and(Run::is_starting_shell) {
            self.fit(zoom);
            let early = std::mem::take(&mut self.early_input);
            if self.shows_shell() {
                early.into_iter().for_each(|event| self.input(event));
            }
        }
    }

    /// Resizes a zoomed pane or a shell. The daemon sets the size of all other panes.
    fn fit(&mut self, zoom: Option<Rect>) {
        let size = size_of(zoom.unwrap_or(self.area));
        let is_new = self.given.replace(size) != Some(size);
        match self.viewer().filter(|_| is_new) {
            Some(viewer) if zoom.is_some() => viewer.borrow_size(size),
            Some(viewer) if self.shows_shell() => viewer.resize(size),
            _ => {}
        }
    }

    pub fn input(&mut self, mut event: Event) {
        if let Event::Mouse(mouse) = &mut event {
            let area = self.drawn.get();
            if self.viewer().is_none() || !self.contains(Position::new(mouse.column, mouse.row)) {
                return;
            }
            (mouse.column, mouse.row) = (mouse.column - area.x, mouse.row - area.y);
        }
        match self.viewer() {
            Some(viewer) => viewer.input(event),
            None => self.early_input.push(event),
        }
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, session: &SessionView, ui: &Ui) {
        let selected = self.selected.filter(|run| run.session == session.id);
        if selected.is_some() {
            self.drawn.set(area);
        }
        match self.viewers.get(&selected.unwrap_or(Run::of_agent(session))) {
            Some(Ok(viewer)) => {
                frame.render_widget(viewer, area);
                let cursor =
                    viewer.cursor().map(|(at, _)| Position::new(area.x + at.x, area.y + at.y));
                let has_keyboard = ui.typing && selected.is_some();
                if let Some(cursor) = cursor.filter(|at| has_keyboard && area.contains(*at)) {
                    frame.set_cursor_position(cursor);
                }
            }
            Some(Err(error)) => {
                let rows = wrap(&format!("{error:#}"), area.width.into(), ui.theme.bad);
                lines::draw(frame, area, rows);
            }
            None => {}
        }
    }
}

/// A tiny window shows a part of the pane instead of squeezing the program.
fn size_of(area: Rect) -> PaneSize {
    PaneSize { columns: area.width.max(20), rows: area.height.max(5) }
}

fn connect(Run { session: id, is_shell, .. }: Run, jobs: &Jobs) -> anyhow::Result<Viewer> {
    let id = if is_shell { PaneId::Shell(id) } else { PaneId::Agent(id) };
    let (pane, jobs) = (SessionPane { project: jobs.project.clone(), id }, jobs.clone());
    Viewer::connect(Arc::new(pane), move || _ = jobs.post(Message::Wake))
}
