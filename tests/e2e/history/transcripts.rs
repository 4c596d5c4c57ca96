//! Conversations and their cost outlast the agent and its files.

use serde_json::json;

use super::{repository, usage, with_diarist};
use crate::support::sessions::is_alive;
use crate::support::{assert_contains, eventually, write};

#[test]
fn every_conversation_outlasts_the_landing_and_the_agents_files() {
    let repo = repository("");
    with_diarist(&repo, "cart");
    let first = "User:\n  Add cart\n\nAgent:\n  Did it\n";
    assert_eq!(repo.ok(&["transcript", "cart"]), first);
    repo.ok(&["send", "cart", "clear the table"]);
    repo.wait_for("cart", "/summary", "clear the table");
    repo.wait("cart", "ready");
    repo.ok(&["approve", "cart"]);
    assert_eq!(repo.show("cart")["usage"], usage(200, 20, 0.5));

    std::fs::remove_file(repo.root.join("cart.jsonl")).unwrap();
    write(&repo.root.join("cart-2.jsonl"), "");
    let second = first.replace("Add cart", "clear the table");
    let both = format!("# Conversation 1 of 2\n\n{first}\n# Conversation 2 of 2\n\n{second}");
    assert_eq!(repo.ok(&["transcript", "cart"]), both);
    let printed: serde_json::Value =
        serde_json::from_str(&repo.ok(&["transcript", "cart", "--json"])).unwrap();
    assert_eq!(printed, json!({"name": "cart", "conversations": [first, second]}));

    repo.ok(&["clean", "cart", "--yes"]);
    assert_contains(&repo.refused(&["transcript", "cart"]), "has been freed");
    assert_eq!(repo.show("cart")["usage"], usage(200, 20, 0.5));
}

#[test]
fn an_agent_without_a_transcript_has_the_text_of_its_pane() {
    let repo = repository("");
    repo.start("tax", "seq 300; touch tax");
    repo.wait("tax", "ready");
    repo.ok(&["new", "--name", "later", "--after", "tax", "--prompt", "Wait"]);
    assert_contains(&repo.refused(&["transcript", "later"]), "later is queued, and its agent has");
    repo.ok(&["approve", "tax"]);
    let numbers: String = (1..=300).map(|number| format!("{number}\n")).collect();
    assert_eq!(repo.ok(&["transcript", "tax"]), numbers);
}

#[test]
fn the_cost_is_read_after_a_stop_and_after_an_exit_that_no_daemon_saw() {
    let repo = repository("");
    with_diarist(&repo, "stopped");
    repo.wait_for("stopped", "/usage", usage(100, 10, ()));
    repo.ok(&["stop", "stopped"]);
    repo.wait_for("stopped", "/usage", usage(100, 10, 0.5));

    let pid = with_diarist(&repo, "unseen")["pid"].as_u64().unwrap() as u32;
    repo.kill_daemon();
    assert!(
        repo.command("sh").args(["-c", &format!("kill -HUP {pid}")]).status().unwrap().success()
    );
    eventually("the agent has gone", || !is_alive(pid));
    repo.ok(&["discard", "unseen"]);
    assert_eq!(repo.show("unseen")["usage"], usage(100, 10, 0.5));
}

#[test]
fn a_transcript_that_cannot_be_read_holds_up_no_landing() {
    let repo = repository("");
    with_diarist(&repo, "cart");
    repo.ok(&["stop", "cart"]);
    repo.wait_for("cart", "/usage/cost_usd", 0.5);
    let file = repo.root.join("cart.jsonl");
    std::fs::remove_file(&file).unwrap();
    std::fs::create_dir(&file).unwrap();
    repo.ok(&["send", "cart", "More"]);
    eventually("it has had its turn", || {
        std::fs::read_to_string(repo.worktree("cart").join("cart.txt")).unwrap().lines().count() > 1
    });
    repo.wait("cart", "ready");
    repo.ok(&["approve", "cart"]);
    assert_eq!(repo.show("cart")["usage"], usage(100, 10, 0.5));
    assert_contains(&repo.ok(&["transcript", "cart"]), "Add cart");
}

#[test]
fn every_review_counts_even_one_without_a_verdict() {
    let tables = r#"[agents.judge]
command = ["true"]
review = ["sh", "-c", 'cat "$TEST_ROOT/answer"']
[[gates]]
name = "review"
reviewer = "judge""#;
    let repo = repository(tables);
    let answer = |verdict| {
        let tokens = json!({"input_tokens": 5, "cache_read_input_tokens": 2, "output_tokens": 1});
        let result = json!({
            "type": "result", "usage": tokens, "total_cost_usd": 0.25, "structured_output": verdict,
        });
        write(&repo.root.join("answer"), &result.to_string());
    };
    answer(json!(null));
    let failed = with_diarist(&repo, "cart");
    let runs = failed["gates"][0]["attempts"].as_u64().unwrap() + 1;
    assert!(failed["state"] == "needs-you" && runs > 1, "{failed}");
    answer(json!({"verdict": "pass"}));
    repo.ok(&["check", "cart", "--again"]);
    repo.wait("cart", "ready");
    repo.ok(&["approve", "cart"]);

    let (session, cost) = (repo.show("cart"), runs as f64 * 0.25);
    let parts = json!({"agent": usage(100, 10, 0.5), "reviewers": usage(7 * runs, runs, cost)});
    assert_eq!(session["usage_by"], parts);
    assert_eq!(session["usage"], usage(100 + 7 * runs, 10 + runs, 0.5 + cost));
    let shown = repo.ok(&["show", "cart"]);
    assert_contains(&shown, &format!("{} out, ${:.2}\n", 10 + runs, 0.5 + cost));
}
