//! Finds a worktree after it or its repository has moved, and repairs the links between the two.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::deps::layout::Omit;
use super::deps::{Relocation, Rename};
use super::record::{Claim, own_git_dir};
use super::remove::{Removal, Step};
use super::traces::worktree_of;
use super::{Worktree, disk, mend, normalize, paths};
use crate::files::unless_missing;
use crate::project::Project;

impl Worktree {
    /// Sets `path` to where the worktree is now that the project is no longer `before`, and says
    /// whether it was found. `root` is where new worktrees go. Can be repeated.
    pub fn follow_move(&mut self, before: &Project, root: &Path) -> Result<bool> {
        let old = self.path.clone();
        let carried_along = normalize(&self.project.main.join(paths::relative(&before.main, &old)));
        let places = [old.clone(), carried_along, root.join(paths::name(&old))];
        let found =
            places.into_iter().find_map(|path| Some((self.record_of(&path, before)?, path)));
        let Some((admin, path)) = found else { return Ok(false) };
        self.path = path;
        self.settle_in(before, &old)?;
        mend::link(&self.path, &admin)?;
        Ok(true)
    }

    /// Where `git worktree move` has taken the worktree.
    pub fn moved_to(&self) -> Option<PathBuf> {
        let record = self.claimed_record(&self.recall::<Claim>().ok()??)?;
        worktree_of(&record)
            .filter(|path| path.canonicalize().ok() != self.path.canonicalize().ok())
    }

    /// Makes the worktree fit for use where it was [moved to](Self::moved_to), and returns that place.
    pub fn follow_own_move(&self) -> Result<Option<PathBuf>> {
        let Some(path) = self.moved_to() else { return Ok(None) };
        let _turn = self.exclusive()?;
        // A removal found no folder, so the files are still in the moved one.
        if self.recall::<Removal>()?.is_some_and(|removal| removal.step == Step::Removed) {
            disk::delete(&self.record_path::<Removal>())?;
        }
        Self { path: path.clone(), ..self.clone() }.settle_in(&self.project, &self.path)?;
        Ok(Some(path))
    }

    fn settle_in(&self, before: &Project, old: &Path) -> Result<()> {
        self.relink_harness(before, old)?;
        if self.path != old {
            // Virtualenvs and the like have their own path written into them.
            self.relocate_clones(old)?;
        }
        Ok(())
    }

    /// Where git's record of the worktree at `path` is now, unless that is another repository's.
    fn record_of(&self, path: &Path, before: &Project) -> Option<PathBuf> {
        let linked = normalize(&own_git_dir(path)?);
        let admin = self.project.git_dir.join("worktrees").join(linked.file_name()?);
        // A repository that is now at the old path may have a record of the same name.
        let is_theirs = worktree_of(&linked).is_some_and(|it| Some(it) == path.canonicalize().ok());
        let is_left_dangling = linked.starts_with(&before.git_dir) && !is_theirs;
        (linked == admin || is_left_dangling).then_some(admin)
    }

    /// A clone that cannot be rewritten must not keep the sessions from following.
    fn relocate_clones(&self, old: &Path) -> Result<()> {
        let rename = Rename { main: old, worktree: &self.path };

        for place in self.provided()?.cloned {
            let clone = self.path.join(&place);
            let (omit, reads_every_file) = (Omit::Caches, clone.is_file());
            let relocation = Relocation { rename, omit, reads_every_file, ceiling: None };
            if let Err(error) = unless_missing(relocation.apply(&clone, &place)) {
                tracing::warn!("cannot relocate {}: {error}", clone.display());
            }
        }
        Ok(())
    }

    fn relink_harness(&self, before: &Project, old: &Path) -> Result<()> {
        let real = |path: &Path| path.canonicalize().unwrap_or(path.into());
        let moves = [(&before.state, &self.project.state), (&before.main, &self.project.main)];
        for entry in self.provided()?.linked {
            let link = real(&self.path).join(&entry);
            let Ok(target) = fs::read_link(&link) else { continue };
            let target = normalize(&old.join(paths::parent(&entry)).join(target));
            let moved = |(from, to): (&PathBuf, &PathBuf)| {
                Some(real(to).join(target.strip_prefix(from).ok()?))
            };
            if let Some(target) = moves.into_iter().find_map(moved) {
                fs::remove_file(&link)?;
                symlink(paths::relative(paths::parent(&link), &target), &link)?;
            }
        }
        Ok(())
    }
}
