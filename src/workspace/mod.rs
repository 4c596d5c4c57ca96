//! The folders that hold a tree with its dependencies: sessions' worktrees, the clean checkouts in
//! which gates run, the store of what `setup` makes, and the pool of folders that are made ahead.

mod checkout;
mod env_files;
mod environment;
mod folder;
mod git_settings;
mod inferred;
mod inputs;
mod install;
mod plan;
mod pool;
mod priority;
mod provision;
mod python;
mod reads;
mod recreation;
mod slot;
mod sources;
mod store;
mod unseen;
mod upkeep;
mod usage;
mod view;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::config::Config;
use crate::process::{Cancel, Env};
use crate::project::Project;
use crate::repo::Repo;
use crate::script::{self, Ending, Script};
use crate::session::event::Progress;
use crate::worktree::{self, Worktree, create, paths};
use crate::{files, text};

pub use checkout::{CleanCheckout, Owner};
pub use environment::with_environment;
pub use pool::Pool;
pub use provision::Provisioner;
pub use python::PythonLayer;
pub use recreation::Recreation;
pub use upkeep::Upkeep;
pub use usage::{Usage, session_cost};

const BETWEEN_TRIES: Duration = Duration::from_millis(10);
/// Starts the name of the folder under the root in which spinney keeps things for a repository.
const KEPT_PREFIX: &str = ".spinney-";

#[derive(Clone)]
pub struct Workspace {
    pub project: Project,
    pub config: Arc<Config>,
    /// The user's environment, without any session's variables.
    pub env: Env,
}

/// What slow work needs of whoever asked for it.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub cancel: &'a Cancel,
    pub report: &'a (dyn Fn(Progress) + Sync),
    /// The folder for the logs of `setup`, `on_create` and `on_remove`.
    pub logs: &'a Path,
}

/// One of the config's commands, such as `setup`, did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{name}` {ending}\n{}", tail.trim_end())]
pub struct StepFailed {
    pub name: &'static str,
    pub ending: Ending,
    pub log: PathBuf,
    tail: String,
}

impl Workspace {
    pub fn root(&self) -> PathBuf {
        worktree::root(&self.project, &self.config.worktree)
    }

    pub fn main(&self) -> Worktree {
        Worktree::of_main(&self.project, self.env.clone())
    }

    pub fn repo(&self) -> Repo<'_> {
        Repo { git_dir: &self.project.git_dir, env: &self.env }
    }

    /// Runs one of the config's commands, and fails with the end of its output if it does.
    pub fn run_step(
        &self,
        name: &'static str,
        command: &str,
        place: &Worktree,
        task: Task,
    ) -> Result<()> {
        let log = task.logs.join(format!("{name}.log"));
        let script = Script {
            command: command.into(),
            // Clearing up goes on past a part that fails.
            is_strict: matches!(name, "setup" | "on_create"),
            args: Vec::new(),
            dir: place.path.clone(),
            env: place.env.clone(),
            view: None,
            locks: Vec::new(),
            timeout: Some(self.config.worktree.timeout),
            log: log.clone(),
        };
        let what = format!("{name}: {}", text::title(command));
        (task.report)(Progress::SettingUp { what, log: log.clone() });
        match script::run(&self.project, &self.config, &script, task.cancel, drop)? {
            Ending::Code(0) => Ok(()),
            ending => Err(StepFailed { name, ending, tail: script::tail(&log, 10), log }.into()),
        }
    }

    /// Tells this repository's folders from those of others with the same root.
    fn key(&self) -> String {
        key_of(&self.project.state)
    }

    fn kept(&self, part: &str) -> PathBuf {
        kept_in(&self.root(), &self.key()).join(part)
    }

    /// Makes [`Self::kept`], and notes whose it is and where.
    fn make_kept(&self, part: &str) -> Result<PathBuf> {
        let (root, dir) = (self.root(), self.kept(part));
        if !dir.exists() {
            create::make_root(&self.project, &root)?;
            files::create_private_dir(&dir)?;
            let [owner, root] = [&self.project.state, &root].map(|it| it.as_os_str());
            files::write_atomic(&self.kept("owner"), owner.as_encoded_bytes())?;
            let note = self.project.state.join("roots").join(key_of(root.as_ref()));
            files::write_atomic(&note, root.as_encoded_bytes())?;
        }
        Ok(dir)
    }

    /// Takes `path` away at once. Upkeep deletes it.
    fn discard(&self, path: &Path) -> Result<()> {
        let place = self.make_kept("trash")?.join(uuid::Uuid::new_v4().to_string());
        Ok(paths::rename(path, &place).or_else(|_| paths::remove_all(path))?)
    }
}

impl Task<'_> {
    fn doing(&self, what: String) {
        (self.report)(Progress::Doing(what));
    }
}

fn key_of(path: &Path) -> String {
    format!("{:.6}", text::fingerprint(path.as_os_str().as_encoded_bytes()))
}

/// The root may be inside the main checkout. Test runners there pass over a folder either for its
/// dot or for the name `node_modules`.
fn kept_in(root: &Path, key: &str) -> PathBuf {
    root.join(format!("{KEPT_PREFIX}{key}/node_modules"))
}

/// What is not flushed to disk is trusted only while this stays the same.
fn boot() -> String {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id");
    id.unwrap_or_else(|_| sysinfo::System::boot_time().unwrap_or(0).to_string())
}

/// Waits for the lock file at `path`. `None` if that was cancelled.
pub fn wait_for_lock(path: &Path, cancel: &Cancel) -> Result<Option<File>> {
    let file = File::create(path)?;
    while !cancel.is_cancelled() {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) => std::thread::sleep(BETWEEN_TRIES),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    Ok(None)
}
