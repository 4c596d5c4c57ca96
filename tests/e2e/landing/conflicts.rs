//! Conflicts are foreseen while agents work, and the base can be brought into a session.

use serde_json::json;

use crate::support::sessions::{ONE_SHOT, RESIDENT, held_until};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

/// Nine lines, with `text` for line `at`.
fn list(at: usize, text: &str) -> String {
    (1..=9).map(|line| if line == at { format!("{text}\n") } else { format!("{line}\n") }).collect()
}

fn with_list(repo: Repo) -> Repo {
    repo.write("list.txt", &list(0, ""));
    repo.write("lib/one.txt", "one\n");
    repo.commit("Add a list");
    repo.configure(ONE_SHOT);
    repo
}

fn start_editing(repo: &Repo, name: &str, at: usize) {
    write(&repo.root.join(name), &list(at, name));
    repo.start(name, &format!(r#"cp "$TEST_ROOT/{name}" list.txt"#));
    repo.wait(name, "ready");
}

fn commit_on_base(repo: &Repo, at: usize) {
    repo.write("list.txt", &list(at, "base"));
    repo.commit("Change the list");
}

fn in_list(with: &str) -> serde_json::Value {
    json!([{"with": with, "files": ["list.txt"]}])
}

#[test]
fn a_conflict_is_told_from_an_overlap_while_the_agent_works() {
    let repo = with_list(Repo::new());
    start_editing(&repo, "a", 1);
    start_editing(&repo, "b", 9);
    repo.start("c", &format!("echo x > other.txt; {}", held_until("end")));
    repo.wait("c", "working");
    write(&repo.worktree("c").join("list.txt"), &list(1, "c"));
    repo.wait_for("c", "/conflicts", in_list("a"));
    assert_eq!(repo.show("c")["overlaps"], in_list("b"));
    let shown = repo.ok(&["show", "a"]);
    assert_contains(&shown, "conflicts with c in list.txt");
    assert_contains(&shown, "overlaps b in list.txt");
    assert_eq!(repo.git_in(&repo.worktree("a"), &["status", "-s"]).trim(), "M list.txt");

    write(&repo.worktree("c").join("list.txt"), &list(0, ""));
    repo.wait_for("a", "/conflicts", json!([]));
    repo.ok(&["discard", "b"]);
    repo.wait_for("a", "/overlaps", json!([]));
    repo.release("end");
}

#[test]
fn many_pairs_keep_their_own_verdicts_when_the_base_moves() {
    let repo = with_list(Repo::new());
    for (name, at) in [("a", 1), ("b", 3), ("c", 5), ("d", 7), ("e", 7), ("f", 7), ("g", 1)] {
        start_editing(&repo, name, at);
    }
    commit_on_base(&repo, 9);
    repo.wait_for("a", "/overlaps/0/with", json!("main"));
    let conflicts = ["a", "b", "g"].map(|name| repo.show(name)["conflicts"].clone());
    assert_eq!(conflicts, [in_list("g"), json!([]), in_list("a")]);
}

#[test]
fn a_commit_on_the_base_is_noticed_however_refs_are_stored() {
    let has_reftable = Repo::new().command("git").args(["init", "-h"]).output().unwrap();
    let has_reftable = String::from_utf8_lossy(&has_reftable.stdout).contains("ref-format");
    let reftable = has_reftable.then(|| Repo::init(&["--ref-format=reftable"]));
    for repo in [Repo::new()].into_iter().chain(reftable) {
        let repo = with_list(repo);
        start_editing(&repo, "a", 1);
        // Git gives up packing a reftable while a ref is written, as the turn's checkpoint is.
        eventually("the checkpoint is there", || {
            repo.ok(&["checkpoints", "a", "--json"]).trim() != "[]"
        });
        eventually("the refs are packed", || {
            repo.command("git").args(["pack-refs", "--all"]).status().unwrap().success()
        });
        commit_on_base(&repo, 9);
        repo.wait_for("a", "/overlaps", in_list("main"));
        assert_eq!(repo.show("a")["conflicts"], json!([]));
        commit_on_base(&repo, 1);
        repo.wait_for("a", "/conflicts", in_list("main"));
    }
}

#[test]
fn a_newer_session_is_not_blamed_for_a_conflict_with_the_base() {
    let repo = with_list(Repo::new());
    start_editing(&repo, "a", 1);
    commit_on_base(&repo, 1);
    repo.start("b", "echo 10 >> list.txt");
    repo.wait_for("a", "/overlaps", in_list("b"));
    assert_eq!(repo.show("a")["conflicts"], in_list("main"));
    assert_eq!(repo.show("b")["conflicts"], json!([]));
}

#[test]
fn folders_conflict_without_a_shared_file() {
    let repo = with_list(Repo::new());
    repo.start("a", "mv lib src; echo a > notes");
    repo.start("b", "echo two > lib/two.txt; mkdir notes; echo b > notes/b");
    repo.wait_for("a", "/conflicts", json!([{"with": "b", "files": ["notes", "src/two.txt"]}]));
}

#[test]
fn one_key_brings_the_base_in_and_the_gates_follow() {
    let gate = r#"gates = [{ name = "test", run = 'cp list.txt "$TEST_ROOT/checked"' }]"#;
    let repo = with_list(Repo::new());
    repo.configure(&format!("{gate}\n{ONE_SHOT}"));
    start_editing(&repo, "a", 1);
    commit_on_base(&repo, 9);
    let base = repo.git(&["rev-parse", "main"]);
    let ui = Terminal::spawn(&repo.spinney(&[]), 200, 30);
    ui.wait_for("overlaps main");
    ui.type_text("m");
    ui.wait_for("a is up to date with main");
    assert_eq!(repo.wait("a", "ready")["overlaps"], json!([]));
    assert_eq!(repo.root_file("checked"), list(1, "a").replace('9', "base"));
    assert_eq!(repo.git(&["rev-parse", "main"]), base);
    assert_contains(&repo.git(&["for-each-ref", "refs/spinney"]), "checkpoints");
    assert_contains(&repo.ok(&["sync", "a"]), "up to date");
    repo.ok(&["approve", "a"]);
    assert_eq!(repo.read("list.txt"), repo.root_file("checked"));
}

#[test]
fn sync_hands_a_conflict_to_the_agent() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    start_editing(&repo, "a", 1);
    commit_on_base(&repo, 1);
    assert_contains(&repo.ok(&["sync", "a"]), "a conflicts with main in list.txt");
    eventually("the agent is told", || repo.agent_log("a").contains("These files have conflicts"));
    repo.wait("a", "needs-you");
    write(&repo.worktree("a").join("list.txt"), &list(1, "both"));
    assert_eq!(repo.wait("a", "ready")["conflicts"], json!([]));
    assert_eq!(repo.read("list.txt"), list(1, "base"));
}

#[test]
fn sync_is_refused_in_a_turn_and_leaves_a_paused_session_paused() {
    let repo = with_list(Repo::new());
    repo.start("a", &format!("echo x > half.txt; {}", held_until("end")));
    eventually("the agent has begun", || repo.worktree("a").join("half.txt").exists());
    commit_on_base(&repo, 1);
    assert_contains(&repo.refused(&["sync", "a"]), "is in a turn");
    repo.ok(&["stop", "a"]);
    repo.ok(&["sync", "a"]);
    assert_eq!(repo.show("a")["state"], "paused");
    let read = |file| std::fs::read_to_string(repo.worktree("a").join(file)).unwrap();
    assert_eq!((read("list.txt"), read("half.txt")), (list(1, "base"), "x\n".into()));
}
