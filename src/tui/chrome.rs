//! What surrounds every screen: the header, the banner and the outcome of the last action.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::lines::{self, first_rows, plain, spread, wrap};
use super::look::{Look, padded};
use super::model::{Link, Model, Tone};
use crate::glyph::{CROSS, ELLIPSIS, PROMPT, TICK};
use crate::session::view::{SessionView, State};

pub fn header(frame: &mut Frame, area: Rect, look: &Look) {
    let (model, theme) = (look.model, look.theme);
    let base = model.overview.base.iter().map(|base| plain(base, theme.label));
    let behind = model.overview.behind.iter().map(|it| plain(it.to_string(), theme.attention));
    let place = look.dotted([look.strong(&model.repository)].into_iter().chain(base).chain(behind));
    let counts = match link_state(model, look) {
        Some(state) if look.models.len() == 1 => state.into(),
        _ => counts(look),
    };
    let width = usize::from(area.width);
    let counts = lines::cut(counts, width.saturating_sub(place.width().min(width / 3) + 2));
    frame.render_widget(spread(place, counts, width), area);
}

/// `None` while the daemon is up.
pub fn link_state(model: &Model, look: &Look) -> Option<Span<'static>> {
    match model.link {
        Link::Connecting => Some(look.muted(format!("connecting{ELLIPSIS}"))),
        Link::Lost(_) => Some(plain(format!("reconnecting{ELLIPSIS}"), look.theme.attention)),
        Link::Closed(_) => Some(plain("closed", look.theme.attention)),
        Link::Up => None,
    }
}

/// Of all repositories whose state is known.
fn counts(look: &Look) -> Line<'static> {
    let online = look.models.iter().filter(|model| model.is_online());
    let sessions: Vec<_> = online.flat_map(|model| &model.overview.sessions).collect();
    let is_offline = |model: &Model| matches!(model.link, Link::Lost(_) | Link::Closed(_));
    let offline = look.models.iter().filter(|model| is_offline(model)).count();
    let offline = (offline > 0).then(|| plain(format!("{offline} offline"), look.theme.attention));
    let group = |session: &SessionView| match session.state {
        State::NeedsYou => "needs you",
        state if state.is_running() => "working",
        _ => session.word(),
    };
    let groups = ["needs you", "ready", "unchecked", "landing", "working", "paused", "queued"];
    let counts = groups.into_iter().filter_map(|name| {
        let mut members = sessions.iter().filter(|s| group(s) == name);
        let style = look.theme.of_session(members.next()?);
        let count = members.count() + 1;
        let name = if count > 1 && name == "needs you" { "need you" } else { name };
        Some(plain(format!("{count} {name}"), style))
    });
    look.dotted(offline.into_iter().chain(counts))
}

pub fn banner(frame: &mut Frame, area: Rect, look: &Look) {
    lines::draw(frame, area, banner_rows(area, look.model, look.theme.accent));
}

pub fn banner_rows(area: Rect, model: &Model, style: Style) -> Vec<Line<'static>> {
    first_rows(
        wrap(model.options.banner.as_deref().unwrap_or_default(), area.width.into(), style),
        2,
    )
}

/// Sits in the last row of `area` if it is short, and in a box above that if not.
pub fn toast(frame: &mut Frame, area: Rect, look: &Look) {
    let Some(toast) = &look.model.toast else { return };
    let (glyph, style) = match toast.tone {
        Tone::Plain => (PROMPT.text(), look.theme.accent),
        Tone::Done => (TICK.text(), look.theme.good),
        Tone::Failed => (CROSS.text(), look.theme.bad),
    };
    let rows = wrap(&toast.text, usize::from(area.width).saturating_sub(6), look.theme.strong);
    let mut rows = first_rows(rows, usize::from(area.height / 2).max(1));
    for (at, row) in rows.iter_mut().enumerate() {
        row.spans.insert(0, plain(if at == 0 { format!("{glyph} ") } else { "  ".into() }, style));
    }
    if rows.len() == 1 && toast.tone != Tone::Failed {
        return look.inset(frame, area, rows.remove(0));
    }
    let height = (rows.len() as u16 + 2).min(area.height);
    let place = Rect { y: area.bottom() - height, height, ..area };
    let inside = look.panel(frame, place, Line::default(), style);
    lines::draw(frame, padded(inside), rows);
}
