//! A database that is damaged, gone, unwritable or from a newer version.

use std::fs;
use std::path::PathBuf;

use rusqlite::Connection;

use super::{agent_of, assert_blocked, assert_lands, keep_busy, notice, ready, start_ready};
use crate::support::sessions::{is_alive, kill, listener_of};
use crate::support::{Repo, assert_contains, eventually, stdout_of};

fn run_sql(repo: &Repo, sql: &str) {
    Connection::open(repo.project().store_file()).unwrap().execute_batch(sql).unwrap();
}

fn set_aside(repo: &Repo) -> PathBuf {
    let said = notice(repo);
    said.trim_end().split_once("Kept ").unwrap_or_else(|| panic!("{said}")).1.into()
}

/// As versions before the cards left things.
fn remove_cards(repo: &Repo) {
    for dir in [repo.project().session_dir(1).root().to_owned(), repo.main.join(".git/worktrees/a")]
    {
        fs::remove_file(dir.join("spinney-session.json")).unwrap();
    }
}

#[test]
fn a_damaged_database_is_kept_and_every_session_is_rebuilt_unchecked() {
    type Spoil = fn(&[u8]) -> Vec<u8>;
    let ways: [Spoil; 3] = [
        |_| b"not a database, and long enough to have a header".repeat(9),
        |bytes| bytes[..bytes.len() / 2].into(),
        |bytes| [&bytes[..4096], &vec![0xAA; bytes.len() - 4096]].concat(),
    ];
    for damage in ways {
        let repo = ready();
        start_ready(&repo, "gone");
        repo.ok(&["discard", "gone"]);
        repo.ok(&["shutdown"]);
        run_sql(&repo, "PRAGMA wal_checkpoint(TRUNCATE)");
        let file = repo.project().store_file();
        let damaged = damage(&fs::read(&file).unwrap());
        fs::write(&file, &damaged).unwrap();

        assert_contains(&notice(&repo), "The state was damaged. Rebuilt 2 sessions");
        assert_eq!(fs::read(set_aside(&repo)).unwrap(), damaged);
        assert_blocked(&repo, "a", "has been rebuilt");
        assert_eq!(repo.show("a")["title"], "Add a");
        assert_contains(&repo.refused(&["approve", "a"]), "has not passed");
        repo.ok(&["restore", "gone"]);
        assert_contains(&repo.ok(&["diff", "gone"]), "+good");
        assert_lands(&repo, "a");
    }
}

#[test]
fn an_unreadable_row_costs_only_its_own_session() {
    let repo = ready();
    start_ready(&repo, "b");
    start_ready(&repo, "landed");
    repo.ok(&["approve", "landed"]);
    let commit = repo.wait("landed", "landed")["commit"].clone();
    let agent = agent_of(&repo, "a");
    repo.kill_daemon();
    run_sql(&repo, "UPDATE sessions SET data = '{\"spec\": 7' WHERE name = 'a'");
    let kept = Connection::open(set_aside(&repo)).unwrap();
    let row =
        kept.query_row("SELECT data FROM sessions WHERE id = 1", [], |row| row.get::<_, String>(0));
    assert_eq!(row, Ok(String::from("{\"spec\": 7")));
    assert_blocked(&repo, "a", "has been rebuilt");
    assert_eq!(agent_of(&repo, "a"), agent);
    repo.wait("b", "ready");

    run_sql(&repo, "UPDATE sessions SET data = 'x' WHERE name = 'landed'");
    run_sql(&repo, "UPDATE timeline SET entry = 'x' WHERE number = 2");
    assert_contains(&repo.refused(&["show", "landed"]), "state.db is damaged. No work is lost");
    assert_eq!(repo.wait("landed", "landed")["commit"], commit);
    let events = repo.ok(&["events"]);
    assert_eq!(
        events.lines().collect::<std::collections::HashSet<_>>().len(),
        events.lines().count()
    );
    repo.ok(&["undo", "landed"]);
}

#[test]
fn a_database_that_is_deleted_under_the_daemon_is_rebuilt_and_agents_go_on() {
    for has_cards in [true, false] {
        let repo = ready();
        let agent = agent_of(&repo, "a");
        if !has_cards {
            remove_cards(&repo);
        }
        fs::remove_file(repo.project().store_file()).unwrap();
        assert_contains(&notice(&repo), "Rebuilt 1 session");
        assert_blocked(&repo, "a", "has been rebuilt");
        repo.ok(&["send", "a", "do: touch y"]);
        repo.wait("a", "ready");
        assert_eq!(agent_of(&repo, "a"), agent);
        assert_lands(&repo, "a");
    }
}

#[test]
fn undo_finds_the_latest_landing_after_the_database_is_lost() {
    let repo = ready();
    repo.start("b", "echo good > x; touch y");
    repo.wait("b", "ready");
    repo.ok(&["approve", "b"]);
    repo.wait("b", "landed");
    repo.ok(&["send", "a", "do: touch z"]);
    eventually("it has the message", || repo.worktree("a").join("z").exists());
    repo.wait("a", "ready");
    assert_lands(&repo, "a");
    repo.wait("a", "landed");
    repo.ok(&["shutdown"]);
    fs::remove_file(repo.project().store_file()).unwrap();
    repo.ok(&["undo"]);
    assert!(repo.main.join("y").exists() && !repo.main.join("z").exists());
}

#[test]
fn without_any_state_sessions_come_from_the_worktrees_and_new_ones_get_unused_ids() {
    for has_cards in [true, false] {
        let repo = ready();
        start_ready(&repo, "gone");
        repo.ok(&["discard", "gone"]);
        let (agent, refs) = (agent_of(&repo, "a"), repo.git(&["for-each-ref", "refs/spinney/2"]));
        let host = listener_of(&repo.project().host_socket(1)).unwrap();
        if !has_cards {
            remove_cards(&repo);
        }
        repo.kill_daemon();
        fs::rename(repo.project().state, repo.root.join("lost")).unwrap();

        assert_contains(&notice(&repo), "The state was missing. Rebuilt 1 session");
        assert!(!is_alive(agent));
        eventually("its host has gone", || !is_alive(host));
        repo.ok(&["trust", "--yes"]);
        let saved = repo.git(&["for-each-ref", "--format=%(refname)", "refs/spinney/2/removed"]);
        assert_contains(&repo.refused(&["restore", "gone"]), &format!("git branch NAME {saved}`"));
        assert_contains(&repo.refused(&["restore", "one"]), "unknown session");
        start_ready(&repo, "new");
        assert!(repo.show("new")["id"].as_u64().unwrap() > 2);
        assert_eq!(repo.git(&["for-each-ref", "refs/spinney/2"]), refs);
        assert_lands(&repo, "a");
    }
}

#[test]
fn a_host_that_waits_for_a_daemon_goes_with_its_folder() {
    let repo = ready();
    let (agent, host) =
        (agent_of(&repo, "a"), listener_of(&repo.project().host_socket(1)).unwrap());
    repo.kill_daemon();
    kill(agent);
    assert!(is_alive(host));
    fs::rename(repo.project().state, repo.root.join("lost")).unwrap();
    eventually("its host has gone", || !is_alive(host));
}

#[test]
fn another_state_folder_does_not_take_over_living_sessions() {
    let repo = ready();
    let in_other_home = |command| {
        let mut command = repo.spinney(&[command]);
        stdout_of(command.env("SPINNEY_HOME", repo.root.join("other")))
    };
    let listed = in_other_home("list");
    in_other_home("shutdown");
    assert_contains(&listed, "No sessions");
    assert!(is_alive(agent_of(&repo, "a")));
}

#[test]
fn state_from_a_newer_version_is_refused_and_left_as_it_is() {
    let repo = ready();
    repo.ok(&["shutdown"]);
    run_sql(&repo, "UPDATE sessions SET data = 'a later format'; PRAGMA user_version = 99");
    let file = repo.project().store_file();
    let before = fs::read(&file).unwrap();
    let said = repo.refused(&["list"]);
    assert_contains(&said, "a newer spinney wrote it (format 99");
    assert_contains(&said, file.to_str().unwrap());
    assert_eq!(fs::read(&file).unwrap(), before);
}

#[test]
fn a_rebuilt_session_is_ready_after_a_check_or_goes_on_with_its_task() {
    let repo = ready();
    start_ready(&repo, "b");
    repo.ok(&["shutdown"]);
    fs::remove_file(repo.project().store_file()).unwrap();
    assert_blocked(&repo, "a", "has been rebuilt");
    repo.ok(&["check", "a"]);
    repo.wait("a", "ready");
    repo.ok(&["resume", "b"]);
    repo.wait("b", "ready");
    let starts = |name| repo.agent_log(name).lines().filter(|it| it.starts_with("start ")).count();
    assert_eq!([starts("a"), starts("b")], [1, 2]);
}

#[test]
fn a_session_whose_predecessor_is_lost_waits_for_the_user() {
    let repo = ready();
    repo.ok(&["new", "--name", "b", "--after", "a", "--prompt", "do: echo good > x"]);
    repo.ok(&["stop", "a"]);
    repo.kill_daemon();
    run_sql(&repo, "PRAGMA foreign_keys = OFF; DELETE FROM sessions WHERE name = 'a'");
    assert_blocked(&repo, "b", "a session whose record is lost");
    assert!(!repo.worktree("b").exists());
    repo.ok(&["resume", "b"]);
    repo.wait("b", "ready");
}

#[test]
fn shutdown_stops_every_agent_though_nothing_can_be_stored() {
    let repo = ready();
    start_ready(&repo, "busy");
    keep_busy(&repo, "busy", "touch y");
    let agents = ["a", "busy"].map(|name| agent_of(&repo, name));
    let daemon = listener_of(&repo.project().daemon_socket()).unwrap();
    let refuse =
        "CREATE TRIGGER full BEFORE UPDATE ON sessions BEGIN SELECT RAISE(FAIL, 'no'); END";
    run_sql(&repo, refuse);
    assert_contains(&repo.refused(&["stop", "busy"]), "cannot store");
    repo.ok(&["shutdown"]);
    assert_eq!(agents.map(is_alive), [false, false]);
    eventually("the daemon has gone", || !is_alive(daemon));

    run_sql(&repo, "DROP TRIGGER full");
    repo.wait("busy", "paused");
    repo.ok(&["resume", "--all"]);
    repo.wait("busy", "ready");
    assert_lands(&repo, "a");
}

#[test]
fn a_discarded_session_whose_folder_is_lost_is_restored_from_its_refs() {
    let repo = ready();
    repo.git_in(&repo.worktree("a"), &["add", "x"]);
    repo.git_in(&repo.worktree("a"), &["commit", "-qm", "One"]);
    let tip = repo.git(&["rev-parse", "spinney/a"]);
    fs::write(repo.worktree("a").join("y"), "uncommitted\n").unwrap();
    repo.ok(&["discard", "a"]);
    fs::remove_dir_all(repo.project().state.join("sessions")).unwrap();

    repo.ok(&["restore", "a"]);
    assert_contains(&repo.show("a")["notes"].to_string(), "refs/spinney/1/removed/");
    assert_eq!(repo.git(&["rev-parse", "spinney/a"]), tip);
    repo.ok(&["send", "a", "do: touch z"]);
    eventually("the agent has the message", || repo.worktree("a").join("z").exists());
    repo.wait("a", "ready");
    assert_lands(&repo, "a");
    assert_eq!(repo.read("y"), "uncommitted\n");
    assert_eq!(repo.git(&["branch", "--list", "spinney/a"]), "");
}
