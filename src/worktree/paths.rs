//! Path arithmetic, and file operations that never follow a link.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use crate::files::unless_missing;

/// True for a dangling link too.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The last part of `path`; empty if it has none or is not UTF-8.
pub fn name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// `path` in its plainest form, if it is relative and stays below where it starts.
pub fn inside(path: &Path) -> Option<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    let is_plain = |part| matches!(part, Component::Normal(name) if name != ".git");
    (parts.clone().all(is_plain) && parts.clone().next().is_some()).then(|| parts.collect())
}

/// The way from the folder `from` to `to`. Both are absolute and free of links.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}

/// Whether `path` is missing from `root`, with only real folders on the way to it.
pub fn is_vacant(root: &Path, path: &Path) -> bool {
    let is_passable = |dir| root.join(dir).symlink_metadata().ok().is_none_or(|it| it.is_dir());
    !exists(&root.join(path)) && path.ancestors().skip(1).all(is_passable)
}

/// Removes a file, or a folder with everything in it, read-only folders included.
pub fn remove_all(path: &Path) -> io::Result<()> {
    let Some(metadata) = unless_missing(path.symlink_metadata())? else { return Ok(()) };
    if !metadata.is_dir() {
        return fs::remove_file(path);
    }
    fs::remove_dir_all(path).or_else(|_| {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
        // One entry that resists, such as root's, does not keep the others.
        let outcomes: Vec<_> =
            fs::read_dir(path)?.map(|entry| remove_all(&entry?.path())).collect();
        outcomes.into_iter().collect::<io::Result<()>>()?;
        fs::remove_dir(path)
    })
}

/// Moves `from` to the vacant place `to` on the same filesystem.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(parent(to))?;
    let metadata = from.symlink_metadata()?;
    if !(metadata.is_dir() && metadata.permissions().readonly()) {
        return fs::rename(from, to);
    }
    // A folder must be writable to get a new parent.
    fs::set_permissions(from, Permissions::from_mode(0o700))?;
    fs::rename(from, to)?;
    fs::set_permissions(to, metadata.permissions())
}

/// `paths` in order, without those that lie in another.
pub fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

/// Runs `change` while `path`, a file or folder of ours, is writable.
pub fn while_writable<T, E: From<io::Error>>(
    path: &Path,
    change: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let before = path.symlink_metadata()?.permissions();
    if before.mode() & 0o200 != 0 {
        return change();
    }
    fs::set_permissions(path, Permissions::from_mode(before.mode() | 0o200))?;
    let changed = change()?;
    fs::set_permissions(path, before)?;
    Ok(changed)
}
