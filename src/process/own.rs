//! This program's own file, which an upgrade may replace or delete while it runs.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use rustix::fs::Access;

use crate::files;

/// The binary is copied only if the disk has room for this many copies.
const ROOM: u64 = 10;

static OWN_PATH: OnceLock<PathBuf> = OnceLock::new();
static NAMED_PATH: OnceLock<PathBuf> = OnceLock::new();
/// The copy, and the [`identity`] of the file that it was made from.
static KEPT: OnceLock<(PathBuf, String)> = OnceLock::new();

/// The path of this program, as it was when first asked: on Linux a replaced binary
/// reports a name that no longer exists.
pub fn own_path() -> &'static Path {
    let find = || std::env::current_exe().unwrap_or_else(|_| "spinney".into());
    NAMED_PATH.get().unwrap_or_else(|| OWN_PATH.get_or_init(find))
}

/// Names the binary for another program that uses this library, such as a test, even if
/// [`own_path`] has been asked before.
pub fn set_own_path(path: impl Into<PathBuf>) {
    NAMED_PATH.get_or_init(|| path.into());
}

/// This program in one of its other roles, such as `host`. After [`keep_own_copy`] it is this
/// very version, whatever has been installed since.
pub fn own_command(role: &str) -> Command {
    let is_replaced = |then: &String| identity(own_path()).ok().as_ref() != Some(then);
    let copy = KEPT.get().filter(|(_, then)| is_replaced(then));
    let mut command = Command::new(copy.map_or(own_path(), |(copy, _)| copy));
    command.arg(role);
    command
}

/// Puts this program at `place` too, where no installer touches it.
pub fn keep_own_copy(place: &Path) -> Result<()> {
    let keep = || -> Result<()> {
        let own = own_path().canonicalize()?;
        let (wanted, note) = (identity(&own)?, place.with_file_name(".copied-from"));
        let is_noted = || fs::read_to_string(&note).is_ok_and(|noted| noted == wanted);
        let is_there = place.symlink_metadata().is_ok_and(|it| it.is_file())
            && (identity(place)? == wanted || is_noted());
        if !is_there {
            files::create_private_dir(place.parent().context("a file needs a folder")?)?;
            let fresh = place.with_extension("new");
            for outdated in [&note, &fresh] {
                files::unless_missing(fs::remove_file(outdated))?;
            }
            // If copying fails, use a symbolic link. It breaks when the installed file goes, but
            // that is better than not starting.
            if duplicate(&own, &fresh).is_err() {
                files::unless_missing(fs::remove_file(&fresh))?;
                std::os::unix::fs::symlink(&own, &fresh)?;
            }
            fs::rename(fresh, place)?;
            // An error is ignored: without this record, the next start only copies the binary
            // again.
            let _ = fs::write(note, &wanted);
        }
        KEPT.get_or_init(|| (place.to_owned(), wanted));
        Ok(())
    };
    keep().with_context(|| format!("cannot write {}", place.display()))
}

/// Fails on a disk that is nearly full, or from which no program may run.
fn duplicate(program: &Path, to: &Path) -> io::Result<()> {
    if fs::hard_link(program, to).is_err() {
        let disk = rustix::fs::statvfs(to.with_file_name("."))?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) / ROOM < program.metadata()?.len() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        fs::copy(program, to)?;
        File::open(to)?.sync_all()?;
    }
    Ok(rustix::fs::access(to, Access::EXEC_OK)?)
}

/// A text that changes when `file` is replaced or rewritten.
fn identity(file: &Path) -> io::Result<String> {
    let it = file.metadata()?;
    Ok(format!("{} {} {} {}.{}", it.dev(), it.ino(), it.len(), it.mtime(), it.mtime_nsec()))
}
