//! Environments as values, so that a session runs with its creator's and not the daemon's.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// The variables that spinney sets or reads.
pub mod vars {
    /// Where state is kept, for all repositories.
    pub const HOME: &str = "SPINNEY_HOME";
    pub const SESSION: &str = "SPINNEY_SESSION";
    /// The session whose tree a clean checkout holds.
    pub const CHECKED_SESSION: &str = "SPINNEY_CHECKED_SESSION";
    pub const WORKTREE: &str = "SPINNEY_WORKTREE";
    pub const MAIN: &str = "SPINNEY_MAIN";
    pub const BRANCH: &str = "SPINNEY_BRANCH";
    pub const BASE: &str = "SPINNEY_BASE";
    /// The ref that holds the session's stash.
    pub const STASH: &str = "SPINNEY_STASH";
    /// The developer's global git config, as opposed to one that a test suite sets up.
    pub const GIT_GLOBAL: &str = "SPINNEY_GIT_GLOBAL";
    /// Set in the developer's shell, where git is not guarded.
    pub const UNGUARDED: &str = "SPINNEY_UNGUARDED";
    pub const PORT: &str = "SPINNEY_PORT";
    pub const SLOT: &str = "SPINNEY_SLOT";
    /// The locks that enclosing commands hold, which a command may re-enter.
    pub const LOCKS: &str = "SPINNEY_LOCKS";
    /// Set for an agent and whatever it runs.
    pub const AGENT: &str = "SPINNEY_AGENT";
    /// The path of the binary, for hooks.
    pub const BIN: &str = "SPINNEY_BIN";
    /// The folder where an agent's hooks and reports leave their messages.
    pub const INBOX: &str = "SPINNEY_INBOX";
    /// The file that holds the prompt with which the agent was started.
    pub const PROMPT_FILE: &str = "SPINNEY_PROMPT_FILE";
    /// The `bin` folder that a session has first on its `PATH`.
    pub const SHIMS: &str = "SPINNEY_SHIMS";
    /// Starts the names of the variables by which a shim knows that it is called back.
    pub const VIA: &str = "SPINNEY_VIA";
    /// Marks every process of one run; see `process::tree`.
    pub const RUN: &str = "SPINNEY_RUN";
    /// Which of the `GIT_CONFIG_KEY_n` are spinney's, as `START END`.
    pub const GIT_SETTINGS: &str = "SPINNEY_GIT_SETTINGS";
    /// The user's Python environment, and the virtualenv over it; see `workspace::python`.
    pub const PYTHON_OUTER: &str = "SPINNEY_PYTHON_OUTER";
    pub const PYTHON_LAYER: &str = "SPINNEY_PYTHON_LAYER";
    /// The names of the other variables that were set for a session, with spaces between them.
    pub const ADDED: &str = "SPINNEY_ADDED";
    /// Marks a daemon's git commands; see `git::leftovers`.
    pub const GIT_OWNER: &str = "SPINNEY_GIT_OWNER";
    /// A filter for the daemon's log, such as `debug`.
    pub const LOG: &str = "SPINNEY_LOG";
}

/// Variables with which a git hook points git at one repository (`git rev-parse --local-env-vars`).
pub const GIT_LOCATION_VARS: [&str; 10] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// One of this process's variables, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether an agent started this process, however indirectly.
pub fn is_run_by_agent() -> bool {
    std::env::var_os(vars::AGENT).is_some()
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Env(BTreeMap<OsString, OsString>);

impl Env {
    /// This process's environment, less whatever an enclosing session, agent or git hook added.
    pub fn of_user() -> Self {
        let mut env = Self(std::env::vars_os().collect());
        if let Some(shims) = env.get(vars::SHIMS).map(PathBuf::from) {
            let rest = env.search_path().into_iter().filter(|dir| *dir != shims);
            if let Ok(path) = std::env::join_paths(rest) {
                env.set("PATH", path);
            }
        }
        env.remove_git_settings();
        super::parent_agent::remove_traces(&mut env);
        env.0.retain(|name, _| {
            let name = name.to_string_lossy();
            let is_sessions =
                name.starts_with("SPINNEY_") && name != vars::HOME && name != vars::LOG;
            !is_sessions && !GIT_LOCATION_VARS.contains(&&*name)
        });
        env
    }

    /// Adds settings for every git that runs with this environment, after the user's own.
    pub fn add_git_settings(&mut self, settings: Vec<(String, String)>) {
        let mut all = self.take_git_settings();
        let start = self.own_git_settings().map_or(all.len(), |ours| ours.start);
        all.extend(settings.into_iter().map(|(key, value)| (key.into(), value.into())));
        self.set(vars::GIT_SETTINGS, format!("{start} {}", all.len()));
        self.put_git_settings(all);
    }

    fn own_git_settings(&self) -> Option<std::ops::Range<usize>> {
        let (start, end) = self.get(vars::GIT_SETTINGS)?.to_str()?.split_once(' ')?;
        Some(start.parse().ok()?..end.parse().ok()?)
    }

    /// The keys and values that `GIT_CONFIG_COUNT` counts.
    pub fn git_settings(&self) -> Vec<(OsString, OsString)> {
        self.clone().take_git_settings()
    }

    pub(super) fn retain_git_settings(&mut self, is_kept: impl Fn(&OsStr, &OsStr) -> bool) {
        let mut all = self.take_git_settings();
        all.retain(|(key, value)| is_kept(key, value));
        self.put_git_settings(all);
    }

    fn remove_git_settings(&mut self) {
        let Some(ours) = self.own_git_settings() else { return };
        let all = self.take_git_settings().into_iter().enumerate();
        self.put_git_settings(all.filter(|(n, _)| !ours.contains(n)).map(|(_, it)| it).collect());
    }

    fn take_git_settings(&mut self) -> Vec<(OsString, OsString)> {
        let mut take = |name: String| self.0.remove(OsStr::new(&format!("GIT_CONFIG_{name}")));
        let count = take("COUNT".into()).and_then(|count| count.to_str()?.parse().ok());
        let setting = |n: usize| Some((take(format!("KEY_{n}"))?, take(format!("VALUE_{n}"))?));
        (0..count.unwrap_or(0)).map_while(setting).collect()
    }

    fn put_git_settings(&mut self, settings: Vec<(OsString, OsString)>) {
        for (n, (key, value)) in settings.into_iter().enumerate() {
            self.set(format!("GIT_CONFIG_KEY_{n}"), key);
            self.set(format!("GIT_CONFIG_VALUE_{n}"), value);
            self.set("GIT_CONFIG_COUNT", (n + 1).to_string());
        }
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    /// Notes that `name` is the session's, so that no command takes it to another repository.
    pub fn mark_as_added(&mut self, name: &str) {
        let names = self.0.entry(vars::ADDED.into()).or_default();
        names.push(if names.is_empty() { name.into() } else { format!(" {name}") });
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }

    fn search_path(&self) -> Vec<PathBuf> {
        self.get("PATH").into_iter().flat_map(std::env::split_paths).collect()
    }

    /// Puts `dir` first in the list of folders `name`.
    pub fn prepend(&mut self, name: &str, dir: &Path) -> Result<()> {
        let rest = self
            .get(name)
            .into_iter()
            .filter(|list| !list.is_empty())
            .flat_map(std::env::split_paths);
        let dirs = std::iter::once(dir.to_owned()).chain(rest);
        let path = std::env::join_paths(dirs)
            .with_context(|| format!("cannot put {} on {name}", dir.display()))?;
        self.set(name, path);
        Ok(())
    }

    /// Where `program` is for a command run in `dir` with this environment.
    pub fn find_program(&self, program: &str, dir: &Path) -> Option<PathBuf> {
        which::which_in(program, self.get("PATH"), dir).ok()
    }

    /// `program`, with exactly this environment.
    pub fn command(&self, program: &str) -> Command {
        // Given a bare name and another `PATH`, the standard library forks this whole process.
        let dirs = self.search_path().into_iter().take_while(|dir| dir.is_absolute());
        let found = dirs.map(|dir| dir.join(program)).find(|file| super::is_program(file));
        let mut command = Command::new(found.unwrap_or_else(|| program.into()));
        self.apply(&mut command);
        command
    }

    /// Gives `command` exactly this environment.
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env_clear().envs(self.iter())
    }
}

/// Values hold keys and passwords, so they stay out of logs.
impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Env({} variables)", self.0.len())
    }
}
