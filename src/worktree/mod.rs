//! A session's worktree: making it, reading its changes and removing it.

mod access;
mod adopt;
pub(crate) mod allowed;
pub mod carry;
pub(crate) mod checkout;
pub mod create;
pub mod deps;
pub(crate) mod disk;
pub mod dotenv;
pub(crate) mod git_crypt;
pub(crate) mod harness;
pub mod harness_edits;
pub mod kept;
pub mod main_edits;
pub mod moved;
pub(crate) mod paths;
pub mod record;
pub mod remove;
pub mod repair;
pub(crate) mod replace;
pub mod restore;
pub mod secrets;
pub(crate) mod skills;
pub mod snapshot;
pub(crate) mod sparse;
pub mod stack;
pub(crate) mod submodules;
pub(crate) mod survey;
pub mod traces;
pub(crate) mod tracked;
mod turn_start;
pub mod unlinked;
pub mod unresolved;
pub mod watcher;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use crate::config;
use crate::process::Env;
use crate::project::{Project, SessionDir};
use crate::repo::Repo;

pub use adopt::adoptable;
pub(crate) use checkout::Head;
pub use deps::{is_lockfile, obstacle_to_sharing, package_folders};
pub use record::Provided;
pub use remove::empty_trash;
pub(crate) use snapshot::Staged;
pub use snapshot::{MAX_UNTRACKED_BYTES, MAX_UNTRACKED_FILES};
pub use traces::Traces;
pub use turn_start::TurnStart;
pub use watcher::ChangeLog;

/// Sessions count from 1.
const NO_SESSION: u64 = 0;

#[derive(Clone, Debug)]
pub struct Worktree {
    pub project: Project,
    /// The session's.
    pub id: u64,
    pub path: PathBuf,
    pub branch: String,
    pub base: String,
    /// The ref that stands for the base, if not the local branch.
    pub tracking_ref: Option<String>,
    /// Its base is the work of another session; see [`stack`].
    pub is_stacked: bool,
    /// For git commands that run hooks or filters.
    pub env: Env,
    /// Without it, each snapshot scans all files.
    pub change_log: Option<Arc<ChangeLog>>,
}

impl Worktree {
    /// With no branch or base, and unwatched.
    pub fn at(project: Project, id: u64, path: PathBuf, env: Env) -> Self {
        let (branch, base, tracking_ref, is_stacked, change_log) = Default::default();
        Self { project, id, path, branch, base, tracking_ref, is_stacked, env, change_log }
    }

    /// The main checkout, where there is no session.
    pub fn of_main(project: &Project, env: Env) -> Self {
        Self::at(project.clone(), NO_SESSION, project.main.clone(), env)
    }

    pub fn of(project: &Project, spec: &crate::session::Spec, env: Env) -> Self {
        Self {
            branch: spec.branch.clone(),
            base: spec.base.clone(),
            tracking_ref: spec.remote.as_ref().map(|remote| remote.tracking_ref(&spec.base)),
            is_stacked: spec.on.is_some(),
            ..Self::at(project.clone(), spec.id, spec.worktree.clone(), env)
        }
    }

    pub fn repo(&self) -> Repo<'_> {
        Repo { git_dir: &self.project.git_dir, env: &self.env }
    }

    pub fn dir(&self) -> SessionDir {
        self.project.session_dir(self.id)
    }

    pub fn provided(&self) -> Result<Provided> {
        Ok(self.dir().read()?.unwrap_or_default())
    }

    pub(crate) fn ref_prefix(&self) -> String {
        format!("refs/spinney/{}/", self.id)
    }

    /// What the session's change is on top of.
    pub fn base_ref(&self) -> String {
        if self.is_stacked { self.ref_prefix() + "on" } else { self.target_ref() }
    }

    /// Where it lands.
    pub fn target_ref(&self) -> String {
        self.tracking_ref.clone().unwrap_or_else(|| format!("refs/heads/{}", self.base))
    }
}

/// The folder that holds the worktrees of all sessions.
pub fn root(project: &Project, config: &config::Worktree) -> PathBuf {
    let beside = || format!("../{}.worktrees", project.name()).into();
    normalize(&project.main.join(config.root.clone().unwrap_or_else(beside)))
}

/// An absolute path without its `.` and `..`, whether or not it exists.
fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            part => normal.push(part),
        }
    }
    normal
}
