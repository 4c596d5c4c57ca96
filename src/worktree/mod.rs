//! A session's worktree: making it, reading its changes and removing it.

mod access;
mod adopt;
pub(crate) mod allowed;
mod carry;
pub(crate) mod create;
pub(crate) mod deps;
mod diff;
pub(crate) mod disk;
pub mod dotenv;
mod dropping;
mod edits;
mod first_paths;
pub(crate) mod git_crypt;
pub(crate) mod harness;
pub mod harness_edits;
mod index;
pub mod kept;
pub mod main_edits;
mod mend;
mod moved;
pub(crate) mod objects;
pub mod packs;
pub(crate) mod paths;
pub(crate) mod plumbing;
mod quick;
pub(crate) mod record;
mod remove;
mod restore;
mod rules;
pub mod secrets;
mod skills;
mod snapshot;
pub(crate) mod sparse;
pub(crate) mod spelling;
pub mod stack;
mod start;
mod stored;
pub(crate) mod submodules;
pub(crate) mod survey;
mod traces;
pub(crate) mod tracked;
mod trail;
mod turn_start;
mod unresolved;
mod visible;

use std::path::{Component, Path, PathBuf};

use crate::config;
use crate::process::Env;
use crate::project::Project;

pub use adopt::adoptable;
pub use deps::{is_lockfile, obstacle_to_sharing, package_folders};
pub use edits::{Edit, Lines, MAX_EDIT_BYTES};
pub use quick::MAX_QUICK_PATHS;
pub use record::Provided;
pub use remove::empty_trash;
pub(crate) use snapshot::Staged;
pub use snapshot::{MAX_UNTRACKED_BYTES, MAX_UNTRACKED_FILES};
pub use traces::Traces;
pub use turn_start::TurnStart;
pub use visible::Visible;

#[derive(Clone, Debug)]
pub struct Worktree {
    pub project: Project,
    /// The session's. Its private files go under `project.session_dir(id)`.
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
}

impl Worktree {
    pub fn of(project: &Project, spec: &crate::session::Spec, env: Env) -> Self {
        let (path, branch, base) = (spec.worktree.clone(), spec.branch.clone(), spec.base.clone());
        let tracking_ref = spec.remote.as_ref().map(|remote| remote.tracking_ref(&base));
        let (project, is_stacked) = (project.clone(), spec.on.is_some());
        Self { project, id: spec.id, path, branch, base, tracking_ref, is_stacked, env }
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
