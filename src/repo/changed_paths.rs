//! Lists a change's paths without entering folders that are the same on both sides, which git2's
//! own diff does enter.

use std::collections::BTreeMap;

use anyhow::Result;
use git2::{ObjectType, Oid, Repository};

use super::oid;
use crate::session::changes::Snapshot;

/// Enough to fill a screen's list of files.
const MOST_FILES: usize = 48;
/// The file that takes the contents past this is the last.
const MOST_BYTES: usize = 512 << 10;

/// Every changed path, in git's order.
pub(super) fn all(repo: &Repository, snapshot: &Snapshot) -> Result<Vec<Vec<u8>>> {
    walk(repo, snapshot, |_| true)
}

/// The first few of them.
pub(super) fn first(repo: &Repository, snapshot: &Snapshot) -> Result<Vec<Vec<u8>>> {
    let (odb, mut files, mut bytes) = (repo.odb()?, 0, 0);
    walk(repo, snapshot, |ids| {
        // A submodule's commit, or a blob that a partial clone lacks, has no size here.
        let headers = ids.into_iter().flatten().filter_map(|id| odb.read_header(id).ok());
        bytes += headers.map(|(size, _)| size).sum::<usize>();
        files += 1;
        files < MOST_FILES && bytes < MOST_BYTES
    })
}

fn walk(
    repo: &Repository,
    snapshot: &Snapshot,
    mut goes_on_after: impl FnMut(Sides) -> bool,
) -> Result<Vec<Vec<u8>>> {
    let roots = [Some(oid(snapshot.base_tree.as_str())?), Some(oid(snapshot.tree.as_str())?)];
    let (mut paths, mut waiting) = (Vec::new(), differences(repo, b"", roots)?);
    while let Some((path, ids)) = waiting.pop() {
        if path.ends_with(b"/") {
            waiting.extend(differences(repo, &path, ids)?);
            continue;
        }
        paths.push(path);
        if !goes_on_after(ids) {
            break;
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::git::{CommitId, TreeId};

    /// A later file replaces an earlier folder of its name, and the reverse.
    fn tree(repo: &Repository, files: &[(String, u32)]) -> Oid {
        let (mut index, id) = (git2::Index::new().unwrap(), repo.blob(b"").unwrap());
        let time = git2::IndexTime::new(0, 0);
        for (path, mode) in files {
            let (path, mode) = (path.clone().into_bytes(), *mode);
            #[rustfmt::skip]
            let entry = git2::IndexEntry {
                id, mode, path, ctime: time, mtime: time,
                dev: 0, ino: 0, uid: 0, gid: 0, file_size: 0, flags: 0, flags_extended: 0,
            };
            index.add(&entry).unwrap();
        }
        index.write_tree_to(repo).unwrap()
    }

    fn files() -> impl Strategy<Value = Vec<(String, u32)>> {
        let modes = prop::sample::select(vec![0o100644, 0o100755, 0o120000]);
        prop::collection::vec((r"((a|a\.b|a0|!a)/){0,2}(a|a\.b|a0|\*)", modes), 0..8)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

        #[test]
        fn the_paths_are_those_of_a_whole_diff(shared in files(), old in files(), new in files()) {
            let dir = tempfile::tempdir().unwrap();
            let repo = Repository::init_bare(dir.path()).unwrap();
            let ids = [old, new].map(|own| tree(&repo, &[shared.clone(), own].concat()));
            let [old, new] = ids.map(|id| repo.find_tree(id).unwrap());
            let mut options = git2::DiffOptions::new();
            let options = Some(options.include_typechange(true));
            let whole = repo.diff_tree_to_tree(Some(&old), Some(&new), options).unwrap();
            let paths = whole.deltas().map(|it| it.new_file().path_bytes().unwrap().to_vec());

            let [base_tree, tree] = ids.map(|id| TreeId::new(id.to_string()));
            let snapshot = Snapshot { tree, base_tree, from: CommitId::new(String::new()) };
            prop_assert_eq!(all(&repo, &snapshot).unwrap(), paths.collect::<Vec<_>>());
        }
    }
}
