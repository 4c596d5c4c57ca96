//! What a command gate is given, what is kept of its runs, and how it is tried on the base.

use std::net::{TcpListener, TcpStream};
use std::path::Path;

use serde_json::{Value, json};

use crate::support::sessions::{ONE_SHOT, held_until, is_alive};
use crate::support::{Repo, assert_contains, eventually, write};

fn gate(command: &str, rest: &str) -> String {
    format!("[[gates]]\nname = 'test'\nrun = '''{command} '''\n{rest}\n")
}

fn without_fixes(command: &str, rest: &str) -> Repo {
    Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &gate(command, rest))
}

fn result(repo: &Repo, name: &str, state: &str) -> Value {
    repo.wait(name, state)["gates"][0].clone()
}

fn read(path: &Value) -> String {
    std::fs::read_to_string(path.as_str().unwrap()).unwrap()
}

#[test]
fn changed_files_that_exist_are_arguments_and_never_options() {
    let list = r#"echo "$#:$*" > "$TEST_ROOT/$SPINNEY_CHECKED_SESSION""#;
    let repo = without_fixes(list, "paths = ['*.js']");
    repo.write("old.js", "old");
    repo.commit("Add a script");
    repo.start("adds", "touch ./-rf.js 'a b.js' other; rm old.js");
    repo.start("deletes", "rm old.js");
    repo.start("other", "touch other");
    assert_eq!(result(&repo, "other", "ready")["status"], "skipped");
    for (name, arguments) in [("adds", "2:./-rf.js a b.js\n"), ("deletes", "0:\n")] {
        repo.wait(name, "ready");
        assert_eq!(repo.root_file(name), arguments);
    }
}

#[test]
fn a_command_that_takes_files_gets_them_all_without_paths() {
    let repo = without_fixes(r#"for it in "$@"; do grep -q good "$it" || exit; done"#, "");
    repo.start("good", "echo good > a");
    repo.start("bad", "mkdir .b; echo good > a; echo bad > .b/c");
    assert_eq!(result(&repo, "good", "ready,needs-you")["status"], "passed");
    assert_eq!(result(&repo, "bad", "ready,needs-you")["status"], "failed");
}

#[test]
fn a_change_to_a_submodule_is_one_to_the_paths_in_it() {
    let repo = without_fixes("false", "paths = ['libs/core/**']");
    let library = Repo::new();
    library.write("newer", "");
    library.commit("Add a file");
    let url = library.main.to_str().unwrap();
    repo.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", url, "libs/core"]);
    repo.commit("Add a submodule");
    repo.start("named", "git -C libs/core checkout -q HEAD~");
    repo.start("other", "touch libs/co");
    assert_eq!(result(&repo, "named", "ready,needs-you")["status"], "failed");
    assert_eq!(result(&repo, "other", "ready,needs-you")["status"], "skipped");
}

#[test]
fn a_command_of_several_lines_stops_at_the_first_that_fails() {
    let repo = without_fixes("\ntest -e linted\ntest -e tested\n", "");
    repo.start("both", "touch linted tested");
    repo.start("last", "touch tested");
    assert_eq!(result(&repo, "both", "ready,needs-you")["status"], "passed");
    assert_eq!(result(&repo, "last", "ready,needs-you")["status"], "failed");
}

#[test]
fn too_many_files_for_one_line_are_all_checked_in_batches() {
    let repo = without_fixes(r#"echo $# >> "$TEST_ROOT/counts""#, "paths = ['*.js']");
    repo.start("a", &format!("for n in $(seq 600); do : > $n-{}.js; done", "x".repeat(200)));
    repo.wait("a", "ready");
    let counts: Vec<u32> = repo.root_file("counts").lines().map(|n| n.parse().unwrap()).collect();
    assert_eq!((counts.len(), counts.iter().sum()), (2, 600));
}

#[test]
fn a_matrix_sums_its_tests_and_names_the_combination_that_fails() {
    let command = "echo 'test result: ok. 2 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s'; test ! -e $DB$V";
    let repo = without_fixes(command, "matrix = { DB = ['my', 'pg'], V = ['1', '2'] }");
    repo.start("good", "touch x");
    repo.start("bad", "touch pg1");
    assert_eq!(result(&repo, "good", "ready")["tests"]["passed"], 8);
    let bad = result(&repo, "bad", "needs-you");
    assert_contains(bad["detail"].as_str().unwrap(), "exited with 1 (DB=pg, V=1)");
    let evidence = Path::new(bad["log"].as_str().unwrap()).with_file_name("run.json");
    let evidence: Value = serde_json::from_str(&read(&json!(evidence))).unwrap();
    assert_eq!(evidence["variables"], json!({"DB": "pg", "V": "1"}));
    assert_eq!(evidence["tree"], repo.show("bad")["tree"]);
}

#[test]
fn only_artifacts_that_the_run_wrote_are_kept() {
    let command = "echo new > shots/new.png; ln -s ../x shots/link.png";
    let repo = without_fixes(command, "artifacts = ['shots/*.png']");
    repo.write(".gitignore", "shots\n");
    repo.commit("Ignore screenshots");
    repo.write("shots/old.png", "");
    repo.write(".worktreeinclude", "shots\n");
    repo.start("a", "touch x");
    let kept = result(&repo, "a", "ready")["artifacts"].clone();
    std::fs::remove_dir_all(repo.worktree("a").join("shots")).unwrap();
    assert_eq!(kept.as_array().unwrap().iter().map(read).collect::<Vec<_>>(), ["new\n"]);
}

#[test]
fn an_infra_pattern_counts_anywhere_in_the_output_of_a_failure() {
    let repo = without_fixes("echo no database; seq 99999; test -e ok", "infra = ['^no data']");
    repo.start("fails", "touch x");
    repo.start("passes", "touch ok");
    assert_eq!(result(&repo, "fails", "needs-you")["cause"], "infra");
    repo.wait("passes", "ready");
}

#[test]
fn the_agent_is_shown_a_failure_from_the_middle_of_the_log() {
    let command = "test -e fixed && exit; seq 5000; echo 'error: a typo'; echo 'do: touch fixed'; seq 5000; exit 1";
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 1", &gate(command, ""));
    repo.start("a", "touch x");
    assert_eq!(result(&repo, "a", "ready,needs-you")["status"], "passed");
}

#[test]
fn the_agent_is_shown_what_a_verbose_go_test_said_before_it_failed() {
    let command = "test -e fixed && exit; seq 5000; echo '=== RUN   TestA'; echo 'do: touch fixed'; \
        seq 50; echo '--- FAIL: TestA (0.00s)'; seq 5000; exit 1";
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 1", &gate(command, ""));
    repo.start("a", "touch x");
    assert_eq!(result(&repo, "a", "ready,needs-you")["status"], "passed");
}

#[test]
#[ignore = "the server and the client of the test below"]
fn peer() {
    let (Ok(role), Ok(port)) = (std::env::var("ROLE"), std::env::var("SPINNEY_PORT")) else {
        return;
    };
    let address = format!("127.0.0.1:{port}");
    match role.as_str() {
        "server" => TcpListener::bind(address).unwrap().incoming().for_each(drop),
        _ => drop(TcpStream::connect(address).unwrap()),
    }
}

#[test]
fn a_gate_gets_a_server_of_its_own_or_is_told_why_not() {
    let program = std::env::current_exe().unwrap();
    let peer = format!("'{}' --ignored --exact gate::command_gates::peer", program.display());
    let serve = format!(
        "serve = true\n[worktree]\nserve = '''echo $SPINNEY_PORT > \"$TEST_ROOT/port\"; \
         test -e broken && echo bad import && exit 3; \
         echo $$ > \"$TEST_ROOT/pid\"; export ROLE=server; exec {peer}'''"
    );
    let repo = without_fixes(&format!("ROLE=client {peer}"), &serve);
    repo.start("works", "touch x");
    repo.wait("works", "ready");
    assert!(!is_alive(repo.root_file("pid").trim().parse().unwrap()));

    repo.start("broken", "touch broken");
    let broken = result(&repo, "broken", "needs-you");
    assert_contains(broken["detail"].as_str().unwrap(), "its server, which exited with 3");
    assert_eq!(read(&broken["log"]), "bad import\n");

    let _other = TcpListener::bind(format!("127.0.0.1:{}", repo.root_file("port").trim())).unwrap();
    repo.start("taken", "touch x");
    let taken = result(&repo, "taken", "needs-you");
    assert_eq!(taken["cause"], "infra");
    assert_contains(taken["detail"].as_str().unwrap(), "another server answers");
}

/// A gate that fails with changes, and runs `on_base` where there are none.
fn tried_on_base(on_base: &str) -> Repo {
    let command = format!(
        "test -e x && echo 'do: echo more >> x' && exit 1; cat .env >> \"$TEST_ROOT/base\"; {on_base}"
    );
    let steps = r#"[worktree]
on_create = 'mkdir "$TEST_ROOT/db-$SPINNEY_PORT"'
on_remove = 'rmdir "$TEST_ROOT/db-$SPINNEY_PORT" '"#;
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 2", &gate(&command, steps));
    write(&repo.main.join(".git/info/exclude"), ".env\n");
    repo.write(".env", "ran\n");
    repo.start("a", "touch x");
    repo
}

fn assert_only_sessions_have_databases(repo: &Repo, sessions: usize) {
    let entries = || repo.root.read_dir().unwrap().flatten();
    let databases =
        || entries().filter(|it| it.file_name().to_string_lossy().starts_with("db-")).count();
    eventually("the checks' are dropped", || databases() == sessions);
}

#[test]
fn a_failure_on_the_base_is_found_once_and_reaches_no_further_agent() {
    let repo = tried_on_base("exit 1");
    assert_eq!(result(&repo, "a", "needs-you")["cause"], "base");
    assert_only_sessions_have_databases(&repo, 1);
    repo.start("b", "touch x");
    assert_eq!(result(&repo, "b", "needs-you")["cause"], "base");
    assert_eq!(std::fs::read_to_string(repo.worktree("b").join("x")).unwrap(), "");
    assert_eq!(repo.root_file("base"), "ran\n");
}

#[test]
fn a_base_that_passes_or_has_an_accident_takes_no_blame() {
    for (on_base, runs) in [("true", 1), ("exit 75", 2)] {
        let repo = tried_on_base(on_base);
        assert_eq!(result(&repo, "a", "needs-you")["cause"], "code");
        assert_eq!(repo.root_file("base"), "ran\n".repeat(runs));
    }
}

#[test]
fn a_crash_on_the_base_leaves_no_database() {
    let repo = tried_on_base(&format!("{}; exit 1", held_until("go")));
    eventually("the base is being tried", || !repo.root_file("base").is_empty());
    repo.kill_daemon();
    repo.release("go");
    assert_eq!(result(&repo, "a", "needs-you")["cause"], "base");
    assert_only_sessions_have_databases(&repo, 1);
    assert_eq!(repo.root_file("base"), "ran\n".repeat(2));
}
