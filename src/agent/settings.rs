//! Merges Claude Code's `--settings` options, since it reads only the last one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::config::Agent;
use crate::files;
use crate::process::Env;

const LARGEST_FILE: u64 = 2 << 20;

/// Fills in `{claude_settings}`. Claude Code's restricted mode reads no settings file by itself, and
/// the user's may hold the provider and the login.
pub fn fill_in_user_settings(words: &mut Vec<String>, profile: &Agent, env: &Env) {
    let Some(at) = words.iter().position(|word| word == "{claude_settings}") else { return };
    let usual = || Some(Path::new(env.get("HOME")?).join(".claude"));
    let folder = env.get("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(usual);
    let file = folder.map(|folder| folder.join("settings.json"));
    // Claude Code fails on a missing file, and a wrapper may run it where this file does not exist.
    let file =
        file.filter(|file| file.is_absolute() && file.is_file() && profile.program.is_none());
    words.splice(at..=at, file.map(|file| format!("--settings={}", file.display())));
}

/// `args` with a single `--settings`, if the first holds our hooks and others would replace it.
/// They are merged into `file`, since a login has no place on a command line.
/// A relative name is looked for in each of `dirs`.
pub fn merge(args: Vec<String>, dirs: &[&Path], file: &Path) -> Result<Vec<String>> {
    let (mut words, mut others, mut sources) = (args.iter(), Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        match word.strip_prefix("--settings=") {
            Some(source) => sources.push(source),
            None if word == "--settings" => sources.push(words.next().map_or("", String::as_str)),
            None => others.push(word.clone()),
        }
    }
    let [ours, users @ ..] = &sources[..] else { return Ok(args) };
    if users.is_empty() || !ours.contains(crate::process::vars::BIN) {
        return Ok(args);
    }
    let mut merged = Value::Null;
    for source in users.iter().chain([ours]) {
        let more = read(source, dirs).context("a `--settings` in the agent's `args` is wrong")?;
        deep_merge(&mut merged, more.into());
    }
    files::write_atomic(file, merged.to_string())?;
    Ok([vec!["--settings".into(), file.to_string_lossy().into()], others].concat())
}

fn read(source: &str, dirs: &[&Path]) -> Result<Map<String, Value>> {
    if source.trim_start().starts_with('{') {
        return Ok(serde_json::from_str(source)?);
    }
    let read_in = |dir: &&Path| files::read_text(&dir.join(source), LARGEST_FILE).transpose();
    let text = dirs.iter().find_map(read_in).with_context(|| format!("there is no {source}"))??;
    serde_json::from_str(&text).with_context(|| format!("{source} is no JSON object"))
}

/// Merges `over` into `under` as Claude Code combines its own files: lists are concatenated.
fn deep_merge(under: &mut Value, over: Value) {
    match (under, over) {
        (Value::Array(under), Value::Array(over)) => under.extend(over),
        (Value::Object(under), Value::Object(over)) => {
            for (key, value) in over {
                deep_merge(under.entry(key).or_insert(Value::Null), value);
            }
        }
        (under, over) => *under = over,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_settings_that_would_replace_the_hooks_are_merged() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("merged");
        let run = |args: &[&str]| {
            merge(args.iter().map(|it| it.to_string()).collect(), &[dir.path()], &file)
        };
        let ours = r#"{"off": false, "hooks": {"Stop": ["$SPINNEY_BIN"]}}"#;
        for alone in [&["--settings", ours, "-a"][..], &["--settings", "a", "--settings", "b"]] {
            assert_eq!(run(alone).unwrap(), alone);
        }
        let all = ["--settings", ours, "--settings=mine", "-a", "--settings", r#"{"n": 2}"#];
        assert!(format!("{:#}", run(&all).unwrap_err()).ends_with("is wrong: there is no mine"));
        let mine = r#"{"n": 1, "off": true, "hooks": {"Stop": ["mine"]}}"#;
        std::fs::write(dir.path().join("mine"), mine).unwrap();
        assert_eq!(run(&all).unwrap(), ["--settings", file.to_str().unwrap(), "-a"]);
        assert_eq!(
            serde_json::from_slice::<Value>(&std::fs::read(&file).unwrap()).unwrap(),
            json!({"n": 2, "off": false, "hooks": {"Stop": ["mine", "$SPINNEY_BIN"]}})
        );
    }
}
