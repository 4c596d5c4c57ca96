//! Ending a holder, moving a waiter to the front, and noticing a holder that runs long.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{User, repo, status};
use crate::support::sessions::is_alive;
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually};

const NOTE: &str = "echo $SPINNEY_SESSION >> order";

/// Changes what the only request says about its user.
fn rewrite(repo: &Repo, key: &str, value: Value) {
    let mut paths = repo.root.join("state/locks").read_dir().unwrap().map(|it| it.unwrap().path());
    let path = paths.find(|path| path.is_file()).unwrap();
    let mut record: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    record["user"][key] = value;
    std::fs::write(path, format!("{record}\n")).unwrap();
}

fn minutes_ago(minutes: i64) -> Value {
    json!(Timestamp::now() - SignedDuration::from_mins(minutes))
}

#[test]
fn a_session_moved_to_the_front_goes_next_and_the_rest_keep_their_order() {
    let repo = repo();
    let holder = User::join(&repo, "a", "db", "cat");
    let mut waiters = ["b", "c", "42-d", "e"].map(|name| User::join(&repo, name, "db", NOTE));
    waiters.iter_mut().for_each(|waiter| drop(waiter.complaint()));
    assert_eq!(repo.ok(&["locks", "first", "db", "42"]), "42-d is next in line for db.\n");
    assert_eq!(status(&repo, "db").waiting[0].who(), "42-d");
    holder.finish();
    assert_eq!(waiters.map(User::finish), [Some(0); 4]);
    assert_eq!(repo.read("order"), "42-d\nb\nc\ne\n");
}

#[test]
fn ending_a_holder_ends_its_tree_and_not_the_pid_on_record() {
    let repo = repo();
    let mut holder = User::join(&repo, "a", "pool", "(sleep 600 & echo $!); cat");
    let orphan = holder.line().parse().unwrap();
    let mut bystander = repo.command("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
    rewrite(&repo, "pid", bystander.id().into());
    let other = User::join(&repo, "b", "pool", "cat");
    let waiter = User::join(&repo, "c", "pool", "true");
    assert_contains(&repo.refused(&["locks", "end", "pool"]), "more than one holds pool");
    repo.ok(&["locks", "end", "pool", "a"]);
    assert!(!is_alive(orphan));
    assert_eq!([holder, waiter, other].map(|user| user.finish() == Some(0)), [false, true, true]);
    assert!(bystander.wait().unwrap().success());
}

#[test]
#[cfg(target_os = "linux")]
fn a_holder_that_cleared_its_environment_and_ignores_term_is_ended() {
    let repo = repo();
    let script = "trap '' TERM; exec env -i /bin/sh -c 'echo ready; read line'";
    let mut holder = User::join(&repo, "a", "db", script);
    holder.line();
    repo.ok(&["locks", "end", "db"]);
    assert!(super::is_free(&repo, "db"));
    assert_eq!(holder.finish(), None);
}

#[test]
fn a_gate_that_is_ended_does_not_pass_even_if_it_exits_0() {
    let agent = "agent = 'writer'\nagents.writer.command = ['sh', '-c', 'echo > new.txt']\n";
    // The gate is tried again, and then fails.
    let run = "trap 'exit 0' TERM; mkdir $TEST_ROOT/began || exit 1; sleep 600 & wait";
    let gate = format!("[resources.db]\n[[gates]]\nname = 'test'\nrun = \"{run}\"\nlocks = ['db']");
    let repo = Repo::with_agent(&format!("max_fix_rounds = 0\n{agent}"), "", &gate);
    repo.start("one", "");
    eventually("the gate runs", || repo.root.join("began").exists());
    repo.ok(&["locks", "end", "db", "one"]);
    let session = repo.wait("one", "ready,needs-you");
    assert_eq!(session["state"], "needs-you", "{session}");
}

#[test]
fn steering_refuses_agents_and_wrong_names() {
    let repo = repo();
    let holder = User::join(&repo, "a", "db", "cat");
    for args in [["locks", "end", "db", "a"], ["locks", "first", "db", "a"]] {
        let output = repo.spinney(&args).env("SPINNEY_AGENT", "claude").output().unwrap();
        assert_contains(&String::from_utf8_lossy(&output.stderr), "is for the developer");
    }
    assert_contains(&repo.refused(&["locks", "end", "db", "b"]), "no `b` holds db");
    assert_contains(&repo.refused(&["locks", "end", "dbs"]), "`db`");
    assert_contains(&repo.refused(&["locks", "first", "db", "a"]), "nobody waits for db");
    assert_eq!(holder.finish(), Some(0));
}

#[test]
fn a_holder_is_long_against_the_usual_time_of_its_resource() {
    let repo = repo();
    let is_long_after = |minutes| {
        let holder = User::join(&repo, "a", "db", "cat");
        rewrite(&repo, "since", minutes_ago(minutes));
        let listing = repo.ok(&["locks"]);
        holder.finish();
        eventually("db is free", || status(&repo, "db").holders.is_empty());
        listing.contains("unusually long")
    };
    assert_eq!([11, 2, 2, 2].map(is_long_after), [true, false, false, false]);
    assert_eq!(status(&repo, "db").usual().unwrap().as_secs() / 60, 2);
    assert_eq!([7, 5].map(is_long_after), [true, false]);
}

#[test]
fn the_ui_points_out_a_long_holder_and_steers_the_queue() {
    let repo = repo();
    let holder = User::join(&repo, "stuck", "db", "cat");
    rewrite(&repo, "since", minutes_ago(30));
    let waiters = ["b", "c"].map(|name| User::join(&repo, name, "db", NOTE));
    let ui = Terminal::spawn(&repo.spinney(&[]), 80, 24);
    ui.wait_for("No sessions yet");
    for (keys, expected) in [
        ("L", "unusually long 30:"),
        ("Gf", "c is next in line for db"),
        ("gx", "End stuck's hold on db?"),
        ("\r", "Ended `sh -c cat` of stuck"),
    ] {
        ui.type_text(keys);
        ui.wait_for(expected);
    }
    assert_ne!(holder.finish(), Some(0));
    assert_eq!(waiters.map(User::finish), [Some(0); 2]);
    assert_eq!(repo.read("order"), "c\nb\n");
    repo.ok(&["shutdown"]);
}
