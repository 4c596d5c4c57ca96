//! Copies a folder on all cores, sharing blocks with the source where the filesystem can.

use std::ffi::{CString, OsStr};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::SystemTime;

use rayon::prelude::*;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::layout::{self, Omit};
use crate::files::unless_missing;
use crate::process::Cancel;

/// A copy stops when it would leave less free than this, or than a tenth of a small disk.
const KEPT_FREE: u64 = 2 << 30;
const BYTES_BETWEEN_SPACE_CHECKS: u64 = 8 << 20;
const FILES_BETWEEN_REPORTS: usize = 5000;
const BLOCK: u64 = 4096;
const LARGEST_BUFFERED: u64 = 8 << 10;
/// Without `NONBLOCK`, a file that has just become a FIFO would hang the copy.
const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);
const CREATE: OFlags =
    OFlags::WRONLY.union(OFlags::CLOEXEC).union(OFlags::CREATE).union(OFlags::EXCL);

pub struct Copy<'a> {
    pub share_blocks: bool,
    /// No copy is given a later time than this.
    pub ceiling: SystemTime,
    pub omit: Omit,
    pub cancel: &'a Cancel,
    /// Told the number of files so far, now and then.
    pub report: &'a (dyn Fn(usize) + Sync),
    pub tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    files: AtomicUsize,
    bytes: AtomicU64,
    /// The permissions that a new file is known to get when it asks for them.
    unmasked: u32,
    failure: OnceLock<io::Error>,
    to_relocate: Mutex<ToRelocate>,
}

/// The entries of a copy that relocation must look at, by folder.
pub type ToRelocate = Vec<Vec<PathBuf>>;

/// A folder to fill: its source, its copy, and its place in the checkout.
struct Job {
    /// How many parts of `path` are those of the whole copy.
    top: usize,
    from: PathBuf,
    to: PathBuf,
    path: PathBuf,
}

impl Copy<'_> {
    /// Copies the file or folder `from`, whose place in the checkout is `path`.
    /// Entries that vanish meanwhile, sockets, FIFOs and devices are left out.
    /// For a folder it says what to relocate, which saves a second walk.
    pub fn run(mut self, from: &Path, to: &Path, path: &Path) -> io::Result<Option<ToRelocate>> {
        if !from.is_dir() {
            let source = File::from(rustix::fs::open(from, READ, Mode::empty())?);
            self.file(&source, to, |mode| Ok(rustix::fs::open(to, CREATE, mode)?.into()))?;
            return Ok(None);
        }
        fs::create_dir(to)?;
        self.tally.unmasked = to.metadata()?.mode() & 0o777;
        let job =
            Job { top: path.iter().count(), from: from.into(), to: to.into(), path: path.into() };
        rayon::scope(|scope| self.start(scope, job));
        let Tally { failure, to_relocate, .. } = self.tally;
        failure.into_inner().map_or(Ok(to_relocate.into_inner().ok()), Err)
    }

    /// Each folder is a task that waits for no other, so few are open however deep the tree is.
    fn start<'s>(&'s self, scope: &rayon::Scope<'s>, job: Job) {
        scope.spawn(move |scope| {
            if self.tally.failure.get().is_none()
                && let Err(error) = self.folder(scope, &job)
            {
                let _ = self.tally.failure.set(error);
            }
        });
    }

    fn folder<'s>(&'s self, scope: &rayon::Scope<'s>, job: &Job) -> io::Result<()> {
        let Some(from) = unless_missing(File::open(&job.from))? else { return Ok(()) };
        let to = File::open(&job.to)?;
        let (mut others, mut to_relocate) = (Vec::new(), Vec::new());
        for (name, kind) in entries(&from)? {
            let part = OsStr::from_bytes(name.as_bytes());
            let path = job.path.join(part);
            if self.omit.covers(&path, kind.is_dir()) {
                continue;
            }
            if layout::concerns_relocation(&path, kind.is_symlink()) {
                to_relocate.push(path.iter().skip(job.top).collect());
            }
            if kind.is_dir() {
                rustix::fs::mkdirat(&to, &name, Mode::RWXU)?;
                let (from, to) = (job.from.join(part), job.to.join(part));
                self.start(scope, Job { top: job.top, from, to, path });
            } else {
                others.push((name, kind));
            }
        }
        if !to_relocate.is_empty()
            && let Ok(mut all) = self.tally.to_relocate.lock()
        {
            all.push(to_relocate);
        }
        let copy =
            |(name, kind): &(CString, FileType)| self.entry(&from, (&to, &job.to), name, *kind);
        others
            .par_iter()
            .with_min_len(256)
            .try_for_each(|it| unless_missing(copy(it)).map(drop))?;
        self.stamp(&to, &from.metadata()?, false)
    }

    fn entry(
        &self,
        from: &File,
        (to, folder): (&File, &Path),
        name: &CString,
        kind: FileType,
    ) -> io::Result<()> {
        if kind.is_symlink() {
            rustix::fs::symlinkat(rustix::fs::readlinkat(from, name, Vec::new())?, to, name)?;
        } else if kind.is_file() {
            let source = rustix::fs::openat(from, name, READ | OFlags::NOFOLLOW, Mode::empty())?;
            self.file(&source.into(), &folder.join(OsStr::from_bytes(name.as_bytes())), |mode| {
                Ok(rustix::fs::openat(to, name, CREATE, mode)?.into())
            })?;
        }
        Ok(())
    }

    /// `create` makes the file `place`, should its bytes have to be copied.
    fn file(
        &self,
        from: &File,
        place: &Path,
        create: impl FnOnce(Mode) -> io::Result<File>,
    ) -> io::Result<()> {
        if self.cancel.is_cancelled() {
            return Err(ErrorKind::Interrupted.into());
        }
        let metadata = from.metadata()?;
        if !metadata.is_file() {
            return Ok(());
        }
        // macOS can share blocks only with a file that it makes itself.
        let is_shared =
            self.share_blocks && reflink_copy::reflink_file_to_path(from, place).is_ok();
        let mode = Mode::from_raw_mode((metadata.mode() & 0o777) as _);
        let to = if is_shared { File::open(place)? } else { create(mode)? };
        let size = metadata.len();
        self.take_space(&to, if is_shared { BLOCK } else { size + BLOCK })?;
        if !is_shared {
            copy_bytes(from, &to, size)?;
        }
        let files = self.tally.files.fetch_add(1, Relaxed) + 1;
        if files.is_multiple_of(FILES_BETWEEN_REPORTS) {
            (self.report)(files);
        }
        self.stamp(&to, &metadata, metadata.mode() & 0o7777 & !self.tally.unmasked == 0)
    }

    fn stamp(&self, copy: &File, source: &Metadata, has_mode: bool) -> io::Result<()> {
        copy.set_modified(source.modified()?.min(self.ceiling))?;
        if has_mode {
            return Ok(());
        }
        copy.set_permissions(fs::Permissions::from_mode(source.mode() & 0o1777))
    }

    /// Asks the disk again and again, since other sessions are filling it too.
    fn take_space(&self, on: &File, bytes: u64) -> io::Result<()> {
        let before = self.tally.bytes.fetch_add(bytes, Relaxed);
        if before / BYTES_BETWEEN_SPACE_CHECKS == (before + bytes) / BYTES_BETWEEN_SPACE_CHECKS {
            return Ok(());
        }
        let disk = rustix::fs::fstatvfs(on)?;
        let kept = KEPT_FREE.min(disk.f_blocks * disk.f_frsize / 10);
        if disk.f_bavail * disk.f_frsize < kept + bytes {
            return Err(io::Error::new(ErrorKind::StorageFull, "a copy would fill the disk"));
        }
        Ok(())
    }
}

/// Most files are small, and for those one read and one write cost less than a copy in the kernel.
fn copy_bytes(from: &File, mut to: &File, size: u64) -> io::Result<()> {
    if size > LARGEST_BUFFERED {
        return io::copy(&mut from.take(size), &mut to).map(drop);
    }
    let mut bytes = Vec::with_capacity(size as usize);
    from.take(size).read_to_end(&mut bytes)?;
    to.write_all(&bytes)
}

fn entries(dir: &File) -> io::Result<Vec<(CString, FileType)>> {
    let mut entries = Vec::new();
    for entry in Dir::read_from(dir)? {
        let entry = entry?;
        let name = entry.file_name();
        let kind = match entry.file_type() {
            _ if name == c"." || name == c".." => continue,
            FileType::Unknown => match rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => continue,
                stat => FileType::from_raw_mode(stat?.st_mode),
            },
            kind => kind,
        };
        entries.push((name.to_owned(), kind));
    }
    Ok(entries)
}

/// Clones all of `from` in one call, where the system has one. Leaves nothing if it fails.
pub fn clone_whole(from: &Path, to: &Path) -> bool {
    cfg!(target_os = "macos") && reflink_copy::reflink(from, to).is_ok()
}

/// Why files under `from` cannot share blocks with a copy, found by trying one at `scratch`.
pub fn obstacle_to_sharing(from: &Path, scratch: &Path) -> Option<&'static str> {
    let tried = files_in(from).take(8).map(|file| reflink_copy::reflink(file.path(), scratch));
    let error = tried.into_iter().find_map(|result| unless_missing(result).transpose())?.err();
    let _ = fs::remove_file(scratch);
    Some(match error?.kind() {
        ErrorKind::CrossesDevices => "the worktree is on another filesystem",
        _ => "this filesystem has no copy-on-write",
    })
}

/// Stops counting at `limit`.
pub fn is_larger_than(dir: &Path, limit: u64) -> bool {
    let mut total = 0;
    files_in(dir).filter_map(|file| file.metadata().ok()).any(|file| {
        total += file.len();
        total > limit
    })
}

fn files_in(dir: &Path) -> impl Iterator<Item = ignore::DirEntry> {
    let is_dir = |entry: &ignore::DirEntry| entry.file_type().is_some_and(|kind| kind.is_dir());
    let mut walk = ignore::WalkBuilder::new(dir);
    walk.standard_filters(false)
        .filter_entry(move |it| !Omit::Caches.covers(it.path(), is_dir(it)));
    walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
}
