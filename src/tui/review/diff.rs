//! A unified diff as rows. Rows only point into the changes; text is laid out when it is on screen.

use indicatif::HumanBytes;
use ratatui::style::Style;
use ratatui::text::Line;

use super::files;
use crate::session::changes::{self, ChangeKind, Content, FileChange, Hunk};
use crate::tui::lines::{plain, split_at_width};
use crate::tui::look::Look;

#[derive(Clone, Copy)]
pub struct Row {
    pub file: usize,
    pub part: Part,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Title,
    Remark,
    Hunk(usize),
    Line { hunk: usize, line: usize, old: u32, new: u32 },
    Gap,
}

pub fn rows(files: &[FileChange]) -> Vec<Row> {
    let mut rows = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let mut push = |part| rows.push(Row { file: index, part });
        push(Part::Title);
        if !remark(file).is_empty() {
            push(Part::Remark);
        }
        for (hunk, Hunk { old_start, new_start, lines, .. }) in hunks(file).iter().enumerate() {
            push(Part::Hunk(hunk));
            let (mut old, mut new) = (*old_start, *new_start);
            for (line, content) in lines.iter().enumerate() {
                push(Part::Line { hunk, line, old, new });
                old += u32::from(!matches!(content, changes::Line::Added(_)));
                new += u32::from(!matches!(content, changes::Line::Removed(_)));
            }
        }
        push(Part::Gap);
    }
    rows
}

fn hunks(file: &FileChange) -> &[Hunk] {
    if let Content::Text(hunks) = &file.content { hunks } else { &[] }
}

/// What the lines of a file's diff do not say.
fn remark(file: &FileChange) -> String {
    let mut facts = Vec::new();
    if let ChangeKind::Renamed { from } = &file.kind {
        facts.push(format!("renamed from {from}"));
    }
    facts.extend(file.modes.map(|(old, new)| format!("mode {old:o} → {new:o}")));
    match &file.content {
        Content::Binary { bytes } => facts.push(format!("binary, {}", HumanBytes(*bytes))),
        Content::TooLarge { bytes } => {
            facts.push(format!("too large to show, {}", HumanBytes(*bytes)))
        }
        Content::Text(hunks) if hunks.is_empty() && facts.is_empty() => facts.push("empty".into()),
        Content::Text(_) => {}
    }
    facts.join(" · ")
}

/// One row in `width` columns, without the first `shift` columns of its code.
pub fn line(
    row: Row,
    all: &[FileChange],
    shift: usize,
    width: usize,
    look: &Look,
) -> Line<'static> {
    let (file, theme) = (&all[row.file], look.theme);
    let last_number = |hunk: &Hunk| hunk.old_start.max(hunk.new_start) as usize + hunk.lines.len();
    let digits = hunks(file).last().map_or(0, last_number).to_string().len().max(3);
    match row.part {
        Part::Title => {
            let (mut title, size) = files::parts(file, theme.strong, look, width);
            title.extend(size);
            let rule = "─".repeat(width.saturating_sub(title.width() + 1));
            title.push_span(plain(format!(" {rule}"), theme.border));
            title
        }
        Part::Remark => plain(format!("  {}", remark(file)), theme.label).into(),
        Part::Hunk(hunk) => {
            let gutter = format!("{0:>digits$} {0:>digits$} ", "⋯");
            vec![look.muted(gutter), plain(&hunks(file)[hunk].heading, theme.hunk)].into()
        }
        Part::Line { hunk, line, old, new } => {
            let (old, new, blank) = (old.to_string(), new.to_string(), String::new());
            let (old, new, sign, style, code) = match &hunks(file)[hunk].lines[line] {
                changes::Line::Context(code) => (old, new, " ", Style::new(), code),
                changes::Line::Added(code) => (blank, new, "+", theme.added, code),
                changes::Line::Removed(code) => (old, blank, "-", theme.removed, code),
            };
            // A character has at most four bytes, so the rest of a huge line is never touched.
            let code = plain(&code[..code.floor_char_boundary((shift + width) * 4)], style);
            let (hidden, visible) = split_at_width(&code.content, shift);
            let edge = if hidden.trim().is_empty() { " " } else { "…" };
            let gutter = look.muted(format!("{old:>digits$} {new:>digits$} "));
            Line::from(vec![gutter, plain(format!("{sign}{edge}{visible}"), style)])
        }
        Part::Gap => Line::default(),
    }
}
