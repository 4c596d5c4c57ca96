//! Moves the base to a commit: through its checkout where it has one, by compare-and-swap where
//! it has none. The only code that changes the user's checkout.

use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::rewind::rewind;
use super::{Journal, Published, hooked};
use crate::files;
use crate::git::{self, CommitId};
use crate::process::tree::Marker;
use crate::process::{Cancel, both};
use crate::worktree::plumbing::{as_path, path_list, records};
use crate::worktree::{Worktree, disk};

/// Longer than an editor with a git library of its own holds a lock.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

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
}

pub(super) fn advance(
    worktree: &Worktree,
    journal: &mut Journal,
    onto: &CommitId,
    commit: &CommitId,
) -> Result<Published> {
    advance_for(Purpose::Land, worktree, journal, onto, commit)
}

pub(super) fn advance_for(
    purpose: Purpose,
    worktree: &Worktree,
    journal: &mut Journal,
    onto: &CommitId,
    commit: &CommitId,
) -> Result<Published> {
    let started = tempfile::tempfile_in(&worktree.project.git_dir)?.metadata()?.modified()?;
    let step = Advance {
        purpose,
        onto: onto.clone(),
        commit: commit.clone(),
        marker: Marker::unique(),
        started,
    };
    journal.advancing = Some(step.clone());
    journal.save(worktree)?;
    let moved = step.move_base(worktree);
    step.settle(worktree, journal, moved)
}

/// Rolls forward a move that was cut short. One that changed nothing and cannot be made is dropped.
pub(super) fn recover(worktree: &Worktree, journal: &mut Journal) -> Result<()> {
    let Some(step) = journal.advancing.clone() else { return Ok(()) };
    hooked::end_orphans(&step.marker);
    let moved = step.clean_up(worktree).and_then(|()| step.move_base(worktree));
    match step.settle(worktree, journal, moved) {
        Err(why) if journal.advancing.is_some() => Err(why),
        _ => Ok(()),
    }
}

impl Advance {
    /// Does nothing unless the base is at `onto`.
    fn move_base(&self, worktree: &Worktree) -> Result<()> {
        // An undo does not wait in the merge queue.
        let turn = fs::File::create(worktree.project.state.join("base.lock"))?;
        turn.lock()?;
        refuse_if_busy(worktree)?;
        let (checkout, tip) = both(|| base_checkout(worktree), || worktree.base_tip());
        let checkout = checkout?;
        if tip? != self.onto {
            return Ok(());
        }
        let (name, commit) = (format!("refs/heads/{}", worktree.base), self.commit.as_str());
        let reason = if self.purpose == Purpose::Land { "spinney: land" } else { "spinney: undo" };
        let dir = checkout.as_ref().unwrap_or(&worktree.project.git_dir);
        // Cancelling half-way would leave the checkout between two commits.
        let git =
            |args: &[&str]| hooked::run(dir, &worktree.env, &self.marker, args, &Cancel::default());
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
        git(&[&["merge", "--quiet"], &safely[..], &[commit]].concat())?;
        if worktree.base_tip()? == self.onto
            && git::resolve(dir, "HEAD")?.as_ref() == Some(&self.commit)
            && let Some(was) = git::resolve(dir, "ORIG_HEAD")?
        {
            // The merge moved the branch that the user had just switched to.
            let put_back = || git(&["update-ref", "-m", reason, "HEAD", was.as_str(), commit]);
            rewind(worktree, dir, (&self.commit, &was), &self.marker, put_back)?;
        }
        Ok(())
    }

    /// Reads the outcome from the base itself, since git can fail after it has acted.
    fn settle(
        &self,
        worktree: &Worktree,
        journal: &mut Journal,
        moved: Result<()>,
    ) -> Result<Published> {
        let tip = worktree.base_tip()?;
        let has_moved = contains(worktree, &tip, &self.commit)?
            && !(self.purpose == Purpose::Rewind && contains(worktree, &tip, &self.onto)?);
        let (work, command, nothing) = match self.purpose {
            Purpose::Land => ("landing", "approve", "nothing has landed"),
            _ => ("undo", "undo", "nothing was undone"),
        };
        let outcome = if has_moved {
            if self.purpose == Purpose::Land {
                journal.landed = Some(self.commit.clone());
                journal.before = Some(self.onto.clone());
            } else {
                journal.undone = Some(self.commit.clone());
            }
            Ok(Published::Landed { commit: self.commit.clone() })
        } else if let (true, Err(why)) = (tip == self.onto, moved) {
            if let Some(checkout) = base_checkout(worktree)?
                && !self.written_files(worktree, &checkout)?.is_empty()
            {
                bail!(
                    "the {work} stopped half-way in {}. Nothing is lost; put this right and {command} \
                     again to finish it: {why:#}",
                    checkout.display()
                );
            }
            Err(anyhow!("{nothing} and your checkout is as it was, because {why:#}"))
        } else {
            Ok(Published::BaseMoved)
        };
        journal.advancing = None;
        journal.save(worktree)?;
        outcome
    }

    /// Removes our dead git's locks, and completes and stages the files that it was writing.
    fn clean_up(&self, worktree: &Worktree) -> Result<()> {
        let checkout = base_checkout(worktree)?;
        self.remove_dead_locks(worktree, checkout.as_deref())?;
        let Some(checkout) = checkout else { return Ok(()) };
        if worktree.base_tip()? != self.onto {
            return Ok(());
        }
        let written = self.written_files(worktree, &checkout)?;
        if written.is_empty() {
            return Ok(());
        }
        let git = worktree.plumbing_in(&checkout).args(["checkout", "--quiet"]).arg(&self.commit);
        git.args(["--pathspec-from-file=-", "--pathspec-file-nul"]).input(path_list(written)).run()
    }

    /// Files written since the step began that hold all or the start of what the commit has.
    /// Completing them loses no byte.
    fn written_files(&self, worktree: &Worktree, checkout: &Path) -> Result<Vec<PathBuf>> {
        let git = || worktree.plumbing_in(checkout);
        let diff = ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=d"];
        let changed = git().args(diff).args([&self.onto, &self.commit]).bytes()?;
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
            let mut object = std::ffi::OsString::from(format!("{}:", self.commit));
            object.push(path);
            if git().args(["cat-file", "--filters"]).arg(object).bytes()?.starts_with(&content) {
                written.push(path.to_owned());
            }
        }
        Ok(written)
    }

    /// A lock names no owner. It counts as ours if it appeared while our git could have been
    /// running, stays the same for a while, and no git is at work in the checkout.
    fn remove_dead_locks(&self, worktree: &Worktree, checkout: Option<&Path>) -> Result<()> {
        let shared = &worktree.project.git_dir;
        let dir = checkout.unwrap_or(shared);
        let own = PathBuf::from(
            worktree.plumbing_in(dir).args(["rev-parse", "--absolute-git-dir"]).text()?,
        );
        let names = ["index", "HEAD", "ORIG_HEAD", "AUTO_MERGE", "reftable/tables.list"];
        let refs = [format!("refs/heads/{}", worktree.base), "reftable/tables.list".into()];
        let locked = names
            .iter()
            .map(|name| own.join(name))
            .chain(refs.iter().map(|name| shared.join(name)));
        let stamp = |lock: &Path| lock.metadata().and_then(|found| found.modified()).ok();
        let suspects: Vec<_> = locked
            .map(|file| file.with_added_extension("lock"))
            .filter_map(|lock| Some((stamp(&lock)?, lock)))
            .filter(|(made, _)| (self.started..self.started + hooked::TIME_LIMIT).contains(made))
            .collect();
        if suspects.is_empty() {
            return Ok(());
        }
        std::thread::sleep(LOCK_PATIENCE);
        if !is_git_running_in(dir)? {
            for (_, lock) in suspects.iter().filter(|(made, lock)| stamp(lock) == Some(*made)) {
                files::unless_missing(fs::remove_file(lock))?;
            }
        }
        Ok(())
    }
}

pub(super) fn contains(worktree: &Worktree, tip: &CommitId, commit: &CommitId) -> Result<bool> {
    let query = worktree.shared_git().args(["merge-base", "--is-ancestor"]);
    Ok(tip == commit || query.args([commit, tip]).optional()?.is_some())
}

fn is_git_running_in(dir: &Path) -> Result<bool> {
    let mut system = System::new()?;
    let details = ProcessRefreshKind::nothing().without_tasks().with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    // Git goes to the top of the checkout before it does anything.
    Ok(system.processes().values().any(|it| it.name() == "git" && it.cwd() == Some(dir)))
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
