//! With real package managers: source broken only in the worktree fails there, and only there.

use std::process::Output;

use super::*;
use crate::support::assert_contains;

const NPM_TEST: &str = "node_modules/.bin/check && node -e 'console.log(require(\"lib\"))'";

fn shell(repo: &Repo, dir: &Path, script: &str) -> Output {
    let mut command = std::process::Command::new("sh");
    command.args(["-c", script]).current_dir(dir).env("TEST_ROOT", &repo.root);
    command.env_remove("CARGO_TARGET_DIR").env_remove("VIRTUAL_ENV").output().unwrap()
}

/// `source` holds the word `good`, and `test` prints what the code under test says.
fn prove(files: &[(&str, &str)], install: &str, source: &str, test: &str) {
    let repo = ignoring("node_modules\n.venv\nvendor\ntarget\n__pycache__\n*.egg-info\n");
    files.iter().for_each(|(path, content)| repo.write(path, content));
    let says = |dir: &Path, script: &str| {
        let output = shell(&repo, dir, script);
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    says(&repo.main, install);
    repo.commit("Add the project");
    assert_contains(&says(&repo.main, test), "good");

    let committed = repo.read(source);
    let worktree = Worktree { path: repo.root.join("work trees/task"), ..planned(&repo, 1) };
    worktree.create(false).unwrap();
    repo.write(source, &committed.replace("good", "uncommitted"));
    assert_contains(&says(&repo.main, test), "uncommitted");
    assert_eq!(prepare(&worktree, &Default::default()).lines().count(), 1);
    assert!(!worktree.setup_due().unwrap());
    assert_contains(&says(&worktree.path, test), "good");

    write(&worktree.path.join(source), &committed.replace("good", "broken"));
    let said = says(&worktree.path, test);
    assert!(said.contains("broken") && !said.contains("uncommitted"), "{said}");
    assert!(!says(&repo.main, test).contains("broken"));
}

fn prove_python(install: &str, source: &str) {
    let project = "[project]\nname = 'shop'\nversion = '1'\nscripts.shop = 'shop:main'\n\
                   [build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'";
    let files = [("pyproject.toml", project), (source, "def main(): print('good')\n")];
    let test =
        ".venv/bin/shop && . .venv/bin/activate && cd / && python -c 'import shop; shop.main()'";
    prove(&files, install, source, test);
}

#[test]
#[ignore = "needs Python and a package index"]
fn an_editable_pip_install() {
    for source in ["src/shop/__init__.py", "shop/__init__.py"] {
        prove_python("python3 -m venv .venv && .venv/bin/pip install -qe .", source);
    }
}

#[test]
#[ignore = "needs uv and a package index"]
fn an_editable_uv_install() {
    prove_python("uv sync -q", "src/shop/__init__.py");
}

fn prove_node(install: &str, version: &str) {
    let root = format!(r#"{{"workspaces": ["lib"], "dependencies": {{"lib": "{version}"}}}}"#);
    let files = [
        ("package.json", &*root),
        ("pnpm-workspace.yaml", "packages: [lib]"),
        (
            "lib/package.json",
            r#"{"name": "lib", "version": "1.0.0", "bin": {"check": "check.js"}}"#,
        ),
        ("lib/check.js", "#!/usr/bin/env node\nconsole.log(require('.'))"),
        ("lib/index.js", "module.exports = 'good'"),
    ];
    prove(&files, install, "lib/index.js", NPM_TEST);
}

#[test]
#[ignore = "needs npm"]
fn an_npm_workspace() {
    prove_node("npm install --offline --no-audit", "*");
}

#[test]
#[ignore = "needs pnpm"]
fn a_pnpm_workspace() {
    prove_node("pnpm install --offline --store-dir \"$TEST_ROOT/store\"", "workspace:*");
}

#[test]
#[ignore = "needs Composer"]
fn a_composer_project() {
    let project = r#"{"require": {"shop/lib": "1.0.0"},
        "repositories": [{"type": "path", "url": "lib"}, {"packagist.org": false}]}"#;
    let library = r#"{"name": "shop/lib", "version": "1.0.0", "autoload": {"classmap": ["."]}}"#;
    let files = [
        ("composer.json", project),
        ("lib/composer.json", library),
        ("lib/Shop.php", "<?php class Shop { const STATE = 'good'; }"),
    ];
    let test = "php -r 'require \"vendor/autoload.php\"; echo Shop::STATE;'";
    prove(&files, "composer install -nqo", "lib/Shop.php", test);
}

#[test]
#[ignore = "needs Cargo, and builds a crate four times"]
fn a_cargo_project() {
    let files = [
        ("Cargo.toml", "[package]\nname = 'shop'\nedition = '2021'"),
        ("src/main.rs", "fn main() { println!(\"good\") }"),
    ];
    prove(&files, "cargo generate-lockfile --offline", "src/main.rs", "cargo run -q --offline");
}
