//! What outlives the daemon, and what comes back after everything has died.

use std::io::Write;

use crate::support::sessions::{ONE_SHOT, RESIDENT, held_until, is_alive, kill, listener_of};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, stdout_of, write};

fn pid(repo: &Repo, name: &str) -> u32 {
    repo.show(name)["pid"].as_u64().expect("the agent is not running") as u32
}

/// The first line of the agent's log is `start CONVERSATION`.
fn conversation(repo: &Repo, name: &str) -> String {
    eventually("the agent has started", || repo.agent_log(name).contains('\n'));
    repo.agent_log(name).lines().next().unwrap().replace("start ", "")
}

#[test]
fn agents_outlive_the_daemon_and_what_they_did_meanwhile_counts() {
    let gate = "[[gates]]\nname = 'env'\nrun = 'test \"$FROM\" = creator'";
    let repo = Repo::with_agent(RESIDENT, "", gate);
    let script = format!("do: {}; touch x \"$TEST_ROOT/worked\"", held_until("go"));
    stdout_of(repo.spinney(&["new", "--name", "a", "--prompt", &script]).env("FROM", "creator"));
    let agent = pid(&repo, "a");
    repo.kill_daemon();
    repo.release("go");
    eventually("the agent has worked", || repo.root.join("worked").exists());
    assert_eq!(repo.wait("a", "ready,needs-you")["state"], "ready");
    assert_eq!(pid(&repo, "a"), agent);
    repo.ok(&["send", "a", "do: touch y"]);
    repo.wait("a", "ready");
    assert!(repo.worktree("a").join("y").exists());
}

#[test]
fn an_exit_while_no_daemon_ran_is_not_missed() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.start("a", &format!("{}; exit 7", held_until("go")));
    let agent = pid(&repo, "a");
    repo.kill_daemon();
    repo.release("go");
    eventually("the agent has exited", || !is_alive(agent));
    assert_contains(repo.wait("a", "needs-you")["detail"].as_str().unwrap(), "exited with 7");
}

#[test]
fn after_a_power_cut_every_session_is_there_and_conversations_go_on() {
    let repo = Repo::with_agent(RESIDENT, "", "[[gates]]\nname = 'test'\nrun = 'true'");
    repo.start("done", "touch x");
    repo.wait("done", "ready");
    for name in ["a", "b"] {
        repo.start(name, &format!("echo half > work; {}", held_until("never")));
        eventually("it has begun", || repo.worktree(name).join("work").exists());
    }
    let conversations = ["a", "b"].map(|name| conversation(&repo, name));
    repo.kill_everything(&["done", "a", "b"]);

    assert_eq!(
        ["done", "a", "b"].map(|name| repo.show(name)["state"].clone()),
        ["ready", "paused", "paused"]
    );
    repo.ok(&["resume", "--all"]);
    for (name, conversation) in ["a", "b"].into_iter().zip(conversations) {
        repo.wait(name, "ready");
        assert_contains(&repo.agent_log(name), &format!("resume {conversation}\n"));
        assert_contains(&repo.ok(&["diff", name]), "+half");
    }
    repo.ok(&["approve", "done"]);
}

#[test]
fn an_edit_while_no_daemon_ran_is_never_shown_as_passed() {
    let repo = Repo::with_agent(
        ONE_SHOT,
        "max_fix_rounds = 0",
        "[[gates]]\nname = 'test'\nrun = 'grep good x'",
    );
    repo.start("a", "echo good > x");
    repo.wait("a", "ready");
    repo.kill_daemon();
    write(&repo.worktree("a").join("x"), "evil\n");
    let session = repo.show("a");
    assert!(session["state"] != "ready" && session["gates"][0]["status"] != "passed", "{session}");
}

#[test]
fn a_check_and_a_landing_carry_on_and_leave_no_gate_behind() {
    let run =
        format!("echo $$ >> \"$TEST_ROOT/pids\"; test ! -f moved || {{ {}; }}", held_until("go"));
    let repo = Repo::with_agent(ONE_SHOT, "", &format!("[[gates]]\nname = 'test'\nrun = '{run}'"));
    repo.start("lands", "touch x");
    repo.wait("lands", "ready");
    repo.write("moved", "");
    repo.commit("Move main");
    repo.ok(&["approve", "lands", "--no-wait"]);
    repo.start("checks", "touch y");
    eventually("both gates run", || repo.root_file("pids").lines().count() == 3);
    repo.kill_daemon();
    for gate in repo.root_file("pids").lines() {
        eventually("the gate has gone", || !is_alive(gate.parse().unwrap()));
    }
    repo.release("go");
    repo.wait("lands", "landed");
    repo.wait("checks", "ready");
    assert_eq!(repo.git(&["log", "--format=%s", "--", "x"]), "feat: add lands");
}

#[test]
fn a_killed_host_pauses_its_session_and_leaves_no_agent() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.start("a", &format!("trap '' HUP; touch x; {}", held_until("never")));
    let agent = pid(&repo, "a");
    eventually("it ignores hang-ups", || repo.worktree("a").join("x").exists());
    kill(listener_of(&repo.project().host_socket(1)).unwrap());
    repo.wait("a", "paused");
    assert!(!is_alive(agent));
}

#[test]
fn stop_and_shutdown_end_agents_with_their_children() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    for name in ["a", "b"] {
        repo.start(
            name,
            &format!("sleep 600 & echo $! > \"$TEST_ROOT/{name}.pid\"; touch x; wait"),
        );
        eventually("it has begun", || repo.worktree(name).join("x").exists());
    }
    let child = |name| repo.root_file(&format!("{name}.pid")).trim().parse().unwrap();
    assert_contains(&repo.ok(&["stop", "a"]), "paused");
    assert!(!is_alive(child("a")) && is_alive(child("b")));

    let daemon = listener_of(&repo.project().daemon_socket()).unwrap();
    repo.ok(&["shutdown"]);
    assert!(!is_alive(child("b")));
    eventually("the daemon has gone", || !is_alive(daemon));
    assert_eq!(repo.show("b")["state"], "paused");
    repo.ok(&["resume", "b"]);
    repo.wait("b", "ready");
    assert_contains(&repo.agent_log("b"), &format!("resume {}\n", conversation(&repo, "b")));
    assert_eq!(repo.show("a")["state"], "paused");
}

#[test]
fn a_turn_typed_and_finished_while_no_daemon_ran_is_over() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    repo.start("a", "touch one");
    repo.wait("a", "ready");
    let terminal = Terminal::spawn(&repo.spinney(&["attach", "a"]), 100, 30);
    terminal.wait_for("start ");
    repo.kill_daemon();
    terminal.type_text("do: touch two; spinney report done second; echo $((6 * 7))!\r");
    terminal.wait_for("42!");
    eventually("both reports wait", || {
        repo.project().session_dir(1).inbox().read_dir().unwrap().count() >= 2
    });
    assert_eq!(repo.wait("a", "ready")["summary"], "second");
}

#[test]
fn a_commit_that_was_cut_short_obeys_the_config_of_the_next_start() {
    let gate = "[[gates]]\nname = 'test'\nrun = 'true'";
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", gate);
    repo.start("a", "touch x");
    repo.wait("a", "ready");
    let hook = repo.main.join(".git/hooks/pre-commit");
    write(&hook, &format!("#!/bin/sh\ntouch \"$TEST_ROOT/hooked\"; {}\n", held_until("go")));
    std::fs::set_permissions(hook, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    repo.ok(&["approve", "a", "--no-wait"]);
    eventually("the hook runs", || repo.root.join("hooked").exists());
    repo.ok(&["shutdown"]);
    repo.release("go");

    repo.write("spinney.toml", &repo.read("spinney.toml").replace("'true'", "'false'"));
    assert_contains(repo.show("a")["detail"].as_str().unwrap(), "spinney trust");
    repo.ok(&["trust", "--yes"]);
    assert_eq!(repo.wait("a", "needs-you,landed")["reason"], "gates-failed");
    assert!(!repo.main.join("x").exists());
}

#[test]
fn a_clean_up_that_a_shutdown_cut_short_runs_again() {
    let on_remove =
        format!("touch \"$TEST_ROOT/begun\"; {}; touch \"$TEST_ROOT/cleaned\"", held_until("go"));
    let repo = Repo::with_agent(ONE_SHOT, "", &format!("[worktree]\non_remove = '{on_remove}'"));
    repo.start("a", "touch x");
    repo.wait("a", "ready");
    repo.ok(&["approve", "a", "--no-wait"]);
    eventually("the clean-up runs", || repo.root.join("begun").exists());
    repo.ok(&["shutdown"]);
    repo.release("go");
    repo.wait("a", "landed");
    assert!(repo.root.join("cleaned").exists());
}

#[test]
fn an_agent_whose_host_speaks_another_version_is_left_alone_until_it_is_stopped() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    let agents = ["a", "b"].map(|name| {
        repo.start(name, "touch x");
        repo.wait(name, "ready");
        pid(&repo, name)
    });
    let hosts = [1, 2].map(|id| repo.project().host_socket(id));
    let host_of_b = listener_of(&hosts[1]).unwrap();
    repo.kill_daemon();
    for socket in &hosts {
        std::fs::rename(socket, socket.with_extension("real")).unwrap();
        let other_version = std::os::unix::net::UnixListener::bind(socket).unwrap();
        std::thread::spawn(move || {
            for mut stream in other_version.incoming().flatten() {
                let _ = stream.write_all(&spinney::protocol::wire::greeting(u32::MAX));
                let _ = std::io::copy(&mut stream, &mut std::io::sink());
            }
        });
    }
    repo.ok(&["stop", "b"]);
    let alive = agents.map(is_alive);
    kill(host_of_b);
    std::fs::rename(hosts[0].with_extension("real"), &hosts[0]).unwrap();
    assert_eq!(alive, [true, false]);
    repo.ok(&["send", "a", "do: touch y"]);
    eventually("it has the message", || repo.worktree("a").join("y").exists());
    assert_eq!(pid(&repo, "a"), agents[0]);
}

#[cfg(target_os = "linux")]
#[test]
fn an_older_daemon_is_replaced_and_a_newer_one_is_left_alone() {
    use std::io::Read;
    use std::os::fd::AsRawFd;
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::Stdio;

    use spinney::protocol::{daemon::VERSION, wire};

    for (version, is_replaced) in [(VERSION - 1, true), (VERSION + 1, false)] {
        let repo = Repo::with_agent(ONE_SHOT, "", "");
        let socket = repo.project().daemon_socket();
        let listener = wire::listen(&socket).unwrap();
        // Linux names the process that last called `listen` as the server.
        let (mut stand_in, fd) = (repo.command("cat"), listener.as_raw_fd());
        let listen = move || {
            // SAFETY: the descriptor is open until the program starts.
            unsafe { libc::listen(fd, 8) };
            Ok(())
        };
        // SAFETY: `listen` is async-signal-safe.
        let mut daemon =
            unsafe { stand_in.pre_exec(listen) }.stdin(Stdio::piped()).spawn().unwrap();
        assert_eq!(listener_of(&socket), Some(daemon.id()));
        drop(listener.accept().unwrap());

        let list = repo.spinney(&["list"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let (mut client, _) = listener.accept().unwrap();
        drop(listener);
        client.read_exact(&mut [0; wire::GREETING_LEN]).unwrap();
        client.write_all(&wire::greeting(version)).unwrap();
        let listed = list.unwrap().wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&listed.stderr);
        assert_eq!(listed.status.success(), is_replaced, "{said}");
        assert_eq!(said.contains("a newer spinney runs"), !is_replaced);
        assert_eq!(daemon.wait().unwrap().signal(), is_replaced.then_some(libc::SIGTERM));
    }
}

#[test]
fn shutdown_goes_ahead_while_a_session_is_being_discarded() {
    let on_remove = format!("touch \"$TEST_ROOT/begun\"; {}", held_until("go"));
    let repo = Repo::with_agent(ONE_SHOT, "", &format!("[worktree]\non_remove = '{on_remove}'"));
    repo.start("a", "touch x");
    repo.wait("a", "ready");
    let mut discard = repo.spinney(&["discard", "a"]);
    let client = std::thread::spawn(move || discard.output());
    eventually("the clean-up runs", || repo.root.join("begun").exists());
    repo.ok(&["shutdown"]);
    client.join().unwrap().unwrap();
    repo.release("go");
    repo.wait("a", "discarded");
    eventually("the worktree has gone", || !repo.worktree("a").exists());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces"]
fn a_daemon_with_only_paused_sessions_exits_though_it_has_to_poll() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    repo.start("cart", &held_until("go"));
    repo.ok(&["shutdown"]);
    repo.ok_without_watches(&["list"]);
    let daemon = listener_of(&repo.project().daemon_socket()).unwrap();
    eventually("the daemon has exited", || !is_alive(daemon));
    assert_eq!(repo.show("cart")["state"], "paused");
}
