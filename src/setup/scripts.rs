//! Named scripts, as in `package.json` or a Makefile, and which of them can be a gate.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::draft::Part;
use crate::shell::{self, file_name};

/// Programs whose arguments may name other scripts.
const RUNNERS: &str =
    "npm pnpm yarn bun composer make run-s run-p npm-run-all npm-run-all2 concurrently";
/// Known linters and formatters. Any program with `lint` in its name counts too.
const LINTERS: &str = "biome black cargo-clippy clang-format clang-tidy clippy cppcheck flake8 flow \
    fmt gofmt mypy phpcs phpstan prettier psalm pyright rubocop ruff shellcheck standard standardrb \
    staticcheck tsc vet vue-tsc xo";
const WATCHES: &str = "waits for changes or input";
const REWRITES: &str = "rewrites files";

/// A kind of command that cannot be a gate, recognised by its words.
struct Rule {
    /// The command has a word from each of these lists.
    with: &'static [&'static str],
    /// The command has none of these words.
    without: &'static str,
    fault: &'static str,
}

#[rustfmt::skip]
const RULES: &[Rule] = &[
    Rule { with: &["--watch --watchAll --watch=true --watchAll=true --ui --looponfail"], without: "", fault: WATCHES },
    Rule { with: &["nodemon watch watchexec chokidar onchange entr ptw phpunit-watcher"], without: "", fault: WATCHES },
    Rule { with: &["tsc vue-tsc mocha vitest ava", "-w"], without: "", fault: WATCHES },
    Rule { with: &["vitest", "dev"], without: "", fault: WATCHES },
    Rule { with: &["cypress", "open"], without: "", fault: WATCHES },
    Rule { with: &["karma", "start"], without: "--single-run", fault: WATCHES },
    Rule { with: &["ng", "test"], without: "--watch=false --no-watch", fault: WATCHES },
    Rule { with: &["--fix --fix=true --write --apply --apply-unsafe --in-place --autocorrect --autocorrect-all"], without: "", fault: REWRITES },
    Rule { with: &["--updateSnapshot --update-snapshots --test-update-snapshots --snapshot-update"], without: "", fault: REWRITES },
    Rule { with: &["jest vitest ava", "-u --update"], without: "", fault: REWRITES },
    Rule { with: &["prettier gofmt goimports gofumpt shfmt", "-w"], without: "", fault: REWRITES },
    Rule { with: &["rubocop", "-a -A"], without: "", fault: REWRITES },
    Rule { with: &["clang-format sed", "-i"], without: "", fault: REWRITES },
    Rule { with: &["black isort oxfmt rustfmt"], without: "--check --check-only --diff", fault: REWRITES },
    Rule { with: &["cargo go deno dprint ruff", "fmt format fix tidy generate"], without: "--check --diff -diff", fault: REWRITES },
    Rule { with: &["pint php-cs-fixer rector"], without: "--test --dry-run check", fault: REWRITES },
    Rule { with: &["phpcbf lint-staged pre-commit"], without: "", fault: REWRITES },
    Rule { with: &["vue-cli-service", "lint"], without: "--no-fix", fault: REWRITES },
    Rule { with: &["docker docker-compose podman sail", "exec test"], without: "", fault: "would test the main checkout, in its container" },
];

/// Each script's lines of shell.
#[derive(Default)]
pub struct Scripts(pub BTreeMap<String, Vec<String>>);

impl Scripts {
    /// The `scripts` of a `package.json` or `composer.json`.
    pub fn of(manifest: &Value) -> Self {
        let lines = |script: &Value| {
            let lines = script.as_array().map_or(std::slice::from_ref(script), Vec::as_slice);
            lines.iter().filter_map(Value::as_str).map(String::from).collect()
        };
        let scripts = manifest["scripts"].as_object().into_iter().flatten();
        Self(scripts.map(|(name, script)| (name.clone(), lines(script))).collect())
    }

    /// The words of each command that the script runs, also through other scripts.
    pub fn commands(&self, name: &str) -> Vec<Vec<String>> {
        let (mut due, mut seen, mut commands) =
            (vec![name.to_owned()], BTreeSet::new(), Vec::new());
        let mut named = BTreeSet::new();
        while let Some(name) = due.pop() {
            let Some(lines) = self.0.get(&name).filter(|_| seen.insert(name.clone())) else {
                continue;
            };
            due.extend([format!("pre{name}"), format!("post{name}")]);
            for call in lines.iter().flat_map(|line| shell::calls(line)) {
                let is_run = call.words.iter().any(|word| is_among(word, RUNNERS));
                let words = call.words.iter().flat_map(|word| word.split_whitespace());
                for word in words.filter(|word| is_run || word.starts_with('@')) {
                    let word = word.split_inclusive('*').next().unwrap_or(word);
                    if named.insert(word.to_owned()) {
                        due.extend(self.named_by(word));
                    }
                }
                commands.push(call.words);
            }
        }
        commands
    }

    /// The scripts that `word` refers to. It may have the form `lint`, `@lint`, `npm:lint` or
    /// `lint:*`.
    fn named_by(&self, word: &str) -> Vec<String> {
        let word = word.trim_start_matches('@');
        let word = word.strip_prefix("npm:").or(word.strip_prefix("pnpm:")).unwrap_or(word);
        let Some((start, _)) = word.split_once('*') else { return vec![word.to_owned()] };
        let later = self.0.range(start.to_owned()..).map(|(name, _)| name);
        later.take_while(|name| !start.is_empty() && name.starts_with(start)).cloned().collect()
    }

    pub fn uses(&self, name: &str, programs: &str) -> bool {
        self.commands(name).iter().any(|words| has_any(words, programs))
    }

    /// The first of `names` that exists and can be a gate. If none can, `part` notes why.
    pub fn pick(&self, names: &[&'static str], part: &mut Part) -> Option<&'static str> {
        let present = names.iter().copied().filter(|name| self.0.contains_key(*name));
        let judged: Vec<_> = present.map(|name| (name, self.fault(name))).collect();
        if let Some((name, _)) = judged.iter().find(|(_, fault)| fault.is_none()) {
            return Some(*name);
        }
        let (name, fault) = judged.first()?;
        part.notes.push(format!("The {} script `{name}` is no gate: it {}.", part.tool, (*fault)?));
        None
    }

    fn fault(&self, name: &str) -> Option<&'static str> {
        let commands = self.commands(name);
        let is_idle = |words: &Vec<String>| {
            words.first().is_none_or(|it| is_among(it, "echo exit true false :"))
        };
        if commands.iter().all(is_idle) {
            return Some("is only a placeholder");
        }
        let breaks = |rule: &&Rule| {
            commands.iter().filter(|words| !is_idle(words)).any(|words| {
                rule.with.iter().all(|any| has_any(words, any)) && !has_any(words, rule.without)
            })
        };
        RULES.iter().find(breaks).map(|rule| rule.fault)
    }
}

/// The word of a command that names a linter, a formatter or a type checker.
pub fn linter(words: &[String]) -> Option<&str> {
    let mut names = words.iter().filter(|word| !word.starts_with('-')).map(|word| file_name(word));
    names.find(|name| name.contains("lint") && !name.contains('.') || is_among(name, LINTERS))
}

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == file_name(word))
}

pub fn has_any(words: &[String], list: &str) -> bool {
    // `concurrently` and its like take a whole command as one word.
    words.iter().flat_map(|word| word.split_whitespace()).any(|word| is_among(word, list))
}
