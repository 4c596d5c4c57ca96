//! The dependency store: what `setup` made, by what it read. An entry never changes.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::reads::Reads;
use super::{Workspace, boot};
use crate::files;
use crate::git::TreeId;
use crate::repo::oid;
use crate::worktree::deps::{Item, Source};
use crate::worktree::kept::entries;
use crate::worktree::record::any_paths;
use crate::worktree::{disk, paths};

pub const STORE: &str = "store";
const RECORD: &str = "entry.json";
/// Is there once the entry's files are on the disk, and so outlast a power cut.
const SYNCED: &str = "synced";

/// The install may have failed only for want of a network, so it is soon tried again.
const SEEDED_LASTS: Duration = Duration::from_secs(3600);

/// Holding one keeps it from being deleted.
pub struct Entry {
    pub dir: PathBuf,
    pub install: Install,
    file: File,
}

/// How one run of an install command went.
#[derive(Serialize, Deserialize)]
pub struct Install {
    /// Empty if there was nothing to run.
    pub command: String,
    pub made_at: PathBuf,
    #[serde(with = "any_paths")]
    pub outputs: Vec<PathBuf>,
    pub reads: Reads,
    /// Of `reads`, in the tree that it ran on.
    pub fingerprint: String,
    pub rerun: Rerun,
    /// It failed in empty folders, and ran on a clone of the main checkout's.
    pub is_seeded: bool,
}

/// When the command must run again although its outputs have been cloned.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Rerun {
    Never,
    /// It installs outside the checkout.
    ForEachCheckout,
    /// Some of what it makes cannot be cloned.
    ForEachUse,
}

#[derive(Serialize, Deserialize)]
struct Record {
    boot: String,
    install: Install,
}

impl Entry {
    /// `None` if it is being deleted, or may have been damaged.
    fn open(dir: PathBuf) -> Option<Self> {
        let file = File::open(dir.join(RECORD)).ok().filter(|it| it.try_lock_shared().is_ok())?;
        let Record { boot: then, install } =
            serde_json::from_reader(std::io::BufReader::new(&file)).ok()?;
        let is_whole = (then == boot() || dir.join(SYNCED).exists())
            && dir.join(RECORD).exists()
            && install.outputs.iter().all(|it| paths::exists(&dir.join("files").join(it)));
        is_whole.then_some(Self { dir, install, file })
    }

    pub fn items(&self) -> impl Iterator<Item = Item> {
        let source = Source { root: self.dir.join("files"), made_at: self.install.made_at.clone() };
        self.install.outputs.iter().map(move |path| Item::of(&source, path.clone()))
    }
}

pub struct Store<'a>(pub &'a Workspace);

impl Store<'_> {
    /// The entry for `key` that holds for `tree`.
    pub fn find(&self, key: &str, tree: &TreeId) -> Result<Option<Entry>> {
        let repo = self.0.repo().objects()?;
        let tree = repo.find_tree(oid(tree.as_str())?)?;
        let dirs = self.dirs().into_iter().filter(|(dir, _)| paths::name(dir).starts_with(key));
        for entry in dirs.filter_map(|(dir, _)| Entry::open(dir)) {
            let Install { outputs, reads, fingerprint, is_seeded, .. } = &entry.install;
            let age = entry.file.metadata()?.modified()?.elapsed().unwrap_or_default();
            if !(*is_seeded && age > SEEDED_LASTS)
                && reads.fingerprint(&repo, &tree, &self.0.project.main) == *fingerprint
                && !outputs.iter().any(|path| tree.get_path(path).is_ok())
            {
                if !is_seeded {
                    entry.file.set_modified(SystemTime::now())?;
                }
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// Moves the outputs of `install` out of the checkout in which it ran.
    pub fn add(&self, key: &str, install: Install) -> Result<Entry> {
        let name = format!("{key}-{:.8}", uuid::Uuid::new_v4().simple().to_string());
        // A slot's folder is cleaned after a crash, so the entry is put together there.
        let staging = install.made_at.join(crate::worktree::deps::STAGING);
        for path in &install.outputs {
            paths::rename(&install.made_at.join(path), &staging.join("files").join(path))?;
        }
        unshare_files(&staging)?;
        files::write_atomic(
            &staging.join(RECORD),
            serde_json::to_vec(&Record { boot: boot(), install })?,
        )?;
        let dir = self.0.make_kept(STORE)?.join(name);
        fs::rename(staging, &dir)?;
        Entry::open(dir).context("the new entry of the dependency store has gone")
    }

    /// The folder of each entry and when it was last used, the latest first.
    pub fn dirs(&self) -> Vec<(PathBuf, SystemTime)> {
        let used = |dir: &Path| dir.join(RECORD).metadata().and_then(|it| it.modified());
        let dirs = entries(&self.0.kept(STORE)).filter(|it| it.is_dir());
        let mut all: Vec<_> =
            dirs.map(|dir| (used(&dir).unwrap_or(SystemTime::UNIX_EPOCH), dir)).collect();
        all.sort_by(|one, other| other.cmp(one));
        all.into_iter().map(|(used, dir)| (dir, used)).collect()
    }

    /// Does nothing while the entry is in use.
    pub fn delete(&self, dir: &Path) -> Result<()> {
        match File::open(dir.join(RECORD)) {
            Ok(file) if file.try_lock().is_err() => Ok(()),
            _locked => self.0.discard(dir),
        }
    }

    /// Makes the new entries outlast a restart, and deletes those that did not.
    pub fn sync(&self) -> Result<()> {
        for (dir, _) in self.dirs().into_iter().filter(|(dir, _)| !dir.join(SYNCED).exists()) {
            let Some(entry) = Entry::open(dir.clone()) else {
                self.delete(&dir)?;
                continue;
            };
            #[cfg(target_os = "linux")]
            rustix::fs::syncfs(&entry.file)?;
            #[cfg(not(target_os = "linux"))]
            rustix::fs::sync();
            fs::write(entry.dir.join(SYNCED), "")?;
        }
        Ok(())
    }
}

/// pnpm and uv link files to their caches, where an edit in another project would reach them.
fn unshare_files(dir: &Path) -> Result<()> {
    let unshare = |path: &PathBuf| match disk::entry(path)? {
        Some(found) if found.is_dir() => unshare_files(path),
        Some(found) if found.is_file() && found.nlink() > 1 => {
            let copy = files::aside(path, "copy");
            reflink_copy::reflink_or_copy(path, &copy)?;
            File::open(&copy)?.set_modified(found.modified()?)?;
            Ok(fs::rename(copy, path)?)
        }
        _ => Ok(()),
    };
    let inside: Vec<_> = entries(dir).collect();
    if inside.is_empty() {
        Ok(())
    } else {
        paths::while_writable(dir, || inside.par_iter().try_for_each(unshare))
    }
}
