//! Records what a tree holds, compactly, so that one `stat` of each entry shows what has changed.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rayon::prelude::*;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat};
use serde::{Deserialize, Serialize};

use super::layout;
use crate::files::unless_missing;
use crate::text;

/// Longer than a tick of the kernel's clock for files.
const TICK: Duration = Duration::from_millis(50);
/// For filesystems that keep no fractions of a second.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// What is known of an entry. Any write, replacement or change of mode gives another.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(u64);

impl Stamp {
    /// Changed so recently that a further change might not show. Matches nothing.
    const RACY: Self = Self(0);
    /// A folder as an entry of its parent. Its own listing has its stamp.
    pub const FOLDER: Self = Self(1);

    fn of(stat: &Stat) -> Self {
        // Packed into one block of the hash, since this runs for every file of every dependency.
        let (mtime_nsec, ctime_nsec): (u64, u64) =
            (stat.st_mtime_nsec as _, stat.st_ctime_nsec as _);
        let fields: [u64; 6] = [
            stat.st_ino as _,
            stat.st_size as _,
            stat.st_mode as _,
            stat.st_mtime as _,
            stat.st_ctime as _,
            (mtime_nsec << 32) | ctime_nsec,
        ];
        Self(text::numeric_fingerprint(fields.map(u64::to_le_bytes).as_flattened()) | 2)
    }

    fn to_keep(stat: &Stat, now: SystemTime) -> Self {
        let changed =
            UNIX_EPOCH + Duration::new(stat.st_ctime.max(0) as _, stat.st_ctime_nsec as _);
        let tick = if stat.st_ctime_nsec == 0 { COARSE_TICK } else { TICK };
        if changed + tick < now { Self::of(stat) } else { Self::RACY }
    }

    pub fn is_same(self, later: Self) -> bool {
        self == later && self != Self::RACY
    }
}

/// A tree on disk.
#[derive(Clone, Copy)]
pub struct Tree<'a> {
    pub root: &'a Path,
    /// Its place in the checkout, if it is a dependency folder: what tools remake is not listed.
    pub place: Option<&'a Path>,
}

/// The entries of one folder.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    #[serde(with = "serde_bytes")]
    path: Vec<u8>,
    stamp: Stamp,
    /// Each ends with a NUL.
    #[serde(with = "serde_bytes")]
    names: Vec<u8>,
    stamps: Vec<Stamp>,
    /// The names that relocation must look at.
    #[serde(with = "serde_bytes")]
    to_relocate: Vec<u8>,
    pub bytes: u64,
}

impl Tree<'_> {
    /// Lists the folder at `path` and all below it, parents first.
    pub fn list_all(self, path: &Path) -> io::Result<Vec<Listing>> {
        let (mut all, mut level) = (Vec::new(), vec![path.to_owned()]);
        while !level.is_empty() {
            let listed =
                level.par_iter().filter_map(|it| unless_missing(self.list(it)).transpose());
            let listed = listed.collect::<io::Result<Vec<_>>>()?;
            level = listed.iter().flat_map(Listing::folders).collect();
            all.extend(listed);
        }
        Ok(all)
    }

    pub fn list(self, path: &Path) -> io::Result<Listing> {
        let now = SystemTime::now();
        let dir = open_folder(rustix::fs::CWD, &self.root.join(path))?;
        let mut listing = Listing {
            path: path.as_os_str().as_bytes().into(),
            stamp: Stamp::to_keep(&rustix::fs::fstat(&dir)?, now),
            names: Vec::new(),
            stamps: Vec::new(),
            to_relocate: Vec::new(),
            bytes: 0,
        };
        for entry in Dir::read_from(&dir)? {
            let entry = entry?;
            let name = entry.file_name();
            if name != c"." && name != c".." {
                let stat = unless_missing(stat_in(&dir, name))?;
                let place = self.place.map(|place| place.join(path).join(as_path(name)));
                stat.inspect(|stat| listing.add(name, stat, place.as_deref(), now));
            }
        }
        Ok(listing)
    }
}

impl Listing {
    fn add(&mut self, name: &CStr, stat: &Stat, place: Option<&Path>, now: SystemTime) {
        let kind = FileType::from_raw_mode(stat.st_mode);
        let is_special = !(kind.is_file() || kind.is_dir() || kind.is_symlink());
        if is_special || place.is_some_and(|place| layout::is_remade(place, kind.is_dir())) {
            return;
        }
        self.names.extend(name.to_bytes_with_nul());
        self.stamps.push(if kind.is_dir() { Stamp::FOLDER } else { Stamp::to_keep(stat, now) });
        self.bytes += (stat.st_size as u64).next_multiple_of(4096);
        if place.is_some_and(|place| layout::concerns_relocation(place, kind.is_symlink())) {
            self.to_relocate.extend(name.to_bytes_with_nul());
        }
    }

    /// Relative to the tree's root.
    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    pub fn count(&self) -> usize {
        self.stamps.len()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Path, Stamp)> {
        split(&self.names).map(as_path).zip(self.stamps.iter().copied())
    }

    pub fn to_relocate(&self) -> impl Iterator<Item = PathBuf> {
        split(&self.to_relocate).map(|name| self.path().join(as_path(name)))
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let folders = self.entries().filter(|(_, stamp)| *stamp == Stamp::FOLDER);
        folders.map(|(name, _)| self.path().join(name))
    }

    /// Whether the folder and its files, in the tree at `root`, are as they were listed.
    pub fn is_current(&self, root: &File) -> bool {
        let Ok(dir) = open_folder(root, &Path::new(".").join(self.path())) else { return false };
        let is_unchanged = |(name, stamp): (&CStr, &Stamp)| {
            *stamp == Stamp::FOLDER || stat_in(&dir, name).is_ok_and(|it| Stamp::of(&it) == *stamp)
        };
        rustix::fs::fstat(&dir).is_ok_and(|stat| Stamp::of(&stat) == self.stamp)
            && split(&self.names).zip(&self.stamps).all(is_unchanged)
    }
}

fn open_folder(at: impl std::os::fd::AsFd, path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(at, path, flags, Mode::empty())?.into())
}

fn stat_in(dir: &File, name: &CStr) -> io::Result<Stat> {
    Ok(rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?)
}

fn split(mut names: &[u8]) -> impl Iterator<Item = &CStr> {
    std::iter::from_fn(move || {
        let name = CStr::from_bytes_until_nul(names).ok()?;
        names = &names[name.count_bytes() + 1..];
        Some(name)
    })
}

fn as_path(name: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(name.to_bytes()))
}
