//! Comments, stored marks and drafts, and approving from a review: on screen and by command.

use serde_json::{Value, json};
use spinney::protocol::client;
use spinney::protocol::daemon::{ChangeReview, Target};
use spinney::session::review::ReviewChange;

use super::{ENTER, open, press};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

/// Leaves the files to the test, and keeps the message that it is sent.
const LISTENER: &str = r#"
agent = "listener"
[agents.listener]
command = ["sh", "-c", "echo first try > $SPINNEY_SESSION.txt"]
resume = ["sh", "-c", "printf %s \"$0\" > $TEST_ROOT/heard", "{prompt}"]
"#;

fn ready_session() -> Repo {
    let repo = Repo::with_agent(LISTENER, "", "[[gates]]\nname = \"test\"\nrun = \"true\"\n");
    repo.write("rate.rs", "fn rate() {\n    old_rate\n}\nfn round() {\n    up\n}\n");
    repo.commit("Add a rate");
    super::start(&repo, "tax", "ready");
    edit(&repo, "fn rate() {\n    new_rate\n}\nfn round() {\n    up\n}\n");
    repo
}

fn edit(repo: &Repo, text: &str) {
    write(&repo.worktree("tax").join("rate.rs"), text);
    repo.ok(&["check", "tax"]);
    repo.wait("tax", "ready");
}

fn heard(repo: &Repo) -> String {
    eventually("the agent has the message", || !repo.root_file("heard").is_empty());
    repo.root_file("heard")
}

#[test]
fn comments_follow_their_lines_outlast_the_daemon_and_go_as_one_message() {
    let repo = ready_session();
    repo.ok(&["comment", "tax", "rate.rs:4-5", "Round down"]);
    repo.ok(&["comment", "tax", "./rate.rs:3", "This brace"]);
    repo.ok(&["comment", "tax", "rate.rs:2", "--old", "Keep this"]);
    repo.ok(&["comment", "tax", "tax.txt", "Typo"]);
    repo.ok(&["comment", "tax", "tax.txt", "Never mind"]);
    repo.ok(&["comments", "tax", "--edit", "4", "-m", "Remove it"]);
    repo.ok(&["comments", "tax", "--delete", "5"]);
    repo.kill_daemon();
    assert_contains(&repo.ok(&["list"]), "4 comments");
    edit(&repo, "// Rounding\r\nmod a {\r\n  fn round() {\r\n up\r\n}\r\n//\r\n}\r\n//\r\n");
    let listed: Value = serde_json::from_str(&repo.ok(&["comments", "tax", "--json"])).unwrap();
    let round = listed.as_array().unwrap().iter().find(|it| it["id"] == 1).unwrap();
    assert_eq!((&round["lines"]["first"], &round["outdated"]), (&json!(3), &json!(false)));

    repo.ok(&["reject", "tax", "-m", "Nearly there"]);
    assert_contains(
        &heard(&repo),
        "sent them back with 4 comments:\n\n\
         1. rate.rs, old line 2 (before your changes)\n```\n    old_rate\n```\nKeep this\n\n\
         2. rate.rs, lines 3-4\n```\n  fn round() {\n up\n```\nRound down\n\n\
         3. rate.rs, line 3 (as it was; this code has changed since)\n```\n}\n```\nThis brace\n\n\
         4. tax.txt, whole file\nRemove it\n\n\
         On the whole:\nNearly there",
    );
    assert_eq!(repo.show("tax")["comments"], 0);
}

#[test]
fn bad_comments_are_refused_and_a_refused_rejection_keeps_the_good_ones() {
    let repo = ready_session();
    assert_contains(&repo.refused(&["reject", "tax"]), "no comments to send");
    let long = "x".repeat(9000);
    for (place, text, why) in [
        ("rates.rs:1", "a", "did you mean `rate.rs`"),
        ("rate.rs:7", "a", "only 6 lines"),
        ("rate.rs:0", "a", "count from 1"),
        ("rate.rs:3-2", "a", "goes upwards"),
        ("rate.rs:1", " ", "is empty"),
        ("rate.rs:1", &long, "8 KiB"),
    ] {
        assert_contains(&repo.refused(&["comment", "tax", place, text]), why);
    }
    assert_contains(&repo.refused(&["comments", "tax", "--delete", "9"]), "no comment 9");
    repo.ok(&["comment", "tax", "rate.rs:2", "Why?"]);
    assert_contains(&repo.ok(&["approve", "--all"]), "it has unsent comments");
    repo.write("spinney.toml", "not toml");
    repo.refused(&["reject", "tax"]);
    assert_eq!(repo.show("tax")["comments"], 1);
}

#[test]
fn comments_are_written_edited_and_sent_from_the_diff() {
    let repo = ready_session();
    let ui = open(&repo);
    press(&ui, "d", "$ true");
    press(&ui, "]jjc", "Comment on rate.rs, old line 2");
    press(&ui, "Keep this\r", "╰ Keep this");
    press(&ui, "jjjVj", "choosing lines");
    press(&ui, "V", "Comment on rate.rs, lines 2-3");
    press(&ui, "Why\r", "╰ Why");
    press(&ui, "jc so?\r", "╰ Why so?");
    press(&ui, "s[c", "Comment on rate.rs, whole file");
    press(&ui, "Never mind\r", "╰ Never mind");
    press(&ui, "Cx", "Deleted the comment on rate.rs, whole file");
    press(&ui, ENTER, "▌        ╭ ✎ you · old line 2");
    drop(ui);
    edit(&repo, "fn rate() {\n    other_rate\n}\nfn round() {\n    up\n}\n");

    let ui = open(&repo);
    ui.wait_for("✎2");
    press(&ui, "d", "2 unsent comments");
    press(&ui, "]", "lines 2-3 · outdated");
    press(&ui, "a", "2 unsent comments will not reach");
    press(&ui, "\x03r", "Send tax back with 2 comments");
    press(&ui, ENTER, "Sent tax back");
    assert_contains(&heard(&repo), "```\n    new_rate\n}\n```\nWhy so?");
    assert_eq!(repo.show("tax")["comments"], 0);
}

#[test]
fn viewed_marks_and_the_commit_message_outlast_restarts() {
    let repo = ready_session();
    let ui = open(&repo);
    press(&ui, "d", "m edits");
    press(&ui, "]v", "1 of 2 viewed");
    press(&ui, "m to orders\rg", "feat: add tax to orders");
    eventually("it is stored", || repo.ok(&["draft", "tax"]).contains("to orders"));
    drop(ui);
    repo.kill_daemon();
    let ui = open(&repo);
    press(&ui, "d", "feat: add tax to orders");
    ui.wait_for("1 of 2 viewed");
    repo.wait("tax", "ready");
    repo.ok(&["comment", "tax", "tax.txt", "Later"]);
    let approved = repo.spinney(&["approve", "tax"]).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&approved.stderr), "1 unsent comment");
    assert_eq!(repo.git(&["log", "-1", "--format=%s"]).trim(), "feat: add tax to orders");
}

#[test]
fn approving_opens_the_next_review_and_is_refused_once_the_files_change() {
    let repo = ready_session();
    super::start(&repo, "vat", "ready");
    let ui = open(&repo);
    ui.wait_for("2 ready");
    press(&ui, "1d", "m edits");
    edit(&repo, "unseen\n");
    ui.wait_for("Files or texts have changed since");
    press(&ui, "a", "› Files or texts have changed");
    press(&ui, "R", "Review · tax · ready");
    press(&ui, "a", "Land tax on main?");
    press(&ui, ENTER, "Review · vat");
    repo.wait("tax", "landed");
    assert_eq!(repo.read("rate.rs"), "unseen\n");
}

#[test]
fn a_viewed_mark_that_another_build_stored_still_holds() {
    let repo = ready_session();
    let target = Target::Id(repo.show("tax")["id"].as_u64().unwrap());
    let change = ReviewChange::Viewed { mark: 0x36709da84527f53a, is_viewed: true };
    client::ask(&repo.project(), ChangeReview { target, change }).unwrap();
    let ui = open(&repo);
    ui.wait_for("1 ready");
    press(&ui, "d", "1 of 2 viewed");
}

/// A review of only the second of two edits.
fn partial_view() -> (Repo, Terminal) {
    let repo = ready_session();
    let ui = open(&repo);
    ui.wait_for("1 ready");
    press(&ui, "d", "+     new_rate");
    eventually("the look is recorded", || repo.git(&["for-each-ref"]).contains("/looks/"));
    edit(&repo, "fn rate() {\n    other_rate\n}\nfn round() {\n    up\n}\n");
    ui.wait_for("Files or texts have changed since");
    press(&ui, "R", "t since");
    press(&ui, "t", "-     new_rate");
    (repo, ui)
}

#[test]
fn a_comment_on_code_of_an_earlier_turn_is_not_passed_off_as_one_on_the_base() {
    let (repo, ui) = partial_view();
    press(&ui, "]jjc", "Comment on rate.rs, code from an earlier turn");
    press(&ui, "This was better\r", "╰ This was better");
    repo.ok(&["reject", "tax"]);
    assert_contains(
        &heard(&repo),
        "1. rate.rs, whole file\nOn this code from an earlier turn:\n>     new_rate\n\nThis was better",
    );
}

#[test]
fn nothing_is_dropped_from_a_partial_view() {
    let (repo, ui) = partial_view();
    let tree = repo.show("tax")["tree"].clone();
    press(&ui, "]jjx", "Show all changes before dropping any");
    press(&ui, "f", "There are no findings");
    press(&ui, "X", "Show all changes before dropping any");
    assert!(!ui.screen().contains("x drop"));
    press(&ui, "t", "-     old_rate");
    ui.resize(80, 24);
    ui.wait_for("c comment  t since  x drop  o serve  ] file  ? help");
    assert_eq!(repo.show("tax")["tree"], tree);
}

#[test]
fn the_wheel_saves_nothing_that_is_being_edited() {
    let repo = ready_session();
    let ui = open(&repo);
    ui.wait_for("1 ready");
    press(&ui, "d", "m edits");
    press(&ui, "mx\x1b[<65;50;15M\x7f\rm, twice\r", ", twice");
    eventually("the edit is stored", || repo.ok(&["draft", "tax"]).contains("twice"));
    assert_eq!(repo.ok(&["draft", "tax"]), "feat: add tax, twice\n");
}
