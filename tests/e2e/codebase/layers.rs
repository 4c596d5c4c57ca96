//! Imports run one way: down the table of modules in `docs/architecture.md`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[{},]|\w+").unwrap());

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

/// The first name of each path that starts at `crate`, outside comments.
fn imports(source: &str) -> BTreeSet<String> {
    let code: String =
        source.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect();
    let mut names = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        let mut depth = 0;
        let mut starts_a_path = true;
        for token in TOKEN.find_iter(path).map(|found| found.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                "," => starts_a_path = depth == 1,
                name if std::mem::take(&mut starts_a_path) => _ = names.insert(name.to_owned()),
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn every_form_of_import_is_seen() {
    let source =
        "use crate::a::{x, y};\nuse crate::{b::{self, z}, c};\n// crate::w\ncrate::d::f(v, u);";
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
