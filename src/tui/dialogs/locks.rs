//! Every resource with its holders and its queue, where one can be ended or moved to the front.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::questions;
use crate::lock::status::{LockStatus, LockUser};
use crate::protocol::repository::PutWaitersFirst;
use crate::text;
use crate::tui::actions::Action;
use crate::tui::commands::report;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, plain, spread};
use crate::tui::model::Model;
use crate::tui::scope::Scope;
use crate::tui::scroll::scrolled_to;
use crate::tui::ui::{Ui, dialog_width};

const WIDTH: u16 = 76;
const NAME_COLUMNS: usize = 22;

#[derive(Default)]
pub struct Locks {
    /// The cursor stays with a command while the queue moves.
    chosen: Option<LockUser>,
    resource: String,
    cursor: usize,
    top: usize,
    page: usize,
}

fn entries(model: &Model) -> impl Iterator<Item = (&LockStatus, &LockUser)> {
    model.overview.locks.iter().flat_map(|lock| lock.users().map(move |user| (lock, user)))
}

impl Locks {
    fn choose(&mut self, cursor: usize, model: &Model) {
        self.cursor = cursor.min(entries(model).count().saturating_sub(1));
        let entry = entries(model).nth(self.cursor);
        self.chosen = entry.map(|(_, user)| user.clone());
        self.resource = entry.map(|(lock, _)| lock.resource.clone()).unwrap_or_default();
    }

    fn is_chosen(&self, lock: &LockStatus, user: &LockUser) -> bool {
        lock.resource == self.resource && self.chosen.as_ref() == Some(user)
    }
}

impl Layer for Locks {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Locks, Scope::Moving, Scope::Reading]
    }

    fn refusal(&self, action: Action, model: &Model) -> Option<String> {
        let holds = entries(model).nth(self.cursor).map(|(lock, user)| lock.holders.contains(user));
        let reason = match action {
            Action::EndHolder if holds != Some(true) => "Choose a command that holds a resource",
            Action::PutFirst if holds != Some(false) => "Choose a command that is waiting",
            _ => return None,
        };
        Some(reason.to_owned())
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        if let Action::Move(motion) = action {
            let last = entries(&cx.model).count().saturating_sub(1);
            self.choose(motion.apply(self.cursor, self.page, last), &cx.model);
            return Some(Flow::Stay);
        }
        if let Action::Pick(at) = action {
            self.choose(at, &cx.model);
            return Some(Flow::Stay);
        }
        let (status, user) = entries(&cx.model).nth(self.cursor)?;
        match action {
            Action::EndHolder => Some(Flow::open(questions::end_holder(&status.resource, user))),
            Action::PutFirst => {
                let waiters = status.waiting.iter().filter(|other| other.who() == user.who());
                let waiters: Vec<_> = waiters.cloned().collect();
                let done = format!("{} is next in line for {}", user.who(), status.resource);
                cx.jobs.ask(PutWaitersFirst(waiters), |model, outcome| {
                    report(model, outcome.map(|()| done));
                });
                Some(Flow::Stay)
            }
            _ => None,
        }
    }

    fn refresh(&mut self, cx: &mut Context) {
        let moved_to = entries(&cx.model).position(|(lock, user)| self.is_chosen(lock, user));
        self.choose(moved_to.unwrap_or(self.cursor), &cx.model);
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let width = dialog_width(area, WIDTH);
        let (mut rows, mut cursor_row, mut user_rows) = (Vec::new(), 0, Vec::new());
        for lock in &ui.model.overview.locks {
            let usual = lock.usual().map(|time| format!("usually {}", text::duration(time)));
            let name = plain(&lock.resource, ui.theme.label);
            let heading = ui.dotted([name, ui.muted(lock.occupancy())]);
            rows.push(spread(heading, ui.muted(usual.unwrap_or_default()), width));
            for user in lock.users() {
                if self.is_chosen(lock, user) {
                    cursor_row = rows.len();
                }
                user_rows.push(rows.len());
                rows.push(row(lock, user, self.is_chosen(lock, user), width, ui));
            }
        }
        let title = ui.strong("Locks").into();
        let inside = ui.dialog(frame, area, title, (WIDTH, rows.len()));
        self.page = inside.height.into();
        let top = if self.cursor == 0 { 0 } else { self.top };
        self.top = scrolled_to(cursor_row, top, self.page, rows.len());
        for (row, place) in (self.top..).zip(inside.rows()) {
            if let Ok(at) = user_rows.binary_search(&row) {
                ui.targets.add(place, Action::Pick(at));
            }
        }
        ui.dialog_scrollbar(frame, inside, self.top, rows.len());
        lines::draw(frame, inside, rows.into_iter().skip(self.top));
    }
}

fn row(
    lock: &LockStatus,
    user: &LockUser,
    is_chosen: bool,
    width: usize,
    ui: &Ui,
) -> Line<'static> {
    let (glyph, time) = ui.lock_user(lock, user, "unusually long");
    let style = if is_chosen { ui.theme.selected } else { Style::new() };
    let mut left = Line::from(vec![ui.cursor(is_chosen), glyph]);
    left.extend(spread(plain(user.who(), style), "", NAME_COLUMNS));
    left.push_span(ui.muted(format!(" {}", user.command)));
    spread(left, time, width)
}
