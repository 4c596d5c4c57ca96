//! Sockets that a cleaner removes, daemons that race, and a host that is frozen.

use std::process::Stdio;

use rustix::process::{Pid, Signal};

use super::{GATE, agent_of, ready};
use crate::support::sessions::{RESIDENT, is_alive, listener_of};
use crate::support::terminal::Terminal;
use crate::support::{Repo, eventually};

fn remove_sockets(repo: &Repo) {
    std::fs::remove_dir_all(repo.project().daemon_socket().parent().unwrap()).unwrap();
}

fn freeze_host(repo: &Repo) -> u32 {
    let host = listener_of(&repo.project().host_socket(1)).unwrap();
    rustix::process::kill_process(Pid::from_raw(host as i32).unwrap(), Signal::STOP).unwrap();
    host
}

#[test]
fn the_daemon_and_the_hosts_put_back_sockets_that_were_removed() {
    let repo = ready();
    let (agent, daemon) = (agent_of(&repo, "a"), listener_of(&repo.project().daemon_socket()));
    remove_sockets(&repo);
    let terminal = Terminal::spawn(&repo.spinney(&["attach", "a"]), 100, 30);
    terminal.wait_for("start ");
    terminal.type_text("do: echo $((6 * 7))!\r");
    terminal.wait_for("42!");
    assert_eq!(listener_of(&repo.project().daemon_socket()), daemon);

    repo.kill_daemon();
    remove_sockets(&repo);
    repo.ok(&["send", "a", "do: touch y"]);
    eventually("it has the message", || repo.worktree("a").join("y").exists());
    assert_eq!(agent_of(&repo, "a"), agent);
}

#[test]
#[cfg(target_os = "linux")]
fn a_client_that_cannot_see_the_daemons_process_is_answered() {
    let repo = ready();
    let mut list = repo.command("unshare");
    list.args(["-Urpf", crate::support::SPINNEY, "list"]);
    crate::support::assert_contains(&crate::support::stdout_of(&mut list), "ready");
}

#[test]
fn ten_commands_at_once_share_one_daemon() {
    let repo = Repo::with_agent(RESIDENT, "", GATE);
    let start = |number| {
        let new = ["new", "--name", &format!("s{number}"), "--prompt", "do: true"];
        repo.spinney(&new).stdout(Stdio::null()).spawn().unwrap()
    };
    for mut client in (0..10).map(start).collect::<Vec<_>>() {
        assert!(client.wait().unwrap().success());
    }
    for name in (0..10).map(|number| format!("s{number}")) {
        repo.wait(&name, "needs-you");
        assert_eq!(repo.agent_log(&name).lines().filter(|it| it.starts_with("start ")).count(), 1);
    }
}

#[test]
fn a_frozen_host_holds_up_neither_stop_nor_the_next_daemon() {
    let repo = ready();
    let agent = agent_of(&repo, "a");
    freeze_host(&repo);
    repo.kill_daemon();
    repo.ok(&["send", "a", "do: touch y"]);
    eventually("it has the message", || repo.worktree("a").join("y").exists());

    let host = freeze_host(&repo);
    repo.ok(&["stop", "a"]);
    assert!(!is_alive(agent));
    eventually("the host has gone", || !is_alive(host));
}
