//! Links to this binary that stand in for the programs in `commands`, and lock the uses that match.
//!
//! Beside the links lies a small table, so that a shim needs neither the config nor the daemon.

mod dispatch;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::files;
use crate::process::Env;
use crate::project::Project;
use crate::shell::{Call, Pattern, alias};

pub use dispatch::Shim;

/// The table's name. It also marks a folder as one of shims.
const TABLE: &str = ".shims";

pub fn dir(project: &Project) -> PathBuf {
    project.state.join("bin")
}

/// Which commands need which resources.
#[derive(Serialize, Deserialize)]
pub struct Rules(Vec<(String, Pattern)>);

impl Rules {
    pub fn of(config: &Config) -> Self {
        let rules = config.resources.iter().flat_map(|(name, resource)| {
            let patterns = resource.commands.iter().filter_map(|text| Pattern::parse(text).ok());
            patterns.map(|pattern| (name.clone(), pattern))
        });
        Self(rules.collect())
    }

    pub fn needed_by(&self, command: &[String]) -> BTreeSet<String> {
        let spellings = alias::spellings(command);
        let matching =
            self.0.iter().filter(|(_, pattern)| spellings.iter().any(|words| pattern.fits(words)));
        matching.map(|(resource, _)| resource.clone()).collect()
    }

    /// The resources that `call` needs and that no enclosing `spinney lock` takes.
    pub fn missing_locks(&self, call: &Call) -> BTreeSet<String> {
        let mut needed = self.needed_by(&call.words);
        needed.retain(|resource| !call.locks.contains(resource));
        needed
    }
}

#[derive(Serialize, Deserialize)]
pub struct Table {
    pub project: Project,
    pub rules: Rules,
}

impl Table {
    pub fn read(dir: &Path) -> Result<Self> {
        let path = dir.join(TABLE);
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}

/// Whether the shell would start `call` through a shim in `dir`.
pub fn sees(dir: &Path, call: &Call) -> bool {
    let is_shim = |program: &String| !program.contains('/') && dir.join(program).is_symlink();
    !call.has_other_path && call.words.first().is_some_and(is_shim)
}

/// Brings the table and the links up to date for a user with the environment `env`.
///
/// Links are never removed: a running shell remembers where it found a program.
pub fn install(project: &Project, config: &Config, env: &Env) -> Result<()> {
    let (dir, table) = (dir(project), Table { project: project.clone(), rules: Rules::of(config) });
    let content = serde_json::to_vec(&table)?;
    if std::fs::read(dir.join(TABLE)).ok().as_ref() != Some(&content) {
        files::write_atomic(&dir.join(TABLE), content)?;
    }
    let patterns = || table.rules.0.iter().map(|(_, pattern)| pattern);
    let named: BTreeSet<_> = patterns().filter_map(Pattern::named_program).collect();
    let related = patterns().flat_map(|pattern| alias::launchers(pattern.program()));
    // `guard` needs the shim for git.
    for program in related.chain(named.iter().copied()).chain(["git"]).collect::<BTreeSet<_>>() {
        let link = dir.join(program);
        // A script that asks whether `uv` is installed must get the true answer.
        let is_wanted =
            || named.contains(program) || env.find_program(program, &project.main).is_some();
        if !link.is_symlink() && is_wanted() {
            match std::os::unix::fs::symlink("spinney", &link) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made.with_context(|| format!("cannot write {}", link.display()))?,
            }
        }
    }
    Ok(())
}
