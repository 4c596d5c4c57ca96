//! `spinney doctor`, and its proof that gates see a worktree's code.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use serde_json::Value;

use crate::support::github::GitHub;
use crate::support::sessions::{ONE_SHOT, held_until, is_alive, kill};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

struct Report(Vec<Value>);

impl Report {
    #[track_caller]
    fn of(command: &mut Command) -> Self {
        let output = command.arg("--json").output().unwrap();
        let findings: Vec<Value> = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
        let has_failed = findings.iter().any(|it| it["status"] == "failure");
        assert_eq!(output.status.code(), Some(has_failed.into()), "{findings:#?}");
        for it in &findings {
            let is_problem = it["status"] == "failure" || it["status"] == "warning";
            assert_eq!(it["fix"].is_string(), is_problem, "{it}");
        }
        Self(findings)
    }

    #[track_caller]
    fn has(&self, check: &str, status: &str, words: &str) -> &Self {
        let fits = |it: &Value| {
            it["check"] == check && it["status"] == status && it.to_string().contains(words)
        };
        assert!(self.0.iter().any(fits), "no {check} {status} {words:?} in {:#?}", self.0);
        self
    }

    #[track_caller]
    fn lacks(&self, check: &str) -> &Self {
        assert!(self.0.iter().all(|it| it["check"] != check), "{check} in {:#?}", self.0);
        self
    }
}

/// With a `PATH` on which no real agent can be.
fn doctor(repo: &Repo) -> Command {
    let mut command = repo.spinney(&["doctor"]);
    command.env("PATH", repo.root.join("bin"));
    command
}

fn prover(repo: &Repo) -> Command {
    let mut command = doctor(repo);
    command.arg("--gates");
    command
}

fn install(repo: &Repo, name: &str, script: &str) {
    let path = repo.root.join("bin").join(name);
    let _ = fs::remove_file(&path);
    // Written by another process, since one that this program forks could still hold it open.
    let mut writer = repo.command("sh");
    writer.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#]).arg(&path).arg(script);
    assert!(writer.status().unwrap().success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn gate(name: &str, run: &str) -> String {
    // Isolation would show the checked code at the main checkout's path too.
    format!("[[gates]]\nname = '{name}'\nrun = '''{run} '''\nisolate = false\n")
}

/// A project whose `check.sh` tests the code in the folder that it is given.
fn shop(tables: &str) -> Repo {
    let repo = Repo::new();
    ["sh", "sleep"].iter().for_each(|program| repo.provide(program));
    repo.write("src/cart.sh", "total() { echo 3; }\n");
    repo.write("tests/cart.sh", "[ \"$(total)\" = 3 ]\n");
    repo.write("check.sh", "set -e\n. \"${1:-.}/src/cart.sh\"\n. ./tests/cart.sh\n");
    repo.commit("Add a cart");
    repo.configure(&format!("{ONE_SHOT}\n{tables}"));
    repo
}

#[track_caller]
fn assert_nothing_is_left(repo: &Repo) {
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    assert_eq!(repo.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(repo.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
}

#[test]
fn a_sound_project_passes_and_names_its_agents_versions() {
    let repo = shop(&gate("test", "cd . && sh check.sh"));
    install(&repo, "codex", r#"[ "$*" = --version ] && echo codex-cli 1.2.3"#);
    install(&repo, "gemini", "echo no node >&2; exit 3");
    Report::of(&mut doctor(&repo))
        .has("git identity", "ok", "Test <test@example.com>")
        .has("config", "ok", "trusted")
        .has("agent once", "ok", "the default")
        .has("agent codex", "ok", "codex-cli 1.2.3")
        .has("agent gemini", "warning", "no node")
        .has("gates", "ok", "test")
        .lacks("agent claude")
        .lacks("gh");
    let said = crate::support::stdout_of(&mut doctor(&repo));
    assert_contains(&said, "✔ repository: sessions start from main\n");
    assert_contains(&said, "\n    Fix: Install ");
    assert_contains(&said, "copy-on-write: ");
    assert_contains(&said, "\n0 failures, ");
}

#[test]
fn outside_a_repository_it_checks_git_and_the_agents() {
    let repo = Repo::new();
    write(&repo.root.join("home/.gitconfig"), "[user]\nuseConfigOnly = true\n");
    let outside = || Report::of(doctor(&repo).current_dir(&repo.root));
    outside()
        .has("repository", "warning", "not in a git repository")
        .has("git identity", "failure", "user.email")
        .has("agents", "failure", "none is on PATH");
    install(&repo, "git", "echo git version 2.39.5");
    outside().has("git", "failure", "2.39.5 is too old");
}

#[test]
fn nothing_of_an_untrusted_or_broken_config_runs() {
    let repo = shop("");
    install(&repo, "mark", r#": > "$TEST_ROOT/ran""#);
    symlink(repo.root.join("bin/mark"), repo.main.join("claude")).unwrap();
    let agent = "agent = 'claude'\nagents.claude.command = ['./claude']\n";
    repo.write("spinney.toml", &format!("{agent}{}", gate("test", "mark")));
    Report::of(&mut prover(&repo)).has("config", "failure", "spinney trust").has(
        "proof",
        "failure",
        "spinney trust",
    );
    repo.write("spinney.toml", "\nagnet = 'x'");
    Report::of(&mut prover(&repo)).has("config", "failure", "line 2");
    assert!(!repo.root.join("ran").exists());
}

#[test]
fn missing_programs_and_containers_on_the_checkout_are_named() {
    let gates = [
        gate("missing", "CI=1 pytest -q"),
        gate("built-ins", "for n in 1 2; do echo $n; done; cd web && ./run"),
        gate("exec", "docker exec app pest"),
        gate("fixed", "docker compose exec -w /app app pest"),
        gate("script", "sh in-container.sh"),
        gate("follows", r#"docker exec -w "/app/.worktrees/$SPINNEY_SESSION" app pest"#),
        gate("own", r#"docker run -v "$PWD:/app" image pest"#),
    ];
    let repo = shop(&format!("[worktree]\nroot = '.worktrees'\n{}", gates.concat()));
    repo.write("in-container.sh", "exec docker exec app pest\n");
    install(&repo, "docker", "exit 1");
    let report = Report::of(&mut doctor(&repo));
    report.has("gate missing", "failure", "`pytest` is not on PATH");
    for name in ["gate exec", "gate fixed", "gate script"] {
        report.has(name, "warning", "mounted on the main checkout");
    }
    report.lacks("gate built-ins").lacks("gate follows").lacks("gate own");
}

#[test]
fn a_pattern_that_matches_no_file_is_named() {
    let slip = gate("slip", "true") + "paths = ['tests', 'scr/**']\n";
    let repo = shop(&(slip + &gate("right", "true") + "paths = ['src/**', '*.sh']"));
    let report = Report::of(&mut doctor(&repo));
    report.has("gate slip", "warning", "`scr/**` matches no tracked file");
    report.lacks("gate right");
}

#[test]
fn limits_of_the_machine_come_with_their_fix() {
    let repo = Repo::new();
    repo.configure("max_running = 4000000000\nworktree.root = '../home/.gitconfig/trees'");
    let report = Report::of(&mut doctor(&repo));
    report.has("worktree root", "failure", "cannot make worktrees");
    if cfg!(target_os = "linux") {
        report.has("watches", "warning", "max_user_watches=8000000000");
    }
}

#[test]
fn pull_requests_need_a_remote_and_gh() {
    let repo = shop("[landing]\nstrategy = 'pr'");
    Report::of(&mut doctor(&repo)).has("gh", "failure", "no remote");
    repo.git(&["remote", "add", "origin", "https://github.com/acme/shop"]);
    Report::of(&mut doctor(&repo)).has("gh", "failure", "not on PATH");
    install(&repo, "gh", "exit 4");
    Report::of(&mut doctor(&repo)).has("gh", "failure", "gh auth login");
}

#[test]
#[ignore = "needs gh"]
fn gh_reaches_the_repository() {
    let repo = shop("");
    let _github = GitHub::serve(&repo);
    Report::of(&mut doctor(&repo)).has("gh", "ok", "acme/shop");
}

#[test]
fn a_gate_that_runs_the_main_checkouts_code_is_caught() {
    let passed =
        "echo 'test result: ok. 2 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out'";
    let gates = [
        gate("honest", r#"[ -n "$SPINNEY_LOCKS" ] && sh check.sh"#) + "locks = ['db']\n",
        gate("scoped", "sh check.sh") + "paths = ['src']\n",
        gate("tests", r#"sh check.sh "$SPINNEY_MAIN""#),
        gate("linted", &format!("{passed} && sh -n src/more.s?")),
        gate("audit", "true"),
        gate("red", "echo no database; false"),
        gate("flaky", "sh check.sh || exit 75"),
    ];
    let steps = r#"[worktree]
        root = ".worktrees"
        on_remove = ': > "$TEST_ROOT/removed"'"#;
    let repo = shop(&format!("{steps}\n[resources.db]\n{}", gates.concat()));
    repo.write("src/more.sh", ":\n");
    symlink(repo.main.join("src/cart.sh"), repo.main.join("src/link.sh")).unwrap();
    repo.commit("Add more");
    Report::of(&mut prover(&repo))
        .has("proof honest", "ok", "red with 2 source files broken")
        .has("proof scoped", "ok", "red")
        .has("proof tests", "failure", "A path to the main checkout")
        .has("proof linted", "failure", "still pass")
        .has("proof audit", "skipped", "runs no tests")
        .has("proof red", "failure", "no database")
        .has("proof flaky", "warning", "not proven");
    assert!(repo.root.join("removed").exists());
    assert_nothing_is_left(&repo);
}

#[test]
fn a_linter_before_the_tests_proves_nothing_about_them() {
    let gates = [
        gate("honest-test", "sh -n src/cart.s? && sh check.sh"),
        gate("blind-test", r#"sh -n src/cart.s? && sh check.sh "$SPINNEY_MAIN""#),
        gate("strict-test", "npm test"),
        gate("syntax", "sh -n src/cart.s?"),
    ];
    let repo = shop(&gates.concat());
    repo.write("package.json", r#"{"scripts": {"pretest": "shellcheck", "test": "sh check.sh"}}"#);
    repo.commit("Add scripts");
    install(
        &repo,
        "npm",
        r#"[ -s src/cart.sh ] && sh -n src/cart.sh && sh check.sh "$SPINNEY_MAIN""#,
    );
    Report::of(&mut prover(&repo))
        .has("proof honest-test", "ok", "red with 1 source file emptied")
        .has("proof blind-test", "failure", "still pass with 1 source file emptied")
        .has("proof strict-test", "warning", "`shellcheck` may have ended it")
        .has("proof syntax", "ok", "red with 1 source file broken");
}

#[test]
fn a_gate_that_takes_changed_files_is_given_some() {
    let each = |name, command, paths| {
        gate(name, &format!(r#"for it in "$@"; do {command} || exit; done"#))
            + &format!("paths = ['{paths}']\n")
    };
    let gates = [
        each("syntax", r#"sh -n "$it""#, "src/**"),
        each("tests", r#"(. ./src/cart.s?; . "./$it")"#, "tests/**"),
        each("blind-tests", r#"(. "$SPINNEY_MAIN"/src/cart.s?; . "./$it")"#, "tests/**"),
        each("legacy", "false", "src/**"),
        each("unused", "false", "*.css"),
    ];
    Report::of(&mut prover(&shop(&gates.concat())))
        .has("proof syntax", "ok", "red")
        .has("proof tests", "ok", "red")
        .has("proof blind-tests", "failure", "still pass")
        .has("proof legacy", "warning", "narrow `paths`")
        .has("proof unused", "skipped", "no committed file");
}

#[test]
fn headers_are_source() {
    let repo = shop(&gate("test", ". ./cart.? && total "));
    repo.write("cart.h", "total() { :; }\n");
    repo.commit("Add a header");
    let report = Report::of(&mut prover(&repo));
    report.has("proof test", "ok", "1 source file");
}

#[test]
fn an_interrupted_proof_leaves_nothing_and_a_killed_one_is_cleared_by_the_next() {
    let wait = format!(r#"echo $$ > "$TEST_ROOT/pid"; {}; sh check.sh"#, held_until("go"));
    let repo = shop(&gate("test", &wait));
    let start = || {
        write(&repo.root.join("pid"), "");
        let terminal = Terminal::spawn(&prover(&repo), 100, 30);
        eventually("the gate runs", || repo.root_file("pid").ends_with('\n'));
        (terminal, repo.root_file("pid").trim().parse::<u32>().unwrap())
    };
    let (mut terminal, gate) = start();

    terminal.type_text("\x03");
    assert_eq!(terminal.wait_exit(), 130);
    assert!(!is_alive(gate));
    assert_nothing_is_left(&repo);

    let (terminal, gate) = start();
    kill(terminal.pid());
    eventually("the gate has ended", || !is_alive(gate));
    repo.release("go");
    Report::of(&mut prover(&repo)).has("proof test", "ok", "red");
    assert_nothing_is_left(&repo);
}

#[test]
fn a_virtualenv_whose_scripts_name_a_python_that_is_gone_is_found() {
    let repo = shop(&gate("test", ".venv/bin/pytest"));
    repo.write(".venv/.gitignore", "*\n");
    repo.write(".venv/pyvenv.cfg", "home = /usr/bin\n");
    let start_with = |lines: &str| {
        repo.write(".venv/bin/pytest", lines);
        let executable = fs::Permissions::from_mode(0o755);
        fs::set_permissions(repo.main.join(".venv/bin/pytest"), executable).unwrap();
        Report::of(&mut doctor(&repo))
    };
    let python = repo.root.join("old/.venv/bin/python");
    let shown = python.to_str().unwrap();
    let forms =
        [format!("#!{shown}\n"), format!("#!/bin/sh\n'''exec' \"{shown}\" \"$0\" \"$@\"\n")];
    for form in &forms {
        start_with(form).has("virtualenv", "warning", shown).has("gate test", "failure", shown);
    }
    write(&python, "");
    for form in &forms {
        start_with(form).lacks("virtualenv").lacks("gate test");
    }
}
