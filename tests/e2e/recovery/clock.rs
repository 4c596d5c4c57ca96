//! The clock jumps, as it does when a machine wakes from sleep.

use std::path::PathBuf;

use super::{GATE, assert_lands};
use crate::support::sessions::{RESIDENT, held_until, listener_of};
use crate::support::{Repo, assert_contains, eventually, stdout_of, write};

fn libfaketime() -> PathBuf {
    let folders = std::fs::read_dir("/usr/lib").unwrap().flatten();
    let mut places = folders.map(|dir| dir.path().join("faketime/libfaketimeMT.so.1"));
    places.find(|it| it.exists()).expect("libfaketime is not installed")
}

#[test]
#[ignore = "needs libfaketime"]
fn a_jump_of_the_clock_ends_no_turn_and_no_gate() {
    let gate = GATE.replace("grep", &format!("{}; grep", held_until("pass")));
    let repo =
        Repo::with_agent(RESIDENT, "turn_timeout = '1h'", &format!("{gate}\ntimeout = '1h'"));
    let clock = repo.root.join("clock");
    let jump = |offset| spinney::files::write_atomic(&clock, offset).unwrap();
    write(&clock, "+0");
    let script = format!("do: {}; echo good > x", held_until("go"));
    let mut new = repo.spinney(&["new", "--name", "a", "--prompt", &script]);
    new.env("LD_PRELOAD", libfaketime()).env("FAKETIME_TIMESTAMP_FILE", &clock);
    let settings = ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"];
    stdout_of(new.envs(settings.map(|name| (name, "1"))));
    let daemon = listener_of(&repo.project().daemon_socket());

    jump("+30d");
    repo.ok(&["diff", "a"]);
    assert_eq!(repo.show("a")["state"], "working");
    repo.release("go");
    eventually("the gate runs", || !repo.root_file("runs").is_empty());
    let since: jiff::Timestamp = repo.show("a")["since"].as_str().unwrap().parse().unwrap();
    assert!(since.duration_since(jiff::Timestamp::now()).as_hours() > 29 * 24);
    assert_contains(&repo.ok(&["list"]), "checking");

    jump("+60d");
    repo.ok(&["diff", "a"]);
    jump("-30d");
    repo.release("pass");
    repo.wait("a", "ready");
    assert_lands(&repo, "a");
    assert_eq!(listener_of(&repo.project().daemon_socket()), daemon);
}
