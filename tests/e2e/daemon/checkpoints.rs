//! A checkpoint for each turn: listing them, comparing with one and going back to one.

use std::fs;

use serde_json::Value;

use crate::support::sessions::{RESIDENT, held_until};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

const GATE: &str = "[[gates]]\nname = \"count\"\nrun = 'cat a.txt >> \"$TEST_ROOT/gate\" || true'";

/// A session `s` whose first turn wrote `a.txt`.
fn after_one_turn(prepare: impl FnOnce(&Repo)) -> Repo {
    let repo = Repo::with_agent(RESIDENT, "", GATE);
    prepare(&repo);
    repo.start("s", "echo one > a.txt");
    repo.wait("s", "ready");
    repo
}

fn turn(repo: &Repo, script: &str) {
    repo.ok(&["send", "s", &format!("do: {script}")]);
    repo.wait("s", "ready");
}

fn labels(repo: &Repo) -> Vec<String> {
    let all: Vec<Value> = serde_json::from_str(&repo.ok(&["checkpoints", "s", "--json"])).unwrap();
    all.iter().map(|it| format!("{} {}", it["number"], it["label"].as_str().unwrap())).collect()
}

fn file(repo: &Repo, path: &str) -> Option<String> {
    fs::read_to_string(repo.worktree("s").join(path)).ok()
}

fn commit_on_base(repo: &Repo, path: &str, text: &str) {
    repo.write(path, text);
    repo.git(&["add", path]);
    repo.git(&["commit", "-m", "Move on"]);
}

fn changed_lines(repo: &Repo, since: &str) -> Vec<String> {
    let patch = repo.ok(&["diff", "s", "--since", since]);
    let is_change =
        |line: &&str| line.starts_with(['+', '-']) && !line[1..].starts_with(['+', '-']);
    patch.lines().filter(is_change).map(Into::into).collect()
}

#[test]
fn each_turn_that_changes_files_has_a_checkpoint_that_outlasts_gc() {
    let repo = after_one_turn(|_| {});
    turn(&repo, "true");
    turn(&repo, "echo two > a.txt");
    turn(&repo, "echo three > a.txt; spinney report done 'Count to three'");
    assert_eq!(labels(&repo), ["1 Add s", "2 do: echo two > a.txt", "3 Count to three"]);
    repo.kill_daemon();
    repo.git(&["gc", "--prune=now"]);
    assert_eq!(changed_lines(&repo, "1"), ["-one", "+three"]);
    assert_contains(&repo.refused(&["diff", "s", "--since", "9"]), "only 1 to 3");
    assert_contains(&repo.refused(&["diff", "s", "--since", "look"]), "no earlier state");
}

#[test]
fn only_the_newest_hundred_are_kept() {
    let repo = after_one_turn(|_| {});
    assert_eq!(labels(&repo).len(), 1);
    let first = repo.git(&["for-each-ref", "--format=%(refname)", "refs/spinney/*/turns/1/*"]);
    let (prefix, commit) = first.trim().split_once("/turns/1/").unwrap();
    for number in 2..=100 {
        repo.git(&["update-ref", &format!("{prefix}/turns/{number}/{commit}"), commit]);
    }
    turn(&repo, "echo two > a.txt");
    let all = labels(&repo);
    assert_eq!((all.len(), &*all[0], &*all[99]), (100, "2 Add s", "101 do: echo two > a.txt"));
}

#[test]
fn a_rewind_keeps_the_base_and_ignored_files_and_can_be_rewound() {
    let repo = after_one_turn(|repo| commit_on_base(repo, ".gitignore", "*.log\n"));
    turn(
        &repo,
        "echo two > a.txt; echo new > b.txt; git add b.txt; git commit -qm B; echo kept > x.log",
    );
    commit_on_base(&repo, "base.txt", "base\n");
    repo.ok(&["sync", "s"]);
    repo.wait("s", "ready");
    assert_eq!(changed_lines(&repo, "1"), ["-one", "+two", "+new"]);

    write(&repo.worktree("s").join("mine.txt"), "mine\n");
    assert_contains(&repo.ok(&["rewind", "s", "1"]), "checkpoint 3 has what was there");
    repo.wait("s", "ready");
    let files = |names: [&str; 5]| names.map(|name| file(&repo, name).unwrap_or_default());
    let names = ["a.txt", "b.txt", "mine.txt", "base.txt", "x.log"];
    assert_eq!(files(names), ["one\n", "", "", "base\n", "kept\n"]);
    assert!(repo.root_file("gate").ends_with("two\none\n"));
    assert_contains(&repo.refused(&["rewind", "s", "1"]), "already has these files");

    repo.ok(&["rewind", "s", "3"]);
    assert_eq!(files(names), ["two\n", "new\n", "mine\n", "base\n", "kept\n"]);
    assert!(!repo.agent_log("s").contains("earlier state"));
    turn(&repo, "true");
    assert_contains(&repo.agent_log("s"), "back to an earlier state, which changed a.txt");
}

#[test]
fn a_rewind_is_refused_in_a_turn_over_an_ignored_file_and_against_the_base() {
    let repo = after_one_turn(|_| {});
    repo.ok(&["send", "s", &format!("do: echo a.txt > .gitignore; {}", held_until("end"))]);
    eventually("the turn is under way", || file(&repo, ".gitignore").is_some());
    assert_contains(&repo.refused(&["rewind", "s", "1"]), "is in a turn");
    repo.release("end");
    repo.wait("s", "ready");
    write(&repo.worktree("s").join("a.txt"), "secret\n");
    assert_contains(&repo.refused(&["rewind", "s", "1"]), "would overwrite a.txt");
    assert_eq!(file(&repo, "a.txt").unwrap(), "secret\n");

    turn(&repo, "rm .gitignore; echo base > a.txt; echo b > b.txt");
    commit_on_base(&repo, "a.txt", "base\n");
    repo.ok(&["sync", "s"]);
    repo.wait("s", "ready");
    assert_contains(&repo.refused(&["rewind", "s", "1"]), "conflicts in a.txt");
    assert_eq!(file(&repo, "a.txt").unwrap(), "base\n");
}

#[test]
fn a_rewind_that_a_crash_cut_short_is_finished_and_later_edits_stay() {
    let repo = after_one_turn(|repo| {
        commit_on_base(repo, ".gitattributes", "z.txt filter=slow\n");
        // Its first run waits to be let go, and then fails.
        let script = format!(
            "[ -e \"$TEST_ROOT/reached\" -o \"${{PWD##*/}}\" != s ] && exec cat\necho $PPID > \"$TEST_ROOT/reached\"\n{}\nexit 1",
            held_until("end")
        );
        write(&repo.root.join("slow.sh"), &script);
        repo.git(&["config", "filter.slow.smudge", "exec sh \"$TEST_ROOT/slow.sh\""]);
    });
    turn(&repo, "echo two > a.txt; echo two > z.txt");
    turn(&repo, "echo three > a.txt; echo three > z.txt");
    let mut rewind = repo.spinney(&["rewind", "s", "2"]).spawn().unwrap();
    eventually("git is half-way", || repo.root_file("reached").ends_with('\n'));
    rewind.kill().and_then(|()| rewind.wait()).unwrap();
    repo.kill_daemon();
    crate::support::sessions::kill(repo.root_file("reached").trim().parse().unwrap());
    repo.release("end");
    write(&repo.worktree("s").join("mine.txt"), "mine\n");
    repo.wait("s", "ready");
    let files = ["a.txt", "z.txt", "mine.txt"].map(|name| file(&repo, name).unwrap());
    assert_eq!(files, ["two\n", "two\n", "mine\n"]);
}

#[test]
fn the_review_narrows_to_the_last_look_or_a_turn_and_approves_the_whole() {
    let repo = after_one_turn(|_| {});
    let open = || {
        let ui = Terminal::spawn(&repo.spinney(&[]), 80, 30);
        ui.wait_for("1 ready");
        ui.type_text("d");
        ui.wait_for("+ one");
        ui
    };
    let first = open();
    eventually("the look is recorded", || repo.git(&["for-each-ref"]).contains("/looks/"));
    drop(first);
    turn(&repo, "echo second > b.txt");
    repo.kill_daemon();
    repo.wait("s", "ready");
    assert_eq!(changed_lines(&repo, "look"), ["+second"]);

    let ui = open();
    let press = |keys: &str, expected: &str| {
        ui.type_text(keys);
        ui.wait_for(expected);
    };
    ui.wait_for("t shows only what changed since");
    press("t", "only since your last look");
    ui.wait_for("+ second");
    assert!(!ui.screen().contains("+ one"));
    press("a", "Land s on main?");
    ui.wait_until("all files are listed", |screen| screen.contains("A a.txt"));
    ui.type_text("\x03t");
    ui.wait_for("+ one");
    press("T", "current");
    press("\r", "only since checkpoint 1");
    press("T", "current");
    press("u", "Go back to checkpoint 1?");
    // The wheel leaves the question with the checkpoint that it names.
    ui.type_text("\x1b[<64;40;12M");
    press("y", "checkpoint 2 has what was there");
    assert_eq!(file(&repo, "b.txt"), None);
    ui.wait_until("the review is whole again", |it| {
        it.contains("+ one") && !it.contains("+ second")
    });
}

#[test]
fn a_checkpoint_that_fails_is_taken_later_and_so_are_those_behind_it() {
    let repo = after_one_turn(|_| {});
    assert_eq!(labels(&repo), ["1 Add s"]);
    let obstacle = "refs/spinney/1/turns/2";
    repo.git(&["update-ref", obstacle, "HEAD"]);
    turn(&repo, "echo two > a.txt");
    let log = || fs::read_to_string(repo.project().daemon_log()).unwrap();
    eventually("it has failed", || log().contains("no checkpoint was taken"));
    turn(&repo, "echo three > a.txt");
    turn(&repo, "echo four > a.txt");
    repo.git(&["update-ref", "-d", obstacle]);
    eventually("every turn has one", || labels(&repo).len() == 4);
    assert_eq!(changed_lines(&repo, "2"), ["-two", "+four"]);
    assert_eq!(changed_lines(&repo, "3"), ["-three", "+four"]);
}
