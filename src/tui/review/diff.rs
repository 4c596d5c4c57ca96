//! Lays out the rows of a diff.

use std::collections::HashSet;
use std::ops::Range;

use indicatif::HumanBytes;
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};
use regex::Regex;

use super::document::Document;
use super::files;
use super::highlight::Highlighter;
use super::images::Images;
use super::outline::{Row, Side, code, hunks, new_lines};
use crate::columns;
use crate::glyph::{ARROW, BAR, CUT, DASHED, DOT, FLAG, GAP, RULE, TICK};
use crate::session::changes::{self, ChangeKind, Content, FileChange, Hunk};
use crate::tui::actions::Action;
use crate::tui::keymap::key_for;
use crate::tui::lines::{cut, keep_end, plain, spread};
use crate::tui::ui::Ui;

pub struct RowRenderer<'a> {
    pub document: &'a Document,
    pub highlighter: &'a mut Highlighter,
    pub images: &'a Images,
    pub search: Option<&'a Regex>,
    /// The files and lines that have a finding.
    pub noted: HashSet<(usize, u32)>,
    /// How many columns of code are scrolled off to the left.
    pub shift: usize,
    pub width: usize,
    pub ui: &'a Ui<'a>,
}

impl RowRenderer<'_> {
    pub fn row(&mut self, index: usize, row: Row) -> Line<'static> {
        let (ui, file) = (self.ui, &self.document.loaded.review.files[index]);
        let last_number =
            |hunk: &Hunk| hunk.old_start.max(hunk.new_start) as usize + hunk.lines.len();
        let digits = hunks(file).last().map_or(0, last_number).to_string().len().max(3);
        let is_split = self.document.is_split(index);
        match row {
            Row::Title => self.title(index, file),
            Row::Comment(part) => self.document.comment_rows.line(part, ui),
            Row::Image(row) => self.images.line(index, row, ui),
            Row::Gap => Line::default(),
            Row::Hunk(hunk) => {
                let gutter =
                    format!("{:>digits$} ", GAP.text()).repeat(if is_split { 1 } else { 2 });
                self.hunk_heading(hunks(file), hunk, gutter)
            }
            Row::Code { hunk, old, new } => {
                let is_noted = new.is_some_and(|side| self.noted.contains(&(index, side.number)));
                let number = |side: Option<Side>, changed: Style, is_noted: bool| {
                    let text = side.map(|side| side.number.to_string()).unwrap_or_default();
                    let is_context = old.map(|side| side.index) == new.map(|side| side.index);
                    let style = if is_context { ui.theme.muted } else { changed };
                    let (mark, style) =
                        if is_noted { (FLAG.char(), ui.theme.attention) } else { (' ', style) };
                    plain(format!("{text:>digits$}{mark}"), style)
                };
                let lines = &hunks(file)[hunk].lines;
                let tint = |side: Option<Side>| match side.map(|side| &lines[side.index]) {
                    Some(changes::Line::Added(_)) => ui.theme.added_line,
                    Some(changes::Line::Removed(_)) => ui.theme.removed_line,
                    _ => Style::new(),
                };
                let mut line = Line::from(number(old, ui.theme.removed, false));
                if is_split {
                    let half = self.width.saturating_sub(1) / 2;
                    line.extend(self.code(index, hunk, old, half));
                    line = filled(cut(line, half), 0, half, tint(old));
                    line.push_span(plain(BAR.text(), ui.theme.border));
                }
                let (start, side) =
                    if is_split { (line.spans.len(), new) } else { (0, new.or(old)) };
                line.push_span(number(new, ui.theme.added, is_noted));
                line.extend(self.code(index, hunk, side, self.width));
                filled(line, start, self.width, tint(side))
            }
        }
    }

    /// The row above a hunk: what it is in, and how many lines before it are left out.
    fn hunk_heading(&self, hunks: &[Hunk], hunk: usize, gutter: String) -> Line<'static> {
        let ui = self.ui;
        let shown = hunks[..hunk].last().map_or(0, |previous| new_lines(previous).end);
        let hidden = (hunks[hunk].new_start as usize).saturating_sub(shown + 1);
        if hidden == 0 {
            return plain(DASHED.text().repeat(self.width), ui.theme.border).into();
        }
        let (lines, key) = (crate::text::count(hidden, "line"), key_for(Action::MoreContext));
        let heading = vec![ui.muted(gutter), plain(&hunks[hunk].heading, ui.theme.hunk)];
        spread(heading, ui.muted(format!("{lines} hidden, {key} expands")), self.width)
    }

    fn title(&self, index: usize, file: &FileChange) -> Line<'static> {
        let (ui, loaded) = (self.ui, &self.document.loaded);
        let mut facts = facts(file);
        let is_folded = self.document.is_folded(index);
        let comments = self.document.comment_rows.comments.iter().filter(|it| it.path == file.path);
        if let count @ 1.. = comments.count() {
            facts.push(crate::text::count(count, "comment"));
        }
        if loaded.is_viewed(index, ui.model) {
            facts.push(format!("{TICK} viewed"));
        } else if is_folded {
            let why = loaded.outlines[index].fold_reason.unwrap_or("folded");
            facts.push(format!("{why}, {} unfolds", key_for(Action::Fold)));
        }
        let facts: String = facts.iter().map(|fact| format!(" {DOT} {fact}")).collect();
        let facts = plain(facts, ui.theme.label);
        let room = self.width.saturating_sub(facts.width().min(self.width / 2));
        let mut title = Line::from(files::letter(file, ui));
        let size = Line::from(files::counts(file.added, file.removed, ui));
        title.push_span(keep_end(ui.strong(&file.path), room.saturating_sub(size.width() + 2)));
        title.extend(size);
        title.push_span(facts);
        if let rest @ 1.. = self.width.saturating_sub(title.width() + 1) {
            let rule = if is_folded { DASHED.text() } else { RULE.text() }.repeat(rest);
            title.push_span(plain(format!(" {rule}"), ui.theme.border));
        }
        title
    }

    /// A line's sign and at least `width` columns of its code.
    fn code(
        &mut self,
        file: usize,
        hunk: usize,
        side: Option<Side>,
        width: usize,
    ) -> Vec<Span<'static>> {
        let Some(Side { index, .. }) = side else { return Vec::new() };
        let line = &hunks(&self.document.loaded.review.files[file])[hunk].lines[index];
        let theme = self.ui.theme;
        let (sign, base, word) = match line {
            changes::Line::Context(_) => (' ', theme.unchanged, Style::new()),
            changes::Line::Added(_) => ('+', theme.added, theme.added_word),
            changes::Line::Removed(_) => ('-', theme.removed, theme.removed_word),
        };
        // A character has at most four bytes, so the rest of a huge line is never touched.
        let code = &code(line)[..code(line).floor_char_boundary((self.shift + width) * 4)];
        let highlights = self.highlighter.highlights(file, hunk, index);
        let mut styles = vec![base; code.len()];
        let mut apply = |range: Range<usize>, style: Style| {
            let covered = styles.iter_mut().take(range.end).skip(range.start);
            covered.for_each(|byte| *byte = byte.patch(style));
        };
        // A dimmed colour can hardly be read, so dim lines go without syntax.
        if !base.add_modifier.contains(Modifier::DIM) {
            highlights.tokens.into_iter().for_each(|(range, token)| apply(range, token(theme)));
        }
        highlights.words.into_iter().for_each(|range| apply(range, word));
        for found in self.search.iter().flat_map(|pattern| pattern.find_iter(code)) {
            apply(found.range(), theme.found);
        }
        let (mut spans, mut at, mut to_hide, mut edge) = (Vec::new(), 0, self.shift, ' ');
        for run in styles.chunk_by(|a, b| a == b) {
            let span = plain(code.get(at..at + run.len()).unwrap_or_default(), run[0]);
            let (hidden, visible) = columns::split(&span.content, to_hide);
            edge = if hidden.trim().is_empty() { edge } else { CUT.char() };
            spans.push(Span::styled(visible.to_owned(), span.style));
            to_hide = to_hide.saturating_sub(span.width());
            at += run.len();
        }
        spans.insert(0, plain(format!("{sign}{edge}"), base));
        spans
    }
}

/// Pads `line` to `width` and lays `tint` under its spans from `start` on.
fn filled(mut line: Line<'_>, start: usize, width: usize, tint: Style) -> Line<'_> {
    if let rest @ 1.. = width.saturating_sub(line.width()) {
        line.push_span(" ".repeat(rest));
    }
    line.spans.iter_mut().skip(start).for_each(|span| span.style = tint.patch(span.style));
    line
}

/// What the lines of a file's diff do not say.
fn facts(file: &FileChange) -> Vec<String> {
    let mut facts = Vec::new();
    facts.extend(file.modes.map(|(old, new)| format!("mode {old:o} {ARROW} {new:o}")));
    match &file.content {
        Content::Binary { bytes } => facts.push(format!("binary, {}", HumanBytes(*bytes))),
        Content::TooLarge { bytes } => {
            facts.push(format!("too large to show, {}", HumanBytes(*bytes)))
        }
        Content::Text(_) => {}
    }
    if let ChangeKind::Renamed { from } = &file.kind {
        facts.push(format!("renamed from {from}"));
    }
    if facts.is_empty() && hunks(file).is_empty() {
        facts.push("empty".into());
    }
    facts
}
