//! Status and delivery, with an agent that gives whichever signals a test tells it to.

use serde_json::json;

use crate::support::sessions::{ONE_SHOT, is_alive};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

/// Logs what is typed to it, and runs each script that the test drops into `$TEST_ROOT/cue`.
const PUPPET: &str = r#"
status() { printf '\033]7501;state=%s\033\\' "$1"; }
hook() { printf '{"hook_event_name":"%s","session_id":"%s"%s}' "$1" "${2:-first}" "$3" | spinney hook; }
show() { printf '\033[2J\033[H%s\n' "$1"; }
echo "$1 $2" >> "$TEST_ROOT/a.log"
cat < /dev/tty >> "$TEST_ROOT/a.log" &
while [ -d "$TEST_ROOT" ]; do
    if [ -e "$TEST_ROOT/cue" ]; then . "$TEST_ROOT/cue"; rm "$TEST_ROOT/cue"; fi
    sleep 0.01
done
"#;

fn with_puppet(settings: &str, profile: &str) -> Repo {
    let command = |how| {
        format!(r#"["sh", "-c", '. "$TEST_ROOT/puppet.sh"', "sh", "{how}", "{{conversation}}"]"#)
    };
    let agent = format!(
        "agent = 'p'\n[agents.p]\ncommand = {}\nresume = {}\n{profile}",
        command("start"),
        command("resume")
    );
    let repo = Repo::with_agent(&agent, settings, "");
    write(&repo.root.join("puppet.sh"), PUPPET);
    repo.start("a", "");
    repo
}

fn cue(repo: &Repo, script: &str) {
    write(&repo.root.join("next"), script);
    std::fs::rename(repo.root.join("next"), repo.root.join("cue")).unwrap();
    eventually("the agent has done it", || !repo.root.join("cue").exists());
}

fn wait_for_message(repo: &Repo, text: &str) {
    eventually("the message has arrived", || repo.agent_log("a").contains(text));
    assert_eq!(repo.agent_log("a").matches(text).count(), 1);
}

const REPORTS: &str = "reports_status = true\n";
const PHRASES: &str = "screen = { working = ['esc to stop'], permission = ['Allow?'] }\n";

#[test]
fn a_message_waits_out_a_turn_a_dialog_and_a_draft() {
    let repo = with_puppet("", REPORTS);
    let mut terminal = Terminal::spawn(&repo.spinney(&["attach", "a"]), 80, 24);
    cue(&repo, "show ready; status working; touch x; status blocked:kind=permission");
    repo.wait_for("a", "/reason", "permission");
    repo.ok(&["send", "a", "hello"]);
    terminal.wait_for("ready");
    terminal.type_text("answer\r");
    wait_for_message(&repo, "answer");
    cue(&repo, "status working");
    repo.wait("a", "working");
    // The host has been told that the dialog is gone once it has answered something later.
    cue(&repo, "hook Stop first ',\"last_assistant_message\":\"seen\"'");
    repo.wait_for("a", "/summary", "seen");
    terminal.type_text("half");
    terminal.wait_for("half");
    cue(&repo, "status done");
    repo.wait_for("a", "/detail", "a message waits until you send or clear your line in the pane");
    assert!(!repo.agent_log("a").contains("hello"));
    terminal.type_text("\x15");
    wait_for_message(&repo, "\nhello\n");
    terminal.type_text("\x11");
    terminal.wait_exit();
}

#[test]
fn a_dialog_after_the_turn_does_not_undo_its_end() {
    let repo = with_puppet("", REPORTS);
    cue(&repo, "status working; touch x; status done; status blocked");
    repo.wait_for("a", "/reason", "question");
    cue(&repo, "status idle");
    repo.wait("a", "ready");
}

#[test]
fn a_quiet_agents_dialog_stays_open_when_redrawn_and_ends_with_enter() {
    let repo = with_puppet("", "quiet = '200ms'\nscreen = { permission = ['Allow?'] }\n");
    cue(&repo, "touch x; show Allow?");
    repo.wait_for("a", "/reason", "permission");
    repo.ok(&["send", "a", "hello"]);
    cue(&repo, "sleep 0.5; show 'Allow? No'; sleep 0.7");
    assert_eq!(repo.show("a")["reason"], "permission");
    assert!(!repo.agent_log("a").contains("hello"));

    let mut terminal = Terminal::spawn(&repo.spinney(&["attach", "a"]), 80, 24);
    terminal.wait_for("Allow?");
    terminal.type_text("y\r");
    wait_for_message(&repo, "hello");
    repo.wait("a", "ready");
    terminal.type_text("\x11");
    terminal.wait_exit();
}

#[test]
fn a_command_is_typed_apart_from_the_messages_around_it() {
    let repo = with_puppet("", REPORTS);
    cue(&repo, "status working");
    for message in ["before", "/clear", "after"] {
        repo.ok(&["send", "a", message]);
    }
    cue(&repo, "status done");
    wait_for_message(&repo, "before");
    assert!(!repo.agent_log("a").contains("/clear"));
    cue(&repo, "status working; status done");
    wait_for_message(&repo, "\nbefore\n/clear\nafter\n");
}

#[test]
fn the_screen_shows_what_hooks_miss() {
    let repo = with_puppet("", &format!("{REPORTS}{PHRASES}"));
    cue(&repo, "hook UserPromptSubmit; show 'esc to stop'; hook PermissionRequest; show Allow?");
    repo.wait_for("a", "/reason", "permission");
    cue(&repo, "show 'esc to stop'");
    repo.wait("a", "working");
    cue(&repo, "show Interrupted");
    assert_contains(repo.wait("a", "needs-you")["detail"].as_str().unwrap(), "interrupted");
}

#[test]
fn the_screen_alone_can_end_a_turn() {
    let repo = with_puppet("", PHRASES);
    cue(&repo, "touch x; show Allow?");
    repo.wait_for("a", "/reason", "permission");
    cue(&repo, "show 'esc to stop'");
    repo.wait("a", "working");
    cue(&repo, "show Finished");
    repo.wait("a", "ready");
}

#[test]
fn an_agent_that_the_agent_started_sets_neither_status_nor_conversation() {
    let repo = with_puppet("", REPORTS);
    let usage = r#"',"usage":{"input_tokens":7,"output_tokens":2,"cost_usd":0.25}'"#;
    cue(
        &repo,
        "hook SessionStart; hook UserPromptSubmit; touch x; hook SessionStart inner; hook Stop inner",
    );
    cue(&repo, &format!("hook PostToolUse first {usage}"));
    repo.wait_for("a", "/usage/input_tokens", 7);
    assert_eq!(repo.show("a")["state"], "working");

    cue(
        &repo,
        &format!(
            r#"hook SessionStart cleared ',"source":"clear"'; hook UserPromptSubmit cleared {usage}"#
        ),
    );
    repo.wait_for("a", "/usage", json!({"input_tokens": 14, "output_tokens": 4, "cost_usd": 0.5}));
    repo.kill_everything(&["a"]);
    repo.ok(&["resume", "a"]);
    wait_for_message(&repo, "resume cleared");
}

#[test]
fn what_happened_while_no_daemon_ran_is_replayed_in_order() {
    let repo = with_puppet("", REPORTS);
    repo.kill_daemon();
    cue(&repo, "hook UserPromptSubmit; hook Stop; hook UserPromptSubmit; hook PermissionRequest");
    assert_eq!(repo.show("a")["reason"], "permission");
}

#[test]
fn a_command_that_starts_no_turn_does_not_stick_on_working() {
    let repo = with_puppet("", REPORTS);
    cue(&repo, "status working; touch x; status done");
    repo.wait("a", "ready");
    repo.ok(&["send", "a", "/help"]);
    repo.wait("a", "ready");
    wait_for_message(&repo, "/help");
}

#[test]
fn a_turn_that_runs_too_long_is_interrupted() {
    let repo = with_puppet("turn_timeout = '1s'", "");
    assert_eq!(repo.wait("a", "needs-you")["reason"], "stalled");
    repo.wait_for("a", "/pid", json!(null));
    repo.ok(&["resume", "a"]);
    wait_for_message(&repo, "resume ");
}

#[test]
fn a_rate_limited_agent_is_told_to_go_on_and_other_errors_come_to_the_user() {
    let repo = with_puppet("", &format!("{REPORTS}retry_after = '50ms'"));
    cue(&repo, r#"hook UserPromptSubmit; hook StopFailure first ',"error":"rate_limit"'"#);
    wait_for_message(&repo, "Carry on");
    cue(&repo, r#"hook UserPromptSubmit; hook StopFailure first ',"error":"billing_error"'"#);
    let session = repo.wait("a", "needs-you");
    assert_eq!(
        (&session["reason"], &session["detail"]),
        (&json!("agent-failed"), &json!("billing_error"))
    );
    assert!(is_alive(session["pid"].as_u64().unwrap() as u32));
}

#[test]
fn an_agent_that_exits_on_a_rate_limit_waits_longer_each_time() {
    let repo = Repo::with_agent(&format!("{ONE_SHOT}retry_after = '400ms'"), "", "");
    repo.start("a", "echo x >> tries; test $(wc -l < tries) -gt 2 || { echo Error 429; exit 1; }");
    repo.wait_for("a", "/detail", "rate-limited; it goes on after 800ms");
    repo.wait("a", "ready");
}

#[test]
fn a_session_is_not_ready_while_a_background_job_still_edits() {
    let repo = with_puppet("", REPORTS);
    cue(&repo, "status working; touch x; status done");
    repo.wait("a", "ready");
    cue(&repo, "(for n in 1 2 3 4 5 6; do echo $n > x; sleep 0.2; done) &");
    repo.wait("a", "checking");
    repo.wait("a", "ready");
    assert_contains(&repo.ok(&["diff", "a"]), "+6");
}
