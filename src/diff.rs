//! Compares two texts in memory with libgit2, which also compares trees.

use std::ops::Range;

use anyhow::Result;
use git2::{DiffOptions, Patch};

/// The lines `old` were replaced by the lines `new`. Either may be empty, and both count from 0.
#[derive(Debug, PartialEq)]
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// The edits that turn `old` into `new`, in order.
pub fn lines(old: &str, new: &str) -> Result<Vec<Edit>> {
    let mut options = DiffOptions::new();
    options.context_lines(0).force_text(true);
    let patch =
        Patch::from_buffers(old.as_bytes(), None, new.as_bytes(), None, Some(&mut options))?;
    // Git counts from 1, but gives an empty range the number of the line before it.
    let range = |start: u32, count: u32| {
        let start = (start - count.min(1)) as usize;
        start..start + count as usize
    };
    let edit = |index| {
        let (hunk, _) = patch.hunk(index)?;
        let old = range(hunk.old_start(), hunk.old_lines());
        Ok(Edit { old, new: range(hunk.new_start(), hunk.new_lines()) })
    };
    (0..patch.num_hunks()).map(edit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn insertions_replacements_and_deletions_count_lines_from_zero() {
        let edits = lines("a\nb\nc\n\0\n", "new\na\nB\nc\n").unwrap();
        let expected = [(0..0, 0..1), (1..2, 2..3), (3..4, 4..4)];
        assert_eq!(edits, expected.map(|(old, new)| Edit { old, new }));
    }
}
