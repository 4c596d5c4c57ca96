//! Brings back a worktree that was removed: its branch, its index and its files.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::plumbing::{Head, IN_PARALLEL, LandingJournal};
use super::record::{Claim, MARKER, own_git_dir};
use super::remove::{Removal, Step, listed_in};
use super::{Worktree, disk, git_crypt, paths};
use crate::files;
use crate::git::{self, CommitId, TreeId};

/// The parts of git's record of a worktree that no commit holds.
const KEPT_GIT_FILES: [&str; 3] = ["modules", "config.worktree", "info"];

impl Worktree {
    /// Undoes [`Self::remove`], except for what is cloned or linked.
    pub fn restore(&self) -> Result<()> {
        let _turn = self.exclusive()?;
        let step = self.recall::<Removal>()?.map(|removal| removal.step);
        if step.is_none() {
            self.mend()?;
        }
        let is_in_place = self.path.exists() && self.is_ours();
        match step {
            Some(Step::Restoring) => {}
            _ if is_in_place => return Ok(()),
            Some(Step::Removed) => {}
            None if self.path.exists() => bail!(self.obstruction()),
            // A removal was cut short, or the worktree was deleted by hand.
            _ => self.remove_now()?,
        }
        let removal = self.recall::<Removal>()?.filter(|removal| removal.head.is_some());
        let mut removal = removal.context("this session never had a worktree to restore")?;
        if removal.step != Step::Restoring {
            self.check_room(&removal)?;
            removal.step = Step::Restoring;
            self.remember(&removal)?;
        }
        self.finish_restoring(removal)
    }

    /// If the session's folder was lost with the worktree gone, writes what [`Self::restore`] needs
    /// from the work last saved under its refs. `title` stands in for the task. Returns a note.
    pub fn recover_records(&self, title: &str) -> Result<Option<String>> {
        if self.recall::<Claim>()?.is_some() || disk::entry(&self.path)?.is_some() {
            return Ok(None);
        }
        // Within one second, `removed` goes before `turns`.
        let newest = ["for-each-ref", "--count=1", "--sort=refname", "--sort=-committerdate"];
        let newest = self.shared_git().args(newest).arg("--format=%(refname) %(tree) %(parent)");
        let kinds = ["removed/", "turns/"].map(|kind| self.ref_prefix() + kind);
        let found = newest.args(kinds).text()?;
        let [saved, tree, commit, ..] = found.split(' ').collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        let commit = CommitId::new(commit);
        self.remember(&Removal {
            name: uuid::Uuid::new_v4().simple().to_string(),
            step: Step::Removed,
            branch_tip: Some(commit.clone()),
            head: Some(Head { branch: Some(self.branch.clone()), commit, merging: Vec::new() }),
            tree: Some(TreeId::new(tree)),
            staged: None,
            has_unlanded: false,
        })?;
        if !self.project.task_file(self.id).exists() {
            files::write_durable(&self.project.task_file(self.id), title)?;
        }
        self.remember(&Claim {
            token: uuid::Uuid::new_v4().to_string(),
            branch: self.branch.clone(),
            made_branch: git::branch_tip(&self.project.git_dir, &self.branch)?.is_none(),
            from: None,
        })?;
        Ok(Some(format!("Its records were lost. Restored from {saved}, without ignored files")))
    }

    fn obstruction(&self) -> String {
        let path = self.path.display();
        format!("{path} is in the way. The session's work is safe; move that folder and try again")
    }

    fn check_room(&self, removal: &Removal) -> Result<()> {
        ensure!(disk::entry(&self.path)?.is_none(), self.obstruction());
        let tip = git::branch_tip(&self.project.git_dir, &self.branch)?;
        ensure!(
            !self.made_branch() || tip.is_none() || tip == removal.branch_tip,
            "there is another branch named {} now. The session's work is safe; rename that branch \
             and try again",
            self.branch
        );
        Ok(())
    }

    pub(super) fn finish_restoring(&self, removal: Removal) -> Result<()> {
        let (Some(head), Some(claim)) = (&removal.head, self.recall::<Claim>()?) else {
            bail!("this session never had a worktree to restore");
        };
        let kept = self.kept_dir(&removal);
        if !(self.path.exists() && self.is_ours()) {
            let _turn = self.take_turn()?;
            self.clear_unfinished(&claim.token)?;
            if own_git_dir(&self.path).is_none() {
                let add = ["worktree", "add", "--quiet", "--no-checkout", "--detach", "--lock"];
                let add = self.shared_git().args(add).args(["--reason", &claim.token]);
                add.arg(&self.path).arg(&head.commit).run()?;
            }
        }
        let admin = self.admin_dir()?;
        if !self.is_ours() {
            // One that was just added holds only its `.git` file.
            let is_new = fs::read_dir(&self.path)?.count() == 1;
            ensure!(is_new, "{} is in the way; move it and try again", self.path.display());
            files::write_durable(&admin.join(MARKER), &claim.token)?;
        }
        self.unlock()?;
        self.clear_own_locks()?;
        for name in KEPT_GIT_FILES {
            disk::transfer(&kept.join("git").join(name), &admin.join(name))?;
        }
        git_crypt::link_keys(&self.project.git_dir, &admin)?;
        self.restore_head(head, &removal)?;
        if let Some(tree) = &removal.tree {
            let checkout = self.plumbing().env("GIT_ATTR_SOURCE", &head.commit);
            checkout.args(IN_PARALLEL).args(["read-tree", "--reset", "-u"]).arg(tree).run()?;
        }
        if let Some(entries) = files::unless_missing(fs::read_dir(kept.join("files")))? {
            for entry in entries.collect::<Result<Vec<_>, _>>()? {
                disk::transfer(&entry.path(), &self.path.join(entry.file_name()))?;
            }
        }
        let staged = removal.staged.as_ref().or(removal.tree.as_ref());
        let staged = staged.map_or(head.commit.as_str(), |tree| tree.as_str());
        self.plumbing().args(["read-tree", "--reset", "-i", staged]).run()?;
        if removal.tree.is_none() && admin.join("info/sparse-checkout").exists() {
            // Fails only if the checkout is no longer sparse.
            self.plumbing().args(["sparse-checkout", "reapply"]).output()?;
        }
        for name in ["edits", "edits-list"] {
            disk::transfer(&kept.join(name), &self.waiting_edits().join(name))?;
        }
        // The session starts over, and may land again.
        disk::delete(&self.record_path::<LandingJournal<()>>())?;
        disk::delete(&self.record_path::<Removal>())?;
        disk::delete(&kept)
    }

    /// Puts the edits that were made in cloned folders back, once those have been cloned again.
    pub fn restore_edits_in_clones(&self) -> Result<()> {
        let waiting = self.waiting_edits();
        for path in listed_in(&waiting.join("edits-list"))? {
            let (from, to) = (waiting.join("edits").join(&path), self.path.join(&path));
            if disk::entry(&from)?.is_none() {
                continue;
            }
            // A link or a file may have taken the place of a folder on the way, or of the edit itself.
            for above in path.ancestors().skip(1) {
                if disk::entry_at(&self.path, above)?.is_some_and(|it| !it.is_dir()) {
                    disk::delete(&self.path.join(above))?;
                }
            }
            disk::delete(&to)?;
            disk::transfer(&from, &to)?;
        }
        Ok(paths::remove_all(&waiting)?)
    }

    fn waiting_edits(&self) -> PathBuf {
        self.project.session_dir(self.id).join("restored")
    }

    /// Goes back on the branch if it is free and has not moved; otherwise `HEAD` is detached.
    fn restore_head(&self, head: &Head, removal: &Removal) -> Result<()> {
        let git_dir = &self.project.git_dir;
        if let Some(saved) = &removal.branch_tip
            && git::branch_tip(git_dir, &self.branch)?.is_none()
        {
            let name = format!("refs/heads/{}", self.branch);
            self.shared_git().args(["update-ref", &name, saved.as_str(), ""]).run()?;
        }
        let mut head = head.clone();
        if let Some(branch) = &head.branch {
            let name = Some(format!("refs/heads/{branch}"));
            let here = self.path.canonicalize()?;
            let is_taken =
                git::checkouts(git_dir)?.iter().any(|it| it.branch == name && it.path != here);
            if is_taken || git::branch_tip(git_dir, branch)?.as_ref() != Some(&head.commit) {
                head.branch = None;
            }
        }
        self.set_head(&head)
    }
}
