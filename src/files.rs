//! The few ways in which spinney reads and writes files of its own.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Creates `dir` and its parents so that only the user can enter them.
pub fn create_private_dir(dir: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .with_context(|| format!("cannot create {}", dir.display()))
}

/// Takes from other users whatever they may do in `dir`, such as after it came back from a backup.
pub fn make_private(dir: &Path) -> io::Result<()> {
    match dir.metadata()?.permissions().mode() {
        mode if mode & 0o077 == 0 => Ok(()),
        mode => std::fs::set_permissions(dir, Permissions::from_mode(mode & 0o700)),
    }
}

/// A folder among the system's temporary files that only the user can enter.
pub fn private_temp_dir(prefix: &str) -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir()
}

/// Removes what in `dir` is named by a number under `first`, such as `7` or `7.md`.
pub fn remove_numbered_before(dir: &Path, first: u64) -> io::Result<()> {
    for entry in unless_missing(dir.read_dir())?.into_iter().flatten() {
        let path = entry?.path();
        let number = path.file_stem().and_then(|stem| stem.to_str()?.parse::<u64>().ok());
        if number.is_some_and(|number| number < first) {
            unless_missing(match path.is_dir() {
                true => std::fs::remove_dir_all(path),
                false => std::fs::remove_file(path),
            })?;
        }
    }
    Ok(())
}

/// Waits for the lock file `name` in `dir`, which is held until the file returned is closed.
pub fn wait_for_lock(dir: &Path, name: &str) -> Result<File> {
    create_private_dir(dir)?;
    let path = dir.join(name);
    let file = File::create(&path).and_then(|file| file.lock().map(|()| file));
    file.with_context(|| format!("cannot lock {}", path.display()))
}

/// Replaces `path` in one step, so that a reader sees the old content or the new.
pub fn write_atomic(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), false)
}

/// Like [`write_atomic`], and the content survives a power cut.
pub fn write_durable(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), true)
}

/// Creates `path` whole, with the usual permissions. False if anything has that name, even a
/// broken link.
pub fn write_new(path: &Path, content: &str) -> Result<bool> {
    let dir = path.parent().context("a file needs a folder")?;
    let write = || -> io::Result<()> {
        let permissions = Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(dir)?;
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        Ok(())
    };
    match write() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        written => {
            written.map(|()| true).with_context(|| format!("cannot write {}", path.display()))
        }
    }
}

fn replace(path: &Path, content: &[u8], sync: bool) -> Result<()> {
    let _step = crate::fail_point::step("write", path);
    let dir = path.parent().context("a file needs a folder")?;
    create_private_dir(dir)?;
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(content)?;
        if sync {
            file.as_file().sync_all()?;
        }
        file.persist(path)?;
        if sync {
            File::open(dir)?.sync_all()?;
        }
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Reads a UTF-8 file of at most `limit` bytes, without its byte order mark and with LF line ends.
/// `None` if there is no such file.
pub fn read_text(path: &Path, limit: u64) -> Result<Option<String>> {
    let Some(bytes) = read_bytes(path, limit)? else { return Ok(None) };
    let text = String::from_utf8(bytes)
        .ok()
        .with_context(|| format!("{} is not UTF-8 text; save it as UTF-8", path.display()))?;
    Ok(Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n")))
}

/// `None` if the file is missing. A file over `limit` is an error.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| match file.metadata()?.len() {
        size if size > limit => Ok(size),
        // A pipe has no size, and a file may grow.
        size => {
            bytes.reserve_exact(size as usize);
            file.take(limit + 1).read_to_end(&mut bytes).map(|size| size as u64)
        }
    });
    let shown = path.display();
    let Some(size) = unless_missing(read).with_context(|| format!("cannot read {shown}"))? else {
        return Ok(None);
    };
    ensure!(size <= limit, "{shown} is over the limit of {}", crate::text::limit(limit));
    Ok(Some(bytes))
}

/// Why no file can be written in `dir`, if its disk is full or it is read-only.
pub fn obstacle_to_writing(dir: &Path) -> Option<String> {
    use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let error =
        tempfile::tempfile_in(dir).and_then(|mut file| file.write_all(&[1; 64 << 10])).err()?;
    let (cause, remedy) = match error.kind() {
        StorageFull | QuotaExceeded => ("is on a full disk", "make room"),
        ReadOnlyFilesystem | PermissionDenied => ("is read-only", "make it writable"),
        _ => return None,
    };
    Some(format!("{} {cause}. Nothing is lost and agents go on; {remedy}", dir.display()))
}

/// A free name beside `path`, under which it is kept out of the way.
pub fn aside(path: &Path, why: &str) -> PathBuf {
    path.with_added_extension(format!("{why}-{}", jiff::Timestamp::now().as_microsecond()))
}

/// Turns "no such file" into `None`.
pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
