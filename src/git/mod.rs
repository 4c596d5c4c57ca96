//! Runs the git command line, which does status, merges and every write.

mod id;
pub mod leftovers;
pub mod limits;
pub mod listing;
pub mod locks;
pub mod loose;
mod merge;
mod upstream;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Result, bail, ensure};

use crate::exec::{Launcher, Limits, Stopped};
use crate::process::{Env, GIT_LOCATION_VARS, Scope, is_program};

pub use id::{CommitId, TreeId};
pub use limits::NO_HOOKS;
pub use upstream::Behind;

/// Options that make git's writes outlast a power cut. On macOS the default method flushes no disk.
pub const DURABLY: [&str; 4] = ["-c", "core.fsync=all", "-c", "core.fsyncMethod=fsync"];

/// One git command, run in a given folder whatever the caller's environment points at.
///
/// It has a time-out. One that can wait for another program also obeys the thread's [`Scope`].
#[must_use]
pub struct Git {
    command: Command,
    input: Vec<u8>,
}

impl Git {
    /// With this process's environment.
    pub fn new(dir: &Path) -> Self {
        Self::from_command(command(std::env::var_os("PATH").as_deref()), dir)
    }

    /// With a session's environment: for commands that run hooks, filters or signing programs.
    pub fn with_env(dir: &Path, env: &Env) -> Self {
        let mut command = command(env.get("PATH"));
        env.apply(&mut command);
        Self::from_command(command, dir)
    }

    fn from_command(mut command: Command, dir: &Path) -> Self {
        for name in GIT_LOCATION_VARS {
            command.env_remove(name);
        }
        command.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_TERMINAL_PROMPT", "0").arg("-C").arg(dir);
        leftovers::mark(&mut command);
        Self { command, input: Vec::new() }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// The raw result, for commands whose exit status is an answer.
    pub fn output(self) -> Result<Output> {
        self.capture(None)
    }

    /// Stdout. A failure is an error that carries git's own words.
    pub fn bytes(self) -> Result<Vec<u8>> {
        let name = self.subcommand();
        succeeded(&name, self.output()?)
    }

    /// [`Self::bytes`] of a command whose output may be too much to hold.
    pub fn bytes_within(self, limits: Limits) -> Result<Vec<u8>> {
        let name = self.subcommand();
        succeeded(&name, self.capture(Some(limits))?)
    }

    /// Stdout without its last newline.
    pub fn text(self) -> Result<String> {
        Ok(to_text(&self.bytes()?))
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    /// Like [`Self::text`], for commands that exit 1 to say "there is none".
    pub fn optional(self) -> Result<Option<String>> {
        let name = self.subcommand();
        match self.output()? {
            output if output.status.code() == Some(1) => Ok(None),
            output => Ok(Some(to_text(&succeeded(&name, output)?))),
        }
    }

    fn capture(mut self, own_limits: Option<Limits>) -> Result<Output> {
        let name = self.subcommand();
        let has_hooks = self.command.get_args().all(|arg| arg != NO_HOOKS);
        let Scope { cancel, timeout } = limits::scope_of(&name, has_hooks);
        let usual = Limits { time: timeout.unwrap_or(limits::TIMEOUT), bytes: u64::MAX };
        let mut launcher = Launcher::new(&mut self.command).limits(own_limits.unwrap_or(usual));
        if let Some(cancel) = &cancel {
            launcher = launcher.cancel_with_grace(cancel, limits::GRACE);
        }
        launcher.capture(&self.input).map_err(|error| match error.downcast::<Stopped>() {
            Ok(stopped) => Stopped { program: format!("git {name}"), ..stopped }.into(),
            Err(other) => other,
        })
    }

    fn subcommand(&self) -> String {
        let mut args = self.command.get_args().map(OsStr::to_string_lossy);
        while let Some(arg) = args.next() {
            match &*arg {
                "-C" | "-c" => drop(args.next()),
                word if !word.starts_with('-') => return word.to_owned(),
                _ => {}
            }
        }
        String::new()
    }
}

/// The first git on `path` that is not the shim of a session.
pub fn command(path: Option<&OsStr>) -> Command {
    let dirs = path.into_iter().flat_map(std::env::split_paths).filter(|dir| dir.is_absolute());
    let is_shim = |file: &Path| file.read_link().is_ok_and(|target| target == Path::new("spinney"));
    let found = dirs.map(|dir| dir.join("git")).find(|it| is_program(it) && !is_shim(it));
    Command::new(found.unwrap_or_else(|| "git".into()))
}

fn succeeded(subcommand: &str, output: Output) -> Result<Vec<u8>> {
    if !output.status.success() {
        let said = if output.stderr.is_empty() { &output.stdout } else { &output.stderr };
        bail!("git {subcommand} failed: {}", String::from_utf8_lossy(said).trim());
    }
    Ok(output.stdout)
}

fn to_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned()
}

/// An older git passes over `GIT_ATTR_SOURCE` without a word, so an agent's attributes would shape
/// what is checked.
pub fn require_recent(dir: &Path, env: &Env) -> Result<()> {
    let version = version(dir, env)?;
    ensure!(
        is_recent(&version),
        "spinney needs git 2.41 or later, and the one on PATH is {version}. {}, run \
         `spinney shutdown`, and try again",
        how_to_upgrade(&version)
    );
    Ok(())
}

pub fn version(dir: &Path, env: &Env) -> Result<String> {
    Ok(Git::with_env(dir, env).arg("version").text()?.trim_start_matches("git version ").into())
}

/// Apple's git is renewed only with Xcode.
pub fn how_to_upgrade(version: &str) -> &'static str {
    if cfg!(target_os = "macos") || version.contains("Apple") {
        "Run `brew install git`, put it first on PATH"
    } else {
        "Install git 2.41 or later, first on PATH"
    }
}

pub fn is_recent(version: &str) -> bool {
    let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    numbers[..] >= [2, 41][..]
}

/// The commit that `revision` names, if there is one.
pub fn resolve(dir: &Path, revision: &str) -> Result<Option<CommitId>> {
    let query = Git::new(dir).args(["rev-parse", "--verify", "--quiet", "--end-of-options"]);
    Ok(query.arg(format!("{revision}^{{commit}}")).optional()?.map(CommitId::new))
}

/// The tip of the ref with the full name `name`. `git_dir` is the folder that worktrees share.
pub fn tip(git_dir: &Path, name: &str) -> Result<Option<CommitId>> {
    loose::tip(git_dir, name).map_or_else(|| resolve(git_dir, name), |tip| Ok(Some(tip)))
}

/// The tip of a local branch, if there is such a branch.
pub fn branch_tip(git_dir: &Path, branch: &str) -> Result<Option<CommitId>> {
    tip(git_dir, &format!("refs/heads/{branch}"))
}

/// The subjects of the latest commits up to `revision`, one on each line. Merges are left out.
pub fn recent_subjects(dir: &Path, revision: &str) -> Result<String> {
    let list = ["rev-list", "--max-count=30", "--no-merges", "--no-commit-header", "--format=%s"];
    Git::new(dir).args(list).args([revision, "--"]).text()
}

/// A worktree as git records it.
pub struct Checkout {
    pub path: PathBuf,
    /// The full name of the branch that is checked out.
    pub branch: Option<String>,
}

/// Every worktree of the repository, the main one first.
pub fn checkouts(dir: &Path) -> Result<Vec<Checkout>> {
    let list = || Git::new(dir).args(["worktree", "list", "--porcelain", "-z"]).text();
    // Git dies if a worktree's record goes while it reads them.
    let listing = list().or_else(|_| list())?;
    let parse = |record: &str| {
        let field = |name| record.split('\0').find_map(|line| line.strip_prefix(name));
        Some(Checkout {
            path: field("worktree ")?.into(),
            branch: field("branch ").map(Into::into),
        })
    };
    Ok(listing.split("\0\0").filter_map(parse).collect())
}

/// The names of the local branches.
pub fn branches(dir: &Path) -> Result<Vec<String>> {
    let listing =
        Git::new(dir).args(["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"]);
    Ok(listing.text()?.lines().map(Into::into).collect())
}
