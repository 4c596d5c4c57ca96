//! The inbox on screen.

use super::expected::await_snapshot;
use super::stage::{Stage, crowded_day};
use super::{ENTER, open, press};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually};

const GATE: &str = "[[gates]]\nname = 'test'\nrun = 'true'";

#[track_caller]
fn answer(ui: &Terminal, key: &str, expected: &str) {
    ui.read_and_press(key);
    ui.wait_for(expected);
}

#[test]
fn a_doubled_key_answers_one_item_and_a_long_command_is_read_to_its_end() {
    let repo = Repo::with_asker("");
    repo.start("a", "run first");
    repo.item_with("first");
    repo.start("b", &format!("run '{}the end'", "a long command ".repeat(200)));
    repo.item_with("the end");
    let ui = open(&repo);
    ui.wait_for("2 need you");
    press(&ui, "y", "y allow");
    answer(&ui, "yy", "y read on");
    answer(&ui, "y", "the end");
    assert_eq!(repo.agent_log("b"), "");
    answer(&ui, "y", "Nothing waits for you.");
    eventually("it is allowed", || repo.agent_log("b").contains("allow"));
}

#[test]
fn the_inbox_goes_on_after_the_approval_dialog() {
    let repo = Repo::with_asker("");
    for name in ["one", "two"] {
        repo.start(name, &format!("touch {name}"));
        repo.item_with(&format!("Add {name}"));
    }
    let ui = open(&repo);
    press(&ui, "y", "No gate has checked it");
    press(&ui, "a", "Enter land");
    press(&ui, ENTER, "two · ready · Add two");
    repo.wait("one", "landed");
}

#[test]
fn one_key_answers_each_kind_and_moves_on() {
    let repo = Repo::with_asker(GATE);
    repo.start("fine", "touch x");
    repo.item_with("Add fine");
    repo.start("a", "run 'make all'");
    repo.item_with("make all");
    repo.start("b", "run 'rm -r dist'");
    repo.item_with("rm -r dist");
    let questions = r#"{"questions":[{"question":"Which tax?","options":[{"label":"VAT"},{"label":"None"}]},{"question":"Which rate?"}]}"#;
    repo.start("c", &format!("ask AskUserQuestion '{questions}'"));
    repo.item_with("Which tax?");

    let ui = open(&repo);
    ui.wait_for("3 need you · 1 ready");
    press(&ui, "y", "$ make all");
    press(&ui, "a", "a has nothing to land yet");
    answer(&ui, "y", "$ rm -r dist");
    answer(&ui, "n", "2. None");
    answer(&ui, "2", "Which rate?");
    press(&ui, "r", "Your answer");
    press(&ui, &format!("7 percent{ENTER}"), "a approve and land");
    ui.wait_for("3 idle");
    press(&ui, "y", "That is no answer here");
    assert_eq!(repo.show("fine")["state"], "ready");
    ui.read_and_press("a");
    repo.wait("fine", "landed");
    for (name, decision) in
        [("a", "allow"), ("b", "deny"), ("c", r#""Which tax?": "None""#), ("c", "7 percent")]
    {
        eventually(decision, || repo.agent_log(name).contains(decision));
    }
}

#[test]
fn a_key_answers_nothing_that_took_the_place_of_what_was_shown() {
    let repo = Repo::with_asker("");
    repo.start("a", "run harmless; run 'rm -r .'");
    let first = repo.item_with("harmless");
    let ui = open(&repo);
    ui.wait_for("1 needs you");
    press(&ui, "y", "$ harmless");
    repo.answer(&first, "deny");
    ui.wait_for("rm -r .");
    press(&ui, "y", "That was answered or has changed");
    press(&ui, "\t", "$ rm -r .");
    assert!(!repo.agent_log("a").contains("allow"));
    answer(&ui, "x", "Dismissed a");
    ui.wait_for("1 idle");
    press(&ui, "q", "dismissed");
}

#[test]
fn a_reply_to_a_question_answers_it() {
    let repo = Repo::with_asker("");
    repo.start("a", r#"ask AskUserQuestion '{"questions":[{"question":"Which tax?"}]}'"#);
    repo.item_with("Which tax?");
    let ui = open(&repo);
    ui.wait_for("1 needs you");
    press(&ui, "r", "Your answer");
    press(&ui, &format!("VAT{ENTER}"), "Answered a");
    eventually("the hook has it", || repo.agent_log("a").contains(r#""Which tax?": "VAT""#));
}

#[test]
fn tab_goes_to_the_blocked_agent_first_and_then_round() {
    let repo = Repo::with_asker(GATE);
    for name in ["one", "two"] {
        repo.start(name, "touch x");
        repo.item_with(&format!("Add {name}"));
    }
    repo.start("asks", "run make");
    repo.item_with("make");
    let ui = open(&repo);
    ui.wait_for("1 needs you");
    for title in ["asks · permission", "one · ready", "two · ready", "asks · permission"] {
        press(&ui, "\t", title);
    }
    assert_contains(&ui.screen(), "y inbox");
}

#[test]
fn it_fits_a_small_and_a_large_terminal() {
    for (columns, rows) in [(80, 24), (200, 50)] {
        let stage = Stage::new(crowded_day());
        let ui = stage.open(columns, rows);
        press(&ui, "y", "y allow");
        await_snapshot!(format!("inbox_{columns}x{rows}"), super::expected::trimmed(&ui));
    }
}

#[test]
fn a_failure_opens_at_the_end_of_its_output() {
    let repo =
        Repo::with_asker("[[gates]]\nname = 'test'\nrun = 'seq 60; echo FAILED adds tax; false'");
    repo.start("a", "touch x");
    repo.item_with("FAILED adds tax");
    let ui = open(&repo);
    ui.wait_for("1 needs you");
    press(&ui, "y", "y retry");
    assert_contains(&ui.screen(), "FAILED adds tax");
}
