//! What differs between two config files, with the settings that run something set apart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::gate::{GateKind, KIND_SPECS};

/// The settings of an agent that only say how to read its status. All others affect what is run.
const PASSIVE: [&str; 5] = ["screen", "quiet", "retry_after", "enter_delay", "reports_status"];

/// Lines that start with `+` or `-`, each setting under its full name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    commands: Vec<String>,
    others: Vec<String>,
}

pub struct Section<'a> {
    pub heading: &'static str,
    pub lines: &'a [String],
    pub has_commands: bool,
}

type Settings = BTreeMap<Vec<String>, Value>;

impl Changes {
    pub(super) fn between(old: &Table, new: &Table) -> Self {
        let orders = [gate_order(old, new), gate_order(new, old)];
        let (mut old, mut new) = (settings(old), settings(new));
        for (settings, order) in [&mut old, &mut new].into_iter().zip(orders) {
            settings.insert(vec!["gates".into()], format!("in the order {order}").into());
        }
        let mut paths: Vec<_> = old.keys().chain(new.keys()).collect();
        paths.sort();
        paths.dedup();
        let mut changes = Self::default();
        for path in paths.into_iter().filter(|path| old.get(*path) != new.get(*path)) {
            let keys: Vec<_> = path.iter().map(String::as_str).collect();
            let lines = if runs(&keys) { &mut changes.commands } else { &mut changes.others };
            for (sign, side) in [('-', &old), ('+', &new)] {
                lines.extend(side.get(path).into_iter().flat_map(|it| describe(sign, &keys, it)));
            }
        }
        changes
    }

    pub fn sections(&self) -> Vec<Section<'_>> {
        let heading = match self.commands.is_empty() {
            true => "No command is new or changed",
            false => "Commands that run as you, and their variables",
        };
        let mut sections = vec![Section { heading, lines: &self.commands, has_commands: true }];
        if !self.others.is_empty() {
            sections.push(Section {
                heading: "Other settings",
                lines: &self.others,
                has_commands: false,
            });
        }
        sections
    }
}

/// Whether the setting is a command, chooses one, or is handed to one.
fn runs(keys: &[&str]) -> bool {
    match keys {
        ["agents", _, key, ..] => !PASSIVE.contains(key),
        ["agent"]
        | ["env", _]
        | ["resources", _, "env", _]
        | ["worktree", "setup" | "on_create" | "on_remove"]
        | ["worktree", "serve", ..]
        | ["gates", _, "matrix", ..]
        | ["landing", "on_land"]
        | ["issues", "command"] => true,
        ["gates", _, key] => {
            KIND_SPECS.iter().any(|spec| spec.key == *key && spec.kind != GateKind::Scan)
        }
        _ => false,
    }
}

fn describe(sign: char, keys: &[&str], value: &Value) -> Vec<String> {
    let name: Vec<_> = keys.iter().map(|key| toml_edit::Key::new(*key).to_string()).collect();
    let value = match value {
        // A string is shown as the shell gets it, without TOML's escapes.
        Value::String(text) if !text.is_empty() => text.clone(),
        other => other.to_string(),
    };
    let text = format!("{}: {value}", name.join("."));
    // Every line has its sign, so that no value can pass for a heading or another setting.
    let indent = |at| if at == 0 { "" } else { "  | " };
    text.split('\n').enumerate().map(|(at, line)| format!("{sign} {}{line}", indent(at))).collect()
}

fn gates(table: &Table) -> impl Iterator<Item = (&str, &Value)> {
    let gates = table.get("gates").and_then(Value::as_array).into_iter().flatten();
    gates.map(|gate| (gate.get("name").and_then(Value::as_str).unwrap_or_default(), gate))
}

/// The order of the gates in `table`, counting only those that `other` has too.
fn gate_order(table: &Table, other: &Table) -> String {
    let shared = gates(table).filter(|(name, _)| gates(other).any(|it| it.0 == *name));
    shared.map(|(name, _)| name).collect::<Vec<_>>().join(", ")
}

/// Flattens the settings. Gates are keyed by name, so that adding one shows no change in the
/// others.
fn settings(table: &Table) -> Settings {
    let mut settings = Settings::new();
    for (key, value) in table.iter().filter(|(key, _)| *key != "gates") {
        flatten(vec![key.clone()], value, &mut settings);
    }
    for (name, gate) in gates(table) {
        let path = vec!["gates".to_owned(), name.to_owned()];
        flatten(path.clone(), gate, &mut settings);
        settings.remove(&[path, vec!["name".into()]].concat());
    }
    // An empty list still replaces the user's own gates.
    if table.contains_key("gates") && gates(table).next().is_none() {
        settings.insert(vec!["gates".into(), "all".into()], "none".into());
    }
    settings
}

fn flatten(path: Vec<String>, value: &Value, settings: &mut Settings) {
    // As one value, the servers' commands would be shown with TOML's escapes.
    if let Some(servers) = value.as_array().filter(|_| path == ["worktree", "serve"]) {
        let numbered = servers.iter().enumerate().map(|(at, it)| (at.to_string(), it.clone()));
        return flatten(path, &Value::Table(numbered.collect()), settings);
    }
    match value.as_table().filter(|table| !table.is_empty()) {
        Some(table) => {
            for (key, value) in table {
                flatten([&path[..], std::slice::from_ref(key)].concat(), value, settings);
            }
        }
        None => drop(settings.insert(path, value.clone())),
    }
}
