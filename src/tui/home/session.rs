//! A session's pane or tile: its agent's screen, how preparing goes, or how it ended.

use jiff::tz::TimeZone;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::label::Labels;
use super::{row, status};
use crate::glyph::{CURSOR, DOT, MARKED};
use crate::session::view::{Reason, SessionView, State};
use crate::text;
use crate::tui::actions::Action;
use crate::tui::lines::{self, first_rows, plain, wrap};
use crate::tui::ui::{Ui, padded};
use crate::tui::{open_session, pulls, refusals};

/// The state beside a name leaves it at least this many columns.
const LEAST_NAME_WIDTH: usize = 12;

pub fn has_no_screen(session: &SessionView) -> bool {
    matches!(session.state, State::Queued | State::Preparing)
        || session.state.is_finished()
        || session.reason == Some(Reason::SetupFailed)
}

pub fn draw_pane(frame: &mut Frame, area: Rect, session: &SessionView, setup: &str, ui: &Ui) {
    let (_, word, style) = ui.status(session);
    let mut title = vec![plain(word, style)];
    title.extend(ui.pane.shows_shell().then(|| plain("shell", ui.theme.label)));
    title.extend(pulls::badge(session, ui));
    title.extend(open_session::badge(session, ui));
    if session.fix_round > 0 {
        title.push(ui.text(format!("round {}/{}", session.fix_round, session.max_fix_rounds)));
    }
    let beside_name = ui.dotted(title.clone()).width() + 3;
    let room = usize::from(area.width).saturating_sub(beside_name + 4).max(LEAST_NAME_WIDTH);
    let name = lines::cut(ui.strong(session.name.as_str()).into(), room);
    title.splice(..0, name);
    let with_agent = ui.dotted(title.iter().cloned().chain([ui.muted(&session.agent)]));
    let fits = with_agent.width() + 4 <= usize::from(area.width);
    let title = if fits { with_agent } else { ui.dotted(title) };
    let border = if ui.typing { ui.theme.accent } else { ui.theme.border };
    let taken = title.width() + 2;
    let inside = ui.panel(frame, area, title, border);
    if !has_no_screen(session) {
        let top = Rect { height: area.height.min(1), ..area };
        ui.inset_right(frame, top, ui.muted(&session.title).into(), taken);
    }
    let footer = footer(session, ui);
    if let Some(usage) = session.usage {
        ui.inset_right(frame, area, ui.muted(usage.to_string()).into(), footer.width() + 2);
    }
    ui.inset(frame, area, footer);
    draw_inside(frame, inside, session, setup, ui);
}

/// Draws the session at position `at` among `labels` as a tile of the grid.
pub fn draw_tile(
    frame: &mut Frame,
    area: Rect,
    session: &SessionView,
    labels: &Labels,
    at: usize,
    ui: &Ui,
) {
    let is_marked = ui.model.marked.contains(&session.id);
    let is_selected = ui.model.selected().is_some_and(|it| it.id == session.id);
    let (glyph, word, style) = ui.status(session);
    let mut state = Line::from(vec![ui.muted(format!(" {DOT} ")), plain(word, style)]);
    if is_selected && ui.pane.shows_shell() {
        state.extend([ui.muted(format!(" {DOT} ")), plain("shell", ui.theme.label)]);
    }
    let mut title = Line::from(vec![
        plain(if is_selected { CURSOR.text() } else { "" }, ui.theme.accent),
        ui.muted(ui.model.numbers.of(session.id).map(|it| format!("{it} ")).unwrap_or_default()),
        plain(format!("{glyph} "), style),
        plain(if is_marked { format!("{MARKED} ") } else { String::new() }, ui.theme.accent),
    ]);
    let room = usize::from(area.width).saturating_sub(title.width() + state.width() + 4);
    title.push_span(ui.strong(labels.fitted(at, room)));
    title.extend(state);
    let border = if is_selected { ui.theme.accent } else { ui.theme.border };
    let mut inside = ui.panel(frame, area, title, border);
    let footer = Some(footer(session, ui)).filter(|line| is_selected && line.width() > 0);
    let activity = row::activity(ui.model, session)
        .filter(|_| session.state != State::NeedsYou && !has_no_screen(session));
    ui.inset(frame, area, footer.unwrap_or(activity.map(|it| ui.muted(it)).into_iter().collect()));
    let is_in_use = is_selected && ui.typing;
    if status::why_needed(ui.model, session).is_some() && !has_no_screen(session) && !is_in_use {
        let reason = status::detail(session, padded(inside).width.into(), inside.height.into(), ui);
        let rows = reason.len() as u16;
        lines::draw(frame, padded(inside), reason);
        (inside.y, inside.height) = (inside.y + rows, inside.height - rows);
    }
    draw_inside(frame, inside, session, "", ui);
}

fn draw_inside(frame: &mut Frame, area: Rect, session: &SessionView, setup: &str, ui: &Ui) {
    let is_shell = ui.model.shell().is_some_and(|shell| shell.session == session.id);
    if session.state.is_finished() && !ui.pane.is_in_history() {
        draw_ending(frame, padded(area), session, ui);
    } else if has_no_screen(session) && !is_shell && !session.state.is_finished() {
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
    let essential = rows.len();
    rows.extend(session.notes.iter().flat_map(|note| wrap(note, width, ui.theme.muted)));
    let log = wrap(setup, width, Style::new());
    let mut rows =
        first_rows(rows, height.saturating_sub(log.len() + 1).max(height / 2).max(essential));
    rows.push(Line::default());
    let hidden = log.len().saturating_sub(height.saturating_sub(rows.len()));
    lines::draw(frame, area, rows.into_iter().chain(log.into_iter().skip(hidden)));
}

fn draw_ending(frame: &mut Frame, area: Rect, session: &SessionView, ui: &Ui) {
    let (width, (.., style)) = (usize::from(area.width), ui.status(session));
    let time = TimeZone::system().to_datetime(session.since).strftime("%b %d %H:%M");
    let (outcome, way_back) = match &session.commit {
        Some(commit) => (
            format!("Landed on {} as {}, {time}", session.base, commit.short()),
            "undoes the landing",
        ),
        None => (format!("Discarded {time}"), "restores it"),
    };
    let mut rows = wrap(&session.title, width, ui.theme.strong);
    rows.extend(wrap(&outcome, width, style));
    for remark in session.detail.iter().chain(&session.notes) {
        rows.extend(wrap(remark, width, ui.theme.muted));
    }
    rows.extend([
        Line::default(),
        ui.offer(Action::Review, "shows its changes"),
        ui.offer(Action::Restore, way_back),
        Line::default(),
    ]);
    rows.extend(wrap(&session.summaries_of_change().join("\n\n"), width, Style::new()));
    lines::draw(frame, area, first_rows(rows, area.height.into()));
}
