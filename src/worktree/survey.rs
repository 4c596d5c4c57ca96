//! Tells which paths of the main checkout are free to be cloned or linked into another checkout.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::kept::entries;
use super::paths;
use super::tracked::Tracked;
use crate::git::Git;
use crate::project::Project;

/// Where Claude Code keeps worktrees, including those that git has forgotten.
const FOREIGN_WORKTREES: &str = ".claude/worktrees";

pub struct Survey {
    pub main: PathBuf,
    /// Without links, so that relative paths from it hold.
    pub worktree: PathBuf,
    /// What each checkout tracks, and the folders inside the main one that hold other checkouts.
    taken: [Tracked; 3],
}

impl Survey {
    /// `root` is the folder of spinney's worktrees, and `tracked` is what `worktree` tracks.
    pub fn of(project: &Project, root: &Path, worktree: &Path, tracked: Tracked) -> Result<Self> {
        let main = project.main.clone();
        let others = linked_worktrees(project).chain([root.into(), main.join(FOREIGN_WORKTREES)]);
        let inside = others.filter_map(|path| paths::inside(path.strip_prefix(&main).ok()?));
        let mut inside: Vec<_> =
            inside.map(|it| [it.as_os_str().as_bytes(), b"\0"].concat()).collect();
        inside.sort();
        let taken = [Tracked::by(Git::new(&main))?, tracked, Tracked::from_sorted(inside.concat())];
        Ok(Self { main, worktree: worktree.canonicalize()?, taken })
    }

    /// Whether `path` or anything below it is tracked, or is a worktree.
    pub fn holds_taken(&self, path: &Path) -> bool {
        self.taken.iter().any(|taken| taken.has(path) || taken.has_below(path))
    }

    pub fn is_taken(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.taken.iter().any(|taken| taken.has(path)))
    }

    /// The largest pieces of `path` that hold nothing taken: most often `path` itself.
    pub fn free_parts(&self, path: &Path) -> Result<Vec<PathBuf>> {
        if self.is_taken(path) || !paths::exists(&self.main.join(path)) {
            Ok(Vec::new())
        } else if self.holds_taken(path) {
            self.free_entries(path)
        } else {
            Ok(vec![path.to_owned()])
        }
    }

    /// The free parts of each entry of the folder `dir`.
    pub fn free_entries(&self, dir: &Path) -> Result<Vec<PathBuf>> {
        let mut parts = Vec::new();
        for entry in self.entries(dir)? {
            parts.extend(self.free_parts(&entry)?);
        }
        Ok(parts)
    }

    /// What the folder `dir` of the main checkout holds; nothing if it is not a folder.
    pub fn entries(&self, dir: &Path) -> Result<Vec<PathBuf>> {
        let full = self.main.join(dir);
        if !full.is_dir() {
            return Ok(Vec::new());
        }
        let listing =
            fs::read_dir(&full).with_context(|| format!("cannot read {}", full.display()));
        let names = listing?.flatten().map(|entry| entry.file_name()).filter(|name| name != ".git");
        Ok(names.map(|name| dir.join(name)).collect())
    }
}

/// From git's records, since `git worktree list` can fail while another worktree is being added.
pub fn linked_worktrees(project: &Project) -> impl Iterator<Item = PathBuf> + use<> {
    entries(&project.git_dir.join("worktrees")).filter_map(|record| {
        let link = fs::read_to_string(record.join("gitdir")).ok()?;
        Some(super::normalize(record.join(link.trim_end_matches('\n')).parent()?))
    })
}
