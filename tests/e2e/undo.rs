//! Taking a landing back, and a seeded run of everything that could lose work.

use std::collections::BTreeMap;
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

#[track_caller]
fn assert_lands_again(repo: &Repo) {
    assert!(!repo.main.join("a.txt").exists());
    assert_contains(&repo.ok(&["diff", "a"]), "+one\n");
    repo.ok(&["check", "a"]);
    repo.ok(&["approve", "a"]);
    assert_eq!(repo.read("a.txt"), "one\n");
}

#[test]
fn the_latest_landing_is_undone_by_moving_the_base_back() {
    let repo = dirty_repo();
    assert_contains(&repo.refused(&["undo"]), "no session has landed");
    land(&repo, "first", "echo zero > first.txt");
    let (before, work) = (tip(&repo), users_work(&repo));
    land(&repo, "a", "echo one > a.txt; echo kept > ignored");

    let by_agent = repo.spinney(&["undo"]).env(spinney::process::vars::AGENT, "1").output();
    assert_contains(&String::from_utf8_lossy(&by_agent.unwrap().stderr), "not for an agent");
    assert_contains(&repo.ok(&["undo"]), "Moved main back");
    assert_eq!((tip(&repo), users_work(&repo)), (before, work));
    assert_eq!(fs::read_to_string(repo.worktree("a").join("ignored")).unwrap(), "kept\n");
    assert_contains(&repo.refused(&["undo", "a"]), "has not landed");
    assert_lands_again(&repo);
}

#[test]
fn a_landing_that_was_pushed_or_built_on_is_reverted_as_the_user() {
    let sequels: [fn(&Repo); 3] = [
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
        let hook = repo.main.join(".git/hooks/reference-transaction");
        let is_due = format!("[ $1 = {moment} ] && grep -q refs/heads/main");
        let hold = format!("rm \"$0\"; echo yes > \"$TEST_ROOT/held\"; {}", held_until("never"));
        write(&hook, &format!("#!/bin/sh\n{is_due} || exit 0\n{hold}\n"));
        fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();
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
    std::thread::scope(|scope| {
        for seed in [1, 2, 3] {
            let thread = std::thread::Builder::new().name(format!("seed {seed}"));
            thread.spawn_scoped(scope, move || play(seed)).unwrap();
        }
    });
}

fn play(mut seed: u64) {
    let mut below = |limit: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) % limit
    };
    let repo = dirty_repo();
    let (start, work) = (tip(&repo), users_work(&repo));
    let mut sessions = BTreeMap::new();
    for name in ["a", "b"] {
        repo.start(name, &format!("echo first > {name}.txt; echo first > ignored"));
        repo.wait(name, "ready");
        sessions.insert(name, Written { life: Life::Open, text: "first\n".into() });
    }
    let (mut by_hand, mut undos) = (Vec::new(), 0);
    for step in 0..30 {
        let name = ["a", "b"][below(2) as usize];
        let Written { life, text } = sessions.get_mut(name).unwrap();
        match (*life, below(8)) {
            (_, 0) => {
                commit_on_main(&repo, &format!("hand-{step}"), "by hand\n");
                by_hand.push(format!("hand-{step}"));
            }
            (Life::Open, edit @ 1..=3) => {
                *text = format!("{} {step}\n", if edit == 1 { "bad" } else { "good" });
                for file in [&format!("{name}.txt"), "ignored"] {
                    write(&repo.worktree(name).join(file), text);
                }
            }
            (Life::Open, 4) => {
                repo.ok(&["discard", name]);
                *life = Life::Discarded;
            }
            (Life::Open, _) if text.contains("bad") => {
                repo.refused(&["check", name]);
                assert_contains(&repo.refused(&["approve", name]), "has not passed");
            }
            (Life::Open, _) => {
                repo.ok(&["check", name]);
                repo.ok(&["approve", name]);
                *life = Life::Landed;
            }
            (Life::Discarded | Life::Landed, _) => {
                undos += usize::from(*life == Life::Landed);
                bring_back(&repo, name, life);
            }
        }
        assert_eq!(users_work(&repo), work, "after step {step}");
        by_hand.iter().for_each(|file| assert_eq!(repo.read(file), "by hand\n"));
        sessions.iter().for_each(|(name, written)| assert_kept(&repo, name, written));
        let log = repo.git(&["log", "--format=%T %s", &format!("{start}..main")]);
        for (tree, subject) in log.lines().filter_map(|line| line.split_once(' ')) {
            if subject != "By hand" && !subject.starts_with("revert: ") {
                assert_contains(&repo.root_file("passed"), tree);
            }
        }
    }
    assert!(undos > 0, "this seed never reaches an undo");
    for (name, written) in &mut sessions {
        bring_back(&repo, name, &mut written.life);
        assert_kept(&repo, name, written);
    }
}

fn bring_back(repo: &Repo, name: &str, life: &mut Life) {
    match std::mem::replace(life, Life::Open) {
        Life::Open => {}
        Life::Discarded => drop(repo.ok(&["restore", name])),
        Life::Landed => drop(repo.ok(&["undo", name])),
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
