//! The shell commands that an agent's hook refuses. It approves none: that is up to the user's rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;

use crate::lock::shim;
use crate::process::vars;
use crate::shell::{self, Call};

/// Gives the reason, for the model, why a script with these calls must not run.
type Rule = fn(script: &str, calls: &[Call]) -> Result<Option<String>>;

const RULES: &[Rule] = &[misses_a_lock];

pub fn reason(script: &str) -> Result<Option<String>> {
    let calls = shell::calls(script);
    RULES.iter().find_map(|rule| rule(script, &calls).transpose()).transpose()
}

fn misses_a_lock(script: &str, calls: &[Call]) -> Result<Option<String>> {
    let Some(dir) = std::env::var_os(vars::SHIMS).map(PathBuf::from) else { return Ok(None) };
    let rules = shim::Table::read(&dir)?.rules;
    let mut missing: BTreeMap<usize, BTreeSet<String>> = BTreeMap::new();
    for call in calls.iter().filter(|call| !shim::sees(&dir, call)) {
        for resource in rules.lacked_by(call) {
            missing.entry(call.at).or_default().insert(resource);
        }
    }
    if missing.is_empty() {
        return Ok(None);
    }
    let mut line = script.to_owned();
    for (at, resources) in missing.into_iter().rev() {
        let names: Result<Vec<_>, _> =
            resources.iter().map(|name| shlex::try_quote(name)).collect();
        line.insert_str(at, &format!("spinney lock {} -- ", names?.join(",")));
    }
    Ok(Some(format!(
        "Nothing was run: this command uses a resource that other sessions share. \
         Run this instead, which waits for its turn:\n{line}"
    )))
}
