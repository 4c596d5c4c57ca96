//! Finds where a diff begins without comparing the rest of the two trees.

use std::collections::BTreeMap;

use anyhow::Result;
use git2::{ObjectType, Oid, Repository};

use super::oid;
use crate::session::changes::Snapshot;

/// Enough to fill a screen's list of files.
const MOST_FILES: usize = 48;
/// The file that takes the contents past this is the last.
const MOST_BYTES: usize = 512 << 10;

/// The first few changed paths, in git's order.
pub(super) fn first_paths(repo: &Repository, snapshot: &Snapshot) -> Result<Vec<Vec<u8>>> {
    let roots = [Some(oid(snapshot.base_tree.as_str())?), Some(oid(snapshot.tree.as_str())?)];
    let (odb, mut paths, mut bytes) = (repo.odb()?, Vec::new(), 0);
    let mut waiting = differences(repo, b"", roots)?;
    while paths.len() < MOST_FILES
        && bytes < MOST_BYTES
        && let Some((path, ids)) = waiting.pop()
    {
        if path.ends_with(b"/") {
            waiting.extend(differences(repo, &path, ids)?);
        } else {
            // A submodule's commit, or a blob that a partial clone lacks, has no size here.
            let headers = ids.into_iter().flatten().filter_map(|id| odb.read_header(id).ok());
            bytes += headers.map(|(size, _)| size).sum::<usize>();
            paths.push(path);
        }
    }
    Ok(paths)
}

/// A path's object before and after.
type Sides = [Option<Oid>; 2];

/// What differs directly in `folder`, last first. Folders end in a slash, which is how git sorts.
fn differences(repo: &Repository, folder: &[u8], trees: Sides) -> Result<Vec<(Vec<u8>, Sides)>> {
    let mut entries = BTreeMap::<_, [Option<(Oid, i32)>; 2]>::new();
    for (side, tree) in trees.into_iter().enumerate() {
        let Some(tree) = tree else { continue };
        for entry in &repo.find_tree(tree)? {
            let mut path = [folder, entry.name_bytes()].concat();
            path.extend((entry.kind() == Some(ObjectType::Tree)).then_some(b'/'));
            entries.entry(path).or_default()[side] = Some((entry.id(), entry.filemode()));
        }
    }
    let changed = entries.into_iter().rev().filter(|(_, [old, new])| old != new);
    Ok(changed.map(|(path, sides)| (path, sides.map(|side| Some(side?.0)))).collect())
}
