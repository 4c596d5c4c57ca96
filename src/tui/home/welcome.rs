//! The screen while there are no sessions.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::side;
use crate::tui::actions::Action;
use crate::tui::lines::{self, plain, wrap};
use crate::tui::ui::{Ui, dialog_width};

const WIDTH: u16 = 60;
const ABOUT: &str = "Each session gives an agent one task and a worktree of its own. \
    Gates check its work, and nothing lands until you approve it.";

pub fn draw(frame: &mut Frame, area: Rect, ui: &Ui) {
    let inside = ui.panel(frame, area, Line::default(), ui.theme.border);
    let width = dialog_width(area, WIDTH);
    let mut rows = vec![plain("No sessions yet", ui.theme.key).into(), Line::default()];
    rows.extend(wrap(ABOUT, width, Style::new()));
    let (setup, overview) = (&ui.model.setup, &ui.model.overview);
    rows.push(Line::default());
    if setup.needs_config && overview.hold.is_none() {
        rows.push(ui.offer(Action::Init, " find this project's tests and write spinney.toml"));
    }
    rows.push(ui.offer(Action::New, " start a session from an issue or a prompt"));
    rows.push(ui.offer(Action::Finished, " show the sessions that have finished"));
    rows.push(ui.offer(Action::Digest, " see what has landed, and what it cost"));
    rows.extend([ui.offer(Action::Help, " see all keys"), Line::default()]);
    let mut notices = side::notices(width, ui);
    let base = setup.base_problem.as_ref().filter(|_| overview.base.is_none());
    for lack in base.into_iter().chain(&setup.agent_problem).chain(&ui.model.setup_notes) {
        notices.extend(wrap(lack, width, ui.theme.attention));
    }
    if notices.is_empty() {
        let more = "Issues come from GitHub, or from .spinney/issues/ID.md.";
        rows.extend(wrap(more, width, ui.theme.muted));
    }
    rows.extend(notices);
    let place =
        inside.centered(Constraint::Length(width as u16), Constraint::Length(rows.len() as u16));
    lines::draw(frame, place, rows);
}
