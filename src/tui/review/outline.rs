//! One file's diff as rows. Rows only point into the changes; text is laid out when it is on screen.

use std::ops::Range;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::git::TreeId;
use crate::session::changes::{ChangeKind, Content, FileChange, Hunk, Line};
use crate::worktree::is_lockfile;

pub const LOCKFILE: &str = "lockfile";
const GENERATED_ENDINGS: [&str; 7] =
    [".min.js", ".min.css", ".js.map", ".css.map", ".pb.go", "_pb2.py", ".g.dart"];
const HEADER_LINES: usize = 5;

pub struct Outline {
    unified: Vec<Row>,
    /// The rows of the side-by-side layout. Empty for a file that has only one side.
    split: Vec<Row>,
    /// A hash of the file's change, so that a viewed mark lapses when the change does.
    pub fingerprint: u64,
    /// Why the file starts folded.
    pub fold_reason: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Row {
    Title,
    Hunk(usize),
    /// An unchanged line is on both sides.
    Code {
        hunk: usize,
        old: Option<Side>,
        new: Option<Side>,
    },
    Gap,
    /// A part of a comment.
    Comment(usize),
    /// A row of an image.
    Image(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Side {
    /// The line's index in its hunk.
    pub index: usize,
    pub number: u32,
}

/// A place in the changes, whatever the layout and the folds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DiffPosition {
    pub file: usize,
    /// A hunk and a line of it, or `None` for the file's title.
    pub line: Option<(usize, usize)>,
}

impl Row {
    pub fn shows(self, (wanted, index): (usize, usize)) -> bool {
        matches!(self, Self::Code { hunk, old, new }
            if hunk == wanted && old.into_iter().chain(new).any(|side| side.index == index))
    }

    pub fn hunk(self) -> Option<usize> {
        if let Self::Hunk(hunk) | Self::Code { hunk, .. } = self { Some(hunk) } else { None }
    }

    /// Whether both rows of a file show the same, however much context their hunks have.
    pub fn is_same_line(self, other: Self) -> bool {
        let numbers = |row| match row {
            Self::Code { old, new, .. } => Some([old, new].map(|side| Some(side?.number))),
            _ => None,
        };
        self == other || numbers(self).is_some() && numbers(self) == numbers(other)
    }

    /// The number of the row's line in the new file.
    pub fn number(self) -> Option<u32> {
        if let Self::Code { new, .. } = self { Some(new?.number) } else { None }
    }
}

impl Outline {
    pub fn of(file: &FileChange, tree: &TreeId) -> Self {
        let has_sides = !matches!(file.kind, ChangeKind::Added | ChangeKind::Deleted);
        Self {
            unified: rows(file, false),
            split: if has_sides { rows(file, true) } else { Vec::new() },
            fingerprint: fingerprint(file, tree),
            fold_reason: fold_reason(file),
        }
    }

    pub fn has_sides(&self) -> bool {
        !self.split.is_empty()
    }

    pub fn rows(&self, split: bool) -> &[Row] {
        if split && self.has_sides() { &self.split } else { &self.unified }
    }
}

pub fn hunks(file: &FileChange) -> &[Hunk] {
    if let Content::Text(hunks) = &file.content { hunks } else { &[] }
}

pub fn code(line: &Line) -> &str {
    let (Line::Context(code) | Line::Added(code) | Line::Removed(code)) = line;
    code
}

/// The lines of the new file that a hunk shows, counted from 0.
pub fn new_lines(hunk: &Hunk) -> Range<usize> {
    let start = hunk.new_start.saturating_sub(1) as usize;
    start..start + hunk.lines.iter().filter(|line| !matches!(line, Line::Removed(_))).count()
}

/// Each run of removed lines with the added ones that follow it. An unchanged line is both.
pub fn blocks(lines: &[Line]) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at;
        if let Line::Context(_) = lines.get(at)? {
            at += 1;
            return Some((start..at, start..at));
        }
        at += lines[at..].iter().take_while(|line| matches!(line, Line::Removed(_))).count();
        let middle = at;
        at += lines[at..].iter().take_while(|line| matches!(line, Line::Added(_))).count();
        Some((start..middle, middle..at))
    })
}

fn rows(file: &FileChange, split: bool) -> Vec<Row> {
    let mut rows = vec![Row::Title];
    for (hunk, Hunk { old_start, new_start, lines, .. }) in hunks(file).iter().enumerate() {
        if hunk > 0 || *new_start.max(old_start) > 1 {
            rows.push(Row::Hunk(hunk));
        }
        let (mut old_numbers, mut new_numbers) = (*old_start.., *new_start..);
        let side = |(index, number)| Side { index, number };
        for (old, new) in blocks(lines) {
            let (is_paired, height) = (split || old == new, old.len().max(new.len()));
            let mut old = old.zip(&mut old_numbers).map(side);
            let mut new = new.zip(&mut new_numbers).map(side);
            let row = |old, new| Row::Code { hunk, old, new };
            if is_paired {
                rows.extend((0..height).map(|_| row(old.next(), new.next())));
            } else {
                rows.extend(old.map(|side| row(Some(side), None)));
                rows.extend(new.map(|side| row(None, Some(side))));
            }
        }
    }
    rows.push(Row::Gap);
    rows
}

/// Hashes a file's change. Viewed marks store the hash, so every build must compute the same.
fn fingerprint(file: &FileChange, tree: &TreeId) -> u64 {
    let mut hasher = Sha256::new();
    let mut add = |tag: &str, text: &str| [tag, text, "\0"].iter().for_each(|it| hasher.update(it));
    match &file.kind {
        ChangeKind::Added => add("A", ""),
        ChangeKind::Modified => add("M", ""),
        ChangeKind::Deleted => add("D", ""),
        ChangeKind::Renamed { from } => add("R", from),
    }
    add("path", &file.path);
    if let Some((old, new)) = file.modes {
        add("modes", &format!("{old} {new}"));
    }
    for hunk in hunks(file) {
        add("@", &hunk.new_start.to_string());
        for line in &hunk.lines {
            match line {
                Line::Context(code) => add(" ", code),
                Line::Added(code) => add("+", code),
                Line::Removed(code) => add("-", code),
            }
        }
    }
    // Only the size of such a file is known here, so any change may have been to it.
    if !matches!(file.content, Content::Text(_)) {
        add("tree", &tree.to_string());
    }
    hasher.finalize()[..8].iter().fold(0, |mark, byte| mark << 8 | u64::from(*byte))
}

fn fold_reason(file: &FileChange) -> Option<&'static str> {
    let first = hunks(file).first()?;
    // People write requirements files by hand.
    if is_lockfile(Path::new(&file.path)) && !file.path.ends_with(".txt") {
        return Some(LOCKFILE);
    }
    // A "generated" comment that this change adds to a hand-written file must not fold it.
    let is_mark = |line: &Line| {
        (file.kind == ChangeKind::Added || !matches!(line, Line::Added(_)))
            && ["@generated", "DO NOT EDIT"].iter().any(|mark| code(line).contains(mark))
    };
    let is_marked = first.new_start <= 1 && first.lines.iter().take(HEADER_LINES).any(is_mark);
    (is_marked || GENERATED_ENDINGS.iter().any(|end| file.path.ends_with(end)))
        .then_some("generated")
}
