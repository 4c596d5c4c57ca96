//! A hook, a filter or a submodule that never answers holds up nothing.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use crate::support::sessions::{ONE_SHOT, held_until, is_alive};
use crate::support::{Repo, assert_contains, eventually, write};

/// A repository with the filter `stall`, which is used on `*.bin` once the test has configured it.
fn repo_with(tables: &str) -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "", tables);
    let (script, wait) = (repo.root.join("bin/stall"), held_until("go"));
    write(&script, &format!("#!/bin/sh\necho $$ >> \"$TEST_ROOT/stalled\"\n{wait}\ncat\n"));
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    repo.write(".gitattributes", "*.bin filter=stall\n");
    repo.commit("Add attributes");
    repo
}

fn stall_hook(repo: &Repo, name: &str) {
    fs::create_dir_all(repo.main.join(".git/hooks")).unwrap();
    fs::copy(repo.root.join("bin/stall"), repo.main.join(".git/hooks").join(name)).unwrap();
}

fn wait_for_stall(repo: &Repo) {
    eventually("git has stalled", || repo.root_file("stalled").ends_with('\n'));
}

/// Runs a command that cannot end while git stalls.
fn begin(repo: &Repo, args: &[&str]) -> Child {
    let child = repo.spinney(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_for_stall(repo);
    child
}

/// Expects the command to succeed, and to end what has stalled.
#[track_caller]
fn cut_short(repo: &Repo, args: &[&str]) {
    let mut command = repo.spinney(args).spawn().unwrap();
    eventually("the command has answered", || command.try_wait().unwrap().is_some());
    assert!(command.wait().unwrap().success());
    assert!(!repo.root_file("stalled").lines().any(|pid| is_alive(pid.parse().unwrap())));
}

fn discard_while_preparing(repo: &Repo) {
    let mut new = begin(repo, &["new", "--name", "one", "--prompt", "Add one"]);
    cut_short(repo, &["discard", "one"]);
    new.wait().unwrap();
    assert!(!repo.worktree("one").exists());
    assert_eq!(repo.git(&["branch", "--format=%(refname:short)"]), "main");
}

#[test]
fn discard_ends_a_post_checkout_hook() {
    let repo = repo_with("");
    stall_hook(&repo, "post-checkout");
    discard_while_preparing(&repo);
}

#[test]
fn discard_ends_a_submodule_that_does_not_check_out() {
    let (repo, library) = (repo_with(""), Repo::new());
    library.write(".gitattributes", "*.bin filter=stall\n");
    library.write("data.bin", "data\n");
    library.commit("Add data");
    let add = ["-c", "protocol.file.allow=always", "submodule", "--quiet", "add"];
    repo.git(&[&add[..], &[library.main.to_str().unwrap(), "library"]].concat());
    repo.commit("Add a library");
    repo.git(&["config", "--global", "filter.stall.smudge", "stall"]);
    discard_while_preparing(&repo);
}

#[test]
fn shutdown_ends_a_smudge_filter_and_the_session_starts_later() {
    let repo = repo_with("");
    repo.write("data.bin", "data\n");
    repo.commit("Add data");
    repo.git(&["config", "filter.stall.smudge", "stall"]);
    let mut new = begin(&repo, &["new", "--name", "one", "--prompt", "One\ndo: touch one"]);
    cut_short(&repo, &["shutdown"]);
    new.wait().unwrap();

    repo.release("go");
    repo.ok(&["resume", "one"]);
    repo.wait("one", "ready");
    assert_eq!(fs::read_to_string(repo.worktree("one").join("data.bin")).unwrap(), "data\n");
}

#[test]
fn a_time_out_fails_the_set_up_and_names_the_hook() {
    let repo = repo_with("[worktree]\ntimeout = '2s'");
    stall_hook(&repo, "post-checkout");
    let said = repo.refused(&["new", "--name", "one", "--prompt", "Add one"]);
    assert_contains(&said, "post-checkout hook failed: git hook did not finish in 2.0 s");
    assert!(!repo.worktree("one").exists());
}

fn stall_a_snapshot() -> Repo {
    let repo = repo_with("");
    repo.git(&["config", "filter.stall.clean", "stall"]);
    repo.start("one", "echo work > work.bin");
    wait_for_stall(&repo);
    repo
}

#[test]
fn shutdown_ends_a_snapshot_that_waits_for_a_clean_filter() {
    let repo = stall_a_snapshot();
    cut_short(&repo, &["shutdown"]);
    repo.release("go");
}

#[test]
fn discard_keeps_the_files_that_a_clean_filter_does_not_store() {
    let repo = stall_a_snapshot();
    cut_short(&repo, &["discard", "one"]);
    repo.release("go");
    repo.ok(&["restore", "one"]);
    assert_eq!(fs::read_to_string(repo.worktree("one").join("work.bin")).unwrap(), "work\n");
}

/// `one` is ready, and main has since changed a plain file and one that needs the smudge filter.
fn behind_the_base(tables: &str, filter: &str) -> Repo {
    let repo = repo_with(tables);
    repo.write("data.bin", "old\n");
    repo.commit("Add data");
    repo.start("one", "touch one");
    repo.wait("one", "ready");
    repo.write("README.md", "# newer\n");
    repo.write("data.bin", "new\n");
    repo.commit("Change data");
    // As with Git LFS, only new content needs the server.
    let smudge = format!("read -r it; [ $it = old ] || {filter}; echo $it");
    for (key, value) in [("smudge", &*smudge), ("clean", "cat"), ("required", "true")] {
        repo.git(&["config", &format!("filter.stall.{key}"), value]);
    }
    repo
}

#[track_caller]
fn assert_unmerged(repo: &Repo) {
    let read = |file| fs::read_to_string(repo.worktree("one").join(file)).unwrap();
    assert_eq!([read("README.md"), read("data.bin"), read("one")], ["# shop\n", "old\n", ""]);
}

#[test]
fn a_sync_whose_filter_fails_or_times_out_leaves_the_files_as_they_were() {
    for (filter, cause) in [("exit 1", "smudge filter stall failed"), ("stall", "did not finish")] {
        let repo = behind_the_base("[worktree]\ntimeout = '2s'", filter);
        assert_contains(&repo.refused(&["sync", "one"]), cause);
        assert_unmerged(&repo);
        repo.git(&["config", "filter.stall.smudge", "cat"]);
        repo.ok(&["sync", "one"]);
        assert_eq!(fs::read_to_string(repo.worktree("one").join("data.bin")).unwrap(), "new\n");
    }
}

#[test]
fn discard_ends_a_sync_and_restore_brings_back_the_files_from_before_it() {
    let repo = behind_the_base("", "stall");
    let mut sync = begin(&repo, &["sync", "one"]);
    cut_short(&repo, &["discard", "one"]);
    sync.wait().unwrap();
    repo.ok(&["restore", "one"]);
    assert_unmerged(&repo);
}

#[test]
fn stop_ends_the_merge_after_a_kept_landing_and_the_session_lands_again() {
    let repo = behind_the_base("", r#"case "$PWD" in */one) stall;; esac"#);
    let mut approve = begin(&repo, &["approve", "one", "--keep"]);
    cut_short(&repo, &["stop", "one"]);
    approve.wait().unwrap();
    assert_unmerged(&repo);
    assert_contains(&repo.show("one").to_string(), "`spinney sync` does that");

    repo.release("go");
    repo.ok(&["sync", "one"]);
    repo.ok(&["send", "one", "do: touch two"]);
    repo.wait("one", "ready");
    repo.ok(&["approve", "one"]);
    assert_eq!(repo.git(&["diff", "--name-only", "main~", "main"]), "two");
}

#[test]
fn discard_answers_while_a_restore_stalls_and_nothing_is_lost() {
    let repo = repo_with("");
    repo.start("one", "echo work > work.bin");
    repo.wait("one", "ready");
    repo.ok(&["discard", "one"]);
    repo.git(&["config", "filter.stall.smudge", "stall"]);
    let mut restore = begin(&repo, &["restore", "one"]);
    assert_contains(&repo.refused(&["discard", "one"]), "nothing is lost");
    restore.wait().unwrap();

    repo.release("go");
    repo.ok(&["restore", "one"]);
    assert_eq!(fs::read_to_string(repo.worktree("one").join("work.bin")).unwrap(), "work\n");
}

/// Approves `one`, which needs the smudge filter to be combined with the base.
fn stall_a_landing(tables: &str) -> (Repo, Child) {
    let repo = repo_with(&format!("{tables}\n[[gates]]\nname = 'test'\nrun = 'true'"));
    repo.git(&["config", "filter.stall.smudge", "stall"]);
    repo.start("one", "touch one");
    repo.wait("one", "ready");
    repo.write("data.bin", "data\n");
    repo.commit("Add data");
    let approve = begin(&repo, &["approve", "one"]);
    (repo, approve)
}

#[test]
fn an_approval_outlasts_a_shutdown_that_ends_its_filter() {
    let (repo, mut approve) = stall_a_landing("");
    cut_short(&repo, &["shutdown"]);
    approve.wait().unwrap();
    repo.release("go");
    repo.wait("one", "landed");
}

#[test]
fn a_landing_that_stalls_comes_back_at_the_time_out() {
    let (repo, mut approve) = stall_a_landing("[worktree]\ntimeout = '2s'");
    assert!(!approve.wait().unwrap().success());
    assert_contains(&repo.wait("one", "needs-you").to_string(), "did not finish in 2.0 s");
    repo.release("go");
}
