//! What a gate's table can say, and which keys go together.

use std::collections::BTreeMap;
use std::time::Duration;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::validate::{Fault, require, require_name, require_variables};
use super::{Config, default_timeout};
use crate::text;

/// The scan for conflict markers and private keys that every repository has. A gate of this name
/// can give it `allow` entries.
pub const BUILT_IN_GATE: &str = "built-in";
const LARGEST_MATRIX: usize = 64;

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

    /// A shell command, run in the worktree. Exit 0 passes.
    pub run: Option<String>,
    /// Variables and their values. Each combination must pass.
    pub matrix: BTreeMap<String, Vec<String>>,
    /// Whether to have `worktree.serve` up while it runs.
    pub serve: bool,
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

impl Gate {
    pub fn kind(&self) -> GateKind {
        match (&self.run, &self.reviewer) {
            (Some(_), _) => GateKind::Command,
            (_, Some(_)) => GateKind::Reviewer,
            _ => GateKind::Scan,
        }
    }

    /// What it takes to pass, for the agent.
    pub fn demand(&self) -> String {
        let [run, forbid, message] =
            [&self.run, &self.forbid, &self.message].map(|it| it.as_deref().unwrap_or_default());
        match self.kind() {
            GateKind::Command => format!("`{}`", run.trim()),
            GateKind::Scan => format!("no added line may match `{forbid}`. {message}"),
            GateKind::Reviewer => "an independent review against the task".into(),
        }
    }

    pub fn when(&self) -> When {
        self.when.unwrap_or(if self.kind() == GateKind::Scan { When::Change } else { When::Stop })
    }
}

/// Patterns as in gitignore: one without a slash matches at any depth, a folder stands for all
/// that is in it, and `*` stops at a slash.
pub fn globs(patterns: &[impl AsRef<str>]) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.as_ref().trim_end_matches('/');
        let depth = if pattern.contains('/') { "" } else { "**/" };
        let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
        for below in ["", "/**"] {
            set.add(
                GlobBuilder::new(&format!("{depth}{pattern}{below}"))
                    .literal_separator(true)
                    .build()?,
            );
        }
    }
    set.build()
}

pub(super) fn require_globs(patterns: &[impl AsRef<str>], keys: &[&str]) -> Result<(), Fault> {
    let is_odd = |pattern: &str| pattern.starts_with('!') || pattern.trim().is_empty();
    require(!patterns.iter().any(|pattern| is_odd(pattern.as_ref())), keys, || {
        "a pattern here cannot be empty or start with `!`".into()
    })?;
    let error = globs(patterns).err();
    require(error.is_none(), keys, || error.map(|error| error.to_string()).unwrap_or_default())
}

pub(super) fn validate(config: &Config) -> Result<(), Fault> {
    for (index, gate) in config.gates.iter().enumerate() {
        let position = index.to_string();
        let whole = ["gates", position.as_str()];
        let at = |key| ["gates", position.as_str(), key];
        require(!gate.name.is_empty(), &whole, || "a gate needs a `name`".into())?;
        require_name(&gate.name, &at("name"))?;
        let is_first = config.gates[..index].iter().all(|other| other.name != gate.name);
        require(is_first, &at("name"), || format!("two gates are named `{}`", gate.name))?;
        if gate.name == BUILT_IN_GATE {
            let plain =
                Gate { name: gate.name.clone(), allow: gate.allow.clone(), ..Gate::default() };
            require(*gate == plain, &whole, || "the built-in gate takes only `allow`".into())?;
        } else {
            let kinds = [&gate.run, &gate.forbid, &gate.reviewer].into_iter().flatten().count();
            require(kinds == 1, &whole, || {
                "a gate needs one of `run`, `forbid` and `reviewer`".into()
            })?;
        }
        validate_keys(gate, &position)?;
        validate_values(gate, config, &position)?;
    }
    Ok(())
}

/// A key that its kind of gate ignores would be a check that never happens.
fn validate_keys(gate: &Gate, position: &str) -> Result<(), Fault> {
    let kinds = [
        (
            "run",
            GateKind::Command,
            vec![
                ("matrix", !gate.matrix.is_empty()),
                ("serve", gate.serve),
                ("artifacts", !gate.artifacts.is_empty()),
                ("infra", !gate.infra.is_empty()),
                ("junit", gate.junit.is_some()),
                ("min_tests", gate.min_tests.is_some()),
                ("max_skipped", gate.max_skipped.is_some()),
            ],
        ),
        (
            "forbid",
            GateKind::Scan,
            vec![("message", gate.message.is_some()), ("allow", !gate.allow.is_empty())],
        ),
    ];
    for (main, kind, keys) in kinds {
        for (key, is_set) in keys {
            require(!is_set || gate.kind() == kind, &["gates", position, key], || {
                format!("`{key}` goes with `{main}`")
            })?;
        }
    }
    require(
        gate.locks.is_empty() || gate.kind() != GateKind::Scan,
        &["gates", position, "locks"],
        || "a scan takes no locks".into(),
    )
}

fn validate_values(gate: &Gate, config: &Config, position: &str) -> Result<(), Fault> {
    let at = |key| ["gates", position, key];
    let is_blank = |text: &Option<String>| text.as_ref().is_some_and(|text| text.trim().is_empty());
    require(!is_blank(&gate.run), &at("run"), || "an empty command would always pass".into())?;
    require(!gate.timeout.is_zero(), &at("timeout"), || "the time-out is zero".into())?;
    for lock in &gate.locks {
        require(config.resources.contains_key(lock), &at("locks"), || {
            text::unknown("resource", lock, config.resources.keys().map(String::as_str))
        })?;
    }
    require_globs(&gate.paths, &at("paths"))?;
    require_globs(&gate.artifacts, &at("artifacts"))?;
    require_globs(gate.junit.as_slice(), &at("junit"))?;
    require_globs(&gate.allow.iter().map(|allow| &allow.path).collect::<Vec<_>>(), &at("allow"))?;
    require(gate.allow.iter().all(|allow| !allow.reason.trim().is_empty()), &at("allow"), || {
        "each `allow` entry needs a reason".into()
    })?;
    for (key, patterns) in [("forbid", gate.forbid.as_slice()), ("infra", &gate.infra)] {
        // Syntax only: compiling would cost every command that reads the config.
        let parse = |pattern: &String| regex_syntax::parse(pattern).err();
        let error = patterns.iter().find_map(parse);
        require(error.is_none(), &at(key), || {
            error.map(|error| error.to_string()).unwrap_or_default()
        })?;
    }
    require_variables(gate.matrix.keys(), &at("matrix"))?;
    let runs =
        gate.matrix.values().fold(1, |runs: usize, values| runs.saturating_mul(values.len()));
    require((1..=LARGEST_MATRIX).contains(&runs), &at("matrix"), || {
        format!("a matrix must come to between 1 and {LARGEST_MATRIX} runs")
    })?;
    require(!gate.serve || config.worktree.serve.is_some(), &at("serve"), || {
        "there is no `serve` command under [worktree]".into()
    })?;
    let Some(reviewer) = &gate.reviewer else { return Ok(()) };
    let reviewers = config.agents.iter().filter(|(_, agent)| agent.review.is_some());
    let reviewers: Vec<_> = reviewers.map(|(name, _)| name.as_str()).collect();
    require(reviewers.contains(&reviewer.as_str()), &at("reviewer"), || {
        text::unknown("agent with a `review` command", reviewer, reviewers)
    })
}
