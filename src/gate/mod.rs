//! Runs gates on a worktree and says how they went. Each kind has a module of its own.

mod artifacts;
mod base;
mod command;
pub mod counts;
pub mod excerpt;
mod flags;
mod inputs;
mod inspect;
mod reviewer;
mod scan;
mod watch;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::config::{self, BUILT_IN_GATE, Config, Gate, GateKind};
use crate::process::Cancel;
use crate::session::changes::Snapshot;
use crate::session::event::{GateRule, GateRun, Progress, Verdict};
use crate::worktree::Worktree;
use crate::{agent, files, text};

pub use base::BaseAnswer;
pub use flags::files_named_by;
pub use inspect::inspect;
pub use reviewer::{Question, last_object, listed_in, read_verdict, strict_object};
pub use scan::{files_with_markers, require_clean_steps};

/// The gates of `config` as the state machine knows them.
pub fn rules(config: &Config) -> Vec<GateRule> {
    let rule = |gate: &Gate| {
        let review =
            gate.reviewer.as_ref().and_then(|name| agent::review_command(config.agents.get(name)?));
        let serve = config.worktree.serve.as_ref().filter(|_| gate.serve);
        GateRule {
            name: gate.name.clone(),
            definition: text::fingerprint(
                serde_json::json!([gate, config.env, review, serve]).to_string(),
            ),
            command: gate.run.clone(),
            required: gate.required,
            when: gate.when(),
            kind: gate.kind(),
            reads_changes: gate.kind() != GateKind::Command || !gate.paths.is_empty(),
            is_built_in: gate.name == BUILT_IN_GATE,
        }
    };
    config.gates.iter().map(rule).collect()
}

/// Stands for everything in the config that can change an inspection's flags.
pub fn inspection_rules(config: &Config) -> String {
    text::fingerprint(serde_json::json!([config.landing.protected, config.gates]).to_string())
}

/// One run of a command or a reviewer.
pub struct Run<'a> {
    pub gate: &'a Gate,
    pub worktree: &'a Worktree,
    pub snapshot: &'a Snapshot,
    pub config: &'a Config,
    /// Where the run keeps its evidence.
    pub dir: &'a Path,
    pub cancel: &'a Cancel,
    pub report: &'a (dyn Fn(Progress) + Sync),
}

impl Run<'_> {
    /// `None` if it was cancelled.
    pub fn run(&self) -> Result<Option<GateRun>> {
        let paths = self.matching_paths()?;
        if paths.is_empty() && !self.gate.paths.is_empty() {
            return Ok(Some(GateRun::of(Verdict::Skipped)));
        }
        self.run_on(&paths)
    }

    /// Runs as if `paths` were the changed files that the gate's `paths` match.
    pub fn run_on(&self, paths: &[PathBuf]) -> Result<Option<GateRun>> {
        files::create_private_dir(self.dir)?;
        match self.gate.kind() {
            GateKind::Command => command::run(self, paths),
            GateKind::Reviewer => reviewer::run(self),
            GateKind::Scan => bail!("a scan is part of an inspection"),
        }
    }

    /// The changed paths that the gate's `paths` name, deleted ones included.
    fn matching_paths(&self) -> Result<Vec<PathBuf>> {
        if self.gate.paths.is_empty() {
            return Ok(Vec::new());
        }
        let is_wanted = config::trigger(&self.gate.paths)?;
        let changed = self.worktree.changed_paths(&self.snapshot.base_tree, &self.snapshot.tree)?;
        Ok(changed.into_iter().filter(|path| is_wanted(path)).collect())
    }
}
