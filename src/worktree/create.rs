//! Makes the branch and the checkout, so that a crash or a failure leaves nothing in the way.
//!
//! A token shows what is this session's. It is stored first; the branch has it in its reflog, an
//! unfinished worktree as the reason for its lock, and a finished one in its marker.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::checkout::IN_PARALLEL;
use super::record::{Claim, MARKER, holds, own_git_dir};
use super::{Worktree, access, allowed, git_crypt, paths, sparse};
use crate::files::{self, unless_missing};
use crate::git::{self, CommitId, Git, TreeId};
use crate::process::Scope;
use crate::project::Project;
use crate::worktree::record;

/// Prepares the folder that holds the worktrees, so that it stays out of the main checkout's status.
pub(crate) fn make_root(project: &Project, root: &Path) -> Result<()> {
    if root.starts_with(&project.main) && !paths::exists(root) {
        files::write_atomic(&root.join(".gitignore"), "*\n")?;
    }
    Ok(fs::create_dir_all(root)?)
}

fn is_empty_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == 0)
}

/// Whether git died before it wrote the first byte of its record of a worktree.
fn is_blank(record: &Path) -> bool {
    fs::read_dir(record)
        .is_ok_and(|mut all| all.all(|it| it.is_ok_and(|it| is_empty_file(&it.path()))))
}

/// Checks out the branch. Unless it is an `existing_branch`, it is made from `commit`, or else
/// from the base. Does nothing if that is done already.
///
/// `prefill` may put the files and the index of some commit in the empty worktree, given the tree
/// that is wanted. Git then writes only what differs.
pub fn create(
    worktree: &Worktree,
    existing_branch: bool,
    commit: Option<&CommitId>,
    prefill: impl FnOnce(&TreeId),
) -> Result<()> {
    if paths::exists(&worktree.path) && record::is_ours(worktree) {
        return unlock(worktree);
    }
    let turn = lock_worktree_records(worktree)?;
    let earlier = worktree.dir().read::<Claim>()?;
    if let Some(claim) = &earlier {
        clear_unfinished(worktree, &claim.token)?;
    }
    let (claim, start) = claim(worktree, earlier.as_ref(), existing_branch, commit)?;
    let added = add(worktree, &claim.token, start.as_ref());
    drop(turn);
    added.and_then(|()| check_out(worktree, &claim.token, prefill)).map_err(
        |error| match roll_back(worktree, &claim.token, start.as_ref(), earlier) {
            Ok(()) => error.context("cannot make the worktree; nothing was left behind"),
            Err(left) => error.context(format!("cannot make or clear the worktree ({left:#})")),
        },
    )
}

/// Git fails when it meets the half-written record of another worktree, so additions queue.
pub(super) fn lock_worktree_records(worktree: &Worktree) -> Result<File> {
    files::wait_for_lock(&worktree.project.state, "worktrees.lock")
}

fn in_main(worktree: &Worktree) -> Git {
    Git::with_env(&worktree.project.main, &worktree.env)
}

fn full_branch(worktree: &Worktree) -> String {
    format!("refs/heads/{}", worktree.branch)
}

/// Checks that the names are free and records them. Also says where a new branch starts.
fn claim(
    worktree: &Worktree,
    earlier: Option<&Claim>,
    existing: bool,
    commit: Option<&CommitId>,
) -> Result<(Claim, Option<CommitId>)> {
    let Worktree { branch, base, project: Project { git_dir, .. }, .. } = worktree;
    let format = in_main(worktree).arg("check-ref-format").arg(full_branch(worktree)).optional()?;
    let is_name = format.is_some() && !branch.starts_with('-') && branch != "HEAD";
    ensure!(is_name, "`{branch}` cannot be the name of a branch");
    let Some(base_tip) = git::tip(git_dir, &worktree.base_ref())? else {
        worktree.project.default_branch()?;
        bail!("there is no local branch `{base}` to start from");
    };
    ensure!(
        !paths::exists(&worktree.path),
        "{} already exists and is not this session's. It is untouched; choose another name",
        worktree.path.display()
    );
    let token = earlier.map_or_else(|| uuid::Uuid::new_v4().to_string(), |c| c.token.clone());
    let is_there = git::branch_tip(git_dir, branch)?.is_some();
    ensure!(is_there || !existing, "there is no local branch `{branch}`");
    ensure!(
        existing || !is_there || branch_has_token(worktree, &token)?,
        "the branch `{branch}` already exists. It is untouched; choose another name"
    );
    let from = match is_there {
        true => earlier.and_then(|claim| claim.from.clone()),
        false => commit.is_none().then(|| base_tip.clone()),
    };
    let made_branch = !existing || record::made_branch(worktree);
    let claim = Claim { token, branch: branch.clone(), made_branch, from };
    worktree.dir().write(&claim)?;

    Ok((claim, (!is_there).then(|| commit.cloned().unwrap_or(base_tip))))
}

fn branch_has_token(worktree: &Worktree, token: &str) -> Result<bool> {
    Ok(created_from(in_main(worktree), &worktree.branch, token)?.is_some())
}

fn add(worktree: &Worktree, token: &str, start: Option<&CommitId>) -> Result<()> {
    if let Some(start) = start {
        let message = format!("spinney: created from {} ({token})", worktree.base);
        let update = in_main(worktree).args(["update-ref", "--create-reflog", "-m", &message]);
        update.arg(full_branch(worktree)).arg(start).arg("").run()?;
    }
    let root = worktree.path.parent().context("a worktree needs a folder")?;
    make_root(&worktree.project, root)?;
    let add = ["worktree", "add", "--quiet", "--no-checkout", "--lock", "--reason", token, "--"];
    Git::with_env(&sparse::model(worktree)?, &worktree.env)
        .args(add)
        .arg(&worktree.path)
        .arg(&worktree.branch)
        .run()?;
    access::restrict(&worktree.path, &worktree.project.main)
        .context("cannot make the worktree as private as the checkout")
}

/// The slow half of `git worktree add`, which need not queue.
fn check_out(worktree: &Worktree, token: &str, prefill: impl FnOnce(&TreeId)) -> Result<()> {
    let git = || Git::with_env(&worktree.path, &worktree.env);
    let head = worktree.head()?.commit;
    git_crypt::link_keys(&worktree.project.git_dir, &required_git_dir(worktree)?)?;
    prefill(&worktree.repo().tree_of(&head)?);
    let reset = ["reset", "--hard", "--quiet", "--no-recurse-submodules"];
    git().args(IN_PARALLEL).args(reset).run()?;
    allowed::begin(worktree)?;
    // As `git worktree add` does: hooks in an ignored folder have not been cloned yet.
    let hooks =
        in_main(worktree).args(["rev-parse", "--path-format=absolute", "--git-path", "hooks"]);
    let hook = git().args(["-c", &format!("core.hooksPath={}", hooks.text()?)]);
    let hook = hook.args(["hook", "run", "--ignore-missing", "post-checkout", "--"]);
    let hook = hook.args([&"0".repeat(head.as_str().len()), head.as_str(), "1"]);
    hook.run().context("the repository's post-checkout hook failed")?;
    files::write_durable(&required_git_dir(worktree)?.join(MARKER), token)?;
    unlock(worktree)
}

fn required_git_dir(worktree: &Worktree) -> Result<PathBuf> {
    own_git_dir(&worktree.path)
        .with_context(|| format!("{} is no worktree", worktree.path.display()))
}

/// Lifts the lock that `add` set, and not one that the user has set since.
pub(super) fn unlock(worktree: &Worktree) -> Result<()> {
    let lock = required_git_dir(worktree)?.join("locked");
    if worktree.dir().read::<Claim>()?.is_some_and(|claim| holds(&lock, &claim.token)) {
        fs::remove_file(lock)?;
    }
    Ok(())
}

/// Removes a checkout that was never handed over, and git's record of one that is gone.
pub(super) fn clear_unfinished(worktree: &Worktree, token: &str) -> Result<()> {
    let records = unless_missing(fs::read_dir(worktree.project.git_dir.join("worktrees")))?;
    for record in records.into_iter().flatten() {
        let record = record?.path();
        if holds(&record.join(MARKER), token) {
            // A worktree that the user moved is still in use.
            let link = fs::read_to_string(record.join("gitdir"))?;
            if !paths::exists(&record.join(link.trim_end_matches('\n'))) {
                paths::remove_all(&record)?;
            }
        } else if holds(&record.join("locked"), token) {
            let linked = own_git_dir(&worktree.path).and_then(|dir| dir.canonicalize().ok());
            if linked.as_ref() == Some(&record) {
                empty_unfinished(worktree)?;
            } else if is_empty_file(&worktree.path.join(".git")) {
                fs::remove_file(worktree.path.join(".git"))?;
            }
            // Git makes the folder before the link. One with anything else in it stays.
            let _ = fs::remove_dir(&worktree.path);
            paths::remove_all(&record)?;
        } else if record.file_name() == worktree.path.file_name() && is_blank(&record) {
            paths::remove_all(&record)?;
        }
    }
    Ok(())
}

/// The link goes last, since it is the proof of whose folder this is.
fn empty_unfinished(worktree: &Worktree) -> Result<()> {
    for entry in fs::read_dir(&worktree.path)? {
        let entry = entry?;
        if entry.file_name() != ".git" {
            paths::remove_all(&entry.path())?;
        }
    }
    Ok(fs::remove_file(worktree.path.join(".git"))?)
}

fn roll_back(
    worktree: &Worktree,
    token: &str,
    start: Option<&CommitId>,
    earlier: Option<Claim>,
) -> Result<()> {
    let _whole = Scope::uncancelled();
    let _turn = lock_worktree_records(worktree)?;
    clear_unfinished(worktree, token)?;
    if let Some(root) = worktree.path.parent() {
        // Fails, as it should, while there are other worktrees.
        let _ = fs::remove_dir(root);
    }
    let Some(tip) = git::branch_tip(&worktree.project.git_dir, &worktree.branch)? else {
        return put_back(worktree, earlier);
    };
    if start == Some(&tip) && branch_has_token(worktree, token)? {
        in_main(worktree).args(["update-ref", "-d"]).arg(full_branch(worktree)).arg(&tip).run()?;
    }
    put_back(worktree, earlier)
}

fn put_back(worktree: &Worktree, earlier: Option<Claim>) -> Result<()> {
    match earlier {
        Some(claim) => worktree.dir().write(&claim),
        None => Ok(fs::remove_file(worktree.dir().claim())?),
    }
}

/// The commit and the base that the reflog of `branch` names, if the session with `token` made it.
pub(super) fn created_from(
    git: Git,
    branch: &str,
    token: &str,
) -> Result<Option<(CommitId, String)>> {
    let reflog = git.args(["log", "--walk-reflogs", "--format=%H %gs"]);
    let reflog = reflog.arg(format!("refs/heads/{branch}")).arg("--").text()?;
    Ok(reflog.lines().find_map(|line| {
        let (commit, message) = line.split_once(&format!(" ({token})"))?.0.split_once(' ')?;
        Some((CommitId::new(commit), message.rsplit(' ').next()?.into()))
    }))
}
