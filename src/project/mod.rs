//! Finds the repository, and names the places where spinney keeps things for it.

mod session_dir;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};

pub use session_dir::{Exclusive, Record, SessionDir};

use crate::files;
use crate::git::{self, Git};
use crate::process::vars;
use crate::text;

/// Leaves room for a socket's name within the 104 bytes that macOS allows for its path.
const LONGEST_SOCKET_DIR: usize = 80;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    /// The main checkout. For a bare repository, the worktree of its default branch, or else itself.
    pub main: PathBuf,
    /// The git folder that all worktrees share.
    pub git_dir: PathBuf,
    /// State of all repositories.
    pub home: PathBuf,
    /// State of this repository.
    pub state: PathBuf,
}

impl Project {
    pub fn of_current_dir() -> Result<Self> {
        Self::discover(&std::env::current_dir().context("the current folder no longer exists")?)
    }

    pub fn discover(dir: &Path) -> Result<Self> {
        Self::discover_with_home(dir, home()?)
    }

    pub fn discover_with_home(dir: &Path, home: PathBuf) -> Result<Self> {
        let Ok(own_git_dir) = git2::Repository::discover_path(dir, [""; 0]) else {
            bail!(
                "{} is not in a git repository. Run spinney inside one, or try `spinney demo`",
                dir.display()
            );
        };
        let link = files::read_text(&own_git_dir.join("commondir"), 1 << 16)?.unwrap_or_default();
        let git_dir = own_git_dir.join(link.trim_end_matches('\n')).canonicalize()?;
        let Some(git_dir_text) = git_dir.to_str() else {
            bail!("the path {} is not UTF-8; rename that folder", git_dir.display());
        };
        let state = home.join("repos").join(text::fingerprint(git_dir_text));
        Ok(Self { main: main_checkout(&git_dir)?, git_dir, home, state })
    }

    pub fn name(&self) -> String {
        let folder = self.main.file_name().unwrap_or_default().to_string_lossy();
        folder.trim_end_matches(".git").to_owned()
    }

    /// The branch that sessions start from and land on unless told otherwise.
    pub fn default_branch(&self) -> Result<String> {
        let target =
            |name: &str| Git::new(&self.git_dir).args(["symbolic-ref", "--quiet", name]).optional();
        let strip = |name: Option<String>, prefix| Some(name?.strip_prefix(prefix)?.to_owned());
        let remote = strip(target("refs/remotes/origin/HEAD")?, "refs/remotes/origin/");
        let usual = ["main", "master", "trunk"].map(String::from);
        let current = strip(target("HEAD")?, "refs/heads/");
        for branch in remote.into_iter().chain(usual).chain(current) {
            if git::branch_tip(&self.git_dir, &branch)?.is_some() {
                return Ok(branch);
            }
        }
        ensure!(
            git::resolve(&self.git_dir, "HEAD")?.is_some(),
            "this repository has no commits yet. Make a first commit, then try again"
        );
        bail!("cannot tell which branch is the default; set `base` in spinney.toml")
    }

    /// Prompts, logs, history and other files of one session.
    pub fn session_dir(&self, id: u64) -> SessionDir {
        SessionDir(self.state.join("sessions").join(id.to_string()))
    }

    /// The daemon's copy of this program, for hooks and shims. It outlasts an upgrade.
    pub fn binary(&self) -> PathBuf {
        self.state.join("bin/spinney")
    }

    pub fn store_file(&self) -> PathBuf {
        self.state.join("state.db")
    }

    pub fn daemon_log(&self) -> PathBuf {
        self.state.join("daemon.log")
    }

    pub fn daemon_socket(&self) -> PathBuf {
        self.socket_dir().join("daemon")
    }

    pub fn host_socket(&self, id: u64) -> PathBuf {
        self.socket_dir().join(format!("host-{id}"))
    }

    pub fn shell_socket(&self, id: u64) -> PathBuf {
        self.socket_dir().join(format!("shell-{id}"))
    }

    /// With the state where the path is short enough, since no cleaner removes sockets there.
    fn socket_dir(&self) -> PathBuf {
        let beside_state = self.state.join("run");
        if beside_state.as_os_str().len() <= LONGEST_SOCKET_DIR {
            return beside_state;
        }
        let user = rustix::process::geteuid().as_raw();
        let key = text::fingerprint(self.state.as_os_str().as_encoded_bytes());
        PathBuf::from(format!("/tmp/spinney-{user}-{key}"))
    }
}

fn main_checkout(git_dir: &Path) -> Result<PathBuf> {
    // Asking git would cost every lock and hook a process.
    if let Some(parent) = git_dir.parent().filter(|_| git_dir.ends_with(".git"))
        && git_dir.join("index").exists()
    {
        return Ok(parent.to_owned());
    }
    if let Some(checkout) = Git::new(git_dir).args(["config", "core.worktree"]).optional()? {
        return Ok(git_dir.join(checkout).canonicalize()?);
    }
    let head = Git::new(git_dir).args(["symbolic-ref", "--quiet", "HEAD"]).optional()?;
    let checkouts = git::checkouts(git_dir)?;
    let on_head = checkouts.iter().find(|checkout| head.is_some() && checkout.branch == head);
    Ok(on_head.or(checkouts.first()).map_or(git_dir, |checkout| &checkout.path).to_owned())
}

pub fn is_in_repository(dir: &Path) -> bool {
    git2::Repository::discover_path(dir, [""; 0]).is_ok()
}

/// The folder with the state of all repositories.
pub fn home() -> Result<PathBuf> {
    if let Some(home) = std::env::var_os(vars::HOME).filter(|home| !home.is_empty()) {
        return Ok(std::path::absolute(home)?);
    }
    let folders = etcetera::choose_base_strategy()?;
    Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("spinney"))
}

/// The folder of the user's own config and themes.
pub fn user_config_dir() -> Result<PathBuf> {
    Ok(etcetera::choose_base_strategy()?.config_dir().join("spinney"))
}
