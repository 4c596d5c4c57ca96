//! What is known of each cloned folder in a checkout, so that it can be repaired and used again.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::find::Item;
use super::layout::Omit;
use super::listing::{Listing, Stamp};
use crate::worktree::kept::entries;
use crate::worktree::record::any_paths;
use crate::worktree::{disk, paths};
use crate::{files, text};

/// The folder with the records of one checkout's clones.
#[derive(Clone)]
pub struct Records(pub PathBuf);

#[derive(Serialize, Deserialize)]
pub struct Cloned {
    pub item: Item,
    /// The checkout that it was relocated for.
    pub at: PathBuf,
    /// The entries that name that checkout.
    #[serde(with = "any_paths")]
    pub relocated: Vec<PathBuf>,
    /// Entries that were relocated after the clone was listed.
    pub restamped: Vec<(OsString, Stamp)>,
    /// Packages that are copies of the source checkout's own code.
    pub copied_packages: Vec<String>,
    /// `setup` has changed it since, so its listing no longer says how it differs from its source.
    pub is_altered: bool,
    pub obstacle_to_sharing: Option<String>,
    pub entries: usize,
    pub bytes: u64,
}

/// The listings are large, and so are in files of their own that most uses never read.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Record,
    CloneListing,
    SourceListing,
}

impl Records {
    pub fn all(&self) -> Vec<Cloned> {
        entries(&self.0).filter_map(|dir| read(&file_in(&dir, Part::Record))).collect()
    }

    pub fn get(&self, place: &Path) -> Option<Cloned> {
        self.read(place, Part::Record)
    }

    /// What differs in the clone from when it was made. If that is not known, all of it.
    pub fn changes(&self, checkout: &Path, place: &Path) -> Vec<PathBuf> {
        let listing = self.read::<Listing>(place, Part::CloneListing);
        let Some((listing, cloned)) = listing.zip(self.get(place)) else {
            return vec![place.into()];
        };
        let mut changes = listing.changes(checkout);
        let is_as_relocated = |path: &Path| {
            let stamp = cloned.restamped.iter().find(|(it, _)| it == path).map(|(_, it)| *it);
            stamp.is_some() && stamp == Stamp::at(&checkout.join(path))
        };
        changes.retain(|path| !is_as_relocated(path));
        changes
    }

    /// From now on, what `setup` has just done to a clone is no edit.
    pub fn accept_changes(&self, checkout: &Path, place: &Path) -> Result<()> {
        let Some(cloned) = self.get(place).filter(|_| !self.changes(checkout, place).is_empty())
        else {
            return Ok(());
        };
        self.write(
            place,
            Part::Record,
            &Cloned { is_altered: true, restamped: Vec::new(), ..cloned },
        )?;
        let listing = Listing::of(checkout, place, Omit::Nothing);
        listing.map_or(Ok(()), |it| self.write(place, Part::CloneListing, &it))
    }

    pub fn forget(&self, place: &Path) -> Result<()> {
        Ok(paths::remove_all(&self.dir_of(place))?)
    }

    /// Hands the record of a clone to the checkout that it moves to.
    pub fn hand_over(&self, place: &Path, to: &Self) -> Result<()> {
        to.forget(place)?;
        disk::transfer(&self.dir_of(place), &to.dir_of(place))?;
        self.forget(place)
    }

    pub(super) fn read<T: DeserializeOwned>(&self, place: &Path, part: Part) -> Option<T> {
        read(&file_in(&self.dir_of(place), part))
    }

    pub(super) fn write(&self, place: &Path, part: Part, content: &impl Serialize) -> Result<()> {
        files::write_atomic(&file_in(&self.dir_of(place), part), rmp_serde::to_vec(content)?)
    }

    fn dir_of(&self, place: &Path) -> PathBuf {
        self.0.join(text::fingerprint(place.as_os_str().as_encoded_bytes()))
    }
}

fn file_in(dir: &Path, part: Part) -> PathBuf {
    dir.join(match part {
        Part::Record => "record",
        Part::CloneListing => "clone",
        Part::SourceListing => "source",
    })
}

fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    rmp_serde::from_slice(&fs::read(file).ok()?).ok()
}
