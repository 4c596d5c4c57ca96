//! Which keys of a gate go together, and what their values may be.

use regex_syntax::hir::{Hir, HirKind, Look};

use super::{Fault, require, require_globs, require_name, require_variables};
use crate::config::gate::KIND_SPECS;
use crate::config::{BUILT_IN_GATE, Config, Gate, GateKind};
use crate::text;

const LARGEST_MATRIX: usize = 64;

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
            require(gate.kind_specs().count() == 1, &whole, || {
                let mut keys: Vec<_> =
                    KIND_SPECS.iter().map(|spec| format!("`{}`", spec.key)).collect();
                let last = keys.pop().unwrap_or_default();
                format!("a gate needs one of {} and {last}", keys.join(", "))
            })?;
        }
        validate_keys(gate, &position)?;
        validate_values(gate, config, &position)?;
    }
    Ok(())
}

/// Refuses a key that belongs to another kind of gate, since it would silently have no effect.
fn validate_keys(gate: &Gate, position: &str) -> Result<(), Fault> {
    for spec in KIND_SPECS.iter().filter(|spec| spec.kind != gate.kind()) {
        for (key, is_set) in spec.own_keys {
            require(!is_set(gate), &["gates", position, key], || {
                format!("`{key}` goes with `{}`", spec.key)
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
    let texts =
        [("run", gate.run.as_slice()), ("forbid", gate.forbid.as_slice()), ("infra", &gate.infra)];
    for (key, texts) in texts {
        require(!texts.iter().any(|text| text.contains('\u{8}')), &at(key), || {
            r"in double quotes, TOML reads `\b` as a backspace; use single quotes".into()
        })?;
    }
    let forbid = gate.forbid.as_deref().and_then(|pattern| regex_syntax::parse(pattern).ok());
    if let Some(why) = forbid.as_ref().and_then(why_no_line_matches) {
        require(false, &at("forbid"), || why.into())?;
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

/// Why a part of a scan's pattern can never match within a line, if so. Such a scan would miss what
/// it is meant to find.
fn why_no_line_matches(pattern: &Hir) -> Option<&'static str> {
    let is_end = |part: &Hir| matches!(part.kind(), HirKind::Look(Look::End | Look::EndLF));
    let takes_text = |part: &Hir| part.properties().minimum_len() != Some(0);
    match pattern.kind() {
        HirKind::Literal(text) if text.0.contains(&b'\n') => {
            Some("a scan reads one line at a time, so the line break in this never matches")
        }
        HirKind::Concat(parts) if parts.iter().skip_while(|it| !is_end(it)).any(takes_text) => {
            Some(r"no text can follow `$`, the end of the line; a dollar sign is `\$`")
        }
        // As in `(^|\n)` and `\n?`, a line break may be only one of the ways to match.
        HirKind::Repetition(it) if it.min == 0 => None,
        HirKind::Alternation(ways) if !ways.iter().all(takes_text) => None,
        kind => kind.subs().iter().find_map(why_no_line_matches),
    }
}
