//! Conflicts are foreseen while agents work.

use serde_json::json;

use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, assert_contains, write};

/// Nine lines, with `text` for line `at`.
fn list(at: usize, text: &str) -> String {
    (1..=9).map(|line| if line == at { format!("{text}\n") } else { format!("{line}\n") }).collect()
}

fn with_list(repo: Repo, tables: &str) -> Repo {
    repo.write("list.txt", &list(0, ""));
    repo.write("lib/one.txt", "one\n");
    repo.commit("Add a list");
    repo.configure(&format!("{ONE_SHOT}\n{tables}"));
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
    let repo = with_list(Repo::new(), "");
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
fn a_commit_on_the_base_is_noticed_however_refs_are_stored() {
    let has_reftable = Repo::new().command("git").args(["init", "-h"]).output().unwrap();
    let has_reftable = String::from_utf8_lossy(&has_reftable.stdout).contains("ref-format");
    let reftable = has_reftable.then(|| Repo::init(&["--ref-format=reftable"]));
    for repo in [Repo::new()].into_iter().chain(reftable) {
        let repo = with_list(repo, "");
        start_editing(&repo, "a", 1);
        repo.git(&["pack-refs", "--all"]);
        commit_on_base(&repo, 9);
        repo.wait_for("a", "/overlaps", in_list("main"));
        assert_eq!(repo.show("a")["conflicts"], json!([]));
        commit_on_base(&repo, 1);
        repo.wait_for("a", "/conflicts", in_list("main"));
    }
}

#[test]
fn a_newer_session_is_not_blamed_for_a_conflict_with_the_base() {
    let repo = with_list(Repo::new(), "");
    start_editing(&repo, "a", 1);
    commit_on_base(&repo, 1);
    repo.start("b", "echo 10 >> list.txt");
    repo.wait_for("a", "/overlaps", in_list("b"));
    assert_eq!(repo.show("a")["conflicts"], in_list("main"));
    assert_eq!(repo.show("b")["conflicts"], json!([]));
}

#[test]
fn folders_conflict_without_a_shared_file() {
    let repo = with_list(Repo::new(), "");
    repo.start("a", "mv lib src; echo a > notes");
    repo.start("b", "echo two > lib/two.txt; mkdir notes; echo b > notes/b");
    repo.wait_for("a", "/conflicts", json!([{"with": "b", "files": ["notes", "src/two.txt"]}]));
}
