//! Taking a landing back, and a seeded run of everything that could lose work.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

/// Fails while a file says `bad`, and notes each tree that it passes.
const GATE: &str = r#"
[[gates]]
name = "test"
run = '''
! grep -qs bad *.txt || exit 1
export GIT_INDEX_FILE="$TEST_ROOT/index.$$"
git add -A && git write-tree >> "$TEST_ROOT/passed"
'''
"#;
const USERS_FILES: [&str; 4] = ["staged", "README.md", "untracked", "ignored"];

/// A main checkout with a staged, an unstaged, an untracked and an ignored file.
fn dirty_repo() -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", GATE);
    repo.write(".git/info/exclude", "ignored\n");
    repo.write("staged", "in the index\n");
    repo.git(&["add", "staged"]);
    USERS_FILES.iter().for_each(|name| repo.write(name, &format!("my {name}\n")));
    repo
}

fn users_work(repo: &Repo) -> Vec<String> {
    let mut work = USERS_FILES.map(|name| repo.read(name)).to_vec();
    work.extend([repo.git(&["status", "--porcelain"]), repo.git(&["diff", "--cached"])]);
    work.push(repo.git(&["stash", "list"]));
    work
}

fn tip(repo: &Repo) -> String {
    repo.git(&["rev-parse", "main"])
}

fn land(repo: &Repo, name: &str, script: &str) {
    repo.start(name, script);
    repo.wait(name, "ready");
    repo.ok(&["approve", name]);
}

fn commit_on_main(repo: &Repo, file: &str, content: &str) {
    repo.write(file, content);
    repo.git(&["add", file]);
    repo.git(&["commit", "-q", "-m", "By hand", file]);
}

fn set_hook(repo: &Repo, name: &str, script: &str) {
    let hook = repo.main.join(".git/hooks").join(name);
    write(&hook, &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();
}

#[track_caller]
fn assert_lands_again(repo: &Repo) {
    assert!(!repo.main.join("a.txt").exists());
    assert_contains(&repo.ok(&["diff", "a"]), "+one\n");
    repo.ok(&["check", "a"]);
    repo.ok(&["approve", "a"]);
    assert_eq!(repo.read("a.txt"), "one\n");
}

#[test]
fn undo_does_not_pass_over_a_landing_that_is_still_cleaning_up() {
    let hold = format!("touch \"$TEST_ROOT/begun\"; {}", held_until("go"));
    let tables = format!("[worktree]\non_remove = '[ $SPINNEY_SESSION = a ] || {{ {hold}; }}'");
    let repo = Repo::with_agent(ONE_SHOT, "", &tables);
    land(&repo, "a", "touch a.txt");
    repo.start("b", "touch b.txt");
    repo.wait("b", "ready");
    repo.ok(&["approve", "b", "--no-wait"]);
    eventually("the clean-up runs", || repo.root.join("begun").exists());
    let landed = tip(&repo);

    assert_contains(&repo.refused(&["undo"]), "b is still landing");

    assert_eq!(tip(&repo), landed);
    repo.release("go");
    repo.wait("b", "landed");
}

#[test]
fn the_latest_landing_is_undone_by_moving_the_base_back() {
    let repo = dirty_repo();
    assert_contains(&repo.refused(&["undo"]), "no session has landed");
    land(&repo, "first", "echo zero > first.txt");
    let (before, work) = (tip(&repo), users_work(&repo));
    land(&repo, "a", "echo one > a.txt; echo kept > ignored");

    assert_contains(&repo.refused_to_agent(&["undo"]), "not for an agent");
    assert_contains(&repo.ok(&["undo"]), "Moved main back");
    assert_eq!((tip(&repo), users_work(&repo)), (before, work));
    assert_eq!(fs::read_to_string(repo.worktree("a").join("ignored")).unwrap(), "kept\n");
    assert_contains(&repo.refused(&["undo", "a"]), "has not landed");
    assert_lands_again(&repo);
}

#[test]
fn a_landing_that_was_pushed_or_built_on_is_reverted_as_the_user() {
    let sequels: [fn(&Repo); 4] = [
        |repo| drop(repo.git(&["tag", "v1"])),
        |repo| commit_on_main(repo, "later", "later\n"),
        |repo| drop(repo.git(&["update-ref", "refs/remotes/origin/main", "main"])),
        |repo| drop(repo.git(&["branch", "built-on-it"])),
    ];
    for sequel in sequels {
        let repo = dirty_repo();
        land(&repo, "a", "echo one > a.txt");
        sequel(&repo);
        let (before, work) = (tip(&repo), users_work(&repo));
        assert_contains(&repo.ok(&["undo", "a"]), "Reverted");
        assert_eq!(repo.git(&["log", "-1", "--format=%P %an %cn"]), format!("{before} Test Test"));
        assert_eq!(users_work(&repo), work);
        assert_lands_again(&repo);
    }
}

#[test]
fn a_revert_must_pass_the_hooks_and_unless_forced_the_gates() {
    let repo = dirty_repo();
    commit_on_main(&repo, "old.txt", "bad\n");
    land(&repo, "a", "echo good > old.txt");
    commit_on_main(&repo, "later", "later\n");
    let before = tip(&repo);
    assert_contains(&repo.refused(&["undo"]), "`test` exited with 1");
    for (script, why) in [
        ("echo not today; exit 1", "not today"),
        ("echo more >> later; git add later", "a commit hook changed later"),
        ("echo good > old.txt", "changed old.txt"),
    ] {
        set_hook(&repo, "pre-commit", script);
        assert_contains(&repo.refused(&["undo", "--force"]), why);
    }
    assert_eq!(tip(&repo), before);
    set_hook(&repo, "pre-commit", "true");
    set_hook(&repo, "commit-msg", "echo Hooked >> \"$1\"");
    repo.ok(&["undo", "--force"]);
    assert_eq!(repo.read("old.txt"), "bad\n");
    assert_contains(&repo.git(&["log", "-1", "--format=%B"]), "Hooked");
    assert_eq!(repo.git(&["worktree", "list"]).lines().count(), 2);
}

#[test]
fn a_commit_made_while_the_base_is_moved_back_stays_on_it() {
    let repo = dirty_repo();
    land(&repo, "a", "echo one > a.txt");
    let work = users_work(&repo);
    let racing = repo.git(&["commit-tree", "-p", "main", "-m", "Racing", "main^{tree}"]);
    // Git runs this hook once the files have gone back, and before the branch follows.
    let race = format!("[ $1 = 1 ] || exit 0; rm \"$0\"; git update-ref refs/heads/main {racing}");
    set_hook(&repo, "post-index-change", &race);
    assert_contains(&repo.ok(&["undo"]), "Reverted");
    assert_eq!((repo.git(&["rev-parse", "main~"]), users_work(&repo)), (racing, work));
    assert_lands_again(&repo);
}

/// Has the main checkout change to a new branch while git is writing its files.
fn switch_branch_midway(repo: &Repo) {
    let switch = "git branch mine; git symbolic-ref HEAD refs/heads/mine";
    let script = format!("[ $1 = 1 ] && [ -d .git ] || exit 0; rm \"$0\"; {switch}");
    set_hook(repo, "post-index-change", &script);
}

#[test]
fn a_branch_that_the_user_switches_to_during_a_landing_stays_as_it_was() {
    let repo = dirty_repo();
    let (before, work) = (tip(&repo), users_work(&repo));
    switch_branch_midway(&repo);
    land(&repo, "a", "echo one > a.txt");
    assert_eq!((repo.git(&["rev-parse", "mine"]), users_work(&repo)), (before, work));
    assert_eq!(repo.git(&["show", "main:a.txt"]), "one");
}

#[test]
fn a_branch_that_the_user_switches_to_during_an_undo_keeps_its_files() {
    let repo = dirty_repo();
    land(&repo, "a", "echo one > a.txt");
    let (before, work) = (tip(&repo), users_work(&repo));
    switch_branch_midway(&repo);
    assert_contains(&repo.refused(&["undo"]), "changed branch");
    assert_eq!((tip(&repo), users_work(&repo)), (before, work));
    assert_contains(&repo.ok(&["undo"]), "Reverted");
}

#[test]
fn the_hook_of_a_revert_that_a_crash_cuts_short_is_ended() {
    let repo = dirty_repo();
    land(&repo, "a", "echo one > a.txt");
    commit_on_main(&repo, "later", "later\n");
    let trap = r#"trap 'echo yes > "$TEST_ROOT/ended"; exit 1' TERM"#;
    let hold = format!("echo yes > \"$TEST_ROOT/held\"; {}", held_until("never"));
    set_hook(&repo, "pre-commit", &format!("rm \"$0\"; {trap}; {hold}"));
    let mut undo = repo.spinney(&["undo"]).stderr(std::process::Stdio::null()).spawn().unwrap();
    eventually("the hook runs", || !repo.root_file("held").is_empty());
    repo.kill_daemon();
    undo.wait().unwrap();
    repo.wait_for("a", "/state", "paused");
    assert_eq!(repo.root_file("ended"), "yes\n");
    assert!(!repo.main.join("a.txt").exists());
}

#[test]
fn an_ignored_file_that_makes_way_for_the_base_is_told_of() {
    let repo = dirty_repo();
    repo.write(".git/info/exclude", "ignored\nnotes\n");
    repo.start("a", "echo one > a.txt; echo private > notes");
    repo.wait("a", "ready");
    repo.write("notes", "public\n");
    repo.git(&["add", "-f", "notes"]);
    repo.git(&["commit", "-qm", "Track notes", "notes"]);
    repo.ok(&["sync", "a"]);
    assert_contains(&repo.show("a")["notes"].to_string(), "/displaced");
    repo.ok(&["discard", "a"]);
    assert_contains(&repo.ok(&["restore", "a"]), "/displaced");
}

#[test]
fn a_landing_of_several_commits_is_undone_as_a_whole() {
    for strategy in ["merge", "rebase"] {
        let tables = format!("[landing]\nstrategy = '{strategy}'\n{GATE}");
        let repo = Repo::with_agent(ONE_SHOT, "", &tables);
        let before = tip(&repo);
        let script = "for f in a b; do echo one > $f.txt; git add .; git commit -qm $f; done";
        land(&repo, "a", script);
        repo.ok(&["undo"]);
        assert_eq!(tip(&repo), before);
        assert_lands_again(&repo);
        // After this revert, the base still has the session's own commits.
        commit_on_main(&repo, "later", "later\n");
        repo.ok(&["undo"]);
        assert_eq!(repo.git(&["diff", "--name-only", &before, "main"]), "later");
        assert_lands_again(&repo);
    }
}

#[test]
fn an_undo_that_conflicts_or_would_overwrite_a_file_changes_nothing() {
    let repo = dirty_repo();
    commit_on_main(&repo, "old", "old\n");
    land(&repo, "a", "echo one > a.txt; rm old");
    let assert_refused = |file: &str| {
        let state =
            || (tip(&repo), users_work(&repo), repo.read(file), repo.show("a")["since"].take());
        let before = state();
        assert_contains(&repo.refused(&["undo"]), file);
        assert_eq!(state(), before);
        assert_eq!(repo.show("a")["state"], "landed");
    };
    repo.write(".git/info/exclude", "ignored\nold\n");
    repo.write("old", "mine\n");
    assert_refused("old");
    fs::remove_file(repo.main.join("old")).unwrap();
    repo.write("a.txt", "mine\n");
    assert_refused("a.txt");
    commit_on_main(&repo, "a.txt", "mine\n");
    assert_refused("a.txt");
    commit_on_main(&repo, "a.txt", "one\n");
    repo.ok(&["undo"]);
    assert_eq!(repo.read("old"), "old\n");
}

#[test]
fn an_undo_that_a_crash_cuts_short_is_done_once() {
    // Git runs this hook before and after the branch moves, with the files already written.
    for (moment, is_pushed) in [("prepared", false), ("committed", false), ("committed", true)] {
        let repo = dirty_repo();
        let (before, work) = (repo.git(&["rev-parse", "main^{tree}"]), users_work(&repo));
        land(&repo, "a", "echo one > a.txt");
        if is_pushed {
            repo.git(&["update-ref", "refs/remotes/origin/main", "main"]);
        }
        let is_due = format!("[ $1 = {moment} ] && grep -q refs/heads/main");
        let hold = format!("rm \"$0\"; echo yes > \"$TEST_ROOT/held\"; {}", held_until("never"));
        set_hook(&repo, "reference-transaction", &format!("{is_due} || exit 0\n{hold}"));
        let mut undo = repo.spinney(&["undo"]).stderr(std::process::Stdio::null()).spawn().unwrap();
        eventually("the hook runs", || !repo.root_file("held").is_empty());
        repo.kill_daemon();
        undo.wait().unwrap();

        repo.wait_for("a", "/state", "paused");
        assert_eq!((repo.git(&["rev-parse", "main^{tree}"]), users_work(&repo)), (before, work));
        assert_eq!(repo.git(&["rev-list", "--count", "main"]), if is_pushed { "4" } else { "2" });
        assert_lands_again(&repo);
    }
}

#[test]
fn u_takes_back_a_landing_once_it_is_confirmed() {
    let repo = dirty_repo();
    land(&repo, "a", "echo one > a.txt");
    let ui = Terminal::spawn(&repo.spinney(&[]), 100, 30);
    ui.wait_for("shop · main");
    ui.type_text("u");
    ui.wait_for("Undo the landing of a?");
    assert_eq!(repo.read("a.txt"), "one\n");
    ui.type_text("y");
    ui.wait_for("Took back the landing of a");
    assert_lands_again(&repo);
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Open,
    Discarded,
    Landed,
}

/// What a session's files must hold: `NAME.txt`, which lands, and one that is ignored.
struct Written {
    life: Life,
    text: String,
}

#[test]
fn random_work_loses_no_byte_and_lands_only_what_passed() {
    let played: BTreeSet<_> = std::thread::scope(|scope| {
        let games = [1, 2, 3].map(|seed| {
            let thread = std::thread::Builder::new().name(format!("seed {seed}"));
            thread.spawn_scoped(scope, move || play(seed)).unwrap()
        });
        games.into_iter().flat_map(|game| game.join().unwrap()).collect()
    });
    let all = ["approve", "commit", "discard", "edit", "refusal", "restore", "revert", "rewind"];
    assert_eq!(played, all.into());
}

/// Returns the kinds of move that it made.
fn play(mut seed: u64) -> BTreeSet<&'static str> {
    let mut below = |limit: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) % limit
    };
    let repo = dirty_repo();
    let (mut by_hand, mut played) = (Vec::new(), BTreeSet::new());
    let start = tip(&repo);
    let mut sessions = BTreeMap::new();
    for name in ["a", "b"] {
        repo.start(name, &format!("echo first > {name}.txt; echo first > ignored"));
        repo.wait(name, "ready");
        sessions.insert(name, Written { life: Life::Open, text: "first\n".into() });
    }
    for step in 0..30 {
        repo.write(USERS_FILES[step % USERS_FILES.len()], &format!("mine at {step}\n"));
        let work = users_work(&repo);
        let name = ["a", "b"][below(2) as usize];
        let Written { life, text } = sessions.get_mut(name).unwrap();
        played.insert(match (*life, below(8)) {
            (_, 0) => {
                commit_on_main(&repo, &format!("hand-{step}"), "by hand\n");
                by_hand.push(format!("hand-{step}"));
                "commit"
            }
            (Life::Open, edit @ 1..=3) => {
                *text = format!("{} {step}\n", if edit == 1 { "bad" } else { "good" });
                for file in [&format!("{name}.txt"), "ignored"] {
                    write(&repo.worktree(name).join(file), text);
                }
                "edit"
            }
            (Life::Open, 4) => {
                repo.ok(&["discard", name]);
                *life = Life::Discarded;
                "discard"
            }
            (Life::Open, _) if text.contains("bad") => {
                repo.refused(&["check", name]);
                assert_contains(&repo.refused(&["approve", name]), "has not passed");
                "refusal"
            }
            (Life::Open, _) => {
                repo.ok(&["check", name]);
                repo.ok(&["approve", name]);
                *life = Life::Landed;
                "approve"
            }
            (Life::Discarded | Life::Landed, _) => bring_back(&repo, name, life),
        });
        assert_eq!(users_work(&repo), work, "after step {step}");
        by_hand.iter().for_each(|file| assert_eq!(repo.read(file), "by hand\n"));
        sessions.iter().for_each(|(name, written)| assert_kept(&repo, name, written));
        let log = repo.git(&["log", "--format=%T %s", &format!("{start}..main")]);
        for (tree, subject) in log.lines().filter_map(|line| line.split_once(' ')) {
            if subject != "By hand" {
                assert_contains(&repo.root_file("passed"), tree);
            }
        }
    }
    for (name, written) in &mut sessions {
        bring_back(&repo, name, &mut written.life);
        assert_kept(&repo, name, written);
    }
    played
}

fn bring_back(repo: &Repo, name: &str, life: &mut Life) -> &'static str {
    match std::mem::replace(life, Life::Open) {
        Life::Open => "nothing",
        Life::Discarded => {
            repo.ok(&["restore", name]);
            "restore"
        }
        Life::Landed if repo.ok(&["undo", name]).contains("Reverted") => "revert",
        Life::Landed => "rewind",
    }
}

#[track_caller]
fn assert_kept(repo: &Repo, name: &str, Written { life, text }: &Written) {
    let file = format!("{name}.txt");
    let on_main = fs::read_to_string(repo.main.join(&file)).ok();
    assert_eq!(on_main.as_ref(), (*life == Life::Landed).then_some(text), "{file} on main");
    for file in [&file, "ignored"].into_iter().filter(|_| *life == Life::Open) {
        assert_eq!(fs::read_to_string(repo.worktree(name).join(file)).unwrap(), *text);
    }
}
