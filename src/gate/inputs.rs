//! What each run of a command gate is given: a combination of its matrix, and changed files.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::config::Gate;

/// The most bytes of file names in one run. Tools such as npm pass their arguments on as one, which
/// Linux limits to 128 KiB.
const LONGEST_LINE: usize = 100_000;
/// The bytes that each argument takes besides its text: a NUL and a pointer.
const OVERHEAD: usize = 9;

pub struct Input {
    pub variables: BTreeMap<String, String>,
    pub files: Vec<OsString>,
    /// This batch's number, counted from 1, and the number of batches.
    batch: (usize, usize),
}

impl Input {
    /// What tells this run from the gate's others.
    pub fn label(&self) -> Option<String> {
        let (batch, batches) = self.batch;
        let variables = self.variables.iter().map(|(name, value)| format!("{name}={value}"));
        let batch = (batches > 1).then(|| format!("batch {batch} of {batches} of the files"));
        variables.chain(batch).reduce(|label, part| format!("{label}, {part}"))
    }
}

/// One input for each combination of the matrix and each batch of files. There is always at least
/// one.
pub fn of(gate: &Gate, worktree: &Path, changed: &[PathBuf]) -> Vec<Input> {
    let existing = changed.iter().filter(|path| worktree.join(path).symlink_metadata().is_ok());
    let batches = batches(existing.map(|path| argument(path)));
    let mut inputs = Vec::new();
    for variables in combinations(&gate.matrix) {
        inputs.extend(batches.iter().enumerate().map(|(index, files)| Input {
            variables: variables.clone(),
            files: files.clone(),
            batch: (index + 1, batches.len()),
        }));
    }
    inputs
}

/// `path` as an argument, with `./` in front of a name that tools would read as an option (`-x`,
/// `+x`) or as a file of options (`@x`).
fn argument(path: &Path) -> OsString {
    match path.as_os_str().as_encoded_bytes().first() {
        Some(b'-' | b'+' | b'@') => Path::new(".").join(path).into(),
        _ => path.into(),
    }
}

fn batches(files: impl Iterator<Item = OsString>) -> Vec<Vec<OsString>> {
    let (mut full, mut batch, mut length) = (Vec::new(), Vec::new(), 0);
    for file in files {
        if length + file.len() + OVERHEAD > LONGEST_LINE {
            full.push(std::mem::take(&mut batch));
            length = 0;
        }
        length += file.len() + OVERHEAD;
        batch.push(file);
    }
    full.push(batch);
    full
}

fn combinations(matrix: &BTreeMap<String, Vec<String>>) -> Vec<BTreeMap<String, String>> {
    matrix.iter().fold(vec![BTreeMap::new()], |so_far, (name, values)| {
        let mut longer = Vec::new();
        for mut combination in so_far {
            for value in values {
                combination.insert(name.clone(), value.clone());
                longer.push(combination.clone());
            }
        }
        longer
    })
}
