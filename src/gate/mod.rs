//! Runs gates on a tree and says how they went. Each kind has a module of its own.

mod artifacts;
mod assertions;
mod base;
mod check;
mod command;
pub mod counts;
mod flags;
mod inputs;
mod inspect;
pub mod mutation;
pub mod proof;
mod reverts;
mod reviewer;
mod scan;
mod watch;

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::{self, BUILT_IN_GATE, Config, Gate, GateKind};
use crate::process::Cancel;
use crate::script::isolation::View;
use crate::session::changes::Snapshot;
use crate::session::event::{GateRule, GateRun, Progress, Verdict};
use crate::worktree::Worktree;
use crate::{agent, files, text};

pub use base::BaseResult;
pub use check::{Check, SetupFailure};
pub use inspect::inspect;
pub use reviewer::{Question, last_object, listed_in, read_verdict, strict_object};
pub use scan::{files_in_conflict, require_clean_steps};

/// The gates of `config` as the state machine knows them.
pub fn rules(config: &Config) -> Vec<GateRule> {
    let rule = |gate: &Gate| GateRule {
        name: gate.name.clone(),
        definition: text::fingerprint(definition(gate, config)),
        command: gate.run.clone(),
        required: gate.required,
        when: gate.when(),
        kind: gate.kind(),
        reads_changes: gate.kind() != GateKind::Command || gate.selects_files(),
        is_built_in: gate.name == BUILT_IN_GATE,
    };
    config.gates.iter().map(rule).collect()
}

/// Everything in the config that can change the gate's result.
fn definition(gate: &Gate, config: &Config) -> String {
    let review =
        gate.reviewer.as_ref().and_then(|name| agent::review_command(config.agents.get(name)?));
    let config::Worktree { serve, setup, on_create, clone, cache, .. } = &config.worktree;
    let serve = serve.as_ref().filter(|_| gate.serve);
    let checkout =
        (gate.kind() == GateKind::Command).then_some((serve, setup, on_create, clone, cache));
    serde_json::json!([gate, config.env, review, checkout]).to_string()
}

/// A hash of everything in the config that can change an inspection's flags.
pub fn inspection_rules(config: &Config) -> String {
    text::fingerprint(serde_json::json!([config.landing.protected, config.gates]).to_string())
}

/// One run of a command or a reviewer.
pub struct Run<'a> {
    pub gate: &'a Gate,
    pub worktree: &'a Worktree,
    pub snapshot: &'a Snapshot,
    pub config: &'a Config,
    pub view: Option<&'a View>,
    /// Where the run keeps its evidence.
    pub dir: &'a Path,
    pub cancel: &'a Cancel,
    pub report: &'a (dyn Fn(Progress) + Sync),
}

/// Each of these methods returns `None` if the run was cancelled.
impl Run<'_> {
    pub fn review(&self) -> Result<Option<GateRun>> {
        if check::matching_paths(self.gate, self.worktree, self.snapshot)?.is_none() {
            return Ok(Some(GateRun::of(Verdict::Skipped)));
        }
        files::create_private_dir(self.dir)?;
        reviewer::run(self)
    }

    fn command(&self, paths: &[PathBuf]) -> Result<Option<GateRun>> {
        files::create_private_dir(self.dir)?;
        command::run(self, paths)
    }
}
