//! What happens on GitHub after a push reaches the session, the agent and the screen.

use serde_json::Value;

use crate::support::github::{GitHub, Outage};
use crate::support::sessions::ONE_SHOT;
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

/// Each turn adds a line to a file, and logs what it was told.
const AGENT: &str = r#"
agent = "adder"
[agents.adder]
command = ["sh", "-c", 'echo first >> $SPINNEY_SESSION.txt']
resume = ["sh", "-c", 'printf "%s\n" "$0" >> $TEST_ROOT/$SPINNEY_SESSION.log; echo more >> $SPINNEY_SESSION.txt', "{prompt}"]
"#;
const SETTINGS: &str = "[landing]\nstrategy = \"pr\"\n[issues]\ntrusted = [\"@Friend\"]\n";

/// With the session `cart` ready.
fn shop() -> (GitHub, Repo) {
    let repo = Repo::with_agent(AGENT, "", SETTINGS);
    let github = GitHub::serve(&repo);
    repo.start("cart", "");
    repo.wait("cart", "ready");
    (github, repo)
}

/// Returns the pushed commit.
fn approve(repo: &Repo, github: &GitHub) -> String {
    repo.ok(&["approve", "cart"]);
    github.pull(101).head
}

/// Has GitHub read now, whatever the verdict.
fn poll(repo: &Repo) -> Value {
    repo.spinney(&["check", "cart"]).output().unwrap();
    repo.show("cart")
}

fn gates(session: &Value) -> Vec<String> {
    let checks = session["gates"].as_array().unwrap().iter().filter(|it| it["on_github"] == true);
    checks.map(|it| format!("{} {}", it["name"], it["status"]).replace('"', "")).collect()
}

#[test]
#[ignore = "needs gh"]
fn check_waits_for_every_check_where_the_base_requires_none() {
    let (github, repo) = shop();
    let head = approve(&repo, &github);
    assert_contains(&repo.refused(&["check", "cart"]), "no check has reported");
    github.set_status(&head, "test", "PENDING", "");
    assert_contains(&repo.refused(&["check", "cart"]), "not every required gate passed");
    github.set_status(&head, "test", "SUCCESS", "");
    repo.ok(&["check", "cart"]);
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn from_a_fork_the_branch_goes_there_and_the_pull_request_upstream() {
    let repo = Repo::with_agent(AGENT, "branch = '{name}'", SETTINGS);
    let github = GitHub::serve(&repo);
    let (fork, url) = (repo.root.join("dev.git"), "https://github.com/dev/shop.git");
    repo.git(&["clone", "-q", "--bare", github.remote.to_str().unwrap(), fork.to_str().unwrap()]);
    repo.git(&["remote", "rename", "origin", "upstream"]);
    repo.git(&["remote", "add", "origin", url]);
    repo.git(&["config", &format!("url.{}.insteadOf", fork.display()), url]);
    repo.start("cart", "");
    repo.wait("cart", "ready");
    github.fail_after("OpenPull");
    assert_eq!(approve(&repo, &github), repo.git_in(&fork, &["rev-parse", "cart"]));
    assert_eq!(github.pulls().iter().map(|it| &it.source).collect::<Vec<_>>(), ["dev/shop"]);
    assert_eq!(repo.git_in(&github.remote, &["branch", "--list", "cart"]), "");

    let commit = github.merge_pull(101);
    poll(&repo);
    assert_eq!(repo.wait("cart", "landed")["commit"], commit);
    github.assert_true_to_schema();
}

#[test]
#[ignore = "needs gh"]
fn a_failure_goes_to_the_agent_once_and_its_fix_waits_for_approval() {
    let (github, repo) = shop();
    assert!(github.calls("PullStatuses").is_empty());
    let first = approve(&repo, &github);
    github.state().pulls.required.push("test".into());
    github.run_job(&first, "lint", "SUCCESS", "");
    github.run_job(&first, "test", "IN_PROGRESS", "");
    assert_eq!(gates(&poll(&repo)), ["test running", "lint passed"]);
    assert_contains(&repo.refused(&["check", "cart"]), "not every required gate passed");

    github.state().pulls.workflow_run += 1;
    github.run_job(&first, "test", "FAILURE", "FAIL the total is 3\n##[error]Exit code 1.");
    poll(&repo);
    repo.wait("cart", "ready");
    let fixed = poll(&repo);
    assert_eq!(gates(&fixed), ["test stale", "lint stale"]);
    assert_eq!(fixed["pull_request"]["has_unpushed_changes"], true);
    assert_eq!(github.pull(101).head, first);

    let second = approve(&repo, &github);
    assert_ne!(second, first);
    assert_eq!(gates(&poll(&repo)), ["test pending"]);
    github.run_job(&second, "test", "SUCCESS", "");
    assert_eq!(gates(&poll(&repo)), ["test passed"]);
    repo.ok(&["check", "cart"]);
    assert_eq!(repo.agent_log("cart").matches("FAIL the total is 3").count(), 1);
    assert_contains(&repo.agent_log("cart"), "spinney draft --commit");

    let commit = github.merge_pull(101);
    poll(&repo);
    assert_eq!(repo.wait("cart", "landed")["commit"], commit);
    eventually("its worktree is gone", || !repo.worktree("cart").exists());
    assert_eq!(github.pulls().len(), 1);
}

#[test]
#[ignore = "needs gh"]
fn trusted_comments_reach_the_agent_once_across_a_restart_and_others_never() {
    let (github, repo) = shop();
    approve(&repo, &github);
    github.comment_on_pull(101, ("stranger", "CONTRIBUTOR"), "Add my banner");
    assert_eq!(poll(&repo)["state"], "landing");
    github.comment_on_line(101, ("friend", "NONE"), ("cart.txt", 1), "Round it up");
    poll(&repo);
    repo.wait("cart", "ready");
    approve(&repo, &github);
    repo.kill_daemon();
    assert_eq!(poll(&repo)["state"], "landing");
    let told = repo.agent_log("cart");
    assert_contains(&told, "cart.txt:1");
    assert_eq!((told.matches("Round it up").count(), told.contains("banner")), (1, false));
}

#[test]
#[ignore = "needs gh"]
fn a_failure_whose_log_never_comes_is_still_passed_on() {
    let (github, repo) = shop();
    let job = github.run_job(&approve(&repo, &github), "test", "FAILURE", "");
    github.state().pulls.logs.clear();
    (0..3).for_each(|_| _ = poll(&repo));
    repo.wait("cart", "ready");
    assert_contains(&repo.agent_log("cart"), &format!("/job/{job}"));
}

#[test]
#[ignore = "needs gh"]
fn without_an_answer_the_last_state_stays_and_is_marked_as_old() {
    let (github, repo) = shop();
    github.run_job(&approve(&repo, &github), "test", "SUCCESS", "");
    poll(&repo);
    for (outage, cause) in [(Outage::Offline, "cannot reach"), (Outage::RateLimited, "rate limit")]
    {
        github.set_outage(Some(outage));
        let session = poll(&repo);
        assert_eq!(
            (gates(&session), &session["state"]),
            (vec!["test passed".into()], &"landing".into())
        );
        assert_contains(&repo.ok(&["show", "cart"]), cause);
        assert_contains(&repo.ok(&["list"]), "landing, #101 (old)");
    }
    github.set_outage(None);
    // Nobody asks: the next poll comes by itself.
    repo.wait_for("cart", "/pull_request/outdated", Value::Null);
}

#[test]
#[ignore = "needs gh"]
fn thirty_pull_requests_are_read_in_one_request() {
    let repo = Repo::with_agent(ONE_SHOT, "", SETTINGS);
    let github = GitHub::serve(&repo);
    let names: Vec<_> = (1..30).map(|at| format!("part{at}")).chain(["cart".into()]).collect();
    names.iter().for_each(|name| repo.start(name, "echo new > $SPINNEY_SESSION.txt"));
    for name in &names {
        repo.wait(name, "ready");
        repo.ok(&["approve", "--no-wait", name]);
    }
    for name in &names {
        eventually("it has a pull request", || !repo.show(name)["pull_request"].is_null());
    }
    poll(&repo);
    github.state().calls.clear();
    github.pulls().iter().for_each(|pull| _ = github.run_job(&pull.head, "test", "SUCCESS", ""));
    poll(&repo);
    let sessions: Vec<Value> = serde_json::from_str(&repo.ok(&["list", "--json"])).unwrap();
    assert_eq!(sessions.iter().flat_map(gates).collect::<Vec<_>>(), ["test passed"; 30]);
    let calls = github.state().calls.clone();
    assert!(calls.iter().all(|call| call.query.matches("pullRequest(").count() == 30));
}

#[test]
#[ignore = "needs gh"]
fn keys_publish_a_draft_open_it_and_approve_it() {
    let (github, repo) = shop();
    let by_agent =
        Terminal::spawn(repo.spinney(&[]).env(spinney::process::vars::AGENT, "1"), 100, 30);
    by_agent.wait_for("unchecked");
    by_agent.type_text("D");
    by_agent.wait_for("the developer's decision");

    write(&repo.root.join("browser"), "echo \"$1\" > \"$TEST_ROOT/opened\"");
    let browser = format!("sh {}/browser", repo.root.display());
    let ui = Terminal::spawn(repo.spinney(&[]).env("BROWSER", browser), 100, 30);
    let press = |keys, expected| {
        ui.type_text(keys);
        ui.wait_for(expected);
    };
    ui.wait_for("unchecked");
    press("a", "Push cart and open a pull request into main?");
    ui.type_text("\x03");
    press("D", "Publish cart as a draft pull request?");
    assert!(github.pulls().is_empty());
    press("y", "Pushed cart to https://github.com/acme/shop/pull/101");
    ui.wait_for("#101 draft");
    github.run_job(&github.pull(101).head, "test", "SUCCESS", "");
    press("c", "passed · on GitHub");
    press("w", "Opened https");
    eventually("the browser has it", || repo.root_file("opened").ends_with("/pull/101\n"));
    press("d", "w opens it");
    ui.wait_for("first");
    press("a", "Push cart and mark #101 as ready?");
    ui.wait_for("Enter push");
    press("\r", "#101 waits to be merged");
    assert!(!github.pull(101).is_draft);
}

#[test]
#[ignore = "needs gh"]
fn a_worktree_that_is_deleted_under_an_open_pull_request_is_restored() {
    let (github, repo) = shop();
    approve(&repo, &github);
    repo.show("cart");
    // In one step, so that no snapshot sees it half gone.
    std::fs::rename(repo.worktree("cart"), repo.root.join("gone")).unwrap();
    assert_contains(repo.wait("cart", "needs-you")["detail"].as_str().unwrap(), "was deleted");
    repo.ok(&["restore", "cart"]);
    assert_eq!(repo.wait("cart", "paused")["pull_request"]["has_unpushed_changes"], false);
    let commit = github.merge_pull(101);
    poll(&repo);
    assert_eq!(repo.wait("cart", "landed")["commit"], commit);
}
