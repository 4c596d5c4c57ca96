//! What spinney remembers about a worktree, in the session's folder: that it made it, and what
//! it put there.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Worktree;
use crate::files;
use crate::git::CommitId;

const VERSION: u32 = 1;
/// In git's own folder for the worktree, so that it ends with the worktree. Holds a claim's token.
pub(super) const MARKER: &str = "spinney-owner";

pub(crate) trait Record: Serialize + DeserializeOwned {
    const FILE: &str;
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    record: T,
}

/// Written before the branch or the folder is made.
#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    pub token: String,
    pub branch: String,
    pub made_branch: bool,
    /// Where a branch that was made from the base began.
    #[serde(default)]
    pub from: Option<CommitId>,
}

impl Record for Claim {
    const FILE: &str = "worktree.json";
}

/// What spinney put in a worktree, as relative paths. None of it is part of the changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provided {
    #[serde(with = "any_paths")]
    pub cloned: Vec<PathBuf>,
    #[serde(with = "any_paths")]
    pub linked: Vec<PathBuf>,
}

impl Record for Provided {
    const FILE: &str = "provided.json";
}

impl Worktree {
    /// Whether this session made the worktree, and nothing else has taken its place since.
    pub fn is_ours(&self) -> bool {
        let Ok(Some(claim)) = self.recall::<Claim>() else { return false };
        let is_gone = matches!(files::unless_missing(self.path.symlink_metadata()), Ok(None));
        is_gone || own_git_dir(&self.path).is_some_and(|dir| holds(&dir.join(MARKER), &claim.token))
    }

    /// Whether this session made the branch, as opposed to taking an existing one.
    pub fn made_branch(&self) -> bool {
        let claim = self.recall::<Claim>().ok().flatten();
        claim.is_some_and(|claim| claim.made_branch && claim.branch == self.branch)
    }

    pub fn provided(&self) -> Result<Provided> {
        Ok(self.recall()?.unwrap_or_default())
    }

    /// Records paths before they are placed, so that no crash makes them part of the changes.
    pub(crate) fn provide(&self, more: &Provided) -> Result<Provided> {
        let before = self.provided()?;
        let mut all = before.clone();
        for (paths, more) in [(&mut all.cloned, &more.cloned), (&mut all.linked, &more.linked)] {
            paths.extend_from_slice(more);
            paths.sort();
            paths.dedup();
        }
        if all != before {
            self.remember(&all)?;
        }
        Ok(all)
    }

    pub(crate) fn recall<R: Record>(&self) -> Result<Option<R>> {
        let path = self.record_path::<R>();
        let Some(text) = files::read_text(&path, 64 << 20)? else { return Ok(None) };
        let damaged = || format!("{} is damaged", path.display());
        let stored: Versioned<serde_json::Value> =
            serde_json::from_str(&text).with_context(damaged)?;
        ensure!(stored.version <= VERSION, "{} needs a newer spinney", path.display());
        serde_json::from_value(stored.record).with_context(damaged)
    }

    pub(crate) fn remember<R: Record>(&self, record: &R) -> Result<()> {
        let text = serde_json::to_vec(&Versioned { version: VERSION, record })?;
        files::write_durable(&self.record_path::<R>(), text)
    }

    pub(super) fn record_path<R: Record>(&self) -> PathBuf {
        self.project.session_dir(self.id).join(R::FILE)
    }
}

/// The folder where git keeps the `HEAD` and index of the linked worktree at `path`.
pub(crate) fn own_git_dir(path: &Path) -> Option<PathBuf> {
    let link = fs::read_to_string(path.join(".git")).ok()?;
    Some(path.join(link.strip_prefix("gitdir: ")?.trim_end_matches('\n')))
}

pub(super) fn holds(file: &Path, token: &str) -> bool {
    fs::read_to_string(file).is_ok_and(|text| text.trim_end() == token)
}

/// Paths as bytes, since a name need not be UTF-8.
pub(crate) mod any_paths {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(paths.iter().map(|path| path.as_os_str()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
        Ok(Vec::<OsString>::deserialize(from)?.into_iter().map(PathBuf::from).collect())
    }
}

/// One path as bytes.
pub(super) mod any_path {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}
