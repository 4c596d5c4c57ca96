//! Moves the base to a commit: through its checkout where it has one, by compare-and-swap where
//! it has none. The only code that changes the user's checkout.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::rewind::rewind;
use super::{BaseMove, Journal, hooked};
use crate::files;
use crate::git::listing::{as_path, path_list, records};
use crate::git::{self, CommitId};
use crate::process::tree::Marker;
use crate::process::{Cancel, Scope, both};
use crate::session::changes::Snapshot;
use crate::worktree::checkout::CHECKOUT_LOCKS;
use crate::worktree::{Worktree, disk};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Purpose {
    Land,
    Revert,
    /// The one move that goes backwards.
    Rewind,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Advance {
    purpose: Purpose,
    onto: CommitId,
    commit: CommitId,
    marker: Marker,
    /// By the clock that stamps files. What is older was not written by this step.
    started: SystemTime,
    /// Where the base was checked out when the step began.
    #[serde(default)]
    checkout: Option<PathBuf>,
    #[serde(default)]
    shares: Vec<Share>,
}

/// What one session of a batch lands.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Share {
    pub id: u64,
    pub before: CommitId,
    pub commit: CommitId,
    pub files: Snapshot,
    pub notes: Vec<String>,
    pub follows_unchecked: bool,
}

impl Share {
    fn enter(&self, journal: &mut Journal) {
        let Self { before, commit, files, notes, follows_unchecked, .. } = self.clone();
        (journal.before, journal.landed, journal.files) = (Some(before), Some(commit), Some(files));
        (journal.notes, journal.follows_unchecked) = (notes, follows_unchecked);
    }
}

/// The commits from which and to which a checkout's files go.
type Way<'a> = (&'a CommitId, &'a CommitId);

pub(super) fn land(
    worktree: &Worktree,
    journal: &mut Journal,
    way: Way,
    shares: Vec<Share>,
) -> Result<BaseMove> {
    advance_for(Purpose::Land, worktree, journal, way, shares)
}

pub(super) fn advance_for(
    purpose: Purpose,
    worktree: &Worktree,
    journal: &mut Journal,
    (onto, commit): Way,
    shares: Vec<Share>,
) -> Result<BaseMove> {
    let wish = Scope::current().cancel.unwrap_or_default();
    let _whole = Scope::uncancelled();
    let started = tempfile::tempfile_in(&worktree.project.git_dir)?.metadata()?.modified()?;
    let step = Advance {
        purpose,
        onto: onto.clone(),
        commit: commit.clone(),
        marker: Marker::unique(),
        started,
        checkout: base_checkout(worktree)?,
        shares,
    };
    journal.advancing = Some(step.clone());
    journal.save(worktree)?;
    let moved = step.move_base(worktree, &wish);
    step.settle(worktree, journal, moved)
}

/// Rolls forward a move that was cut short. One that changed nothing and cannot be made is dropped.
pub(super) fn recover(worktree: &Worktree, journal: &mut Journal) -> Result<()> {
    let Some(step) = journal.advancing.clone() else { return Ok(()) };
    hooked::end_orphans(&step.marker);
    let moved = step.clean_up(worktree).and_then(|()| step.move_base(worktree, &Cancel::default()));
    match step.settle(worktree, journal, moved) {
        Err(why) if journal.advancing.is_some() => Err(why),
        _ => Ok(()),
    }
}

impl Advance {
    /// Does nothing unless the base is at `onto`.
    fn move_base(&self, worktree: &Worktree, wish: &Cancel) -> Result<()> {
        // An undo does not wait in the merge queue.
        let _turn = files::wait_for_lock(&worktree.project.state, "base.lock")?;
        refuse_if_busy(worktree)?;
        let (checkout, tip) = both(|| base_checkout(worktree), || worktree.base_tip());
        let checkout = checkout?;
        if tip? != self.onto {
            return Ok(());
        }
        let (name, commit) = (format!("refs/heads/{}", worktree.base), self.commit.as_str());
        let reason = if self.purpose == Purpose::Land { "spinney: land" } else { "spinney: undo" };
        let dir = checkout.as_ref().unwrap_or(&worktree.project.git_dir);
        let cancel = self.once_moved(worktree, wish);
        let git = |args: &[&str]| hooked::run(dir, &worktree.env, &self.marker, args, &cancel);
        let swap = || git(&["update-ref", "-m", reason, &name, commit, self.onto.as_str()]);
        if checkout.is_none() {
            return swap();
        }
        // Git cannot hold a checkout on its branch meanwhile, so a switch is found out afterwards.
        if self.purpose == Purpose::Rewind {
            return rewind(worktree, dir, (&self.onto, &self.commit), &self.marker, || {
                ensure!(base_checkout(worktree)? == checkout, "it changed branch just then");
                swap()
            });
        }
        let safely = ["--ff-only", "--no-squash", "--no-overwrite-ignore", "--no-autostash"];
        // `merge.verifySignatures` is about other people's commits, and these are the user's own.
        git(&[&["merge", "--quiet", "--no-verify-signatures"], &safely[..], &[commit]].concat())?;
        match self.strayed_from(worktree, dir)? {
            Some(was) => self.put_back(worktree, dir, &was),
            None => Ok(()),
        }
    }

    /// Passes `wish` on only when the base has moved, and a hook such as `post-merge` is all that is
    /// left. Cancelling sooner would leave the checkout between two commits.
    fn once_moved(&self, worktree: &Worktree, wish: &Cancel) -> Arc<Cancel> {
        let cancel = Arc::new(Cancel::default());
        let (wanted, worktree, commit) =
            (Arc::downgrade(&cancel), worktree.clone(), self.commit.clone());
        let watch = move || {
            while wanted.strong_count() > 0 {
                let has_moved = worktree.base_tip().is_ok_and(|tip| tip == commit);
                std::thread::sleep(git::limits::GRACE);
                wanted.upgrade().filter(|_| has_moved).inspect(|it| it.cancel());
            }
        };
        wish.on_cancel(|| drop(std::thread::spawn(watch)));
        cancel
    }

    /// Where `HEAD` was, if the merge moved a branch that the user had just switched to.
    fn strayed_from(&self, worktree: &Worktree, checkout: &Path) -> Result<Option<CommitId>> {
        let has_strayed = self.purpose != Purpose::Rewind
            && self.commit != self.onto
            && worktree.base_tip()? == self.onto
            && git::resolve(checkout, "HEAD")?.as_ref() == Some(&self.commit);
        let was = if has_strayed { git::resolve(checkout, "ORIG_HEAD")? } else { None };
        // Any other is left from a command of the user's, since a fast-forward starts at an ancestor.
        Ok(was.filter(|was| worktree.repo().is_ancestor(was, &self.commit)))
    }

    fn put_back(&self, worktree: &Worktree, checkout: &Path, was: &CommitId) -> Result<()> {
        let args =
            ["update-ref", "-m", "spinney: put back", "HEAD", was.as_str(), self.commit.as_str()];
        rewind(worktree, checkout, (&self.commit, was), &self.marker, || {
            hooked::run(checkout, &worktree.env, &self.marker, &args, &Cancel::default())
        })
    }

    /// Reads the outcome from the base itself, since git can fail after it has acted.
    fn settle(
        &self,
        worktree: &Worktree,
        journal: &mut Journal,
        moved: Result<()>,
    ) -> Result<BaseMove> {
        let tip = worktree.base_tip()?;
        let has_moved = worktree.repo().contains(&tip, &self.commit)?
            && !(self.purpose == Purpose::Rewind && worktree.repo().contains(&tip, &self.onto)?);
        let (work, command, nothing) = match self.purpose {
            Purpose::Land => ("landing", "approve", "nothing has landed"),
            _ => ("undo", "undo", "nothing was undone"),
        };
        let outcome = if has_moved {
            if self.purpose == Purpose::Land {
                self.record_landing(worktree, journal)?;
            } else {
                journal.undone = Some(self.commit.clone());
            }
            Ok(BaseMove::Landed { commit: self.commit.clone() })
        } else if let (true, Err(why)) = (tip == self.onto, moved) {
            if let Some(checkout) = self.half_way_in(worktree)? {
                bail!(
                    "the {work} stopped half-way in {}. Nothing is lost; put this right and {command} \
                     again to finish it: {why:#}",
                    checkout.display()
                );
            }
            Err(anyhow!("{nothing} and your checkout is as it was, because {why:#}"))
        } else {
            Ok(BaseMove::Outdated)
        };
        journal.advancing = None;
        journal.save(worktree)?;
        outcome
    }

    /// The leader's journal is saved last, so that a crash leaves none of the others out.
    fn record_landing(&self, leader: &Worktree, journal: &mut Journal) -> Result<()> {
        (journal.before, journal.landed) = (Some(self.onto.clone()), Some(self.commit.clone()));
        let [own, others @ ..] = &self.shares[..] else { return Ok(()) };
        for share in others {
            let worktree = Worktree { id: share.id, ..leader.clone() };
            let _turn = worktree.exclusive()?;
            // `on_land` runs once for a batch.
            let mut journal = Journal { followed_up: true, ..Journal::read(&worktree)? };
            share.enter(&mut journal);
            journal.save(&worktree)?;
        }
        own.enter(journal);
        journal.others = others.iter().map(|it| (it.id, it.commit.clone())).collect();
        Ok(())
    }

    fn half_way_in(&self, worktree: &Worktree) -> Result<Option<PathBuf>> {
        let checkout = base_checkout(worktree)?;
        if let Some(left) = self.left_checkout(checkout.as_deref())
            && !self.stray_files(worktree, left)?.is_empty()
        {
            return Ok(Some(left.into()));
        }
        let Some(checkout) = checkout else { return Ok(None) };
        let written = self.written_files(worktree, &checkout, (&self.onto, &self.commit))?;
        Ok((!written.is_empty()).then_some(checkout))
    }

    /// The checkout that had the base when the step began, unless it is the one that has it `now`.
    fn left_checkout(&self, now: Option<&Path>) -> Option<&Path> {
        self.checkout.as_deref().filter(|it| Some(*it) != now && it.join(".git").exists())
    }

    /// Removes our dead git's locks and completes the files that it was writing. A branch that it
    /// moved in place of the base goes back.
    fn clean_up(&self, worktree: &Worktree) -> Result<()> {
        let checkout = base_checkout(worktree)?;
        if let Some(left) = self.left_checkout(checkout.as_deref()) {
            self.remove_dead_locks(worktree, Some(left))?;
            self.clean_up_other_branch(worktree, left)?;
        }
        self.remove_dead_locks(worktree, checkout.as_deref())?;
        let Some(checkout) = checkout else { return Ok(()) };
        if worktree.base_tip()? != self.onto {
            return Ok(());
        }
        self.complete_files(worktree, &checkout, (&self.onto, &self.commit))
    }

    /// For a checkout that has left the base since the step began.
    fn clean_up_other_branch(&self, worktree: &Worktree, checkout: &Path) -> Result<()> {
        if let Some(was) = self.strayed_from(worktree, checkout)? {
            self.complete_files(worktree, checkout, (&self.commit, &was))?;
            return self.put_back(worktree, checkout, &was);
        }
        let stray = self.stray_files(worktree, checkout)?;
        if stray.is_empty() {
            return Ok(());
        }
        let git = || worktree.repo().git_in(checkout);
        // Git removes only the files that it tracks.
        let track = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
        git().args(track).input(path_list(&stray)).run()?;
        git()
            .args(["restore", "--quiet", "--source=HEAD", "--staged", "--worktree"])
            .args(["--pathspec-from-file=-", "--pathspec-file-nul"])
            .input(path_list(stray))
            .run()
    }

    /// What our git had written or deleted on another branch, if it died before that branch moved.
    fn stray_files(&self, worktree: &Worktree, checkout: &Path) -> Result<BTreeSet<PathBuf>> {
        let Some(head) = git::resolve(checkout, "HEAD")? else { return Ok(BTreeSet::new()) };
        let is_undo = self.purpose == Purpose::Rewind;
        // A merge says where it starts before it writes a file.
        let has_merged = git::resolve(checkout, "ORIG_HEAD")?.as_ref() == Some(&head)
            && worktree.repo().is_ancestor(&head, &self.commit);
        if worktree.base_tip()? != self.onto || !(is_undo || has_merged) {
            return Ok(BTreeSet::new());
        }
        let (from, commit) = (if is_undo { &self.onto } else { &head }, &self.commit);
        let list = |args: &[&str]| -> Result<BTreeSet<PathBuf>> {
            let options = ["--name-only", "-z", "--no-renames", "--no-relative", "--"];
            let git = worktree.repo().git_in(checkout).args(["-c", "diff.autoRefreshIndex=true"]);
            let listed = git.arg("diff").args(args).args(options).bytes()?;
            Ok(records(&listed).map(|path| as_path(path).into()).collect())
        };
        let mut touched = list(&["--diff-filter=D", "HEAD"])?;
        touched.extend(self.written_files(worktree, checkout, (from, commit))?);
        // They may have been on their way back.
        touched.extend(self.written_files(worktree, checkout, (commit, &head))?);
        let mut unlike_head = &list(&["HEAD"])? | &list(&["--cached"])?;
        unlike_head.extend(list(&["--diff-filter=A", "HEAD", commit.as_str()])?);
        Ok(&(&touched & &unlike_head) & &list(&[from.as_str(), commit.as_str()])?)
    }

    /// Also stages them.
    fn complete_files(&self, worktree: &Worktree, checkout: &Path, way: Way) -> Result<()> {
        let written = self.written_files(worktree, checkout, way)?;
        if written.is_empty() {
            return Ok(());
        }
        let git = worktree.repo().git_in(checkout).args(["checkout", "--quiet"]).arg(way.1);
        git.args(["--pathspec-from-file=-", "--pathspec-file-nul"]).input(path_list(written)).run()
    }

    /// Files written since the step began that hold all or the start of what `to` has.
    /// Completing them loses no byte.
    fn written_files(
        &self,
        worktree: &Worktree,
        checkout: &Path,
        (from, to): Way,
    ) -> Result<Vec<PathBuf>> {
        let git = || worktree.repo().git_in(checkout);
        let diff = ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=d"];
        let changed = git().args(diff).args([from, to]).bytes()?;
        let mut written = Vec::new();
        for path in records(&changed).map(as_path) {
            let Some(found) = disk::entry_at(checkout, path)? else { continue };
            if found.modified()? < self.started || !(found.is_file() || found.is_symlink()) {
                continue;
            }
            let content = match found.is_symlink() {
                true => fs::read_link(checkout.join(path))?.into_os_string().into_vec(),
                false => fs::read(checkout.join(path))?,
            };
            let mut object = std::ffi::OsString::from(format!("{to}:"));
            object.push(path);
            if git().args(["cat-file", "--filters"]).arg(object).bytes()?.starts_with(&content) {
                written.push(path.to_owned());
            }
        }
        Ok(written)
    }

    fn remove_dead_locks(&self, worktree: &Worktree, checkout: Option<&Path>) -> Result<()> {
        let shared = &worktree.project.git_dir;
        let dir = checkout.unwrap_or(shared);
        let git = || worktree.repo().git_in(dir);
        let own = PathBuf::from(git().args(["rev-parse", "--absolute-git-dir"]).text()?);
        let current = git().args(["symbolic-ref", "--quiet", "HEAD"]).optional()?;
        let refs = [format!("refs/heads/{}", worktree.base), "reftable/tables.list".into()];
        let refs = refs.into_iter().chain(current).map(|name| shared.join(name + ".lock"));
        let locks = CHECKOUT_LOCKS.iter().map(|name| own.join(name)).chain(refs);
        let within = self.started..self.started + hooked::TIME_LIMIT;
        let mut dirs = vec![dir.to_owned()];
        // Git in any checkout may lock a branch that nobody is on, and it locks a reftable whole.
        if checkout.is_none() || shared.join("reftable").exists() {
            dirs.extend(git::checkouts(shared)?.into_iter().map(|it| it.path));
        }
        if let Some(held) = git::locks::remove_dead(locks, within, &dirs)? {
            held.remove_later(|| ());
        }
        Ok(())
    }
}

pub(super) fn base_checkout(worktree: &Worktree) -> Result<Option<PathBuf>> {
    let name = Some(format!("refs/heads/{}", worktree.base));
    let all = git::checkouts(&worktree.project.git_dir)?.into_iter();
    let mut paths = all.filter(|it| it.branch == name && it.path.exists()).map(|it| it.path);
    // For a separate git folder, git lists that folder in place of the main checkout.
    let project = &worktree.project;
    Ok(paths.next().map(|path| if path == project.git_dir { project.main.clone() } else { path }))
}

/// A rebase or a bisection leaves its branch looking free, and a rebase resets it when it ends.
pub(super) fn refuse_if_busy(worktree: &Worktree) -> Result<()> {
    let (shared, base) = (&worktree.project.git_dir, &worktree.base);
    let linked = fs::read_dir(shared.join("worktrees")).into_iter().flatten().flatten();
    let signs = [
        ("rebase-merge/head-name", "rebase"),
        ("rebase-apply/head-name", "rebase"),
        ("rebase-merge/update-refs", "rebase"),
        ("BISECT_START", "bisection"),
    ];
    for dir in linked.map(|entry| entry.path()).chain([shared.clone()]) {
        for (file, work) in signs {
            let names = fs::read_to_string(dir.join(file)).unwrap_or_default();
            ensure!(
                !names.lines().any(|name| name.strip_prefix("refs/heads/").unwrap_or(name) == base),
                "a {work} of {base} is under way. Finish or abort it, then try again"
            );
        }
    }
    Ok(())
}
