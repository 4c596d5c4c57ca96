//! Gives each file one name on a disk that ignores case and Unicode normalisation, as a Mac's does.
//! There a renamed file still answers to its old name, so both would be taken for files.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;
use unicode_normalization::UnicodeNormalization;

use crate::worktree::tracked::Tracked;
use crate::worktree::{Worktree, paths};

/// The same for all names that such a disk takes for one.
pub(super) fn fold(name: impl AsRef<OsStr>) -> OsString {
    match name.as_ref().to_str() {
        Some(text) if !text.is_ascii() => composed(text.to_lowercase().as_ref()),
        _ => name.as_ref().to_ascii_lowercase(),
    }
}

/// The form in which git on macOS stores a new name.
fn composed(name: &OsStr) -> OsString {
    name.to_str().map_or(name.into(), |text| text.nfc().collect::<String>().into())
}

/// The names that a checkout's folders list. Each folder is read once.
pub(crate) struct OnDisk<'a> {
    root: &'a Path,
    /// By [`fold`].
    folders: HashMap<PathBuf, HashMap<OsString, Vec<OsString>>>,
}

impl<'a> OnDisk<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, folders: HashMap::new() }
    }

    /// The path of what is found at `path`.
    pub fn path(&mut self, path: &Path) -> PathBuf {
        let mut listed = PathBuf::new();
        for part in path {
            let name = self.name(&listed, part).unwrap_or(part.into());
            listed.push(name);
        }
        if listed != path && paths::exists(&self.root.join(path)) { listed } else { path.into() }
    }

    fn name(&mut self, folder: &Path, name: &OsStr) -> Option<OsString> {
        let names = self.folders.entry(folder.into()).or_insert_with(|| {
            let mut names = HashMap::<_, Vec<_>>::new();
            for entry in self.root.join(folder).read_dir().into_iter().flatten().flatten() {
                names.entry(fold(entry.file_name())).or_default().push(entry.file_name());
            }
            names
        });
        // Two such names mean that this disk tells them apart.
        names.get(&fold(name)).filter(|it| it.len() == 1)?.first().cloned()
    }
}

/// The names that a set of paths has for each file and folder, by the [`fold`] of its path.
struct Known<'a>(HashMap<OsString, BTreeSet<&'a OsStr>>);

impl<'a> Known<'a> {
    fn of(paths: impl Iterator<Item = &'a Path>) -> Self {
        let (mut seen, mut names) = (HashSet::new(), HashMap::<_, BTreeSet<_>>::new());
        for path in paths {
            for above in path.ancestors().take_while(|above| seen.insert(*above)) {
                names.entry(fold(above)).or_default().extend(above.file_name());
            }
        }
        Self(names)
    }

    fn names(&self, path: &Path) -> Vec<&'a OsStr> {
        self.0.get(&fold(path)).into_iter().flatten().copied().collect()
    }
}

/// What a snapshot must know beyond git's listing.
#[derive(Default)]
pub(super) struct Spelling {
    /// The name that each of these paths has now.
    pub renamed: HashMap<PathBuf, PathBuf>,
    /// The base has these under two names, and the disk has room only for the other.
    pub shadowed: HashSet<PathBuf>,
}

/// Every disk of a Mac ignores normalisation.
pub(super) fn may_fold_names(worktree: &Worktree) -> bool {
    cfg!(target_os = "macos") || paths::exists(&worktree.path.join(".GIT"))
}

/// For the files of `base` and the `listed` ones. `staged` are those that the agent gave to git.
///
/// Case is as on disk. A change of normalisation alone is no rename, since programs make those
/// unasked, and git on macOS does not see them.
pub(super) fn spelling<'p>(
    worktree: &Worktree,
    base: &'p Tracked,
    staged: impl Iterator<Item = &'p Path>,
    listed: &BTreeSet<&'p Path>,
) -> Result<Spelling> {
    let mut disk = OnDisk::new(&worktree.path);
    let mut doubtful = listed.clone();
    doubtful.extend(base.iter().filter(|path| disk.path(path) != *path));
    let (in_base, staged) = (Known::of(base.iter()), Known::of(staged));
    let (mut spelling, mut are_left_over) = (Spelling::default(), HashMap::new());
    for path in doubtful {
        let found = disk.path(path);
        let (mut reached, mut spelled) = (PathBuf::new(), PathBuf::new());
        for (given, name) in path.iter().zip(&found) {
            reached.push(name);
            let (is_folder, earlier) = (reached != found, in_base.names(&reached));
            let is_same = |other: &&OsStr| composed(other) == composed(name);
            let mut known = earlier.iter().copied().chain(staged.names(&reached));
            let chosen = match (&earlier[..], known.find(is_same)) {
                ([_, _, ..], _) => {
                    if !is_folder && given != name && earlier.contains(&name) {
                        spelling.shadowed.insert(path.into());
                    }
                    given.into()
                }
                (_, Some(known)) => known.into(),
                ([old], None)
                    if is_folder && is_left_over(worktree, &reached, &mut are_left_over)? =>
                {
                    old.into()
                }
                _ if is_same(&given) => given.into(),
                _ => composed(name),
            };
            spelled.push(chosen);
        }
        let exists = |path: &Path| paths::exists(&worktree.path.join(path));
        if spelled != path && exists(path) && exists(&spelled) {
            spelling.renamed.insert(path.into(), spelled);
        }
    }
    Ok(spelling)
}

/// Whether a folder may have its name from an earlier commit. Git leaves the name when it checks
/// out a rename, if the folder has ignored files too.
fn is_left_over(
    worktree: &Worktree,
    folder: &Path,
    answers: &mut HashMap<PathBuf, bool>,
) -> Result<bool> {
    if !answers.contains_key(folder) {
        let search = worktree.git().args(["rev-list", "-1", "--branches", "--"]).arg(folder);
        answers.insert(folder.into(), !search.bytes()?.is_empty());
    }
    Ok(answers[folder])
}
