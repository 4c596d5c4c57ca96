//! The picker, over a tracker that is slow or cannot be reached.

use serde_json::{Value, json};
use spinney::protocol::client;
use spinney::protocol::daemon::{GetIssueBody, GetIssues};

use super::{column, with_tracker};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains};

fn board(ids: impl Iterator<Item = u32>) -> Value {
    let issue = |id: u32| {
        let labels = if id % 1000 == 500 { ["billing"] } else { ["bug"] };
        json!({"id": id, "title": format!("Task {id}."), "body": format!("About {id}."), "labels": labels})
    };
    ids.map(issue).collect()
}

fn open_picker(repo: &Repo) -> Terminal {
    let ui = Terminal::spawn(&repo.spinney(&[]), 80, 24);
    ui.wait_for("shop · main");
    ui.type_text("n");
    ui
}

#[test]
fn it_opens_from_its_cache_and_a_refresh_moves_neither_cursor_nor_marks() {
    let repo = with_tracker("", "");
    repo.track_issues(&board((1..=2000).rev()));
    repo.ok(&["issues"]);
    repo.ok(&["shutdown"]);
    repo.track_slowly(&board((1..=2003).rev().filter(|id| *id != 2000)));
    let ui = open_picker(&repo);
    ui.wait_for("2000 issues · refreshing…");
    ui.type_text("\t\t\x1b[B");
    ui.wait_for("About 1997.");
    ui.wait_for("2 marked");
    repo.release("answer");
    ui.wait_for("2002 issues · 1 marked");
    ui.wait_for("Task 2003.");
    ui.wait_for("● 1999");
    assert_contains(&ui.screen(), "▌○ 1997");

    ui.type_text("billing");
    ui.wait_for("2 of 2002");
    ui.type_text(&format!("{}#19", "\x7f".repeat(7)));
    ui.wait_for("About 19.");
    ui.type_text("\t\r");
    ui.wait_for("Started 2 sessions");
    let sessions: Vec<Value> = serde_json::from_str(&repo.ok(&["list", "--json"])).unwrap();
    let mut started = column(&sessions, "issue");
    started.sort();
    assert_eq!(started, ["19", "1999"]);
}

#[test]
fn offline_it_shows_the_old_list_with_the_reason_and_who_has_each_issue() {
    let repo = with_tracker("", "");
    repo.track_issues(
        &json!([{"id": 1, "title": "Taken", "claimed_by": "dev"}, {"id": 2, "title": "Free"}]),
    );
    repo.ok(&["issues"]);
    repo.track("echo no route to the tracker >&2; exit 1");
    let ui = open_picker(&repo);
    for text in ["old list", "no route to the tracker", "claimed by dev", "▌○ 2 Free"] {
        ui.wait_for(text);
    }
}

#[test]
fn a_list_travels_without_bodies_and_each_is_read_from_the_cache() {
    let repo = with_tracker("", "");
    let bodies = ["Größe", "", "税\nrates"];
    let issue = |at: usize| json!({"id": at, "title": "x", "body": bodies[at]});
    repo.track_issues(&(0..3).map(issue).collect());
    for is_fresh in [true, false] {
        let request = GetIssues { env: repo.library_env(), is_fresh, with_bodies: false };
        repo.ok(&["list"]);
        let list = client::ask(&repo.project(), request).unwrap();
        assert_eq!(list.issues.iter().map(|it| &it.body[..]).collect::<Vec<_>>(), [""; 3]);
    }
    let body = |id: &str| client::ask(&repo.project(), GetIssueBody { id: id.into() }).unwrap();
    assert_eq!(["0", "1", "2"].map(body), bodies);
    repo.track("exit 1");
    assert_eq!(column(&repo.listing().0, "body"), bodies);
}
