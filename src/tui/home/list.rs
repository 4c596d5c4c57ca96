//! The list of sessions, two rows each, under a heading for each repository if there are several.

use std::collections::BTreeSet;

use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::glyph::{ELLIPSIS, FLAG, MARKED, MINUS, PENCIL, RULE};
use crate::protocol::overview::Hold;
use crate::session::view::{Conflict, GateStatus, SessionView};
use crate::text::listed;
use crate::tui::actions::Action;
use crate::tui::lines::{self, plain, spread};
use crate::tui::model::Model;
use crate::tui::repositories::{self, ListPosition};
use crate::tui::ui::{Ui, padded, padded_right};
use crate::tui::{chrome, gates, pulls};

const ROWS_EACH: usize = 2;
const MOST_GLYPHS: usize = 6;
/// So many columns of a name are enough to tell which session it is.
const TELLING_WIDTH: usize = 6;

#[derive(Default)]
pub struct SessionList {
    inside: Rect,
    /// The first entry on view.
    top: usize,
    /// What each row on view belongs to.
    drawn: Vec<ListPosition>,
}

/// One position of the cursor. The first of a repository also draws its heading.
struct Entry<'a> {
    position: ListPosition,
    session: Option<&'a SessionView>,
    has_heading: bool,
}

impl Entry<'_> {
    fn height(&self) -> usize {
        usize::from(self.has_heading) + if self.session.is_some() { ROWS_EACH } else { 1 }
    }
}

impl SessionList {
    pub fn page(&self) -> usize {
        usize::from(self.inside.height) / ROWS_EACH
    }

    pub fn position_at(&self, at: Position) -> Option<ListPosition> {
        let row = self.inside.contains(at).then(|| usize::from(at.y - self.inside.y))?;
        self.drawn.get(row).copied()
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let (model, theme) = (ui.model, ui.theme);
        let repo_index =
            ui.models.iter().position(|other| std::ptr::eq(*other, model)).unwrap_or(0);
        let here = ListPosition { repo_index, session: model.selected().map(|session| session.id) };
        let entries = entries(repo_index, ui);
        let sessions_in = |some: &[Entry]| some.iter().filter(|it| it.session.is_some()).count();
        let mut title = Line::from(ui.strong("Sessions"));
        if !model.filter.is_empty() {
            let all: usize = ui.models.iter().map(|it| it.overview.sessions.len()).sum();
            title.push_span(ui.muted(format!(" {}/{all}", sessions_in(&entries))));
            title.push_span(plain(format!(" /{}", model.filter), theme.attention));
        }
        if let count @ 1.. = model.marked.len() {
            title.spans.insert(1, plain(format!(" {MARKED} {count} marked"), theme.accent));
        }
        let border = if ui.typing { theme.border } else { theme.accent };
        self.inside = ui.panel(frame, area, title, border);
        self.drawn.clear();
        if !model.filter.is_empty() && sessions_in(&entries) == 0 {
            let advice =
                [ui.muted("Nothing matches.").into(), ui.offer(Action::ClearFilter, "shows all")];
            return lines::draw(frame, padded(self.inside), advice);
        }
        let cursor = entries.iter().position(|entry| entry.position == here).unwrap_or(0);
        self.scroll_to(cursor, &entries);
        let width = usize::from(padded_right(self.inside).width);
        let (mut shown, mut at) = (Vec::new(), sessions_in(&entries[..self.top]));
        for entry in entries.iter().skip(self.top).take(self.inside.height.into()) {
            let (model, is_selected) =
                (ui.models[entry.position.repo_index], entry.position == here);
            shown.extend(entry.has_heading.then(|| heading(model, width, ui)));
            match entry.session {
                Some(session) => shown.extend(rows(model, session, at, is_selected, width, ui)),
                None => shown.push(empty_row(model, is_selected, ui)),
            }
            at += usize::from(entry.session.is_some());
            self.drawn.resize(shown.len(), entry.position);
        }
        lines::draw(frame, self.inside, shown);
        let height = |some: &[Entry]| some.iter().map(Entry::height).sum::<usize>();
        ui.scrollbar(frame, self.inside, height(&entries[..self.top]), height(&entries));
    }

    /// Scrolls as little as is needed to show the cursor's whole entry and fill the area.
    fn scroll_to(&mut self, cursor: usize, entries: &[Entry]) {
        let top_ending_with = |some: &[Entry]| {
            let mut used = 0;
            let fitting = some.iter().rev().take_while(|entry| {
                used += entry.height();
                used <= usize::from(self.inside.height)
            });
            some.len().saturating_sub(fitting.count().max(1))
        };
        let least = top_ending_with(&entries[..=cursor]);
        self.top = self.top.min(top_ending_with(entries)).clamp(least, cursor);
    }
}

fn entries<'a>(repo_index: usize, ui: &Ui<'a>) -> Vec<Entry<'a>> {
    let mut last_repo = None;
    let entry = |(position, session): (ListPosition, _)| {
        let is_first = last_repo.replace(position.repo_index) != Some(position.repo_index);
        Entry { position, session, has_heading: is_first && ui.models.len() > 1 }
    };
    repositories::positions(&ui.models, repo_index).into_iter().map(entry).collect()
}

fn heading(model: &Model, width: usize, ui: &Ui) -> Line<'static> {
    let trouble = chrome::connection_state(model, ui).or(match model.overview.hold {
        Some(Hold::Untrusted { .. }) => Some(plain("not trusted", ui.theme.attention)),
        Some(Hold::BrokenConfig(_)) => Some(plain("broken config", ui.theme.bad)),
        None => model.overview.notice.as_ref().map(|_| plain("notice", ui.theme.attention)),
    });
    let trouble: Line = trouble.into_iter().collect();
    let name = plain(format!(" {} ", model.repository), ui.theme.strong.patch(ui.theme.label));
    let rule = width.saturating_sub(name.width() + trouble.width() + trouble.width().min(1));
    spread(vec![name, plain(RULE.text().repeat(rule), ui.theme.border)], trouble, width)
}

fn empty_row(model: &Model, is_selected: bool, ui: &Ui) -> Line<'static> {
    let text = match model.overview.sessions.is_empty() {
        _ if !model.is_online() => "  sessions unknown",
        true => "  no sessions",
        false => "  nothing matches",
    };
    let style = if is_selected { ui.theme.selected } else { ui.theme.muted };
    Line::from(vec![ui.cursor(is_selected), plain(text, style)])
}

/// The end of a session's second row, in `room` columns. With whom it conflicts or overlaps
/// matters more than its line counts, and those more than the files.
fn size_and_remark(session: &SessionView, room: usize, ui: &Ui) -> Vec<Span<'static>> {
    let mut spans = Vec::new();
    if let Some((added, removed)) = session.lines.filter(|lines| *lines != (0, 0)) {
        spans.push(plain(format!("+{added} "), ui.theme.added));
        spans.push(plain(format!("{MINUS}{removed} "), ui.theme.removed));
    }
    let (word, short, others, style): (_, _, &[Conflict], _) =
        match (&session.conflicts[..], &session.overlaps[..]) {
            (all @ [_, ..], _) => ("conflicts", "vs", all, ui.theme.attention),
            (_, all @ [_, ..]) => ("overlaps", "near", all, ui.theme.muted),
            _ => return [spans, vec![ui.muted(&session.title)]].concat(),
        };
    let whom = listed(&others.iter().map(|other| &other.with).collect::<Vec<_>>());
    let files: BTreeSet<_> = others.iter().flat_map(|other| &other.files).collect();
    // A space goes before the name, and an ellipsis after it.
    let needed = word.len() + whom.width().min(TELLING_WIDTH) + 2;
    if spans.iter().map(Span::width).sum::<usize>() + needed > room {
        spans.clear();
    }
    let word = if needed > room { short } else { word };
    spans.push(plain(format!("{word} {whom}: {}", listed(&Vec::from_iter(files))), style));
    spans
}

fn rows(
    model: &Model,
    session: &SessionView,
    at: usize,
    is_selected: bool,
    width: usize,
    ui: &Ui,
) -> [Line<'static>; ROWS_EACH] {
    let (glyph, word, style) = ui.status_in(model, session);
    let (word, judged) =
        super::queue::queue_status(model, session).unwrap_or((word.into(), session));
    let emphasis = if is_selected { ui.theme.selected } else { Style::new() };
    let first = vec![
        ui.cursor(is_selected),
        ui.muted(if at < 9 { format!("{} ", at + 1) } else { "  ".into() }),
        plain(format!("{glyph} "), style),
        plain(session.name.as_str(), emphasis),
    ];
    let mark = if model.marked.contains(&session.id) { MARKED.text() } else { "" };
    let mut second = vec![ui.cursor(is_selected), plain(format!("{mark:4}"), ui.theme.accent)];
    second.extend(pulls::badge(session, ui).into_iter().flat_map(|it| [it, ui.text(" ")]));
    second.extend(judged.gates.iter().take(MOST_GLYPHS).map(|gate| gates::glyph(gate, ui)));
    second.extend((judged.gates.len() > MOST_GLYPHS).then(|| ui.muted(format!("{ELLIPSIS} "))));
    let hidden_failure =
        judged.gates.iter().skip(MOST_GLYPHS).find(|gate| gate.status == GateStatus::Failed);
    second.extend(hidden_failure.map(|gate| gates::glyph(gate, ui)));
    second
        .extend((!session.flags.is_empty()).then(|| plain(format!("{FLAG} "), ui.theme.attention)));
    second.extend(session.on.iter().map(|parent| ui.muted(format!("on {parent} "))));
    let caveats = format!("{} ", crate::text::count(session.caveats.len(), "caveat"));
    second.extend((!session.caveats.is_empty()).then(|| plain(caveats, ui.theme.attention)));
    let comments = plain(format!("{PENCIL}{} ", session.comments), ui.theme.accent);
    second.extend((session.comments > 0).then_some(comments));
    let age = ui.muted(ui.age(session.since));
    let taken = second.iter().chain([&age]).map(Span::width).sum::<usize>() + 1;
    second.extend(size_and_remark(session, width.saturating_sub(taken), ui));
    let band = Style { bg: emphasis.bg, ..Style::new() };
    [spread(first, plain(word, style), width).style(band), spread(second, age, width).style(band)]
}
