//! Looks at, moves and deletes files without ever following a link.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};

use crate::files;

/// What is at `path`, the link itself if it is one.
pub(crate) fn entry(path: &Path) -> io::Result<Option<Metadata>> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => Ok(None),
        other => files::unless_missing(other),
    }
}

/// What is at `path` below `root`. As for git, nothing is beyond a link.
pub(crate) fn entry_at(root: &Path, path: &Path) -> Result<Option<Metadata>> {
    let mut reached = root.to_owned();
    let mut found: Option<Metadata> = None;
    for part in path.components() {
        if found.is_some_and(|above| !above.is_dir()) {
            return Ok(None);
        }
        reached.push(part);
        found = entry(&reached).with_context(|| format!("cannot read {}", reached.display()))?;
        if found.is_none() {
            break;
        }
    }
    Ok(found)
}

/// Whether both are files that can be read, with the same bytes.
pub(super) fn same_file(one: &Path, other: &Path) -> bool {
    let compare = || -> io::Result<bool> {
        let (mut one, mut other) =
            (BufReader::new(File::open(one)?), BufReader::new(File::open(other)?));
        loop {
            let (left, right) = (one.fill_buf()?, other.fill_buf()?);
            let length = left.len().min(right.len());
            if length == 0 || left[..length] != right[..length] {
                return Ok(left.is_empty() && right.is_empty());
            }
            one.consume(length);
            other.consume(length);
        }
    };
    one.is_file() && other.is_file() && compare().unwrap_or(false)
}

/// Puts `from` at `to`, merging folders and replacing files. Where it cannot be renamed, as between
/// filesystems, it is copied durably and `from` stays. Does nothing if there is no `from`.
pub(crate) fn transfer(from: &Path, to: &Path) -> Result<()> {
    let run = || -> io::Result<()> {
        if entry(from)?.is_some() {
            let _step = crate::fail_point::step("move", from);
            fs::create_dir_all(to.parent().unwrap_or(to))?;
            rename_or_copy(from, to)?;
        }
        Ok(())
    };
    run().with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
}

fn rename_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    if fs::rename(from, to).is_ok() {
        return Ok(());
    }
    let source = from.symlink_metadata()?;
    if source.is_dir() {
        if !entry(to)?.is_some_and(|target| target.is_dir()) {
            fs::create_dir(to)?;
        }
        fs::set_permissions(to, Permissions::from_mode(0o700))?;
        for child in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
            rename_or_copy(&child.path(), &to.join(child.file_name()))?;
        }
    } else {
        files::unless_missing(fs::remove_file(to))?;
        if source.is_symlink() {
            return symlink(fs::read_link(from)?, to);
        } else if !source.is_file() {
            // Sockets and pipes have no content.
            return Ok(());
        }
        fs::copy(from, to)?;
    }
    let copy = File::open(to)?;
    copy.set_modified(source.modified()?)?;
    copy.set_permissions(source.permissions())?;
    copy.sync_all()
}

/// Deletes whatever is at `path`, read-only folders too.
pub(crate) fn delete(path: &Path) -> Result<()> {
    let _step = crate::fail_point::step("delete", path);
    super::paths::remove_all(path).with_context(|| format!("cannot delete {}", path.display()))
}
