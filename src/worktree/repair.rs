//! Recognises and repairs what was done to a worktree by hand: its folder, its files, its branch
//! or git's record of it deleted.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::Head;
use super::record::{Claim, MARKER, own_git_dir};
use super::remove::Removal;
use super::{Worktree, paths};
use crate::files;
use crate::git::{self, CommitId, TreeId};
use crate::repo::tree;
use crate::session::changes::Snapshot;
use crate::worktree::create;
use crate::worktree::snapshot;
use crate::worktree::snapshot::history;
use crate::worktree::snapshot::start;

/// What has been deleted, if that is what `snapshot` shows or why there is none.
pub fn loss(worktree: &Worktree, snapshot: Option<&Snapshot>) -> Option<String> {
    let path = worktree.path.display();
    match snapshot {
        Some(seen) => seen.is_wiped().then(|| format!("every file in {path} was deleted")),
        // The whole repository has moved, or its disk is not there.
        None if !worktree.project.git_dir.exists() => None,
        None if !paths::exists(&worktree.path.join(".git")) => {
            Some(format!("the worktree {path} was deleted"))
        }
        None if is_unrecorded(worktree) => Some(format!("git's record of {path} was deleted")),
        None => {
            lacks_branch(worktree).then(|| format!("the branch {} was deleted", worktree.branch))
        }
    }
}

/// Repairs a worktree whose folder is still there. No file in it is lost.
pub fn repair(worktree: &Worktree) -> Result<()> {
    // This only works on an empty folder.
    let _ = fs::remove_dir(&worktree.path);
    if is_unrecorded(worktree) {
        record_again(worktree)?;
    }
    if worktree.admin_dir().is_err() {
        return Ok(());
    }
    if lacks_branch(worktree) {
        let commit = last_head(worktree).map_or_else(|| last_start(worktree), Ok)?;
        worktree.set_head(&Head {
            branch: Some(worktree.branch.clone()),
            commit,
            merging: Vec::new(),
        })?;
    }
    if snapshot::take(worktree).is_ok_and(|snapshot| snapshot.is_wiped()) {
        let tree =
            history::last_seen(worktree)?.map_or("HEAD".into(), |seen| seen.tree.to_string());
        // The worktree's own index may hold what was only staged.
        let folder = tempfile::tempdir_in(worktree.dir().root())?;
        let git = worktree.git().env("GIT_INDEX_FILE", folder.path().join("index"));
        git.args(["read-tree", "--reset", "-u", &tree]).run()?;
    }
    Ok(())
}

/// For a worktree whose folder is gone: takes its files from the last snapshot.
pub(super) fn files_from_history(worktree: &Worktree, removal: &mut Removal) -> Result<()> {
    let Some(seen) = history::last_seen(worktree)? else { return Ok(()) };
    if let Some((then, Head { commit: now, .. })) = seen.head.as_ref().zip(removal.head.as_ref())
        && then != now
        && worktree.repo().is_ancestor(then, now)
    {
        removal.tree = Some(with_later_commits(worktree, &seen.tree, then, now)?);
        return Ok(());
    }
    // On a head that has more of the base, the files would take those commits back.
    let fits = |head: &Head| {
        worktree
            .base_tip()
            .and_then(|tip| start::if_at(worktree, &tip, head))
            .is_ok_and(|it| it == seen.from)
    };
    if !removal.head.as_ref().is_some_and(fits) {
        if let Some(head) = &removal.head {
            // It may be on no branch.
            worktree.keep_commit("checkpoints", &head.commit)?;
        }
        let branch = removal.branch_tip.is_none().then(|| worktree.branch.clone());
        removal.branch_tip.get_or_insert(seen.from.clone());
        removal.head = Some(Head { branch, commit: seen.from, merging: Vec::new() });
    }
    removal.tree = Some(seen.tree);
    Ok(())
}

/// `tree`, but with each file that the commits from `then` to `now` change as they leave it.
fn with_later_commits(
    worktree: &Worktree,
    tree: &TreeId,
    then: &CommitId,
    now: &CommitId,
) -> Result<TreeId> {
    // They may have taken only a part of a file's edits.
    worktree.keep_commit(
        "checkpoints",
        &worktree.repo().record_commit(tree, [then], "Save the files")?,
    )?;
    tree::with_updates(worktree.repo(), Some(tree), &worktree.repo().updates_between(then, now)?)
}

fn is_unrecorded(worktree: &Worktree) -> bool {
    let records = worktree.project.git_dir.join("worktrees");
    own_git_dir(&worktree.path)
        .is_some_and(|dir| super::normalize(&dir).starts_with(records) && !dir.exists())
}

fn lacks_branch(worktree: &Worktree) -> bool {
    let is_missing = |found: Result<Option<CommitId>>| matches!(found, Ok(None));
    is_missing(git::branch_tip(&worktree.project.git_dir, &worktree.branch))
        && is_missing(git::resolve(&worktree.path, "HEAD"))
}

/// From the reflog, which git does not show for a `HEAD` that leads nowhere.
fn last_head(worktree: &Worktree) -> Option<CommitId> {
    let log = fs::read(worktree.admin_dir().ok()?.join("logs/HEAD")).ok()?;
    let log = String::from_utf8_lossy(&log);
    let mut old_and_new = log.lines().next_back()?.split(' ');
    let (old, new) = (old_and_new.next()?, old_and_new.next()?);
    [new, old].into_iter().find_map(|id| git::resolve(&worktree.project.git_dir, id).ok()?)
}

fn last_start(worktree: &Worktree) -> Result<CommitId> {
    history::last_seen(worktree)?.map_or_else(|| worktree.base_tip(), |seen| Ok(seen.from))
}

/// Git makes a record only for a new folder, so it gets one, and the link is then moved.
fn record_again(worktree: &Worktree) -> Result<()> {
    let _turn = create::lock_worktree_records(worktree)?;
    let tip = git::branch_tip(&worktree.project.git_dir, &worktree.branch)?;
    let commit = tip.map_or_else(|| last_start(worktree), Ok)?;
    let beside = tempfile::tempdir_in(paths::parent(&worktree.path))?;
    let fresh = beside.path().join(paths::name(&worktree.path));
    let add = ["worktree", "add", "--quiet", "--no-checkout", "--detach"];
    worktree.repo().git().args(add).arg(&fresh).arg(&commit).run()?;
    let admin = own_git_dir(&fresh).context("git made no worktree")?.canonicalize()?;
    if let Some(claim) = worktree.dir().read::<Claim>()? {
        files::write_durable(&admin.join(MARKER), claim.token)?;
    }
    super::git_crypt::link_keys(&worktree.project.git_dir, &admin)?;
    worktree.repo().git_in(&fresh).args(["read-tree", "HEAD"]).run()?;
    link(&worktree.path, &admin)?;
    worktree.set_head(&Head { branch: Some(worktree.branch.clone()), commit, merging: Vec::new() })
}

/// Points a worktree and git's record of it at each other. `git worktree repair` would also take
/// over whatever is now at the paths of the repository's other worktrees.
pub(super) fn link(worktree: &Path, admin: &Path) -> Result<()> {
    let dot_git = worktree.canonicalize()?.join(".git");
    // One that was pruned is made again by `restore`.
    if admin.exists() {
        files::write_durable(&admin.join("gitdir"), format!("{}\n", dot_git.display()))?;
    }
    files::write_durable(&dot_git, format!("gitdir: {}\n", admin.display()))
}
