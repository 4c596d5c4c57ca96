//! `spinney init`, and the first screen.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::sessions::ONE_SHOT;
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, write};

type Files<'a> = &'a [(&'a str, &'a str)];

const MAKEFILE: (&str, &str) = ("Makefile", "test:\n\t@sh test.sh\n");
const DATABASE: (&str, &str) = ("compose.yaml", "services:\n  store:\n    image: postgres:17\n");

fn project(files: Files) -> Repo {
    let repo = Repo::new();
    files.iter().for_each(|(path, text)| repo.write(path, text));
    repo.commit("Add the project");
    repo
}

/// The settings that `init` writes, which `trust` must accept.
#[track_caller]
fn assert_writes(files: Files, expected: &[&str]) -> String {
    let repo = project(files);
    let said = repo.ok(&["init"]);
    let trusted = repo.ok(&["trust", "--yes"]);
    let settings: Vec<_> = trusted.lines().filter_map(|line| line.strip_prefix("+ ")).collect();
    assert_eq!(settings, expected, "{files:?}");
    said
}

#[test]
fn node_projects_get_their_own_package_manager() {
    let scripts = r#"{"scripts": {"test": "vitest", "lint": "eslint .", "dev": "vite"}}"#;
    for (lockfile, content, tool, install, dashes) in [
        ("package-lock.json", "{}", "npm", "ci", " --"),
        ("pnpm-lock.yaml", "", "pnpm", "install --frozen-lockfile", ""),
        ("yarn.lock", "# v1", "yarn", "install --frozen-lockfile", ""),
        ("yarn.lock", "__metadata:\n", "yarn", "install --immutable", ""),
    ] {
        let expected = [
            &*format!("gates.lint.run: {tool} run lint"),
            &format!("gates.test.run: CI=true {tool} test"),
            &format!("worktree.serve: {tool} run dev{dashes} --port $SPINNEY_PORT"),
            &format!("worktree.setup: {tool} {install}"),
        ];
        assert_writes(&[("package.json", scripts), (lockfile, content)], &expected);
    }
}

#[test]
fn no_gate_watches_rewrites_or_is_a_placeholder() {
    for (scripts, why) in [
        (r#""test": "echo \"Error: no test specified\" && exit 1""#, "placeholder"),
        (r#""test": "jest --watchAll""#, "waits for changes"),
        (r#""test": "npm run unit", "unit": "mocha -w && npm test""#, "waits for changes"),
        (r#""test": "mocha", "pretest": "prettier --write .""#, "rewrites files"),
        (r#""lint": "run-s lint:*", "lint:js": "eslint --fix .""#, "rewrites files"),
        (r#""test": "docker compose exec app jest""#, "the main checkout"),
    ] {
        let manifest = format!(r#"{{"scripts": {{{scripts}}}}}"#);
        assert_contains(&assert_writes(&[("package.json", &manifest)], &[]), why);
    }
    let makefile =
        "FMT := gofmt -w\nlint: tidy\n\tvet\ntidy:\n\t$(FMT) .\ntest = 1\ncheck: ; ./t\n";
    assert_writes(&[("Makefile", makefile)], &["gates.test.run: make check"]);
    let other = r#"{"scripts": {"test": "ava --watch", "test:ci": "ava"}}"#;
    assert_writes(&[("package.json", other)], &["gates.test.run: npm run test:ci"]);
}

#[test]
fn what_make_yarn_and_phpunit_need_is_named() {
    let makefile = "test: unit\nunit:\n\t$(CC) t.c -o $@\nlint:\n\trare-lint a.c\n";
    let gates = ["gates.lint.run: make lint", "gates.test.run: make test"];
    let said = assert_writes(&[("Makefile", makefile)], &gates);
    assert_contains(&said, "what `make test` builds to .gitignore");
    assert_contains(&said, "rare-lint");
    let composer = project(&[("composer.json", r#"{"require-dev": {"phpunit/phpunit": "^9"}}"#)]);
    assert_contains(&composer.ok(&["init"]), "composer.lock, .phpunit.result.cache");
    let manifest = ("package.json", r#"{"packageManager": "yarn@4.1.0"}"#);
    for (settings, output) in [("", ".pnp.cjs"), ("nodeLinker: node-modules", "node_modules/")] {
        let files = [manifest, ("yarn.lock", ""), (".yarnrc.yml", settings)];
        let said = assert_writes(&files, &["worktree.setup: yarn install --immutable"]);
        assert_contains(&said, &format!("as a change: {output}, .yarn/install-state.gz"));
    }
}

#[test]
fn python_projects_get_the_tools_that_they_declare() {
    let test = ("tests/test_a.py", "def test_a(): pass\n");
    let uv =
        "[project.optional-dependencies]\nqa = ['pytest>=8', 'ruff']\n[tool.ruff]\nfix = true\n";
    assert_writes(
        &[("pyproject.toml", uv), ("uv.lock", ""), test],
        &[
            "gates.lint.run: uv run --frozen --extra qa python -m ruff check --no-fix",
            "gates.test.run: uv run --frozen --extra qa python -m pytest",
            "worktree.setup: uv sync --frozen --extra qa",
        ],
    );
    assert_writes(
        &[("pyproject.toml", "[tool.poetry.group.dev.dependencies]\npytest = '*'\n"), test],
        &[
            "gates.test.run: poetry run python -m pytest",
            "worktree.setup: poetry install --with dev",
        ],
    );
    assert_writes(
        &[("requirements.txt", "six\n"), ("tests/test_a.py", "class A(unittest.TestCase): pass\n")],
        &[
            "gates.test.run: .venv/bin/python -m unittest discover -s tests",
            "worktree.setup: python3 -m venv .venv && echo '*' > .venv/.gitignore && \
             .venv/bin/python -m pip install -r requirements.txt",
        ],
    );
}

#[test]
fn other_ecosystems_share_a_file_and_a_database() {
    assert_writes(
        &[("Cargo.toml", "[workspace]\n"), ("Cargo.lock", ""), ("a.rs", "#[test]\n"), MAKEFILE],
        &["gates.test.run: cargo test --workspace --locked"],
    );
    assert_writes(
        &[("Gemfile", "gem 'rspec'\n"), ("spec/a_spec.rb", "")],
        &["gates.test.run: bundle exec rspec", "worktree.setup: bundle install"],
    );
    let composer = r#"{"require-dev": {"pestphp/pest": "*"}, "scripts": {"lint": ["pint"]}}"#;
    assert_writes(
        &[("composer.json", composer), ("go.mod", ""), ("a_test.go", ""), DATABASE],
        &[
            "gates.composer-test.run: vendor/bin/pest",
            "gates.go-test.run: go test ./...",
            "gates.lint.run: go vet ./...",
            "worktree.setup: composer install --no-interaction",
            r#"gates.composer-test.locks: ["db"]"#,
            r#"gates.go-test.locks: ["db"]"#,
            r#"resources.db.commands: ["pest", "go test"]"#,
        ],
    );
}

#[test]
fn only_a_github_remote_gets_pull_requests() {
    for (url, is_pr) in [("git@github.com:acme/shop.git", true), ("/srv/shop.git", false)] {
        let repo = project(&[MAKEFILE]);
        repo.git(&["remote", "add", "origin", url]);
        assert_eq!(repo.ok(&["init", "--print"]).contains("strategy = \"pr\""), is_pr);
        assert_eq!(repo.git(&["status", "--short"]), "");
    }
}

#[test]
fn manifests_are_read_as_saved_and_a_broken_one_is_named() {
    let saved = "\u{feff}{\r\n\"scripts\": {\"test\": \"node --test\"}\r\n}\r\n";
    assert_writes(&[("package.json", saved)], &["gates.test.run: npm test"]);
    assert_writes(&[("Makefile", "\u{feff}test:\r\n\t./t\r\n")], &["gates.test.run: make test"]);
    for (file, text, cause) in [
        (
            "package.json",
            "{\n\"a\": 1,\n}",
            "package.json is not valid JSON: trailing comma at line 3",
        ),
        ("pyproject.toml", "[tool\n", "pyproject.toml is not valid TOML"),
        ("compose.yaml", "services: [\n", "compose.yaml is not valid YAML"),
    ] {
        let repo = project(&[(file, text)]);
        assert_contains(&repo.refused(&["init"]), cause);
        assert_eq!(repo.git(&["status", "--short"]), "");
    }
}

#[test]
fn nothing_is_overwritten() {
    let repo = project(&[MAKEFILE, ("spinney.toml", "# mine\n")]);
    assert_contains(&repo.refused(&["init"]), "already exists");
    assert_eq!(repo.read("spinney.toml"), "# mine\n");
    let (file, target) = (repo.main.join("spinney.toml"), repo.root.join("elsewhere"));
    std::fs::remove_file(&file).unwrap();
    symlink(&target, &file).unwrap();
    assert_contains(&repo.refused(&["init"]), "already exists");
    assert!(!spinney::files::write_new(&file, "late").unwrap());
    assert!(file.is_symlink() && !target.exists());
}

#[test]
fn a_gate_in_a_container_tests_the_worktree() {
    let compose = "services:\n  proxy: { image: nginx, volumes: ['.:/srv'] }\n  \
                   db: { image: 'mysql:8' }\n  shop: { build: ., volumes: ['./:/app:cached'] }\n";
    let manifest = r#"{"scripts": {"test": "sh test.sh"}}"#;
    let repo =
        project(&[("compose.yaml", compose), ("package.json", manifest), ("test.sh", "true")]);
    // As a container that has the folder of the Compose project at /app.
    let docker = r#"[ "$1 $2 $3 $4 $6" = "compose exec -T -w shop" ] && cd ".${5#/app}" && shift 6 && exec "$@""#;
    for (name, script) in [("docker", docker), ("npm", "sh test.sh")] {
        let path = repo.root.join("bin").join(name);
        write(&path, &format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    write(
        &repo.root.join("home/.config/spinney/config.toml"),
        &format!("max_fix_rounds = 0{ONE_SHOT}"),
    );
    let said = repo.ok(&["init"]);
    for part in ["docker compose up -d shop db", "spinney trust", "spinney doctor --gates"] {
        assert_contains(&said, part);
    }
    repo.ok(&["trust", "--yes"]);
    repo.start("good", "touch new");
    repo.start("bad", "echo false > test.sh");
    assert_eq!(repo.wait("good", "ready,needs-you")["state"], "ready");
    assert_eq!(repo.wait("bad", "ready,needs-you")["reason"], "gates-failed");
    assert_eq!(repo.git(&["status", "--short"]), "?? spinney.toml");
}

#[test]
fn on_a_terminal_it_offers_trust_and_the_proof() {
    let repo = project(&[MAKEFILE]);
    let mut terminal = Terminal::spawn(&repo.spinney(&["init"]), 120, 40);
    terminal.wait_for("Trust spinney.toml? [y/N]");
    assert_contains(&terminal.screen(), "+ gates.test.run: make test");
    terminal.type_text("y\r");
    terminal.wait_for("prove that they work? [y/N]");
    terminal.type_text("\r");
    terminal.wait_for("spinney doctor --gates");
    assert_eq!(terminal.wait_exit(), 0);
    assert_contains(&repo.ok(&["trust"]), "nothing new");
}

#[test]
fn the_first_screen_says_what_is_missing_and_writes_the_config() {
    let repo = Repo::init(&[]);
    repo.write(MAKEFILE.0, MAKEFILE.1);
    let ui = Terminal::spawn(&repo.spinney(&[]), 80, 24);
    for text in ["no commits yet", "No coding agent is installed", "write spinney.toml"] {
        ui.wait_for(text);
    }
    ui.type_text("I");
    ui.wait_for("+ gates.test.run: make test");
    assert_contains(&repo.read("spinney.toml"), "make test");
}

#[test]
fn proven_gates_are_a_success_before_any_agent_is_installed() {
    let repo =
        project(&[MAKEFILE, ("test.sh", ". ./src/a.sh\n[ \"$a\" = 1 ]\n"), ("src/a.sh", "a=1\n")]);
    let mut terminal = Terminal::spawn(&repo.spinney(&["init"]), 80, 50);
    terminal.wait_for("Trust spinney.toml? [y/N]");
    terminal.type_text("y\r");
    terminal.wait_for("prove that they work? [y/N]");
    terminal.type_text("y\r");
    terminal.wait_for("Next:");
    assert_eq!(terminal.wait_exit(), 0);
    for text in ["! agents: none is on PATH", "✔ proof test", "\n  opencode). Install one"] {
        assert_contains(&terminal.screen(), text);
    }
}

#[test]
fn what_init_leaves_to_do_stays_on_the_first_screen() {
    let repo = project(&[MAKEFILE, DATABASE]);
    let ui = Terminal::spawn(&repo.spinney(&[]), 80, 30);
    ui.wait_for("write spinney.toml");
    ui.type_text("I");
    ui.wait_for("+ gates.test.run: make test");
    ui.type_text("T");
    ui.wait_for("Trusted spinney.toml");
    ui.wait_for("docker compose up -d store");
}

#[test]
fn a_new_session_gets_the_agent_that_is_installed() {
    let repo = project(&[MAKEFILE]);
    let config = "[agents.mine]\ncommand = ['sh', '-c', 'echo mine is up; read line']\n";
    write(&repo.root.join("home/.config/spinney/config.toml"), config);
    let ui = Terminal::spawn(&repo.spinney(&[]), 80, 24);
    ui.wait_for("· main");
    ui.type_text("n");
    ui.wait_for("New session · mine");
    ui.wait_for("What should the agent do?");
    ui.type_text("Tidy up\r");
    ui.wait_for("mine is up");
}

#[test]
fn outside_a_repository_it_points_to_the_demo() {
    let repo = Repo::new();
    let output = repo.spinney(&[]).current_dir(&repo.root).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stderr), "spinney demo");
}
