//! A worktree, its files, its branch or git's record of it is deleted by hand.

use std::fs;

use super::{agent_of, assert_blocked, assert_lands, keep_busy, ready};
use crate::support::sessions::is_alive;
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually};

fn remove_with_git(repo: &Repo) {
    repo.git(&["worktree", "remove", "--force", repo.worktree("a").to_str().unwrap()]);
}

#[test]
fn a_deleted_worktree_comes_back_with_the_work_of_an_unfinished_turn() {
    let ways: [fn(&Repo); 3] = [
        |repo| fs::remove_dir_all(repo.worktree("a")).unwrap(),
        remove_with_git,
        |repo| {
            remove_with_git(repo);
            repo.git(&["branch", "-D", "spinney/a"]);
        },
    ];
    for delete in ways {
        let repo = ready();
        keep_busy(&repo, "a", "git add x; git commit -qm One; echo half > y");
        let agent = agent_of(&repo, "a");
        assert_contains(&repo.ok(&["diff", "a"]), "+half");
        delete(&repo);
        assert_blocked(&repo, "a", "was deleted. `spinney restore a`");
        eventually("its agent has stopped", || !is_alive(agent));
        assert_contains(&repo.refused(&["approve", "a", "--force"]), "was deleted");

        repo.ok(&["restore", "a"]);
        assert_eq!(repo.git_in(&repo.worktree("a"), &["branch", "--show-current"]), "spinney/a");
        assert_lands(&repo, "a");
        assert_eq!(repo.read("y"), "half\n");
    }
}

#[test]
fn a_snapshot_from_the_middle_of_the_deletion_is_not_what_comes_back() {
    let repo = ready();
    keep_busy(&repo, "a", "echo half > y");
    repo.ok(&["diff", "a"]);
    for file in ["y", "README.md"] {
        fs::remove_file(repo.worktree("a").join(file)).unwrap();
        repo.ok(&["diff", "a"]);
    }
    fs::remove_dir_all(repo.worktree("a")).unwrap();
    assert_blocked(&repo, "a", "was deleted");
    repo.ok(&["discard", "a"]);
    repo.ok(&["restore", "a"]);
    assert_lands(&repo, "a");
    assert_eq!(repo.read("y"), "half\n");
}

#[test]
fn commits_that_no_snapshot_has_seen_come_back_with_the_other_files() {
    let repo = ready();
    repo.ok(&["shutdown"]);
    fs::write(repo.worktree("a").join("late"), "unseen\n").unwrap();
    repo.git_in(&repo.worktree("a"), &["add", "late"]);
    repo.git_in(&repo.worktree("a"), &["commit", "-qm", "Late"]);
    remove_with_git(&repo);
    assert_blocked(&repo, "a", "was deleted");
    repo.ok(&["restore", "a"]);
    assert_lands(&repo, "a");
    assert_eq!(repo.read("late"), "unseen\n");
}

#[test]
fn an_emptied_worktree_is_no_change_to_approve() {
    let repo = ready();
    repo.kill_daemon();
    fs::write(repo.worktree("a").join("staged"), "only here\n").unwrap();
    repo.git_in(&repo.worktree("a"), &["add", "staged"]);
    for file in ["x", "staged", "README.md", "spinney.toml"] {
        fs::remove_file(repo.worktree("a").join(file)).unwrap();
    }
    assert_blocked(&repo, "a", "every file in");
    repo.refused(&["approve", "a", "--force"]);
    repo.ok(&["restore", "a"]);
    assert_eq!(repo.git_in(&repo.worktree("a"), &["show", ":staged"]), "only here");
    assert_lands(&repo, "a");
}

#[test]
fn a_pruned_worktree_is_recorded_again_with_its_files_as_they_are() {
    let repo = ready();
    repo.ok(&["shutdown"]);
    let away = repo.root.join("away");
    fs::rename(repo.worktree("a"), &away).unwrap();
    repo.git(&["worktree", "prune"]);
    fs::write(away.join("unseen"), "later\n").unwrap();
    fs::rename(away, repo.worktree("a")).unwrap();
    assert_blocked(&repo, "a", "git's record of");
    repo.ok(&["restore", "a"]);
    assert_lands(&repo, "a");
    assert_eq!(repo.read("unseen"), "later\n");
    repo.wait("a", "landed");
    assert!(!repo.worktree("a").exists());
    assert_eq!(repo.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_deleted_branch_comes_back_with_its_commits() {
    let repo = ready();
    repo.git_in(&repo.worktree("a"), &["add", "x"]);
    repo.git_in(&repo.worktree("a"), &["commit", "-qm", "One"]);
    let tip = repo.git(&["rev-parse", "spinney/a"]);
    repo.git(&["update-ref", "-d", "refs/heads/spinney/a"]);
    assert_contains(&repo.refused(&["approve", "a"]), "the branch spinney/a was deleted");
    assert_blocked(&repo, "a", "spinney restore a");
    repo.ok(&["restore", "a"]);
    assert_eq!(repo.git(&["rev-parse", "spinney/a"]), tip);
    assert_lands(&repo, "a");
}

#[test]
fn a_folder_that_is_no_longer_the_worktree_is_left_alone() {
    let repo = ready();
    fs::remove_file(repo.worktree("a").join(".git")).unwrap();
    repo.refused(&["approve", "a"]);
    assert_blocked(&repo, "a", "was deleted");
    repo.spinney(&["restore", "a"]).output().unwrap();
    assert_contains(repo.wait("a", "needs-you")["detail"].as_str().unwrap(), "is in the way");
    fs::rename(repo.worktree("a"), repo.root.join("rest")).unwrap();
    repo.ok(&["restore", "a"]);
    assert_lands(&repo, "a");
}

#[test]
fn the_resume_key_repairs_a_deleted_worktree() {
    let repo = ready();
    remove_with_git(&repo);
    assert_blocked(&repo, "a", "was deleted");
    let ui = Terminal::spawn(&repo.spinney(&[]), 100, 30);
    ui.wait_for("blocked");
    ui.type_text("p");
    repo.wait("a", "paused");
    assert_eq!(fs::read_to_string(repo.worktree("a").join("x")).unwrap(), "good\n");
}
