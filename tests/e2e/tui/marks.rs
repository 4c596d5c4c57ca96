//! Acting on several sessions, and the timeline of one.

use serde_json::Value;

use super::expected::{await_snapshot, trimmed};
use super::stage::{REFUSAL, Stage, busy_day};
use super::{ENTER, PARROT, WRITER, open, press, start};
use crate::support::{Repo, assert_contains, write};

const PASSES: &str = "[[gates]]\nname = \"test\"\nrun = \"true\"\n";

#[test]
fn approving_the_marked_leaves_out_the_flagged_and_refuses_what_changed_since() {
    let tables = format!("{PASSES}[landing]\nprotected = [\"flagged.txt\"]\n");
    let repo = Repo::with_agent(WRITER, "", &tables);
    for name in ["one", "two", "edited", "flagged", "unmarked"] {
        start(&repo, name, "ready");
    }
    let ui = open(&repo);
    press(&ui, "    ", "4 marked");
    press(&ui, "a", "Approve 3 sessions?");
    ui.wait_for("flagged has flags");
    write(&repo.worktree("edited").join("edited.txt"), "unseen\n");
    press(&ui, ENTER, "Approved 2 of 4 sessions");
    ui.wait_for("flagged has flags");
    assert_eq!(repo.git(&["ls-files", "*.txt"]).trim(), "one.txt\ntwo.txt");
}

#[test]
fn unchecked_work_is_not_approved_in_bulk() {
    let repo = Repo::with_agent(WRITER, "", "");
    start(&repo, "tax", "ready");
    press(&open(&repo), "*a", "tax is unchecked");
}

#[test]
fn all_that_the_filter_shows_are_answered_stopped_resumed_and_discarded() {
    let repo = Repo::with_agent(PARROT, "", PASSES);
    for name in ["fix-a", "fix-b", "other"] {
        start(&repo, name, "working");
    }
    let ui = open(&repo);
    press(&ui, "/fix\r*r", "Reply to 2 sessions");
    press(&ui, "hello\r", "Replied to 2 sessions");
    for (key, question, summary, state) in [
        ("s", "Stop 2 sessions?", "Stopped 2 sessions", "2 paused"),
        ("m", "Merge the base into 2 sessions?", "Synced 2 sessions", "2 paused"),
        ("p", "Resume 2 sessions?", "Resumed 2 sessions", "3 working"),
        ("x", "Discard 2 sessions?", "Discarded 2 sessions", "1 working"),
    ] {
        press(&ui, &format!("*{key}"), question);
        press(&ui, ENTER, summary);
        ui.wait_for(state);
    }
    assert_eq!(repo.show("other")["state"], "working");
}

#[test]
fn one_summary_names_each_refusal_and_a_refused_reply_is_kept() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    press(&ui, "  6 c", "Check 2 sessions?");
    await_snapshot!("marked_80x24", trimmed(&ui));
    press(&ui, ENTER, "Checking 0 of 3 sessions");
    ui.wait_for(&format!("51-rate-limit: {REFUSAL}"));
    ui.wait_for("64-upgrade-the-payment-library has not started yet");
    press(&ui, "1  rUse the new API\r", "Your text is kept");
    press(&ui, "r", "Use the new API");
    ui.wait_for("Reply to 2 sessions");
}

#[test]
fn a_timeline_holds_one_sessions_states_and_grows_while_it_is_open() {
    let repo = Repo::with_agent(WRITER, "", "[[gates]]\nname = \"test\"\nrun = \"false\"\n");
    start(&repo, "tax", "needs-you");
    start(&repo, "other", "needs-you");
    let ui = open(&repo);
    press(&ui, "e", "needs-you · gates-failed");
    repo.ok(&["send", "tax", "Try again"]);
    ui.wait_until("it has grown", |screen| screen.matches("needs-you · gates-failed").count() == 2);
    let events = repo.ok(&["events", "ta"]);
    let events: Vec<Value> = events.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert!(events.iter().all(|event| event["session"] == "tax"));
    assert_eq!(events.last().unwrap()["reason"], "gates-failed");
    assert_contains(&repo.refused(&["events", "taxx"]), "did you mean `tax`?");
}
