//! What is kept of finished sessions: seeing it, freeing it, and its expiry.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::support::sessions::ONE_SHOT;
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

fn repo() -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.write(".git/info/exclude", "ignored\n");
    repo
}

fn finish(repo: &Repo, name: &str, how: &str) {
    repo.start(name, &format!("echo one > {name}.txt; seq 100000 > ignored"));
    repo.wait(name, "ready");
    repo.ok(&[how, name]);
}

fn kept(repo: &Repo) -> Vec<Value> {
    serde_json::from_str(&repo.ok(&["clean", "--json"])).unwrap()
}

fn names(repo: &Repo) -> Vec<Value> {
    kept(repo).into_iter().map(|mut it| it["name"].take()).collect()
}

fn days_left(kept: &Value) -> i64 {
    let expires: Timestamp = kept["expires"].as_str().unwrap().parse().unwrap();
    (expires.duration_since(Timestamp::now()).as_hours() + 12) / 24
}

fn days_ago(days: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(24 * days)
}

/// Stops the daemon, and replaces a stored session by an SQL expression over its `data`.
fn rewrite(repo: &Repo, name: &str, data: &str) {
    repo.ok(&["shutdown"]);
    let store = rusqlite::Connection::open(repo.project().state.join("state.db")).unwrap();
    store.execute(&format!("UPDATE sessions SET data = {data} WHERE name = ?1"), [name]).unwrap();
}

fn expire(repo: &Repo, name: &str, days: i64) {
    rewrite(repo, name, &format!("json_set(data, '$.keeping.Until', '{}')", days_ago(days)));
}

#[test]
fn clean_shows_what_is_kept_and_frees_only_what_it_is_told_to() {
    let repo = repo();
    finish(&repo, "a", "discard");
    finish(&repo, "b", "approve");
    finish(&repo, "c", "discard");
    repo.ok(&["restore", "c"]);
    assert_eq!(names(&repo), ["a", "b"]);
    for it in kept(&repo) {
        assert!(it["bytes"].as_u64().unwrap() > 500_000, "{it}");
        assert_eq!(days_left(&it), 14);
    }
    assert_contains(&repo.ok(&["clean"]), "discarded");
    assert_contains(&repo.refused(&["clean", "a"]), "Pass --yes");
    assert_contains(&repo.refused(&["clean", "a", "c", "--yes"]), "has not finished");
    assert_contains(&repo.refused_to_agent(&["clean", "--all", "--yes"]), "not for an agent");
    assert_eq!(names(&repo), ["a", "b"]);

    let terminal = Terminal::spawn(&repo.spinney(&["clean", "a"]), 100, 30);
    terminal.wait_for("Free 1 session?");
    terminal.type_text("y\r");
    eventually("a is freed", || names(&repo) == ["b"]);
    assert_contains(&repo.ok(&["clean", "--all", "--yes"]), "Freed 1 session");
    for command in [["restore", "a"], ["diff", "a"], ["undo", "b"]] {
        assert_contains(&repo.refused(&command), "has been freed");
    }
    assert_eq!(repo.git(&["for-each-ref", "refs/spinney/1", "refs/spinney/2"]), "");
    assert_ne!(repo.git(&["for-each-ref", "refs/spinney/3"]), "");
    assert_eq!(
        [1, 2, 3].map(|id| repo.project().session_dir(id).root().exists()),
        [false, false, true]
    );
    assert_eq!(repo.read("b.txt"), "one\n");
}

#[test]
fn what_had_expired_at_the_last_sweep_is_freed_and_a_leap_of_the_clock_frees_nothing_more() {
    let repo = repo();
    ["leapt", "released", "cut-short", "old"].iter().for_each(|it| finish(&repo, it, "discard"));
    expire(&repo, "leapt", 100);
    rewrite(
        &repo,
        "released",
        "json_set(json_remove(data, '$.keeping'), '$.since', '2020-01-01T00:00:00Z')",
    );
    rewrite(&repo, "cut-short", "json_set(data, '$.keeping', 'Freeing')");
    expire(&repo, "old", 366);
    write(&repo.project().state.join("swept-at"), &days_ago(365).to_string());
    eventually("the sweep has ended", || names(&repo) == ["leapt", "released"]);
    assert_eq!(days_left(&kept(&repo)[1]), 14);
    repo.ok(&["restore", "leapt"]);
    repo.ok(&["discard", "leapt"]);
    assert_eq!(days_left(&kept(&repo)[0]), 14);
}

#[test]
fn a_failed_removal_and_unpushed_commits_of_a_submodule_do_not_expire() {
    let repo = repo();
    let library = Repo::new();
    let git = "git -c protocol.file.allow=always";
    let add = format!("{git} submodule -q add {} library", library.main.display());
    let commit = "git -C library -c user.name=A -c user.email=a@b commit -q --allow-empty -m Own";
    for (name, script) in [("unpushed", format!("{add}; {commit}")), ("pushed", add)] {
        repo.start(name, &script);
        repo.wait(name, "ready,needs-you");
        repo.ok(&["discard", name]);
    }
    repo.start("left", "touch left; rm \"$(git rev-parse --git-dir)/spinney-owner\"");
    repo.wait("left", "ready");
    repo.ok(&["approve", "left"]);
    finish(&repo, "last", "discard");
    ["unpushed", "pushed", "left", "last"].iter().for_each(|name| expire(&repo, name, 9));
    write(&repo.project().state.join("swept-at"), &days_ago(2).to_string());
    eventually("the sweep has ended", || names(&repo) == ["unpushed", "left"]);
    assert_contains(&repo.ok(&["clean", "--all", "--yes"]), "Freed 0 sessions");
    assert_contains(&repo.refused(&["clean", "left", "--yes"]), "could not be removed");
    assert_contains(&repo.ok(&["clean", "unpushed", "--yes"]), "unpushed commits");
    assert_eq!(names(&repo), ["left"]);
}
