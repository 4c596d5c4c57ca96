//! A preview of the first files, shown while a large diff is still loading.

use std::sync::Arc;

use ratatui::text::Line;

use super::outline::DiffPosition;
use super::reader::Reader;
use super::search::Search;
use super::{Loaded, ReviewScreen, files};
use crate::glyph::ELLIPSIS;
use crate::tui::actions::Action;
use crate::tui::layer::Context;
use crate::tui::model::Tone;
use crate::tui::ui::Ui;

pub const STILL_READING: &str = "Still reading the rest of the changes";

impl ReviewScreen {
    pub(super) fn shown(&self) -> Option<&Arc<Loaded>> {
        self.source.loaded().or(self.source.preview())
    }

    /// Whether `action` has to wait for the files that are not on screen yet.
    pub(super) fn needs_whole_diff(&self, action: Action) -> bool {
        use Action::*;
        self.source.preview().is_some()
            && matches!(
                action,
                Approve
                    | DropHunk
                    | DropFile
                    | MoreContext
                    | LessContext
                    | NextFinding
                    | PreviousFinding
                    | Comments
                    | SinceLook
                    | Turns
            )
    }

    /// Replaces the preview with the whole diff, once that has arrived or failed.
    pub(super) fn leave_preview(&mut self, cx: &mut Context) {
        if self.source.preview().is_none()
            && let Some(reader) = self.reader.take_if(|it| it.document.loaded.is_preview)
        {
            self.reader = self.source.loaded().map(|whole| reader.carry_over(whole, cx));
        }
    }
}

impl Loaded {
    /// The counts of files and lines. A preview knows the total of lines, but not of files.
    pub(super) fn totals(&self, ui: &Ui) -> Line<'static> {
        if !self.is_preview {
            return files::totals(&self.review.files, ui);
        }
        let (added, removed) = self.review.session.lines.unwrap_or_default();
        let mut line = Line::from(ui.strong(format!("{ELLIPSIS} files")));
        line.extend(files::counts(added, removed, ui));
        line
    }
}

impl Reader {
    /// A reader of `whole` with the same folds, search and line under the cursor.
    fn carry_over(self, whole: &Arc<Loaded>, cx: &mut Context) -> Self {
        let (preview, mut next) = (&self.document.loaded, Self::new(whole.clone(), cx));
        let search = self.search.as_ref().map(|search| search.text.clone());
        next.search = search.and_then(|text| Search::start(text, whole.clone(), &cx.jobs).ok());
        if preview.review.tree != whole.review.tree {
            // The preview showed other files than those that an approval would now land.
            cx.model.say(Tone::Plain, "The files have just changed; the review starts again");
            return next;
        }
        let named = |file: usize| whole.file_at(&preview.review.files[file].path);
        // A file that turns out to be renamed has other lines.
        let same =
            |file| named(file).filter(|it| whole.review.files[*it] == preview.review.files[file]);
        for (file, now) in (0..preview.outlines.len()).filter_map(|it| Some((it, same(it)?))) {
            next.document.set_folded(now, self.document.is_folded(file));
        }
        let comment_rows = &self.document.comment_rows;
        next.document.set_comments(comment_rows.comments.clone(), comment_rows.width);
        next.highlighter.inherit(&self.highlighter, same);
        next.range_start =
            self.range_start.and_then(|it| Some(DiffPosition { file: same(it.file)?, ..it }));
        (next.page, next.shift) = (self.page, self.shift);

        let list_start = self.header_rows - self.listed;
        next.listed = if self.listed > 0 { whole.tree.entries.len() + 1 } else { 0 };
        next.header_rows = list_start + next.listed;
        next.cursor = match (self.pointed_file(), self.row()) {
            (None, _) => self.cursor,
            (Some(file), None) => list_start + whole.tree.places[named(file).unwrap_or(0)],
            (Some(file), Some(row)) => {
                let within = same(file).map_or(0, |_| row - self.document.start(file));
                next.header_rows + next.document.start(named(file).unwrap_or(0)) + within
            }
        };
        next.top = next.cursor.saturating_sub(self.cursor.saturating_sub(self.top));
        next
    }
}
