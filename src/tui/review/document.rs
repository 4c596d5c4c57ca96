//! All files' rows as one list, with some files folded.

use std::collections::HashMap;
use std::sync::Arc;

use super::Loaded;
use super::comment_rows::CommentRows;
use super::outline::{DiffPosition, Row};
use crate::session::comment::Comment;

pub struct Document {
    pub loaded: Arc<Loaded>,
    pub comment_rows: CommentRows,
    /// How many rows each image takes that has arrived.
    image_heights: HashMap<usize, usize>,
    /// All rows of the files of those images.
    image_rows: HashMap<usize, Vec<Row>>,
    split: bool,
    folded: Vec<bool>,
    /// The index of each file's first row, followed by the number of all rows.
    starts: Vec<usize>,
}

impl Document {
    pub fn new(loaded: Arc<Loaded>, split: bool, folded: Vec<bool>) -> Self {
        let mut document = Self {
            loaded,
            split,
            folded,
            starts: Vec::new(),
            comment_rows: CommentRows::default(),
            image_heights: HashMap::new(),
            image_rows: HashMap::new(),
        };
        document.count_rows();
        document
    }

    fn count_rows(&mut self) {
        let mut starts = vec![0];
        for file in 0..self.folded.len() {
            starts.push(starts[file] + self.rows(file).len());
        }
        self.starts = starts;
    }

    fn rows(&self, file: usize) -> &[Row] {
        if self.folded[file] { &[Row::Title] } else { self.unfolded_rows(file) }
    }

    fn unfolded_rows(&self, file: usize) -> &[Row] {
        self.image_rows.get(&file).map_or_else(|| self.text_rows(file), Vec::as_slice)
    }

    fn text_rows(&self, file: usize) -> &[Row] {
        self.comment_rows
            .rows
            .get(&file)
            .map_or(self.loaded.outlines[file].rows(self.split), |it| it)
    }

    pub fn set_comments(&mut self, comments: Vec<Comment>, width: usize) {
        self.comment_rows = CommentRows::new(comments, width, &self.loaded, self.split);
        self.set_image_heights(self.image_heights.clone());
    }

    pub fn set_image_heights(&mut self, heights: HashMap<usize, usize>) {
        let with_image = |(file, height): (&usize, &usize)| {
            let mut rows = self.text_rows(*file).to_vec();
            let gap = rows.len() - 1;
            rows.splice(gap..gap, (0..*height).map(Row::Image));
            (*file, rows)
        };
        self.image_rows = heights.iter().map(with_image).collect();
        self.image_heights = heights;
        self.count_rows();
    }

    /// Shows the same files with other context, and keeps the folds and comments.
    pub fn set_loaded(&mut self, loaded: Arc<Loaded>) {
        self.loaded = loaded;
        self.set_split(self.split);
    }

    /// The first wanted row of `file` that is not folded away.
    pub fn find(&self, file: usize, wanted: impl Fn(Row) -> bool) -> Option<usize> {
        Some(self.start(file) + self.rows(file).iter().position(|row| wanted(*row))?)
    }

    pub fn len(&self) -> usize {
        self.starts[self.folded.len()]
    }

    pub fn start(&self, file: usize) -> usize {
        self.starts[file]
    }

    pub fn is_split(&self, file: usize) -> bool {
        self.split && self.loaded.outlines[file].has_sides()
    }

    pub fn set_split(&mut self, split: bool) {
        self.split = split;
        self.set_comments(self.comment_rows.comments.clone(), self.comment_rows.width);
    }

    pub fn is_folded(&self, file: usize) -> bool {
        self.folded[file]
    }

    pub fn set_folded(&mut self, file: usize, folded: bool) {
        self.folded[file] = folded;
        self.count_rows();
    }

    /// A row with its file.
    pub fn get(&self, at: usize) -> Option<(usize, Row)> {
        let file = self.starts.partition_point(|start| *start <= at) - 1;
        (at < self.len()).then(|| (file, self.rows(file)[at - self.starts[file]]))
    }

    pub fn spot(&self, at: usize) -> Option<DiffPosition> {
        let (file, row) = self.get(at)?;
        let line = match row {
            Row::Title | Row::Image(_) => None,
            Row::Hunk(hunk) => Some((hunk, 0)),
            Row::Code { hunk, old, new } => Some((hunk, new.or(old)?.index)),
            Row::Gap | Row::Comment(_) => {
                let is_code = |at: &usize| !matches!(self.get(*at), Some((_, Row::Comment(_))));
                return self.spot((0..at).rfind(is_code)?);
            }
        };
        Some(DiffPosition { file, line })
    }

    /// The row that shows `spot`, unfolding its file if need be.
    pub fn reveal(&mut self, spot: DiffPosition) -> usize {
        match spot.line {
            Some(line) => self.reveal_where(spot.file, |row| row.shows(line)),
            None => self.start(spot.file),
        }
    }

    /// Unfolds `file` and returns its first wanted row, or else its title.
    pub fn reveal_where(&mut self, file: usize, wanted: impl Fn(Row) -> bool) -> usize {
        self.set_folded(file, false);
        self.find(file, wanted).unwrap_or(self.start(file))
    }

    /// The nearest wanted row after `from`, or before it. `None` is above the first row.
    pub fn seek(
        &self,
        from: Option<usize>,
        forward: bool,
        wanted: fn(Row) -> bool,
    ) -> Option<usize> {
        let found = |file: usize| {
            let rows = self.rows(file).iter().enumerate();
            rows.filter(move |(_, row)| wanted(**row)).map(move |(at, _)| self.starts[file] + at)
        };
        let here = from.and_then(|at| self.get(at)).map(|(file, _)| file);
        if forward {
            (here.unwrap_or(0)..self.folded.len()).flat_map(found).find(|at| Some(*at) > from)
        } else {
            (0..=here?).flat_map(found).rfind(|at| Some(*at) < from)
        }
    }

    /// The line of the new file that is nearest to a row.
    pub fn line_near(&self, at: usize) -> Option<u32> {
        let (file, _) = self.get(at)?;
        let rows = self.unfolded_rows(file);
        let (before, after) = rows.split_at(at - self.start(file));
        after.iter().chain(before.iter().rev()).find_map(|row| row.number())
    }
}
