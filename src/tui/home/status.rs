//! The panel below the agent's screen: why the session needs the user, and its gates.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::session::has_no_screen;
use crate::glyph::FLAG;
use crate::session::view::{GateStatus, SessionView, State};
use crate::text;
use crate::tui::actions::Action;
use crate::tui::lines::{self, first_rows, plain, wrap};
use crate::tui::model::Model;
use crate::tui::scroll::scrolled_to;
use crate::tui::ui::{Ui, padded};
use crate::tui::{gates, pulls};

/// The panel grows to keep this many gates in sight below a long reason.
const GATES_BELOW_REASON: usize = 2;

pub fn why_needed<'a>(model: &Model, session: &'a SessionView) -> Option<&'a str> {
    session.detail.as_deref().filter(|_| model.is_online() && session.state == State::NeedsYou)
}

/// The session's detail in at most `most` rows. If it has more, the last says how to read them.
pub fn detail(session: &SessionView, width: usize, most: usize, ui: &Ui) -> Vec<Line<'static>> {
    let (.., style) = ui.status(session);
    let mut rows = wrap(session.detail.as_deref().unwrap_or_default(), width, style);
    if rows.len() <= most || most < 2 || ui.typing {
        return first_rows(rows, most);
    }
    rows.truncate(most - 1);
    rows.push(ui.offer(Action::Details, "shows the rest"));
    rows
}

/// The height that a panel as wide as `area` needs to show all of why the session needs the user.
pub fn wanted_height(area: Rect, session: &SessionView, ui: &Ui) -> usize {
    if why_needed(ui.model, session).is_none() || has_no_screen(session) {
        return 0;
    }
    let width = usize::from(padded(padded(area)).width);
    let gates = gates::lines(session, ui, width).len().min(GATES_BELOW_REASON);
    detail(session, width, usize::MAX, ui).len() + gates + 2
}

pub fn draw(frame: &mut Frame, area: Rect, session: &SessionView, moved: &mut isize, ui: &Ui) {
    let reason = why_needed(ui.model, session).filter(|_| !has_no_screen(session));
    let call = reason.map(|_| plain("Needs you", ui.theme.attention));
    let title = ui.dotted(call.into_iter().chain([ui.strong("Gates")]));
    let inside = ui.panel(frame, area, title, ui.theme.border);
    let (width, height) = (usize::from(padded(inside).width), usize::from(inside.height));
    let gates = gates::lines(session, ui, width);
    let mut rows = Vec::new();
    if !has_no_screen(session) && ui.model.is_online() {
        let kept_for_gates = if reason.is_some() { 0 } else { gates.len() };
        rows = detail(session, width, height.saturating_sub(kept_for_gates).max(1), ui);
        // One note always says what was cloned. Only further ones can need care.
        if let count @ 2.. = session.notes.len() {
            ui.footer(frame, area, ui.offer(Action::Details, &format!("shows {count} notes")));
        }
    }
    // With more gates than rows, the one that matters most must be among those shown.
    let urgency = |status| match status {
        GateStatus::Failed | GateStatus::NeedsHuman => 0,
        GateStatus::Running | GateStatus::Waiting => 1,
        _ => 2,
    };
    let urgent = (0..session.gates.len()).min_by_key(|at| urgency(session.gates[*at].status));
    let room = height.saturating_sub(rows.len());
    let unmoved = scrolled_to(urgent.unwrap_or(0), 0, room, gates.len());
    let mut list = gates;
    if !session.flags.is_empty() {
        let paths: Vec<_> = session.flags.iter().map(|flag| &flag.path).collect();
        let flags =
            format!("{FLAG} {}: {}", text::count(paths.len(), "flag"), text::listed(&paths));
        list.push(plain(flags, ui.theme.attention).into());
    }
    list.extend(gates::findings(session, ui));
    list.extend(gates::caveats(session, ui, width));
    list.extend(pulls::lines(session, ui, width));
    let top = unmoved.saturating_add_signed(*moved).min(list.len().saturating_sub(room));
    *moved = top as isize - unmoved as isize;
    ui.scrollbar(frame, inside, top, list.len() + rows.len());
    for (gate, row) in (top..session.gates.len()).zip(inside.rows().skip(rows.len())) {
        ui.targets.add(row, Action::ShowLog(gate));
    }
    rows.extend(list.into_iter().skip(top));
    lines::draw(frame, padded(inside), rows);
}
