//! Changed files as lines of text.

use ratatui::text::{Line, Span};

use crate::glyph::MINUS;
use crate::session::changes::{ChangeKind, Content, FileChange};
use crate::text;
use crate::tui::lines::{keep_end, plain, spread};
use crate::tui::look::Look;

/// `3 files  +84 −12`.
pub fn totals(files: &[FileChange], look: &Look) -> Line<'static> {
    let (added, removed) =
        files.iter().fold((0, 0), |(a, r), file| (a + file.added, r + file.removed));
    let mut line = Line::from(look.strong(text::count(files.len(), "file")));
    line.extend(counts(added, removed, look));
    line
}

pub fn counts(added: usize, removed: usize, look: &Look) -> Vec<Span<'static>> {
    let added = (added > 0).then(|| plain(format!(" +{added}"), look.theme.added));
    let removed = (removed > 0).then(|| plain(format!(" {MINUS}{removed}"), look.theme.removed));
    added.into_iter().chain(removed).collect()
}

pub fn line(file: &FileChange, look: &Look, width: usize) -> Line<'static> {
    let size = size(file, look);
    let path = keep_end(look.text(&file.path), width.saturating_sub(size.width() + 3));
    spread(vec![letter(file, look), path], size, width)
}

/// The kind of change.
pub fn letter(file: &FileChange, look: &Look) -> Span<'static> {
    match file.kind {
        ChangeKind::Added => plain("A ", look.theme.added),
        ChangeKind::Modified => plain("M ", look.theme.busy),
        ChangeKind::Deleted => plain("D ", look.theme.removed),
        ChangeKind::Renamed { .. } => plain("R ", look.theme.label),
    }
}

pub fn size(file: &FileChange, look: &Look) -> Line<'static> {
    match file.content {
        Content::Binary { .. } => Line::from(look.muted(" binary")),
        _ => Line::from(counts(file.added, file.removed, look)),
    }
}
