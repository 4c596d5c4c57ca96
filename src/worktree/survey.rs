//! Tells which paths of the main checkout are free to be cloned or linked into a worktree.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::plumbing::paths_in;
use super::{Worktree, paths};
use crate::files::unless_missing;
use crate::git::Git;
use crate::process::both;
use crate::project::Project;

/// Where Claude Code keeps worktrees, including those that git has forgotten.
const FOREIGN_WORKTREES: &str = ".claude/worktrees";

pub struct Survey {
    pub main: PathBuf,
    /// Without links, so that relative paths from it hold.
    pub worktree: PathBuf,
    /// What either checkout tracks, and worktrees inside the main one.
    taken: BTreeSet<PathBuf>,
}

impl Survey {
    pub fn of(session: &Worktree) -> Result<Self> {
        Self::between(&session.project, session.path.canonicalize()?)
    }

    /// For a worktree that does not exist yet, and will be like the main checkout.
    pub fn of_main(project: &Project) -> Result<Self> {
        Self::between(project, project.main.clone())
    }

    fn between(project: &Project, worktree: PathBuf) -> Result<Self> {
        let main = project.main.clone();
        let list = |checkout: &Path| Git::new(checkout).args(["ls-files", "-z"]).bytes();
        let (in_main, in_worktree) = both(|| list(&main), || list(&worktree));
        let mut tracked = vec![in_main?, in_worktree?];
        tracked.dedup();
        let tracked = tracked.iter().flat_map(|listing| paths_in(listing));
        let mut taken: BTreeSet<_> = tracked.map(PathBuf::from).collect();
        taken.insert(FOREIGN_WORKTREES.into());
        // `git worktree list` can fail while another worktree is being added.
        let records = unless_missing(fs::read_dir(project.git_dir.join("worktrees")))?;
        for record in records.into_iter().flatten().flatten() {
            let Ok(link) = fs::read_to_string(record.path().join("gitdir")) else { continue };
            let link = super::normalize(&record.path().join(link.trim_end_matches('\n')));
            taken.extend(paths::parent(&link).strip_prefix(&main).map(PathBuf::from));
        }
        Ok(Self { main, worktree, taken })
    }

    /// Whether `path` or anything below it is tracked, or is a worktree.
    pub fn holds_taken(&self, path: &Path) -> bool {
        let mut from_here = self.taken.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        from_here.next().is_some_and(|taken| taken.starts_with(path))
    }

    pub fn is_taken(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.taken.contains(path))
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
