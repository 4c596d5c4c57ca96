//! A repository that is moved, copied or replaced by another, and a worktree that is moved.

use std::fs;
use std::path::{Path, PathBuf};

use super::{GATE, agent_of, assert_blocked, assert_lands, keep_busy, notice, ready, start_ready};
use crate::support::sessions::{RESIDENT, is_alive};
use crate::support::{Repo, assert_contains, stdout_of};

fn rename(repo: &Repo, from: &str, to: &str) {
    fs::create_dir_all(repo.root.join(to).parent().unwrap()).unwrap();
    fs::rename(repo.root.join(from), repo.root.join(to)).unwrap();
}

fn copy(repo: &Repo, to: &str) {
    stdout_of(repo.command("cp").args(["-Rp", "."]).arg(repo.root.join(to)));
}

fn worktree_of(repo: &Repo, name: &str) -> PathBuf {
    repo.show(name)["worktree"].as_str().unwrap().into()
}

#[test]
fn sessions_follow_their_repository_with_or_without_the_worktrees() {
    let places = [
        ("store", "shop.worktrees"),
        ("store", "store.worktrees"),
        ("deeper/store", "deeper/shop.worktrees"),
    ];
    for (main, worktrees) in places {
        let mut repo = Repo::with_agent(RESIDENT, "", GATE);
        repo.write(".git/info/exclude", ".claude/\n");
        repo.write(".claude/settings.json", "{}");
        start_ready(&repo, "gone");
        repo.ok(&["discard", "gone"]);
        start_ready(&repo, "a");
        keep_busy(&repo, "a", "echo half > y");
        let (agent, port) = (agent_of(&repo, "a"), repo.show("a")["port"].clone());
        rename(&repo, "shop", main);
        rename(&repo, "shop.worktrees", worktrees);
        repo.main = repo.root.join(main);

        assert_contains(&notice(&repo), "The repository has moved from");
        assert!(!is_alive(agent));
        assert_eq!(repo.wait("a", "paused")["port"], port);
        let worktree = worktree_of(&repo, "a");
        assert_eq!(worktree, repo.root.join(worktrees).join("a"));
        assert_eq!(fs::read_to_string(worktree.join(".claude/settings.json")).unwrap(), "{}");
        assert!(!repo.git(&["worktree", "list"]).contains("prunable"));
        repo.ok(&["restore", "gone"]);
        repo.ok(&["resume", "a"]);
        let log = repo.wait("a", "ready")["gates"][0]["log"].clone();
        assert!(Path::new(log.as_str().unwrap()).exists());
        assert_lands(&repo, "a");
        assert_eq!(repo.read("y"), "half\n");
    }
}

#[test]
fn cloned_dependencies_follow_a_worktree_that_has_moved() {
    let mut repo = Repo::with_agent(RESIDENT, "", "");
    let main = repo.main.display();
    repo.write(".git/info/exclude", ".venv/\n.env\n");
    repo.write(".env", &format!("DATA={main}/data\n"));
    repo.write(".venv/pyvenv.cfg", "");
    repo.write(".venv/bin/check", &format!("#!/bin/sh\ngrep -q good {main}/x\n"));
    stdout_of(repo.command("chmod").args(["+x", ".venv/bin/check"]));
    start_ready(&repo, "a");
    rename(&repo, "shop", "store");
    rename(&repo, "shop.worktrees", "store.worktrees");
    repo.main = repo.root.join("store");

    repo.ok(&["check", "a", "--again"]);
    let worktree = repo.root.join("store.worktrees/a");
    stdout_of(repo.command("sh").arg(worktree.join(".venv/bin/check")));
    let variables = fs::read_to_string(worktree.join(".env")).unwrap();
    assert_eq!(variables, format!("DATA={}/data\n", worktree.display()));
}

#[test]
fn a_copy_gets_the_sessions_only_once_the_original_is_gone() {
    let mut repo = ready();
    let (agent, original) = (agent_of(&repo, "a"), repo.main.clone());
    copy(&repo, "copy");
    repo.main = repo.root.join("copy");
    assert_contains(&repo.ok(&["list"]), "No sessions");
    repo.ok(&["shutdown"]);
    assert!(is_alive(agent));
    let git_dir = repo.git_in(&repo.worktree("a"), &["rev-parse", "--git-common-dir"]);
    assert_eq!(Path::new(&git_dir), original.join(".git"));

    // As a move to another disk does.
    fs::remove_dir_all(original).unwrap();
    assert_contains(&notice(&repo), "The repository has moved from");
    assert_lands(&repo, "a");
}

#[test]
fn a_copy_numbers_its_sessions_past_the_refs_that_it_came_with() {
    let mut repo = ready();
    repo.ok(&["shutdown"]);
    copy(&repo, "copy");
    repo.main = repo.root.join("copy");
    repo.ok(&["trust", "--yes"]);
    start_ready(&repo, "b");
    assert_eq!(repo.show("b")["id"], 2);
}

#[test]
fn a_clone_at_the_old_path_starts_afresh_and_the_original_keeps_its_sessions() {
    let mut repo = ready();
    let port = repo.show("a")["port"].clone();
    rename(&repo, "shop", "store");
    rename(&repo, "shop.worktrees", "store.worktrees");
    repo.git_in(&repo.root, &["clone", "-q", "store", "shop"]);
    assert_contains(&repo.ok(&["list", "--all"]), "No sessions");
    repo.ok(&["trust", "--yes"]);
    repo.start("a", "echo good > x; touch theirs");
    assert_ne!(repo.wait("a", "ready")["port"], port);
    repo.ok(&["shutdown"]);

    repo.main = repo.root.join("store");
    assert_eq!(worktree_of(&repo, "a"), repo.root.join("store.worktrees/a"));
    assert_lands(&repo, "a");
    assert!(!repo.main.join("theirs").exists());
    assert_contains(&repo.git_in(&repo.worktree("a"), &["status", "--short"]), "theirs");
}

#[test]
fn a_repository_that_is_put_back_from_a_copy_keeps_its_sessions_and_agents() {
    let repo = ready();
    let agent = agent_of(&repo, "a");
    copy(&repo, "backup");
    repo.kill_daemon();
    fs::remove_dir_all(&repo.main).unwrap();
    rename(&repo, "backup", "shop");
    assert_eq!(agent_of(&repo, "a"), agent);
    assert_lands(&repo, "a");
}

#[test]
fn a_session_follows_the_worktree_that_git_has_moved() {
    for is_discarded in [false, true] {
        let repo = Repo::with_agent(RESIDENT, "", GATE);
        repo.write(".git/info/exclude", ".claude/\n");
        repo.write(".claude/settings.json", "{}");
        start_ready(&repo, "a");
        repo.ok(&["shutdown"]);
        let moved = repo.root.join("elsewhere");
        let places = [repo.worktree("a"), moved.clone()].map(|it| it.display().to_string());
        repo.git(&["worktree", "move", &places[0], &places[1]]);
        fs::write(moved.join("y"), "unseen\n").unwrap();
        assert_blocked(&repo, "a", &format!("was moved to {}", places[1]));
        if is_discarded {
            repo.ok(&["discard", "a"]);
            assert_contains(&repo.show("a")["notes"].to_string(), &places[1]);
        }

        repo.ok(&["restore", "a"]);
        assert_eq!(worktree_of(&repo, "a"), moved);
        assert!(!repo.worktree("a").exists());
        assert_eq!(fs::read_to_string(moved.join(".claude/settings.json")).unwrap(), "{}");
        assert_lands(&repo, "a");
        assert_eq!(repo.read("y"), "unseen\n");
        assert_eq!(repo.git(&["worktree", "list"]).lines().count(), 1);
    }
}
