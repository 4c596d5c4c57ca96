//! The list of a session's unsent comments.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::compose::Compose;
use crate::session::comment::Comment;
use crate::session::review::ReviewChange;
use crate::text;
use crate::tui::actions::Action;
use crate::tui::commands::report;
use crate::tui::keymap::key_in;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, keep_end, plain, spread};
use crate::tui::review_state;
use crate::tui::scope::Scope;
use crate::tui::scroll::Cursor;
use crate::tui::ui::{Ui, dialog_width};

const WIDTH: u16 = 90;
const ROWS_EACH: usize = 2;

pub struct CommentList {
    session: u64,
    cursor: Cursor,
}

impl CommentList {
    pub fn new(session: u64) -> Self {
        Self { session, cursor: Cursor::default() }
    }
}

fn rows(comment: &Comment, is_here: bool, width: usize, ui: &Ui) -> [Line<'static>; ROWS_EACH] {
    let state = plain(if comment.outdated { "outdated" } else { "" }, ui.theme.attention);
    let place = plain(comment.place(), ui.theme.label);
    let place = keep_end(place, width.saturating_sub(state.width() + 2));
    let text = ui.text(format!("  {}", text::one_line(&comment.text)));
    [spread(vec![ui.cursor(is_here), place], state, width), vec![ui.cursor(is_here), text].into()]
}

impl Layer for CommentList {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Comments, Scope::Moving, Scope::Reading]
    }

    fn subject(&self) -> Option<u64> {
        Some(self.session)
    }

    fn refresh(&mut self, cx: &mut Context) {
        self.cursor.pick(self.cursor.at, cx.model.comments(self.session).len());
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        let comments = cx.model.comments(self.session);
        let comment = comments.get(self.cursor.at)?;
        match action {
            Action::Move(motion) => self.cursor.go(motion, comments.len()),
            Action::Pick(at) => self.cursor.pick(at, comments.len()),
            Action::Confirm => return Some(Flow::CloseThen(Action::ShowComment(comment.id))),
            Action::Comment => {
                return Some(Flow::open(Compose::edit(self.session, comment, &cx.model)));
            }
            Action::DeleteComment => {
                let done = format!("Deleted the comment on {}", comment.place());
                review_state::change(
                    self.session,
                    ReviewChange::Delete(comment.id),
                    cx,
                    |model, outcome| {
                        report(model, outcome.map(|()| done));
                    },
                );
            }
            _ => return None,
        }
        Some(Flow::Stay)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let (comments, width) = (ui.model.comments(self.session), dialog_width(area, WIDTH));
        let title = ui.strong(text::count(comments.len(), "unsent comment")).into();
        let inside = ui.dialog(frame, area, title, (WIDTH, (comments.len() * ROWS_EACH).max(1)));
        if comments.is_empty() {
            let advice = format!(
                "In the diff, {} comments on a line.",
                key_in(&[Scope::Review], Action::Comment)
            );
            return lines::draw(frame, inside, [ui.muted(advice).into()]);
        }
        let shown = self.cursor.show(inside, comments.len(), ROWS_EACH, ui);
        ui.targets.on_second_click(self.cursor.at, Action::Confirm);
        let shown = shown.flat_map(|at| rows(&comments[at], at == self.cursor.at, width, ui));
        lines::draw(frame, inside, shown);
    }
}
