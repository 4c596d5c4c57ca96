//! A worktree as a git checkout: its `HEAD`, its locks and git commands in it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::Worktree;
use super::record::own_git_dir;
use crate::git::listing::{as_path, records};
use crate::git::{self, CommitId, DURABLY, Git, loose};
use crate::project::Exclusive;
use crate::{files, text};

/// Has git write a checkout's files on every core.
pub(crate) const IN_PARALLEL: [&str; 2] = ["-c", "checkout.workers=0"];

/// The locks that git takes in a checkout's own git folder.
pub(crate) const CHECKOUT_LOCKS: [&str; 7] = [
    "index.lock",
    "HEAD.lock",
    "ORIG_HEAD.lock",
    "AUTO_MERGE.lock",
    "CHERRY_PICK_HEAD.lock",
    "REVERT_HEAD.lock",
    "reftable/tables.list.lock",
];

/// Where a worktree's `HEAD` is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Head {
    /// `None` when detached.
    pub branch: Option<String>,
    pub commit: CommitId,
    /// The other sides of a merge that is under way.
    pub merging: Vec<CommitId>,
}

impl Worktree {
    /// Git in the worktree, for commands that are none of the hooks' business.
    pub(crate) fn git(&self) -> Git {
        self.repo().git_in(&self.path)
    }

    /// Git on another index, with the attributes of `base` and not those that the agent wrote.
    pub(crate) fn git_on_index(&self, index: &Path, base: &CommitId) -> Git {
        self.git().env("GIT_INDEX_FILE", index).env("GIT_ATTR_SOURCE", base)
    }

    /// The paths that `.gitmodules` names.
    pub(crate) fn submodules(&self) -> Result<BTreeSet<PathBuf>> {
        if !self.path.join(".gitmodules").is_file() {
            return Ok(BTreeSet::new());
        }
        let query =
            ["config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$"];
        // Conflict markers make the file unreadable for a while.
        let output = self.git().args(query).output()?.stdout;
        let value =
            |record: &'_ [u8]| Some(as_path(&record[memchr::memchr(b'\n', record)? + 1..]).into());
        Ok(records(&output).filter_map(value).collect())
    }

    /// The folder with this worktree's `HEAD` and index.
    pub(crate) fn admin_dir(&self) -> Result<PathBuf> {
        own_git_dir(&self.path).filter(|dir| dir.is_dir()).with_context(|| {
            let path = self.path.display();
            format!("{path} is gone or is no longer a git worktree; its commits are safe")
        })
    }

    /// Held while the worktree is landed, removed or restored.
    pub(crate) fn exclusive(&self) -> Result<File> {
        self.dir().lock(Exclusive::Change)
    }

    pub(crate) fn base_tip(&self) -> Result<CommitId> {
        git::tip(&self.project.git_dir, &self.base_ref())?.with_context(|| {
            match &self.tracking_ref {
                Some(name) => format!("there is no {name}; fetch it"),
                None => format!("the base branch {} no longer exists; create it again", self.base),
            }
        })
    }

    /// `HEAD`, or the session's branch while `HEAD` has no commit.
    pub(crate) fn head(&self) -> Result<Head> {
        let admin = self.admin_dir()?;
        let merging = files::read_text(&admin.join("MERGE_HEAD"), 1 << 16)?.unwrap_or_default();
        let merging = merging.lines().map(CommitId::new).collect();
        if let Some(branch) = loose::branch_of(&admin)
            && let Some(commit) = loose::tip(&self.project.git_dir, &format!("refs/heads/{branch}"))
        {
            return Ok(Head { branch: Some(branch), commit, merging });
        }
        let query = self.git().args(["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"]);
        if let Ok(answer) = query.text() {
            let mut lines = answer.lines();
            let commit = CommitId::new(lines.next().unwrap_or_default());
            let branch = lines.next().and_then(|name| name.strip_prefix("refs/heads/"));
            return Ok(Head { branch: branch.map(Into::into), commit, merging });
        }
        let commit = git::branch_tip(&self.project.git_dir, &self.branch)?;
        let commit = commit.context("the worktree is on no commit; check out a branch in it")?;
        Ok(Head { branch: None, commit, merging })
    }

    /// Moves `HEAD`, and the branch that it names, without touching the index or any file.
    pub(crate) fn set_head(&self, head: &Head) -> Result<()> {
        let git = || self.git().args(DURABLY);
        let admin = self.admin_dir()?;
        let merge_head = admin.join("MERGE_HEAD");
        let name = head.branch.as_ref().map(|branch| format!("refs/heads/{branch}"));
        let moved = name.as_deref().unwrap_or("HEAD");
        git().args(["update-ref", "-m", "spinney", "--no-deref", moved]).arg(&head.commit).run()?;
        if let Some(name) = name.filter(|_| loose::branch_of(&admin) != head.branch) {
            git().args(["symbolic-ref", "HEAD", &name]).run()?;
        }
        if !head.merging.is_empty() {
            let lines: String = head.merging.iter().map(|commit| format!("{commit}\n")).collect();
            files::write_durable(&merge_head, lines)?;
        } else if merge_head.exists() {
            git().args(["merge", "--quit"]).run()?;
        }
        Ok(())
    }

    /// Where git locks the worktree's index, `HEAD` and branch.
    pub(crate) fn own_locks(&self) -> Vec<PathBuf> {
        let branch = self.project.git_dir.join("refs/heads").join(&self.branch);
        let own = own_git_dir(&self.path).map(|dir| CHECKOUT_LOCKS.map(|name| dir.join(name)));
        own.into_iter().flatten().chain([branch.with_added_extension("lock")]).collect()
    }

    /// Removes the locks that a killed git left in the worktree, and returns any others.
    pub(crate) fn remove_dead_locks(&self) -> Result<Option<git::locks::Held>> {
        git::locks::remove_dead(self.own_locks(), .., &[self.admin_dir()?])
    }

    /// Fails while a lock is in use, as by the user's `git commit -a` whose editor is open.
    pub(crate) fn clear_own_locks(&self) -> Result<()> {
        let Some(held) = self.remove_dead_locks()? else { return Ok(()) };
        bail!(git::locks::Locked { path: self.path.clone(), pids: text::listed(&held.pids()) })
    }

    /// Keeps `commit` under `refs/spinney/ID/KIND/`, safe from `git gc` and from a power cut.
    pub(crate) fn keep_commit(&self, kind: &str, commit: &CommitId) -> Result<()> {
        // Named for its content, so that no later call can overwrite it.
        let name = format!("{}{kind}/{commit}", self.ref_prefix());
        if loose::has(&self.project.git_dir, &name, commit) {
            return Ok(());
        }
        // Git does not sync a loose object that it already has, but it always syncs a new pack.
        let pack = ["pack-objects", "-q", "--revs", "--unpacked", "--non-empty", "--window=0"];
        let known = self.base_tip().map(|tip| format!("^{tip}\n")).unwrap_or_default();
        let packs = self.project.git_dir.join("objects/pack/pack");
        // A reverse index would be one more file to sync.
        let git = self.repo().git().args(["-c", "pack.writeReverseIndex=false"]);
        let written = git.args(pack).arg(packs).input(format!("{commit}\n{known}")).text()?;
        // A pack without its note is only left unmerged.
        let _ = crate::repo::packs::note(&self.project, &written);
        let lock = self.project.git_dir.join(&name).with_added_extension("lock");
        let _ = fs::remove_file(lock);
        self.repo().git().args(["update-ref", &name]).arg(commit).run()
    }
}
