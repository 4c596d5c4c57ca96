//! Records what a folder holds, compactly, so that one `stat` of each entry shows what has changed.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rayon::prelude::*;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat};
use serde::{Deserialize, Serialize};

use super::layout::Omit;
use crate::files::unless_missing;
use crate::text;
use crate::worktree::{disk, paths};

/// Longer than a tick of the kernel's clock for files.
const TICK: Duration = Duration::from_millis(50);
/// For filesystems that keep no fractions of a second.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// What is known of an entry. Any write, replacement or change of mode gives another.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(u64);

impl Stamp {
    /// The entry changed so recently that a further change might not show. It matches nothing.
    const RACY: Self = Self(0);
    /// A folder as an entry of its parent. Its own record has its stamp.
    const FOLDER: Self = Self(1);

    pub fn at(path: &Path) -> Option<Self> {
        rustix::fs::lstat(path).ok().as_ref().map(Self::of)
    }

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

    /// A copy has older times than any edit gives it, so only an original can be racy.
    fn to_keep(stat: &Stat, omit: Omit, now: SystemTime) -> Self {
        let changed =
            UNIX_EPOCH + Duration::new(stat.st_ctime.max(0) as _, stat.st_ctime_nsec as _);
        let tick = if stat.st_ctime_nsec == 0 { COARSE_TICK } else { TICK };
        if omit == Omit::Nothing || changed + tick < now { Self::of(stat) } else { Self::RACY }
    }
}

/// One folder of a checkout and all below it. Its paths are relative to the checkout.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    omit: Omit,
    /// Parents come first.
    folders: Vec<Folder>,
}

#[derive(Serialize, Deserialize)]
struct Folder {
    #[serde(with = "serde_bytes")]
    path: Vec<u8>,
    stamp: Stamp,
    mode: u32,
    /// Each ends with a NUL.
    #[serde(with = "serde_bytes")]
    names: Vec<u8>,
    stamps: Vec<Stamp>,
    bytes: u64,
}

impl Listing {
    pub fn of(checkout: &Path, place: &Path, omit: Omit) -> io::Result<Self> {
        let mut folders = vec![Folder::read(checkout, place, omit)?];
        let mut done = 0;
        while done < folders.len() {
            let level: Vec<_> = folders[done..].iter().flat_map(Folder::subfolders).collect();
            done = folders.len();
            let read = |path: &PathBuf| unless_missing(Folder::read(checkout, path, omit));
            let level = level.par_iter().filter_map(|path| read(path).transpose());
            folders.extend(level.collect::<io::Result<Vec<_>>>()?);
        }
        Ok(Self { omit, folders })
    }

    pub fn entries(&self) -> usize {
        self.folders.iter().map(|folder| folder.stamps.len()).sum()
    }

    /// The space that a plain copy takes.
    pub fn bytes(&self) -> u64 {
        self.folders.iter().map(|folder| folder.bytes).sum()
    }

    /// What has been added, removed or written since. A folder stands for all that is in it.
    pub fn changes(&self, checkout: &Path) -> Vec<PathBuf> {
        let Some(place) = self.folders.first().map(Folder::path) else { return Vec::new() };
        if !matches!(disk::entry_at(checkout, place), Ok(Some(top)) if top.is_dir()) {
            return vec![place.into()];
        }
        // Threads that share a descriptor contend for it.
        let open = || File::open(checkout).ok();
        let compare = |root: &mut Option<File>, folder: &Folder| match root {
            Some(root) if folder.is_current(root) => Vec::new(),
            _ => folder.changes(checkout, self.omit),
        };
        paths::outermost(self.folders.par_iter().map_init(open, compare).flatten_iter().collect())
    }
}

impl Folder {
    fn read(checkout: &Path, path: &Path, omit: Omit) -> io::Result<Self> {
        let now = SystemTime::now();
        let dir = open_folder(rustix::fs::CWD, &checkout.join(path))?;
        let own = rustix::fs::fstat(&dir)?;
        let mut folder = Self {
            path: path.as_os_str().as_bytes().into(),
            stamp: Stamp::to_keep(&own, omit, now),
            mode: own.st_mode as _,
            names: Vec::new(),
            stamps: Vec::new(),
            bytes: 0,
        };
        for entry in Dir::read_from(&dir)? {
            let entry = entry?;
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            let Some(stat) = unless_missing(stat_in(&dir, name))? else { continue };
            let is_dir = FileType::from_raw_mode(stat.st_mode).is_dir();
            if omit == Omit::Nothing || !omit.covers(&path.join(as_path(name)), is_dir) {
                let stamp = if is_dir { Stamp::FOLDER } else { Stamp::to_keep(&stat, omit, now) };
                folder.names.extend(name.to_bytes_with_nul());
                folder.stamps.push(stamp);
                folder.bytes += (stat.st_size as u64).next_multiple_of(4096);
            }
        }
        Ok(folder)
    }

    fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    fn entries(&self) -> impl Iterator<Item = (&CStr, Stamp)> {
        split(&self.names).zip(self.stamps.iter().copied())
    }

    fn subfolders(&self) -> impl Iterator<Item = PathBuf> {
        let folders = self.entries().filter(|(_, stamp)| *stamp == Stamp::FOLDER);
        folders.map(|(name, _)| self.path().join(as_path(name)))
    }

    fn is_current(&self, checkout: &File) -> bool {
        let Ok(dir) = open_folder(checkout, self.path()) else { return false };
        let is_unchanged = |(name, stamp)| {
            stamp == Stamp::FOLDER || stat_in(&dir, name).is_ok_and(|it| Stamp::of(&it) == stamp)
        };
        rustix::fs::fstat(&dir).is_ok_and(|stat| Stamp::of(&stat) == self.stamp)
            && self.entries().all(is_unchanged)
    }

    fn changes(&self, checkout: &Path, omit: Omit) -> Vec<PathBuf> {
        let now = Self::read(checkout, self.path(), omit);
        let Some(now) = now.ok().filter(|now| now.mode == self.mode) else {
            return vec![self.path().into()];
        };
        let mut before: BTreeMap<_, _> = self.entries().collect();
        let differs = |(name, stamp): &(&CStr, Stamp)| {
            before.remove(*name) != Some(*stamp) || *stamp == Stamp::RACY
        };
        let changed: Vec<_> = now.entries().filter(differs).map(|(name, _)| name).collect();
        let names = changed.into_iter().chain(before.into_keys());
        names.map(|name| self.path().join(as_path(name))).collect()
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
