//! Requests of the review screen for more than the diff holds.

use serde::{Deserialize, Serialize};

use super::daemon::Target;
use crate::process::Env;
use crate::session::changes::{Part, Snapshot};
use crate::session::checkpoints::Since;
use crate::session::comment::Version;

/// A file as it is on one side of `snapshot`. It is read from git, never from the worktree.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetFile {
    pub id: u64,
    pub snapshot: Snapshot,
    /// What the old side is, if not the base.
    pub since: Option<Since>,
    pub side: Version,
    pub path: String,
}

/// Takes back the latest drop that the changes still lack.
#[derive(Debug, Serialize, Deserialize)]
pub struct UndoDrop {
    pub target: Target,
    pub env: Env,
}

/// Each file that an undone drop has changed, with the first line that differs.
pub type BroughtBack = Vec<Part>;
