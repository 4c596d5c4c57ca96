//! The selected session: its agent's screen, or how preparing goes; and its gates.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use crate::glyph::{CURSOR, DOT, FLAG, MARKED};
use crate::session::view::{GateStatus, Reason, SessionView, State};
use crate::text;
use crate::tui::actions::Action;
use crate::tui::lines::{self, first_rows, keep_end, plain, wrap};
use crate::tui::scroll::scrolled_to;
use crate::tui::ui::{Ui, padded};
use crate::tui::{gates, open_session, pulls, refusals};

pub fn has_no_screen(session: &SessionView) -> bool {
    matches!(session.state, State::Queued | State::Preparing)
        || session.reason == Some(Reason::SetupFailed)
}

pub fn draw_pane(frame: &mut Frame, area: Rect, session: &SessionView, setup: &str, ui: &Ui) {
    let (_, word, style) = ui.status(session);
    let mut title = vec![ui.strong(session.name.as_str()), plain(word, style)];
    title.extend(ui.pane.shows_shell().then(|| plain("shell", ui.theme.label)));
    title.extend(pulls::badge(session, ui));
    title.extend(open_session::badge(session, ui));
    if session.fix_round > 0 {
        title.push(ui.text(format!("round {}/{}", session.fix_round, session.max_fix_rounds)));
    }
    let with_agent = ui.dotted(title.iter().cloned().chain([ui.muted(&session.agent)]));
    let fits = with_agent.width() + 4 <= usize::from(area.width);
    let title = if fits { with_agent } else { ui.dotted(title) };
    let border = if ui.typing { ui.theme.accent } else { ui.theme.border };
    let inside = ui.panel(frame, area, title, border);
    let footer = footer(session, ui);
    if let Some(usage) = session.usage {
        ui.inset_right(frame, area, ui.muted(usage.to_string()).into(), footer.width() + 2);
    }
    ui.inset(frame, area, footer);
    draw_inside(frame, inside, session, setup, ui);
}

/// Draws the session at position `at` in the list as a tile of the grid.
pub fn draw_tile(frame: &mut Frame, area: Rect, session: &SessionView, at: usize, ui: &Ui) {
    let is_marked = ui.model.marked.contains(&session.id);
    let is_selected = at == ui.model.row();
    let (glyph, word, style) = ui.status(session);
    let mut state =
        Line::from(vec![ui.muted(format!(" {DOT} ")), plain(format!("{glyph} {word}"), style)]);
    if is_selected && ui.pane.shows_shell() {
        state.extend([ui.muted(format!(" {DOT} ")), plain("shell", ui.theme.label)]);
    }
    let name = Line::from(vec![
        plain(if is_selected { CURSOR.text() } else { "" }, ui.theme.accent),
        ui.muted(if at < 9 { format!("{} ", at + 1) } else { String::new() }),
        plain(if is_marked { format!("{MARKED} ") } else { String::new() }, ui.theme.accent),
        ui.strong(session.name.as_str()),
    ]);
    let mut title = lines::cut(name, usize::from(area.width).saturating_sub(state.width() + 4));
    title.extend(state);
    let border = if is_selected { ui.theme.accent } else { ui.theme.border };
    let inside = ui.panel(frame, area, title, border);
    if is_selected {
        ui.inset(frame, area, footer(session, ui));
    }
    draw_inside(frame, inside, session, "", ui);
}

fn draw_inside(frame: &mut Frame, area: Rect, session: &SessionView, setup: &str, ui: &Ui) {
    let is_shell = ui.model.shell().is_some_and(|shell| shell.session == session.id);
    if has_no_screen(session) && !is_shell {
        draw_preparation(frame, padded(area), session, setup, ui);
    } else {
        ui.pane.draw(frame, area, session, ui);
    }
}

fn footer(session: &SessionView, ui: &Ui) -> Line<'static> {
    if ui.typing {
        let text = match (ui.pane.is_running(), ui.pane.shows_shell()) {
            _ if ui.pane.is_in_history() => "history",
            (true, _) => "typing",
            (false, true) => "the shell has exited",
            (false, false) => "the agent has exited",
        };
        return plain(text, ui.theme.key).into();
    }
    if ui.pane.shows_shell() {
        return ui.offer(Action::Shell, "shows the agent again");
    }
    if refusals::can_resume(session) {
        return ui.offer(Action::Resume, "resumes this session");
    }
    match session.unsent {
        0 => Line::default(),
        count => ui.muted(format!("{} to deliver", text::count(count, "message"))).into(),
    }
}

fn draw_preparation(frame: &mut Frame, area: Rect, session: &SessionView, setup: &str, ui: &Ui) {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let (_, word, style) = ui.status(session);
    let mut rows = first_rows(wrap(&session.title, width, ui.theme.strong), 2);
    rows.extend(wrap(session.detail.as_deref().unwrap_or(word), width, style));
    rows.extend(session.notes.iter().flat_map(|note| wrap(note, width, ui.theme.muted)));
    let log = wrap(setup, width, Style::new());
    let mut rows = first_rows(rows, height.saturating_sub(log.len() + 1).max(height / 2));
    rows.push(Line::default());
    let hidden = log.len().saturating_sub(height.saturating_sub(rows.len()));
    lines::draw(frame, area, rows.into_iter().chain(log.into_iter().skip(hidden)));
}

pub fn draw_gates(
    frame: &mut Frame,
    area: Rect,
    session: &SessionView,
    moved: &mut isize,
    ui: &Ui,
) {
    let inside = ui.panel(frame, area, ui.strong("Gates").into(), ui.theme.border);
    let (width, height) = (usize::from(padded(inside).width), usize::from(inside.height));
    let gates = gates::lines(session, ui, width);
    let mut rows = Vec::new();
    if !has_no_screen(session) && ui.model.is_online() {
        let (.., style) = ui.status(session);
        let detail = wrap(session.detail.as_deref().unwrap_or_default(), width, style);
        rows = first_rows(detail, height.saturating_sub(gates.len()).max(1));
        // What follows a colon is the reason, which the details show.
        let note = session.notes.first().and_then(|note| note.split(": ").next());
        let note = note.map(|note| keep_end(ui.muted(note), width));
        ui.footer(frame, area, note.into_iter().collect());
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
