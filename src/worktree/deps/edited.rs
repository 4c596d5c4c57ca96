//! Finds the work that was done inside a worktree's cloned folders, which no snapshot holds.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use super::find::{Kind, Source, kind};
use super::layout::{self, Omit};
use super::records::Records;
use super::rename::Rename;
use crate::worktree::kept::entries;
use crate::worktree::{Worktree, disk, paths};

pub fn clone_records(worktree: &Worktree) -> Records {
    Records(worktree.dir().clone_listings())
}

/// The files in cloned folders that were written since cloning and now differ from those in
/// `other`, or else from their source. A folder that the other side lacks counts as one.
pub fn edits_in_clones(worktree: &Worktree, other: Option<&Source>) -> Result<Vec<PathBuf>> {
    let (records, mut edits) = (clone_records(worktree), Vec::new());
    for place in worktree.provided()?.cloned {
        let is_folder = disk::entry_at(&worktree.path, &place)?.is_some_and(|it| it.is_dir());
        if is_folder && kind(&worktree.path, &place) != Kind::BuildOutput {
            let source = other.cloned().or_else(|| Some(records.get(&place)?.item.source));
            let source = &source.unwrap_or_else(|| Source::checkout(&worktree.project.main));
            let changes = records.changes(&worktree.path, &place).into_par_iter();
            edits.par_extend(changes.flat_map(|path| differences(&worktree.path, source, path)));
        }
    }
    Ok(paths::outermost(edits))
}

fn differences(worktree: &Path, source: &Source, path: PathBuf) -> Vec<PathBuf> {
    let (here, there) = (worktree.join(&path), source.root.join(&path));
    let Ok(found) = here.symlink_metadata() else { return Vec::new() };
    if Omit::Caches.covers(&path, found.is_dir()) || layout::is_tool_artifact(&path) {
        return Vec::new();
    }
    if found.is_dir() && there.is_dir() {
        let inside: Vec<_> =
            entries(&here).filter_map(|it| Some(path.join(it.file_name()?))).collect();
        return inside.into_par_iter().flat_map(|it| differences(worktree, source, it)).collect();
    }
    let rename = Rename { main: &source.made_at, worktree };
    let is_same_text =
        |here: Vec<u8>, there: Vec<u8>| rename.file(&path, &there).unwrap_or(there) == here;
    let target =
        |link: &Path| Some(fs::read_link(link).ok()?.into_os_string().into_encoded_bytes());
    let is_same = match target(&here).zip(target(&there)) {
        Some((here, there)) => is_same_text(here, there),
        None if disk::same_file(&here, &there) => true,
        None if found.is_file() && layout::may_name_checkout(&path) => {
            let texts = fs::read(here).ok().zip(fs::read(there).ok());
            texts.is_some_and(|(here, there)| is_same_text(here, there))
        }
        None => false,
    };
    Vec::from_iter((!is_same).then_some(path))
}
