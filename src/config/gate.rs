//! What a gate's table can say, and the kinds of gate.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::default_timeout;

/// The scan for conflict markers and private keys that every repository has. A gate of this name
/// can give it `allow` entries.
pub const BUILT_IN_GATE: &str = "built-in";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    /// Unique among the gates.
    pub name: String,
    /// Patterns as in gitignore. The gate is skipped if none of them changed.
    pub paths: Vec<String>,
    /// As files change, when a turn ends, or as the session lands.
    pub when: Option<When>,
    /// False makes the gate advisory.
    pub required: bool,
    /// Resources to hold while it runs.
    pub locks: Vec<String>,
    /// How long it may run. Waiting for a lock does not count.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,

    /// A shell command, run in a clean checkout. Exit 0 passes.
    pub run: Option<String>,
    /// Variables and their values. Each combination must pass.
    pub matrix: BTreeMap<String, Vec<String>>,
    /// Whether to have `worktree.serve` up while it runs.
    pub serve: bool,
    /// False runs it without the mount namespace that hides other checkouts, as `sudo` needs.
    #[serde(skip_serializing_if = "Clone::clone")]
    #[schemars(!skip_serializing_if)]
    pub isolate: bool,
    /// Patterns for files to keep with the run, such as screenshots.
    pub artifacts: Vec<String>,
    /// Regexes for output that shows a fault of the machine, not of the code.
    pub infra: Vec<String>,
    /// A glob for JUnit XML reports to count tests from.
    pub junit: Option<String>,
    /// Fail if fewer tests passed.
    pub min_tests: Option<u64>,
    /// Fail if more tests were skipped.
    pub max_skipped: Option<u64>,

    /// A regex that no added line may match.
    pub forbid: Option<String>,
    /// What to say about a line that matches `forbid`.
    pub message: Option<String>,
    /// Paths that are exempt from `forbid`.
    pub allow: Vec<Allow>,

    /// An agent with a `review` command, which judges the changes.
    pub reviewer: Option<String>,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            name: String::new(),
            paths: Vec::new(),
            when: None,
            required: true,
            locks: Vec::new(),
            timeout: default_timeout(),
            run: None,
            matrix: BTreeMap::new(),
            serve: false,
            isolate: true,
            artifacts: Vec::new(),
            infra: Vec::new(),
            junit: None,
            min_tests: None,
            max_skipped: None,
            forbid: None,
            message: None,
            allow: Vec::new(),
            reviewer: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    /// A pattern as in gitignore.
    pub path: String,
    /// Why it is exempt.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum When {
    Change,
    Stop,
    Land,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GateKind {
    Command,
    Scan,
    Reviewer,
}

/// The keys that make up one kind of gate. Validation, `trust` and the prompt all read this.
pub(super) struct KindSpec {
    pub kind: GateKind,
    /// The key that makes a gate one of this kind.
    pub key: &'static str,
    pub value: fn(&Gate) -> Option<&str>,
    /// The keys that no other kind takes.
    pub own_keys: &'static [(&'static str, IsSet)],
    /// Describes what it takes to pass, given the gate and the value of `key`.
    requirement: fn(&Gate, &str) -> String,
}

type IsSet = fn(&Gate) -> bool;

pub(super) const KIND_SPECS: &[KindSpec] = &[
    KindSpec {
        kind: GateKind::Command,
        key: "run",
        value: |gate| gate.run.as_deref(),
        own_keys: &[
            ("matrix", |gate| !gate.matrix.is_empty()),
            ("serve", |gate| gate.serve),
            ("isolate", |gate| !gate.isolate),
            ("artifacts", |gate| !gate.artifacts.is_empty()),
            ("infra", |gate| !gate.infra.is_empty()),
            ("junit", |gate| gate.junit.is_some()),
            ("min_tests", |gate| gate.min_tests.is_some()),
            ("max_skipped", |gate| gate.max_skipped.is_some()),
        ],
        requirement: |_, run| format!("`{}`", run.trim()),
    },
    KindSpec {
        kind: GateKind::Scan,
        key: "forbid",
        value: |gate| gate.forbid.as_deref(),
        own_keys: &[
            ("message", |gate| gate.message.is_some()),
            ("allow", |gate| !gate.allow.is_empty()),
        ],
        requirement: |gate, forbid| {
            let message = gate.message.as_deref().unwrap_or_default();
            format!("no added line may match `{forbid}`. {message}")
        },
    },
    KindSpec {
        kind: GateKind::Reviewer,
        key: "reviewer",
        value: |gate| gate.reviewer.as_deref(),
        own_keys: &[],
        requirement: |_, _| "an independent review against the task".into(),
    },
];

impl Gate {
    /// The kinds whose key this gate sets, each with the key's value. A valid gate has one, and the
    /// built-in gate none.
    pub(super) fn kind_specs(&self) -> impl Iterator<Item = (&'static KindSpec, &str)> {
        KIND_SPECS.iter().filter_map(|spec| Some((spec, (spec.value)(self)?)))
    }

    pub fn kind(&self) -> GateKind {
        self.kind_specs().next().map_or(GateKind::Scan, |(spec, _)| spec.kind)
    }

    /// What it takes to pass, for the agent. Empty for the built-in gate.
    pub fn requirement(&self) -> String {
        self.kind_specs().map(|(spec, value)| (spec.requirement)(self, value)).collect()
    }

    /// Whether its command reads the changed files from its arguments.
    pub fn takes_files(&self) -> bool {
        self.run.iter().any(|run| ["$@", "${@", "$*"].iter().any(|sign| run.contains(sign)))
    }

    /// Whether it runs only when a file that it selects has changed. A command that takes files
    /// does even without `paths`: with no arguments it would check nothing and pass.
    pub fn selects_files(&self) -> bool {
        !self.paths.is_empty() || self.takes_files()
    }

    /// Tells whether a change to a path calls for this gate. Without `paths`, any change does.
    pub fn trigger(&self) -> Result<impl Fn(&Path) -> bool, globset::Error> {
        let matches = super::trigger(&self.paths)?;
        Ok(move |path: &Path| self.paths.is_empty() || matches(path))
    }

    pub fn when(&self) -> When {
        self.when.unwrap_or(if self.kind() == GateKind::Scan { When::Change } else { When::Stop })
    }
}
