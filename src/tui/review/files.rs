//! Changed files as lines of text.

use ratatui::text::{Line, Span};

use crate::glyph::MINUS;
use crate::session::changes::{ChangeKind, Content, FileChange};
use crate::text;
use crate::tui::lines::{keep_end, plain, spread};
use crate::tui::ui::Ui;

/// `3 files  +84 −12`.
pub fn totals(files: &[FileChange], ui: &Ui) -> Line<'static> {
    let (added, removed) =
        files.iter().fold((0, 0), |(a, r), file| (a + file.added, r + file.removed));
    let mut line = Line::from(ui.strong(text::count(files.len(), "file")));
    line.extend(counts(added, removed, ui));
    line
}

pub fn counts(added: usize, removed: usize, ui: &Ui) -> Vec<Span<'static>> {
    let added = (added > 0).then(|| plain(format!(" +{added}"), ui.theme.added));
    let removed = (removed > 0).then(|| plain(format!(" {MINUS}{removed}"), ui.theme.removed));
    added.into_iter().chain(removed).collect()
}

pub fn line(file: &FileChange, ui: &Ui, width: usize) -> Line<'static> {
    let size = size(file, ui);
    let path = keep_end(ui.text(&file.path), width.saturating_sub(size.width() + 3));
    spread(vec![letter(file, ui), path], size, width)
}

/// The kind of change.
pub fn letter(file: &FileChange, ui: &Ui) -> Span<'static> {
    match file.kind {
        ChangeKind::Added => plain("A ", ui.theme.added),
        ChangeKind::Modified => plain("M ", ui.theme.busy),
        ChangeKind::Deleted => plain("D ", ui.theme.removed),
        ChangeKind::Renamed { .. } => plain("R ", ui.theme.label),
    }
}

pub fn size(file: &FileChange, ui: &Ui) -> Line<'static> {
    match file.content {
        Content::Binary { .. } => Line::from(ui.muted(" binary")),
        _ => Line::from(counts(file.added, file.removed, ui)),
    }
}
