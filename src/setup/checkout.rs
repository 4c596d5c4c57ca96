//! The files of the main checkout, as the readers of each ecosystem ask for them.

use std::path::Path;

use anyhow::{Context, Result};

use crate::files;
use crate::git::Git;
use crate::process::Env;

pub const LARGEST_MANIFEST: u64 = 16 << 20;

pub struct Checkout<'a> {
    pub path: &'a Path,
    env: &'a Env,
    tracked: String,
    untracked: String,
}

impl<'a> Checkout<'a> {
    pub fn open(path: &'a Path, env: &'a Env) -> Result<Self> {
        let list = |options: &[&str]| -> Result<String> {
            let names = Git::with_env(path, env).args(["ls-files", "-z"]).args(options).bytes()?;
            Ok(String::from_utf8_lossy(&names).into_owned())
        };
        let (tracked, untracked) = (list(&[])?, list(&["--others", "--exclude-standard"])?);
        Ok(Self { path, env, tracked, untracked })
    }

    fn git(&self) -> Git {
        Git::with_env(self.path, self.env)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path.join(name).is_file()
    }

    pub fn first_of(&self, names: &[&'static str]) -> Option<&'static str> {
        names.iter().copied().find(|name| self.has(name))
    }

    /// Whether a fresh worktree has the file.
    pub fn tracks(&self, name: &str) -> bool {
        self.tracked.split('\0').any(|path| path == name)
    }

    /// The path of every file that git does not ignore.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.tracked.split_terminator('\0').chain(self.untracked.split_terminator('\0'))
    }

    pub fn ignores(&self, path: &str) -> Result<bool> {
        // Git refuses to check a path behind a symbolic link. Such a path counts as ignored.
        Ok(self.git().args(["check-ignore", "-q", "--", path]).output()?.status.code() != Some(1))
    }

    /// Whether a file that matches `glob` has a line that matches the extended regex.
    pub fn mentions(&self, glob: &str, regex: &str) -> Result<bool> {
        let grep = self.git().args(["grep", "-qE", "--untracked", "-e", regex, "--", glob]);
        Ok(grep.output()?.status.success())
    }

    /// The content of the file `name`, or an empty string if it does not exist.
    pub fn text(&self, name: &str) -> Result<String> {
        Ok(files::read_text(&self.path.join(name), LARGEST_MANIFEST)?.unwrap_or_default())
    }

    pub fn json(&self, name: &str) -> Result<serde_json::Value> {
        let object = serde_json::from_str(&self.text(name)?);
        object.map(serde_json::Value::Object).with_context(|| broken(name, "JSON"))
    }

    /// Reads a TOML file as a JSON value, in which looking up a missing key gives `null`.
    pub fn toml(&self, name: &str) -> Result<serde_json::Value> {
        let table: toml::Table = self.text(name)?.parse().with_context(|| broken(name, "TOML"))?;
        Ok(serde_json::to_value(table)?)
    }
}

pub fn broken(name: &str, format: &str) -> String {
    format!("nothing was written, because {name} is not valid {format}")
}
