//! Imports run one way: down the table of modules in `docs/architecture.md`. The TUI reaches the
//! repository and its state only through the protocol.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"::|\w+|\S").unwrap());

/// Highest first.
fn documented_modules() -> Vec<String> {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| *line != "| Module | Job |").skip(2);
    let first_cells = table.map_while(|row| row.split('|').nth(1));
    first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}

/// Each with its top-level module.
fn source_files() -> Vec<(String, PathBuf)> {
    let src = Path::new(ROOT).join("src");
    let paths = ignore::Walk::new(&src).map(|entry| entry.unwrap().into_path());
    let with_module = |path: PathBuf| {
        let top = path.strip_prefix(&src).unwrap().iter().next().unwrap().to_str().unwrap();
        (top.trim_end_matches(".rs").to_owned(), path)
    };
    paths
        .filter(|path| path.extension().is_some_and(|it| it == "rs"))
        .map(with_module)
        .filter(|(module, _)| module != "lib" && module != "main")
        .collect()
}

fn without_comments(source: &str) -> String {
    source.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// Each path that starts at `crate`, outside comments, with groups in braces spelled out.
fn imported_paths(source: &str) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for rest in without_comments(source).split("crate::").skip(1) {
        let (mut path, mut group_starts) = (Vec::new(), Vec::new());
        let mut previous = "::";
        for token in TOKEN.find_iter(rest).map(|found| found.as_str()) {
            let is_name = token.starts_with(|c: char| c.is_alphanumeric() || c == '_');
            match token {
                "::" => {}
                "{" if previous == "::" => group_starts.push(path.len()),
                _ if is_name && matches!(previous, "::" | "{" | ",") => {
                    path.extend(Some(token).filter(|name| *name != "self"));
                }
                _ => {
                    if !matches!(previous, "," | "}") {
                        paths.insert(path.join("::"));
                    }
                    let Some(start) = group_starts.last() else { break };
                    path.truncate(*start);
                    group_starts.pop_if(|_| token == "}");
                }
            }
            previous = token;
        }
    }
    paths
}

/// The top-level modules that `source` imports.
fn imports(source: &str) -> BTreeSet<String> {
    let paths = imported_paths(source);
    paths.iter().filter_map(|path| path.split("::").next()).map(String::from).collect()
}

#[test]
fn every_form_of_import_is_seen() {
    let source =
        "use crate::a::{x, y,};\nuse crate::{b::{self, z}, c};\n// crate::w\ncrate::d::f(v, u);";
    assert_eq!(Vec::from_iter(imported_paths(source)), ["a::x", "a::y", "b", "b::z", "c", "d::f"]);
    assert_eq!(Vec::from_iter(imports(source)), ["a", "b", "c", "d"]);
}

#[test]
fn the_architecture_lists_each_module_once() {
    let mut documented = documented_modules();
    documented.sort();
    let present = BTreeSet::from_iter(source_files().into_iter().map(|(module, _)| module));
    assert_eq!(documented, Vec::from_iter(present));
}

#[test]
fn a_module_imports_only_those_after_it() {
    let order = documented_modules();
    let mut upward = Vec::new();
    for (module, path) in source_files() {
        let Some(place) = order.iter().position(|it| *it == module) else { continue };
        let imports = imports(&fs::read_to_string(&path).unwrap());
        let higher = order[..place].iter().filter(|it| imports.contains(*it));
        upward.extend(higher.map(|it| format!("{} imports {it}", path.display())));
    }
    assert!(upward.is_empty(), "against the order in docs/architecture.md: {upward:#?}");
}

/// All that the TUI and its panes may import. None of it opens a worktree or the daemon's files.
const ALLOWED_IN_TUI: [&[&str]; 4] = [
    &["tui", "pane", "protocol", "session", "built_in", "columns", "diff", "glyph", "text"],
    // Plain data and pure functions.
    &[
        "git::TreeId",
        "host::line",
        "lock::status",
        "worktree::is_lockfile",
        "config::Fault",
        "config::KeyTables",
        "seeded",
    ],
    // Finding a daemon or a host to talk to.
    &["project::Project", "known", "host::connect_viewer"],
    // The user's own environment, programs, keys and themes.
    &[
        "user_env",
        "process",
        "exec",
        "config::of_user",
        "config::user_keys",
        "config::wants_ascii",
        "files::read_text",
        "project::user_config_dir",
    ],
];

#[test]
fn the_tui_reaches_the_repository_only_through_the_protocol() {
    let file_access = r"\bfs::|\bFile::|git2|ServerLock|\.(exists|metadata|is_file|is_dir)\(";
    let state_path = r"project\s*\.\w*(_dir|_file|_log|inbox)\b";
    let forbidden = Regex::new(&format!("{file_access}|{state_path}")).unwrap();
    let is_allowed = |path: &str| {
        let mut allowed = ALLOWED_IN_TUI.iter().copied().flatten();
        allowed.any(|it| format!("{path}::").starts_with(&format!("{it}::")))
    };
    let mut found = Vec::new();
    for (_, file) in source_files().iter().filter(|(module, _)| module == "tui" || module == "pane")
    {
        let code = without_comments(&fs::read_to_string(file).unwrap());
        let imports = imported_paths(&code).into_iter().filter(|path| !is_allowed(path));
        let calls = forbidden.find_iter(&code).map(|call| call.as_str().to_owned());
        found.extend(imports.chain(calls).map(|it| format!("{} uses {it}", file.display())));
    }
    assert!(found.is_empty(), "add a request to src/protocol instead: {found:#?}");
}
