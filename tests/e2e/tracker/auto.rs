//! `issues.auto`.

use serde_json::{Value, json};

use super::{column, printing, with_tracker};
use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, assert_contains, eventually};

const AUTO: &str = "auto = 'Agent-Ready'";

fn label(repo: &Repo, id: &str, script: &str) {
    let issue = format!("---\nlabels: [agent-READY]\n---\n# Task\n\ndo: {script}\n");
    repo.write(&format!(".spinney/issues/{id}.md"), &issue);
}

/// The issues of the unfinished sessions, once `last` is among them.
fn started_up_to(repo: &Repo, last: &str) -> Vec<String> {
    let started = || {
        let sessions: Vec<Value> = serde_json::from_str(&repo.ok(&["list", "--json"])).unwrap();
        let mut ids: Vec<String> = column(&sessions, "issue").into_iter().map(Into::into).collect();
        ids.sort();
        ids
    };
    eventually(&format!("issue {last} has a session"), || started().iter().any(|id| id == last));
    started()
}

#[test]
fn labelled_issues_start_as_places_come_free_and_only_once() {
    let repo = Repo::with_agent(ONE_SHOT, "max_running = 1", &format!("[issues]\n{AUTO}"));
    repo.write(".spinney/issues/0.md", "# Not labelled");
    label(&repo, "1", &format!("{}; touch one", held_until("go")));
    label(&repo, "2", "touch two");
    started_up_to(&repo, "1");
    repo.wait("1", "working");
    assert_eq!(started_up_to(&repo, "1"), ["1"]);
    repo.release("go");
    assert_eq!(started_up_to(&repo, "2"), ["1", "2"]);
    repo.wait("2", "ready");
    repo.ok(&["approve", "1"]);
    repo.ok(&["discard", "2"]);
    repo.ok(&["shutdown"]);
    label(&repo, "3", "touch three");
    assert_eq!(started_up_to(&repo, "3"), ["3"]);
    label(&repo, "4", "touch four");
    assert_eq!(started_up_to(&repo, "4"), ["3", "4"]);
}

#[test]
fn only_unclaimed_issues_of_trusted_authors_start() {
    let repo = with_tracker("", &format!("{AUTO}\ntrusted = ['@Dev']"));
    let issue = |id: u32, key: &str, value: Value| json!({"id": id, "title": "x", "labels": ["agent-ready"], key: value});
    let mut claimed = issue(3, "trusted", json!(true));
    claimed["claimed_by"] = json!("other");
    repo.track_issues(&json!([
        issue(5, "trusted", json!(true)),
        issue(4, "author", json!("dev")),
        claimed,
        issue(2, "body", json!("")),
        issue(1, "author", json!("stranger")),
    ]));
    assert_eq!(started_up_to(&repo, "5"), ["4", "5"]);
    eventually("there is a notice", || !repo.listing().2.is_empty());
    let said = repo.listing().2;
    assert_contains(&said, "Issue 1 did not start by itself: its author stranger is not trusted");
    assert_contains(&said, "Also not started: 2\n");
}

#[test]
fn trust_is_checked_on_the_fresh_issue() {
    let repo = with_tracker("", AUTO);
    let list = |trusted| {
        printing(&json!([{"id": 1, "title": "x", "labels": ["agent-ready"], "trusted": trusted}]))
    };
    repo.track(&format!(
        "if mkdir \"$TEST_ROOT/asked\"; then\n{}else\n{}fi",
        list(true),
        list(false)
    ));
    repo.ok(&["list"]);
    eventually("it is refused", || log(&repo).contains("its author is not known"));
    assert_eq!(repo.ok(&["list", "--json"]), "[]\n");
}

#[test]
fn an_issue_that_cannot_start_is_reported_once_and_holds_up_no_other() {
    let repo = Repo::with_agent(ONE_SHOT, "branch = '{issue}/work'", &format!("[issues]\n{AUTO}"));
    // Git cannot have both `1` and `1/work`.
    repo.git(&["branch", "1"]);
    label(&repo, "1", "touch x");
    for id in ["2", "3"] {
        label(&repo, id, "touch x");
        assert!(!started_up_to(&repo, id).contains(&"1".into()));
    }
    assert_eq!(log(&repo).matches("Issue 1 did not start").count(), 1, "{}", log(&repo));
}

#[test]
fn trusting_the_config_says_that_labelled_issues_start_and_starts_them() {
    let repo = Repo::with_agent(ONE_SHOT, "", &format!("[issues]\n{AUTO}"));
    label(&repo, "1", "touch x");
    repo.write("spinney.toml", &format!("max_running = 2\n{}", repo.read("spinney.toml")));
    assert_eq!(repo.ok(&["list", "--json"]), "[]\n");
    assert_contains(&repo.ok(&["trust", "--yes"]), "labelled Agent-Ready now start by themselves");
    started_up_to(&repo, "1");
}

fn log(repo: &Repo) -> String {
    std::fs::read_to_string(repo.project().daemon_log()).unwrap()
}
