//! Finds the sources that `setup` reads, by their times of access. What it makes holds only for
//! trees in which those are the same, so a `setup` that builds the project runs again after an edit.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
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
        /// It listed these on its way to the files, so a new name in one might be read too.
        #[serde(with = "any_paths")]
        folders: Vec<PathBuf>,
    },
    WholeTree,
}

pub struct ReadWatch<'a> {
    checkout: &'a Path,
    tracked: &'a Tracked,
}

impl<'a> ReadWatch<'a> {
    /// `None` if the filesystem keeps no times of access.
    pub fn begin(checkout: &'a Path, tracked: &'a Tracked) -> Option<Self> {
        let probe = checkout.join(".git");
        set_unread(&probe);
        if was_read(&probe) || fs::read(&probe).is_err() || !was_read(&probe) {
            return None;
        }
        let paths: BTreeSet<_> = tracked.iter().flat_map(Path::ancestors).collect();
        paths.into_par_iter().for_each(|path| set_unread(&checkout.join(path)));
        Some(Self { checkout, tracked })
    }

    pub fn end(self, keyed: &Inputs) -> Reads {
        let keyed: BTreeSet<_> = keyed.iter().map(|(path, _)| &**path).collect();
        let was_read = |path: &&Path| was_read(&self.checkout.join(path));
        let files: Vec<_> =
            self.tracked.iter().filter(|it| !keyed.contains(it)).filter(was_read).collect();
        if files.len() > MOST_FILES {
            return Reads::WholeTree;
        }
        let above: BTreeSet<_> = files.iter().flat_map(|it| it.ancestors().skip(1)).collect();
        Reads::Some {
            folders: above.into_iter().filter(was_read).map(PathBuf::from).collect(),
            files: files.into_iter().map(PathBuf::from).collect(),
        }
    }
}

impl Reads {
    pub const NONE: Self = Self::Some { files: Vec::new(), folders: Vec::new() };

    /// The same for two trees if `setup` would read the same in both.
    pub fn fingerprint(&self, repo: &Repository, tree: &Tree) -> Result<String> {
        let Self::Some { files, folders } = self else { return Ok(tree.id().to_string()) };
        let names_in = |folder: &PathBuf| {
            let id =
                if folder == Path::new("") { tree.id() } else { tree.get_path(folder).ok()?.id() };
            let folder = repo.find_tree(id).ok()?;
            Some(folder.iter().map(|entry| entry.name_bytes().to_vec()).collect::<Vec<_>>())
        };
        let names: Vec<_> = folders.iter().map(names_in).collect();
        Ok(text::fingerprint(format!("{:?} {names:?}", inputs::among(tree, files.iter().cloned()))))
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
