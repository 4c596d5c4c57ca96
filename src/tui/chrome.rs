//! What surrounds every screen: the header, the banner and the outcome of the last action.

use std::collections::HashSet;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::lines::{self, first_rows, plain, spread, wrap};
use super::model::{Connection, Model, Tone};
use super::ui::{Ui, padded};
use crate::glyph::{CROSS, ELLIPSIS, PROMPT, TICK};
use crate::session::view::{SessionView, State};

pub fn header(frame: &mut Frame, area: Rect, ui: &Ui) {
    let (model, theme) = (ui.model, ui.theme);
    let base = model.overview.base.iter().map(|base| plain(base, theme.label));
    let behind = model.overview.behind.iter().map(|it| plain(it.to_string(), theme.attention));
    let place = ui.dotted([ui.strong(&model.repository)].into_iter().chain(base).chain(behind));
    let counts = match connection_state(model, ui) {
        Some(state) if ui.models.len() == 1 => state.into(),
        _ => counts(ui),
    };
    let width = usize::from(area.width);
    let counts = lines::cut(counts, width.saturating_sub(place.width().min(width / 3) + 2));
    frame.render_widget(spread(place, counts, width), area);
}

/// What to say about the connection to the daemon, or `None` while it is up.
pub fn connection_state(model: &Model, ui: &Ui) -> Option<Span<'static>> {
    match model.connection {
        Connection::Connecting => Some(ui.muted(format!("connecting{ELLIPSIS}"))),
        Connection::Lost(_) => Some(plain(format!("reconnecting{ELLIPSIS}"), ui.theme.attention)),
        Connection::Closed(_) => Some(plain("closed", ui.theme.attention)),
        Connection::Up => None,
    }
}

/// The counts cover all repositories whose state is known.
fn counts(ui: &Ui) -> Line<'static> {
    let online = ui.models.iter().filter(|model| model.is_online());
    let sessions: Vec<_> = online.flat_map(grouped).collect();
    let is_offline =
        |model: &Model| matches!(model.connection, Connection::Lost(_) | Connection::Closed(_));
    let offline = ui.models.iter().filter(|model| is_offline(model)).count();
    let offline = (offline > 0).then(|| plain(format!("{offline} offline"), ui.theme.attention));
    let groups =
        ["needs you", "ready", "unchecked", "landing", "working", "idle", "paused", "queued"];
    let counts = groups.into_iter().filter_map(|name| {
        let mut members = sessions.iter().filter(|(group, _)| *group == name);
        let style = ui.theme.of_session(members.next()?.1);
        let style = if name == "idle" { ui.theme.muted } else { style };
        let count = members.count() + 1;
        let name = if count > 1 && name == "needs you" { "need you" } else { name };
        Some(plain(format!("{count} {name}"), style))
    });
    ui.dotted(offline.into_iter().chain(counts))
}

/// Each session with the name under which it is counted. Only what is in the inbox counts as waiting.
fn grouped<'a>(
    model: &&'a Model,
) -> impl Iterator<Item = (&'static str, &'a SessionView)> + use<'a> {
    let in_inbox: HashSet<_> = model.overview.inbox.iter().map(|item| item.session_id).collect();
    model.overview.sessions.iter().map(move |session| {
        let group = match session.state {
            State::NeedsYou | State::Ready if !in_inbox.contains(&session.id) => "idle",
            State::NeedsYou => "needs you",
            state if state.is_running() => "working",
            _ => session.word(),
        };
        (group, session)
    })
}

pub fn banner(frame: &mut Frame, area: Rect, ui: &Ui) {
    lines::draw(frame, area, banner_rows(area, ui.model, ui.theme.accent));
}

pub fn banner_rows(area: Rect, model: &Model, style: Style) -> Vec<Line<'static>> {
    first_rows(
        wrap(model.options.banner.as_deref().unwrap_or_default(), area.width.into(), style),
        2,
    )
}

/// Draws the toast in the last row of `area` if it is short, and in a box above that if not.
pub fn toast(frame: &mut Frame, area: Rect, ui: &Ui) {
    let Some(toast) = &ui.model.toast else { return };
    let (glyph, style) = match toast.tone {
        Tone::Plain => (PROMPT.text(), ui.theme.accent),
        Tone::Done => (TICK.text(), ui.theme.good),
        Tone::Failed => (CROSS.text(), ui.theme.bad),
    };
    let rows = wrap(&toast.text, usize::from(area.width).saturating_sub(6), ui.theme.strong);
    let mut rows = first_rows(rows, usize::from(area.height / 2).max(1));
    for (at, row) in rows.iter_mut().enumerate() {
        row.spans.insert(0, plain(if at == 0 { format!("{glyph} ") } else { "  ".into() }, style));
    }
    if rows.len() == 1 && toast.tone != Tone::Failed {
        return ui.inset(frame, area, rows.remove(0));
    }
    let height = (rows.len() as u16 + 2).min(area.height);
    let place = Rect { y: area.bottom() - height, height, ..area };
    let inside = ui.panel(frame, place, Line::default(), style);
    lines::draw(frame, padded(inside), rows);
}
