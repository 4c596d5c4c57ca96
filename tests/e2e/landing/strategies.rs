//! The `merge` and `rebase` strategies, and `on_land`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::sessions::{ONE_SHOT, RESIDENT, held_until};
use crate::support::{Repo, assert_contains, eventually, write};

/// Two commits, one by somebody else and with a cloned file that the other takes out again, then
/// uncommitted work.
const WORK: &str = "echo a > a; git add -f a .env; \
    git commit -qn --author 'Ann <ann@example.com>' -m one -m 'Generated with [Claude Code](x)' \
    -m 'Co-Authored-By: Claude <noreply@anthropic.com>' -m 'Co-authored-by: Claude <c@example.com>'; \
    echo b > b; git add b; git rm -q --cached .env; git commit -qnm two; echo c > c";

fn shop(landing: &str) -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "", &format!("[landing]\n{landing}"));
    repo.write(".gitignore", ".env\n");
    repo.write(".env", "SECRET=1\n");
    repo.commit("Ignore");
    repo
}

fn prepare(repo: &Repo, script: &str) {
    repo.start("work", script);
    repo.wait("work", "ready");
}

fn move_main(repo: &Repo) {
    repo.write("other", "other\n");
    repo.commit("Other");
}

fn hook(repo: &Repo, name: &str, body: &str) {
    let path = repo.main.join(".git/hooks").join(name);
    write(&path, &format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn approve(repo: &Repo) {
    repo.ok(&["approve", "work", "--no-wait", "--message", "feat: rest"]);
}

/// The session's notes, once it has landed and its worktree is gone.
fn notes(repo: &Repo) -> String {
    let mut notes = repo.wait("work", "landed")["notes"].take();
    // These tests add their hooks after the session has begun.
    notes.as_array_mut().unwrap().retain(|it| !it.to_string().contains("sessions ran: hooks/"));
    let notes = notes.to_string();
    assert!(!repo.worktree("work").exists());
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    let history = repo.git(&["log", "--format=%ae %ce %B", "--name-only", "main"]);
    for unwanted in ["spinney@", "anthropic", "Generated", ".env"] {
        assert!(!history.contains(unwanted), "{history}");
    }
    notes
}

fn land(repo: &Repo) -> String {
    approve(repo);
    notes(repo)
}

fn log(repo: &Repo, range: &str) -> String {
    repo.git(&["log", "--reverse", "--format=%s/%an/%cn", "--name-only", range])
        .replace("\n\n", ":")
}

const LINE: &str = "one/Ann/Test:a\ntwo/Test/Test:b\nfeat: rest/Test/Test:c";

#[test]
fn rebase_replays_the_commits_on_a_moved_base_through_the_hooks() {
    let repo = shop("strategy = 'rebase'");
    prepare(&repo, WORK);
    move_main(&repo);
    let before = repo.git(&["rev-parse", "main"]);
    hook(&repo, "pre-commit", r#"git diff --cached --name-only >> "$TEST_ROOT/seen""#);
    assert_eq!(land(&repo), "[]");
    assert_eq!(log(&repo, &format!("{before}..main")), LINE);
    assert_eq!(repo.root_file("seen"), "a\nb\nc\n");
    assert_contains(&repo.git(&["log", "-1", "main~2"]), "Claude <c@example.com>");
}

#[test]
fn merge_makes_one_merge_commit_whose_first_parent_is_the_base() {
    for is_moved in [false, true] {
        let repo = shop("strategy = 'merge'");
        prepare(&repo, WORK);
        if is_moved {
            move_main(&repo);
        }
        let before = repo.git(&["rev-parse", "main"]);
        assert_eq!(land(&repo), "[]");
        assert_eq!(repo.git(&["rev-parse", "main^1"]), before);
        assert_eq!(log(&repo, "main^1..main^2"), LINE);
        assert_eq!(repo.git(&["diff", "--name-only", "main^1", "main"]), "a\nb\nc");
    }
}

#[test]
fn commits_that_conflict_or_that_a_hook_refuses_land_as_one() {
    let conflicts = "echo x > other; git add other; git commit -qm add; \
                     git rm -q other; git commit -qm remove; echo c > c";
    for (script, why) in [(conflicts, "conflicts"), (WORK, "not conventional")] {
        let repo = shop("strategy = 'rebase'");
        prepare(&repo, script);
        move_main(&repo);
        hook(&repo, "commit-msg", "grep -q ^feat \"$1\" || { echo not conventional; exit 1; }");
        assert_contains(&land(&repo), why);
        assert_eq!(repo.git(&["log", "-2", "--format=%s"]), "feat: rest\nOther");
        assert_eq!(repo.read("other") + &repo.read("c"), "other\nc\n");
    }
}

#[test]
fn what_the_user_took_back_does_not_land_in_the_sessions_commits() {
    let commit = "git add key; git commit -qm key";
    for (strategy, then, is_squashed) in [
        ("merge", commit.to_owned(), true),
        ("rebase", commit.to_owned(), true),
        ("rebase", format!("{commit}; mv key moved"), true),
        ("rebase", "true".to_owned(), false),
    ] {
        let repo = Repo::with_agent(RESIDENT, "", &format!("[landing]\nstrategy = '{strategy}'"));
        prepare(&repo, "echo a > a; git add a; git commit -qm one");
        repo.ok(&["send", "work", &format!("do: echo hunter2 > key; {then}")]);
        repo.wait("work", "ready");
        repo.ok(&["rewind", "work", "1"]);
        repo.wait("work", "ready");
        assert_eq!(land(&repo).contains("that you took back"), is_squashed, "{strategy}: {then}");
        let history = repo.git(&["log", "--patch", "--format=%s", "main"]);
        assert!(!history.contains("hunter2"), "{history}");
        assert_eq!(history.lines().any(|line| line == "one"), !is_squashed);
        assert_eq!(repo.read("a"), "a\n");
    }
}

#[test]
fn pushed_commits_are_never_rewritten() {
    let script = "echo a > a; git add a; git commit -qm one; \
                  git update-ref refs/remotes/origin/work HEAD";
    for strategy in ["merge", "rebase"] {
        let repo = shop(&format!("strategy = '{strategy}'"));
        prepare(&repo, script);
        move_main(&repo);
        let notes = land(&repo);
        if strategy == "merge" {
            assert_eq!(repo.git(&["rev-parse", "main^2"]), repo.git(&["rev-parse", "origin/work"]));
        } else {
            assert_contains(&notes, "pushed");
            assert_eq!(log(&repo, "main~..main"), "feat: rest/Test/Test:a");
        }
    }
}

#[test]
fn a_replay_that_is_cut_short_is_repeated() {
    let repo = shop("strategy = 'rebase'");
    prepare(&repo, WORK);
    let wait = held_until("never");
    let second = r#"[ -e "$TEST_ROOT/held" ] || git diff --cached --quiet -- b"#;
    hook(&repo, "pre-commit", &format!(r#"{second} || {{ echo > "$TEST_ROOT/held"; {wait}; }}"#));
    let before = repo.git(&["rev-parse", "main"]);
    approve(&repo);
    eventually("the hook runs", || !repo.root_file("held").is_empty());
    repo.kill_daemon();
    assert_eq!(notes(&repo), "[]");
    assert_eq!(log(&repo, &format!("{before}..main")), LINE);
}

#[test]
fn on_land_runs_once_in_the_main_checkout_and_its_failure_undoes_nothing() {
    let repo = shop(r#"on_land = '{ pwd; cat c; } >> "$TEST_ROOT/ran"; echo oops; exit 3'"#);
    prepare(&repo, "echo c > c");
    assert_contains(&land(&repo), r"`on_land` exited with 3\noops");
    assert_eq!(repo.root_file("ran"), format!("{}\nc\n", repo.main.display()));
}

#[test]
fn on_land_is_skipped_while_the_main_checkout_is_on_another_branch() {
    let repo = shop(r#"on_land = 'echo > "$TEST_ROOT/ran"'"#);
    prepare(&repo, "echo c > c");
    repo.git(&["switch", "-qc", "elsewhere"]);
    assert_contains(&land(&repo), "`on_land` did not run");
    assert_eq!(repo.root_file("ran"), "");
}

#[test]
fn a_forbidden_line_that_was_committed_and_removed_stays_out_of_history() {
    for strategy in ["rebase", "merge"] {
        let scan = "[[gates]]\nname = 'keys'\nforbid = 'sk_live'";
        let repo = shop(&format!("strategy = '{strategy}'\n{scan}"));
        let commit = |text| format!("echo {text} > a; git add a; git commit -qm step");
        prepare(&repo, &format!("{}; {}", commit("sk_live_1"), commit("from-env")));
        assert_contains(&land(&repo), "in one of them, `keys` found forbidden text in a");
        assert_eq!(repo.read("a"), "from-env\n");
        assert_eq!(repo.git(&["log", "--oneline", "-G", "sk_live_1", "main"]), "");
    }
}
