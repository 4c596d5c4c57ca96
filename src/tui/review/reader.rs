//! The user's place in the changes, and every way of moving it.

use std::sync::Arc;

use super::Loaded;
use super::context::Expansion;
use super::document::Document;
use super::highlight::Highlighter;
use super::images::Images;
use super::outline::{DiffPosition, LOCKFILE, Row};
use super::search::Search;
use crate::process::editor;
use crate::protocol::daemon::{GetComments, Target};
use crate::session::view::{GateStatus, SessionView};
use crate::tui::actions::Action;
use crate::tui::jobs::Jobs;
use crate::tui::layer::Context;
use crate::tui::model::{Model, Tone};
use crate::tui::scroll::Motion;

const SHIFT_STEP: usize = 16;

/// `cursor` and `top` count the rows of the summary and then those of the document.
pub struct Reader {
    pub document: Document,
    pub highlighter: Highlighter,
    pub images: Images,
    pub expansion: Expansion,
    pub search: Option<Search>,
    /// How many rows come before the document.
    pub header_rows: usize,
    /// How many of the rows before the document are the file tree and the gap below it.
    pub listed: usize,
    pub cursor: usize,
    pub top: usize,
    pub page: usize,
    pub shift: usize,
    pub range_start: Option<DiffPosition>,
    last_note: Option<usize>,
}

/// A finding or a flag: its file, its line and what it says.
pub type Note<'a> = (usize, Option<u32>, &'a str);

pub fn notes<'a>(loaded: &Loaded, session: &'a SessionView) -> Vec<Note<'a>> {
    let gates = session.gates.iter().filter(|gate| gate.status != GateStatus::Stale);
    let findings = gates.flat_map(|gate| &gate.findings).map(|it| (&it.path, it.line, &it.message));
    let all = findings.chain(session.flags.iter().map(|flag| (&flag.path, None, &flag.why)));
    all.filter_map(|(path, line, text)| Some((loaded.file_at(path)?, line, text.as_str())))
        .collect()
}

impl Reader {
    pub fn new(loaded: Arc<Loaded>, cx: &Context) -> Self {
        let session = loaded.session(&cx.model);
        let mut folded: Vec<_> =
            loaded.outlines.iter().map(|file| file.fold_reason.is_some()).collect();
        for (file, line, _) in notes(&loaded, &session) {
            // Every changed lockfile is flagged, so that flag alone does not unfold it.
            folded[file] &= line.is_none() && loaded.outlines[file].fold_reason == Some(LOCKFILE);
        }
        for (file, folded) in folded.iter_mut().enumerate() {
            *folded |= loaded.is_viewed(file, &cx.model);
        }
        if !loaded.is_preview && !cx.model.comments(session.id).is_empty() {
            // Comments that have moved show their quotes until an overview brings their new lines.
            cx.jobs.ask(GetComments(Target::Id(session.id)), |_, _| ());
        }
        Self {
            highlighter: Highlighter::start(loaded.clone(), &cx.jobs),
            images: Images::start(loaded.clone(), &cx.jobs),
            expansion: Expansion::default(),
            document: Document::new(loaded, cx.model.side_by_side, folded),
            search: None,
            header_rows: 0,
            listed: 0,
            cursor: 0,
            top: 0,
            page: 0,
            shift: 0,
            range_start: None,
            last_note: None,
        }
    }

    /// The cursor's row in the document.
    pub fn row(&self) -> Option<usize> {
        self.cursor.checked_sub(self.header_rows)
    }

    pub fn is_in_summary(&self) -> bool {
        self.cursor < self.header_rows - self.listed
    }

    pub fn file(&self) -> Option<usize> {
        Some(self.document.get(self.row()?)?.0)
    }

    /// The file under the cursor, in the diff or in the tree above it.
    pub fn pointed_file(&self) -> Option<usize> {
        let entry = self
            .cursor
            .checked_sub(self.header_rows - self.listed)
            .filter(|_| self.row().is_none());
        self.file().or_else(|| Some(self.document.loaded.tree.entries.get(entry?)?.file))
    }

    pub fn last(&self) -> usize {
        (self.header_rows + self.document.len()).saturating_sub(1)
    }

    pub fn go_to_file(&mut self, file: usize) {
        self.cursor = self.header_rows + self.document.start(file);
        self.top = self.cursor;
    }

    /// Scrolls only if the row is out of sight, and then shows what leads up to it.
    fn go_to_row(&mut self, row: usize) {
        self.cursor = self.header_rows + row;
        if !(self.top..self.top + self.page).contains(&self.cursor) {
            self.top = self.cursor.saturating_sub(self.page / 3);
        }
    }

    /// Lets `change` add or remove rows, while the cursor's row stays where it is on screen.
    /// A row that goes away leaves the cursor on its hunk, or else on its file.
    pub fn keeping_place(&mut self, change: impl FnOnce(&mut Document)) {
        let is_comment = |at| matches!(self.document.get(at), Some((_, Row::Comment(_))));
        let row = self.row().and_then(|row| (0..=row).rfind(|at| !is_comment(*at)));
        let held = row.and_then(|at| Some((at, self.document.get(at)?)));
        change(&mut self.document);
        let Some((before, (file, row))) = held else { return };
        let same = self.document.find(file, |other| other.is_same_line(row));
        let hunk = || self.document.find(file, |it| it.hunk().is_some() && it.hunk() == row.hunk());
        let now = same.or_else(hunk).unwrap_or(self.document.start(file));
        self.cursor = self.header_rows + now;
        // It does not scroll rows away only to show blank ones.
        let furthest = (self.last() + 1).saturating_sub(self.page).max(self.top);
        self.top = (self.top + now).saturating_sub(before).min(furthest);
    }

    /// Shows the same files with other context.
    pub fn replace_lines(&mut self, loaded: Arc<Loaded>, jobs: &Jobs) {
        let (old, new) = (&self.document.loaded.review.files, &loaded.review.files);
        let same: Vec<_> = old.iter().zip(new).map(|(old, new)| old == new).collect();
        let highlighter = Highlighter::start(loaded.clone(), jobs);
        highlighter.inherit(&self.highlighter, |file| same[file].then_some(file));
        self.highlighter = highlighter;
        self.search = self.search.take().and_then(|search| search.again(loaded.clone(), jobs));
        self.range_start = None;
        self.keeping_place(|document| document.set_loaded(loaded));
    }

    /// Makes room for the images that have arrived, in a diff of `width` columns.
    pub fn show_images(&mut self, width: usize) {
        if let Some(heights) = self.images.lay_out((width, self.page)) {
            self.keeping_place(|document| document.set_image_heights(heights));
        }
    }

    /// Asks for the images among the rows on screen.
    pub fn request_images(&self) {
        let rows =
            (self.top..self.top + self.page).filter_map(|at| at.checked_sub(self.header_rows));
        let files = rows.filter_map(|row| Some(self.document.get(row)?.0));
        self.images
            .request(files.filter(|it| !self.document.is_folded(*it)), &self.document.loaded);
    }

    /// Carries out an action that moves or folds. False for any other action.
    pub fn act(&mut self, action: Action, model: &mut Model) -> bool {
        use Action::*;
        match action {
            Move(motion) => self.step(motion),
            Next | Previous => self.jump(action == Next, |row| row == Row::Title),
            NextMatch | PreviousMatch if self.search.is_some() => {
                self.go_to_match(action == NextMatch)
            }
            NextHunk | PreviousHunk | NextMatch | PreviousMatch => {
                let forward = matches!(action, NextHunk | NextMatch);
                self.jump(forward, |row| matches!(row, Row::Title | Row::Hunk(1..)));
            }
            NextFinding | PreviousFinding => self.go_to_note(action == NextFinding, model),
            Right => self.shift += SHIFT_STEP,
            Left => self.shift = self.shift.saturating_sub(SHIFT_STEP),
            SideBySide => self.switch_layout(model),
            Fold | Viewed | OpenEditor => match self.pointed_file() {
                None => model.say(Tone::Plain, "Move the cursor to a file first"),
                Some(file) if action == Fold => self.fold(file),
                Some(file) if action == Viewed => self.mark_viewed(file, model),
                Some(file) => self.edit(file, model),
            },
            _ => return false,
        }
        true
    }

    fn step(&mut self, motion: Motion) {
        let page = self.page.saturating_sub(2);
        self.cursor = motion.apply(self.cursor, page, self.last());
        if matches!(motion, Motion::PageDown | Motion::PageUp) {
            // A jump may have gone further than scrolling does.
            let last = (self.last() + 1).saturating_sub(self.page).max(self.top);
            self.top = motion.apply(self.top, page, last);
        }
    }

    fn jump(&mut self, forward: bool, wanted: fn(Row) -> bool) {
        self.cursor = match self.document.seek(self.row(), forward, wanted) {
            Some(row) => self.header_rows + row,
            None if forward => return,
            None => 0,
        };
        self.top = self.cursor;
    }

    pub fn go_to_match(&mut self, forward: bool) {
        let (row, Some(search)) = (self.row(), &self.search) else { return };
        let spot = row.and_then(|row| self.document.spot(row));
        let Some((index, spot)) = search.step(row, spot, forward) else { return };
        let row = self.document.reveal(spot);
        self.search.iter_mut().for_each(|search| search.current = Some((index, row)));
        self.go_to_row(row);
    }

    fn go_to_note(&mut self, forward: bool, model: &mut Model) {
        let session = self.document.loaded.session(model);
        let mut notes = notes(&self.document.loaded, &session);
        notes.sort_unstable();
        let count = notes.len();
        if count == 0 {
            return model.say(Tone::Plain, "There are no findings in these files");
        }
        let index = if forward {
            self.last_note.map_or(0, |last| last + 1)
        } else {
            self.last_note.unwrap_or(0) + count - 1
        } % count;
        let (file, line, text) = notes[index];
        let row = self.document.reveal_where(file, |row| line.is_some() && row.number() == line);
        self.last_note = Some(index);
        self.go_to_row(row);
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        model.say(Tone::Plain, format!("Finding {} of {count}{line}: {text}", index + 1));
    }

    fn switch_layout(&mut self, model: &mut Model) {
        let spot = self.row().and_then(|row| self.document.spot(row));
        let height = self.cursor.saturating_sub(self.top);
        model.side_by_side ^= true;
        self.document.set_split(model.side_by_side);
        if let Some(spot) = spot {
            self.cursor = self.header_rows + self.document.reveal(spot);
            self.top = self.cursor.saturating_sub(height);
        }
    }

    fn fold(&mut self, file: usize) {
        if self.row().is_none() {
            self.document.set_folded(file, false);
            return self.go_to_file(file);
        }
        self.document.set_folded(file, !self.document.is_folded(file));
        self.go_to_row(self.document.start(file));
    }

    fn mark_viewed(&mut self, file: usize, model: &mut Model) {
        let loaded = self.document.loaded.clone();
        let mark = loaded.viewed_mark(file);
        let is_viewed = !model.viewed.remove(&mark) && model.viewed.insert(mark);
        model.unsaved_marks.push(mark);
        self.document.set_folded(file, is_viewed);
        if self.row().is_some() {
            let mut round = (file..loaded.outlines.len()).chain(0..file);
            let next = round.find(|file| !loaded.is_viewed(*file, model));
            self.go_to_file(next.unwrap_or(file));
        }
    }

    fn edit(&self, file: usize, model: &mut Model) {
        let review = &self.document.loaded.review;
        let line = self.row().and_then(|row| self.document.line_near(row)).unwrap_or(1);
        match editor::at_line(&review.session.worktree, &review.files[file].path, line) {
            Ok(command) => model.editor = Some(command),
            Err(error) => model.say(Tone::Failed, format!("{error:#}")),
        }
    }
}
