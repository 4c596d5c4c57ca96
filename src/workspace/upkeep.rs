//! Work in the background: fills the store and the pool ahead, and keeps both within their bounds.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};

use super::folder::{numbers, ready_since};
use super::git_settings::GitSettings;
use super::plan::{Command, MainFiles, PendingInstall, Planner};
use super::pool::{FEWEST_FILES, POOL, PoolContents};
use super::slot::{SLOTS, Slot, slot_prefix};
use super::store::Store;
use super::usage::{Size, free_bytes};
use super::{KEPT_PREFIX, Pool, Task, Workspace, kept_in, priority};
use crate::config::Config;
use crate::files::unless_missing;
use crate::git::listing::as_path;
use crate::git::{self, Git};
use crate::process::Cancel;
use crate::session::changes::Snapshot;
use crate::worktree::kept::{disk_bytes, entries};
use crate::worktree::paths;
use crate::worktree::survey::Survey;
use crate::worktree::tracked::Tracked;

/// The store, the pool and the idle checkouts each take at most one part in this many of the free space.
const SHARE_OF_FREE_SPACE: u64 = 10;
const MOST_ENTRIES: usize = 8;
const UNUSED_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
/// Checkouts past the first few were made for a rush, and go sooner.
const LASTING_SLOTS: usize = 2;
const EXTRA_SLOT_IDLE_TIME: Duration = Duration::from_secs(3600);

pub struct Upkeep<'a> {
    pub workspace: &'a Workspace,
    pub cancel: &'a Cancel,
}

impl Upkeep<'_> {
    /// Cleans up after checks that were cut short, and deletes what has expired or is turned off.
    pub fn tidy(&self) -> Result<()> {
        let workspace = self.workspace;
        for number in numbers(&workspace.kept(SLOTS)) {
            if ready_since(&workspace.slot_dir(number)).is_none() {
                // Dropping it runs `on_remove`.
                drop(Slot::lock(workspace, number)?);
            }
        }
        priority::at_lowest(|| {
            self.delete_abandoned()?;
            if !workspace.config.worktree.spare {
                Pool(workspace).delete_all()?;
            }
            self.expire()?;
            Store(workspace).sync()?;
            self.empty_trash()
        })
    }

    /// Installs the base's dependencies, and makes the pool hold what the next sessions need.
    pub fn refill(&self) -> Result<()> {
        let workspace = self.workspace;
        let task = Task { cancel: self.cancel, report: &drop, logs: &workspace.project.state };
        let Workspace { project, config, .. } = workspace;
        let base = config.base.clone().map_or_else(|| project.default_branch(), Ok)?;
        let commit = git::branch_tip(&project.git_dir, &base)?.context("the base has gone")?;
        let (tree, git) =
            (workspace.repo().tree_of(&commit)?, GitSettings::of(workspace, &project.main)?);
        let tracked = Tracked::by(Git::new(&project.main))?;
        let survey = Survey::of(project, &workspace.root(), &project.main, Tracked::default())?;
        let main_files = MainFiles::read(workspace)?;
        let snapshot =
            Snapshot { tree: tree.clone(), base_tree: tree.clone(), from: commit.clone() };
        let mut install = |pending: &PendingInstall| match pending.command {
            Command::Setup(_) => workspace.install_in_slot(
                pending,
                &snapshot,
                (&git, &project.main, &main_files),
                task,
            ),
            // Opening a repository must not run a command that nobody has trusted.
            Command::InferredFor(_) => bail!("it waits for a session"),
        };
        let plan = Planner::new(workspace, &tree, (&survey, &git, &main_files), task)?
            .plan_leniently(&mut install)?;
        if !config.worktree.spare {
            return Ok(());
        }
        // Copies such as `.env` hold secrets, and are quick to make.
        let mut items = plan.items.clone();
        items.retain(|it| it.is_folder() && (it.is_dependency() || !it.source.is_main()));
        priority::at_lowest(|| {
            let size = Size::of_worktree(workspace, &tracked, &items)?;
            let pool = Pool(workspace);
            let held = numbers(&workspace.kept(POOL)).len() as u64 * size.bytes;
            let room = (free_bytes(workspace)? + held) / SHARE_OF_FREE_SPACE / size.bytes.max(1);
            let count =
                if size.files < FEWEST_FILES { 0 } else { pool.demand().min(room as usize) };
            pool.refill(count, &PoolContents { commit, tree, git, items }, task)
        })
    }

    /// Deletes all that is not in use.
    pub fn free(&self) -> Result<()> {
        let (workspace, store) = (self.workspace, Store(self.workspace));
        Pool(workspace).delete_all()?;
        numbers(&workspace.kept(SLOTS)).into_iter().try_for_each(|it| self.delete_slot(it))?;
        store.dirs().iter().try_for_each(|(dir, _)| store.delete(dir))?;
        self.empty_trash()
    }

    fn expire(&self) -> Result<()> {
        let (workspace, store) = (self.workspace, Store(self.workspace));
        let room = free_bytes(workspace)? / SHARE_OF_FREE_SPACE;
        let is_older = |used: SystemTime, age| used.elapsed().is_ok_and(|it| it > age);
        // The first of each is needed whatever it takes.
        let mut taken = 0;
        for (rank, (dir, used)) in store.dirs().into_iter().enumerate() {
            taken += if rank > 0 { store.bytes(&dir) } else { 0 };
            if is_older(used, UNUSED_FOR) || rank >= MOST_ENTRIES || taken > room {
                store.delete(&dir)?;
            }
        }
        taken = 0;
        for (rank, number) in numbers(&workspace.kept(SLOTS)).into_iter().enumerate() {
            let Some(used) = ready_since(&workspace.slot_dir(number)) else { continue };
            let places = [workspace.slot_dir(number), workspace.slot_path(number)];
            taken += if rank > 0 { places.iter().map(|it| disk_bytes(it)).sum() } else { 0 };
            if is_older(used, if rank < LASTING_SLOTS { UNUSED_FOR } else { EXTRA_SLOT_IDLE_TIME })
                || taken > room
            {
                self.delete_slot(number)?;
            }
        }
        let is_unused = |it: &u32| {
            ready_since(&workspace.kept(POOL).join(it.to_string()))
                .is_some_and(|it| is_older(it, UNUSED_FOR))
        };
        if numbers(&workspace.kept(POOL)).iter().any(is_unused) {
            Pool(workspace).delete_all()?;
        }
        Ok(())
    }

    fn delete_slot(&self, number: u32) -> Result<()> {
        Slot::lock(self.workspace, number)?.map_or(Ok(()), Slot::delete)
    }

    /// Deletes what was kept under an earlier `root`, or for a repository whose state has gone.
    fn delete_abandoned(&self) -> Result<()> {
        let (workspace, state) = (self.workspace, &self.workspace.project.state);
        let path_in = |note: &Path| fs::read(note).ok().map(|it| PathBuf::from(as_path(&it)));
        for note in entries(&state.join("roots")) {
            // A note that is still being written has another name.
            let is_whole = |root: &PathBuf| note.ends_with(super::key_of(root));
            if let Some(root) = path_in(&note).filter(|it| is_whole(it) && *it != workspace.root())
            {
                let mut config = Config::clone(&workspace.config);
                config.worktree.root = Some(root.clone());
                let earlier = Workspace { config: config.into(), ..workspace.clone() };
                Upkeep { workspace: &earlier, ..*self }.free()?;
                // A check may still run there.
                if earlier.usage().is_empty() {
                    delete_kept(&root, &workspace.key())?;
                    fs::remove_file(note)?;
                }
            }
        }
        for dir in entries(&workspace.root()) {
            let Some(key) = paths::name(&dir).strip_prefix(KEPT_PREFIX) else { continue };
            if path_in(&kept_in(&workspace.root(), key).join("owner"))
                .is_some_and(|it| !it.exists())
            {
                delete_kept(&workspace.root(), key)?;
            }
        }
        // Release 0.1 kept one spare worktree, and noted its root here.
        if let Some(root) = path_in(&state.join("spare-root")) {
            let is_ours = |dir: &PathBuf| {
                paths::name(dir).starts_with(".spare-")
                    || fs::read_to_string(dir.join("ready"))
                        .is_ok_and(|it| Path::new(it.trim_end()) == state)
            };
            entries(&root).filter(is_ours).try_for_each(|it| paths::remove_all(&it))?;
            fs::remove_file(state.join("spare-root"))?;
        }
        Ok(())
    }

    fn empty_trash(&self) -> Result<()> {
        let delete = |it: PathBuf| {
            unless_missing(paths::remove_all(&it))
                .with_context(|| format!("cannot delete {}", it.display()))
        };
        entries(&self.workspace.kept("trash"))
            .map(delete)
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|it| it.map(drop))
    }
}

fn delete_kept(root: &Path, key: &str) -> Result<()> {
    let slots = entries(root).filter(|it| paths::name(it).starts_with(&slot_prefix(key)));
    let kept = paths::parent(&kept_in(root, key)).to_owned();
    Ok(slots.chain([kept]).try_for_each(|it| paths::remove_all(&it))?)
}
