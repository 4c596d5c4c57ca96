//! Makes clones in a checkout, and brings old ones up to date by their differences.
//!
//! A new clone is made aside, relocated and renamed into place, so what is there is complete. A
//! source is always listed before it is copied, so a change in between is redone later.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::copy::{self, Copy, Tally};
use super::find::{Item, Kind};
use super::layout::Omit;
use super::listing::{Listing, Stamp};
use super::outcome::Outcome;
use super::records::{Cloned, Part, Records};
use super::relocate::{Relocated, Relocation};
use super::rename::Rename;
use crate::files::unless_missing;
use crate::process::Cancel;
use crate::worktree::{disk, paths};

/// In the checkout, so that it is on the same filesystem and is removed with it.
pub const STAGING: &str = ".spinney-staging";
const LARGEST_COPIED_BUILD_GIB: u64 = 2;

pub struct Cloner<'a> {
    /// Without links, so that relative paths from it hold.
    pub checkout: &'a Path,
    pub records: Records,
    /// Earlier than every checked-out source, so that no build takes cloned output as current.
    pub ceiling: SystemTime,
    pub cancel: &'a Cancel,
    pub progress: &'a (dyn Fn(String) + Sync),
}

impl Cloner<'_> {
    /// Clones the items that are missing and updates those that have a record. An item of the main
    /// checkout that cannot be cloned is left out whole, with a warning.
    pub fn provide(&self, items: &[Item]) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        for item in items {
            let provided = self.provide_one(item, &mut outcome);
            ensure!(!self.cancel.is_cancelled(), "cloning was cancelled");
            let place = item.path.display();
            match provided {
                Ok(cloned) => outcome.cloned.extend(cloned),
                Err(why) if item.source.is_main() => {
                    outcome.warnings.push(format!("Left out {place}: {why}"))
                }
                Err(why) => return Err(why.context(format!("cannot clone {place}"))),
            }
        }
        Ok(outcome)
    }

    /// Undoes whatever was done to a clone, except where `is_kept` says so.
    pub fn repair(&self, cloned: Cloned, is_kept: impl Fn(&Path) -> bool) -> Result<()> {
        let mut changes = self.records.changes(self.checkout, &cloned.item.path);
        changes.retain(|path| !is_kept(path));
        self.update(cloned, changes).map(drop)
    }

    fn provide_one(&self, item: &Item, outcome: &mut Outcome) -> Result<Option<Cloned>> {
        let is_vacant = paths::is_vacant(self.checkout, &item.path);
        let known = self.records.get(&item.path).filter(|it| it.item == *item && !is_vacant);
        if known.is_none() && !is_vacant {
            outcome.had_some = true;
            return Ok(None);
        }
        outcome.warnings.extend(item.check_origin()?);
        if let Some(cloned) = known {
            match self.update(cloned, Vec::new()) {
                Ok(cloned) => return Ok(Some(cloned)),
                Err(_) => paths::remove_all(&self.checkout.join(&item.path))?,
            }
        }
        let staging = self.checkout.join(STAGING);
        paths::remove_all(&staging)?;
        let cloned = self.make(item, &staging);
        paths::remove_all(&staging)?;
        cloned.map(Some)
    }

    fn make(&self, item: &Item, staging: &Path) -> Result<Cloned> {
        let place = &item.path;
        let (from, staged) = (item.source.root.join(place), staging.join(place));
        (self.progress)(format!("Cloning {}", place.display()));
        self.records.forget(place)?;
        fs::create_dir_all(paths::parent(&staged))?;
        let is_folder = from.symlink_metadata()?.is_dir();
        let obstacle = is_folder.then(|| copy::obstacle_to_sharing(&from, &staged)).flatten();
        if let Some(obstacle) = obstacle {
            ensure!(
                item.kind != Kind::BuildOutput
                    || !copy::is_larger_than(&from, LARGEST_COPIED_BUILD_GIB << 30),
                "it is over {LARGEST_COPIED_BUILD_GIB} GiB and {obstacle}; the first build remakes it"
            );
        }
        let of_source = is_folder.then(|| self.list_source(item)).transpose()?.flatten();
        let Relocated { rewritten, copied_packages } =
            self.copy(item, place, staging, obstacle.is_none())?;
        ensure!(paths::exists(&staged), "it is not a regular file");
        let mut cloned = Cloned {
            item: item.clone(),
            at: self.checkout.into(),
            relocated: rewritten,
            restamped: Vec::new(),
            copied_packages,
            is_altered: false,
            obstacle_to_sharing: obstacle.map(String::from),
            entries: 1,
            bytes: 0,
        };
        if is_folder {
            self.record(&mut cloned, staging, of_source)?;
        }
        let to = self.checkout.join(place);
        ensure!(!paths::exists(&to), "something else has made it meanwhile");
        paths::rename(&staged, &to)?;
        Ok(cloned)
    }

    /// Redoes `edited`, what has changed in the source, and what names another checkout.
    /// After an error the clone is of no use.
    fn update(&self, mut cloned: Cloned, mut edited: Vec<PathBuf>) -> Result<Cloned> {
        let Item { path: place, source, .. } = &cloned.item.clone();
        ensure!(source.root.join(place).symlink_metadata()?.is_dir(), "its source has gone");
        let mut of_source = None;
        if source.is_main() {
            let listing = self.records.read::<Listing>(place, Part::SourceListing);
            let changes = listing.context("its source is not known")?.changes(&source.root);
            if !changes.is_empty() {
                of_source = self.list_source(&cloned.item)?;
            }
            edited.extend(changes);
        }
        let (has_moved, must_list) = (cloned.at != self.checkout, !edited.is_empty());
        if !has_moved && !must_list {
            return Ok(cloned);
        }
        edited.extend(cloned.relocated.iter().filter(|_| has_moved).cloned());
        let paths = paths::outermost(edited);
        ensure!(!paths.contains(place), "all of it has changed");
        let is_shared = cloned.obstacle_to_sharing.is_none();
        let by_folder = paths.par_chunk_by(|one, other| one.parent() == other.parent());
        let redo = |paths: &[PathBuf]| self.redo(&cloned.item, paths, is_shared);
        let redone = by_folder.map(redo).collect::<Result<Vec<_>>>()?;
        let Relocated { rewritten, copied_packages } = redone.into_iter().sum();
        cloned.relocated = paths::outermost([cloned.relocated, rewritten].concat());
        cloned.copied_packages.extend(copied_packages);
        cloned.copied_packages.sort();
        cloned.copied_packages.dedup();
        cloned.at = self.checkout.into();
        if must_list {
            self.record(&mut cloned, self.checkout, of_source)?;
        } else {
            let stamp = |path: PathBuf| Some((Stamp::at(&self.checkout.join(&path))?, path));
            let stamped = paths.into_iter().filter_map(stamp);
            cloned.restamped = stamped.map(|(stamp, path)| (path.into(), stamp)).collect();
            self.records.write(place, Part::Record, &cloned)?;
        }
        Ok(cloned)
    }

    /// Makes `paths`, which are in one folder, what they are in the source.
    fn redo(&self, item: &Item, paths: &[PathBuf], is_shared: bool) -> Result<Relocated> {
        let redo = |path: &PathBuf| {
            paths::remove_all(&self.checkout.join(path))?;
            match disk::entry_at(&item.source.root, path)? {
                Some(found) if !item.source.omit().covers(path, found.is_dir()) => {
                    self.copy(item, path, self.checkout, is_shared)
                }
                _ => Ok(Relocated::default()),
            }
        };
        let folder = self.checkout.join(paths.first().map_or(&*item.path, |it| paths::parent(it)));
        paths::while_writable(&folder, || paths.iter().map(redo).sum())
    }

    /// Copies `path`, which is `item` or lies in it, to the same place under `root`, and relocates it.
    fn copy(&self, item: &Item, path: &Path, root: &Path, is_shared: bool) -> Result<Relocated> {
        let (from, to) = (item.source.root.join(path), root.join(path));
        let mut relocation = Relocation {
            rename: Rename { main: &item.source.made_at, worktree: self.checkout },
            omit: item.source.omit(),
            reads_every_file: item.may_name_checkout_anywhere(),
            ceiling: None,
        };
        // A file that is an item by itself, such as `.env`, must be the checkout's own.
        if from.is_symlink() && !(path == item.path && from.is_file()) {
            symlink(fs::read_link(&from)?, &to)?;
        } else if copy::clone_whole(&from, &to) {
            relocation.ceiling = Some(self.ceiling);
        } else {
            let (progress, place) = (self.progress, item.path.display());
            let copy = Copy {
                share_blocks: is_shared,
                ceiling: self.ceiling,
                omit: relocation.omit,
                cancel: self.cancel,
                report: &|files| progress(format!("Cloning {place}: {files} files")),
                tally: Tally::default(),
            };
            match unless_missing(copy.run(&from, &to, path))?.flatten() {
                Some(entries) if !relocation.reads_every_file => {
                    return Ok(relocation.apply_to(&to, path, &entries)?);
                }
                _ => {}
            }
        }
        Ok(unless_missing(relocation.apply(&to, path))?.unwrap_or_default())
    }

    /// An entry of the store never changes, so it needs no listing.
    fn list_source(&self, Item { path, source, .. }: &Item) -> Result<Option<Listing>> {
        Ok(source.is_main().then(|| Listing::of(&source.root, path, source.omit())).transpose()?)
    }

    /// The source's listing goes last, so that an update that is cut short is done again.
    fn record(&self, cloned: &mut Cloned, root: &Path, of_source: Option<Listing>) -> Result<()> {
        let place = &cloned.item.path;
        let listing = Listing::of(root, place, Omit::Nothing)?;
        (cloned.entries, cloned.bytes) = (listing.entries(), listing.bytes());
        cloned.restamped.clear();
        self.records.write(place, Part::CloneListing, &listing)?;
        self.records.write(place, Part::Record, cloned)?;
        of_source.map_or(Ok(()), |it| self.records.write(place, Part::SourceListing, &it))
    }
}
