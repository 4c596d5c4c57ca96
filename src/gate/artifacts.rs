//! Keeps the files that a gate writes for people to look at, such as screenshots.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use globset::GlobSet;
use ignore::WalkBuilder;

use crate::config::{self, Gate};
use crate::files;

const MOST_FILES: usize = 100;
const MOST_BYTES: u64 = 50 << 20;

/// File metadata that changes whenever the file is written.
#[derive(PartialEq)]
pub struct Stamp {
    size: u64,
    inode: u64,
    changed: (i64, i64),
}

pub struct Artifacts<'a> {
    worktree: &'a Path,
    wanted: GlobSet,
    in_packages: bool,
    files_left: usize,
    bytes_left: u64,
}

#[derive(Default)]
pub struct Kept {
    pub copies: Vec<PathBuf>,
    /// How many were past the limits or could not be copied.
    pub left_out: usize,
}

impl<'a> Artifacts<'a> {
    pub fn of(gate: &Gate, worktree: &'a Path) -> Result<Self> {
        Ok(Self {
            worktree,
            wanted: config::globs(&gate.artifacts)?,
            in_packages: gate.artifacts.iter().any(|pattern| pattern.contains("node_modules")),
            files_left: MOST_FILES,
            bytes_left: MOST_BYTES,
        })
    }

    /// The matching files, ignored ones included. Links are not followed.
    pub fn stamps(&self) -> BTreeMap<PathBuf, Stamp> {
        if self.wanted.is_empty() {
            return BTreeMap::new();
        }
        let in_packages = self.in_packages;
        let mut walk = WalkBuilder::new(self.worktree);
        walk.standard_filters(false).filter_entry(move |entry| {
            entry.file_name() != ".git" && (in_packages || entry.file_name() != "node_modules")
        });
        let stamp = |entry: ignore::DirEntry| {
            let path = entry.path().strip_prefix(self.worktree).ok()?;
            let file = self.wanted.is_match(path).then(|| entry.metadata())?.ok()?;
            let changed = (file.ctime(), file.ctime_nsec());
            let stamp = Stamp { size: file.len(), inode: file.ino(), changed };
            file.is_file().then(|| (path.to_owned(), stamp))
        };
        walk.build().flatten().filter_map(stamp).collect()
    }

    pub fn keep_written_since(&mut self, before: &BTreeMap<PathBuf, Stamp>, dir: &Path) -> Kept {
        let mut kept = Kept::default();
        for (path, stamp) in self.stamps() {
            if before.get(&path) == Some(&stamp) {
                continue;
            }
            let copy = dir.join(&path);
            let fits = self.files_left > 0 && stamp.size <= self.bytes_left;
            if fits
                && files::create_private_dir(copy.parent().unwrap_or(dir)).is_ok()
                && std::fs::copy(self.worktree.join(&path), &copy).is_ok()
            {
                self.files_left -= 1;
                self.bytes_left -= stamp.size;
                kept.copies.push(copy);
            } else {
                kept.left_out += 1;
            }
        }
        kept
    }
}
