//! What scripts rely on: JSON, pipes, exit statuses and `path`.

use std::process::Output;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, assert_contains};

const READERS: [&[&str]; 15] = [
    &["list"],
    &["show", "tax"],
    &["log", "tax"],
    &["issues"],
    &["events"],
    &["screen", "tax"],
    &["diff", "tax"],
    &["path", "tax"],
    &["checkpoints", "tax"],
    &["wait", "tax", "--until", "ready"],
    &["check", "tax"],
    &["comments", "tax"],
    &["draft", "tax"],
    &["clean"],
    &["locks"],
];

fn repo() -> Repo {
    let gate = "[[gates]]\nname = 'tidy'\nrun = 'test ! -e mess'";
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", gate);
    repo.start("tax", "echo rate > tax.txt; echo hello");
    repo.wait("tax", "ready");
    repo
}

fn read(repo: &Repo, args: &[&str]) -> Value {
    serde_json::from_str(&repo.ok(&[args, &["--json"]].concat())).unwrap()
}

fn into_closed_pipe(repo: &Repo, args: &[&str]) -> Output {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    repo.spinney(args).stdout(writer).output().unwrap()
}

#[test]
fn every_reading_command_prints_json_and_draws_nothing_into_a_pipe() {
    let repo = repo();
    for args in READERS {
        let json = repo.ok(&[args, &["--json"]].concat());
        let values = serde_json::Deserializer::from_str(&json).into_iter::<Value>();
        assert!(!values.collect::<Result<Vec<_>, _>>().unwrap().is_empty(), "{args:?}");
    }
    for args in READERS.into_iter().chain([&["new", "--prompt", "do: true"][..], &["--help"]]) {
        let output = repo.spinney(args).output().unwrap();
        assert!(output.status.success() && !output.stdout.contains(&0x1b), "{args:?}");
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{args:?}");
    }
}

#[test]
fn every_reading_command_is_quiet_on_a_closed_pipe() {
    let repo = repo();
    let others: [&[&str]; 4] = [&["--help"], &["--version"], &["man"], &["completions", "zsh"]];
    let as_json = READERS.map(|args| [args, &["--json"]].concat());
    for args in READERS.into_iter().chain(others).chain(as_json.iter().map(Vec::as_slice)) {
        let output = into_closed_pipe(&repo, args);
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{args:?}");
        assert!(output.status.success(), "{args:?}");
    }
}

#[test]
fn a_closed_pipe_neither_hides_a_failure_nor_cuts_work_short() {
    let repo = repo();
    repo.start("vat", "echo rate > vat.txt");
    repo.start("bad", "touch mess");
    repo.wait("vat", "ready");
    repo.wait("bad", "needs-you");
    assert_eq!(into_closed_pipe(&repo, &["check", "bad", "--json"]).status.code(), Some(1));
    assert!(into_closed_pipe(&repo, &["approve", "--all"]).status.success());
    assert_eq!([repo.read("tax.txt"), repo.read("vat.txt")], ["rate\n"; 2]);

    repo.write("spinney.toml", "not toml");
    for args in [&["doctor"][..], &["doctor", "--json"]] {
        assert_eq!(into_closed_pipe(&repo, args).status.code(), Some(1), "{args:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_verdict_that_cannot_be_written_is_a_failure() {
    let repo = repo();
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let output = repo.spinney(&["check", "tax", "--json"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("No space left"));
}

#[test]
fn json_carries_what_the_text_does() {
    let repo = repo();
    let file = json!({
        "path": "tax.txt", "change": "added", "from": null, "modes": null, "added": 1,
        "removed": 0, "content": "text",
        "hunks": [{"old_start": 0, "new_start": 1, "lines": ["+rate"]}],
    });
    let diff = json!({"tree": repo.show("tax")["tree"], "files": [file]});
    assert_eq!(read(&repo, &["diff", "tax"]), diff);
    assert_eq!(read(&repo, &["diff", "tax", "--since", "1"])["files"], json!([]));
    assert_eq!(read(&repo, &["screen", "tax"])["lines"][0], "hello");
    assert_eq!(read(&repo, &["wait", "tax", "--until", "ready"])["state"], "ready");
    assert_eq!(read(&repo, &["check", "tax"])["gates"][0]["status"], "passed");
    let draft = read(&repo, &["draft", "tax"]);
    assert_eq!(draft["text"].as_str().unwrap().trim(), repo.ok(&["draft", "tax"]).trim());
}

#[test]
fn json_escapes_what_a_terminal_would_obey() {
    let (repo, text) = (repo(), "a\u{1b}[2J b\u{9b}2J c\u{7f} d\u{202e} é");
    repo.ok(&["comment", "tax", "tax.txt", text]);
    let printed = repo.ok(&["comments", "tax", "--json"]);
    assert_contains(&printed, r"a\u001b[2J b\u009b2J c\u007f d\u202e é");
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap()[0]["text"], text);
}

#[test]
fn path_names_a_worktree_only_while_it_is_there() {
    let repo = repo();
    assert_eq!(repo.ok(&["path", "ta"]), format!("{}\n", repo.worktree("tax").display()));
    assert_eq!(read(&repo, &["path", "tax"])["worktree"], json!(repo.worktree("tax")));
    repo.ok(&["discard", "tax"]);
    assert_contains(&repo.refused(&["path", "tax"]), "tax is discarded and has no worktree");
}

#[test]
fn ages_are_in_whole_units() {
    let ago = |seconds| spinney::text::ago(Timestamp::now() - SignedDuration::from_secs(seconds));
    let expected = ["just now", "just now", "1 minute ago", "2 hours ago", "3 days ago"];
    assert_eq!([-500, 5, 61, 7300, 3 * 86400].map(ago), expected);
}

#[test]
fn new_fails_with_its_set_up_also_when_it_prints_json() {
    let repo = Repo::with_agent(ONE_SHOT, "", "[worktree]\non_create = 'false'");
    let output = repo.spinney(&["new", "--json", "--prompt", "Work"]).output().unwrap();
    let sessions: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(sessions[0]["reason"], "setup-failed");
    assert_eq!(output.status.code(), Some(1));
}
