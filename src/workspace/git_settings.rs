//! The settings that decide what git writes when it checks a tree out.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Workspace;
use crate::git::Git;
use crate::worktree::record::own_git_dir;
use crate::{files, text};

const KEYS: &str = r"^(core\.(autocrlf|eol|symlinks|filemode|ignorecase|ignorestat|attributesfile|precomposeunicode|sparsecheckout(cone)?|hookspath)$|(filter|attr|index|feature)\.|lfs\.fetch)";
const SPARSE_PATTERNS: &str = "info/sparse-checkout";
const OWN_CONFIG: &str = "config.worktree";

pub struct GitSettings {
    /// Files that were written under another fingerprint must be written again.
    pub fingerprint: String,
    pub sparse_patterns: Option<Vec<u8>>,
    pub hooks: Option<PathBuf>,
    own_config: Option<Vec<u8>>,
}

impl GitSettings {
    pub fn of(workspace: &Workspace, checkout: &Path) -> Result<Self> {
        let Workspace { project, env, .. } = workspace;
        let config = || Git::with_env(checkout, env).arg("config");
        let listing = config().args(["--get-regexp", KEYS]).optional()?.unwrap_or_default();
        let get = |kind, key: &str| match listing.contains(key) {
            true => config().args([kind, key]).optional(),
            false => Ok(None),
        };
        let usual = || {
            let home = || Some(Path::new(env.get("HOME")?).join(".config"));
            Some(
                env.get("XDG_CONFIG_HOME").map(PathBuf::from).or_else(home)?.join("git/attributes"),
            )
        };
        let users = get("--type=path", "core.attributesfile")?.map(|it| checkout.join(it));
        let attributes =
            users.or_else(usual).into_iter().chain([project.git_dir.join("info/attributes")]);
        let own = own_git_dir(checkout).unwrap_or_else(|| project.git_dir.clone());
        let is_sparse = get("--type=bool", "core.sparsecheckout")?.is_some_and(|it| it == "true");
        let sparse_patterns = fs::read(own.join(SPARSE_PATTERNS)).ok().filter(|_| is_sparse);
        let contents = attributes.map(|file| fs::read(file).ok()).chain([sparse_patterns.clone()]);
        Ok(Self {
            fingerprint: text::fingerprint(format!("{listing} {:?}", Vec::from_iter(contents))),
            sparse_patterns,
            hooks: listing
                .lines()
                .rev()
                .find_map(|it| it.strip_prefix("core.hookspath "))
                .map(Into::into),
            own_config: fs::read(own.join(OWN_CONFIG)).ok(),
        })
    }

    /// Gives another checkout's git folder the settings that are not shared.
    pub fn copy_to(&self, git_dir: &Path) -> Result<()> {
        if let Some(patterns) = &self.sparse_patterns {
            files::write_atomic(&git_dir.join(SPARSE_PATTERNS), patterns)?;
        }
        if let Some(config) = &self.own_config {
            fs::write(git_dir.join(OWN_CONFIG), config)?;
            let mut copy = git2::Config::open(&git_dir.join(OWN_CONFIG))?;
            // These would lead git to the other checkout. Most often they are not there.
            let _ = ["core.worktree", "core.bare"].map(|key| copy.remove(key));
        }
        Ok(())
    }
}
