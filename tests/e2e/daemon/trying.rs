//! Trying a session before approving it: its server, the browser and the editor.

use std::net::TcpStream;

use crate::support::sessions::{ONE_SHOT, held_until, is_alive};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, stdout_of};

const BROWSER: &str = r#"no-such-browser:sh -c 'echo "$0" > "$TEST_ROOT/opened"' %s"#;

pub(super) fn peer() -> String {
    let program = std::env::current_exe().unwrap();
    format!("'{}' --ignored --exact gate::command_gates::peer", program.display())
}

/// With a ready session `a`.
fn shop(gates: &str) -> Repo {
    let serve = format!(
        "[worktree]\nserve = '''test -e broken && echo bad import && exit 3; echo listening; \
         echo $$ > \"$TEST_ROOT/pid\"; export ROLE=server; exec {}'''\n{gates}",
        peer()
    );
    let repo = Repo::with_agent(ONE_SHOT, "", &serve);
    repo.start("a", "touch x");
    repo.wait("a", "ready");
    repo
}

fn server_pid(repo: &Repo) -> u32 {
    repo.root_file("pid").trim().parse().unwrap()
}

#[test]
fn a_server_answers_is_shown_and_is_started_once() {
    let repo = shop("");
    let printed = stdout_of(repo.spinney(&["serve", "a", "--open"]).env("BROWSER", BROWSER));
    let (session, pid) = (repo.show("a"), server_pid(&repo));
    let url = format!("http://localhost:{}", session["port"]);
    assert_eq!(printed.trim(), url);
    TcpStream::connect(format!("127.0.0.1:{}", session["port"])).unwrap();
    eventually("the browser has the address", || repo.root_file("opened").trim() == url);
    assert_eq!(session["server"]["status"], "up");
    let log = session["server"]["log"].as_str().unwrap();
    eventually("it is logged", || std::fs::read_to_string(log).unwrap().contains("listening"));
    let again = stdout_of(repo.spinney(&["serve", "a", "--open"]).env("BROWSER", "no-such"));
    assert_eq!((again.trim(), server_pid(&repo)), (&*url, pid));
}

#[test]
fn no_server_outlasts_its_session_or_the_daemon() {
    let repo = shop("");
    let ends = |command: &[&str]| {
        repo.ok(&["serve", "a"]);
        let pid = server_pid(&repo);
        assert!(is_alive(pid));
        repo.ok(command);
        assert!(!is_alive(pid), "{command:?}");
        assert!(repo.show("a")["server"].is_null());
    };
    ends(&["serve", "a", "--stop"]);
    ends(&["stop", "a"]);
    ends(&["shutdown"]);
    repo.ok(&["serve", "a"]);
    repo.kill_daemon();
    eventually("the server has gone", || !is_alive(server_pid(&repo)));
    ends(&["discard", "a"]);
    assert_contains(&repo.refused(&["serve", "a"]), "has no worktree");
    repo.ok(&["restore", "a"]);
    ends(&["approve", "a", "--force"]);
}

#[test]
fn a_gate_gets_a_server_of_its_own_beside_the_users() {
    let hold = format!("test ! -e \"$TEST_ROOT/hold\" || {}", held_until("go"));
    let run = format!("{hold}; ROLE=client {}", peer());
    let repo = shop(&format!("[[gates]]\nname = 'e2e'\nserve = true\nrun = '''{run}'''"));
    repo.ok(&["serve", "a"]);
    let first = server_pid(&repo);
    repo.release("hold");
    std::fs::write(repo.worktree("a").join("x"), "more").unwrap();
    let mut check = repo.spinney(&["check", "a"]).spawn().unwrap();
    eventually("the gate has its own server", || {
        repo.root_file("pid").trim().parse().is_ok_and(|pid: u32| pid != first)
    });
    assert!(is_alive(first));
    repo.release("go");
    assert!(check.wait().unwrap().success());
    repo.wait_for("a", "/server/status", "up");
}

#[test]
fn a_missing_or_failing_command_is_explained() {
    let repo = shop("");
    std::fs::write(repo.worktree("a").join("broken"), "").unwrap();
    assert_contains(&repo.refused(&["serve", "a"]), "exited with 3 before it answered\nbad import");
    assert_eq!(repo.show("a")["server"]["status"], "failed");
    repo.configure(ONE_SHOT);
    assert_contains(&repo.refused(&["serve", "a"]), "Set `serve` under [worktree]");
}

#[test]
fn keys_start_and_stop_the_server_and_open_the_worktree() {
    let repo = shop("");
    let mut command = repo.spinney(&[]);
    command.env("BROWSER", BROWSER).env("VISUAL", r#"sh -c 'echo "$0" > "$TEST_ROOT/edited"'"#);
    let ui = Terminal::spawn(&command, 100, 30);
    let url = format!("http://localhost:{}", repo.show("a")["port"]);
    ui.wait_for("1 unchecked");
    ui.type_text("do");
    ui.wait_for(&format!("Serving {url}; O stops it"));
    eventually("the browser has the address", || repo.root_file("opened").trim() == url);
    ui.type_text("ql");
    ui.wait_for("listening");
    ui.type_text("qO");
    ui.wait_for("Stopped the server of a");
    ui.type_text("E");
    eventually("the editor has it", || repo.root_file("edited").ends_with("worktrees/a\n"));
}
