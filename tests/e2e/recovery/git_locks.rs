//! Git's lock files: those of a git that runs stay, and those of one that died go.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::{GATE, assert_lands, ready, start_ready};
use crate::support::sessions::{RESIDENT, held_until};
use crate::support::{Repo, assert_contains, eventually, write};

fn index_lock(repo: &Repo) -> PathBuf {
    repo.main.join(".git/worktrees/a/index.lock")
}

/// The user's `git commit -a` in the worktree, whose editor stays open until `saved` is released.
fn begin_commit(repo: &Repo) -> Child {
    repo.git_in(&repo.worktree("a"), &["add", "x"]);
    let editor = format!("touch \"$TEST_ROOT/editing\"; {}; echo Mine >", held_until("saved"));
    let mut git = repo.command("git");
    git.args(["commit", "-qa"]).current_dir(repo.worktree("a")).env("GIT_EDITOR", editor);
    let commit = git.spawn().unwrap();
    eventually("the editor is open", || repo.root.join("editing").exists());
    commit
}

#[track_caller]
fn finish_commit(repo: &Repo, mut commit: Child) {
    assert!(index_lock(repo).exists());
    repo.release("saved");
    assert!(commit.wait().unwrap().success());
    assert_eq!(repo.git(&["log", "-1", "--format=%s", "spinney/a"]), "Mine");
}

/// Has `git` answer one request, and leaves it waiting for the next.
fn converse(git: &mut Command, request: &str, answers: usize) -> Child {
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    git.stdin.as_mut().unwrap().write_all(request.as_bytes()).unwrap();
    let lines = BufReader::new(git.stdout.as_mut().unwrap()).lines();
    assert_eq!(lines.take(answers).count(), answers);
    git
}

#[test]
fn nothing_changes_a_worktree_under_the_users_open_commit() {
    let on_remove = "[worktree]\non_create = 'true'\non_remove = 'test $SPINNEY_SESSION != a || touch \"$TEST_ROOT/removed\"'";
    let repo = Repo::with_agent(RESIDENT, "", &format!("{on_remove}\n{GATE}"));
    start_ready(&repo, "a");
    repo.ok(&["send", "a", "do: touch y"]);
    repo.wait("a", "ready");
    let commit = begin_commit(&repo);
    for command in [&["approve", "a"][..], &["rewind", "a", "1"], &["discard", "a"]] {
        let said = repo.refused(command);
        assert_contains(&said, "has it locked");
        assert_contains(&said, &commit.id().to_string());
    }
    assert!(repo.worktree("a").join("y").exists() && !repo.root.join("removed").exists());
    finish_commit(&repo, commit);
    assert_lands(&repo, "a");
}

#[test]
fn a_commit_that_the_user_opens_while_the_landings_gates_run_is_left_alone() {
    let run = format!("touch \"$TEST_ROOT/gating\"; {}", held_until("go"));
    let gate = format!("[[gates]]\nname = 'late'\nwhen = 'land'\nrun = '{run}'");
    let repo = Repo::with_agent(RESIDENT, "", &gate);
    start_ready(&repo, "a");
    repo.ok(&["approve", "a", "--no-wait"]);
    eventually("the gate runs", || repo.root.join("gating").exists());
    let commit = begin_commit(&repo);
    repo.release("go");
    assert_contains(repo.wait("a", "needs-you")["detail"].as_str().unwrap(), "has it locked");
    finish_commit(&repo, commit);
}

#[test]
fn the_lock_of_a_killed_git_does_not_hold_up_a_landing_while_an_editor_reads_objects() {
    let repo = ready();
    let mut git = repo.command("git");
    git.args(["-c", "core.quotepath=false", "-C"]).arg(repo.worktree("a"));
    let mut reader = converse(git.args(["cat-file", "--batch-check"]), "HEAD\n", 1);
    write(&index_lock(&repo), "");
    assert_lands(&repo, "a");
    reader.wait().unwrap();
}

#[test]
fn after_a_crash_a_git_that_is_pointed_at_the_repository_keeps_its_lock() {
    let ways: [fn(&mut Command, &Repo); 4] = [
        |git, repo| _ = git.env("GIT_DIR", repo.main.join(".git")),
        |git, _| _ = git.arg("--git-dir=shop/.git"),
        |git, _| _ = git.args(["--git-dir", "shop/.git/worktrees/a"]),
        |git, repo| _ = git.current_dir(repo.main.join(".git/refs")),
    ];
    let repo = ready();
    for point in ways {
        repo.git(&["branch", "-f", "old"]);
        let mut git = repo.command("git");
        point(git.current_dir(&repo.root), &repo);
        git.args(["update-ref", "--stdin"]);
        let mut git = converse(&mut git, "start\ndelete refs/heads/old\nprepare\n", 2);
        repo.kill_daemon();
        repo.wait("a", "ready");
        assert!(repo.main.join(".git/packed-refs.lock").exists());
        git.wait().unwrap();
    }
}

#[test]
fn a_dead_lock_goes_once_the_git_that_might_own_it_has_ended_even_under_a_later_daemon() {
    let repo = ready();
    let lock = repo.main.join(".git/packed-refs.lock");
    let mut git = converse(repo.command("git").args(["update-ref", "--stdin"]), "start\n", 1);
    fs::write(&lock, "").unwrap();
    repo.kill_daemon();
    repo.ok(&["list"]);
    repo.ok(&["shutdown"]);
    repo.wait("a", "ready");
    assert!(lock.exists());
    git.wait().unwrap();
    eventually("the lock has gone", || !lock.exists());
}

#[test]
fn a_landed_worktree_goes_once_the_git_that_had_it_locked_has_ended() {
    let on_land = format!("touch \"$TEST_ROOT/landed\"; {}", held_until("go"));
    let steps = format!(
        "[worktree]\non_remove = 'test $SPINNEY_SESSION != a || echo >> \"$TEST_ROOT/removed\"'\n[landing]\non_land = '{on_land}'"
    );
    let repo = Repo::with_agent(RESIDENT, "", &format!("{steps}\n{GATE}"));
    start_ready(&repo, "a");
    let mut approve = repo.spinney(&["approve", "a"]);
    let approve = approve.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("it has landed", || repo.root.join("landed").exists());
    write(&repo.worktree("a").join("x"), "later\n");
    let mut commit = begin_commit(&repo);
    repo.release("go");
    let approved = approve.wait_with_output().unwrap();
    assert!(approved.status.success());
    assert_contains(&String::from_utf8_lossy(&approved.stderr), &commit.id().to_string());
    repo.ok(&["shutdown"]);
    assert!(index_lock(&repo).exists() && !repo.root.join("removed").exists());

    repo.release("saved");
    assert!(commit.wait().unwrap().success());
    assert_contains(&repo.wait("a", "landed")["notes"].to_string(), "did not land");
    assert_contains(&repo.ok(&["clean"]), "its files changed after the landing");
    assert!(!repo.worktree("a").exists());
    assert_eq!(repo.root_file("removed"), "\n");
    assert_contains(&repo.git(&["log", "--format=%s", "--glob=refs/spinney/1/removed"]), "Mine");
}
