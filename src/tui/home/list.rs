//! The list of sessions, two rows each, under a heading for each repository if there are several.

use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use super::label::Labels;
use super::row::{self, Row};
use crate::glyph::{ELLIPSIS, MARKED, RULE};
use crate::protocol::overview::Hold;
use crate::session::view::SessionView;
use crate::tui::actions::Action;
use crate::tui::chrome;
use crate::tui::lines::{self, plain, spread};
use crate::tui::model::Model;
use crate::tui::repositories::{self, ListPosition};
use crate::tui::ui::{Ui, padded, padded_right};

const ROWS_EACH: usize = 2;
/// A longer reason is read below the pane.
const MOST_REASON_ROWS: usize = 3;

#[derive(Default)]
pub struct SessionList {
    inside: Rect,
    /// The first entry on view.
    top: usize,
    /// What each row on view belongs to.
    drawn: Vec<ListPosition>,
    /// The last frame had finished sessions.
    had_finished: bool,
}

/// One position of the cursor. The first of a repository also draws its heading.
struct Entry<'a> {
    position: ListPosition,
    session: Option<&'a SessionView>,
    has_heading: bool,
    is_first_finished: bool,
    reason: Vec<Line<'static>>,
}

impl Entry<'_> {
    fn height(&self) -> usize {
        let headings = usize::from(self.has_heading) + usize::from(self.is_first_finished);
        headings + self.reason.len() + if self.session.is_some() { ROWS_EACH } else { 1 }
    }

    fn is_finished(&self) -> bool {
        self.session.is_some_and(|session| session.state.is_finished())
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
        let mut entries = entries(repo_index, ui);
        let border = if ui.typing { theme.border } else { theme.accent };
        self.inside = ui.panel(frame, area, title(&entries, ui), border);
        self.drawn.clear();
        if !model.filter.is_empty() && entries.iter().all(|entry| entry.session.is_none()) {
            let outcome = match model.finished.is_partial() {
                true => format!("Searching{ELLIPSIS}"),
                false => "Nothing matches.".into(),
            };
            let advice = [ui.muted(outcome).into(), ui.offer(Action::ClearFilter, "shows all")];
            return lines::draw(frame, padded(self.inside), advice);
        }
        let (width, rows) = (padded_right(self.inside).width.into(), self.inside.height.into());
        add_reasons(&mut entries, width, rows, ui);
        let cursor = entries.iter().position(|entry| entry.position == here).unwrap_or(0);
        let has_finished = entries.iter().any(Entry::is_finished);
        if !std::mem::replace(&mut self.had_finished, has_finished) && entries[cursor].is_finished()
        {
            // The user has just asked for them, so they get as much of the list as they fill.
            self.top = cursor;
        }
        self.scroll_to(cursor, &entries);
        let on_view = self.top..entries.len().min(self.top + rows);
        // Finished sessions may be thousands, so only those on view are told apart.
        let labelled: Vec<_> = (entries.iter().enumerate())
            .filter(|(at, entry)| on_view.contains(at) || !entry.is_finished())
            .filter_map(|(at, entry)| Some((at, entry.session?)))
            .collect();
        let labels = Labels::of(labelled.iter().map(|(_, session)| *session));
        let mut shown = Vec::new();
        for (at, entry) in on_view.clone().zip(&entries[on_view]) {
            let (model, is_selected) = (ui.models[entry.position.repo_index], at == cursor);
            shown.extend(entry.has_heading.then(|| repository_heading(model, width, ui)));
            let finished = || heading(ui.strong(" Finished "), Line::default(), width, ui);
            shown.extend(entry.is_first_finished.then(finished));
            match entry.session {
                Some(session) => {
                    let row = Row { model, session, is_selected, reason: &entry.reason };
                    let label = labelled.partition_point(|(other, _)| *other < at);
                    shown.extend(row.lines(&labels, label, width, ui));
                }
                None => shown.push(empty_row(model, is_selected, ui)),
            }
            self.drawn.resize(shown.len(), entry.position);
        }
        lines::draw(frame, self.inside, shown);
        ui.scrollbar(frame, self.inside, height(&entries[..self.top]), height(&entries));
        let place = (height(&entries) > rows).then(|| {
            let more = if model.finished.is_partial() { "+" } else { "" };
            format!("{} of {}{more}", cursor + 1, entries.len())
        });
        draw_footer(frame, area, place, ui);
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

fn height(entries: &[Entry]) -> usize {
    entries.iter().map(Entry::height).sum()
}

fn entries<'a>(repo_index: usize, ui: &Ui<'a>) -> Vec<Entry<'a>> {
    let (mut last_repo, mut last_finished_in) = (None, None);
    let entry = |(position, session): (ListPosition, Option<&'a SessionView>)| {
        let repo = position.repo_index;
        let has_heading = last_repo.replace(repo) != Some(repo) && ui.models.len() > 1;
        let is_first_finished = session.is_some_and(|it| it.state.is_finished())
            && last_finished_in.replace(repo) != Some(repo);
        Entry { position, session, has_heading, is_first_finished, reason: Vec::new() }
    };
    repositories::positions(&ui.models, repo_index).into_iter().map(entry).collect()
}

/// Spends the rows that are left over on why sessions need the user.
fn add_reasons(entries: &mut [Entry], width: usize, rows: usize, ui: &Ui) {
    let mut spare = rows.saturating_sub(height(entries));
    for entry in entries {
        let Some(session) = entry.session.filter(|_| spare > 0) else { continue };
        let reason = row::reason(ui.models[entry.position.repo_index], session, width, ui);
        if reason.len() <= spare.min(MOST_REASON_ROWS) {
            spare -= reason.len();
            entry.reason = reason;
        }
    }
}

fn title(entries: &[Entry], ui: &Ui) -> Line<'static> {
    let mut title = Line::from(ui.strong("Sessions"));
    if let count @ 1.. = ui.model.marked.len() {
        title.push_span(plain(format!(" {MARKED} {count} marked"), ui.theme.accent));
    }
    if !ui.model.filter.is_empty() {
        let all: usize = ui.models.iter().map(|it| it.overview.sessions.len()).sum();
        let shown = entries.iter().filter(|it| it.session.is_some() && !it.is_finished()).count();
        title.extend((all > 0).then(|| ui.muted(format!(" {shown}/{all}"))));
        title.push_span(plain(format!(" /{}", ui.model.filter), ui.theme.attention));
    }
    title
}

/// The key for finished sessions, and the cursor's `place` in a list that does not fit.
fn draw_footer(frame: &mut Frame, area: Rect, place: Option<String>, ui: &Ui) {
    if ui.model.toast.is_some() {
        return;
    }
    let outcome = if ui.model.finished.is_shown() { "hides finished" } else { "finished" };
    let offer = ui.offer(Action::Finished, outcome);
    let taken = offer.width() + 1;
    ui.inset(frame, area, offer);
    let last_row = padded(area).rows().next_back().unwrap_or_default();
    ui.targets.add(Rect { width: taken as u16, ..last_row }.intersection(area), Action::Finished);
    ui.inset_right(frame, area, place.map(|place| ui.muted(place)).into_iter().collect(), taken);
}

fn repository_heading(model: &Model, width: usize, ui: &Ui) -> Line<'static> {
    let trouble = chrome::connection_state(model, ui).or(match model.overview.hold {
        Some(Hold::Untrusted { .. }) => Some(plain("not trusted", ui.theme.attention)),
        Some(Hold::BrokenConfig(_)) => Some(plain("broken config", ui.theme.bad)),
        None => model.overview.notice.as_ref().map(|_| plain("notice", ui.theme.attention)),
    });
    let name = plain(format!(" {} ", model.repository), ui.theme.strong.patch(ui.theme.label));
    heading(name, trouble.into_iter().collect(), width, ui)
}

fn heading(name: Span<'static>, remark: Line<'static>, width: usize, ui: &Ui) -> Line<'static> {
    let rule = width.saturating_sub(name.width() + remark.width() + remark.width().min(1));
    spread(vec![name, plain(RULE.text().repeat(rule), ui.theme.border)], remark, width)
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
