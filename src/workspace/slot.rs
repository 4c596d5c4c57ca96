//! One of the numbered places for a clean checkout. There are as many as are in use at once.
//!
//! A slot keeps its path, so that what tools have recorded of it, such as a build cache, stays valid.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use globset::GlobSet;

use super::folder::{Folder, numbers};
use super::git_settings::GitSettings;
use super::{BETWEEN_TRIES, Task, Workspace, surround};
use crate::files::{self, unless_missing};
use crate::git::CommitId;
use crate::process::{Cancel, vars};
use crate::session::changes::Snapshot;
use crate::worktree::deps::layout::Omit;
use crate::worktree::deps::{Detours, Kind, kind};
use crate::worktree::kept::entries;
use crate::worktree::objects::oid;
use crate::worktree::plumbing::OWN_EMAIL;
use crate::worktree::{Worktree, paths, submodules};
use crate::{config, lock};

pub const SLOTS: &str = "checks";
/// Far from the ids of sessions, with which slots share the register of ports.
const FIRST_ID: u64 = 1 << 62;
/// Is there from just before `on_create` until `on_remove` has run.
const CREATED: &str = "created";
const CLEANING: &str = "cleaning";
/// Waiting this long for a slot that is being cleaned costs less than filling another.
const PATIENCE: Duration = Duration::from_secs(3);

/// Dropping it runs `on_remove` and cleans it, which can take a while.
pub struct Slot {
    pub folder: Folder,
    /// The checkout, with the environment of the commands that run in it.
    pub worktree: Worktree,
    pub port: u16,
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
            let may_wait = started.elapsed() < PATIENCE && known.iter().any(is_cleaning);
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
        let id = FIRST_ID + u64::from(number);
        let configured =
            workspace.config.worktree.cache.as_deref().map(config::globs).transpose()?;
        let mut slot = Self {
            port: lock::ports::claim(&workspace.project, id)?,
            caches: Caches { checkout: path.clone(), configured },
            worktree: Worktree { id, path, ..workspace.main() },
            folder,
            is_deleted: false,
        };
        if slot.parking().exists() {
            paths::remove_all(&slot.folder.files)?;
            fs::rename(slot.parking(), &slot.folder.files)?;
        }
        slot.surround(workspace, &Detours::default())?;
        Ok(Some(slot))
    }

    /// Its name and ports are its own, so that its `on_remove` can never drop a session's database.
    pub fn surround(&mut self, workspace: &Workspace, detours: &Detours) -> Result<()> {
        let worktree = Worktree { env: workspace.env.clone(), ..self.worktree.clone() };
        let name = format!("check{}", self.port);
        self.worktree = surround(worktree, &workspace.config, (&name, self.port), detours)?;
        Ok(())
    }

    pub fn caches(&self) -> &Caches {
        &self.caches
    }

    /// Checks out the tree as a commit on its merge base, with the git settings and the submodules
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
        self.folder.sources().lend_index()?;
        let main = self.folder.workspace.main();
        submodules::check_out(like, &self.folder.files, &main.env).map(drop)
    }

    /// Runs `on_create`. `on_remove` follows when the slot is cleaned, however that ended.
    pub fn create(&self, session: Option<&str>, task: Task) -> Result<()> {
        let Workspace { config, .. } = &self.folder.workspace;
        if config.worktree.on_remove.is_some() {
            files::write_durable(&self.folder.dir.join(CREATED), session.unwrap_or_default())?;
        }
        let run =
            |command| self.folder.workspace.run_step("on_create", command, &self.worktree, task);
        config.worktree.on_create.as_deref().map_or(Ok(()), run)
    }

    fn remove_created(&self, task: Task) -> Result<()> {
        let (workspace, mark) = (&self.folder.workspace, self.folder.dir.join(CREATED));
        let Some(session) = unless_missing(fs::read_to_string(&mark))? else { return Ok(()) };
        if let Some(command) = &workspace.config.worktree.on_remove {
            let mut place = self.worktree.clone();
            place.env.set(vars::CHECKED_SESSION, session);
            fs::create_dir_all(&place.path)?;
            let removed = workspace.run_step("on_remove", command, &place, task);
            removed.unwrap_or_else(|error| tracing::warn!("after a check, {error:#}"));
        }
        Ok(fs::remove_file(mark)?)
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
        let outputs = entries(&self.folder.files.join("target")).filter(|it| !it.is_symlink());
        let programs = outputs.flat_map(|dir| entries(&dir)).filter(|it| it.is_file());
        let is_program = |file: &PathBuf| {
            file.strip_prefix(&self.folder.files).is_ok_and(|path| {
                self.caches.has("target".as_ref()) && Omit::Caches.covers(path, false)
            })
        };
        let is_own = !self.folder.files.join("target").is_symlink();
        Ok(programs.filter(|it| is_own && is_program(it)).try_for_each(fs::remove_file)?)
    }

    /// Where it waits when the main checkout's test runner would find it in its place.
    fn parking(&self) -> PathBuf {
        self.folder.dir.join("parked")
    }

    fn release(&mut self) -> Result<()> {
        if !self.folder.is_ready() {
            self.clean()?;
            self.folder.set_ready(true)?;
        }
        if self.folder.files.starts_with(&self.worktree.project.main) {
            fs::rename(&self.folder.files, self.parking())?;
        }
        Ok(())
    }

    pub fn delete(mut self) -> Result<()> {
        let (logs, cancel) = (self.folder.dir.clone(), Cancel::default());
        self.is_deleted = true;
        self.remove_created(Task { cancel: &cancel, report: &drop, logs: &logs })?;
        self.folder.delete()?;
        paths::remove_all(&self.worktree.project.session_dir(self.worktree.id))?;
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

/// The same snapshot always gives the same commit.
fn commit_of(repository: &Worktree, snapshot: &Snapshot) -> Result<CommitId> {
    let repo = repository.objects()?;
    let parent = repo.find_commit(oid(snapshot.merge_base.as_str())?)?;
    let tree =
        repo.find_tree(oid(snapshot.tree.as_str())?).context("git no longer has the files")?;
    if parent.tree_id() == tree.id() {
        return Ok(snapshot.merge_base.clone());
    }
    let author = git2::Signature::new("spinney", OWN_EMAIL, &parent.time())?;
    let commit = repo.commit(None, &author, &author, "Changes to check\n", &tree, &[&parent])?;
    Ok(CommitId::new(commit.to_string()))
}
