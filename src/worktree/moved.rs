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
use super::{Worktree, disk, normalize, paths, repair};
use crate::files::unless_missing;
use crate::project::Project;
use crate::worktree::remove;

/// Sets `path` to where the worktree is now that the project is no longer `before`, and says
/// whether it was found. `root` is where new worktrees go. Can be repeated.
pub fn follow_move(worktree: &mut Worktree, before: &Project, root: &Path) -> Result<bool> {
    let old = worktree.path.clone();
    let carried_along = normalize(&worktree.project.main.join(paths::relative(&before.main, &old)));
    let places = [old.clone(), carried_along, root.join(paths::name(&old))];
    let found =
        places.into_iter().find_map(|path| Some((record_of(worktree, &path, before)?, path)));
    let Some((admin, path)) = found else { return Ok(false) };
    worktree.path = path;
    settle_in(worktree, before, &old)?;
    repair::link(&worktree.path, &admin)?;
    Ok(true)
}

/// Where `git worktree move` has taken the worktree.
pub fn moved_to(worktree: &Worktree) -> Option<PathBuf> {
    let record = remove::claimed_record(worktree, &worktree.dir().read::<Claim>().ok()??)?;
    worktree_of(&record)
        .filter(|path| path.canonicalize().ok() != worktree.path.canonicalize().ok())
}

/// Makes the worktree fit for use where it was [moved to](moved_to), and returns that place.
pub fn follow_own_move(worktree: &Worktree) -> Result<Option<PathBuf>> {
    let Some(path) = moved_to(worktree) else { return Ok(None) };
    let _turn = worktree.exclusive()?;
    // A removal found no folder, so the files are still in the moved one.
    if worktree.dir().read::<Removal>()?.is_some_and(|removal| removal.step == Step::Removed) {
        disk::delete(&worktree.dir().removal())?;
    }
    settle_in(
        &Worktree { path: path.clone(), ..worktree.clone() },
        &worktree.project,
        &worktree.path,
    )?;
    Ok(Some(path))
}

fn settle_in(worktree: &Worktree, before: &Project, old: &Path) -> Result<()> {
    relink_harness(worktree, before, old)?;
    if worktree.path != old {
        // Virtualenvs and the like have their own path written into them.
        relocate_clones(worktree, old)?;
    }
    Ok(())
}

/// Where git's record of the worktree at `path` is now, unless that is another repository's.
fn record_of(worktree: &Worktree, path: &Path, before: &Project) -> Option<PathBuf> {
    let linked = normalize(&own_git_dir(path)?);
    let admin = worktree.project.git_dir.join("worktrees").join(linked.file_name()?);
    // A repository that is now at the old path may have a record of the same name.
    let is_theirs = worktree_of(&linked).is_some_and(|it| Some(it) == path.canonicalize().ok());
    let is_left_dangling = linked.starts_with(&before.git_dir) && !is_theirs;
    (linked == admin || is_left_dangling).then_some(admin)
}

/// A clone that cannot be rewritten must not keep the sessions from following.
fn relocate_clones(worktree: &Worktree, old: &Path) -> Result<()> {
    let rename = Rename { main: old, worktree: &worktree.path };

    for place in worktree.provided()?.cloned {
        let clone = worktree.path.join(&place);
        let (omit, reads_every_file) = (Omit::Caches, clone.is_file());
        let relocation = Relocation { rename, omit, reads_every_file, ceiling: None };
        if let Err(error) = unless_missing(relocation.apply(&clone, &place)) {
            tracing::warn!("cannot relocate {}: {error}", clone.display());
        }
    }
    Ok(())
}

fn relink_harness(worktree: &Worktree, before: &Project, old: &Path) -> Result<()> {
    let real = |path: &Path| path.canonicalize().unwrap_or(path.into());
    let moves = [(&before.state, &worktree.project.state), (&before.main, &worktree.project.main)];
    for entry in worktree.provided()?.linked {
        let link = real(&worktree.path).join(&entry);
        let Ok(target) = fs::read_link(&link) else { continue };
        let target = normalize(&old.join(paths::parent(&entry)).join(target));
        let moved =
            |(from, to): (&PathBuf, &PathBuf)| Some(real(to).join(target.strip_prefix(from).ok()?));
        if let Some(target) = moves.into_iter().find_map(moved) {
            fs::remove_file(&link)?;
            symlink(paths::relative(paths::parent(&link), &target), &link)?;
        }
    }
    Ok(())
}
