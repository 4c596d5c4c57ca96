//! The real git, with the options and the environment of the command that the shim was given.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Result;

use super::line::Line;
use crate::exec::Launcher;

pub struct RealGit<'a> {
    /// The real git, without arguments.
    pub program: &'a Command,
    pub variables: Vec<(String, OsString)>,
    pub line: Line,
}

/// Where a command runs.
pub struct Place {
    pub git_dir: PathBuf,
    pub shared_dir: PathBuf,
    /// The root of the working tree, if there is one.
    pub top: Option<PathBuf>,
    /// Where relative paths start.
    pub folder: PathBuf,
}

impl RealGit<'_> {
    pub fn with(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(self.program.get_program());
        command.envs(self.program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.envs(self.variables.iter().cloned()).args(&self.line.globals).args(words);
        command
    }

    pub fn as_given(&self) -> Command {
        self.with(&self.line.words)
    }

    /// Runs git with `words`, and returns its output if it succeeds.
    pub fn ask(
        &self,
        words: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<Option<String>> {
        let output = Launcher::new(&mut self.with(words)).capture(&[])?;
        let text = String::from_utf8_lossy(&output.stdout);
        Ok(output.status.success().then(|| text.trim_end_matches('\n').into()))
    }

    /// Runs git with `words` on the caller's terminal.
    pub fn run(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<ExitStatus> {
        Launcher::new(&mut self.with(words)).wait()
    }

    /// Where the command runs, or `None` outside a repository.
    pub fn place(&self) -> Result<Option<Place>> {
        let query = ["--path-format=absolute", "--git-dir", "--git-common-dir", "--show-toplevel"];
        // Without a working tree `rev-parse` fails, but only after it has printed the other
        // answers.
        let output = Launcher::new(self.with(["rev-parse"]).args(query)).capture(&[])?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut paths = text.lines().map(|it| Path::new(it).canonicalize().ok());
        let mut next = || paths.next().flatten();
        let (Some(git_dir), Some(shared_dir)) = (next(), next()) else { return Ok(None) };
        Ok(Some(Place { git_dir, shared_dir, top: next(), folder: self.folder() }))
    }

    pub fn folder(&self) -> PathBuf {
        let steps = self.line.globals.windows(2).filter(|pair| pair[0] == "-C");
        steps.fold(std::env::current_dir().unwrap_or_default(), |dir, pair| dir.join(&pair[1]))
    }
}
