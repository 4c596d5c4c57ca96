//! Makes the branch and the checkout, so that a crash or a failure leaves nothing in the way.
//!
//! A token shows what is this session's. It is stored first; the branch has it in its reflog, an
//! unfinished worktree as the reason for its lock, and a finished one in its marker.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::plumbing::IN_PARALLEL;
use super::record::{Claim, MARKER, holds, own_git_dir};
use super::{Worktree, access, allowed, git_crypt, paths, sparse};
use crate::files::{self, unless_missing};
use crate::git::{self, CommitId, Git};
use crate::process::Scope;
use crate::project::Project;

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

impl Worktree {
    /// Checks out the branch. Unless it is an `existing_branch`, it is made from `commit`, or else
    /// from the base. Does nothing if that is done already.
    ///
    /// `prefill` may put the files and the index of some commit in the empty worktree, given the commit
    /// that is wanted. Git then writes only what differs.
    pub fn create(
        &self,
        existing_branch: bool,
        commit: Option<&CommitId>,
        prefill: impl FnOnce(&CommitId),
    ) -> Result<()> {
        if paths::exists(&self.path) && self.is_ours() {
            return self.unlock();
        }
        let turn = self.take_turn()?;
        let earlier = self.recall::<Claim>()?;
        if let Some(claim) = &earlier {
            self.clear_unfinished(&claim.token)?;
        }
        let (claim, start) = self.claim(earlier.as_ref(), existing_branch, commit)?;
        let added = self.add(&claim.token, start.as_ref());
        drop(turn);
        added.and_then(|()| self.check_out(&claim.token, prefill)).map_err(|error| {
            match self.roll_back(&claim.token, start.as_ref(), earlier) {
                Ok(()) => error.context("cannot make the worktree; nothing was left behind"),
                Err(left) => error.context(format!("cannot make or clear the worktree ({left:#})")),
            }
        })
    }

    /// Git fails when it meets the half-written record of another worktree, so additions queue.
    pub(super) fn take_turn(&self) -> Result<File> {
        files::wait_for_lock(&self.project.state, "worktrees.lock")
    }

    fn in_main(&self) -> Git {
        Git::with_env(&self.project.main, &self.env)
    }

    fn full_branch(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// Checks that the names are free and records them. Also says where a new branch starts.
    fn claim(
        &self,
        earlier: Option<&Claim>,
        existing: bool,
        commit: Option<&CommitId>,
    ) -> Result<(Claim, Option<CommitId>)> {
        let Self { branch, base, project: Project { git_dir, .. }, .. } = self;
        let format = self.in_main().arg("check-ref-format").arg(self.full_branch()).optional()?;
        let is_name = format.is_some() && !branch.starts_with('-') && branch != "HEAD";
        ensure!(is_name, "`{branch}` cannot be the name of a branch");
        let Some(base_tip) = git::tip(git_dir, &self.base_ref())? else {
            self.project.default_branch()?;
            bail!("there is no local branch `{base}` to start from");
        };
        ensure!(
            !paths::exists(&self.path),
            "{} already exists and is not this session's. It is untouched; choose another name",
            self.path.display()
        );
        let token = earlier.map_or_else(|| uuid::Uuid::new_v4().to_string(), |c| c.token.clone());
        let is_there = git::branch_tip(git_dir, branch)?.is_some();
        ensure!(is_there || !existing, "there is no local branch `{branch}`");
        ensure!(
            existing || !is_there || self.branch_bears(&token)?,
            "the branch `{branch}` already exists. It is untouched; choose another name"
        );
        let from = match is_there {
            true => earlier.and_then(|claim| claim.from.clone()),
            false => commit.is_none().then(|| base_tip.clone()),
        };
        let made_branch = !existing || self.made_branch();
        let claim = Claim { token, branch: branch.clone(), made_branch, from };
        self.remember(&claim)?;

        Ok((claim, (!is_there).then(|| commit.cloned().unwrap_or(base_tip))))
    }

    fn branch_bears(&self, token: &str) -> Result<bool> {
        Ok(created_from(self.in_main(), &self.branch, token)?.is_some())
    }

    fn add(&self, token: &str, start: Option<&CommitId>) -> Result<()> {
        if let Some(start) = start {
            let message = format!("spinney: created from {} ({token})", self.base);
            let update = self.in_main().args(["update-ref", "--create-reflog", "-m", &message]);
            update.arg(self.full_branch()).arg(start).arg("").run()?;
        }
        let root = self.path.parent().context("a worktree needs a folder")?;
        make_root(&self.project, root)?;
        let add =
            ["worktree", "add", "--quiet", "--no-checkout", "--lock", "--reason", token, "--"];
        Git::with_env(&sparse::model(self)?, &self.env)
            .args(add)
            .arg(&self.path)
            .arg(&self.branch)
            .run()?;
        access::restrict(&self.path, &self.project.main)
            .context("cannot make the worktree as private as the checkout")
    }

    /// The slow half of `git worktree add`, which need not queue.
    fn check_out(&self, token: &str, prefill: impl FnOnce(&CommitId)) -> Result<()> {
        let git = || Git::with_env(&self.path, &self.env);
        let head = self.head()?.commit;
        git_crypt::link_keys(&self.project.git_dir, &self.own_git_dir()?)?;
        prefill(&head);
        let reset = ["reset", "--hard", "--quiet", "--no-recurse-submodules"];
        git().args(IN_PARALLEL).args(reset).run()?;
        allowed::begin(self)?;
        // As `git worktree add` does: hooks in an ignored folder have not been cloned yet.
        let hooks =
            self.in_main().args(["rev-parse", "--path-format=absolute", "--git-path", "hooks"]);
        let hook = git().args(["-c", &format!("core.hooksPath={}", hooks.text()?)]);
        let hook = hook.args(["hook", "run", "--ignore-missing", "post-checkout", "--"]);
        let hook = hook.args([&"0".repeat(head.as_str().len()), head.as_str(), "1"]);
        hook.run().context("the repository's post-checkout hook failed")?;
        files::write_durable(&self.own_git_dir()?.join(MARKER), token)?;
        self.unlock()
    }

    fn own_git_dir(&self) -> Result<PathBuf> {
        own_git_dir(&self.path).with_context(|| format!("{} is no worktree", self.path.display()))
    }

    /// Lifts the lock that `add` set, and not one that the user has set since.
    pub(super) fn unlock(&self) -> Result<()> {
        let lock = self.own_git_dir()?.join("locked");
        if self.recall::<Claim>()?.is_some_and(|claim| holds(&lock, &claim.token)) {
            fs::remove_file(lock)?;
        }
        Ok(())
    }

    /// Removes a checkout that was never handed over, and git's record of one that is gone.
    pub(super) fn clear_unfinished(&self, token: &str) -> Result<()> {
        let records = unless_missing(fs::read_dir(self.project.git_dir.join("worktrees")))?;
        for record in records.into_iter().flatten() {
            let record = record?.path();
            if holds(&record.join(MARKER), token) {
                // A worktree that the user moved is still in use.
                let link = fs::read_to_string(record.join("gitdir"))?;
                if !paths::exists(&record.join(link.trim_end_matches('\n'))) {
                    paths::remove_all(&record)?;
                }
            } else if holds(&record.join("locked"), token) {
                let linked = own_git_dir(&self.path).and_then(|dir| dir.canonicalize().ok());
                if linked.as_ref() == Some(&record) {
                    self.empty_unfinished()?;
                } else if is_empty_file(&self.path.join(".git")) {
                    fs::remove_file(self.path.join(".git"))?;
                }
                // Git makes the folder before the link. One with anything else in it stays.
                let _ = fs::remove_dir(&self.path);
                paths::remove_all(&record)?;
            } else if record.file_name() == self.path.file_name() && is_blank(&record) {
                paths::remove_all(&record)?;
            }
        }
        Ok(())
    }

    /// The link goes last, since it is the proof of whose folder this is.
    fn empty_unfinished(&self) -> Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if entry.file_name() != ".git" {
                paths::remove_all(&entry.path())?;
            }
        }
        Ok(fs::remove_file(self.path.join(".git"))?)
    }

    fn roll_back(
        &self,
        token: &str,
        start: Option<&CommitId>,
        earlier: Option<Claim>,
    ) -> Result<()> {
        let _whole = Scope::uncancelled();
        let _turn = self.take_turn()?;
        self.clear_unfinished(token)?;
        if let Some(root) = self.path.parent() {
            // Fails, as it should, while there are other worktrees.
            let _ = fs::remove_dir(root);
        }
        let Some(tip) = git::branch_tip(&self.project.git_dir, &self.branch)? else {
            return self.put_back(earlier);
        };
        if start == Some(&tip) && self.branch_bears(token)? {
            self.in_main().args(["update-ref", "-d"]).arg(self.full_branch()).arg(&tip).run()?;
        }
        self.put_back(earlier)
    }

    fn put_back(&self, earlier: Option<Claim>) -> Result<()> {
        match earlier {
            Some(claim) => self.remember(&claim),
            None => Ok(fs::remove_file(self.record_path::<Claim>())?),
        }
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
