//! Only the approved change lands, and approvals share their gate runs.

mod batch_commands;
mod changes;
mod job_commands;
mod random;
mod stacks;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::sessions::{ONE_SHOT, RESIDENT, held_until};
use crate::support::{Repo, assert_contains, eventually};

/// A gate for landing that notes each run and then does `check`.
fn counted(check: &str) -> String {
    format!(
        "[[gates]]\nname = 'quick'\nrun = 'true'\n\
         [[gates]]\nname = 'suite'\nwhen = 'land'\nrun = 'echo run >> \"$TEST_ROOT/runs\"; {check}'"
    )
}

fn runs(repo: &Repo) -> usize {
    repo.root_file("runs").lines().count()
}

/// Ready sessions that each add a file of their name.
fn ready(repo: &Repo, names: &[&str]) {
    names.iter().for_each(|name| repo.start(name, &format!("echo {name} > {name}")));
    names.iter().for_each(|name| drop(repo.wait(name, "ready")));
}

fn on_main(repo: &Repo, path: &str) -> bool {
    !repo.git(&["ls-tree", "main", "--", path]).is_empty()
}

fn hook(repo: &Repo, name: &str, body: &str) {
    let path = format!(".git/hooks/{name}");
    repo.write(&path, &format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(repo.main.join(path), fs::Permissions::from_mode(0o755)).unwrap();
}

const TEN: [&str; 10] = ["s0", "s1", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9"];

#[test]
fn ten_approvals_take_one_run_and_land_one_commit_each() {
    let repo = Repo::with_agent(ONE_SHOT, "", &counted("true"));
    ready(&repo, &TEN);
    let before = repo.git(&["rev-parse", "main"]);
    repo.ok(&["approve", "--all"]);
    assert_eq!(runs(&repo), 1);
    let log = ["log", "--reverse", "--format=", "--name-only", &format!("{before}..main")];
    assert_eq!(repo.git(&log), TEN.join("\n"));
    for (age, name) in TEN.iter().rev().enumerate() {
        let session = repo.show(name);
        assert_eq!(session["commit"], repo.git(&["rev-parse", &format!("main~{age}")]));
        let notes = session["notes"].to_string();
        assert_contains(&notes, "Checked together with");
        assert_eq!(notes.contains("not by itself"), age > 0, "{notes}");
        assert!(!notes.contains("did not land"), "{notes}");
    }
}

#[test]
fn a_bad_pair_among_ten_costs_at_most_eight_runs_and_its_agent_hears_what_landed() {
    let repo = Repo::with_agent(RESIDENT, "", &counted("[ ! -e s2 ] || [ ! -e s7 ]"));
    ready(&repo, &TEN);
    assert_contains(&repo.refused(&["approve", "--all"]), "s7 did not land: suite failed");
    assert!(runs(&repo) <= 8, "{} runs", runs(&repo));
    TEN.iter().for_each(|name| assert_eq!(on_main(&repo, name), *name != "s7", "{name}"));
    eventually("its agent is told", || repo.agent_log("s7").contains("feat: add s2"));
    assert!(repo.worktree("s7").join("s2").exists());
}

#[test]
fn a_batch_of_one_checks_each_commit() {
    let repo =
        Repo::with_agent(ONE_SHOT, "", &format!("[landing]\nbatch = 1\n{}", counted("true")));
    ready(&repo, &["a", "b", "c"]);
    repo.ok(&["approve", "c", "a", "b"]);
    assert_eq!(runs(&repo), 3);
    assert_eq!(repo.git(&["log", "-3", "--format=", "--name-only"]), "b\na\nc");
}

#[test]
fn a_change_that_is_stopped_or_edited_while_its_batch_is_checked_does_not_land() {
    let repo = Repo::with_agent(ONE_SHOT, "", &counted(&held_until("go")));
    ready(&repo, &["a", "b", "c", "d"]);
    repo.ok(&["approve", "--all", "--no-wait"]);
    repo.wait_for("b", "/detail", "in the merge queue, checked with a, c, d");
    repo.ok(&["stop", "b"]);
    crate::support::write(&repo.worktree("c").join("c"), "edited\n");
    repo.release("go");
    ["a", "d"].iter().for_each(|name| drop(repo.wait(name, "landed")));
    assert_eq!(["a", "b", "c", "d"].map(|it| on_main(&repo, it)), [true, false, false, true]);
    repo.wait("c", "ready");
}

#[test]
fn a_change_that_conflicts_with_an_earlier_one_of_its_batch_goes_back_alone() {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &counted("true"));
    for (name, file) in [("a", "same"), ("b", "same"), ("c", "other")] {
        repo.start(name, &format!("echo {name} > {file}"));
        repo.wait(name, "ready");
    }
    assert_contains(&repo.refused(&["approve", "--all"]), "b did not land: it conflicts with main");
    assert_eq!(
        (repo.read("same"), repo.read("other"), runs(&repo)),
        ("a\n".into(), "c\n".into(), 1)
    );
}

#[test]
fn an_undo_that_uncovers_a_commit_of_a_batch_checks_it() {
    let repo = Repo::with_agent(ONE_SHOT, "", &counted("[ -e b ]"));
    ready(&repo, &["a", "b"]);
    repo.ok(&["approve", "--all"]);
    assert_contains(&repo.ok(&["undo", "b"]), "only in a batch, and by itself `suite`");
    assert_eq!([on_main(&repo, "a"), on_main(&repo, "b")], [true, false]);
}

#[test]
fn a_hook_sees_each_branch_and_one_that_refuses_holds_back_only_its_change() {
    let repo = Repo::with_agent(ONE_SHOT, "", &counted("true"));
    hook(&repo, "pre-commit", "git branch --show-current | grep -v spinney/b");
    hook(&repo, "post-commit", "cd \"$(mktemp -d -p \"$TEST_ROOT\")\" && git init -q");
    ready(&repo, &["a", "b", "c"]);
    assert_contains(&repo.refused(&["approve", "--all"]), "b did not land");
    assert_eq!(["a", "b", "c"].map(|it| on_main(&repo, it)), [true, false, true]);
    assert_eq!(repo.git(&["config", "core.bare"]), "false");
    assert_eq!(repo.git_in(&repo.worktree("b"), &["status", "-sb"]), "## spinney/b\n?? b");
}

#[test]
fn what_a_hook_rewrites_is_named_and_offered_for_approval() {
    let repo = Repo::with_agent(ONE_SHOT, "", &counted("true"));
    hook(&repo, "pre-commit", "grep -q tidy a || { echo tidy >> a; exit 1; }");
    ready(&repo, &["a"]);
    repo.write("later", "later\n");
    repo.git(&["add", "later"]);
    repo.git(&["commit", "-qnm", "Move on"]);
    assert_contains(&repo.refused(&["approve", "a"]), "a commit hook changed a. Its result is in");
    repo.wait("a", "ready");
    repo.ok(&["approve", "a"]);
    assert_eq!(repo.read("a"), "a\ntidy\n");
}

#[test]
fn a_batch_lands_once_whenever_the_daemon_is_killed() {
    for cue in ["pre-commit", "post-commit", "post-merge"] {
        let repo = Repo::with_agent(ONE_SHOT, "", &counted("true"));
        ready(&repo, &["a", "b", "c"]);
        let is_first = "[ $(git branch --show-current) = spinney/a ]";
        hook(
            &repo,
            cue,
            &format!("{is_first} && exit; touch \"$TEST_ROOT/in\"; {}", held_until("go")),
        );
        let before = repo.git(&["rev-parse", "main"]);
        repo.ok(&["approve", "--all", "--no-wait"]);
        eventually("the hook runs", || repo.root.join("in").exists());
        repo.kill_daemon();
        repo.release("go");
        let commits = ["a", "b", "c"].map(|it| repo.wait(it, "landed")["commit"].clone());
        let log = repo.git(&["rev-list", "--reverse", &format!("{before}..main")]);
        assert_eq!(log.lines().collect::<Vec<_>>(), commits, "{cue}");
    }
}

#[test]
fn a_kept_session_lands_a_part_then_the_rest_and_goes_on_in_its_conversation() {
    for strategy in ["squash", "rebase", "merge"] {
        let tables = format!("[landing]\nstrategy = '{strategy}'\n{}", counted("true"));
        let repo = Repo::with_agent(RESIDENT, "", &tables);
        repo.start("one", "echo a > a; echo b > b; git add a b; git commit -qm Both");
        repo.wait("one", "ready");
        assert_contains(&repo.refused(&["approve", "one", "--only", "c"]), "not among the changes");
        repo.ok(&["approve", "one", "--only", "a"]);
        assert_eq!([on_main(&repo, "a"), on_main(&repo, "b")], [true, false]);
        assert_eq!(repo.wait("one", "ready")["from"], repo.git(&["rev-parse", "main"]));
        repo.ok(&["approve", "one", "--keep"]);
        assert_eq!((on_main(&repo, "b"), &repo.show("one")["state"]), (true, &"paused".into()));
        repo.ok(&["send", "one", "do: echo again > a"]);
        repo.wait("one", "ready");
        repo.ok(&["approve", "one"]);
        assert_eq!(repo.read("a"), "again\n");
        let log = repo.agent_log("one");
        let conversation = log.lines().next().unwrap().trim_start_matches("start ");
        assert_contains(&log, &format!("resume {conversation}"));
    }
}

#[test]
fn a_hook_that_stalls_after_the_base_has_moved_does_not_hold_up_a_shutdown() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    ready(&repo, &["a"]);
    hook(&repo, "post-merge", &format!("touch \"$TEST_ROOT/in\"; {}", held_until("never")));
    repo.ok(&["approve", "a", "--no-wait"]);
    eventually("the hook runs", || repo.root.join("in").exists());
    repo.ok(&["shutdown"]);
    repo.wait("a", "landed");
}
