//! The few ways in which spinney reads and writes files of its own.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Creates `dir` and its parents so that only the user can enter them.
pub fn create_private_dir(dir: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .with_context(|| format!("cannot create {}", dir.display()))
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
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(dir)?;
        file.write_all(content.as_bytes())?;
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
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    let shown = path.display();
    let Some(size) = unless_missing(read).with_context(|| format!("cannot read {shown}"))? else {
        return Ok(None);
    };
    ensure!(size as u64 <= limit, "{shown} is over the limit of {} KiB", limit / 1024);
    let text = String::from_utf8(bytes)
        .ok()
        .with_context(|| format!("{shown} is not UTF-8 text; save it as UTF-8"))?;
    Ok(Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n")))
}

/// Turns "no such file" into `None`.
pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
