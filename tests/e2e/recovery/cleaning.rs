//! What spinney or `setup` put in a worktree is deleted, as by `git clean -x`.

use std::fs;

use crate::support::sessions::RESIDENT;
use crate::support::{Repo, assert_contains, write};

fn project(worktree: &str, gate: &str) -> Repo {
    let tables = format!("[worktree]\n{worktree}\n[[gates]]\nname = 'test'\nrun = '{gate}'");
    let repo = Repo::with_agent(RESIDENT, "", &tables);
    repo.write(".git/info/exclude", "node_modules/\n.env*\n.hooks/\n");
    repo
}

fn changed_files(repo: &Repo) -> String {
    repo.git(&["show", "--name-only", "--format=", "main"])
}

#[test]
fn cleaned_clones_and_links_are_back_before_a_gate_and_do_not_land() {
    let repo = project("", "cat node_modules/lib/index.js  .env");
    for file in ["node_modules/lib/index.js", ".env", ".claude/settings.json"] {
        repo.write(file, "main\n");
    }
    repo.start("a", "git clean -fdxq; echo good > x");
    let session = repo.wait("a", "ready,needs-you");
    assert_eq!(session["state"], "ready", "{session}");
    assert_contains(&session["notes"].to_string(), "Put back what was deleted");
    assert!(repo.worktree("a").join(".claude/settings.json").exists());
    assert_eq!(repo.git_in(&repo.worktree("a"), &["status", "--porcelain"]), "?? x");
    repo.ok(&["approve", "a"]);
    assert_eq!(changed_files(&repo), "x");
}

#[test]
fn what_was_replaced_stays_and_nothing_new_is_cloned() {
    let repo = project("", "true");
    for file in ["node_modules/lib/index.js", ".env", ".env.test"] {
        repo.write(file, "main\n");
    }
    repo.start("a", "echo good > x");
    repo.wait("a", "ready");
    repo.write(".env.local", "main\n");
    let worktree = repo.worktree("a");
    repo.git_in(&worktree, &["clean", "-fdXq"]);
    write(&worktree.join(".env"), "mine\n");
    write(&worktree.join("node_modules/other/index.js"), "mine\n");
    repo.ok(&["check", "a", "--again"]);
    let read = |file| fs::read_to_string(worktree.join(file)).ok();
    assert_eq!(read(".env").as_deref(), Some("mine\n"));
    assert_eq!(read(".env.test").as_deref(), Some("main\n"));
    assert_eq!([read(".env.local"), read("node_modules/lib/index.js")], [None, None]);
}

#[test]
fn dependencies_that_are_cleaned_away_come_back_from_the_store() {
    for is_cloned in [false, true] {
        let setup = "mkdir -p node_modules; touch node_modules/lib; echo >> \"$TEST_ROOT/setups\"";
        let repo = project(&format!("setup = '{setup}'"), "test -e node_modules/lib");
        if is_cloned {
            repo.write("node_modules/lib", "");
        }
        repo.start("a", "echo good > x");
        repo.wait("a", "ready");
        write(&repo.root.join("setups"), "");
        repo.git_in(&repo.worktree("a"), &["clean", "-fdXq"]);
        for _ in 0..2 {
            repo.ok(&["check", "a", "--again"]);
            assert_eq!(repo.root_file("setups"), "");
            assert!(repo.worktree("a").join("node_modules/lib").exists());
        }
    }
}

#[test]
fn commit_hooks_that_were_cleaned_away_after_the_gates_still_run() {
    let repo = project("", "true");
    repo.write(".hooks/pre-commit", "#!/bin/sh\ntouch \"$TEST_ROOT/hooked\"\n");
    assert!(repo.command("chmod").args(["+x", ".hooks/pre-commit"]).status().unwrap().success());
    repo.git(&["config", "core.hooksPath", ".hooks"]);
    repo.start("a", "echo good > x");
    repo.wait("a", "ready");
    repo.git_in(&repo.worktree("a"), &["clean", "-fdXq"]);
    repo.ok(&["approve", "a"]);
    assert!(repo.root.join("hooked").exists());
    assert_eq!(changed_files(&repo), "x");
}
