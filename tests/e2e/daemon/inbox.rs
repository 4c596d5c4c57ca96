//! `spinney inbox` and `answer`.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Repo, assert_contains, eventually, stdout_of};

const GATE: &str = "[[gates]]\nname = 'test'\nrun = 'echo FAIL adds tax; ! test -e bad'";

fn listed(repo: &Repo) -> Vec<String> {
    let words = |item: &Value| format!("{} {}", item["session"], item["kind"]).replace('"', "");
    repo.inbox().iter().map(words).collect()
}

fn ready(repo: &Repo, name: &str) -> Value {
    repo.start(name, &format!("touch {name}"));
    repo.item_with(&format!("Add {name}"))
}

#[test]
fn blocked_agents_come_first_and_what_needs_no_decision_is_left_out() {
    let repo = Repo::with_asker(GATE);
    ready(&repo, "fine");
    repo.start("red", "touch bad");
    assert_contains(repo.item_with("FAIL adds tax")["text"].as_str().unwrap(), "test failed");
    repo.start("done", "spinney report done 'See http://a/?b, it works already.'");
    repo.wait_for("done", "/reason", "no-changes");
    repo.start("unsure", "spinney report done 'Which tax is meant?'");
    repo.item_with("Which tax");
    repo.start("asks", "run 'rm -r dist'");
    repo.item_with("$ rm -r dist");
    assert_eq!(listed(&repo), ["unsure question", "asks permission", "fine ready", "red failed"]);
    assert_contains(&repo.ok(&["inbox"]), "  | $ rm -r dist\n  Answer with allow, deny");
}

#[test]
fn of_many_answers_at_once_one_is_taken() {
    let repo = Repo::with_asker(GATE);
    repo.start("asks", "run one; run two");
    for (item, text) in [(repo.item_with("$ one"), "allow"), (ready(&repo, "a"), "Rename it")] {
        let start = |_| {
            let mut answer = repo.spinney(&["answer", item["id"].as_str().unwrap(), text]);
            answer.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
        };
        let answers: Vec<_> = (0..6).map(start).collect();
        let mut codes: Vec<_> =
            answers.into_iter().map(|mut it| it.wait().unwrap().code()).collect();
        codes.sort();
        assert_eq!(codes, [0, 1, 1, 1, 1, 1].map(Some));
    }
    repo.item_with("$ two");
    assert_eq!(repo.agent_log("asks").matches("allow").count(), 1);
    eventually("it has the message", || repo.agent_log("a").contains("Rename it"));
}

#[test]
fn only_approve_lands_and_only_the_changes_that_the_item_stood_for() {
    let repo = Repo::with_asker(GATE);
    let seen = ready(&repo, "a");
    assert_contains(&repo.refused_answer(&seen, "yes"), "Answer with approve");
    std::fs::write(repo.worktree("a").join("late"), "unseen").unwrap();
    repo.refused_answer(&seen, "approve");
    assert!(!repo.main.join("a").exists());

    assert_contains(&repo.answer(&repo.item_with("Changes +1"), "approve"), "Landed a on main");
    assert_eq!(repo.read("late"), "unseen");
    assert_eq!(repo.ok(&["inbox"]), "Nothing waits for you.\n");
}

#[test]
fn plans_questions_and_failures_take_their_answers() {
    let repo = Repo::with_asker(GATE);
    repo.ok(&["new", "--plan", "--name", "p", "--prompt", "Go\ndo: spinney report plan 1. Look"]);
    let plan = repo.item_with("1. Look");
    assert_contains(&repo.refused_answer(&plan, "approve"), "Answer with accept");
    repo.answer(&plan, "accept");
    repo.wait_for("p", "/plan/approved", true);

    repo.start("q", "spinney report blocked Name the tax");
    repo.answer(&repo.item_with("Name the tax"), "VAT");
    eventually("it has the answer", || repo.agent_log("q").contains("VAT"));

    repo.start("f", r#"test -e "$TEST_ROOT/mended" || exit 3; touch x"#);
    let failed = repo.item_with("exited with 3");
    repo.release("mended");
    repo.answer(&failed, "retry");
    repo.wait("f", "ready");
}

#[test]
fn a_hidden_item_stays_so_over_a_restart_until_it_changes_or_its_time_is_up() {
    let repo = Repo::with_asker(GATE);
    let (a, b) = (ready(&repo, "a"), ready(&repo, "b"));
    repo.answer(&a, "--dismiss");
    repo.answer(&b, "--snooze=1h");
    repo.kill_daemon();
    ["a", "b"].into_iter().for_each(|name| drop(repo.wait(name, "ready")));
    assert_eq!(listed(&repo), [""; 0]);
    assert_contains(&repo.ok(&["inbox", "--hidden"]), a["id"].as_str().unwrap());

    repo.answer(&b, "--snooze=200ms");
    repo.ok(&["send", "a", "do: touch more"]);
    eventually("both are back", || listed(&repo) == ["b ready", "a ready"]);
}

#[test]
fn an_edit_shows_every_line_and_field_as_text() {
    let repo = Repo::with_asker("");
    let edit = json!({
        "file_path": "a.rs", "old_string": "keep\nold", "new_string": "keep\n\u{1b}[2Jnew", "replace_all": true,
    });
    crate::support::write(&repo.root.join("edit.json"), &edit.to_string());
    repo.start("a", r#"ask Edit "$(cat "$TEST_ROOT/edit.json")""#);
    let item = repo.item_with("Edit a.rs");
    assert_eq!(item["text"], "Edit a.rs\n\n  keep\n- old\n+ \u{1b}[2Jnew\n\nreplace_all: true");
    assert_contains(&repo.ok(&["inbox"]), "+ ␛[2Jnew");
    assert_contains(&repo.refused_answer(&item, "go ahead"), "is no answer");
    let id = item["id"].as_str().unwrap();
    assert_contains(&repo.refused_to_agent(&["answer", id, "allow"]), "for the developer");
    assert_eq!(repo.agent_log("a"), "");
}

#[test]
fn a_dialog_that_no_hook_waits_for_is_left_to_the_pane() {
    let repo = Repo::with_asker("");
    repo.start("a", "status blocked:kind=permission; read key");
    let item = repo.item_with("the agent waits for an answer");
    assert_eq!(item["choices"], json!([]));
    assert_contains(&repo.refused_answer(&item, "allow"), "spinney attach a");
}

#[test]
fn other_repositories_are_listed_and_answered_from_anywhere() {
    let repo = Repo::with_asker("");
    repo.start("a", "run make");
    let item = repo.item_with("$ make");
    let outside = |args: &[&str]| stdout_of(repo.spinney(args).current_dir(&repo.root));
    assert_contains(&outside(&["inbox"]), "permission  a in shop");
    assert_eq!(outside(&["answer", item["id"].as_str().unwrap(), "no"]), "Denied a: make\n");
    eventually("the hook has the answer", || repo.agent_log("a").contains(r#""behavior": "deny""#));
}
