//! The picker of checkpoints: compare with one, or go back to it.

use anyhow::Result;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::Loaded;
use crate::git::TreeId;
use crate::glyph::ELLIPSIS;
use crate::protocol::client;
use crate::protocol::daemon::{GetCheckpoints, Target};
use crate::session::checkpoints::Checkpoint;
use crate::session::view::State;
use crate::tui::actions::Action;
use crate::tui::jobs::{Jobs, Task};
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, first_rows, plain, spread, wrap};
use crate::tui::model::Model;
use crate::tui::scope::Scope;
use crate::tui::scroll::Cursor;
use crate::tui::ui::{Ui, dialog_width};

const WIDTH: u16 = 90;

pub struct Turns {
    id: u64,
    /// The files under review.
    tree: TreeId,
    loading: Task<Result<Vec<Checkpoint>>>,
    /// The checkpoints, newest first.
    all: Vec<Checkpoint>,
    /// What to show while there are no checkpoints to list.
    excuse: String,
    cursor: Cursor,
    is_confirming: bool,
}

impl Turns {
    pub fn new(whole: &Loaded, jobs: &Jobs) -> Self {
        let id = whole.review.session.id;
        let request = GetCheckpoints(Target::Id(id));
        Self {
            id,
            tree: whole.review.tree.clone(),
            loading: jobs.spawn(|jobs| client::ask(&jobs.project, request)),
            all: Vec::new(),
            excuse: format!("Reading the checkpoints{ELLIPSIS}"),
            cursor: Cursor::default(),
            is_confirming: false,
        }
    }

    fn row(&self, at: usize, ui: &Ui, width: usize) -> Line<'static> {
        let (checkpoint, is_here) = (&self.all[at], at == self.cursor.at);
        let style = if is_here { ui.theme.selected } else { Style::new() };
        let number = ui.muted(format!("{:>3} ", checkpoint.number));
        let left = Line::from(vec![ui.cursor(is_here), number, plain(&checkpoint.label, style)]);
        let present = (checkpoint.tree == self.tree).then(|| plain("current", ui.theme.accent));
        let age = ui.muted(ui.age(checkpoint.time));
        spread(left, ui.dotted(present.into_iter().chain([age])), width)
    }
}

fn draw_question(checkpoint: &Checkpoint, frame: &mut Frame, area: Rect, ui: &Ui) {
    let width = dialog_width(area, WIDTH);
    let mut rows = vec![Line::default()];
    rows.extend(first_rows(wrap(&checkpoint.label, width, ui.theme.strong), 3));
    let promise = "\nThe files become what they were then, and the gates run again.\n\
        The present files stay as a checkpoint, so you can come back.\n\
        The agent stops, and is told with your next message.\n\n";
    rows.extend(wrap(promise, width, Style::new()));
    let title = ui.strong(format!("Go back to checkpoint {}?", checkpoint.number));
    let inside = ui.dialog(frame, area, title.into(), (WIDTH, rows.len()));
    lines::draw(frame, inside, rows);
}

impl Layer for Turns {
    fn scopes(&self) -> &'static [Scope] {
        match self.is_confirming {
            true => &[Scope::Rewind, Scope::Dialog],
            false => &[Scope::Turns, Scope::Moving, Scope::Reading],
        }
    }

    fn subject(&self) -> Option<u64> {
        Some(self.id)
    }

    fn refusal(&self, action: Action, model: &Model) -> Option<String> {
        let is_working = model.session(self.id).is_some_and(|it| it.state == State::Working);
        let reason = match (action, self.all.get(self.cursor.at)) {
            (Action::Confirm | Action::Rewind, None) => "There is no checkpoint to choose",
            (Action::Rewind, _) if is_working => "The agent is in a turn; wait for it, or stop it",
            (Action::Rewind, Some(it)) if it.tree == self.tree => "These are the present files",
            _ => return None,
        };
        Some(reason.to_owned())
    }

    fn act(&mut self, action: Action, _: &mut Context) -> Option<Flow> {
        let number = self.all.get(self.cursor.at)?.number;
        match (action, self.is_confirming) {
            // While a rewind awaits confirmation, the wheel must not select another checkpoint.
            (Action::Move(motion), false) => self.cursor.go(motion, self.all.len()),
            (Action::Pick(at), false) => self.cursor.pick(at, self.all.len()),
            (Action::Confirm, false) => return Some(Flow::CloseThen(Action::Compare(number))),
            (Action::Confirm, true) => return Some(Flow::CloseThen(Action::RewindTo(number))),
            (Action::Rewind, _) | (Action::Close, true) => self.is_confirming ^= true,
            _ => return None,
        }
        Some(Flow::Stay)
    }

    fn refresh(&mut self, _: &mut Context) {
        match self.loading.take() {
            Some(Ok(all)) => {
                self.all = all.into_iter().rev().collect();
                self.cursor.at = self.all.iter().position(|it| it.tree != self.tree).unwrap_or(0);
                self.excuse = "None yet. One is taken when a turn has changed files.".into();
            }
            Some(Err(error)) => self.excuse = format!("{error:#}"),
            None => {}
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        if let Some(chosen) = self.all.get(self.cursor.at).filter(|_| self.is_confirming) {
            return draw_question(chosen, frame, area, ui);
        }
        let width = dialog_width(area, WIDTH);
        let rows = match self.all.len() {
            0 => wrap(&self.excuse, width, ui.theme.muted),
            count => (0..count).map(|at| self.row(at, ui, width)).collect(),
        };
        let title = ui.strong("Checkpoints").into();
        let inside = ui.dialog(frame, area, title, (WIDTH, rows.len()));
        self.cursor.show(inside, self.all.len(), 1, ui);
        ui.targets.on_second_click(self.cursor.at, Action::Confirm);
        ui.dialog_scrollbar(frame, inside, self.cursor.top, rows.len());
        lines::draw(frame, inside, rows.into_iter().skip(self.cursor.top));
    }
}
