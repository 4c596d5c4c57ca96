//! GitHub's issues as a source, and the claims and comments that sessions leave on them.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::github::issues::{Comment, Issue};
use crate::support::github::{Call, GitHub, Outage, Reply, graphql, schema};
use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, assert_contains, eventually};

const COMMENTING: &str = "POST repos/acme/shop/issues/42/comments";
const LABELLING: &str = "POST repos/acme/shop/issues/42/labels";

/// With issue 42, and these lines in `[issues]`.
fn board(settings: &str) -> (Repo, GitHub) {
    let repo = Repo::with_agent(ONE_SHOT, "", &format!("[issues]\n{settings}"));
    let github = GitHub::serve(&repo);
    github.add_issue(42, "Fix login", "It fails.\r\ndo: echo fixed > login.txt\r\n");
    (repo, github)
}

/// Runs a command that succeeds, and returns its stderr.
#[track_caller]
fn warning(repo: &Repo, args: &[&str]) -> String {
    let output = repo.spinney(args).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    said
}

#[track_caller]
fn shows(github: &GitHub, expected: &str) {
    eventually(&format!("the issue shows {expected}"), || marks(&github.issue(42)) == expected);
}

fn marks(issue: &Issue) -> String {
    let closed = issue.is_closed.then(|| "closed".to_owned());
    let all = issue.labels.iter().chain(&issue.assignees).chain(&issue.column).chain(&closed);
    all.cloned().collect::<Vec<_>>().join(" ")
}

fn start_with_comment(repo: &Repo, comment: &str) {
    repo.ok(&["new", "42"]);
    repo.wait("42", "ready");
    repo.ok(&["draft", "42", "--issue-comment", "--message", comment]);
}

#[test]
#[ignore = "needs gh"]
fn all_open_issues_are_listed_a_hundred_at_a_time() {
    for count in [250, 2000] {
        let (repo, github) = board("");
        (1..=count + 1).for_each(|number| github.add_issue(number, "A bug", ""));
        github.edit_issue(7, |issue| issue.is_closed = true);
        let tracker =
            spinney::tracker::open(&repo.project(), &Default::default(), &repo.library_env());
        let ids: Vec<_> =
            tracker.unwrap().list().unwrap().issues.into_iter().map(|it| it.id).collect();
        let open = (1..=count + 1).rev().filter(|number| *number != 7);
        assert_eq!(ids, open.map(|number| number.to_string()).collect::<Vec<_>>());
        assert_eq!(github.calls("OpenIssues").len() as u64, count.div_ceil(100));
    }
}

#[test]
#[ignore = "needs gh"]
fn a_folder_of_issues_stays_the_source_and_nothing_is_posted() {
    let (repo, github) = board("");
    assert_contains(&repo.ok(&["issues"]), "Fix login");
    repo.ok(&["shutdown"]);
    repo.write(".spinney/issues/42.md", "# Local work\n");
    repo.ok(&["new", "42"]);
    assert_eq!(repo.show("42")["title"], "Local work");
    assert!(github.state().calls.iter().all(|call| call.name == "OpenIssues"));
}

#[test]
#[ignore = "needs gh"]
fn an_issue_is_named_by_number_or_url_and_the_rest_is_refused() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    let github = GitHub::serve_as(&repo, "code.example");
    (1..=6).for_each(|number| github.add_issue(number, "A bug", ""));
    github.edit_issue(4, |issue| issue.is_closed = true);
    github.edit_issue(5, |issue| issue.is_pull_request = true);
    github.edit_issue(6, |issue| issue.assignees.push("maintainer".into()));
    for (wanted, why) in [
        ("4", "issue 4 is closed"),
        ("5", "5 is a pull request"),
        ("6", "issue 6 is claimed by maintainer"),
        ("99", "acme/shop has no issue 99"),
        ("3000000000", "is not the number or URL of an issue"),
        ("login", "is not the number or URL of an issue"),
        ("https://code.example/acme/blog/issues/1", "that issue is in code.example/acme/blog"),
    ] {
        assert_contains(&repo.refused(&["new", "1", wanted]), why);
    }
    assert_eq!(marks(&github.issue(1)), "");
    repo.ok(&["new", "1", "#2", "https://code.example/Acme/shop/issues/3#issuecomment-1"]);
    eventually("all are claimed", || {
        (1..=3).all(|it| marks(&github.issue(it)) == "in-progress dev")
    });
    assert!(github.state().calls.iter().all(|call| call.host == "code.example"));
}

#[test]
#[ignore = "needs gh"]
fn only_the_comments_of_trusted_people_reach_the_task() {
    let (repo, github) = board("trusted = [\"Friend\"]");
    github.edit_issue(42, |issue| {
        issue.comments = vec![Comment::by("stranger", "NONE", "Outside words"); 150];
        issue.comments.extend([
            Comment::by("regular", "CONTRIBUTOR", "Outside words"),
            Comment::by("owner", "OWNER", "Keep the cookie"),
            Comment::by("friend", "NONE", "Only in Safari"),
        ]);
    });
    repo.ok(&["new", "42"]);
    let task = std::fs::read_to_string(repo.project().session_dir(1).task()).unwrap();
    assert_contains(&task, "owner\n\nKeep the cookie\n\n## Comment by friend\n\nOnly in Safari");
    assert!(!task.contains("Outside") && !task.contains('\r'), "{task}");
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn a_claim_follows_its_session_from_start_to_landing_and_back() {
    let (repo, github) = board("project = \"roadmap\"\nclaim_label = \"state/taken up\"");
    repo.ok(&["issues"]);
    start_with_comment(&repo, "Fixed.");
    shows(&github, "state/taken up dev doing");
    repo.ok(&["discard", "42"]);
    shows(&github, "");
    repo.ok(&["restore", "42"]);
    shows(&github, "state/taken up dev doing");
    assert_eq!(github.issue(42).comments, []);
    for _ in 0..2 {
        repo.ok(&["check", "42"]);
        repo.ok(&["approve", "42"]);
        eventually("it has the comment", || !github.issue(42).comments.is_empty());
        assert_eq!(marks(&github.issue(42)), "state/taken up dev doing");
        assert_contains(&repo.git(&["log", "-1", "--format=%B"]), "Closes #42");
        repo.ok(&["undo", "42"]);
        shows(&github, "state/taken up dev doing");
    }
    let [comment] = &github.issue(42).comments[..] else { panic!("not one comment") };
    assert!(comment.body.starts_with("Fixed.\n\n<!--"));
    github.assert_true_to_schema();
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn a_merged_pull_request_finishes_the_issue() {
    let (repo, github) = board("project = \"Roadmap\"\n[landing]\nstrategy = \"pr\"");
    start_with_comment(&repo, "Fixed.");
    repo.ok(&["approve", "42"]);
    shows(&github, "in-progress dev doing");
    assert_eq!((&*github.pull(101).body, github.issue(42).comments.len()), ("Closes #42", 0));
    github.merge_pull(101);
    repo.spinney(&["check", "42"]).output().unwrap();
    shows(&github, "dev done closed");
    assert_eq!(github.issue(42).comments.len(), 1);
    github.assert_true_to_schema();
}

#[test]
#[ignore = "needs gh"]
fn work_that_landed_locally_lets_go_of_its_issue_once_that_is_closed() {
    let (repo, github) = board("project = \"Roadmap\"");
    start_with_comment(&repo, "Fixed.");
    repo.ok(&["approve", "42"]);
    eventually("it has the comment", || !github.issue(42).comments.is_empty());
    repo.ok(&["issues"]);
    assert_eq!(marks(&github.issue(42)), "in-progress dev doing");
    github.edit_issue(42, |issue| (issue.is_closed, issue.comments) = (true, Vec::new()));
    eventually("the label is off", || {
        repo.ok(&["issues"]);
        marks(&github.issue(42)) == "dev done closed"
    });
    assert_eq!(github.calls(COMMENTING).len(), 1);
}

#[test]
#[ignore = "needs gh"]
fn rework_shares_the_claim_of_the_landed_session() {
    let (repo, github) = board("");
    start_with_comment(&repo, "Fixed.");
    repo.ok(&["approve", "42"]);
    eventually("it has the comment", || !github.issue(42).comments.is_empty());
    let said = [&["new", "42", "--name", "again"][..], &["list"], &["discard", "again"]];
    for said in said.map(|args| warning(&repo, args)) {
        assert!(!said.contains("claimed it first"), "{said}");
    }
    assert_eq!(marks(&github.issue(42)), "in-progress dev");
}

#[test]
#[ignore = "needs gh"]
fn a_discard_takes_back_only_what_the_claim_added() {
    let (repo, github) = board("project = \"Roadmap\"");
    github.edit_issue(42, |issue| {
        (issue.labels, issue.assignees) = (vec!["bug".into()], vec!["dev".into()]);
        (issue.column, issue.has_hidden_card) = (Some("todo".into()), true);
    });
    for (moved_to, left) in [("doing", "bug dev todo"), ("done", "bug dev done")] {
        repo.ok(&["new", "42"]);
        shows(&github, "bug in-progress dev doing");
        github.edit_issue(42, |issue| issue.column = Some(moved_to.into()));
        repo.ok(&["discard", "42"]);
        shows(&github, left);
    }
}

#[test]
#[ignore = "needs gh"]
fn claims_follow_a_repository_that_was_renamed() {
    let (repo, github) = board("");
    repo.git(&["remote", "set-url", "origin", "https://github.com/acme/old.git"]);
    repo.ok(&["new", "42"]);
    shows(&github, "in-progress dev");
    repo.ok(&["discard", "42"]);
    shows(&github, "");
}

#[test]
#[ignore = "needs gh"]
fn a_claimed_issue_is_not_started_again_here_or_on_another_machine() {
    let (repo, github) = board("");
    let other = Repo::with_agent(ONE_SHOT, "", "");
    github.connect(&other);
    repo.ok(&["new", "42"]);
    shows(&github, "in-progress dev");
    assert_contains(&repo.refused(&["new", "42"]), "already has the session 42-fix-login");
    assert_contains(&other.refused(&["new", "42"]), "issue 42 is claimed by dev");
    repo.ok(&["discard", "42"]);
    shows(&github, "");
    other.ok(&["new", "42"]);
    shows(&github, "in-progress dev");

    repo.ok(&["restore", "42"]);
    eventually("it says so", || warning(&repo, &["list"]).contains("dev claimed it first"));
    repo.ok(&["discard", "42"]);
    assert_eq!(marks(&github.issue(42)), "in-progress dev");
}

#[test]
#[ignore = "needs gh"]
fn work_lands_during_an_outage_and_is_posted_once_after_a_restart() {
    for (outage, cause) in [
        (Outage::Offline, "cannot reach github.com"),
        (Outage::LoggedOut, "gh is not logged in to github.com"),
        (Outage::RateLimited, "rate limit is used up"),
    ] {
        let (repo, github) = board("");
        start_with_comment(&repo, "Fixed.");
        shows(&github, "in-progress dev");
        github.set_outage(Some(outage));
        repo.ok(&["approve", "42"]);
        assert_eq!(repo.read("login.txt"), "fixed\n");
        eventually("it says why", || warning(&repo, &["list"]).matches(cause).count() == 1);
        assert_contains(&repo.refused(&["new", "43"]), cause);
        repo.start("local", "true");

        repo.kill_daemon();
        github.set_outage(None);
        repo.ok(&["list"]);
        eventually("it has the comment", || github.issue(42).comments.len() == 1);
        assert_eq!(warning(&repo, &["list"]), "");
    }
}

#[test]
#[ignore = "needs gh"]
fn a_request_that_fails_after_it_has_acted_is_not_repeated() {
    let (repo, github) = board("");
    github.fail_after(LABELLING);
    github.fail_after(COMMENTING);
    start_with_comment(&repo, "Fixed.");
    shows(&github, "in-progress dev");
    repo.ok(&["approve", "42"]);
    eventually("it has the comment", || !github.issue(42).comments.is_empty());
    eventually("nothing is left to post", || warning(&repo, &["list"]).is_empty());
    assert_eq!([LABELLING, COMMENTING].map(|name| github.calls(name).len()), [1, 1]);
}

#[test]
#[ignore = "needs gh"]
fn what_github_refuses_is_told_and_holds_up_nothing() {
    let (repo, github) = board("project = \"Backlog\"");
    github.edit_issue(42, |issue| issue.is_locked = true);
    let says = |part: &str| eventually(part, || warning(&repo, &["list"]).contains(part));
    start_with_comment(&repo, "Fixed.");
    says("Issue 42: its card was not moved: it has none in `Backlog`");
    repo.ok(&["approve", "42"]);
    says("the comment was not posted: GitHub refused: Unable to create comment");
    shows(&github, "in-progress dev");

    github.state().issues.is_read_only = true;
    github.add_issue(43, "A bug", "");
    repo.ok(&["new", "43"]);
    says("Issue 43: it is not claimed: dev may not label issues in acme/shop");
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn a_new_issue_is_published_once_though_gh_fails_after_acting() {
    let (repo, github) = board("");
    repo.write("draft.md", "---\nlabels: [idea]\n---\n# Export orders\n\nAs a spreadsheet.\n");
    github.fail_after("POST repos/acme/shop/issues");
    for _ in 0..2 {
        let said = repo.ok(&["issues", "new", "--from", "draft.md", "--yes"]);
        assert_contains(&said, "https://github.com/acme/shop/issues/43");
    }
    let issue = github.issue(43);
    assert_eq!([&issue.title, &issue.opening.body], ["Export orders", "As a spreadsheet."]);
    assert_eq!(marks(&issue), "idea");
    github.assert_true_to_schema();
}

#[test]
#[ignore = "needs gh"]
fn labelled_issues_of_trusted_authors_start_and_are_claimed() {
    let (repo, github) = board("auto = \"agent-ready\"");
    (40..42).for_each(|number| github.add_issue(number, "A bug", ""));
    (40..=42)
        .for_each(|number| github.edit_issue(number, |it| it.labels.push("agent-ready".into())));
    github.edit_issue(40, |issue| issue.opening = Comment::by("stranger", "NONE", ""));
    github.edit_issue(41, |issue| issue.labels.push("In-Progress".into()));
    repo.ok(&["list"]);
    shows(&github, "agent-ready in-progress dev");
    let sessions: Vec<Value> = serde_json::from_str(&repo.ok(&["list", "--json"])).unwrap();
    assert_eq!(sessions.iter().map(|it| &it["issue"]).collect::<Vec<_>>(), ["42"]);
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn a_trusted_bots_issue_starts_but_not_a_namesakes_or_a_blocked_one() {
    let (repo, github) = board("auto = 'agent-ready'\ntrusted = ['renovate[bot]']");
    (40..42).for_each(|number| github.add_issue(number, "A bug", ""));
    (40..=42)
        .for_each(|number| github.edit_issue(number, |it| it.labels.push("agent-ready".into())));
    github.edit_issue(40, |issue| issue.opening = Comment::by("renovate", "NONE", ""));
    github.edit_issue(41, |issue| issue.blockers = 1);
    github.edit_issue(42, |issue| issue.opening = Comment::by("renovate[bot]", "NONE", ""));
    repo.ok(&["list"]);
    shows(&github, "agent-ready in-progress dev");
    let sessions: Vec<Value> = serde_json::from_str(&repo.ok(&["list", "--json"])).unwrap();
    assert_eq!(sessions.iter().map(|it| &it["issue"]).collect::<Vec<_>>(), ["42"]);
    repo.ok(&["new", "41"]);
    github.assert_true_to_schema();
}

#[test]
#[ignore = "needs gh"]
fn a_server_that_knows_no_blocked_issues_still_serves_its_issues() {
    let (repo, github) = board("");
    github.state().issues.lacks_dependencies = true;
    assert_contains(&repo.ok(&["issues"]), "Fix login");
    repo.ok(&["new", "42"]);
}

#[test]
fn without_gh_an_issue_cannot_start_and_the_message_says_what_to_install() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.git(&["remote", "add", "origin", "https://github.com/acme/shop"]);
    let output = repo.spinney(&["new", "42"]).env("PATH", repo.root.join("bin")).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_contains(&said, "cannot read issue 42: gh is not on PATH. Install it");
}

#[test]
#[ignore = "needs GitHub's schemas"]
fn every_graphql_document_is_valid() {
    let files = ignore::Walk::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/github"));
    let paths = files.map(|file| file.unwrap().into_path());
    let document = |path: std::path::PathBuf| {
        let mut query = std::fs::read_to_string(&path).unwrap();
        if query.contains("...IssueFields") {
            query += &std::fs::read_to_string(path.with_file_name("fields.graphql")).unwrap();
        }
        (!query.starts_with("fragment")).then_some((path, query))
    };
    let is_document =
        |path: &std::path::PathBuf| path.extension().is_some_and(|it| it == "graphql");
    let documents: Vec<_> = paths.filter(is_document).filter_map(document).collect();
    assert!(documents.len() >= 5);
    for (path, query) in documents {
        assert_eq!(graphql::parse(&query).err(), None, "{}", path.display());
    }
}

#[test]
#[ignore = "needs GitHub's schemas"]
fn the_schemas_catch_wrong_requests_and_replies() {
    let call = |path: &str, query: &str, input: Value, reply: Reply| Call {
        name: path.into(),
        host: String::new(),
        method: "POST".into(),
        path: path.into(),
        query: query.into(),
        input,
        reply: Some(reply),
    };
    let viewer = |fields| Reply::data(json!({"viewer": fields}));
    let (labels, added) = ("repos/a/b/issues/1/labels", || Reply::rest(200, json!([])));
    let wrong = [
        call("graphql", "{ viewer { nickname } }", json!({}), viewer(json!({"nickname": "x"}))),
        call("graphql", "{ viewer { login } }", json!({}), viewer(json!({"login": null}))),
        call(
            "graphql",
            "{ viewer { login } }",
            json!({}),
            viewer(json!({"login": "x", "id": "1"})),
        ),
        call("graphql", "{ viewer { login } }", json!({}), viewer(json!({"login": 1}))),
        call("graphql", "{ viewer { login name } }", json!({}), viewer(json!({"login": "x"}))),
        call(
            "graphql",
            "query($n: ID!) { node(id: $n) { id } }",
            json!({}),
            Reply::data(json!({"node": null})),
        ),
        call("repos/a/b/issues/1/tags", "", json!({}), added()),
        call(labels, "", json!({"tags": ["x"]}), added()),
        call(labels, "", json!({"labels": ["x"]}), Reply::rest(201, json!([]))),
    ];
    assert_eq!(schema::faults(&wrong).len(), wrong.len());
}

#[test]
#[ignore = "needs gh"]
fn a_local_issue_is_not_taken_for_githubs_of_the_same_number() {
    let (repo, github) = board("");
    github.add_issue(43, "Fix logout", "do: touch logout.txt");
    for id in ["42", "43"] {
        repo.write(&format!(".spinney/issues/{id}.md"), &format!("# Local\n\ndo: touch {id}.txt"));
        repo.ok(&["new", id]);
        repo.wait(id, "ready");
    }
    repo.ok(&["approve", "42"]);
    assert_contains(&repo.ok(&["issues"]), "Local");

    std::fs::remove_dir_all(repo.main.join(".spinney/issues")).unwrap();
    github.set_outage(Some(Outage::Offline));
    assert!(!repo.refused(&["issues"]).contains("old list"));
    github.set_outage(None);
    let listed: Vec<Value> = serde_json::from_str(&repo.ok(&["issues", "--json"])).unwrap();
    assert_eq!(listed.iter().filter(|issue| issue["session"].is_null()).count(), 2);
    repo.ok(&["new", "42", "43"]);
}
