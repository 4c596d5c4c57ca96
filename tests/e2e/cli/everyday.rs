//! The commands of a working day, in the forms that people type first.

use serde_json::{Value, json};

use crate::support::sessions::{ONE_SHOT, RESIDENT, held_until};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, stdout_of};

/// `test` fails on a file `mess`, with its reason far from the end of a long log.
const GATES: &str = r#"
[[gates]]
name = "formatting"
run = "echo tidy; echo run >> $TEST_ROOT/runs"
[[gates]]
name = "test"
run = '''test -e mess || exit 0; printf 'first \033[31mline\033[0m\n'; seq 30000
echo 'FAIL totals: expected 3'; seq 30001 60000; exit 1'''
"#;

/// With `good`, which is ready, and `bad`, which has failed.
fn shop() -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", GATES);
    repo.start("good", "seq 12 > a.txt; : > README.md");
    repo.start("bad", "touch mess");
    repo.ok(&["wait", "good", "bad", "--until", "ready,needs-you", "--timeout", "40s"]);
    repo
}

fn read(repo: &Repo, args: &[&str]) -> Value {
    serde_json::from_str(&repo.ok(&[args, &["--json"]].concat())).unwrap()
}

/// Stdout and stderr of a command that exits with `code`.
#[track_caller]
fn exiting(repo: &Repo, code: i32, args: &[&str]) -> (String, String) {
    let output = repo.spinney(args).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(output.status.code(), Some(code), "{args:?}: {out}{err}");
    (out, err)
}

#[test]
fn the_list_has_a_header_age_and_size_and_is_cut_only_on_a_terminal() {
    let repo = shop();
    let title = "Export 订单 as CSV from the orders page, with a column for each kind of tax";
    repo.ok(&["new", "--name", "export", "--prompt", &format!("{title}\ndo: echo x > b")]);
    repo.wait("export", "ready");
    let piped = repo.ok(&["list"]);
    let words = |at| Vec::from_iter(piped.lines().nth(at).unwrap().split_whitespace()).join(" ");
    assert_eq!(words(0), "NAME STATE AGE SIZE GATES TITLE");
    assert!(words(1).starts_with("✔ good ready"), "{piped}");
    assert_contains(&words(1), "now +12 -1 ✔ formatting ✔ test Add good");
    assert_contains(&piped, title);
    for (width, shown) in [(200, title), (80, "Export 订单"), (40, "+12 -1")] {
        let mut terminal = Terminal::spawn(&repo.spinney(&["list"]), width, 24);
        terminal.wait_for("export");
        terminal.wait_for(shown);
        assert_eq!(terminal.wait_exit(), 0);
        let rows = terminal.inspect(|it| it.rows(0, width).filter(|row| !row.is_empty()).count());
        assert_eq!(rows, 4, "{}", terminal.screen());
    }
}

#[test]
fn show_explains_a_failure_and_log_prints_all_of_it() {
    let repo = shop();
    let shown = repo.ok(&["show", "bad"]);
    assert_contains(&shown, "FAIL totals: expected 3");
    assert_contains(&shown, "`spinney log bad test` prints all of it");
    assert!(shown.lines().count() < 100 && !repo.ok(&["show", "good"]).contains("tidy"));

    let whole = repo.ok(&["log", "bad", "test"]);
    assert!(whole.starts_with("first line\n1\n") && whole.ends_with("\n60000\n"));
    assert_eq!(whole.lines().count(), 60_002);
    assert_eq!(repo.ok(&["log", "bad"]), format!("── test ──\n{whole}"));
    assert_contains(&repo.ok(&["log", "good"]), "── formatting ──\ntidy\n\n── test ──");
    let tidy = json!([{"name": "formatting", "text": "tidy"}]);
    assert_eq!(read(&repo, &["log", "bad", "formatting"]), tidy);
    assert_contains(&repo.refused(&["log", "bad", "tets"]), "did you mean `test`?");
    repo.ok(&["approve", "good"]);
    assert_eq!(repo.ok(&["log", "good", "formatting"]), "tidy\n");
}

#[test]
fn log_has_what_set_up_printed_or_says_that_there_is_nothing() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.start("a", "true");
    assert_contains(&repo.refused(&["log", "a"]), "a has no logs yet");
    repo.configure(&format!("{ONE_SHOT}[worktree]\non_create = 'seq 50; false'"));
    repo.refused(&["new", "--name", "b", "--prompt", "Work"]);
    assert_eq!(repo.ok(&["log", "b", "setup"]).lines().take(2).collect::<Vec<_>>(), ["1", "2"]);
}

#[test]
fn a_session_that_fails_does_not_stop_the_others() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    for name in ["a", "b"] {
        repo.start(name, &format!("touch {name}; {}", held_until("go")));
    }
    let both = |command: &str, said: &str| {
        let (out, err) = exiting(&repo, 1, &[command, "a", "nobody", "b", "a"]);
        assert_contains(&err, "unknown session `nobody`");
        assert_contains(&err, "1 of 3 sessions failed: nobody");
        for name in ["a", "b"] {
            assert_eq!(out.matches(&format!("{name}{said}")).count(), 1, "{command}: {out}");
        }
    };
    both("stop", ": paused");
    both("show", ": paused");
    both("resume", ": working");
    repo.release("go");
    let waited = read(&repo, &["wait", "b", "a", "--until", "ready", "--timeout", "40s"]);
    assert_eq!([&waited[0]["name"], &waited[1]["name"]], ["b", "a"]);
    repo.write("new.txt", "");
    repo.commit("Move on");
    both("sync", " is up to date with main");
    assert!(repo.worktree("b").join("new.txt").exists());
    both("discard", ": discarded");
    assert_eq!(read(&repo, &["list"]), json!([]));
    both("restore", ": ");
    assert!(repo.worktree("a").join("a").exists() && repo.worktree("b").join("b").exists());
    assert_eq!(read(&repo, &["show", "a", "b"])[1]["name"], "b");
    repo.ok(&["discard", "a", "b"]);
}

#[test]
fn several_sessions_are_checked_side_by_side_and_one_failure_decides_the_status() {
    let repo = shop();
    let (out, err) = exiting(&repo, 1, &["check", "bad", "good"]);
    assert_contains(&out, "good: ready\n✔ formatting");
    assert_contains(&out, "FAIL totals");
    assert_contains(&err, "1 of 2 sessions failed: bad");

    let run = format!("echo >> $TEST_ROOT/begun; {}", held_until("go"));
    repo.configure(&format!("{ONE_SHOT}[[gates]]\nname = 'slow'\nrun = '''{run}'''"));
    let mut check = repo.spinney(&["check", "bad", "good"]).spawn().unwrap();
    eventually("both have begun", || repo.root_file("begun").len() >= 2);
    repo.release("go");
    assert!(check.wait().unwrap().success());
}

#[test]
fn check_says_when_it_repeats_a_stored_result() {
    let repo = shop();
    let check = |args: &[&str]| {
        let runs = repo.root_file("runs");
        let said = repo.ok(args).contains("Stored result for these same files: formatting, test.");
        assert_eq!(said, repo.root_file("runs") == runs, "{args:?}");
        said
    };
    assert!(check(&["check", "good"]));
    assert_eq!(read(&repo, &["check", "good"])["stored"], json!(["formatting", "test"]));
    assert!(!check(&["check", "good", "--again"]));
    repo.ok(&["stop", "bad"]);
    assert_contains(&exiting(&repo, 1, &["check", "bad"]).0, "`spinney check bad --again`");
    std::fs::rename(repo.worktree("bad").join("mess"), repo.worktree("bad").join("ok")).unwrap();
    assert!(!check(&["check", "bad"]));
}

#[test]
fn reject_takes_its_text_without_a_flag_but_not_a_second_session() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    repo.start("one", "touch a");
    repo.start("two", "touch b");
    repo.wait("one", "ready");
    assert_contains(&repo.refused(&["reject", "one", "two"]), "`two` is a session");
    exiting(&repo, 2, &["reject", "one", "this", "--message", "that"]);
    repo.ok(&["reject", "one", "- Keep the old endpoint"]);
    eventually("it is told", || repo.agent_log("one").contains("- Keep the old endpoint"));
}

#[test]
fn diff_counts_lines_and_keeps_to_paths() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.write("old.txt", "one\ntwo\nthree\n");
    repo.commit("Add a list");
    let edit = r"mkdir src; mv old.txt src/new.txt; seq 3 > 'src/[a].js'; seq 2 > src/a.js; \
                 echo x > src2; printf '\0' > logo; rm README.md";
    repo.start("a", &edit.replace("\\\n", ""));
    repo.wait("a", "ready");
    let stat = "D  +0 -1   README.md\nA  binary  logo\nA  +3 -0   src/[a].js\nA  +2 -0   src/a.js\n\
                R  +0 -0   old.txt → src/new.txt\nA  +1 -0   src2\n6 files changed, +6 -1\n";
    assert_eq!(repo.ok(&["diff", "a", "--stat"]), stat);
    let inside = stdout_of(repo.spinney(&["diff", "--stat"]).current_dir(repo.worktree("a")));
    assert_eq!(inside, stat);

    let files = |paths: &[&str]| {
        let args = [&["diff", "a"], paths].concat();
        let count = repo.ok(&args).matches("diff --git").count();
        assert_eq!(read(&repo, &args)["files"].as_array().unwrap().len(), count, "{paths:?}");
        count
    };
    let paths: [&[&str]; 5] = [&["src"], &["./src/"], &["src/[a].js"], &["logo", "src2"], &["."]];
    assert_eq!(paths.map(files), [3, 3, 1, 2, 6]);
    assert_contains(&repo.ok(&["diff", "a", "src/new.txt"]), "rename from old.txt");
    assert_contains(&repo.ok(&["diff", "a", "src2", "--stat"]), "1 file changed, +1 -0");
    assert_contains(&repo.refused(&["diff", "a", "sr"]), "a has no change in `sr`");

    for file in ["src2", "src/a.js"] {
        std::fs::write(repo.worktree("a").join(file), "later\n").unwrap();
    }
    assert_eq!([files(&["--since", "1"]), files(&["src", "--since", "1"])], [2, 1]);
}

#[test]
fn repo_may_follow_the_command() {
    let repo = shop();
    assert_contains(&repo.ok(&["list", "--repo", "."]), "good");
    let outside = |args: &[&str]| stdout_of(repo.spinney(args).current_dir(&repo.root));
    assert_contains(&outside(&["list", "--all", "--repo", "shop"]), "good");
    assert_contains(&outside(&["show", "--repo", "shop", "good"]), "good: ready");
    exiting(&repo, 2, &["list", "--repo", ".", "--repo", "."]);
}

#[test]
fn commands_of_other_tools_lead_to_the_right_one_and_do_nothing() {
    let repo = shop();
    let guesses = [("status", "list"), ("merge", "approve"), ("merge", "sync"), ("rm", "discard")];
    for (guess, meant) in guesses {
        assert_contains(&exiting(&repo, 2, &[guess, "good"]).1, &format!("`spinney {meant}"));
    }
    assert_contains(&exiting(&repo, 2, &["aprove"]).1, "'approve'");
    assert_eq!(repo.show("good")["state"], "ready");
}
