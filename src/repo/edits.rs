//! The lines that a snapshot adds and removes, from the content of its files alone, so that no
//! attribute or setting can hide one.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{DiffOptions, Oid, Patch, Repository};
use rayon::prelude::*;

use super::Repo;
use super::diff::is_binary;
use super::oid;
use crate::git::TreeId;
use crate::git::listing::{as_path, records};
use crate::session::changes::Snapshot;

/// A larger file is not read.
pub const MAX_EDIT_BYTES: usize = 32 << 20;
/// Fewer files are not worth opening the repository again.
const FILES_PER_THREAD: usize = 64;

/// One changed file.
#[derive(Default)]
pub struct Edit<'a> {
    /// `None` for a new file.
    pub from: Option<&'a Path>,
    /// `None` for a deleted file.
    pub to: Option<&'a Path>,
    /// The whole text, with LF at the end of each line.
    pub old: &'a str,
    pub new: &'a str,
    pub added: Lines<'a>,
    pub removed: Lines<'a>,
    /// Its new content is over [`MAX_EDIT_BYTES`], so the text and lines are empty.
    pub is_too_large: bool,
    pub has_same_content: bool,
    pub is_binary: bool,
    /// It is now a symbolic link, so `new` is its target.
    pub is_link: bool,
}

impl Edit<'_> {
    pub fn path(&self) -> &Path {
        self.to.or(self.from).unwrap_or(Path::new(""))
    }
}

/// Runs of whole lines, each with the number of its first.
#[derive(Default)]
pub struct Lines<'a>(Vec<(u32, &'a str)>);

impl<'a> Lines<'a> {
    pub fn all(text: &'a str) -> Self {
        Self(vec![(1, text)])
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|(_, run)| memchr::memchr_iter(b'\n', run.as_bytes()).count()).sum()
    }

    /// The numbered lines of those runs whose whole text is `wanted`.
    pub fn in_runs(&self, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = (u32, &'a str)> {
        let runs = self.0.iter().filter(move |(_, run)| wanted(run));
        runs.flat_map(|(first, run)| (*first..).zip(run.lines()))
    }
}

struct Entry {
    from: Option<PathBuf>,
    to: Option<PathBuf>,
    /// Old and new. A submodule has none.
    blobs: [Option<Oid>; 2],
    is_link: bool,
}

/// What `read` makes of each changed file, in the order of their paths.
pub fn read_edits<T: Send>(
    repo: Repo,
    snapshot: &Snapshot,
    read: impl Fn(&Edit) -> T + Sync,
) -> Result<Vec<T>> {
    let entries = entries(repo, &snapshot.base_tree, &snapshot.tree)?;
    let read_batch = |batch: &[Entry]| -> Result<Vec<T>> {
        let objects = repo.objects()?;
        repo.fetch_missing_blobs(&objects, batch.iter().flat_map(|it| it.blobs).flatten())?;
        batch.iter().map(|entry| entry.read(&objects, &read)).collect()
    };
    let batches: Result<Vec<_>> = match entries.len() {
        // A small change must not wait for threads that are busy copying dependencies.
        0..=FILES_PER_THREAD => read_batch(&entries).map(|batch| vec![batch]),
        _ => entries.par_chunks(FILES_PER_THREAD).map(read_batch).collect(),
    };
    Ok(batches?.into_iter().flatten().collect())
}

fn entries(repo: Repo, from: &TreeId, to: &TreeId) -> Result<Vec<Entry>> {
    let git = repo.git().env("GIT_NO_REPLACE_OBJECTS", "1");
    let diff = ["diff-tree", "-r", "-z", "-M", "-l1000", "--ignore-submodules=none"];
    let output = git.args(diff).args([from, to]).bytes()?;
    let (mut records, mut entries) = (records(&output), Vec::new());
    while let Some(header) = records.next() {
        entries.push(Entry::parse(header, &mut records).context("cannot read git's diff")?);
    }
    Ok(entries)
}

impl Entry {
    fn parse<'a>(header: &[u8], paths: &mut impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let fields: Vec<_> = str::from_utf8(header).ok()?.strip_prefix(':')?.split(' ').collect();
        let [old_mode, new_mode, old, new, status] = fields[..] else { return None };
        let blob = |mode, id| match mode {
            "000000" | "160000" => Some(None),
            _ => oid(id).ok().map(Some),
        };
        let from = paths.next()?;
        let to = if status.starts_with('R') { paths.next()? } else { from };
        Some(Self {
            from: (status != "A").then(|| as_path(from).into()),
            to: (status != "D").then(|| as_path(to).into()),
            blobs: [blob(old_mode, old)?, blob(new_mode, new)?],
            is_link: new_mode == "120000",
        })
    }

    fn read<T>(&self, repo: &Repository, read: impl Fn(&Edit) -> T) -> Result<T> {
        let odb = repo.odb()?;
        let load = |id: Option<Oid>| match id {
            Some(id) if odb.read_header(id)?.0 <= MAX_EDIT_BYTES => odb.read(id).map(Some),
            _ => Ok(None),
        };
        let named = Edit {
            from: self.from.as_deref(),
            to: self.to.as_deref(),
            has_same_content: self.blobs[0] == self.blobs[1],
            is_link: self.is_link,
            ..Edit::default()
        };
        let new = load(self.blobs[1])?;
        if new.is_none() && self.blobs[1].is_some() {
            return Ok(read(&Edit { is_too_large: true, ..named }));
        }
        // If the old content is too large, all of the new counts as added.
        let old = load(self.blobs[0])?;
        let [old, new] = [&old, &new].map(|it| it.as_ref().map_or(&[][..], |it| it.data()));
        let is_binary = is_binary(old) || is_binary(new);
        let (old, new) = (&*as_text(old), &*as_text(new));
        let (removed, added) = compare(old, new)?;
        Ok(read(&Edit { old, new, added, removed, is_binary, ..named }))
    }
}

/// The same lines give the same text, however they end and whichever byte order mark is first.
fn as_text(content: &[u8]) -> Cow<'_, str> {
    let mut text = match content {
        // Decoding UTF-16 would garble a file that only starts like it. This keeps ASCII in both.
        [0xff, 0xfe, rest @ ..] | [0xfe, 0xff, rest @ ..] => {
            String::from_utf8_lossy(rest).replace('\0', "").into()
        }
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest),
    };
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").into();
    }
    if !text.is_empty() && !text.ends_with('\n') {
        text.to_mut().push('\n');
    }
    text
}

/// The removed and the added lines.
fn compare<'a>(old: &'a str, new: &'a str) -> Result<(Lines<'a>, Lines<'a>)> {
    if old.is_empty() || new.is_empty() {
        return Ok((Lines::all(old), Lines::all(new)));
    }
    let mut options = DiffOptions::new();
    options.force_text(true).context_lines(0).indent_heuristic(true);
    let patch =
        Patch::from_buffers(old.as_bytes(), None, new.as_bytes(), None, Some(&mut options))?;
    let hunks = (0..patch.num_hunks()).map(|number| Ok(patch.hunk(number)?.0));
    let hunks = hunks.collect::<Result<Vec<_>>>()?;
    Ok((
        cut(old, hunks.iter().map(|hunk| (hunk.old_start(), hunk.old_lines()))),
        cut(new, hunks.iter().map(|hunk| (hunk.new_start(), hunk.new_lines()))),
    ))
}

/// `runs` gives, in order, the number of a first line and how many lines to take.
fn cut(text: &str, runs: impl Iterator<Item = (u32, u32)>) -> Lines<'_> {
    let (mut lines, mut number, mut offset) = (text.split_inclusive('\n'), 1, 0);
    let mut start_of = |line: u32| {
        offset += lines.by_ref().take((line - number) as usize).map(str::len).sum::<usize>();
        number = line;
        offset
    };
    let runs = runs.filter(|(_, count)| *count > 0);
    Lines(runs.map(|(first, n)| (first, &text[start_of(first)..start_of(first + n)])).collect())
}
