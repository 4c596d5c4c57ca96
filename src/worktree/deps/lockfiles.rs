//! Remembers which lockfiles a worktree's dependencies were installed from.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::files::unless_missing;
use crate::git::{Git, TreeId};
use crate::text;
use crate::worktree::plumbing::paths_in;
use crate::worktree::record::Record;
use crate::worktree::{Worktree, paths};

const LOCKFILES: [&str; 17] = [
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "bun.lock",
    "bun.lockb",
    "deno.lock",
    "composer.lock",
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "Pipfile.lock",
    "pylock.toml",
    "Cargo.lock",
    "Gemfile.lock",
    "gems.locked",
    "go.sum",
];

/// Whether the file pins dependencies. pip's requirements files count.
pub fn is_lockfile(path: &Path) -> bool {
    let name = paths::name(path);
    let is_pips =
        name.contains("requirements") || paths::name(paths::parent(path)) == "requirements";
    LOCKFILES.contains(&name) || (is_pips && name.ends_with(".txt"))
}

/// The fingerprint of each lockfile, by path. There is no record while `setup` is owed.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub struct Installed(BTreeMap<String, String>);

impl Record for Installed {
    const FILE: &str = "installed.json";
}

impl Installed {
    fn read(checkout: &Path) -> Result<Self> {
        let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
        let listing = Git::new(checkout).args(list).bytes()?;
        let mut lockfiles = BTreeMap::new();
        for path in paths_in(&listing).filter(|path| is_lockfile(path)) {
            let full = checkout.join(path);
            if full.is_file() {
                let content =
                    fs::read(&full).with_context(|| format!("cannot read {}", full.display()))?;
                lockfiles.insert(path.to_string_lossy().into_owned(), text::fingerprint(content));
            }
        }
        Ok(Self(lockfiles))
    }
}

/// Exists if a dependency is a copy of the project's own code. Holds the tree that it is a copy of.
#[derive(Serialize, Deserialize)]
struct CopiedCode {
    of: Option<TreeId>,
}

impl Record for CopiedCode {
    const FILE: &str = "copied-code.json";
}

impl Worktree {
    /// Whether tests would run a copy of other code than `tree`.
    pub fn has_outdated_copies(&self, tree: &TreeId) -> Result<bool> {
        Ok(self.recall::<CopiedCode>()?.is_some_and(|copied| copied.of.as_ref() != Some(tree)))
    }

    pub fn copies_installed_from(&self, tree: Option<TreeId>) -> Result<()> {
        self.remember(&CopiedCode { of: tree })
    }

    /// Whether dependencies are missing, or were installed from other lockfiles than those on disk.
    pub fn setup_due(&self) -> Result<bool> {
        let Some(installed) = self.recall::<Installed>()? else { return Ok(true) };
        Ok(installed != Installed::read(&self.path)?)
    }

    pub(in crate::worktree) fn has_main_lockfiles(&self) -> Result<bool> {
        Ok(Installed::read(&self.path)? == Installed::read(&self.project.main)?)
    }

    /// Records that the dependencies now match the lockfiles on disk.
    pub fn setup_done(&self) -> Result<()> {
        self.take_stock(super::package_folders(&self.path, &self.env)?)?;
        self.remember(&Installed::read(&self.path)?)
    }

    pub(in crate::worktree) fn forget_installed(&self) -> Result<()> {
        Ok(unless_missing(fs::remove_file(self.record_path::<Installed>())).map(drop)?)
    }

    /// Makes `setup` due until [`Self::finish_install`]. Returns the lockfiles that the clones
    /// come from, unless they join dependencies that came from others.
    pub(in crate::worktree) fn begin_install(&self, joins: bool) -> Result<Option<Installed>> {
        let earlier = self.recall::<Installed>()?;
        self.forget_installed()?;
        let source = Installed::read(&self.project.main)?;
        Ok((!joins || earlier.as_ref() == Some(&source)).then_some(source))
    }

    pub(in crate::worktree) fn finish_install(&self, source: Option<Installed>) -> Result<()> {
        source.map_or(Ok(()), |source| self.remember(&source))
    }
}
