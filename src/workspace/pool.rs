//! Folders with the base's files and dependencies that are made ahead, for new sessions to take by
//! rename. The dependencies of a finished session come back here, and are repaired instead of copied.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::folder::{Folder, numbers, ready_since};
use super::git_settings::GitSettings;
use super::{Task, Workspace};
use crate::files;
use crate::git::{CommitId, TreeId};
use crate::worktree::deps::edited;
use crate::worktree::deps::{Item, Kind, Records};
use crate::worktree::{Worktree, disk, paths};

pub const POOL: &str = "pool";
/// With fewer files, a worktree is made from nothing about as fast.
pub const FEWEST_FILES: usize = 2000;
/// Git reads a file again and again while it is as new as the index, to the second.
const RACY_GIT_WINDOW: Duration = Duration::from_millis(1100);
/// Sessions that start within this time of each other are one burst, which the pool should cover.
const BURST: SignedDuration = SignedDuration::from_mins(1);
const DEMAND_LASTS: SignedDuration = SignedDuration::from_hours(7 * 24);
/// People who start one session usually start a few.
const SMALLEST_BURST: usize = 4;
const STARTS_KEPT: usize = 200;

pub struct Pool<'a>(pub &'a Workspace);

impl Workspace {
    /// Without links, as clones record it.
    pub(super) fn pool_path(&self) -> PathBuf {
        self.kept(POOL).canonicalize().unwrap_or_else(|_| self.kept(POOL))
    }
}

impl Pool<'_> {
    /// Moves a ready folder's content and index into the empty `worktree`, where git must then check
    /// `tree` out. Says whether there was one that fits, and whose clones `may_hold` accepts.
    pub fn fill(
        &self,
        worktree: &Worktree,
        tree: &TreeId,
        may_hold: impl Fn(&Path) -> bool,
    ) -> Result<bool> {
        self.note_start()?;
        let mut ready = self.ready().peekable();
        if ready.peek().is_none() {
            return Ok(false);
        }
        let git = GitSettings::of(self.0, &worktree.path)?;
        for mut folder in ready {
            if folder.can_switch_to(tree, &git)?
                && folder.clones_in_the_way_of(tree)?.is_empty()
                && folder.records().all().iter().all(|it| may_hold(&it.item.path))
            {
                // Clones are made older than this file, and must be older than these sources.
                File::open(worktree.path.join(".git"))?.set_modified(folder.born())?;
                fs::copy(folder.sources().index, worktree.admin_dir()?.join("index"))?;
                folder.empty_into(&worktree.path, &edited::clone_records(worktree))?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves clones of `items` from a ready folder into `checkout`, if one has them all.
    pub(super) fn give_clones(&self, items: &[&Item], checkout: &Path, to: &Records) -> Result<()> {
        let has = |folder: &Folder, item: &Item| {
            folder.records().get(&item.path).is_some_and(|it| it.item == *item)
        };
        let mut ready = self.ready().take_while(|_| !items.is_empty());
        let Some(folder) = ready.find(|it| items.iter().all(|item| has(it, item))) else {
            return Ok(());
        };
        folder.set_ready(false)?;
        for Item { path, .. } in items {
            paths::rename(&folder.files.join(path), &checkout.join(path))?;
            folder.records().hand_over(path, to)?;
        }
        Ok(())
    }

    /// Takes the packages out of a worktree that is about to be deleted. Nothing else of it is used.
    /// Says whether it took any.
    pub fn reclaim_packages(&self, worktree: &Path, records: &Records) -> Result<bool> {
        let mut clones = records.all();
        clones.retain(|it| {
            it.item.kind == Kind::Packages
                && !it.is_altered
                && matches!(disk::entry_at(worktree, &it.item.path), Ok(Some(it)) if it.is_dir())
        });
        if !self.0.config.worktree.spare
            || clones.iter().map(|it| it.entries).sum::<usize>() < FEWEST_FILES
        {
            return Ok(false);
        }
        let folder = self.vacant_folder()?;
        for place in clones.iter().map(|it| &it.item.path) {
            paths::rename(&worktree.join(place), &folder.files.join(place))?;
            records.hand_over(place, &folder.records())?;
        }
        Ok(true)
    }

    /// Makes `count` folders hold `commit` and `items`, and deletes the rest.
    pub(super) fn refill(&self, count: usize, contents: &PoolContents, task: Task) -> Result<()> {
        // Those that need the least work come first.
        let mut known = numbers(&self.0.kept(POOL));
        known.sort_by_key(|number| {
            let dir = self.dir(*number);
            (ready_since(&dir).is_none(), Records(dir.join("clones")).all().is_empty())
        });
        let mut made = 0;
        for number in known {
            match self.lock(number)? {
                Some(folder) if made < count => contents.put_in(folder, task)?,
                Some(folder) => folder.delete()?,
                None => continue,
            }
            made += 1;
        }
        (made..count).try_for_each(|_| contents.put_in(self.vacant_folder()?, task))
    }

    pub(super) fn delete_all(&self) -> Result<()> {
        let all = numbers(&self.0.kept(POOL)).into_iter();
        all.filter_map(|number| self.lock(number).transpose()).try_for_each(|it| it?.delete())
    }

    /// How many folders are worth keeping ready, by how sessions were started in the last days.
    pub(super) fn demand(&self) -> usize {
        let (starts, now) = (self.starts(), Timestamp::now());
        let recent: Vec<_> =
            starts.into_iter().filter(|it| now.duration_since(*it) < DEMAND_LASTS).collect();
        let burst_from = |at: usize| {
            recent[at..].iter().take_while(|it| it.duration_since(recent[at]) < BURST).count()
        };
        let largest = (0..recent.len()).map(burst_from).max();
        largest.map_or(1, |it| it.max(SMALLEST_BURST)).min(self.0.config.max_running.get())
    }

    fn note_start(&self) -> Result<()> {
        let (file, starts) = (self.0.project.state.join("starts"), self.starts());
        if starts.len() >= 2 * STARTS_KEPT {
            files::write_atomic(
                &file,
                starts[STARTS_KEPT..].iter().map(|it| format!("{it}\n")).collect::<String>(),
            )?;
        }
        let line = format!("{}\n", Timestamp::now());
        Ok(File::options().create(true).append(true).open(file)?.write_all(line.as_bytes())?)
    }

    fn starts(&self) -> Vec<Timestamp> {
        let text = fs::read_to_string(self.0.project.state.join("starts")).unwrap_or_default();
        text.lines().filter_map(|line| line.parse().ok()).collect()
    }

    /// Each is locked until the next is asked for.
    fn ready(&self) -> impl Iterator<Item = Folder> {
        let all = numbers(&self.0.kept(POOL)).into_iter().filter(|_| self.0.config.worktree.spare);
        let marked = all.filter(|number| ready_since(&self.dir(*number)).is_some());
        marked.filter_map(|number| self.lock(number).ok()?).filter(Folder::is_ready)
    }

    /// One that holds nothing, and is not marked as ready.
    fn vacant_folder(&self) -> Result<Folder> {
        self.0.make_kept(POOL)?;
        let mut number = 0;
        loop {
            number += 1;
            if let Some(mut folder) = self.lock(number)?
                && folder.tree().is_none()
                && folder.records().all().is_empty()
            {
                folder.renew()?;
                return Ok(folder);
            }
        }
    }

    fn lock(&self, number: u32) -> Result<Option<Folder>> {
        Folder::lock(self.0, self.dir(number), self.0.pool_path().join(format!("{number}/files")))
    }

    fn dir(&self, number: u32) -> PathBuf {
        self.0.kept(POOL).join(number.to_string())
    }
}

/// What the pool's folders are to hold.
pub(super) struct PoolContents {
    pub commit: CommitId,
    pub tree: TreeId,
    pub git: GitSettings,
    pub items: Vec<Item>,
}

impl PoolContents {
    fn put_in(&self, mut folder: Folder, task: Task) -> Result<()> {
        if !folder.is_ready() {
            folder.clean(&|_| false, task)?;
        }
        folder.set_ready(false)?;
        let is_current =
            folder.tree() == Some(&self.tree) && folder.can_switch_to(&self.tree, &self.git)?;
        if !is_current {
            folder.check_out((&self.commit, &self.tree), &self.git, &|_| false)?;
        }
        let written = std::time::Instant::now();
        folder.workspace.keep_only(&self.items, &folder.files, &folder.records())?;
        folder.with_cloner(task, |cloner| cloner.provide(&self.items))?;
        if !is_current {
            std::thread::sleep(RACY_GIT_WINDOW.saturating_sub(written.elapsed()));
            folder.sources().settle()?;
        }
        folder.set_ready(true)
    }
}
