//! The JSON Schema, the example config and the code say the same.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::Repo;

const SCHEMA_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/spinney.schema.json");

fn schema() -> Value {
    serde_json::from_str(&Repo::new().ok(&["schema"])).unwrap()
}

/// With the settings that are commented out.
fn example() -> Value {
    let commented = regex::Regex::new(r#"(?m)^# ([\w."-]+ = |\[[\w.]+\])"#).unwrap();
    let text = commented.replace_all(include_str!("../../../config.example.toml"), "$1");
    serde_json::to_value(text.parse::<toml::Table>().unwrap()).unwrap()
}

/// Each setting as the JSON pointer to its schema.
fn settings(schema: &Value) -> BTreeSet<String> {
    let names = schema["definitions"].as_object().unwrap().keys();
    let tables = names.map(|name| format!("/definitions/{name}")).chain([String::new()]);
    let of_table = |table: String| -> Vec<_> {
        let keys = schema.pointer(&table).unwrap()["properties"].as_object().into_iter().flatten();
        keys.map(|(key, _)| format!("{table}/properties/{key}")).collect()
    };
    tables.flat_map(of_table).collect()
}

/// Checks the keys in `value` against the schema at `at`, and notes the settings that it has.
fn visit(root: &Value, at: &str, value: &Value, seen: &mut BTreeSet<String>) {
    let schema = root.pointer(at).unwrap_or_else(|| panic!("the schema has no {at}"));
    seen.insert(at.to_owned());
    if let Some(target) = schema["$ref"].as_str() {
        return visit(root, &target[1..], value, seen);
    }
    if schema["allOf"].is_array() {
        return visit(root, &format!("{at}/allOf/0"), value, seen);
    }
    if let Some(choices) = schema["anyOf"].as_array().filter(|_| value.is_array()) {
        let fits = |choice: &Value| choice["$ref"].is_string() || choice["type"] == "array";
        let choice = choices.iter().position(fits).unwrap_or_else(|| panic!("{at} takes no list"));
        return visit(root, &format!("{at}/anyOf/{choice}"), value, seen);
    }
    for (key, inner) in value.as_object().into_iter().flatten() {
        let is_map = schema["additionalProperties"].is_object();
        let below =
            if is_map { "additionalProperties".into() } else { format!("properties/{key}") };
        visit(root, &format!("{at}/{below}"), inner, seen);
    }
    for item in value.as_array().into_iter().flatten().filter(|item| item.is_object()) {
        visit(root, &format!("{at}/items"), item, seen);
    }
}

#[test]
fn the_committed_schema_is_what_the_command_prints() {
    let committed: Value =
        serde_json::from_str(&std::fs::read_to_string(SCHEMA_FILE).unwrap()).unwrap();
    assert!(committed == schema(), "run `cargo run -- schema > spinney.schema.json`");
}

#[test]
fn the_example_has_every_setting_of_the_schema_and_no_other() {
    let (schema, mut seen) = (schema(), BTreeSet::new());
    visit(&schema, "", &example(), &mut seen);
    let missing: Vec<_> = settings(&schema).difference(&seen).cloned().collect();
    assert!(missing.is_empty(), "config.example.toml lacks {missing:?}");
}

#[test]
fn every_setting_is_described_and_defaults_are_as_one_writes_them() {
    let schema = schema();
    for setting in settings(&schema) {
        assert!(schema.pointer(&setting).unwrap()["description"].is_string(), "{setting}");
    }
    assert_eq!(schema["properties"]["turn_timeout"]["default"], "2h");
    assert_eq!(schema["additionalProperties"], false);
    assert!(!schema.to_string().contains("null"));
}
