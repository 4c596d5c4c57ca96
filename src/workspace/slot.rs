//! One of the numbered places for a clean checkout. There are as many as are in use at once.
//!
//! A slot keeps its path, so that what tools have recorded of it, such as a build cache, stays valid.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use globset::GlobSet;

use super::environment::is_particular;
use super::folder::{Folder, numbers};
use super::git_settings::GitSettings;
use super::plan::MainFiles;
use super::view::OtherCheckouts;
use super::{BETWEEN_TRIES, PythonLayer, Task, Workspace, with_environment};
use crate::files::{self, unless_missing};
use crate::git::CommitId;
use crate::process::Cancel;
use crate::session::changes::Snapshot;
use crate::worktree::deps::layout::Omit;
use crate::worktree::deps::{EnvOverrides, Kind, kind};

use crate::worktree::{Worktree, disk, paths, submodules};
use crate::{config, lock};

pub const SLOTS: &str = "checks";
/// Far from the ids of sessions, with which slots share the register of ports.
const FIRST_ID: u64 = 1 << 62;
/// Is there from just before `on_create` until `on_remove` has run. It is empty until `on_create`
/// has succeeded.
const CREATED: &str = "created";
const CLEANING: &str = "cleaning";
/// Waiting this long for a slot that is being cleaned costs less than filling another.
const CLEANING_TIMEOUT: Duration = Duration::from_secs(3);

/// Dropping it runs `on_remove` and cleans it, which can take a while.
pub struct Slot {
    pub folder: Folder,
    /// The checkout, with the environment of the commands that run in it.
    pub worktree: Worktree,
    port: u16,
    caches: Caches,
    is_deleted: bool,
}

/// The ignored paths that are kept from one use to the next.
pub struct Caches {
    checkout: PathBuf,
    configured: Option<GlobSet>,
}

impl Caches {
    pub fn has(&self, path: &Path) -> bool {
        match &self.configured {
            Some(patterns) => patterns.is_match(path),
            None => path.ends_with(".gradle") || kind(&self.checkout, path) == Kind::BuildOutput,
        }
    }
}

impl Workspace {
    /// Beside the sessions' worktrees, so that relative paths out of a checkout lead to the same
    /// places. It has no dot, since some servers refuse files under such a folder.
    pub(super) fn slot_path(&self, number: u32) -> PathBuf {
        let root = self.root();
        root.canonicalize().unwrap_or(root).join(format!("{}{number}", slot_prefix(&self.key())))
    }

    pub(super) fn slot_dir(&self, number: u32) -> PathBuf {
        self.kept(SLOTS).join(number.to_string())
    }
}

pub fn slot_prefix(key: &str) -> String {
    format!("_check-{key}-")
}

impl Slot {
    /// The free slot with the lowest number, cleaned. That one's caches are the warmest.
    pub fn claim(workspace: &Workspace, cancel: &Cancel) -> Result<Self> {
        let (parent, started) = (workspace.make_kept(SLOTS)?, Instant::now());
        loop {
            ensure!(!cancel.is_cancelled(), "it was cancelled");
            let known = numbers(&parent);
            let is_cleaning = |number: &u32| workspace.slot_dir(*number).join(CLEANING).exists();
            let may_wait = started.elapsed() < CLEANING_TIMEOUT && known.iter().any(is_cleaning);
            let new = (1..).filter(|it| !known.contains(it)).take_while(|_| !may_wait);
            for number in known.iter().copied().chain(new) {
                if let Some(mut slot) = Self::lock(workspace, number)? {
                    if !slot.folder.is_ready() {
                        slot.clean()?;
                    }
                    slot.folder.set_ready(false)?;
                    return Ok(slot);
                }
            }
            std::thread::sleep(BETWEEN_TRIES);
        }
    }

    /// `None` if it is in use.
    pub fn lock(workspace: &Workspace, number: u32) -> Result<Option<Self>> {
        let (dir, path) = (workspace.slot_dir(number), workspace.slot_path(number));
        let Some(folder) = Folder::lock(workspace, dir, path.clone())? else { return Ok(None) };
        let id = FIRST_ID + (generation(&folder.dir) << 32) + u64::from(number);
        let configured =
            workspace.config.worktree.cache.as_deref().map(config::globs).transpose()?;
        let mut slot = Self {
            port: lock::ports::claim(&workspace.project, id)?,
            caches: Caches { checkout: path.clone(), configured },
            worktree: Worktree { id, path, ..workspace.main() },
            folder,
            is_deleted: false,
        };
        if slot.idle_path().exists() {
            paths::remove_all(&slot.folder.files)?;
            fs::rename(slot.idle_path(), &slot.folder.files)?;
        }
        slot.set_environment(workspace, &EnvOverrides::default())?;
        Ok(Some(slot))
    }

    /// Its name and ports are its own, so that its `on_remove` can never drop a session's database.
    fn set_environment(&mut self, workspace: &Workspace, overrides: &EnvOverrides) -> Result<()> {
        let worktree = Worktree { env: workspace.env.clone(), ..self.worktree.clone() };
        let name = format!("check{}", self.port);
        self.worktree = with_environment(
            worktree,
            &workspace.config,
            (&name, self.port),
            overrides,
            &self.folder.dir,
        )?;
        Ok(())
    }

    /// Leads the paths in the inherited environment away from other checkouts.
    pub fn isolate_env_paths(
        &mut self,
        main_files: &MainFiles,
        overrides: &EnvOverrides,
    ) -> Result<OtherCheckouts> {
        let mut workspace = self.folder.workspace.clone();
        let others = OtherCheckouts::of(&workspace, &self.folder.files, &main_files.ignored);
        others.rewrite(&mut workspace.env);
        self.set_environment(&workspace, overrides)?;
        PythonLayer::make_empty(&self.worktree.env).map(|()| others)
    }

    pub fn caches(&self) -> &Caches {
        &self.caches
    }

    /// Checks out the tree as a commit on `from`, with the git settings and the submodules
    /// of the checkout `like`.
    pub fn check_out(
        &mut self,
        snapshot: &Snapshot,
        settings: &GitSettings,
        like: &Path,
    ) -> Result<()> {
        let head = commit_of(&self.worktree, snapshot)?;
        self.folder.check_out((&head, &snapshot.tree), settings, &|it| self.caches.has(it))?;
        self.add_submodules(like)
    }

    pub fn add_submodules(&self, like: &Path) -> Result<()> {
        self.folder.sources().link_index()?;
        let main = self.folder.workspace.main();
        submodules::check_out(like, &self.folder.files, &main.env).map(drop)
    }

    /// Runs `on_create`. What it writes in tracked files stays for the gates, as in a worktree.
    pub fn create(&mut self, task: Task) -> Result<()> {
        let workspace = self.folder.workspace.clone();
        let config::Worktree { on_create, on_remove, .. } = &workspace.config.worktree;
        let file = self.folder.dir.join(CREATED);
        let mark = |text| on_remove.as_ref().map_or(Ok(()), |_| files::write_durable(&file, text));
        if let Some(command) = on_create {
            mark("")?;
            workspace.run_step("on_create", command, &self.worktree, task)?;
            self.folder.accept_edits()?;
        }
        mark("done")
    }

    fn remove_created(&mut self, task: Task) -> Result<()> {
        let (workspace, mark) = (self.folder.workspace.clone(), self.folder.dir.join(CREATED));
        let Some(done) = unless_missing(fs::read(&mark))? else { return Ok(()) };
        match &workspace.config.worktree.on_remove {
            // Until `on_create` is through, the files here may still name the user's own database.
            Some(command) if !done.is_empty() || is_particular(command, &workspace.config) => {
                fs::create_dir_all(&self.worktree.path)?;
                if let Err(error) = workspace.run_step("on_remove", command, &self.worktree, task) {
                    tracing::warn!("after a check, {error:#}");
                    self.take_new_name()?;
                }
            }
            _ => self.take_new_name()?,
        }
        Ok(fs::remove_file(mark)?)
    }

    /// So that whatever is left under the old one is not in the way of the next `on_create`.
    fn take_new_name(&mut self) -> Result<()> {
        let (workspace, old) = (self.folder.workspace.clone(), self.worktree.id);
        files::write_atomic(
            &generation_file(&self.folder.dir),
            (generation(&self.folder.dir) + 1).to_string(),
        )?;
        self.worktree.id += 1 << 32;
        self.port = lock::ports::claim(&workspace.project, self.worktree.id)?;
        lock::ports::release(&workspace.project, old)?;
        self.set_environment(&workspace, &EnvOverrides::default())
    }

    fn clean(&mut self) -> Result<()> {
        let (logs, cancel) = (self.folder.dir.clone(), Cancel::default());
        let task = Task { cancel: &cancel, report: &drop, logs: &logs };
        files::write_atomic(&logs.join(CLEANING), "")?;
        let cleaned = self.remove_created(task).and_then(|()| {
            self.remove_finished_programs()?;
            self.folder.clean(&|it| self.caches.has(it), task)
        });
        unless_missing(fs::remove_file(logs.join(CLEANING)))?;
        cleaned
    }

    /// A script could run the last tree's programs without building its own. Cargo links them again.
    fn remove_finished_programs(&self) -> Result<()> {
        let (checkout, tracked) =
            (&self.folder.files, self.folder.sources().tracked().unwrap_or_default());
        let manifests = tracked.iter().filter(|it| it.ends_with("Cargo.toml"));
        for target in
            manifests.map(|it| it.with_file_name("target")).filter(|it| self.caches.has(it))
        {
            if !disk::entry_at(checkout, &target)?.is_some_and(|it| it.is_dir()) {
                continue;
            }
            let mut walk = ignore::WalkBuilder::new(checkout.join(target));
            walk.standard_filters(false)
                .max_depth(Some(3))
                .filter_entry(|it| it.file_name() != "deps");
            for file in
                walk.build().flatten().filter(|it| it.file_type().is_some_and(|it| it.is_file()))
            {
                if Omit::Caches.covers(file.path().strip_prefix(checkout)?, false) {
                    fs::remove_file(file.path())?;
                }
            }
        }
        Ok(())
    }

    /// Where it waits when the main checkout's test runner would find it in its place.
    fn idle_path(&self) -> PathBuf {
        self.folder.dir.join("parked")
    }

    fn release(&mut self) -> Result<()> {
        if !self.folder.is_ready() {
            self.clean()?;
            self.folder.set_ready(true)?;
        }
        if self.folder.files.starts_with(&self.worktree.project.main) {
            fs::rename(&self.folder.files, self.idle_path())?;
        }
        Ok(())
    }

    pub fn delete(mut self) -> Result<()> {
        let (logs, cancel) = (self.folder.dir.clone(), Cancel::default());
        self.is_deleted = true;
        self.remove_created(Task { cancel: &cancel, report: &drop, logs: &logs })?;
        self.folder.delete()?;
        paths::remove_all(self.worktree.dir().root())?;
        lock::ports::release(&self.worktree.project, self.worktree.id)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if !self.is_deleted
            && let Err(error) = self.release()
        {
            tracing::warn!("cannot clean {}: {error:#}", self.folder.files.display());
        }
    }
}

/// How often the slot with its records in `dir` has taken a new name.
fn generation(dir: &Path) -> u64 {
    fs::read_to_string(generation_file(dir)).ok().and_then(|it| it.parse().ok()).unwrap_or(0)
}

fn generation_file(dir: &Path) -> PathBuf {
    dir.with_added_extension("generation")
}

fn commit_of(repository: &Worktree, snapshot: &Snapshot) -> Result<CommitId> {
    if repository.repo().tree_of(&snapshot.from)? == snapshot.tree {
        return Ok(snapshot.from.clone());
    }
    repository.repo().scratch_commit(&snapshot.tree, &[&snapshot.from], "Changes to check")
}
