//! Drops the hunk or file under the cursor, and finds the same place in what is left.

use super::outline::{Row, hunks};
use super::reader::Reader;
use crate::protocol::daemon::{DropParts, Target};
use crate::session::changes::Part;
use crate::tui::actions::Action;
use crate::tui::commands::ask_and_report;
use crate::tui::jobs::Task;
use crate::tui::keymap::key_for;
use crate::tui::layer::Context;
use crate::tui::model::Tone;
use crate::user_env;

#[derive(Default)]
pub struct Dropping {
    /// The request that is under way, which ends with whether the part was dropped.
    task: Option<Task<bool>>,
    place: Option<Place>,
}

/// Where the cursor was. Files and hunks before a dropped one keep their indexes.
struct Place {
    file: usize,
    hunk: Option<usize>,
    /// How far the cursor is from the top of the screen.
    height: usize,
}

impl Dropping {
    pub fn is_under_way(&self) -> bool {
        self.task.is_some()
    }

    pub fn start(&mut self, action: Action, reader: &Reader, cx: &mut Context) {
        let Some(file) = reader.pointed_file() else {
            return cx.model.say(Tone::Plain, "Move the cursor to a file first");
        };
        let review = &reader.document.loaded.review;
        let spot = reader.row().and_then(|row| reader.document.spot(row));
        let hunk = spot.and_then(|spot| Some(spot.line?.0)).filter(|_| action == Action::DropHunk);
        let hunks = hunks(&review.files[file]);
        if action == Action::DropHunk && hunk.is_none() {
            let key = key_for(Action::DropFile);
            return cx
                .model
                .say(Tone::Plain, format!("Move into a hunk first; {key} drops the file"));
        }
        let line = hunk.map(|hunk| hunks[hunk].new_start.max(1));
        let request = DropParts {
            target: Target::Id(review.session.id),
            tree: Some(review.tree.clone()),
            env: user_env::of(&cx.jobs.project),
            parts: vec![Part { path: review.files[file].path.clone(), line }],
        };
        let height = reader.cursor.saturating_sub(reader.top);
        self.place = Some(Place { file, hunk, height });
        self.task = Some(ask_and_report(request, &cx.jobs));
    }

    /// The position at which the reloaded screen starts, once something has been dropped.
    pub fn finish(&mut self) -> Option<Self> {
        let is_dropped = self.task.as_ref()?.take()?;
        let place = std::mem::take(self).place;
        is_dropped.then_some(Self { task: None, place })
    }

    pub fn restore_place(&mut self, reader: &mut Reader) {
        let is_reloaded = self.task.is_none();
        let Some(Place { file, hunk, height }) = self.place.take_if(|_| is_reloaded) else {
            return;
        };
        let files = &reader.document.loaded.review.files;
        let Some(file) = files.len().checked_sub(1).map(|last| last.min(file)) else { return };
        let row = match hunk.zip(hunks(&files[file]).len().checked_sub(1)) {
            Some((dropped, last)) => reader.document.reveal_where(
                file,
                |row| matches!(row, Row::Code { hunk, .. } if hunk == dropped.min(last)),
            ),
            None => reader.document.start(file),
        };
        reader.cursor = reader.header_rows + row;
        reader.top = reader.cursor.saturating_sub(height);
    }
}
