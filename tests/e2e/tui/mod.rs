//! The terminal UI through a PTY: here over the real daemon, and in `screens` over plain data.

mod comments;
mod expected;
mod finished;
mod help;
mod inbox;
mod keys;
mod list;
mod looks;
mod marks;
mod mouse;
mod opening;
mod panes;
mod repositories;
mod review;
mod screens;
mod stage;
mod starting;
mod whole_change;

use spinney::protocol::client;
use spinney::protocol::daemon::{Find, Target};
use spinney::protocol::output::{GetLog, LogName};

use crate::support::sessions::{held_until, listener_of};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

const ENTER: &str = "\r";
const LEAVE: &str = "\x11";

/// Writes its prompt's last line to a file and exits, which ends its turn.
const WRITER: &str = r#"
agent = "writer"
max_fix_rounds = 0
[agents.writer]
command = ["sh", "-c", "echo first try > $SPINNEY_SESSION.txt"]
resume = ["sh", "-c", "echo \"$0\" | tail -n 1 > $SPINNEY_SESSION.txt", "{prompt}"]
"#;

/// Stays in its turn and answers each line.
const PARROT: &str = r#"
agent = "parrot"
[agents.parrot]
command = ["sh", "-c", "echo $0 > $TEST_ROOT/began; echo listening; while read line; do echo heard $line at $(stty size); done", "{conversation}", "{prompt}"]
resume = ["sh", "-c", "echo $0 > $TEST_ROOT/resumed; echo back again; exec cat", "{conversation}", "{prompt}"]
"#;

/// Types `word` into the pane of a [`PARROT`] until it answers with the rows and columns `size`.
#[track_caller]
fn ask_parrot_until(ui: &Terminal, word: &str, size: &str) {
    let mut tries = 0;
    eventually(&format!("the agent's size is {size}"), || {
        tries += 1;
        let answer = format!("heard {word} {tries} at");
        press(ui, &format!("{word} {tries}\r"), &answer);
        ui.screen().contains(&format!("{answer} {size}"))
    });
}

fn open(repo: &Repo) -> Terminal {
    let ui = Terminal::spawn(&repo.spinney(&[]), 100, 30);
    ui.wait_for("shop · main");
    ui
}

fn start(repo: &Repo, name: &str, until: &str) {
    repo.start(name, "");
    repo.wait(name, until);
}

#[track_caller]
fn press(ui: &Terminal, keys: &str, expected: &str) {
    ui.type_text(keys);
    ui.wait_for(expected);
}

#[test]
fn marked_issues_become_sessions_that_land_from_the_keyboard() {
    let repo = Repo::with_agent(WRITER, "", "[[gates]]\nname = \"test\"\nrun = \"true\"\n");
    for (id, title) in [(1, "Add tax"), (2, "Fix login"), (3, "Fix logout")] {
        repo.write(&format!(".spinney/issues/{id}.md"), &format!("# {title}\n\nAbout {id}.\n"));
    }
    let ui = open(&repo);
    press(&ui, "n", "About 1.");
    press(&ui, "fix\t\t", "2 marked");
    press(&ui, ENTER, "2 ready");
    press(&ui, "1d", "+ first try");
    assert_contains(&ui.screen(), "2-fix-login.txt");
    press(&ui, "a", "Land 2-fix-login on main?");
    press(&ui, ENTER, "Landed 2-fix-login on main");
    ui.wait_for("1 ready");
    ui.wait_for("Review · 3-fix-logout · ready");
    press(&ui, "a", "Land 3-fix-logout on main?");
    press(&ui, ENTER, "No sessions yet");
    assert_eq!(repo.read("2-fix-login.txt"), "first try\n");
    assert_eq!(repo.read("3-fix-logout.txt"), "first try\n");
}

#[test]
fn the_pane_gets_every_key_and_the_agent_outlives_the_ui() {
    let repo = Repo::with_agent(PARROT, "", "");
    let mut ui = open(&repo);
    press(&ui, "n", "What should the agent do?");
    press(&ui, "Chat\r", "listening");
    press(&ui, ENTER, "Ctrl+Q leave the pane");
    press(&ui, "qxa?\r", "heard qxa? at 20 64");
    ui.resize(120, 30);
    ask_parrot_until(&ui, "wide", "20 84");
    let pid = repo.show("chat")["pid"].as_u64().unwrap();
    press(&ui, LEAVE, "? help");
    ui.type_text("q");
    assert_eq!(ui.wait_exit(), 0);
    assert_eq!(repo.show("chat")["pid"].as_u64().unwrap(), pid);
    open(&repo).wait_for("heard wide");
}

#[test]
fn gates_their_logs_and_the_lock_queue_are_live() {
    let run = format!("echo testing; {}; echo all good", held_until("go"));
    let gate = format!("[[gates]]\nname = \"test\"\nrun = '{run}'\nlocks = [\"db\"]\n");
    let repo = Repo::with_agent(WRITER, "", &format!("[resources.db]\n{gate}"));
    let ui = open(&repo);
    start(&repo, "one", "checking");
    ui.wait_for("db ● one");
    start(&repo, "two", "checking");
    press(&ui, "2", "waiting for db, next in line");
    ui.wait_for("◌ two");
    press(&ui, "1l", "testing");
    repo.release("go");
    ui.wait_for("all good");
    press(&ui, "q", "2 ready");
    ui.wait_for("db free");
}

#[test]
fn a_log_is_asked_for_by_name_and_comes_in_bounded_pieces() {
    let repo = Repo::with_agent(WRITER, "", "[[gates]]\nname = \"test\"\nrun = \"seq 100000\"\n");
    start(&repo, "one", "ready");
    let project = repo.project();
    let session = client::ask_if_running(&project, Find(Target::Named("one".into())));
    let session = session.unwrap().unwrap();
    let ask = |gate: &str, lines, known| {
        let log = LogName::Gate(gate.into());
        let request = GetLog { session: session.id, log, lines, is_excerpt: false, known };
        client::ask_if_running(&project, request).unwrap().unwrap()
    };
    let end = ask("test", 2, None).unwrap();
    assert_eq!(end.text, "99999\n100000");
    assert!(ask("test", usize::MAX, None).unwrap().text.len() <= 256 << 10);
    assert!(ask("test", 2, Some(end.version)).is_none());
    let path = session.gates[0].log.as_ref().unwrap().to_str().unwrap();
    assert_eq!(ask(path, 2, None).unwrap().text, "");
}

#[test]
fn the_repositorys_theme_comes_from_the_daemon() {
    let repo = Repo::with_agent(&format!("theme = 'missing'{WRITER}"), "", "");
    open(&repo).wait_for("unknown theme `missing`");
}

#[test]
fn rejected_work_goes_back_and_an_edit_outdates_the_review() {
    let repo = Repo::with_agent(WRITER, "", "");
    start(&repo, "tax", "ready");
    let ui = open(&repo);
    press(&ui, "d", "+ first try");
    press(&ui, "r", "Send tax back");
    press(&ui, "Round it\r", "Sent tax back");
    let file = repo.worktree("tax").join("tax.txt");
    eventually("the agent has the message", || {
        std::fs::read_to_string(&file).unwrap().contains("Round it")
    });
    ui.wait_for("1 unchecked");
    press(&ui, "d", "+ Round it");
    write(&file, "by hand\n");
    ui.wait_for("Files or texts have changed since");
    press(&ui, "R", "+ by hand");
    ui.wait_for("1 unchecked");
    press(&ui, "a", "Nothing has checked this work");
    press(&ui, ENTER, "Landed tax");
    assert_eq!(repo.read("tax.txt"), "by hand\n");
}

#[test]
fn viewed_files_land_alone_and_the_session_is_kept() {
    let repo = Repo::with_agent(WRITER, "", "");
    start(&repo, "tax", "ready");
    write(&repo.worktree("tax").join("zone.txt"), "later\n");
    repo.ok(&["check", "tax"]);
    let ui = open(&repo);
    press(&ui, "d", "+ later");
    press(&ui, "]v", "1 of 2 viewed");
    press(&ui, "a", "Commit message");
    press(&ui, "v", "tax goes on");
    assert_eq!(repo.git(&["show", "--format=", "--name-only"]), "tax.txt");
    repo.wait("tax", "ready");
    ui.wait_for("1 unchecked");
    press(&ui, "a", "Commit message");
    ui.type_text("k");
    repo.wait("tax", "paused");
    assert_eq!(repo.read("zone.txt"), "later\n");
}

#[test]
fn a_failed_gate_takes_a_separate_key_to_land() {
    let repo = Repo::with_agent(WRITER, "", "[[gates]]\nname = \"test\"\nrun = \"false\"\n");
    start(&repo, "tax", "needs-you");
    let ui = open(&repo);
    press(&ui, "a", "1 gate not passed: test");
    press(&ui, ENTER, "› 1 gate not passed");
    assert_eq!(repo.show("tax")["state"], "needs-you");
    press(&ui, "F", "Landed tax");
    assert_eq!(repo.show("tax")["forced"], true);
}

#[test]
fn a_discarded_session_comes_back_with_its_work() {
    let repo = Repo::with_agent(WRITER, "", "");
    start(&repo, "tax", "ready");
    let ui = open(&repo);
    press(&ui, "x", "u brings it back");
    press(&ui, ENTER, "Discarded tax");
    ui.wait_for("No sessions yet");
    press(&ui, "u", "1 paused");
    press(&ui, "d", "+ first try");
}

#[test]
fn one_key_resumes_the_conversation_after_everything_was_killed() {
    let repo = Repo::with_agent(PARROT, "", "");
    start(&repo, "chat", "working");
    let ui = open(&repo);
    ui.wait_for("listening");
    drop(ui);
    repo.kill_everything(&["chat"]);

    let ui = open(&repo);
    ui.wait_for("1 session cut short");
    press(&ui, "P", "back again");
    assert_eq!(repo.root_file("resumed"), repo.root_file("began"));
}

#[test]
fn the_ui_replaces_a_killed_daemon_but_leaves_with_one_that_was_shut_down() {
    let repo = Repo::with_agent(PARROT, "", "");
    start(&repo, "chat", "working");
    let mut ui = open(&repo);
    let daemon = || listener_of(&repo.project().daemon_socket());
    repo.kill_daemon();
    eventually("another daemon runs", || daemon().is_some());
    start(&repo, "later", "working");
    ui.wait_for("2 working");
    repo.ok(&["shutdown"]);
    assert_eq!(ui.wait_exit(), 0);
    assert_eq!(daemon(), None);
}

#[test]
fn the_question_of_trust_closes_once_it_is_answered_elsewhere() {
    let repo = Repo::new();
    repo.write("spinney.toml", WRITER);
    let ui = open(&repo);
    ui.wait_for("Trust spinney.toml?");
    repo.ok(&["trust", "--yes"]);
    ui.wait_until("the question has gone", |screen| !screen.contains("Trust spinney.toml?"));
}

#[test]
fn a_new_config_is_shown_and_takes_a_deliberate_key_to_trust() {
    let repo = Repo::new();
    repo.write("spinney.toml", WRITER);
    let ui = open(&repo);
    ui.wait_for("echo first try");
    press(&ui, "\ryqn", "Nothing starts or lands until you trust the config: press t");
    press(&ui, "tT", "Trusted spinney.toml");
    start(&repo, "tax", "ready");
}
