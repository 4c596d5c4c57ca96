//! Reads and copies the hooks in a folder.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::files;
use crate::worktree::kept::entries;
use crate::worktree::paths;

#[derive(PartialEq)]
pub enum Hook {
    Link(PathBuf),
    File { content: Vec<u8>, mode: u32 },
}

impl Hook {
    pub fn read(path: &Path) -> Option<Self> {
        if let Ok(target) = path.read_link() {
            return Some(Self::Link(target));
        }
        let mode = path.metadata().ok().filter(fs::Metadata::is_file)?.permissions().mode();
        Some(Self::File { content: fs::read(path).ok()?, mode })
    }

    pub fn text(&self) -> String {
        match self {
            Self::Link(target) => target.display().to_string(),
            Self::File { content, .. } => String::from_utf8_lossy(content).into(),
        }
    }
}

pub fn names(dir: &Path) -> BTreeSet<String> {
    let hooks = entries(dir).filter(|it| it.is_symlink() || it.is_file());
    let names = hooks.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
    names.filter(|name| !name.ends_with(".sample")).collect()
}

/// Copies the hook `from` to `to`, or deletes `to` if `from` does not exist.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let hook = Hook::read(from);
    files::unless_missing(fs::remove_file(to))?;
    match hook {
        Some(Hook::Link(target)) => {
            to.parent().map(fs::create_dir_all).transpose()?;
            symlink(target, to)?;
        }
        Some(Hook::File { content, mode }) => {
            files::write_durable(to, content)?;
            fs::set_permissions(to, fs::Permissions::from_mode(mode))?;
        }
        None => {}
    }
    Ok(())
}

pub fn copy_all(from: &Path, to: &Path) -> Result<()> {
    paths::remove_all(to)?;
    fs::create_dir_all(to)?;
    names(from).iter().try_for_each(|name| copy(&from.join(name), &to.join(name)))
}
