//! The help: every key in columns, what the glyphs mean, and a search of both.

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::matching::{fit, occurs_in};
use crate::glyph::{
    DOWNWARD, FILLED, FLAG, HALF, HOLLOW, MARKED, PAUSE, PENCIL, PENDING, TICK, WAITING,
};
use crate::session::view::GateStatus;
use crate::tui::actions::{self, Action, Binding};
use crate::tui::field::Field;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, labelled, plain, wrap};
use crate::tui::scope::Scope;
use crate::tui::scroll::{Motion, Page};
use crate::tui::ui::{Ui, dialog_width};

const WIDTH: u16 = 194;
/// A column is as wide as most descriptions need, unless there would then be only one.
const COLUMN_WIDTH: usize = 60;
const TWO_COLUMNS_FROM: usize = 70;
const COLUMN_GAP: usize = 2;
const GLYPH_HEADING_COLUMNS: usize = 9;

pub struct Help {
    /// The screen that the help was opened on, whose keys come first.
    first: Scope,
    query: Field,
    is_typing: bool,
    page: Page,
}

impl Help {
    pub fn new(first: Scope) -> Self {
        Self { first, query: empty_query(), is_typing: false, page: Page::default() }
    }

    fn is_wanted(&self, text: &str) -> bool {
        self.query.is_blank() || occurs_in(&self.query.text(), text)
    }

    fn key_rows(&self, width: usize, ui: &Ui) -> Vec<Line<'static>> {
        let typed = self.query.text().trim().to_owned();
        let mut groups: Vec<_> = actions::groups().collect();
        groups.sort_by_key(|(_, group)| group[0].scope != self.first);
        let mut rows = Vec::new();
        for (heading, group) in groups {
            let is_found = |binding: &&Binding| match typed.chars().count() {
                // One character would start a word of nearly every description.
                1 => binding.all_keys().contains(&typed),
                _ => {
                    self.is_wanted(&format!("{heading} {}", binding.all_keys().join(" ")))
                        || fit(&typed, binding).is_some()
                }
            };
            let found: Vec<_> = group.iter().filter(is_found).collect();
            if !found.is_empty() {
                rows.extend(rows.first().map(|_| Line::default()));
                rows.push(ui.strong(heading).into());
                rows.extend(in_columns(&found, width, ui));
            }
        }
        rows
    }

    fn glyph_rows(&self, width: usize, ui: &Ui) -> Vec<Line<'static>> {
        let mut all = Vec::new();
        for (heading, glyphs) in glyphs(ui) {
            let mut rows = Vec::<Line>::new();
            for (glyph, style, meaning) in glyphs {
                let is_typed = self.query.text().trim() == glyph.to_string();
                if !is_typed && !self.is_wanted(&format!("glyphs {heading} {meaning}")) {
                    continue;
                }
                let entry = [plain(format!("{glyph} "), style), ui.text(format!("{meaning}  "))];
                let needed = GLYPH_HEADING_COLUMNS + meaning.len() + 2;
                match rows.last_mut().filter(|row| row.width() + needed <= width) {
                    Some(row) => row.extend(entry),
                    None => rows.push(Line::from_iter(entry)),
                }
            }
            for last in rows.iter_mut().filter_map(|row| row.spans.last_mut()) {
                last.content = last.content.trim_end().to_owned().into();
            }
            all.extend(labelled(ui.strong(heading), GLYPH_HEADING_COLUMNS, rows));
        }
        all
    }
}

fn empty_query() -> Field {
    Field::line("", "a key, or what you want to do")
}

/// A glyph with its style and meaning.
type Explained = (char, Style, &'static str);

/// The glyphs, under the headings of where they appear.
fn glyphs(ui: &Ui) -> [(&'static str, Vec<Explained>); 3] {
    use GateStatus::*;
    let theme = ui.theme;
    let sessions = vec![
        ('!', theme.attention, "needs you"),
        (TICK.char(), theme.good, "ready"),
        (HOLLOW.char(), theme.label, "unchecked"),
        (FILLED.char(), theme.busy, "working"),
        (HALF.char(), theme.busy, "checking"),
        (DOWNWARD.char(), theme.busy, "landing"),
        (WAITING.char(), theme.busy, "preparing"),
        (PENDING.char(), theme.muted, "queued"),
        (PAUSE.char(), theme.muted, "paused"),
        ('-', theme.muted, "discarded"),
    ];
    let gates = [Passed, Failed, NeedsHuman, Running, Waiting, Pending, Stale, Skipped];
    let gates = gates.map(|it| (it.glyph(), theme.of_gate(it), it.word()));
    let marks = vec![
        (FLAG.char(), theme.attention, "flagged for you to read"),
        (PENCIL.char(), theme.accent, "unsent comments"),
        (MARKED.char(), theme.accent, "marked"),
    ];
    [("Session", sessions), ("Gate", gates.into()), ("Other", marks)]
}

/// A group's keys, read downwards in columns of about the same height.
fn in_columns(group: &[&Binding], width: usize, ui: &Ui) -> Vec<Line<'static>> {
    let count = (width / COLUMN_WIDTH).max(1 + usize::from(width >= TWO_COLUMNS_FROM));
    let column_width = (width + COLUMN_GAP) / count - COLUMN_GAP;
    let keys = |binding: &Binding| plain(binding.all_keys().join(" "), ui.theme.key);
    // Keys that would leave too little room push only their own description aside.
    let longest_text = group.iter().map(|binding| binding.help.len()).max().unwrap_or(0);
    let most = (column_width / 5).max(column_width.saturating_sub(longest_text + 1));
    let widths = group.iter().map(|binding| keys(binding).width());
    let usual = widths.filter(|width| *width <= most).max().unwrap_or(0);
    let entry = |binding: &&Binding| entry(binding, keys(binding), (usual, column_width), ui);
    let entries: Vec<_> = group.iter().map(entry).collect();

    let height = entries.iter().map(Vec::len).sum::<usize>().div_ceil(count);
    let (mut rows, mut column, mut at) = (Vec::<Line>::new(), 0, 0);
    for entry in entries {
        if at >= height {
            (column, at) = (column + 1, 0);
        }
        for line in entry {
            rows.resize(rows.len().max(at + 1), Line::default());
            let indent = (column * (column_width + COLUMN_GAP)).saturating_sub(rows[at].width());
            rows[at].push_span(" ".repeat(indent));
            rows[at].extend(lines::cut(line, column_width));
            at += 1;
        }
    }
    rows
}

fn entry(
    binding: &Binding,
    keys: Span<'static>,
    (key_width, width): (usize, usize),
    ui: &Ui,
) -> Vec<Line<'static>> {
    let mut text = binding.help.to_owned();
    if binding.action == Action::Quit {
        text += &format!("; {}", ui.model.options.quit_hint.as_deref().unwrap_or("agents go on"));
    }
    let key_width = key_width.max(keys.width()) + 1;
    labelled(keys, key_width, wrap(&text, width.saturating_sub(key_width), Style::new())).collect()
}

impl Layer for Help {
    fn scopes(&self) -> &'static [Scope] {
        match self.is_typing {
            true => &[Scope::Find, Scope::Choosing, Scope::Dialog],
            false => &[Scope::Help, Scope::Moving, Scope::Reading],
        }
    }

    fn act(&mut self, action: Action, _: &mut Context) -> Option<Flow> {
        match action {
            Action::Move(motion) => self.page.go(motion),
            Action::Find => (self.query, self.is_typing) = (empty_query(), true),
            Action::Confirm => self.is_typing = false,
            Action::Close if self.is_typing => *self = Self::new(self.first),
            _ => return None,
        }
        Some(Flow::Stay)
    }

    fn input(&mut self, event: Event, _: &mut Context) -> Flow {
        if self.is_typing && matches!(event, Event::Key(_) | Event::Paste(_)) {
            self.query.input(event);
            self.page.go(Motion::First);
        }
        Flow::Stay
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let width = dialog_width(area, WIDTH);
        let (mut rows, mut glyphs) = (self.key_rows(width, ui), self.glyph_rows(width, ui));
        if rows.is_empty() && glyphs.is_empty() {
            rows.push(plain("No key or glyph matches", ui.theme.attention).into());
        }
        glyphs.splice(..0, glyphs.first().map(|_| Line::default()));
        // The glyphs stay in sight below the keys, unless they would take most of the screen.
        if glyphs.len() > usize::from(area.height) / 3 {
            rows.append(&mut glyphs);
        }
        let has_query = self.is_typing || !self.query.is_blank();
        let spare = glyphs.len() + usize::from(has_query);
        // The dialog keeps its size during a search.
        let height = usize::from(area.height).saturating_sub(spare + 2);
        rows.resize(rows.len().max(height), Line::default());
        let title = vec![ui.strong("Keys")];
        let below = self.page.draw(frame, area, title, (WIDTH, spare), rows, ui);
        lines::draw(frame, below, glyphs);
        if let Some(row) = below.rows().next_back().filter(|_| has_query) {
            self.query.draw_after("/", frame, row, ui);
        }
    }
}
