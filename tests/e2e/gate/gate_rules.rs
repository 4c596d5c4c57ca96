//! When gates run, and what flags do to approval.

use serde_json::json;

use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, write};

#[test]
fn a_gate_whose_paths_did_not_change_is_skipped() {
    let gate = "[[gates]]\nname = 'sql'\nrun = 'false'\npaths = ['*.{,p}sql']";
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", gate);
    repo.start("a", "touch notes.md");
    assert_eq!(repo.wait("a", "ready")["gates"][0]["status"], "skipped");
    repo.start("b", "mkdir db; touch db/new.sql");
    assert_eq!(repo.wait("b", "needs-you")["gates"][0]["status"], "failed");
}

#[test]
fn paths_that_would_always_skip_a_gate_are_refused() {
    let repo = Repo::new();
    let regexes = [r"\.ts$", "^src/", "*.@(js|ts)", "*.[jt]s?(x)"];
    let lists = ["src,lib", "*.{js, ts}", "{lib/,src/}", "{./lib,./src}"];
    let paths = [".", "./", "/", "../app", "app//db", r"app\db", "app "];
    for pattern in regexes.into_iter().chain(lists).chain(paths) {
        let gate = format!("[[gates]]\nname = 'a'\nrun = 'false'\npaths = ['{pattern}']");
        repo.write("spinney.toml", &gate);
        assert_contains(&repo.refused(&["trust", "--yes"]), "matches no file");
    }
}

#[test]
fn paths_that_an_earlier_version_trusted_can_be_put_right() {
    let repo = Repo::new();
    let gate = "[[gates]]\nname = 'a'\nrun = 'false'\npaths = ['.']";
    repo.write("spinney.toml", gate);
    write(&spinney::config::trusted_file(&repo.project()), gate);
    let said = repo.refused(&["new", "--prompt", "Add x"]);
    assert_contains(&said, "matches no file");
    assert_contains(&said, "spinney trust");
    repo.write("spinney.toml", &gate.replace('.', "*"));
    repo.ok(&["trust", "--yes"]);
    repo.ok(&["list"]);
}

#[test]
fn a_gate_for_landing_runs_only_then_and_can_stop_it() {
    let repo = Repo::with_agent(
        ONE_SHOT,
        "max_fix_rounds = 0",
        "[[gates]]\nname = 'slow'\nrun = 'test -f good'\nwhen = 'land'",
    );
    repo.start("a", "touch x");
    let session = repo.wait("a", "ready");
    assert_eq!(
        (&session["gates"][0]["status"], &session["unchecked"]),
        (&json!("pending"), &json!(true))
    );
    assert_contains(&repo.refused(&["approve", "a"]), "slow failed");
    assert_eq!(repo.wait("a", "needs-you")["reason"], "gates-failed");
    write(&repo.worktree("a").join("good"), "");
    repo.ok(&["approve", "a"]);
    assert_eq!(repo.show("a")["gates"][0]["status"], "passed");
}

#[test]
fn a_gate_for_changes_runs_during_the_turn() {
    let repo =
        Repo::with_agent(ONE_SHOT, "", "[[gates]]\nname = 'types'\nrun = 'false'\nwhen = 'change'");
    repo.start("a", &format!("touch x; {}", held_until("go")));
    repo.wait_for("a", "/gates/0/status", "failed");
    assert_eq!(repo.show("a")["state"], "working");
}

#[test]
fn approval_names_each_flag_and_approving_all_leaves_flagged_work_out() {
    let config = "[landing]\nprotected = ['migrations/**']\n[[gates]]\nname = 'test'\nrun = 'true'";
    let repo = Repo::with_agent(ONE_SHOT, "", config);
    for (name, script) in
        [("flagged", "mkdir migrations; touch migrations/1.sql yarn.lock"), ("plain", "touch x")]
    {
        repo.start(name, script);
        repo.wait(name, "ready");
    }
    let said = repo.ok(&["approve", "--all"]);
    assert_contains(&said, "flagged: left out");
    assert_contains(&said, "plain: landed");

    let tui = Terminal::spawn(&repo.spinney(&[]), 80, 24);
    tui.wait_for("flagged");
    tui.type_text("a");
    tui.wait_for("Commit message");
    assert_contains(&tui.screen(), "⚑ migrations/1.sql");
    let said = repo.ok(&["approve", "flagged"]);
    ["⚑ migrations/1.sql", "⚑ yarn.lock", "landed"]
        .iter()
        .for_each(|part| assert_contains(&said, part));
}

#[test]
fn the_flags_of_a_deleted_suite_are_folded() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    for number in 1..=8 {
        repo.write(&format!("tests/{number}.py"), &"def test_a():\n  assert a\n".repeat(number));
    }
    repo.commit("Add tests");
    let flags = |name, work| {
        repo.start(name, work);
        repo.wait(name, "ready");
        let shown = repo.ok(&["show", name]);
        shown.lines().filter(|line| line.starts_with('⚑')).collect::<Vec<_>>().join("\n")
    };
    assert_eq!(
        flags("one", "rm tests/2.py"),
        "⚑ tests/2.py: 2 tests deleted, 2 assertions removed"
    );
    let files = "(tests/1.py, tests/2.py, tests/3.py, tests/4.py, tests/5.py and 3 more)";
    assert_eq!(
        flags("all", "rm tests/*; touch yarn.lock"),
        format!(
            "⚑ 8 files: 36 assertions removed {files}\n⚑ 8 files: 36 tests deleted {files}\n\
             ⚑ yarn.lock: lockfile"
        )
    );
}

#[test]
fn a_forbid_may_have_a_line_break_that_it_can_do_without() {
    let repo = Repo::new();
    for pattern in [r"(^|\n)import pdb", r"TODO(\r?\n|$)", r"debugger;\n?"] {
        repo.write("spinney.toml", &format!("[[gates]]\nname = 'a'\nforbid = '{pattern}'"));
        repo.ok(&["trust", "--yes"]);
    }
}

#[test]
fn a_key_of_another_kind_of_gate_is_an_error() {
    let repo = Repo::new();
    for (gate, message) in [
        ("", "one of `run`, `forbid` and `reviewer`"),
        ("run = 'x'\nforbid = 'y'", "one of `run`, `forbid` and `reviewer`"),
        ("forbid = 'x'\nmin_tests = 3", "line 4: `min_tests` goes with `run`"),
        ("forbid = '('", "line 3:"),
        (r#"forbid = "\bTODO\b""#, "as a backspace"),
        (r#"run = "! grep -r '\bTODO' src""#, "as a backspace"),
        ("forbid = '''\nTODO|FIXME\n'''", "one line at a time"),
        ("forbid = 'eval|$_GET'", "a dollar sign is"),
        ("forbid = 'x'\nallow = [{ path = 'a' }]", "line 4: missing field `reason`"),
        ("forbid = 'x'\nallow = [{ path = 'a', reason = ' ' }]", "needs a reason"),
        ("run = 'x'\nmatrix.TZ = []", "a matrix must"),
        ("run = 'x'\nserve = true", "no `serve` command"),
        ("reviewer = 'nobody'", "unknown agent with a `review` command"),
    ] {
        repo.write("spinney.toml", &format!("[[gates]]\nname = 'a'\n{gate}"));
        assert_contains(&repo.refused(&["trust", "--yes"]), message);
    }
}
