//! Works out the tree that is left when files or hunks are dropped from the changes.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use git2::{Delta, DiffDelta, DiffFile, FileMode, Repository};

use super::Repo;
use super::diff::{MAX_FILE_BYTES, Side, is_binary, line_patch, name, with_renames};
use super::tree::{self, Entry, Updates};
use crate::git::TreeId;
use crate::git::listing::as_path;
use crate::session::changes::{Part, Snapshot};

/// The tree with no changes but those to the files and folders `paths`. Writes only objects.
pub fn tree_with_only(repo: Repo, snapshot: &Snapshot, paths: &[String]) -> Result<TreeId> {
    let objects = repo.objects()?;
    let diff = with_renames(repo, &objects, snapshot)?;
    let deltas: Vec<_> = diff.deltas().collect();
    let part = |path| Part { path, line: None };
    let mut chosen = Vec::new();
    for path in paths {
        chosen.extend(find(&deltas, &part(path.clone()))?.0);
    }
    let others = deltas.iter().enumerate().filter(|(at, _)| !chosen.contains(at));
    let others: Vec<_> = others.map(|(_, delta)| part(name(&delta.new_file()))).collect();
    tree_without(repo, snapshot, &others)
}

/// Writes only objects. Every line is counted in `snapshot`, whatever the order of `parts`.
pub fn tree_without(repo: Repo, snapshot: &Snapshot, parts: &[Part]) -> Result<TreeId> {
    let objects = repo.objects()?;
    let diff = with_renames(repo, &objects, snapshot)?;
    let deltas: Vec<_> = diff.deltas().collect();
    // No lines stand for the whole file.
    let mut chosen = BTreeMap::<usize, Option<Vec<u32>>>::new();
    for part in parts {
        let (files, line) = find(&deltas, part)?;
        for file in files {
            let lines = chosen.entry(file).or_insert(Some(Vec::new()));
            *lines = lines.take().zip(line).map(|(lines, line)| [lines, vec![line]].concat());
        }
    }
    let mut entries = Updates::new();
    for (file, lines) in chosen {
        let (old, new) = (deltas[file].old_file(), deltas[file].new_file());
        let is_file =
            |side: &DiffFile| matches!(side.mode(), FileMode::Blob | FileMode::BlobExecutable);
        let path = |side: &DiffFile| as_path(side.path_bytes().unwrap_or_default()).to_owned();
        match lines.filter(|_| is_file(&old) && is_file(&new)) {
            Some(lines) => {
                let blob = objects.blob(&without_hunks(&objects, &old, &new, &lines)?)?;
                entries.insert(path(&new), Some(Entry { mode: new.mode().into(), id: blob }));
            }
            None => {
                entries.insert(path(&new), None);
                entries.insert(
                    path(&old),
                    old.exists().then(|| Entry { mode: old.mode().into(), id: old.id() }),
                );
            }
        }
    }
    let tree = tree::with_updates(repo, Some(&snapshot.tree), &entries)?;
    // A file replaces a folder of its name, and the other way round.
    let changed = repo.changed_paths(&snapshot.tree, &tree)?;
    if let Some(path) = changed.iter().find(|path| !entries.contains_key(*path)) {
        bail!("{} is in the way of what would come back; drop it first", path.display());
    }
    Ok(tree)
}

/// The changed files that `part` names, and its line if that is not the end of a file's name.
fn find(deltas: &[DiffDelta], part: &Part) -> Result<(Vec<usize>, Option<u32>)> {
    let named = |is_meant: &dyn Fn(&str) -> bool| {
        let names = |at: &usize| {
            let delta = &deltas[*at];
            is_meant(&name(&delta.new_file()))
                || delta.status() == Delta::Renamed && is_meant(&name(&delta.old_file()))
        };
        Some((0..deltas.len()).filter(names).collect::<Vec<_>>()).filter(|all| !all.is_empty())
    };
    let path = part.path.trim_start_matches("./");
    let (typed, folder) = (part.to_string(), format!("{}/", path.trim_end_matches('/')));
    let whole = || {
        named(&|name| name == typed || part.line.is_none() && name.starts_with(&folder))
            .map(|files| (files, None))
    };
    named(&|name| name == path).map(|files| (files, part.line)).or_else(whole).with_context(|| {
        format!("{typed} is not among the changes; name it from the top of the worktree")
    })
}

/// The new file's bytes, with the old ones in place of each hunk that has one of `lines`.
fn without_hunks(
    repo: &Repository,
    old: &DiffFile,
    new: &DiffFile,
    lines: &[u32],
) -> Result<Vec<u8>> {
    let path = name(new);
    let no_hunks = || format!("{path} is not shown line by line, so drop all of it or none");
    let (old, new) = (Side::of(old), Side::of(new));
    ensure!(old.size(repo)?.max(new.size(repo)?) <= MAX_FILE_BYTES, no_hunks());
    let (old, new) = (old.read(repo)?, new.read(repo)?);
    ensure!(!is_binary(&old) && !is_binary(&new), no_hunks());
    let patch = line_patch(&old, &new)?;
    let [old_lines, new_lines] =
        [&old, &new].map(|side| side.split_inclusive(|byte| *byte == b'\n').collect::<Vec<_>>());
    // An empty side starts at line 0.
    let span = |start: u32, count: u32| {
        let first = start.saturating_sub(1) as usize;
        first..first + count as usize
    };
    let (mut left, mut result, mut copied) = (lines.to_vec(), Vec::new(), 0);
    for number in 0..patch.num_hunks() {
        let (hunk, _) = patch.hunk(number)?;
        let replaced = span(hunk.new_start(), hunk.new_lines());
        let shown = replaced.start + 1..=replaced.end.max(1);
        if left.extract_if(.., |line| shown.contains(&(*line as usize))).count() > 0 {
            result.extend(&new_lines[copied..replaced.start]);
            result.extend(&old_lines[span(hunk.old_start(), hunk.old_lines())]);
            copied = replaced.end;
        }
    }
    if let Some(line) = left.first() {
        bail!("no hunk of {path} has line {line}; count lines in the file as it is now");
    }
    result.extend(&new_lines[copied..]);
    Ok(result.into_iter().flat_map(|line: &&[u8]| line.iter().copied()).collect())
}
