//! The first files of the last snapshot stand in for a diff that takes long to read.

use std::sync::Arc;

use ratatui::text::Line;

use super::outline::Spot;
use super::reader::Reader;
use super::search::Search;
use super::{Loaded, ReviewScreen, files};
use crate::glyph::ELLIPSIS;
use crate::tui::actions::Action;
use crate::tui::layer::Context;
use crate::tui::look::Look;
use crate::tui::model::Tone;

pub const STILL_READING: &str = "Still reading the rest of the changes";

impl ReviewScreen {
    pub(super) fn shown(&self) -> Option<&Arc<Loaded>> {
        self.source.loaded().or(self.source.opening())
    }

    /// Whether `action` has to wait for the files that are not on screen yet.
    pub(super) fn awaits_rest(&self, action: Action) -> bool {
        use Action::*;
        self.source.opening().is_some()
            && matches!(
                action,
                Approve
                    | DropHunk
                    | DropFile
                    | NextFinding
                    | PreviousFinding
                    | Comments
                    | SinceLook
                    | Turns
            )
    }

    /// Replaces the opening with the whole, once that has come or failed.
    pub(super) fn leave_opening(&mut self, cx: &mut Context) {
        if self.source.opening().is_none()
            && let Some(reader) = self.reader.take_if(|it| it.document.loaded.is_opening)
        {
            self.reader = self.source.loaded().map(|whole| reader.carry_over(whole, cx));
        }
    }
}

impl Loaded {
    /// An opening knows the lines of the whole, but not the number of its files.
    pub(super) fn totals(&self, look: &Look) -> Line<'static> {
        if !self.is_opening {
            return files::totals(&self.review.files, look);
        }
        let (added, removed) = self.review.session.lines.unwrap_or_default();
        let mut line = Line::from(look.strong(format!("{ELLIPSIS} files")));
        line.extend(files::counts(added, removed, look));
        line
    }
}

impl Reader {
    /// A reader of `whole` with the same folds, search and line under the cursor.
    fn carry_over(self, whole: &Arc<Loaded>, cx: &mut Context) -> Self {
        let (opening, mut next) = (&self.document.loaded, Self::new(whole.clone(), cx));
        let search = self.search.as_ref().map(|search| search.text.clone());
        next.search = search.and_then(|text| Search::start(text, whole.clone(), &cx.jobs).ok());
        if opening.review.tree != whole.review.tree {
            // What was read so far may not be what an approval would name.
            cx.model.say(Tone::Plain, "The files have just changed; the review starts again");
            return next;
        }
        let named = |file: usize| whole.file_at(&opening.review.files[file].path);
        // A file that turns out to be renamed has other lines.
        let same =
            |file| named(file).filter(|it| whole.review.files[*it] == opening.review.files[file]);
        for (file, now) in (0..opening.outlines.len()).filter_map(|it| Some((it, same(it)?))) {
            next.document.set_folded(now, self.document.is_folded(file));
        }
        let remarks = &self.document.remarks;
        next.document.set_comments(remarks.comments.clone(), remarks.width);
        next.painter.inherit(&self.painter, same);
        next.range_start =
            self.range_start.and_then(|it| Some(Spot { file: same(it.file)?, ..it }));
        (next.page, next.shift) = (self.page, self.shift);

        let list_start = self.lead - self.listed;
        next.listed = if self.listed > 0 { whole.tree.entries.len() + 1 } else { 0 };
        next.lead = list_start + next.listed;
        next.cursor = match (self.pointed_file(), self.row()) {
            (None, _) => self.cursor,
            (Some(file), None) => list_start + whole.tree.places[named(file).unwrap_or(0)],
            (Some(file), Some(row)) => {
                let within = same(file).map_or(0, |_| row - self.document.start(file));
                next.lead + next.document.start(named(file).unwrap_or(0)) + within
            }
        };
        next.top = next.cursor.saturating_sub(self.cursor.saturating_sub(self.top));
        next
    }
}
