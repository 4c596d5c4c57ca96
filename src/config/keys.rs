//! The `[keys]` tables. The terminal UI judges them, so that a wrong key holds up no session.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use schemars::JsonSchema;
use serde::Deserialize;

use super::source::Source;
use super::{Config, Fault, user_file};

/// By scope, then by action.
pub type KeyTables = BTreeMap<String, BTreeMap<String, Keys>>;

/// A key such as `ctrl-x`, or a list of them.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a key in quotes, or a list of them")]
pub enum Keys {
    One(String),
    Several(Vec<String>),
}

impl Keys {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(key) => std::slice::from_ref(key),
            Self::Several(keys) => keys,
        }
    }
}

/// Passes the user's `[keys]` tables to `judge`, and adds the file and the line to its error.
pub fn user_keys<T>(judge: impl FnOnce(&KeyTables) -> Result<T, Fault>) -> Result<T> {
    let source = Source::read(&user_file()?)?;
    let config: Config = source.table.clone().try_into()?;
    judge(&config.keys).map_err(|Fault { keys, message }| {
        source.error_at(&keys, &message).unwrap_or_else(|| anyhow!(message))
    })
}
