//! Brings back a worktree that was removed: its branch, its index and its files.

use std::fs;

use anyhow::{Context, Result, bail, ensure};

use super::Head;
use super::checkout::IN_PARALLEL;
use super::record::{Claim, MARKER, own_git_dir};
use super::remove::{Removal, Step, listed_in};
use super::{Worktree, disk, git_crypt, paths};
use crate::files;
use crate::git::{self, CommitId, TreeId};
use crate::worktree::create;
use crate::worktree::record;
use crate::worktree::remove;
use crate::worktree::repair;

/// The parts of git's record of a worktree that no commit holds.
const KEPT_GIT_FILES: [&str; 3] = ["modules", "config.worktree", "info"];

/// Undoes [`remove`], except for what is cloned or linked. `prefill` is as in [`create::create`].
pub fn restore(worktree: &Worktree, prefill: impl FnOnce(&TreeId)) -> Result<()> {
    let _turn = worktree.exclusive()?;
    let step = worktree.dir().read::<Removal>()?.map(|removal| removal.step);
    if step.is_none() {
        repair::repair(worktree)?;
    }
    let is_in_place = worktree.path.exists() && record::is_ours(worktree);
    match step {
        Some(Step::Restoring) => {}
        _ if is_in_place => return Ok(()),
        Some(Step::Removed) => {}
        None if worktree.path.exists() => bail!(obstruction(worktree)),
        // A removal was cut short, or the worktree was deleted by hand.
        _ => remove::remove_now(worktree)?,
    }
    let removal = worktree.dir().read::<Removal>()?.filter(|removal| removal.head.is_some());
    let mut removal = removal.context("this session never had a worktree to restore")?;
    if removal.step != Step::Restoring {
        require_path_and_branch_free(worktree, &removal)?;
        removal.step = Step::Restoring;
        worktree.dir().write(&removal)?;
    }
    finish_restoring(worktree, removal, prefill)
}

/// If the session's folder was lost with the worktree gone, writes what [`restore`] needs
/// from the work last saved under its refs. `title` stands in for the task. Returns a note.
pub fn recover_records(worktree: &Worktree, title: &str) -> Result<Option<String>> {
    if worktree.dir().read::<Claim>()?.is_some() || disk::entry(&worktree.path)?.is_some() {
        return Ok(None);
    }
    // Within one second, `removed` goes before `turns`.
    let newest = ["for-each-ref", "--count=1", "--sort=refname", "--sort=-committerdate"];
    let newest = worktree.repo().git().args(newest).arg("--format=%(refname) %(tree) %(parent)");
    let kinds = ["removed/", "turns/"].map(|kind| worktree.ref_prefix() + kind);
    let found = newest.args(kinds).text()?;
    let [saved, tree, commit, ..] = found.split(' ').collect::<Vec<_>>()[..] else {
        return Ok(None);
    };
    let commit = CommitId::new(commit);
    worktree.dir().write(&Removal {
        name: uuid::Uuid::new_v4().simple().to_string(),
        step: Step::Removed,
        branch_tip: Some(commit.clone()),
        head: Some(Head { branch: Some(worktree.branch.clone()), commit, merging: Vec::new() }),
        tree: Some(TreeId::new(tree)),
        staged: None,
        has_unlanded: false,
    })?;
    if !worktree.dir().task().exists() {
        files::write_durable(&worktree.dir().task(), title)?;
    }
    worktree.dir().write(&Claim {
        token: uuid::Uuid::new_v4().to_string(),
        branch: worktree.branch.clone(),
        made_branch: git::branch_tip(&worktree.project.git_dir, &worktree.branch)?.is_none(),
        from: None,
    })?;
    Ok(Some(format!("Its records were lost. Restored from {saved}, without ignored files")))
}

fn obstruction(worktree: &Worktree) -> String {
    let path = worktree.path.display();
    format!("{path} is in the way. The session's work is safe; move that folder and try again")
}

fn require_path_and_branch_free(worktree: &Worktree, removal: &Removal) -> Result<()> {
    ensure!(disk::entry(&worktree.path)?.is_none(), obstruction(worktree));
    let tip = git::branch_tip(&worktree.project.git_dir, &worktree.branch)?;
    ensure!(
        !record::made_branch(worktree) || tip.is_none() || tip == removal.branch_tip,
        "there is another branch named {} now. The session's work is safe; rename that branch \
         and try again",
        worktree.branch
    );
    Ok(())
}

pub(super) fn finish_restoring(
    worktree: &Worktree,
    removal: Removal,
    prefill: impl FnOnce(&TreeId),
) -> Result<()> {
    let (Some(head), Some(claim)) = (&removal.head, worktree.dir().read::<Claim>()?) else {
        bail!("this session never had a worktree to restore");
    };
    let kept = remove::kept_dir(worktree, &removal);
    if !(worktree.path.exists() && record::is_ours(worktree)) {
        let _turn = create::lock_worktree_records(worktree)?;
        create::clear_unfinished(worktree, &claim.token)?;
        if own_git_dir(&worktree.path).is_none() {
            let add = ["worktree", "add", "--quiet", "--no-checkout", "--detach", "--lock"];
            let add = worktree.repo().git().args(add).args(["--reason", &claim.token]);
            add.arg(&worktree.path).arg(&head.commit).run()?;
        }
    }
    let admin = worktree.admin_dir()?;
    // One that was just added holds only its `.git` file.
    let is_new = fs::read_dir(&worktree.path)?.count() == 1;
    if !record::is_ours(worktree) {
        ensure!(is_new, "{} is in the way; move it and try again", worktree.path.display());
        files::write_durable(&admin.join(MARKER), &claim.token)?;
    }
    create::unlock(worktree)?;
    worktree.clear_own_locks()?;
    for name in KEPT_GIT_FILES {
        disk::transfer(&kept.join("git").join(name), &admin.join(name))?;
    }
    git_crypt::link_keys(&worktree.project.git_dir, &admin)?;
    restore_head(worktree, head, &removal)?;
    if let Some(tree) = &removal.tree {
        if is_new {
            prefill(tree);
        }
        let checkout = worktree.git().env("GIT_ATTR_SOURCE", &head.commit);
        checkout.args(IN_PARALLEL).args(["read-tree", "--reset", "-u"]).arg(tree).run()?;
    }
    if let Some(entries) = files::unless_missing(fs::read_dir(kept.join("files")))? {
        for entry in entries.collect::<Result<Vec<_>, _>>()? {
            disk::transfer(&entry.path(), &worktree.path.join(entry.file_name()))?;
        }
    }
    let staged = removal.staged.as_ref().or(removal.tree.as_ref());
    let staged = staged.map_or(head.commit.as_str(), |tree| tree.as_str());
    worktree.git().args(["read-tree", "--reset", "-i", staged]).run()?;
    if removal.tree.is_none() && admin.join("info/sparse-checkout").exists() {
        // Fails only if the checkout is no longer sparse.
        worktree.git().args(["sparse-checkout", "reapply"]).output()?;
    }
    for name in ["edits", "edits-list"] {
        disk::transfer(&kept.join(name), &worktree.dir().restored_edits().join(name))?;
    }
    // The session starts over, and may land again.
    disk::delete(&worktree.dir().landing_journal())?;
    super::replace::forget(worktree)?;
    disk::delete(&worktree.dir().removal())?;
    disk::delete(&kept)
}

/// Puts the edits that were made in cloned folders back, once those have been cloned again.
pub fn restore_edits_in_clones(worktree: &Worktree) -> Result<()> {
    let waiting = worktree.dir().restored_edits();
    for path in listed_in(&waiting.join("edits-list"))? {
        let (from, to) = (waiting.join("edits").join(&path), worktree.path.join(&path));
        if disk::entry(&from)?.is_none() {
            continue;
        }
        // A link or a file may have taken the place of a folder on the way, or of the edit itself.
        for above in path.ancestors().skip(1) {
            if disk::entry_at(&worktree.path, above)?.is_some_and(|it| !it.is_dir()) {
                disk::delete(&worktree.path.join(above))?;
            }
        }
        disk::delete(&to)?;
        disk::transfer(&from, &to)?;
    }
    Ok(paths::remove_all(&waiting)?)
}

/// Goes back on the branch if it is free and has not moved; otherwise `HEAD` is detached.
fn restore_head(worktree: &Worktree, head: &Head, removal: &Removal) -> Result<()> {
    let git_dir = &worktree.project.git_dir;
    if let Some(saved) = &removal.branch_tip
        && git::branch_tip(git_dir, &worktree.branch)?.is_none()
    {
        let name = format!("refs/heads/{}", worktree.branch);
        worktree.repo().git().args(["update-ref", &name, saved.as_str(), ""]).run()?;
    }
    let mut head = head.clone();
    if let Some(branch) = &head.branch {
        let name = Some(format!("refs/heads/{branch}"));
        let here = worktree.path.canonicalize()?;
        let is_taken =
            git::checkouts(git_dir)?.iter().any(|it| it.branch == name && it.path != here);
        if is_taken || git::branch_tip(git_dir, branch)?.as_ref() != Some(&head.commit) {
            head.branch = None;
        }
    }
    worktree.set_head(&head)
}
