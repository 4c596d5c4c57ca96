//! The list of sessions, two rows each.

use std::collections::BTreeSet;

use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use crate::session::view::{Conflict, GateStatus, SessionView};
use crate::text::listed;
use crate::tui::actions::Action;
use crate::tui::lines::{self, plain, scrolled_to, spread};
use crate::tui::look::{Look, padded, padded_right};
use crate::tui::{gates, pulls};

const ROWS_EACH: usize = 2;
const MOST_GLYPHS: usize = 6;

#[derive(Default)]
pub struct SessionList {
    inside: Rect,
    top: usize,
}

impl SessionList {
    pub fn page(&self) -> usize {
        usize::from(self.inside.height) / ROWS_EACH
    }

    pub fn row_at(&self, at: Position) -> Option<usize> {
        self.inside.contains(at).then(|| self.top + usize::from(at.y - self.inside.y) / ROWS_EACH)
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, look: &Look) {
        let (model, theme) = (look.model, look.theme);
        let (listed, cursor) = (model.listed(), model.row());
        let mut title = Line::from(look.strong("Sessions"));
        if !model.filter.is_empty() {
            title.push_span(look.muted(format!(
                " {}/{}",
                listed.len(),
                model.overview.sessions.len()
            )));
            title.push_span(plain(format!(" /{}", model.filter), theme.attention));
        }
        let border = if look.typing { theme.border } else { theme.accent };
        self.inside = look.panel(frame, area, title, border);
        if listed.is_empty() {
            let advice = [
                look.muted("Nothing matches.").into(),
                look.offer(Action::ClearFilter, "shows all"),
            ];
            return lines::draw(frame, padded(self.inside), advice);
        }
        self.top = scrolled_to(cursor, self.top, self.page(), listed.len());
        let width = usize::from(padded_right(self.inside).width);
        let visible = listed.iter().enumerate().skip(self.top);
        let rows = visible.flat_map(|(at, session)| rows(session, at, at == cursor, width, look));
        lines::draw(frame, self.inside, rows);
        look.scrollbar(frame, self.inside, self.top * ROWS_EACH, listed.len() * ROWS_EACH);
    }
}

/// The names come first, since a narrow list cuts the end off.
fn whom_and_where(others: &[Conflict]) -> String {
    let names: Vec<_> = others.iter().map(|other| &other.with).collect();
    let files: BTreeSet<_> = others.iter().flat_map(|other| &other.files).collect();
    format!("{}: {}", listed(&names), listed(&Vec::from_iter(files)))
}

fn rows(
    session: &SessionView,
    at: usize,
    is_selected: bool,
    width: usize,
    look: &Look,
) -> [Line<'static>; ROWS_EACH] {
    let (glyph, word, style) = look.status(session);
    let emphasis = if is_selected { look.theme.selected } else { Style::new() };
    let first = vec![
        look.cursor(is_selected),
        look.muted(if at < 9 { format!("{} ", at + 1) } else { "  ".into() }),
        plain(format!("{glyph} "), style),
        plain(session.name.as_str(), emphasis),
    ];
    let mut second = vec![look.cursor(is_selected), look.text("    ")];
    second.extend(pulls::badge(session, look).into_iter().flat_map(|it| [it, look.text(" ")]));
    second.extend(session.gates.iter().take(MOST_GLYPHS).map(|gate| gates::glyph(gate, look)));
    second.extend((session.gates.len() > MOST_GLYPHS).then(|| look.muted("… ")));
    let hidden_failure =
        session.gates.iter().skip(MOST_GLYPHS).find(|gate| gate.status == GateStatus::Failed);
    second.extend(hidden_failure.map(|gate| gates::glyph(gate, look)));
    second.extend((!session.flags.is_empty()).then(|| plain("⚑ ", look.theme.attention)));
    let comments = plain(format!("✎{} ", session.comments), look.theme.accent);
    second.extend((session.comments > 0).then_some(comments));
    if let Some((added, removed)) = session.lines.filter(|lines| *lines != (0, 0)) {
        second.push(plain(format!("+{added} "), look.theme.added));
        second.push(plain(format!("−{removed} "), look.theme.removed));
    }
    second.push(match (&session.conflicts[..], &session.overlaps[..]) {
        (all @ [_, ..], _) => {
            plain(format!("conflicts {}", whom_and_where(all)), look.theme.attention)
        }
        (_, all @ [_, ..]) => look.muted(format!("overlaps {}", whom_and_where(all))),
        _ => look.muted(&session.title),
    });
    let band = Style { bg: emphasis.bg, ..Style::new() };
    [
        spread(first, plain(word, style), width).style(band),
        spread(second, look.muted(look.age(session.since)), width).style(band),
    ]
}
