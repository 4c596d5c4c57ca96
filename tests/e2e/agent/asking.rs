//! Questions, which `new --ask` starts.

use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, assert_contains, eventually, write};

const SET_UP: &str = r#"
[worktree]
setup = 'echo setup >> "$TEST_ROOT/ran"'
on_create = 'echo on_create >> "$TEST_ROOT/ran"'
on_remove = 'echo on_remove >> "$TEST_ROOT/ran"'
"#;

const GATE: &str = r#"
[[gates]]
name = "test"
run = 'echo gate >> "$TEST_ROOT/ran"; test ! -e bug'
"#;

fn ask(repo: &Repo, script: &str) {
    repo.ok(&["new", "--ask", "--name", "why", &format!("Why is it so?\ndo: {script}")]);
}

#[test]
fn a_question_is_answered_without_set_up_gates_or_a_call() {
    let repo = Repo::with_agent(ONE_SHOT, "", &[SET_UP, GATE].concat());
    repo.write(".gitignore", "node_modules\n.env\nCLAUDE.local.md\n");
    repo.commit("Ignore");
    for file in ["node_modules/a/index.js", ".env", "CLAUDE.local.md"] {
        repo.write(file, "A=1\n");
    }
    ask(&repo, r#"spinney report done "$(printf 'Because.\n\n1. It rounds.')""#);
    let session = repo.wait("why", "answered");
    assert!(session["reason"].is_null() && session["gates"] == serde_json::json!([]), "{session}");
    assert!(repo.ok(&["show", "why"]).trim_end().ends_with("Because.\n\n1. It rounds."));
    let has = |file| repo.worktree("why").join(file).exists();
    assert!(has("README.md") && has("CLAUDE.local.md") && !has("node_modules") && !has(".env"));
    assert_contains(&repo.refused(&["approve", "why", "--force"]), "no changes");

    repo.ok(&["shutdown"]);
    repo.ok(&["send", "why", "And where?\ndo: spinney report done 'In tax.js'"]);
    assert_eq!(repo.wait("why", "answered")["summary"], "In tax.js");
    assert_eq!(repo.root_file("ran"), "");
    assert!(repo.inbox().is_empty());
    assert_contains(&repo.ok(&["digest"]), "1 answered");
    assert!(!repo.ok(&["events", "why"]).contains("needs-you"));

    // Calls come in order, so one for the question would be here first.
    repo.start("task", "touch a");
    eventually("the user is called", || repo.root_file("desktop").contains("task"));
    assert!(!repo.root_file("desktop").contains("why"));
    let before = repo.root_file("ran");
    repo.ok(&["discard", "why"]);
    assert_eq!(repo.root_file("ran"), before);
}

#[test]
fn a_question_that_changes_files_is_checked_like_any_work() {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &[SET_UP, GATE].concat());
    ask(&repo, "touch bug");
    assert_eq!(repo.wait("why", "needs-you")["reason"], "gates-failed");
    assert_contains(&repo.refused(&["approve", "why"]), "has not passed test");
    repo.ok(&["send", "why", "do: rm bug"]);
    repo.wait("why", "answered");

    write(&repo.worktree("why").join("fix"), "by hand\n");
    assert_eq!(repo.wait("why", "ready")["gates"][0]["status"], "passed");
    repo.ok(&["approve", "why"]);
    assert_eq!(repo.read("fix"), "by hand\n");
}

#[test]
fn a_question_needs_no_decision_on_the_database_until_a_gate_would_get_it() {
    let repo = Repo::with_agent(ONE_SHOT, "", GATE);
    repo.write(".gitignore", ".env\n");
    repo.commit("Ignore");
    repo.write(".env", "DATABASE_URL=postgres://localhost/shop\n");
    assert_contains(&repo.refused(&["new", "Add a cart"]), "spinney trust --database");
    ask(&repo, "true");
    repo.wait("why", "answered");
    repo.ok(&["send", "why", "do: touch a"]);
    repo.wait("why", "needs-you");
    assert_contains(&repo.ok(&["show", "why"]), "spinney trust --database");
    assert_eq!(repo.root_file("ran"), "");
    repo.ok(&["trust", "--database"]);
    repo.ok(&["check", "why"]);
    repo.wait("why", "ready");
}

#[test]
fn a_question_takes_no_issue() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.write(".spinney/issues/1.md", "# Cart\n");
    assert_contains(&repo.refused(&["new", "--ask", "1"]), "takes a question in quotes");
}
