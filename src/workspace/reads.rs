//! Finds the sources that `setup` reads, by their times of access. What it makes holds only for
//! trees in which those are the same, so a `setup` that builds the project runs again after an edit.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use git2::{Repository, Tree};
use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT};
use serde::{Deserialize, Serialize};

use super::inputs::{self, Inputs};
use crate::text;
use crate::worktree::record::any_paths;
use crate::worktree::tracked::Tracked;

/// Past this many files, looking each one up costs more than it can save.
const MOST_FILES: usize = 2000;

/// What `setup` read beyond the files that its key covers.
#[derive(Serialize, Deserialize)]
pub enum Reads {
    Some {
        #[serde(with = "any_paths")]
        files: Vec<PathBuf>,
        /// It listed these, so a new name in one might be read too.
        #[serde(with = "any_paths")]
        folders: Vec<PathBuf>,
        /// Copies of the main checkout's files, such as `.env`.
        #[serde(with = "any_paths")]
        copies: Vec<PathBuf>,
    },
    WholeTree,
}

pub struct ReadWatch<'a> {
    checkout: &'a Path,
    tracked: &'a Tracked,
    copies: &'a [PathBuf],
}

impl<'a> ReadWatch<'a> {
    /// `None` if the filesystem keeps no times of access. Only Linux is known to note every read.
    pub fn begin(checkout: &'a Path, tracked: &'a Tracked, copies: &'a [PathBuf]) -> Option<Self> {
        if !cfg!(target_os = "linux") {
            return None;
        }
        let probe = checkout.join(".git");
        set_unread(&probe);
        if was_read(&probe) || fs::read(&probe).is_err() || !was_read(&probe) {
            return None;
        }
        let paths: BTreeSet<_> =
            tracked.iter().flat_map(Path::ancestors).chain(copies.iter().map(|it| &**it)).collect();
        paths.into_par_iter().for_each(|path| set_unread(&checkout.join(path)));
        Some(Self { checkout, tracked, copies })
    }

    /// Call this before anything else looks at the checkout.
    pub fn end(self, keyed: &Inputs) -> Observed {
        let keyed: BTreeSet<_> = keyed.iter().map(|(path, _)| &**path).collect();
        let read = |paths: &mut dyn Iterator<Item = &Path>| -> Vec<PathBuf> {
            paths.filter(|path| was_read(&self.checkout.join(path))).map(PathBuf::from).collect()
        };
        let folders: BTreeSet<_> =
            self.tracked.iter().flat_map(|it| it.ancestors().skip(1)).collect();
        Observed {
            files: read(&mut self.tracked.iter().filter(|it| !keyed.contains(it))),
            folders: read(&mut folders.into_iter()),
            copies: read(&mut self.copies.iter().map(|it| &**it)),
        }
    }
}

#[derive(Default)]
pub struct Observed {
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    copies: Vec<PathBuf>,
}

impl Observed {
    /// Package managers list many folders to no effect. So unless `setup` `has_built` something,
    /// only those count that lead to a file that it read.
    pub fn into_reads(self, has_built: bool) -> Reads {
        let Self { files, mut folders, copies } = self;
        let above: BTreeSet<_> = files.iter().flat_map(|it| it.ancestors().skip(1)).collect();
        folders.retain(|it| has_built || above.contains(&**it));
        if files.len() + folders.len() > MOST_FILES {
            Reads::WholeTree
        } else {
            Reads::Some { files, folders, copies }
        }
    }
}

impl Reads {
    pub const NONE: Self =
        Self::Some { files: Vec::new(), folders: Vec::new(), copies: Vec::new() };

    /// The same for two trees if `setup` would read the same in both.
    pub fn fingerprint(&self, repo: &Repository, tree: &Tree, main: &Path) -> String {
        let Self::Some { files, folders, copies } = self else { return tree.id().to_string() };
        let names_in = |folder: &PathBuf| {
            let id =
                if folder == Path::new("") { tree.id() } else { tree.get_path(folder).ok()?.id() };
            let folder = repo.find_tree(id).ok()?;
            Some(folder.iter().map(|entry| entry.name_bytes().to_vec()).collect::<Vec<_>>())
        };
        let names: Vec<_> = folders.iter().map(names_in).collect();
        let copies: Vec<_> =
            copies.iter().map(|it| fs::read(main.join(it)).ok().map(text::fingerprint)).collect();
        text::fingerprint(format!(
            "{:?} {names:?} {copies:?}",
            inputs::among(tree, files.iter().cloned())
        ))
    }
}

/// Even under `relatime`, the next read replaces a time of access that is this old.
fn set_unread(path: &Path) {
    let last_access = Timespec { tv_sec: 0, tv_nsec: 0 };
    let times =
        Timestamps { last_access, last_modification: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT } };
    // A file that is left as it is counts as read, which is the safe side.
    let _ = rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW);
}

fn was_read(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.atime() != 0)
}
