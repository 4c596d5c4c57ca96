//! Small git operations on a worktree that snapshots, landing and removal share.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Worktree;
use super::record::{Record, own_git_dir};
use crate::git::{self, CommitId, DURABLY, Git, TreeId, loose};
use crate::{files, text};

/// A running git may own one of the worktree's locks.
#[derive(Debug, thiserror::Error)]
#[error(
    "git is at work in {} (process {pids}) and has it locked. Finish or quit that, then try again",
    path.display()
)]
pub struct Locked {
    path: PathBuf,
    pub pids: String,
}

/// Makes git look at the disk whatever the repository's config says, and run no hooks.
const SETTINGS: [&str; 11] = [
    git::NO_HOOKS,
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.safecrlf=false",
    "index.sparse=false",
    "sparse.expectFilesOutsideOfPatterns=false",
    "submodule.recurse=false",
];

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

/// Marks the commits that spinney makes for its own use.
pub(crate) const OWN_EMAIL: &str = "spinney@localhost";

/// Where a worktree's `HEAD` is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Head {
    /// `None` when detached.
    pub branch: Option<String>,
    pub commit: CommitId,
    /// The other sides of a merge that is under way.
    pub merging: Vec<CommitId>,
}

/// The record of a landing. Its content is the business of `landing`.
#[derive(Serialize, Deserialize)]
pub(super) struct LandingJournal<T>(T);

impl<T: Serialize + DeserializeOwned> Record for LandingJournal<T> {
    const FILE: &str = "landing.json";
}

impl Worktree {
    /// Git in the worktree, for commands that are none of the hooks' business.
    pub(crate) fn plumbing(&self) -> Git {
        self.plumbing_in(&self.path)
    }

    pub(crate) fn plumbing_in(&self, dir: &Path) -> Git {
        let settings = SETTINGS.iter().flat_map(|setting| ["-c", setting]);
        Git::with_env(dir, &self.env).args(settings).arg("--literal-pathspecs")
    }

    /// Git in the shared git folder, which is there even when the worktree is not.
    pub(crate) fn shared_git(&self) -> Git {
        self.plumbing_in(&self.project.git_dir).args(DURABLY)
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
        self.wait_for_turn("change.lock")
    }

    pub(crate) fn wait_for_turn(&self, lock: &str) -> Result<File> {
        files::wait_for_lock(&self.project.session_dir(self.id), lock)
    }

    pub(crate) fn read_journal<T: Serialize + DeserializeOwned + Default>(&self) -> Result<T> {
        Ok(self.recall::<LandingJournal<T>>()?.map(|journal| journal.0).unwrap_or_default())
    }

    pub(crate) fn write_journal<T: Serialize + DeserializeOwned>(&self, journal: T) -> Result<()> {
        self.remember(&LandingJournal(journal))
    }

    /// `tree` with `entries`, each an [`index_entry`]. Writes only objects.
    pub(crate) fn tree_with(&self, tree: &TreeId, entries: Vec<u8>) -> Result<TreeId> {
        let dir = tempfile::tempdir_in(&self.project.state)?;
        let git = || self.shared_git().env("GIT_INDEX_FILE", dir.path().join("index"));
        git().arg("read-tree").arg(tree).run()?;
        git().args(["update-index", "-z", "--index-info"]).input(entries).run()?;
        Ok(TreeId::new(git().args(["write-tree", "--missing-ok"]).text()?))
    }

    pub(crate) fn base_tip(&self) -> Result<CommitId> {
        git::tip(&self.project.git_dir, &self.base_ref())?.with_context(|| {
            match &self.tracking_ref {
                Some(name) => format!("there is no {name}; fetch it"),
                None => format!("the base branch {} no longer exists; create it again", self.base),
            }
        })
    }

    /// Whether `commit` is `tip` or comes before it. An error if git lacks either.
    pub(crate) fn contains(&self, tip: &CommitId, commit: &CommitId) -> Result<bool> {
        let query = self.shared_git().args(["merge-base", "--is-ancestor"]);
        Ok(tip == commit || query.args([commit, tip]).optional()?.is_some())
    }

    /// Like [`Self::contains`], for commits that git may lack.
    pub(crate) fn is_ancestor(&self, earlier: &CommitId, later: &CommitId) -> bool {
        self.contains(later, earlier).unwrap_or(false)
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
        let query =
            self.plumbing().args(["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"]);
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
        let git = || self.plumbing().args(DURABLY);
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
        bail!(Locked { path: self.path.clone(), pids: text::listed(&held.pids()) })
    }

    /// A commit for spinney's own use, which needs no identity, hook or key of the user's.
    pub(crate) fn record_commit<'a>(
        &self,
        tree: &TreeId,
        parents: impl IntoIterator<Item = &'a CommitId>,
        message: &str,
    ) -> Result<CommitId> {
        let mut commit = self.shared_git().args(["commit-tree", "--no-gpg-sign", "-m", message]);
        for role in ["AUTHOR", "COMMITTER"] {
            commit = commit.env(&format!("GIT_{role}_NAME"), "spinney");
            commit = commit.env(&format!("GIT_{role}_EMAIL"), OWN_EMAIL);
        }
        let parents = parents.into_iter().flat_map(|parent| ["-p", parent.as_str()]);
        Ok(CommitId::new(commit.args(parents).arg(tree).text()?))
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
        let git = self.shared_git().args(["-c", "pack.writeReverseIndex=false"]);
        let written = git.args(pack).arg(packs).input(format!("{commit}\n{known}")).text()?;
        // A pack without its note is only left unmerged.
        let _ = super::packs::note(&self.project, &written);
        let lock = self.project.git_dir.join(&name).with_added_extension("lock");
        let _ = fs::remove_file(lock);
        self.shared_git().args(["update-ref", &name]).arg(commit).run()
    }
}

/// The records of a git command's `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// Those records as paths, without the slash that git puts after a folder.
pub(crate) fn paths_in(output: &[u8]) -> impl Iterator<Item = &Path> {
    records(output).map(|name| as_path(name.strip_suffix(b"/").unwrap_or(name)))
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Input for a git command's `-z --stdin`.
pub(crate) fn path_list(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    paths
        .into_iter()
        .flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat())
        .collect()
}

/// A record for `--index-info` or `mktree`. `entry` is `MODE [TYPE] ID`, and mode 0 removes.
pub(crate) fn index_entry(entry: &str, path: &Path) -> Vec<u8> {
    [entry.as_bytes(), b"\t", path.as_os_str().as_encoded_bytes(), b"\0"].concat()
}

/// The later mode and id, for [`index_entry`], of each path in a raw diff without renames.
pub(crate) fn new_entries(diff: &[u8]) -> BTreeMap<PathBuf, String> {
    let (mut records, mut entries) = (records(diff), BTreeMap::new());
    while let (Some(header), Some(path)) = (records.next(), records.next()) {
        let header = String::from_utf8_lossy(header);
        if let [_, mode, _, id, _] = header.split(' ').collect::<Vec<_>>()[..] {
            entries.insert(as_path(path).to_owned(), format!("{mode} {id}"));
        }
    }
    entries
}
