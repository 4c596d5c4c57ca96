//! `issues.command`, and the cache.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{column, printing, with_tracker};
use crate::support::sessions::{ONE_SHOT, is_alive};
use crate::support::{Repo, assert_contains, write};

#[test]
fn a_commands_issue_is_listed_and_started() {
    let repo = with_tracker("", "");
    let first = json!({"id": 7, "title": "Add x", "body": "Now\r\ndo: touch x\r\n", "labels": ["bug"], "more": 1});
    let second = json!({"id": "SHOP-8", "title": "Ä \u{1b}[2J", "body": null, "claimed_by": "dev"});
    let pages = printing(&json!([first])) + &printing(&json!([first, second]));
    repo.track(&format!("echo chatter >&2; printf '\\357\\273\\277'\n{pages}"));
    assert_eq!(repo.ok(&["issues"]), "7       Add x   bug\nSHOP-8  Ä ␛[2J       claimed by dev\n");
    repo.ok(&["new", "#7"]);
    repo.wait("7", "ready");
    assert_contains(&repo.ok(&["diff", "7"]), "a/x b/x\n");
}

#[test]
fn a_bad_issue_hides_no_other() {
    let repo = with_tracker("", "");
    repo.track_issues(&json!([
        {"title": "No id"}, {"id": 2}, {"id": 3, "title": "Good"}, {"id": 4, "title": "x", "labels": "bug"},
        {"id": 5, "title": "One"}, {"id": "5", "title": "Another"}, {"id": 6, "title": "x", "trusted": "false"}, 9,
    ]));
    let (issues, is_ok, said) = repo.listing();
    assert_eq!((column(&issues, "id"), is_ok), (vec!["3"], false));
    for cause in [
        "6 issues",
        "entry 1 of",
        "needs a `title`",
        "`labels`: invalid type",
        "the id 5",
        "`trusted`",
    ] {
        assert_contains(&said, cause);
    }
    assert_contains(&repo.refused(&["new", "5"]), "several issues the id 5");
}

#[test]
fn a_failing_command_is_explained() {
    let repo = with_tracker("", "");
    for (script, cause) in [
        ("echo 401 Unauthorized >&2; exit 3", "exited with 3: 401 Unauthorized"),
        ("echo no token >&2 | cat", "(its output is empty): no token"),
        ("echo '[{\"id\": 1'", "EOF while parsing"),
        ("echo '{}'", "does not start with `[`"),
        ("printf '\\377'", "not UTF-8"),
        ("yes", "printed over 32 MiB"),
        ("no-such-tracker", "not found"),
    ] {
        repo.track(script);
        assert_contains(&repo.refused(&["issues"]), cause);
    }
}

#[test]
fn a_command_that_hangs_is_ended() {
    let repo = with_tracker("", "timeout = '2s'");
    repo.track(r#"sleep 600 & echo $! > "$TEST_ROOT/pid"; wait"#);
    assert_contains(&repo.refused(&["issues"]), "longer than `issues.timeout` (2s)");
    assert!(!repo.root_file("pid").trim().parse().is_ok_and(is_alive));
}

#[test]
fn the_last_list_outlives_the_daemon_and_is_marked_as_old() {
    let repo = with_tracker("", "");
    repo.track_issues(&json!([{"id": 1, "title": "Kept"}]));
    repo.ok(&["issues"]);
    repo.ok(&["shutdown"]);
    repo.track("echo offline >&2; exit 1");
    let (issues, is_ok, said) = repo.listing();
    assert_eq!((column(&issues, "title"), is_ok), (vec!["Kept"], false));
    assert_contains(&said, "this is an old list, from 2");
    assert_contains(&said, "offline");
    assert_contains(&repo.refused(&["new", "1"]), "offline");

    repo.configure("[issues]\ncommand = ['false']");
    assert!(repo.listing().0.is_empty(), "another source does not show this cache");
}

#[test]
#[ignore = "needs jq"]
fn the_manuals_example_reads_gitlab() {
    let manual = include_str!("../../../docs/issues.md");
    let mut blocks = manual.split("```").filter_map(|block| block.strip_prefix("toml"));
    let repo = Repo::with_agent(ONE_SHOT, "", blocks.find(|block| block.contains("glab")).unwrap());
    repo.provide("jq");
    let issue = json!({
        "id": 76, "iid": 6, "title": "Fix login", "description": null, "labels": ["bug"], "assignees": [],
        "web_url": "https://gitlab.example.com/shop/-/issues/6", "author": {"id": 1, "username": "dev"},
    });
    let mut next = issue.clone();
    (next["iid"], next["labels"], next["assignees"]) =
        (json!(7), json!(["in-progress"]), json!([{"username": "root"}]));
    let glab = repo.root.join("bin/glab");
    write(&glab, &format!("#!/bin/sh\n{}{}", printing(&json!([issue])), printing(&json!([next]))));
    std::fs::set_permissions(&glab, std::fs::Permissions::from_mode(0o755)).unwrap();
    let (issues, _, said) = repo.listing();
    assert_eq!(column(&issues, "id"), ["6", "7"], "{said}");
    assert_eq!((&issues[0]["url"], &issues[0]["author"]), (&issue["web_url"], &json!("dev")));
    assert_eq!(
        (&issues[0]["claimed_by"], &issues[1]["claimed_by"]),
        (&json!(null), &json!("root"))
    );

    write(
        &glab,
        &format!("#!/bin/sh\n{}echo page 2 failed >&2; exit 1", printing(&json!([issue]))),
    );
    assert_contains(&repo.refused(&["issues"]), "page 2 failed");
}
