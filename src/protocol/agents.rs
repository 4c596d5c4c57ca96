//! Requests about which agent a session has, and what that is given.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::daemon::Target;
use crate::process::Env;

/// Asks for the agents that are installed on the `PATH` of `env`, with the default first.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetAgents {
    pub env: Env,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstalledAgent {
    pub name: String,
    /// Its profile says how to choose a model.
    pub takes_model: bool,
}

/// Asks whether each of these paths is a file.
#[derive(Debug, Serialize, Deserialize)]
pub struct AreFiles(pub Vec<PathBuf>);

/// Stops a session's agent and has another go on. Answered when that one has started.
#[derive(Debug, Serialize, Deserialize)]
pub struct HandOff {
    pub target: Target,
    pub agent: String,
    pub model: Option<String>,
    pub message: Option<String>,
    pub env: Env,
}
