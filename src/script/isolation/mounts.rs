//! Moves this process into a mount namespace of its own, and builds a layout there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::process::{getegid, geteuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};

use super::layout::{Cover, Entry, Layout};

pub fn enter(layout: &Layout) -> Result<()> {
    let is_root = geteuid().is_root();
    if !is_root {
        enter_user_namespace().context("cannot make a user namespace")?;
    }
    enter_mount_namespace().context("cannot make a mount namespace")?;
    if let Some(main) = &layout.main {
        replace_main(main, &layout.entries)?;
    }
    for (path, cover) in &layout.covers {
        let covered = match cover {
            Cover::Checkout => bind(&layout.checkout, path),
            Cover::Empty => mount_empty(path),
        };
        unless_gone(covered, path)
            .with_context(|| format!("cannot mount over {}", path.display()))?;
    }
    // A working folder from before the mounts would still lead to the real files.
    std::env::set_current_dir("/")?;
    if !is_root {
        // Drop the namespace's capabilities, with which this process could ignore file permissions.
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        thread::set_capabilities(None, sets).context("cannot give up capabilities")?;
    }
    Ok(())
}

/// Gives the right to mount, while the user and the group stay who they are.
fn enter_user_namespace() -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    // SAFETY: only unsharing the table of file descriptors is unsafe.
    unsafe { thread::unshare_unsafe(UnshareFlags::NEWUSER) }?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn enter_mount_namespace() -> io::Result<()> {
    // SAFETY: only unsharing the table of file descriptors is unsafe.
    unsafe { thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
    // Otherwise the mounts below would also appear outside.
    Ok(mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?)
}

fn replace_main(main: &Path, entries: &BTreeMap<PathBuf, Entry>) -> Result<()> {
    // The working folder stays below the new mount, so relative paths reach the real files and none
    // of them has to be held open.
    std::env::set_current_dir(main)
        .and_then(|()| mount_empty(main))
        .with_context(|| format!("cannot mount over {}", main.display()))?;
    for (place, entry) in entries {
        let path = main.join(place);
        let made = match entry {
            Entry::Folder => fs::create_dir(&path),
            Entry::Link(target) => std::os::unix::fs::symlink(target, &path),
            Entry::Bound { source, is_folder } => {
                bind_at_new(source.strip_prefix(main).unwrap_or(source), &path, *is_folder)
            }
        };
        made.with_context(|| format!("cannot provide {}", path.display()))?;
    }
    Ok(())
}

fn bind_at_new(source: &Path, path: &Path, is_folder: bool) -> io::Result<()> {
    if is_folder { fs::create_dir(path) } else { File::create_new(path).map(drop) }?;
    match bind(source, path) {
        // The source was deleted after the layout was made.
        Err(error) if error.kind() == io::ErrorKind::NotFound && is_folder => fs::remove_dir(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => fs::remove_file(path),
        bound => bound,
    }
}

/// Bind-mounts `source` at `path`. The mount is recursive, because a user namespace refuses to
/// uncover what a mount inside `source` hides.
fn bind(source: &Path, path: &Path) -> io::Result<()> {
    Ok(mount::mount_bind_recursive(source, path)?)
}

fn mount_empty(path: &Path) -> io::Result<()> {
    Ok(mount::mount("tmpfs", path, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=755")?)
}

/// Ignores an error if `path` has gone, since another session's worktree may be removed at any
/// moment.
fn unless_gone(result: io::Result<()>, path: &Path) -> io::Result<()> {
    result.or_else(|error| if path.exists() { Err(error) } else { Ok(()) })
}
