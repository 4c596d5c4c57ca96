//! A copy of a dependency folder that is made ahead, and brought up to date by its differences.
//!
//! The source is always listed before it is copied, so a change in between is redone later.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rustix::fs::AtFlags;
use serde::{Deserialize, Serialize};

use super::cloner::LARGEST_COPIED_BUILD_GIB;
use super::copy::{self, Copy, Tally, ToRelocate};
use super::find::{Item, Kind};
use super::listing::{Listing, Stamp, Tree};
use crate::files::unless_missing;
use crate::process::Cancel;
use crate::worktree::paths;

/// With more changed folders than this, and than half of all, a fresh copy is quicker.
const FEW_FOLDERS: usize = 200;

/// Describes a copy that is not relocated yet.
#[derive(Serialize, Deserialize)]
pub struct Mirror {
    /// The folder's place in the checkout.
    place: PathBuf,
    /// Nothing in the copy is newer, so a folder in it that is has been tampered with.
    ceiling: SystemTime,
    pub(super) obstacle_to_sharing: Option<String>,
    is_build_output: bool,
    /// Parents come first.
    listings: Vec<Listing>,
}

impl Mirror {
    /// Lists `item`, if it is of a kind to copy ahead. `scratch` is beside where the copy will be.
    pub fn plan(main: &Path, item: &Item, scratch: &Path, ceiling: SystemTime) -> Option<Self> {
        let root = main.join(&item.path);
        let is_folder = root.symlink_metadata().is_ok_and(|it| it.is_dir());
        if !(is_folder && item.is_dependency() && item.path.to_str().is_some()) {
            return None;
        }
        let mirror = Self {
            place: item.path.clone(),
            ceiling,
            obstacle_to_sharing: copy::obstacle_to_sharing(&root, scratch).map(String::from),
            is_build_output: item.kind == Kind::BuildOutput,
            listings: Tree { root: &root, place: Some(&item.path) }.list_all("".as_ref()).ok()?,
        };
        (!mirror.is_left_to_rebuild()).then_some(mirror)
    }

    pub fn place(&self) -> &Path {
        &self.place
    }

    pub fn ceiling(&self) -> SystemTime {
        self.ceiling
    }

    pub fn count(&self) -> usize {
        self.listings.iter().map(Listing::count).sum()
    }

    /// The disk space that the copy takes.
    pub fn cost(&self) -> u64 {
        if self.obstacle_to_sharing.is_none() {
            0
        } else {
            self.listings.iter().map(|it| it.bytes).sum()
        }
    }

    fn is_left_to_rebuild(&self) -> bool {
        self.is_build_output && self.cost() > LARGEST_COPIED_BUILD_GIB << 30
    }

    /// The entries that relocation must look at, by folder.
    pub(super) fn to_relocate(&self) -> ToRelocate {
        self.listings.iter().map(|listing| listing.to_relocate().collect()).collect()
    }

    pub fn fill(&self, main: &Path, copy: &Path, cancel: &Cancel) -> Result<()> {
        self.copy(&main.join(&self.place), copy, &self.place, cancel)
    }

    fn copy(&self, from: &Path, to: &Path, place: &Path, cancel: &Cancel) -> Result<()> {
        let copy = Copy {
            share_blocks: self.obstacle_to_sharing.is_none(),
            ceiling: self.ceiling,
            cancel,
            report: &|_| {},
            tally: Tally::default(),
        };
        let copied = match fs::read_link(from) {
            Ok(target) => symlink(target, to),
            Err(_) => copy.run(from, to, place).map(drop),
        };
        Ok(unless_missing(copied).map(drop)?)
    }

    /// The folders that differ between source and copy, each with whether the copy is intact.
    pub fn stale(&self, main: &Path, copy: &Path) -> Result<Vec<(usize, bool)>> {
        let root = main.join(&self.place);
        ensure!(root.symlink_metadata()?.is_dir(), "it is no longer a folder");
        ensure!(copy.symlink_metadata()?.is_dir(), "its copy is no longer a folder");
        let ceiling = self.ceiling.duration_since(UNIX_EPOCH)?.as_secs();
        // Threads that share a descriptor contend for it.
        let open = || File::open(&root).ok().zip(File::open(copy).ok());
        let check = |roots: &mut Option<(File, File)>, (index, listing): (usize, &Listing)| {
            let Some((source, copy)) = roots else { return Some((index, false)) };
            let path = Path::new(".").join(listing.path());
            let stat = rustix::fs::statat(copy, path, AtFlags::SYMLINK_NOFOLLOW);
            let is_intact = stat.is_ok_and(|it| it.st_mtime as i128 <= ceiling.into());
            (!(is_intact && listing.is_current(source))).then_some((index, is_intact))
        };
        Ok(self.listings.par_iter().enumerate().map_init(open, check).flatten().collect())
    }

    /// Makes the copy equal to its source. After an error the copy is of no use.
    pub fn update(&mut self, main: &Path, copy: &Path, cancel: &Cancel) -> Result<()> {
        let stale = self.stale(main, copy)?;
        ensure!(stale.len() <= FEW_FOLDERS.max(self.listings.len() / 2), "most of it has changed");
        let root = main.join(&self.place);
        let (mut redone, mut added) = (BTreeSet::new(), Vec::new());
        let is_in = |redone: &BTreeSet<PathBuf>, listing: &Listing| {
            !redone.is_empty() && listing.path().ancestors().any(|it| redone.contains(it))
        };
        for (index, is_intact) in stale {
            let old = &self.listings[index];
            if is_in(&redone, old) {
                continue;
            }
            let source = Tree { root: &root, place: Some(&self.place) };
            let (new, dir) = (source.list(old.path())?, copy.join(old.path()));
            fs::set_permissions(&dir, fs::Permissions::from_mode(0o700))?;
            let differences = differences(old, &new, &dir, is_intact)?;
            let redo = |(path, stamp): (&PathBuf, &Option<Stamp>)| {
                paths::remove_all(&copy.join(path))?;
                let is_folder = *stamp == Some(Stamp::FOLDER);
                let listings = if is_folder { source.list_all(path)? } else { Vec::new() };
                if stamp.is_some() {
                    self.copy(&root.join(path), &copy.join(path), &self.place.join(path), cancel)?;
                }
                Ok(listings)
            };
            let listings = differences.par_iter().map(redo).collect::<Result<Vec<_>>>()?;
            added.extend(listings.into_iter().flatten());
            redone.extend(differences.into_keys());
            let (original, dir) = (root.join(new.path()).metadata()?, File::open(dir)?);
            dir.set_modified(original.modified()?.min(self.ceiling))?;
            dir.set_permissions(fs::Permissions::from_mode(
                original.permissions().mode() & 0o1777,
            ))?;
            self.listings[index] = new;
        }
        self.listings.retain(|listing| !is_in(&redone, listing));
        self.listings.extend(added);
        ensure!(!self.is_left_to_rebuild(), "it has grown too large");
        Ok(())
    }
}

/// The entries to redo in the copied folder `dir`. Those without a stamp are only to be removed.
fn differences(
    old: &Listing,
    new: &Listing,
    dir: &Path,
    is_intact: bool,
) -> Result<BTreeMap<PathBuf, Option<Stamp>>> {
    // What was copied can differ from what was listed a moment before.
    let mut copied = BTreeMap::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        copied.insert(entry.file_name(), entry.file_type()?.is_dir());
    }
    let known: BTreeMap<_, _> = old.entries().collect();
    let mut differences = BTreeMap::new();
    for (name, stamp) in new.entries() {
        let is_folder = stamp == Stamp::FOLDER;
        let is_there = copied.remove(name.as_os_str()) == Some(is_folder);
        let is_same = known.get(name).is_some_and(|known| known.is_same(stamp));
        if !(is_there && is_same && (is_intact || is_folder)) {
            differences.insert(new.path().join(name), Some(stamp));
        }
    }
    differences.extend(copied.into_keys().map(|name| (new.path().join(name), None)));
    Ok(differences)
}
