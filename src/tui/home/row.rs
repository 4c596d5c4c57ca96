//! One session in the list: its label, and below that what it is doing and how its work stands.

use std::collections::BTreeSet;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::label::Labels;
use crate::glyph::{DOT, ELLIPSIS, FLAG, MARKED, MINUS, PENCIL};
use crate::session::view::{Conflict, GateStatus, SessionView, State};
use crate::text;
use crate::tui::lines::{cut, plain, spread, wrap};
use crate::tui::model::Model;
use crate::tui::ui::Ui;
use crate::tui::{gates, pulls};

/// The columns of the cursor, the number and the glyph.
const INDENT: usize = 5;
const MOST_GLYPHS: usize = 6;
/// So many columns of a name are enough to tell which session it is.
const TELLING_WIDTH: usize = 6;
/// What an agent is doing keeps this many columns, whatever else is in its row.
const LEAST_ACTIVITY: usize = 10;

pub struct Row<'a> {
    pub model: &'a Model,
    pub session: &'a SessionView,
    pub is_selected: bool,
    /// Why it needs the user, if the list has rows to spare for that.
    pub reason: &'a [Line<'static>],
}

/// Why a session needs the user, as rows for a list of this `width`.
pub fn reason(model: &Model, session: &SessionView, width: usize, ui: &Ui) -> Vec<Line<'static>> {
    let detail = super::status::why_needed(model, session).unwrap_or_default();
    wrap(detail, width.saturating_sub(INDENT), ui.theme.text)
}

/// What the agent or spinney is doing, in one line.
pub fn activity<'a>(model: &Model, session: &'a SessionView) -> Option<&'a str> {
    let is_active = !session.state.is_finished() && session.state != State::Paused;
    let activity = session.detail.as_deref().or(session.doing.as_deref());
    activity.filter(|_| model.is_online() && is_active)?.lines().next()
}

impl Row<'_> {
    /// The session is at position `at` among `labels`.
    pub fn lines(&self, labels: &Labels, at: usize, width: usize, ui: &Ui) -> Vec<Line<'static>> {
        let Self { model, session, is_selected, .. } = *self;
        let (glyph, _, style) = ui.status_in(model, session);
        let emphasis = if is_selected { ui.theme.selected } else { Style::new() };
        let number = model.numbers.of(session.id).map(|it| it.to_string()).unwrap_or_default();
        let (age, room) = (ui.muted(ui.age(session.since)), width.saturating_sub(INDENT));
        let first = vec![
            ui.cursor(is_selected),
            ui.muted(format!("{number:2}")),
            plain(format!("{glyph} "), style),
            plain(labels.fitted(at, room.saturating_sub(age.width() + 1)), emphasis),
        ];
        let indented = |mark: &str, line: Line<'static>| {
            let start = [ui.cursor(is_selected), plain(format!("{mark:4}"), ui.theme.accent)];
            spread(Line::from_iter(start.into_iter().chain(line)), "", width)
        };
        let mark = if model.marked.contains(&session.id) { MARKED.text() } else { "" };
        let mut lines = vec![spread(first, age, width), indented(mark, self.progress(room, ui))];
        lines.extend(self.reason.iter().map(|line| indented("", line.clone())));
        let band = Style { bg: emphasis.bg, ..Style::new() };
        lines.into_iter().map(|line| line.style(band)).collect()
    }

    /// The second row. Its parts get room in the order in which they matter.
    fn progress(&self, width: usize, ui: &Ui) -> Line<'static> {
        let Self { model, session, .. } = *self;
        let (_, word, style) = ui.status_in(model, session);
        let (word, judged) =
            super::queue::queue_status(model, session).unwrap_or((word.into(), session));
        let activity = activity(model, session).filter(|_| self.reason.is_empty());
        let replaces_word = activity.filter(|_| session.state == State::Working);
        let mut left = Line::from(plain(replaces_word.unwrap_or(&word), style));
        let least = replaces_word.map_or(left.width(), |_| left.width().min(LEAST_ACTIVITY));

        let mut right = Line::default();
        for mark in marks(model, session, judged, ui) {
            if least + right.width() + mark.width() <= width {
                right.spans.splice(..0, mark);
            }
        }
        let room_beside = |taken: usize, right: &Line| width.saturating_sub(taken + right.width());
        let conflicts = remark(session, Remark::Conflicts, room_beside(least, &right), ui);
        right.spans.splice(..0, conflicts);
        if let Some(activity) = activity.filter(|_| replaces_word.is_none()) {
            let activity = ui.muted(format!(" {DOT} {activity}"));
            // A part of a question or a command could mislead, so that is shown whole or not at all.
            let needed = match session.state {
                State::NeedsYou if session.detail.iter().any(|it| it.contains('\n')) => usize::MAX,
                State::NeedsYou => activity.width(),
                _ => activity.width().min(LEAST_ACTIVITY),
            };
            left.extend((needed <= room_beside(least, &right)).then_some(activity));
        }
        if session.conflicts.is_empty() {
            let overlaps = remark(session, Remark::Overlaps, room_beside(left.width(), &right), ui);
            right.spans.splice(..0, overlaps);
        }
        let size = size(session, ui);
        if size.width() <= room_beside(left.width(), &right) {
            right.spans.splice(..0, size);
        }
        let room = room_beside(0, &right);
        let mut line = spread(left, "", room);
        line.extend(right);
        line
    }
}

/// Short facts, the most important first, each after a space. The gates are those of `judged`.
fn marks(
    model: &Model,
    session: &SessionView,
    judged: &SessionView,
    ui: &Ui,
) -> Vec<Line<'static>> {
    let attention = |text: String| plain(text, ui.theme.attention);
    let caveats = session.caveats.len();
    let others = [
        model.overview.hidden.get(&session.id).map(|why| ui.muted(why)),
        (!session.flags.is_empty()).then(|| attention(FLAG.to_string())),
        pulls::badge(session, ui),
        (caveats > 0).then(|| attention(text::count(caveats, "caveat"))),
        (session.comments > 0)
            .then(|| plain(format!("{PENCIL}{}", session.comments), ui.theme.accent)),
        session.on.as_ref().map(|parent| ui.muted(format!("on {parent}"))),
    ];
    let spaced = |mark| cut(Line::from(vec![ui.text(" "), mark]), 2 * LEAST_ACTIVITY);
    [gate_glyphs(judged, ui)].into_iter().chain(others.into_iter().flatten().map(spaced)).collect()
}

/// Empty while no gate has anything to say about these files.
fn gate_glyphs(session: &SessionView, ui: &Ui) -> Line<'static> {
    let all = &session.gates;
    if all.iter().all(|gate| matches!(gate.status, GateStatus::Pending | GateStatus::Stale)) {
        return Line::default();
    }
    let (shown, hidden) = all.split_at(all.len().min(MOST_GLYPHS));
    let mut glyphs: Vec<_> = shown.iter().map(|gate| gates::glyph(gate, ui)).collect();
    glyphs.extend((!hidden.is_empty()).then(|| ui.muted(ELLIPSIS.text())));
    let hidden_failure = hidden.iter().find(|gate| gate.status == GateStatus::Failed);
    glyphs.extend(hidden_failure.map(|gate| gates::glyph(gate, ui)));
    glyphs.iter().map(|it| plain(format!(" {}", it.content.trim_end()), it.style)).collect()
}

fn size(session: &SessionView, ui: &Ui) -> Line<'static> {
    let Some((added, removed)) = session.lines.filter(|lines| *lines != (0, 0)) else {
        return Line::default();
    };
    let added = plain(format!(" +{added}"), ui.theme.added);
    Line::from(vec![added, plain(format!(" {MINUS}{removed}"), ui.theme.removed)])
}

enum Remark {
    Conflicts,
    Overlaps,
}

/// With whom the session conflicts or overlaps, and in which files, as far as `room` allows.
fn remark(session: &SessionView, kind: Remark, room: usize, ui: &Ui) -> Vec<Span<'static>> {
    let (word, short, others, style): (_, _, &[Conflict], _) = match kind {
        Remark::Conflicts => ("conflicts", "vs", &session.conflicts, ui.theme.attention),
        Remark::Overlaps => ("overlaps", "near", &session.overlaps, ui.theme.muted),
    };
    let whom = text::listed(&others.iter().map(|other| &other.with).collect::<Vec<_>>());
    let needed = |word: &str| word.len() + whom.width().min(TELLING_WIDTH) + 2;
    let word = [word, short].into_iter().find(|word| needed(word) <= room);
    let Some(word) = word.filter(|_| !others.is_empty()) else { return Vec::new() };
    let files: BTreeSet<_> = others.iter().flat_map(|other| &other.files).collect();
    let brief = format!(" {word} {whom}");
    let whole = format!("{brief}: {}", text::listed(&Vec::from_iter(files)));
    // The files matter less than the session's size.
    let has_room = whole.width() + size(session, ui).width() <= room;
    cut(plain(if has_room { whole } else { brief }, style).into(), room).spans
}
