//! Codex's `-c` options that depend on the user's own settings. A list given that way replaces the
//! user's, and the user's `shell_environment_policy` may drop the variables that a session needs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use toml::{Table, Value};

use crate::files;
use crate::process::{Env, vars};

const PLACEHOLDER: &str = "{codex_settings}";
const ROOTS: &str = "sandbox_workspace_write.writable_roots";
const POLICY: &str = "shell_environment_policy";
/// What a policy's list of names to include must also let through.
const NEEDED: [&str; 5] =
    ["SPINNEY_*", "PATH", "GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_0", "GIT_CONFIG_VALUE_0"];
const LARGEST_FILE: u64 = 2 << 20;

/// Fills in `{codex_settings}`. `env` must be complete, and `dir` is the session's own folder.
pub fn fill_in_settings(args: &mut Vec<String>, env: &Env, main: &Path, dir: &Path) -> Result<()> {
    let Some(at) = args.iter().position(|word| word == PLACEHOLDER) else { return Ok(()) };
    let layers = Layers::read(&args[..at], env, main);
    let mut settings = vec![(ROOTS.to_owned(), layers.writable_roots().into())];
    if layers.last(POLICY).is_some() {
        let variables = session_variables(&layers, env, &dir.join("agent/gitconfig"))?;
        let set = variables.into_iter().map(|(name, it)| (format!("set.{name}"), it.into()));
        settings
            .extend(set.chain(layers.includes()).map(|(key, it)| (format!("{POLICY}.{key}"), it)));
    }
    let option = |(key, value): (String, Value)| ["-c".to_owned(), format!("{key}={value}")];
    args.splice(at..=at, settings.into_iter().flat_map(option));
    Ok(())
}

/// The user's Codex settings, lowest precedence first. A file that cannot be read is left for Codex
/// to report.
struct Layers {
    /// Each config file with its folder, where its relative paths start.
    files: Vec<(PathBuf, Value)>,
    options: Vec<Value>,
}

impl Layers {
    fn read(args: &[String], env: &Env, main: &Path) -> Self {
        let usual = || Some(Path::new(env.get("HOME")?).join(".codex"));
        let home = env.get("CODEX_HOME").map(PathBuf::from).or_else(usual);
        let profile =
            values_of(args, "-p", "--profile").last().map(|it| format!("{it}.config.toml"));
        let own = ["config.toml".into()].into_iter().chain(profile);
        let own = own.filter_map(|name| Some(home.as_ref()?.join(name)));
        let paths = [PathBuf::from("/etc/codex/config.toml")].into_iter().chain(own);
        let mut files: Vec<_> = paths.filter_map(|path| read_file(&path)).collect();
        let trust = files.iter().rev().find_map(|(_, settings)| {
            settings.get("projects")?.get(main.to_str()?)?.get("trust_level")?.as_str()
        });
        // The main checkout's settings are read and not the worktree's, with which an agent could
        // widen its own sandbox.
        if trust == Some("trusted") {
            files.extend(read_file(&main.join(".codex/config.toml")));
        }
        let parse = |option: &str| {
            let (key, value) = option.split_once('=')?;
            // Codex treats a value that is not valid TOML as a string.
            let as_text = || format!("{key}={}", Value::from(value)).parse::<Table>();
            option.parse::<Table>().or_else(|_| as_text()).ok().map(Value::Table)
        };
        Self { files, options: values_of(args, "-c", "--config").filter_map(parse).collect() }
    }

    /// Each layer's value for a key with dots, weakest first.
    fn all(&self, key: &str) -> impl Iterator<Item = &Value> {
        let layers = self.files.iter().map(|(_, settings)| settings).chain(&self.options);
        layers.filter_map(move |settings| lookup(settings, key))
    }

    fn last(&self, key: &str) -> Option<&Value> {
        self.all(key).last()
    }

    /// The writable roots that Codex would take from the user's files, and those of each
    /// command-line option.
    fn writable_roots(&self) -> Vec<String> {
        let in_file = self.files.iter().rev().find_map(|(dir, it)| Some((dir, lookup(it, ROOTS)?)));
        let own = in_file.into_iter().flat_map(|(dir, roots)| {
            texts(roots).map(|root| match root.starts_with('~') {
                true => root.to_owned(),
                false => dir.join(root).to_string_lossy().into(),
            })
        });
        let given = self.options.iter().filter_map(|it| lookup(it, ROOTS)).flat_map(texts);
        own.chain(given.map(String::from)).collect()
    }

    /// A list of names to include applies even to the variables that the policy sets. It has two
    /// forms, and a layer that uses one hides the other in the layers below.
    fn includes(&self) -> Option<(String, Value)> {
        let (mut list, mut filters) = (Vec::new(), Table::new());
        for policy in self.all(POLICY) {
            if let Some(more) = policy.get("filters").and_then(Value::as_table) {
                list.clear();
                filters.extend(more.clone());
            } else if policy.get("include_only").or(policy.get("exclude")).is_some() {
                list = policy.get("include_only").map_or(list, |it| texts(it).collect());
                filters.clear();
            }
        }
        if filters.values().any(|action| action.as_str() == Some("include")) {
            // Codex refuses two patterns that differ only in case.
            filters.retain(|pattern, _| !NEEDED.iter().any(|it| it.eq_ignore_ascii_case(pattern)));
            filters.extend(NEEDED.map(|pattern| (pattern.to_owned(), "include".into())));
            return Some(("filters".into(), filters.into()));
        }
        (!list.is_empty()).then(|| ("include_only".into(), [&list[..], &NEEDED].concat().into()))
    }
}

/// The options that pass the session's variables to Codex's commands. Git's settings go into
/// `git_file`, since a URL with a password must not appear on a command line.
fn session_variables(layers: &Layers, env: &Env, git_file: &Path) -> Result<Vec<(String, String)>> {
    let mut own = Env::default();
    for (name, value) in
        env.iter().filter(|(name, _)| name.to_string_lossy().starts_with("SPINNEY_"))
    {
        own.set(name, value);
    }
    if let Some(path) = layers.last(&format!("{POLICY}.set.PATH")).and_then(Value::as_str) {
        own.set("PATH", path);
        env.get(vars::SHIMS).map(|shims| own.prepend("PATH", shims.as_ref())).transpose()?;
    } else if layers.last(&format!("{POLICY}.inherit")).and_then(Value::as_str) == Some("none") {
        own.set("PATH", env.get("PATH").unwrap_or_default());
    }
    let git_settings = env.git_settings();
    let entries =
        git_settings.iter().filter_map(|(key, value)| git_entry(key.to_str()?, value.to_str()?));
    files::write_atomic(git_file, entries.collect::<String>())?;
    own.add_git_settings(vec![("include.path".into(), git_file.to_string_lossy().into())]);
    let text = |it: &std::ffi::OsString| it.to_string_lossy().into_owned();
    Ok(own.iter().map(|(name, value)| (text(name), text(value))).collect())
}

/// One setting, as lines of a git config file.
fn git_entry(key: &str, value: &str) -> Option<String> {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    };
    let (section, name) = key.rsplit_once('.')?;
    let header = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
        None => section.to_owned(),
    };
    Some(format!("[{header}]\n\t{name} = {}\n", quoted(value)))
}

fn read_file(path: &Path) -> Option<(PathBuf, Value)> {
    let settings: Table = files::read_text(path, LARGEST_FILE).ok()??.parse().ok()?;
    Some((path.parent()?.to_owned(), settings.into()))
}

fn lookup<'a>(settings: &'a Value, key: &str) -> Option<&'a Value> {
    key.split('.').try_fold(settings, |table, part| table.get(part))
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The values that `args` give to an option.
fn values_of<'a>(args: &'a [String], short: &str, long: &str) -> impl Iterator<Item = &'a str> {
    args.iter().enumerate().filter_map(move |(at, word)| match word == short || word == long {
        true => args.get(at + 1).map(String::as_str),
        false => word.strip_prefix(long)?.strip_prefix('='),
    })
}
