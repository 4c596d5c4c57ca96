//! Draws the inbox: its list, and the whole of one item with the keys that answer it.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use super::Inbox;
use crate::glyph::DOWNWARD;
use crate::session::inbox::{Item, Kind};
use crate::text;
use crate::tui::actions::Action;
use crate::tui::home::label::Labels;
use crate::tui::keymap::key_for;
use crate::tui::lines::{self, plain, spread, wrap};
use crate::tui::repositories::ListPosition;
use crate::tui::scroll::Motion;
use crate::tui::ui::{Ui, padded, padded_right};

/// From this width on, the list is beside the item and not above it.
const WIDE: u16 = 140;
const FIELD_ROWS: u16 = 5;

/// How far the item's text is scrolled.
#[derive(Default)]
pub struct Scroll {
    top: usize,
    height: usize,
    last_top: usize,
    has_shown_end: bool,
}

impl Scroll {
    pub fn has_shown_end(&self) -> bool {
        self.has_shown_end
    }

    /// False if there is no further to go.
    pub fn go(&mut self, motion: Motion) -> bool {
        let top = motion.apply(self.top, self.height, self.last_top);
        std::mem::replace(&mut self.top, top) != top
    }
}

pub fn inbox(inbox: &mut Inbox, frame: &mut Frame, area: Rect, ui: &Ui) {
    let rows = inbox.waiting(&ui.models).len().clamp(1, usize::from(area.height / 4).max(1));
    let [list, item] = area.layout(&match area.width {
        WIDE.. => Layout::horizontal([Length(area.width / 2), Fill(1)]),
        _ => Layout::vertical([Length(rows as u16 + 2), Fill(1)]),
    });
    draw_list(inbox, frame, list, ui);
    let field_rows = if inbox.field.is_some() { FIELD_ROWS } else { 0 };
    let [item, words] = item.layout(&Layout::vertical([Fill(1), Length(field_rows)]));
    draw_item(inbox, frame, item, ui);
    if let Some(field) = &mut inbox.field {
        let title = ui.strong(format!("To {}", inbox.shown.1.session));
        let inside = ui.panel(frame, words, title.into(), ui.theme.accent);
        field.draw(frame, padded(inside), ui);
    }
}

fn style_of(kind: Kind, ui: &Ui) -> Style {
    match kind {
        Kind::Failed => ui.theme.bad,
        Kind::Ready => ui.theme.accent,
        _ => ui.theme.attention,
    }
}

fn draw_list(inbox: &mut Inbox, frame: &mut Frame, area: Rect, ui: &Ui) {
    let waiting = inbox.waiting(&ui.models);
    let title = ui.dotted([ui.strong("Inbox"), ui.muted(text::count(waiting.len(), "item"))]);
    let inside = ui.panel(frame, area, title, ui.theme.border);
    let here = waiting.iter().position(|(_, item)| item.id == inbox.shown.1.id);
    inbox.list.pick(here.unwrap_or(inbox.list.at), waiting.len());
    let session_of =
        |(at, item): &(ListPosition, &Item)| ui.models[at.repo_index].session(item.session_id);
    let labels = Labels::of(waiting.iter().filter_map(session_of));
    let label_width = usize::from(inside.width) * 2 / 5;
    let name = |at: usize| {
        let repository = &ui.models[waiting[at].0.repo_index].repository;
        let place = if ui.models.len() > 1 { format!("{repository}: ") } else { String::new() };
        format!("{place}{}", labels.fitted(at, label_width.saturating_sub(place.width())))
    };
    let shown = inbox.list.show(inside, waiting.len(), 1, ui);
    let name_width = shown.clone().map(|at| name(at).width()).max().unwrap_or(0);
    let row = |at: usize| {
        let (item, is_here) = (waiting[at].1, here == Some(at));
        let kind = plain(format!("{:11}", item.kind.word()), style_of(item.kind, ui));
        let emphasis = if is_here { ui.theme.selected } else { Style::new() };
        let name = plain(name(at), emphasis);
        let mut left = vec![ui.cursor(is_here), kind];
        left.extend(spread(name, "", name_width + 2));
        // The label says the title already.
        let title = session_of(&waiting[at]).map(|session| &session.title);
        left.extend((title != Some(&item.headline)).then(|| ui.muted(&item.headline)));
        spread(left, ui.muted(ui.age(item.since)), padded_right(inside).width.into())
    };
    ui.scrollbar(frame, inside, shown.start, waiting.len());
    lines::draw(frame, inside, shown.map(row));
}

fn draw_item(inbox: &mut Inbox, frame: &mut Frame, area: Rect, ui: &Ui) {
    let (item, is_current) = (&inbox.shown.1, inbox.is_current(ui.model));
    if inbox.is_answered && !is_current {
        let inside = ui.panel(frame, area, Line::default(), ui.theme.border);
        let is_empty = inbox.waiting(&ui.models).is_empty();
        let rows =
            [ui.strong("Nothing waits for you.").into(), ui.offer(Action::Close, "goes back")];
        return lines::draw(frame, padded(inside), rows.into_iter().filter(|_| is_empty));
    }
    let session = ui.model.session(item.session_id);
    let mut title = vec![ui.strong(item.session.as_str())];
    title.push(plain(item.kind.word(), style_of(item.kind, ui)));
    title.extend(session.map(|session| ui.muted(&session.title)));
    let inside = ui.panel(frame, area, ui.dotted(title), ui.theme.accent);
    let [body, keys] = inside.layout(&Layout::vertical([Fill(1), Length(1)]));
    if let Some(session) = session.filter(|_| item.only_in_pane && is_current) {
        ui.pane.draw(frame, body, session, ui);
    } else {
        draw_text(inbox, frame, [body, keys], ui);
    }
    if inbox.field.is_none() {
        lines::draw(frame, padded(keys), [answer_keys(inbox, is_current, padded(keys), ui)]);
    }
}

fn draw_text(inbox: &mut Inbox, frame: &mut Frame, [body, keys]: [Rect; 2], ui: &Ui) {
    let (item, is_current) = (&inbox.shown.1, inbox.is_current(ui.model));
    let width = usize::from(padded(body).width);
    let has_patch = item.kind == Kind::Permission;
    let style = |line: &str| match line.as_bytes() {
        _ if !is_current => ui.theme.muted,
        [b'+', ..] if has_patch => ui.theme.added,
        [b'-', ..] if has_patch => ui.theme.removed,
        [b'$', ..] if has_patch => ui.theme.strong,
        _ => Style::new(),
    };
    let wrapped = |line: &str| match line {
        "" => vec![Line::default()],
        line => wrap(line, width, style(line)),
    };
    let rows: Vec<_> = item.text.lines().flat_map(wrapped).collect();
    let scroll = &mut inbox.text;
    scroll.height = body.height.into();
    scroll.last_top = rows.len().saturating_sub(scroll.height);
    // A failure's output says the most at its end.
    let opens_at_end = item.kind == Kind::Failed && !scroll.has_shown_end;
    scroll.top = if opens_at_end { scroll.last_top } else { scroll.top.min(scroll.last_top) };
    scroll.has_shown_end |= scroll.top == scroll.last_top;
    if let below @ 1.. = scroll.last_top - scroll.top {
        let more = format!("{} {DOWNWARD} {below} more", key_for(Action::Move(Motion::PageDown)));
        frame
            .render_widget(plain(more, ui.theme.attention).into_right_aligned_line(), padded(keys));
    }
    ui.scrollbar(frame, body, scroll.top, rows.len());
    lines::draw(frame, padded(body), rows.into_iter().skip(scroll.top));
}

fn answer_keys(inbox: &Inbox, is_current: bool, row: Rect, ui: &Ui) -> Line<'static> {
    let item = &inbox.shown.1;
    let chooses = item.kind == Kind::Question && !item.choices.is_empty();
    let offers = match item.kind {
        _ if !is_current => vec![(Action::Next, "goes on: this was answered or has changed")],
        _ if item.only_in_pane => vec![(Action::Type, "opens the pane, to answer there")],
        Kind::Question if chooses => {
            vec![(Action::Choose(1), "choose"), (Action::Reply, "own words")]
        }
        Kind::Question => vec![(Action::Reply, "answer")],
        Kind::Permission => vec![(Action::Reply, "deny with a reason")],
        Kind::Plan => vec![(Action::Reply, "ask for changes")],
        Kind::Failed => vec![(Action::Reply, "tell the agent")],
        Kind::Ready => {
            vec![
                (Action::Approve, "approve and land"),
                (Action::Review, "review"),
                (Action::Reply, "send back"),
            ]
        }
    };
    let has_unread = item.kind == Kind::Permission && !inbox.text.has_shown_end;
    let yes = item.yes().map(|word| if has_unread { "read on" } else { word });
    let choices = [(Action::Yes, yes), (Action::No, item.no())];
    let choices = choices.into_iter().filter_map(|(action, word)| Some((action, word?)));
    let mut line = Line::default();
    for (action, outcome) in choices.filter(|_| is_current).chain(offers) {
        let offer = ui.offer(action, outcome);
        let place = Rect { x: row.x + line.width() as u16, width: offer.width() as u16, ..row };
        // A click could not say which choice.
        if action != Action::Choose(1) {
            ui.targets.add(place.intersection(row), action);
        }
        line.extend(offer.into_iter().chain([ui.text("   ")]));
    }
    line
}
