//! Zoom, the grid, history, shells and notifications, over the real daemon.

use spinney::protocol::overview::Alert;
use spinney::session::view::Usage;

use super::expected::{await_snapshot, trimmed};
use super::stage::{Stage, busy_day};
use super::{ENTER, LEAVE, PARROT, WRITER, open, press, start};
use crate::support::sessions::{is_alive, listener_of};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, stdout_of};

fn parrots(names: &[&str]) -> (Repo, Terminal) {
    let repo = Repo::with_agent(PARROT, "", "");
    let ui = open(&repo);
    for name in names {
        start(&repo, name, "working");
        eventually("the agent runs", || repo.show(name)["pid"].is_u64());
    }
    ui.wait_for(&format!("{} working", names.len()));
    ui.wait_for("listening");
    (repo, ui)
}

/// Opens the shell, and returns the pids of its host, itself and a child that ignores SIGHUP.
fn busy_shell(repo: &Repo, ui: &Terminal) -> Vec<u32> {
    press(ui, "!nohup sleep 600 >/dev/null 2>&1 & echo $PPID $$ $! >$TEST_ROOT/pids\r", "shell");
    eventually("the shell has answered", || repo.root_file("pids").ends_with('\n'));
    repo.root_file("pids").split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

#[test]
fn zoom_lends_the_pane_the_whole_terminal() {
    let (_repo, ui) = parrots(&["chat"]);
    press(&ui, "zbig\r", "heard big at 30 100");
    press(&ui, LEAVE, "? help");
    ui.type_text(ENTER);
    super::ask_parrot_until(&ui, "small", "20 64");
}

#[test]
fn zoom_brings_rows_back_from_history_each_time() {
    let script = r#"printf 'cleared away\n\033[2J\033[H'
        for n in $(seq 26); do printf '\033[31m%s\033[m 東京 e\314\201\n' "row $n"; done
        echo 'A line that is too long for the pane beside the list, but that fits in the whole terminal'
        seq 101 119 | tr '\n' ' '; printf '\nlistening\n'; exec cat"#;
    let agent = format!("agent = 'a'\n[agents.a]\ncommand = ['sh', '-c', '''{script}''']");
    let repo = Repo::with_agent(&agent, "", "");
    let ui = open(&repo);
    ui.wait_for("No sessions yet");
    start(&repo, "chat", "working");
    ui.wait_for("listening");
    let history = repo.ok(&["screen", "--history", "chat"]);
    for _ in 0..2 {
        press(&ui, "z", "row 1 ");
        insta::allow_duplicates!(await_snapshot!("zoom_100x30", trimmed(&ui)));
        assert_eq!(ui.inspect(|it| it.cell(0, 0).unwrap().fgcolor()), vt100::Color::Idx(1));
        assert_eq!(repo.ok(&["screen", "--history", "chat"]), history);
        press(&ui, LEAVE, "? help");
        eventually("the pane shrinks", || !repo.ok(&["screen", "chat"]).contains("row 1 "));
        assert_eq!(repo.ok(&["screen", "--history", "chat"]), history);
    }
}

#[test]
fn the_grid_shows_and_types_in_panes_without_resizing_them() {
    let (repo, ui) = parrots(&["a", "b", "c", "d", "e"]);
    press(&ui, "v", "1-4 of 5");
    ui.wait_until("four panes show", |screen| screen.matches("listening").count() == 4);
    press(&ui, "\x1b[C\rkeys\r", "heard keys at 20 64");
    let click = "\x1b[<0;5;20M\x1b[<0;5;20m";
    press(&ui, LEAVE, "? help");
    press(&ui, &format!("{click}{click}mouse\r"), "heard mouse");
    assert_contains(&repo.ok(&["screen", "b"]), "heard keys");
    assert_contains(&repo.ok(&["screen", "c"]), "heard mouse");
    press(&ui, &format!("{LEAVE}j"), "5-5 of 5");
    press(&ui, "v", "Sessions");
}

#[test]
fn history_takes_the_keys_until_it_is_left() {
    let (_repo, ui) = parrots(&["chat"]);
    press(&ui, "h", "leave the history");
    press(&ui, &format!("x{LEAVE}"), "? help");
    assert!(!ui.screen().contains("Discard chat?"));
}

#[test]
fn a_shell_outlives_the_ui_and_the_daemon_but_not_its_worktree() {
    let (repo, ui) = parrots(&["chat"]);
    let pids = busy_shell(&repo, &ui);
    press(&ui, "kept=$SPINNEY_SESSION-${SPINNEY_AGENT:-user}; echo set-$?\r", "set-0");
    drop(ui);
    repo.kill_daemon();
    let ui = open(&repo);
    press(&ui, "!echo $kept in ${PWD##*/}\r", "chat-user in chat");
    press(&ui, &format!("{LEAVE}!"), "listening");
    repo.ok(&["discard", "chat"]);
    eventually("all have gone", || !pids.iter().any(|pid| is_alive(*pid)));
}

#[test]
fn shutdown_ends_shells() {
    let (repo, ui) = parrots(&["chat"]);
    let pids = busy_shell(&repo, &ui);
    repo.ok(&["shutdown"]);
    eventually("all have gone", || !pids.iter().any(|pid| is_alive(*pid)));
}

#[test]
fn a_shell_that_exits_leaves_no_host_and_the_next_starts_afresh() {
    let (repo, ui) = parrots(&["chat"]);
    let pids = busy_shell(&repo, &ui);
    press(&ui, "exit\r", "the shell has exited");
    eventually("all have gone", || !pids.iter().any(|pid| is_alive(*pid)));
    assert_eq!(listener_of(&repo.project().shell_socket(1)), None);
    press(&ui, LEAVE, "listening");
    press(&ui, "!echo $((6 * 7))nd\r", "42nd");
}

#[test]
fn the_shell_command_runs_in_the_worktree_and_an_agent_stays_an_agent() {
    let repo = Repo::with_agent(WRITER, "", "");
    start(&repo, "tax", "ready");
    let args = ["shell", "tax", "--", "sh", "-c", "cat $SPINNEY_SESSION.txt; echo $SPINNEY_AGENT"];
    assert_eq!(repo.ok(&args), "first try\n\n");
    assert_eq!(stdout_of(repo.spinney(&args).env("SPINNEY_AGENT", "x")), "first try\nx\n");
    let status = repo.spinney(&["shell", "tax", "--", "sh", "-c", "exit 7"]).status().unwrap();
    assert_eq!(status.code(), Some(7));
    assert_contains(&repo.refused(&["shell", "tax", "--", "nothing"]), "cannot run nothing");
    repo.ok(&["discard", "tax"]);
    assert_contains(&repo.refused(&["shell", "tax"]), "tax is discarded");
}

#[test]
fn tokens_and_cost_are_in_the_frame_and_the_details() {
    let mut day = busy_day();
    let usage = Usage { input_tokens: 1_234_567, output_tokens: 8400, cost_usd: Some(0.42) };
    day.sessions[0].usage = Some(usage);
    let stage = Stage::new(day);
    let ui = stage.open(80, 24);
    ui.wait_for("1.2M in, 8.4k out, $0.42");
    press(&ui, "i", "Tokens    1.2M in");
}

#[test]
fn the_pane_that_is_typed_in_rings_only_without_the_focus() {
    let mut day = busy_day();
    let alert = |session| Alert { session, time: jiff::Timestamp::now(), text: "news".into() };
    day.alerts.push(alert(2));
    day.sessions[0].pid = Some(1);
    let stage = Stage::new(day);
    let ui = stage.open(80, 24);
    press(&ui, ENTER, "leave the pane");
    stage.change(|day| {
        day.alerts.push(alert(1));
        day.base = Some("changed".into());
    });
    ui.wait_for("shop · changed");
    assert_eq!(ui.bells(), 0);
    ui.type_text("\x1b[O");
    eventually("the bell rings", || {
        stage.change(|day| day.alerts = vec![alert(1)]);
        ui.bells() > 0
    });
}

#[test]
fn the_desktop_is_told_only_while_no_ui_is_open() {
    let repo = Repo::with_agent(WRITER, "", "");
    start(&repo, "tax", "ready");
    eventually("the desktop is told", || repo.root_file("desktop").ends_with('\n'));
    repo.kill_daemon();
    let ui = open(&repo);
    start(&repo, "fee", "ready");
    eventually("the bell rings", || ui.bells() > 0);
    assert_eq!(ui.bells(), 1);
    assert_eq!(repo.root_file("desktop"), "shop: tax waits for your review\n");
}
