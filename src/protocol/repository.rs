//! Requests about the repository as a whole: its set-up, branches, databases and locks.

use serde::{Deserialize, Serialize};

use crate::lock::status::LockUser;
use crate::process::Env;
use crate::setup::MissingSetup;

#[derive(Debug, Serialize, Deserialize)]
pub struct GetSetupStatus {
    pub env: Env,
}

/// What the user has to do before a repository's first session.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SetupStatus {
    pub needs_config: bool,
    /// Why no base branch was found, and what to do about it.
    pub base_problem: Option<String>,
    /// Why no agent was found, and what to do about it.
    pub agent_problem: Option<String>,
}

impl From<MissingSetup> for SetupStatus {
    fn from(MissingSetup { config, base, agent, .. }: MissingSetup) -> Self {
        Self { needs_config: config, base_problem: base, agent_problem: agent }
    }
}

/// Writes a first `spinney.toml`. Answered with notes on what is left for the user to do.
#[derive(Debug, Serialize, Deserialize)]
pub struct InitConfig {
    pub env: Env,
}

/// Asks for the theme that the repository's trusted config sets in place of the user's own.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetTheme;

#[derive(Debug, Serialize, Deserialize)]
pub struct GetBranches;

/// Asks whether new sessions wait for the user to decide about a database in `.env`.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetUndecidedDatabases {
    pub env: Env,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UndecidedDatabases {
    pub addresses: String,
    /// The risk and the user's choices.
    pub explanation: String,
}

/// Lets agents and gates use the undecided databases, if they are still those at `addresses`.
#[derive(Debug, Serialize, Deserialize)]
pub struct ShareDatabases {
    pub addresses: String,
    pub env: Env,
}

/// Ends a command that holds a lock. Answered when its locks are free.
#[derive(Debug, Serialize, Deserialize)]
pub struct EndLockHolder(pub LockUser);

/// Moves these commands to the front of every lock queue that they wait in.
#[derive(Debug, Serialize, Deserialize)]
pub struct PutWaitersFirst(pub Vec<LockUser>);
