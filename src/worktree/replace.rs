//! Makes a worktree's files another tree, for a merge, a rewind or a drop. Git writes one file after
//! the other, so the latest replacement is stored first. One that fails is taken back, and one that
//! a crash cut short is finished.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::snapshot::spelling::OnDisk;
use super::snapshot::{self, start};
use super::{Head, Staged, Worktree, disk};
use crate::git::listing::path_list;
use crate::git::{CommitId, Git, TreeId};
use crate::process::Scope;
use crate::project::{Record, SessionDir};
use crate::repo::oid;
use crate::repo::tree::{Entry, with_updates};

/// For each git command that takes a replacement back. What made it fail may stall these too.
const TAKING_BACK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Serialize, Deserialize)]
pub struct Replacement {
    pub tree: TreeId,
    /// Where the change starts afterwards. The files are written under its attributes.
    pub onto: CommitId,
    /// Where `HEAD` goes, if it moves.
    pub head: Option<Head>,
    /// Paths to put on the disk even if a sparse checkout leaves them out.
    pub shown: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Latest {
    request: String,
    replacement: Replacement,
    /// The files as they were, until all have been written.
    replaces: Option<TreeId>,
}

impl Record for Latest {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::replacement;
}

/// `request` names what this is for, so that a repeated job finds it with [`finish`]. The caller has
/// saved a checkpoint, and nothing may be running in the worktree.
pub fn apply(staged: Staged, request: &str, replacement: &Replacement) -> Result<()> {
    let (worktree, before) = (staged.worktree, staged.snapshot.tree.clone());
    let latest = Latest {
        request: request.into(),
        replacement: replacement.clone(),
        replaces: Some(before.clone()),
    };
    worktree.dir().write(&latest)?;
    if let Err(why) = write_files(&staged, &replacement.tree, replacement) {
        drop(staged);
        return Err(match take_back(worktree, &replacement.tree, &before) {
            Ok(()) => why,
            Err(_) => {
                why.context("only some of its files were written; `spinney rewind` goes back")
            }
        });
    }
    complete(&staged, latest)
}

/// The latest replacement, if it was for `request`, with all of its files written.
pub fn finish(worktree: &Worktree, request: &str) -> Result<Option<Replacement>> {
    let latest = worktree.dir().read::<Latest>()?.filter(|it| it.request == request);
    let Some(latest) = latest else { return Ok(None) };
    let replacement = latest.replacement.clone();
    if let Some(before) = &latest.replaces {
        let (staged, tree) = with_change(worktree, before, &replacement.tree)?;
        write_files(&staged, &tree, &replacement)?;
        complete(&staged, latest)?;
    }
    Ok(Some(replacement))
}

/// For a session that starts over, and may make the same request again.
pub fn forget(worktree: &Worktree) -> Result<()> {
    disk::delete(&worktree.dir().replacement())
}

fn take_back(worktree: &Worktree, tree: &TreeId, before: &TreeId) -> Result<()> {
    let _whole = Scope::uncancelled();
    let _brief = Scope::within(TAKING_BACK_TIMEOUT);
    worktree.clear_own_locks()?;
    let (staged, tree) = with_change(worktree, tree, before)?;
    staged.check_out(&tree, &staged.snapshot.from, staged.index()?)?;
    forget(worktree)
}

/// The disk, and its tree with the paths that differ between `from` and `to` as in `to`.
fn with_change<'a>(
    worktree: &'a Worktree,
    from: &TreeId,
    to: &TreeId,
) -> Result<(Staged<'a>, TreeId)> {
    let staged = snapshot::stage(worktree)?;
    // Someone may have edited those paths meanwhile.
    staged.save("checkpoints")?;
    let updates = worktree.repo().updates_between(from, to)?;
    let tree = with_updates(worktree.repo(), Some(&staged.snapshot.tree), &updates)?;
    Ok((staged, tree))
}

fn write_files(staged: &Staged, tree: &TreeId, replacement: &Replacement) -> Result<()> {
    let (worktree, Replacement { onto, head, shown, .. }) = (staged.worktree, replacement);
    set_aside_obstacles(staged, tree)?;
    // While `HEAD` stays, so does what the agent has staged.
    let index = match head {
        Some(_) => staged.index()?.to_owned(),
        None => worktree.admin_dir()?.join("index"),
    };
    staged.check_out(tree, onto, &index)?;
    let hidden = path_list(shown.iter().filter(|path| !worktree.path.join(path).exists()));
    if !hidden.is_empty() {
        let write = ["checkout-index", "-q", "--ignore-skip-worktree-bits", "-z", "--stdin"];
        worktree.git_on_index(&index, onto).args(write).input(hidden).output()?;
    }
    Ok(())
}

/// What follows once the files are written.
fn complete(staged: &Staged, latest: Latest) -> Result<()> {
    let (worktree, Replacement { onto, head, .. }) = (staged.worktree, &latest.replacement);
    if let Some(head) = head {
        // Until `HEAD` has moved, the base's files would count as the session's changes.
        let _whole = Scope::uncancelled();
        staged.install_index()?;
        worktree.set_head(head)?;
        if start::has_taken_in(worktree, head, onto) {
            start::move_to(worktree, onto)?;
        }
    }
    if !worktree.submodules()?.is_empty() {
        let update = ["submodule", "update", "--quiet", "--checkout", "--recursive"];
        Git::with_env(&worktree.path, &worktree.env).args(update).run()?;
    }
    worktree.dir().write(&Latest { replaces: None, ..latest })
}

/// Git overwrites an ignored file or a link where `to` adds a path, and no checkpoint holds
/// those.
pub fn obstacles(staged: &Staged, to: &TreeId) -> Result<BTreeSet<PathBuf>> {
    let (worktree, from) = (staged.worktree, &staged.snapshot.tree);
    let changed = BTreeSet::from_iter(worktree.repo().changed_paths(from, to)?);
    let objects = worktree.repo().objects()?;
    let before = objects.find_tree(oid(from.as_str())?)?;
    let (mut obstacles, mut on_disk) = (BTreeSet::new(), OnDisk::new(&worktree.path));
    for path in changed.iter().filter(|path| Entry::at(&before, path).is_none()) {
        // A changed path above an added one is a tracked file that becomes a folder.
        for above in path.ancestors().filter(|above| *above == path || !changed.contains(*above)) {
            if disk::entry_at(&worktree.path, above)?
                .is_some_and(|it| above == path || !it.is_dir())
            {
                // Git itself replaces a tracked file whose name changes only in case.
                let found = on_disk.path(above);
                if found == above || !changed.contains(&found) {
                    obstacles.insert(above.to_owned());
                }
            }
        }
    }
    Ok(obstacles)
}

/// Moves them to the session's `displaced` folder.
fn set_aside_obstacles(staged: &Staged, to: &TreeId) -> Result<()> {
    let worktree = staged.worktree;
    let displaced = worktree.dir().displaced();
    let displaced = displaced.join(uuid::Uuid::new_v4().simple().to_string());
    for path in &obstacles(staged, to)? {
        let obstacle = worktree.path.join(path);
        ensure!(
            !obstacle.join(".git").exists() || obstacle.is_symlink(),
            "{} now has {}, where the worktree has a repository. Move that away and approve again",
            worktree.base,
            path.display()
        );
        disk::transfer(&obstacle, &displaced.join(path))?;
        disk::delete(&obstacle)?;
    }
    Ok(())
}
