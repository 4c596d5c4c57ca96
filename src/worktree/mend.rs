//! Recognises and repairs what was done to a worktree by hand: its folder, its files, its branch
//! or git's record of it deleted.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::plumbing::{Head, index_entry, new_entries};
use super::record::{Claim, MARKER, own_git_dir};
use super::remove::Removal;
use super::{Worktree, paths};
use crate::files;
use crate::git::{self, CommitId, TreeId};
use crate::session::changes::Snapshot;

impl Worktree {
    /// What has been deleted, if that is what `snapshot` shows or why there is none.
    pub fn loss(&self, snapshot: Option<&Snapshot>) -> Option<String> {
        let path = self.path.display();
        match snapshot {
            Some(seen) => seen.is_wiped().then(|| format!("every file in {path} was deleted")),
            // The whole repository has moved, or its disk is not there.
            None if !self.project.git_dir.exists() => None,
            None if !paths::exists(&self.path.join(".git")) => {
                Some(format!("the worktree {path} was deleted"))
            }
            None if self.is_unrecorded() => Some(format!("git's record of {path} was deleted")),
            None => self.lacks_branch().then(|| format!("the branch {} was deleted", self.branch)),
        }
    }

    /// Repairs a worktree whose folder is still there. No file in it is lost.
    pub fn mend(&self) -> Result<()> {
        // This only works on an empty folder.
        let _ = fs::remove_dir(&self.path);
        if self.is_unrecorded() {
            self.record_again()?;
        }
        if self.admin_dir().is_err() {
            return Ok(());
        }
        if self.lacks_branch() {
            let commit = self.last_head().map_or_else(|| self.last_start(), Ok)?;
            self.set_head(&Head {
                branch: Some(self.branch.clone()),
                commit,
                merging: Vec::new(),
            })?;
        }
        if self.snapshot().is_ok_and(|snapshot| snapshot.is_wiped()) {
            let tree = self.last_seen()?.map_or("HEAD".into(), |seen| seen.tree.to_string());
            // The worktree's own index may hold what was only staged.
            let folder = tempfile::tempdir_in(self.project.session_dir(self.id))?;
            let git = self.plumbing().env("GIT_INDEX_FILE", folder.path().join("index"));
            git.args(["read-tree", "--reset", "-u", &tree]).run()?;
        }
        Ok(())
    }

    /// For a worktree whose folder is gone: takes its files from the last snapshot.
    pub(super) fn recall_files(&self, removal: &mut Removal) -> Result<()> {
        let Some(seen) = self.last_seen()? else { return Ok(()) };
        if let Some((then, Head { commit: now, .. })) =
            seen.head.as_ref().zip(removal.head.as_ref())
            && then != now
            && self.is_ancestor(then, now)
        {
            removal.tree = Some(self.with_later_commits(&seen.tree, then, now)?);
            return Ok(());
        }
        // On a head that has more of the base, the files would take those commits back.
        let fits = |head: &Head| {
            self.base_tip()
                .and_then(|tip| self.start_if_at(&tip, head))
                .is_ok_and(|it| it == seen.from)
        };
        if !removal.head.as_ref().is_some_and(fits) {
            if let Some(head) = &removal.head {
                // It may be on no branch.
                self.keep_commit("checkpoints", &head.commit)?;
            }
            let branch = removal.branch_tip.is_none().then(|| self.branch.clone());
            removal.branch_tip.get_or_insert(seen.from.clone());
            removal.head = Some(Head { branch, commit: seen.from, merging: Vec::new() });
        }
        removal.tree = Some(seen.tree);
        Ok(())
    }

    /// `tree`, but with each file that the commits from `then` to `now` change as they leave it.
    fn with_later_commits(&self, tree: &TreeId, then: &CommitId, now: &CommitId) -> Result<TreeId> {
        // They may have taken only a part of a file's edits.
        self.keep_commit("checkpoints", &self.record_commit(tree, [then], "Save the files")?)?;
        let diff = self.shared_git().args(["diff-tree", "-r", "-z", "--no-renames"]);
        let entries = new_entries(&diff.args([then, now]).bytes()?);
        self.tree_with(tree, entries.iter().flat_map(|(path, it)| index_entry(it, path)).collect())
    }

    fn is_unrecorded(&self) -> bool {
        let records = self.project.git_dir.join("worktrees");
        own_git_dir(&self.path)
            .is_some_and(|dir| super::normalize(&dir).starts_with(records) && !dir.exists())
    }

    fn lacks_branch(&self) -> bool {
        let is_missing = |found: Result<Option<CommitId>>| matches!(found, Ok(None));
        is_missing(git::branch_tip(&self.project.git_dir, &self.branch))
            && is_missing(git::resolve(&self.path, "HEAD"))
    }

    /// From the reflog, which git does not show for a `HEAD` that leads nowhere.
    fn last_head(&self) -> Option<CommitId> {
        let log = fs::read(self.admin_dir().ok()?.join("logs/HEAD")).ok()?;
        let log = String::from_utf8_lossy(&log);
        let mut old_and_new = log.lines().next_back()?.split(' ');
        let (old, new) = (old_and_new.next()?, old_and_new.next()?);
        [new, old].into_iter().find_map(|id| git::resolve(&self.project.git_dir, id).ok()?)
    }

    fn last_start(&self) -> Result<CommitId> {
        self.last_seen()?.map_or_else(|| self.base_tip(), |seen| Ok(seen.from))
    }

    /// Git makes a record only for a new folder, so it gets one, and the link is then moved.
    fn record_again(&self) -> Result<()> {
        let _turn = self.take_turn()?;
        let tip = git::branch_tip(&self.project.git_dir, &self.branch)?;
        let commit = tip.map_or_else(|| self.last_start(), Ok)?;
        let beside = tempfile::tempdir_in(paths::parent(&self.path))?;
        let fresh = beside.path().join(paths::name(&self.path));
        let add = ["worktree", "add", "--quiet", "--no-checkout", "--detach"];
        self.shared_git().args(add).arg(&fresh).arg(&commit).run()?;
        let admin = own_git_dir(&fresh).context("git made no worktree")?.canonicalize()?;
        if let Some(claim) = self.recall::<Claim>()? {
            files::write_durable(&admin.join(MARKER), claim.token)?;
        }
        super::git_crypt::link_keys(&self.project.git_dir, &admin)?;
        self.plumbing_in(&fresh).args(["read-tree", "HEAD"]).run()?;
        link(&self.path, &admin)?;
        self.set_head(&Head { branch: Some(self.branch.clone()), commit, merging: Vec::new() })
    }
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
