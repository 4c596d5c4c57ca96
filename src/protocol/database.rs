//! The request that makes a session's database anew.

use serde::{Deserialize, Serialize};

use super::daemon::Target;
use crate::process::Env;
use crate::session::SessionName;

/// Runs `on_remove` and then `on_create` in the session's worktree.
#[derive(Debug, Serialize, Deserialize)]
pub struct ResetDatabase {
    pub target: Target,
    /// For servers that have to be started again. The two commands get the session's own.
    pub env: Env,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DatabaseReset {
    pub session: SessionName,
    pub notes: Vec<String>,
}
