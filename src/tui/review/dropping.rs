//! Drops the hunk or file under the cursor, undoes that, and finds the place in the new changes.

use anyhow::Result;

use super::Loaded;
use super::outline::{Row, hunks};
use super::reader::Reader;
use crate::protocol::client;
use crate::protocol::daemon::{DropParts, Target};
use crate::protocol::review::UndoDrop;
use crate::session::changes::Part;
use crate::tui::actions::Action;
use crate::tui::commands::report;
use crate::tui::jobs::{Jobs, Message, Task};
use crate::tui::keymap::key_for;
use crate::tui::layer::Context;
use crate::tui::model::Tone;
use crate::{text, user_env};

#[derive(Default)]
pub struct Dropping {
    /// The request that is under way, which ends with where to go if it has changed the files.
    task: Option<Task<Option<Place>>>,
    /// Undos that were asked for meanwhile.
    waiting_undos: usize,
    /// Where to go once the last request has ended and the changes are loaded again.
    place: Option<Place>,
}

enum Place {
    /// Where the cursor was. Files and hunks before a dropped one keep their indexes.
    Dropped {
        file: usize,
        hunk: Option<usize>,
        /// How far the cursor is from the top of the screen.
        height: usize,
    },
    BroughtBack(Option<Part>),
}

impl Dropping {
    pub fn is_under_way(&self) -> bool {
        self.task.is_some()
    }

    /// `loaded` are the changes without any context that `reader` has added to them.
    pub fn start(&mut self, action: Action, reader: &Reader, loaded: &Loaded, cx: &mut Context) {
        let Some(file) = reader.pointed_file() else {
            return cx.model.say(Tone::Plain, "Move the cursor to a file first");
        };
        let review = &loaded.review;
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
        let part = Part { path: review.files[file].path.clone(), line };
        let done =
            format!("Dropped {}; {} brings it back", part.describe(), key_for(Action::UndoDrop));
        let request = DropParts {
            target: Target::Id(review.session.id),
            tree: Some(review.tree.clone()),
            env: user_env::of(&cx.jobs.project),
            parts: vec![part],
        };
        let place = Place::Dropped { file, hunk, height: reader.cursor.saturating_sub(reader.top) };
        self.run(&cx.jobs, |jobs| client::ask(&jobs.project, request).map(|_| (done, place)));
    }

    pub fn undo(&mut self, id: u64, jobs: &Jobs) {
        if self.is_under_way() {
            return self.waiting_undos += 1;
        }
        let request = UndoDrop { target: Target::Id(id), env: user_env::of(&jobs.project) };
        self.run(jobs, |jobs| {
            let parts = client::ask(&jobs.project, request)?;
            let names: Vec<_> = parts.iter().map(Part::to_string).collect();
            let done = format!("Brought back {}", text::listed(&names));
            Ok((done, Place::BroughtBack(parts.into_iter().next())))
        });
    }

    /// The outcome is reported even if the review has closed by then.
    fn run(
        &mut self,
        jobs: &Jobs,
        work: impl FnOnce(&Jobs) -> Result<(String, Place)> + Send + 'static,
    ) {
        self.task = Some(jobs.spawn(|jobs| {
            let mut place = None;
            let outcome = work(jobs).map(|(done, new_place)| {
                place = Some(new_place);
                done
            });
            jobs.post(Message::Apply(Box::new(|model| report(model, outcome))));
            place
        }));
    }

    /// What the reloaded screen starts with, once all requests have ended and one changed the files.
    pub fn finish(&mut self, id: u64, jobs: &Jobs) -> Option<Self> {
        let place = self.task.as_ref()?.take()?;
        // After a refusal, a waiting undo would take back something else than the user meant.
        let waiting_undos = if place.is_some() { self.waiting_undos } else { 0 };
        let place = place.or(self.place.take());
        *self = Self::default();
        let Some(waiting_undos) = waiting_undos.checked_sub(1) else {
            return place.is_some().then_some(Self { place, ..Self::default() });
        };
        self.undo(id, jobs);
        (self.waiting_undos, self.place) = (waiting_undos, place);
        None
    }

    pub fn restore_place(&mut self, reader: &mut Reader) {
        let is_reloaded = self.task.is_none();
        let loaded = reader.document.loaded.clone();
        let (row, height) = match self.place.take_if(|_| is_reloaded) {
            Some(Place::Dropped { file, hunk, height }) => {
                let Some(last) = loaded.outlines.len().checked_sub(1) else { return };
                let file = last.min(file);
                let row = match hunk.zip(hunks(&loaded.review.files[file]).len().checked_sub(1)) {
                    Some((dropped, last)) => reader.document.reveal_where(
                        file,
                        |row| matches!(row, Row::Code { hunk, .. } if hunk == dropped.min(last)),
                    ),
                    None => reader.document.start(file),
                };
                (row, height)
            }
            Some(Place::BroughtBack(Some(Part { path, line }))) => {
                let Some(file) = loaded.file_at(&path) else { return };
                let is_there = |row: Row| line.is_some() && row.number() >= line;
                (reader.document.reveal_where(file, is_there), reader.page / 3)
            }
            _ => return,
        };
        reader.cursor = reader.header_rows + row;
        reader.top = reader.cursor.saturating_sub(height);
    }
}
