//! Reads the differences between trees: as data for review, as a patch, and as paths.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use git2::{Delta, Diff, DiffFile, DiffFindOptions, DiffOptions, FileMode, Oid, Patch, Repository};

use super::{Repo, changed_paths, oid};
use crate::exec::Limits;
use crate::git::TreeId;
use crate::process::both;
use crate::session::changes::{ChangeKind, Content, FileChange, Hunk, Line, Snapshot};

/// A larger file is summarised without being read.
pub(super) const MAX_FILE_BYTES: u64 = 8 << 20;
/// A file is summarised if its diff has a longer line.
const MAX_LINE_BYTES: usize = 64 << 10;
/// Files that would take the whole result past this are summarised, so that it fits one message.
const MAX_TOTAL_BYTES: usize = 48 << 20;
/// What a file or hunk, and a line, take in a message beside their text.
const FILE_OVERHEAD: usize = 128;
const LINE_OVERHEAD: usize = 16;
/// Past this much added and deleted content, only unedited files count as renamed.
const MAX_RENAME_BYTES: u64 = 64 << 20;
/// A patch must fit one message too.
const PATCH_LIMITS: Limits = Limits { time: Duration::from_secs(600), bytes: 63 << 20 };
/// Fewer files than this are not worth a second thread.
const MANY_FILES: usize = 32;

/// The changes file by file, and how many more bytes of content would fit into one message.
pub fn changes(repo: Repo, snapshot: &Snapshot) -> Result<(Vec<FileChange>, usize)> {
    let objects = repo.objects()?;
    let diff = with_renames(repo, &objects, snapshot)?;
    let mut budget = listing_budget(&diff)?;
    Ok((read_diff(repo, &diff, &mut budget)?, budget))
}

/// How [`changes`] begins, at a cost that the other files do not add to. A file whose
/// other name comes later counts as added or deleted here.
pub fn first_changes(repo: Repo, snapshot: &Snapshot) -> Result<Vec<FileChange>> {
    let objects = repo.objects()?;
    let diff = paired(repo, &objects, snapshot, changed_paths::first(&objects, snapshot)?)?;
    let mut budget = listing_budget(&diff)?;
    read_diff(repo, &diff, &mut budget)
}

fn read_diff(repo: Repo, diff: &Diff, budget: &mut usize) -> Result<Vec<FileChange>> {
    let pending = diff.deltas().map(|delta| Pending::of(&delta)).collect();
    let mut changes = Vec::new();
    for (mut change, bytes, cost) in compare_all(repo, pending, *budget, 2)? {
        match budget.checked_sub(cost) {
            Some(left) => *budget = left,
            None => change.content = Content::TooLarge { bytes },
        }
        changes.push(change);
    }
    Ok(changes)
}

/// Each change with its file's size and what it takes of `budget`. The work is halved up to
/// `splits` times, and each part may use the whole budget.
fn compare_all(
    repo: Repo,
    mut files: Vec<Pending>,
    mut budget: usize,
    splits: u8,
) -> Result<Vec<(FileChange, u64, usize)>> {
    if splits > 0 && files.len() >= MANY_FILES {
        let rest = files.split_off(files.len() / 2);
        let compare = |files| compare_all(repo, files, budget, splits - 1);
        let (first, rest) = both(|| compare(files), || compare(rest));
        return Ok(first?.into_iter().chain(rest?).collect());
    }
    let objects = repo.objects()?;
    let compare_one = |Pending { mut change, sides: [old, new] }| {
        let (bytes, before) = (old.size(&objects)?.max(new.size(&objects)?), budget);
        change.content = Content::TooLarge { bytes };
        match (old, new) {
            _ if old == new => change.content = Content::Text(Vec::new()),
            _ if !is_readable(&change) => {}
            (Side::Blob(old), Side::Blob(new)) => {
                // From buffers, git2 would hash both contents once more.
                let (old, new) = (objects.find_blob(old)?, objects.find_blob(new)?);
                // Under an empty name, it looks up no attributes.
                let name = Some(Path::new(""));
                let patch = || Patch::from_blobs(&old, name, &new, name, Some(&mut as_text()));
                fill_in(&mut change, [old.content(), new.content()], patch, &mut budget)?;
            }
            _ => compare(&mut change, &old.read(&objects)?, &new.read(&objects)?, &mut budget)?,
        }
        Ok((change, bytes, before - budget))
    };
    files.into_iter().map(compare_one).collect()
}

/// The changed files as the review pairs them.
pub(super) fn with_renames<'r>(
    repo: Repo,
    objects: &'r Repository,
    snapshot: &Snapshot,
) -> Result<Diff<'r>> {
    paired(repo, objects, snapshot, changed_paths::all(objects, snapshot)?)
}

fn paired<'r>(
    repo: Repo,
    objects: &'r Repository,
    snapshot: &Snapshot,
    paths: Vec<Vec<u8>>,
) -> Result<Diff<'r>> {
    let mut diff = diff_trees(objects, snapshot, paths)?;
    listing_budget(&diff)?;
    let files = diff.deltas().flat_map(|delta| [delta.old_file(), delta.new_file()]);
    repo.fetch_missing_blobs(objects, files.filter(is_blob).map(|file| file.id()))?;
    let mut moved_bytes = 0;
    for delta in diff.deltas().filter(|d| matches!(d.status(), Delta::Added | Delta::Deleted)) {
        moved_bytes += Side::of(&delta.old_file()).size(objects)?
            + Side::of(&delta.new_file()).size(objects)?;
    }
    let mut renames = DiffFindOptions::new();
    renames.renames(true).exact_match_only(moved_bytes > MAX_RENAME_BYTES);
    diff.find_similar(Some(&mut renames))?;
    Ok(diff)
}

/// The changes as a patch that `git apply` takes.
pub fn patch(repo: Repo, snapshot: &Snapshot) -> Result<Vec<u8>> {
    patch_of(repo, snapshot, &[])
}

/// [`patch`] for only these files and folders, unless there are none.
pub fn patch_of(repo: Repo, snapshot: &Snapshot, paths: &[PathBuf]) -> Result<Vec<u8>> {
    let git = repo.git().env("GIT_ATTR_SOURCE", &snapshot.from).env("GIT_LITERAL_PATHSPECS", "1");
    let diff = ["diff-tree", "-p", "--binary", "-M", "--ignore-submodules=none"];
    let (from, to) = (snapshot.base_tree.as_str(), snapshot.tree.as_str());
    let patch = git.args(diff).args([from, to, "--"]).args(paths).bytes_within(PATCH_LIMITS);
    patch.with_context(|| format!("cannot show the patch; `git diff {from} {to}` prints it"))
}

/// A file's text, unless it is missing, binary or too large to show.
pub fn text_in(repo: Repo, tree: &TreeId, path: &str) -> Result<Option<String>> {
    let text = bytes_in(repo, tree, path)?.filter(|bytes| !is_binary(bytes));
    Ok(text.map(|bytes| String::from_utf8_lossy(&bytes).into()))
}

/// A file's content, unless it is missing or too large to show.
pub fn bytes_in(repo: Repo, tree: &TreeId, path: &str) -> Result<Option<Vec<u8>>> {
    let objects = repo.objects()?;
    let entry = objects.find_tree(oid(tree.as_str())?)?.get_path(Path::new(path)).ok();
    let Some(entry) = entry.filter(|it| it.kind() == Some(git2::ObjectType::Blob)) else {
        return Ok(None);
    };
    if objects.odb()?.read_header(entry.id())?.0 as u64 > MAX_FILE_BYTES {
        return Ok(None);
    }
    Ok(Some(objects.find_blob(entry.id())?.content().to_vec()))
}

/// Those of `paths` at which `tree` has neither a file nor a folder.
pub fn lacked_by(repo: Repo, tree: &TreeId, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    if !paths.is_empty() {
        let objects = repo.objects()?;
        let tree = objects.find_tree(oid(tree.as_str())?)?;
        paths.retain(|path| tree.get_path(path).is_err());
    }
    Ok(paths)
}

/// A diff that holds at least `paths`, which are all changed.
fn diff_trees<'r>(
    repo: &'r Repository,
    Snapshot { base_tree: from, tree: to, .. }: &Snapshot,
    paths: Vec<Vec<u8>>,
) -> Result<Diff<'r>> {
    if paths.is_empty() {
        return Ok(repo.diff_tree_to_tree(None, None, None)?);
    }
    let (from, to) = (repo.find_tree(oid(from.as_str())?)?, repo.find_tree(oid(to.as_str())?)?);
    let diff = |options: &mut DiffOptions| {
        repo.diff_tree_to_tree(Some(&from), Some(&to), Some(options.include_typechange(true)))
    };
    let (count, mut only_those) = (paths.len(), DiffOptions::new());
    for path in paths {
        only_those.pathspec(path)?;
    }
    let narrow = diff(only_those.disable_pathspec_match(true))?;
    // git2 reads a submodule's path as a pattern even so, and a review must leave nothing out.
    Ok(if narrow.deltas().len() == count { narrow } else { diff(&mut DiffOptions::new())? })
}

/// The bytes that are left for content once every file is listed.
fn listing_budget(diff: &Diff) -> Result<usize> {
    let listing: usize = diff.deltas().map(|d| name(&d.new_file()).len() + FILE_OVERHEAD).sum();
    let files = diff.deltas().len();
    ensure!(listing <= MAX_TOTAL_BYTES, "{files} changed files are too many to list for review");
    Ok(MAX_TOTAL_BYTES - listing)
}

pub(super) fn name(file: &DiffFile) -> String {
    String::from_utf8_lossy(file.path_bytes().unwrap_or_default()).into_owned()
}

fn is_blob(file: &DiffFile) -> bool {
    file.exists() && file.mode() != FileMode::Commit
}

/// A change whose contents are yet to be read.
struct Pending {
    change: FileChange,
    sides: [Side; 2],
}

impl Pending {
    fn of(delta: &git2::DiffDelta) -> Self {
        let (old, new) = (delta.old_file(), delta.new_file());
        let kind = match delta.status() {
            Delta::Added => ChangeKind::Added,
            Delta::Deleted => ChangeKind::Deleted,
            Delta::Renamed => ChangeKind::Renamed { from: name(&old) },
            _ => ChangeKind::Modified,
        };
        let mut change = summary(name(&new), kind, 0);
        if old.exists() && new.exists() && old.mode() != new.mode() {
            change.modes = Some((old.mode().into(), new.mode().into()));
        }
        Self { change, sides: [Side::of(&old), Side::of(&new)] }
    }
}

/// What a path holds before or after a change.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Absent,
    Blob(Oid),
    Submodule(Oid),
}

impl Side {
    pub fn of(file: &DiffFile) -> Self {
        match (file.exists(), is_blob(file)) {
            (false, _) => Self::Absent,
            (true, true) => Self::Blob(file.id()),
            (true, false) => Self::Submodule(file.id()),
        }
    }

    pub fn size(self, repo: &Repository) -> Result<u64> {
        Ok(if let Self::Blob(id) = self { repo.odb()?.read_header(id)?.0 as u64 } else { 0 })
    }

    pub fn read(self, repo: &Repository) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Absent => Vec::new(),
            Self::Blob(id) => repo.find_blob(id)?.content().to_vec(),
            Self::Submodule(id) => format!("Subproject commit {id}\n").into_bytes(),
        })
    }
}

pub(crate) fn summary(path: String, kind: ChangeKind, bytes: u64) -> FileChange {
    FileChange {
        path,
        kind,
        modes: None,
        added: 0,
        removed: 0,
        content: Content::TooLarge { bytes },
    }
}

pub(crate) fn is_readable(summary: &FileChange) -> bool {
    matches!(summary.content, Content::TooLarge { bytes } if bytes <= MAX_FILE_BYTES)
}

pub(super) fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(8000)].contains(&0)
}

pub(super) fn line_patch<'a>(old: &'a [u8], new: &'a [u8]) -> Result<Patch<'a>, git2::Error> {
    Patch::from_buffers(old, None, new, None, Some(&mut as_text()))
}

/// Fills in a summary from the two contents alone, so that no attribute can hide a line.
pub(crate) fn compare(
    change: &mut FileChange,
    old: &[u8],
    new: &[u8],
    budget: &mut usize,
) -> Result<()> {
    fill_in(change, [old, new], || line_patch(old, new), budget)
}

fn as_text() -> DiffOptions {
    let mut options = DiffOptions::new();
    options.force_text(true).indent_heuristic(true);
    options
}

fn fill_in<'a>(
    change: &mut FileChange,
    [old, new]: [&[u8]; 2],
    patch: impl FnOnce() -> Result<Patch<'a>, git2::Error>,
    budget: &mut usize,
) -> Result<()> {
    if is_binary(old) || is_binary(new) {
        let side = if change.kind == ChangeKind::Deleted { old } else { new };
        change.content = Content::Binary { bytes: side.len() as u64 };
        return Ok(());
    }
    let patch = patch()?;
    (_, change.added, change.removed) = patch.line_stats()?;
    let (mut hunks, mut cost) = (Vec::new(), 0);
    for number in 0..patch.num_hunks() {
        let (hunk, length) = patch.hunk(number)?;
        let header = String::from_utf8_lossy(hunk.header());
        let heading = header.splitn(3, "@@").nth(2).unwrap_or_default().trim().to_owned();
        cost += heading.len() + FILE_OVERHEAD;
        let mut lines = Vec::with_capacity(length);
        for line in 0..length {
            let line = patch.line_in_hunk(number, line)?;
            let text = String::from_utf8_lossy(line.content());
            let text = text.lines().next().unwrap_or_default();
            cost += text.len() + LINE_OVERHEAD;
            if text.len() > MAX_LINE_BYTES || cost > *budget {
                return Ok(());
            }
            match line.origin() {
                '+' => lines.push(Line::Added(text.into())),
                '-' => lines.push(Line::Removed(text.into())),
                ' ' => lines.push(Line::Context(text.into())),
                _ => {}
            }
        }
        hunks.push(Hunk {
            old_start: hunk.old_start(),
            new_start: hunk.new_start(),
            heading,
            lines,
        });
    }
    *budget -= cost;
    change.content = Content::Text(hunks);
    Ok(())
}
