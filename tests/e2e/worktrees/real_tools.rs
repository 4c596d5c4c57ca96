//! With real package managers: source broken only in the worktree fails there, and only there.

use std::process::Command;

use serde_json::Value;

use super::*;
use crate::support::sessions::ONE_SHOT;
use crate::support::{SPINNEY, assert_contains, stdout_of};

const NPM_TEST: &str = "node_modules/.bin/check && node -e 'console.log(require(\"lib\"))'";

/// In the main checkout. The tools need the real `PATH` and home; spinney's files stay apart.
fn shell(repo: &Repo, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(&repo.main).env("SPINNEY", SPINNEY);
    command.envs(
        repo.env().into_iter().filter(|(name, _)| matches!(*name, "TEST_ROOT" | "SPINNEY_HOME")),
    );
    command.env_remove("CARGO_TARGET_DIR").env_remove("VIRTUAL_ENV");
    // Started now, the daemon has the test's home and so none of the real user's config.
    repo.ok(&["list"]);
    command
}

/// `source` holds the word `good`, and `test` prints what the code under test says. It is the
/// gate of a session whose worktree has a space in its path.
fn prove(files: &[(&str, &str)], install: &str, source: &str, test: &str) {
    prove_with("", files, install, source, test);
}

/// `activate` is run by the user's shell before anything else.
fn prove_with(activate: &str, files: &[(&str, &str)], install: &str, source: &str, test: &str) {
    let gate = format!("said=$({test}) && echo \"$said\" && ! echo \"$said\" | grep -qv good");
    let tables = format!(
        "[worktree]\nroot = '../work trees'\n[[gates]]\nname = 'test'\nrun = {}",
        toml::Value::from(gate)
    );
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &tables);
    repo.write(
        ".gitignore",
        "node_modules\n.venv\nvendor\n.bundle\ntarget\n__pycache__\n*.egg-info\n",
    );
    files.iter().for_each(|(path, content)| repo.write(path, content));
    let says = |script: &str| stdout_of(&mut shell(&repo, &format!("{activate}\n{script}")));
    says(install);
    repo.commit("Add the project");
    assert_contains(&says(test), "good");

    // Main's build output is now of code that the worktree does not have.
    let committed = repo.read(source);
    repo.write(source, &committed.replace("good", "uncommitted"));
    assert_contains(&says(test), "uncommitted");
    says("\"$SPINNEY\" new --name a --prompt 'do: touch new'");
    let log =
        |session: Value| fs::read_to_string(session["gates"][0]["log"].as_str().unwrap()).unwrap();
    let session = repo.wait("a", "ready,needs-you");
    assert_eq!(session["state"], "ready", "{}", log(session.clone()));

    repo.write(source, &committed);
    assert_contains(&says(test), "good");
    write(&repo.root.join("work trees/a").join(source), &committed.replace("good", "broken"));
    assert_contains(&repo.refused(&["check", "a"]), "not every required gate passed");
    assert_contains(&log(repo.show("a")), "broken");
    assert!(!says(test).contains("broken"));
}

const PYTHON_PROJECT: &str = "[project]\nname = 'shop'\nversion = '1'\nscripts.shop = 'shop:main'\n\
                   [build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'";

fn prove_python(install: &str, source: &str) {
    let files = [("pyproject.toml", PYTHON_PROJECT), (source, "def main(): print('good')\n")];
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
    let root = format!(
        r#"{{"private": true, "workspaces": ["lib"], "dependencies": {{"lib": "{version}"}}}}"#
    );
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

#[test]
#[ignore = "needs Cargo, and builds a crate four times"]
fn a_cargo_project_with_a_shared_target_folder() {
    let files = [
        ("Cargo.toml", "[package]\nname = 'shop'\nedition = '2021'"),
        ("src/main.rs", "fn main() { println!(\"good\") }"),
    ];
    let shared = "export CARGO_TARGET_DIR=\"$TEST_ROOT/target\"";
    prove_with(
        shared,
        &files,
        "cargo generate-lockfile --offline",
        "src/main.rs",
        "cargo run -q --offline",
    );
}

#[test]
#[ignore = "needs Python and a package index"]
fn an_editable_install_in_a_virtualenv_outside_the_checkout() {
    let activate = "[ -d \"$TEST_ROOT/env\" ] || python3 -m venv \"$TEST_ROOT/env\"; . \"$TEST_ROOT/env/bin/activate\"";
    for source in ["src/shop/__init__.py", "shop/__init__.py"] {
        let files = [("pyproject.toml", PYTHON_PROJECT), (source, "def main(): print('good')\n")];
        prove_with(activate, &files, "pip install -qe .", source, "shop");
    }
}

#[test]
#[ignore = "needs Poetry and a package index"]
fn a_poetry_project() {
    prove_python("POETRY_VIRTUALENVS_IN_PROJECT=true poetry install -q", "src/shop/__init__.py");
}

#[test]
#[ignore = "needs Yarn"]
fn a_yarn_workspace() {
    prove_node("yarn install --offline --silent", "1.0.0");
}

#[test]
#[ignore = "needs Bundler"]
fn a_bundler_project() {
    let files = [
        ("Gemfile", "gem 'shop', path: 'shop'"),
        (
            "shop/shop.gemspec",
            "Gem::Specification.new('shop', '1') { |s| s.summary = 'A shop'; s.authors = ['Test'] }",
        ),
        ("shop/lib/shop.rb", "puts 'good'"),
    ];
    let install = "bundle config set --local path vendor/bundle && bundle install --local --quiet";
    prove(&files, install, "shop/lib/shop.rb", "bundle exec ruby -e 'require \"shop\"'");
}
