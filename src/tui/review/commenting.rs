//! The keys for comments: choosing lines, and opening the dialog for them.

use std::ops::RangeInclusive;

use super::comment_list::CommentList;
use super::comment_rows::side_of;
use super::compose::Compose;
use super::outline::{Row, code, hunks};
use super::reader::Reader;
use super::texts::TextEditor;
use crate::session::changes::Line;
use crate::session::comment::{Comment, MOST_LINES, Quote, Version};
use crate::tui::actions::Action;
use crate::tui::dialogs::Reply;
use crate::tui::keymap::key_for;
use crate::tui::layer::{Context, Flow};
use crate::tui::model::{Model, Tone};

impl Reader {
    /// `None` if the action is not about comments or the commit message.
    pub fn annotate(&mut self, action: Action, is_partial: bool, cx: &mut Context) -> Option<Flow> {
        let (loaded, model) = (self.document.loaded.clone(), &mut cx.model);
        let id = loaded.review.session.id;
        let outcome = match action {
            Action::EndFind if self.range_start.take().is_some() => Ok(Flow::Stay),
            Action::Range if self.range().is_none() => self.start_range(),
            Action::Range | Action::Comment => self.compose(id, is_partial, model).map(Flow::open),
            Action::Comments => Ok(Flow::open(CommentList::new(id))),
            Action::ShowComment(comment) => self.go_to_comment(comment, model.comments(id)),
            Action::EditMessage => Ok(Flow::open(TextEditor::new(loaded, model))),
            Action::Reply if !model.comments(id).is_empty() => {
                Ok(Flow::open(Reply::with_comments(model.session(id)?, model)))
            }
            _ => return None,
        };
        Some(outcome.unwrap_or_else(|advice| {
            model.say(Tone::Plain, advice);
            Flow::Stay
        }))
    }

    fn under_cursor(&self) -> Option<(usize, Row)> {
        self.document.get(self.cursor.checked_sub(self.header_rows)?)
    }

    fn start_range(&mut self) -> Result<Flow, String> {
        let Some((_, Row::Code { .. })) = self.under_cursor() else {
            return Err("Move the cursor to a line of code first".into());
        };
        self.range_start = self.document.spot(self.cursor - self.header_rows);
        Ok(Flow::Stay)
    }

    /// The rows from the start of the range to the cursor, counted as the cursor is.
    pub fn range(&self) -> Option<RangeInclusive<usize>> {
        let spot = self.range_start?;
        let line = spot.line?;
        let start = self.header_rows + self.document.find(spot.file, |row| row.shows(line))?;
        Some(start.min(self.cursor)..=start.max(self.cursor))
    }

    pub fn range_status(&self) -> Option<String> {
        let (end, cancel) = (key_for(Action::Comment), key_for(Action::EndFind));
        self.range().map(|_| format!("choosing lines: {end} comments, {cancel} cancels"))
    }

    fn compose(&mut self, id: u64, is_partial: bool, model: &Model) -> Result<Compose, String> {
        let (file, row) = self.under_cursor().ok_or("Move the cursor to a file or a line first")?;
        let range = self.range();
        if let Some(comment) = self.document.comment_rows.comment(row).filter(|_| range.is_none()) {
            return Ok(Compose::edit(id, comment, model));
        }
        let range = range.unwrap_or(self.cursor..=self.cursor);
        let rows: Vec<_> =
            range.filter_map(|at| self.document.get(at.checked_sub(self.header_rows)?)).collect();
        if rows.iter().skip(1).any(|(_, row)| matches!(row, Row::Title | Row::Hunk(_))) {
            return Err("A range must stay within one hunk".into());
        }
        let sides = [Version::New, Version::Old].into_iter();
        let mut choices: Vec<_> = sides.filter_map(|side| self.quote(&rows, side)).collect();
        choices.retain(|quote| quote.code.len() <= MOST_LINES);
        if choices.is_empty() && rows.len() > MOST_LINES {
            return Err(format!("A comment covers at most {MOST_LINES} lines"));
        }
        self.range_start = None;
        if self.document.is_folded(file) {
            self.document.set_folded(file, false);
        }
        let path = &self.document.loaded.review.files[file].path;
        Ok(Compose::new(id, path, choices, is_partial, model))
    }

    /// The code that `rows`, which are all of one hunk, show on one side.
    fn quote(&self, rows: &[(usize, Row)], side: Version) -> Option<Quote> {
        let mut shown = rows.iter().filter_map(|(_, row)| side_of(*row, side));
        let (hunk, first) = shown.next()?;
        let last = shown.next_back().map_or(first, |(_, last)| last);
        let hunk = &hunks(&self.document.loaded.review.files[rows[0].0])[hunk];
        let is_on_side = |line: &&Line| {
            !matches!(
                (line, side),
                (Line::Added(_), Version::Old) | (Line::Removed(_), Version::New)
            )
        };
        let lines: Vec<_> = hunk.lines.iter().filter(is_on_side).map(code).collect();
        let start = if side == Version::Old { hunk.old_start } else { hunk.new_start };
        Quote::of(side, (first.number, last.number), start, &lines)
    }

    fn go_to_comment(&mut self, id: u32, comments: &[Comment]) -> Result<Flow, String> {
        let comment = comments.iter().find(|comment| comment.id == id);
        let file = comment.and_then(|comment| self.document.loaded.file_at(&comment.path));
        let file = file.ok_or("That file is not among these changes")?;
        self.document.set_folded(file, false);
        let is_its = |row| self.document.comment_rows.comment(row).is_some_and(|it| it.id == id);
        let row = self.document.find(file, is_its).unwrap_or(self.document.start(file));
        self.cursor = self.header_rows + row;
        self.top = self.cursor.saturating_sub(self.page / 2);
        Ok(Flow::Stay)
    }

    /// Lays the comments out afresh if they have changed, and keeps the cursor on its line.
    pub fn show_comments(&mut self, comments: &[Comment], width: usize) {
        let comment_rows = &self.document.comment_rows;
        if comment_rows.comments == comments && comment_rows.width == width {
            return;
        }
        self.keeping_place(|document| document.set_comments(comments.into(), width));
    }
}
