//! What spinney remembers about a worktree, in the session's folder: that it made it, and what
//! it put there.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Worktree;
use crate::files;
use crate::git::CommitId;
use crate::project::Record;
use crate::project::SessionDir;

/// In git's own folder for the worktree, so that it ends with the worktree. Holds a claim's token.
pub(super) const MARKER: &str = "spinney-owner";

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
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::claim;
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
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::provided;
}

/// Whether this session made the worktree, and nothing else has taken its place since.
pub fn is_ours(worktree: &Worktree) -> bool {
    let Ok(Some(claim)) = worktree.dir().read::<Claim>() else { return false };
    let is_gone = matches!(files::unless_missing(worktree.path.symlink_metadata()), Ok(None));
    is_gone || own_git_dir(&worktree.path).is_some_and(|dir| holds(&dir.join(MARKER), &claim.token))
}

/// Whether this session made the branch, as opposed to taking an existing one.
pub fn made_branch(worktree: &Worktree) -> bool {
    let claim = worktree.dir().read::<Claim>().ok().flatten();
    claim.is_some_and(|claim| claim.made_branch && claim.branch == worktree.branch)
}

/// Records paths before they are placed, so that no crash makes them part of the changes.
pub(crate) fn provide(worktree: &Worktree, more: &Provided) -> Result<Provided> {
    let before = worktree.provided()?;
    let mut all = before.clone();
    for (paths, more) in [(&mut all.cloned, &more.cloned), (&mut all.linked, &more.linked)] {
        paths.extend_from_slice(more);
        paths.sort();
        paths.dedup();
    }
    if all != before {
        worktree.dir().write(&all)?;
    }
    Ok(all)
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
