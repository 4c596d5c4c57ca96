//! Handing a session to another agent.

use crate::support::sessions::{RESIDENT, is_alive};
use crate::support::{Repo, assert_contains};

/// Has no `resume`, so each of its starts gets the whole prompt.
const SECOND: &str = r#"
[agents.second]
command = ["sh", "-c", 'cp "$SPINNEY_PROMPT_FILE" "$TEST_ROOT/prompt"; echo "$@" > "$TEST_ROOT/args"; rm -f bug; touch second', "sh", "{args}"]
model_args = ["--model", "{model}"]
[agents.absent]
command = ["not-installed"]
[[gates]]
name = "test"
run = "test ! -e bug"
"#;

#[test]
fn an_agent_in_mid_turn_is_replaced_by_one_that_knows_what_happened() {
    let repo = Repo::with_agent(RESIDENT, "", SECOND);
    let usage = r#"{"hook_event_name":"PostToolUse","session_id":"a","usage":{"input_tokens":7,"output_tokens":3}}"#;
    let script = format!(
        "touch first; echo Tried $((6 * 7)) @~/ways; echo '{usage}' | spinney hook; sleep 600"
    );
    repo.start("cart", &script);
    repo.wait_for("cart", "/usage/input_tokens", 7);
    let pid = repo.show("cart")["pid"].as_u64().unwrap() as u32;

    for (args, why) in [
        (&["--agent", "secnd"][..], "did you mean `second`"),
        (&["--agent", "absent"], "was not found"),
        (&["--agent", "resident", "--model", "big"], "no way to choose a model"),
        (&["--agent", "second", "-m", " "], "empty"),
    ] {
        assert_contains(&repo.refused(&[&["handoff", "cart"], args].concat()), why);
    }
    assert!(is_alive(pid));

    repo.ok(&["handoff", "cart", "--agent", "second", "--model", "big", "-m", "Use @~/notes"]);
    let session = repo.wait("cart", "ready");
    assert!(!is_alive(pid) && session["agent"] == "second", "{session}");
    assert_eq!(session["usage"]["input_tokens"], 7);
    assert_eq!(repo.root_file("args"), "--model big\n");
    for part in ["Add cart", "The work of resident", r"Tried 42 \@~/ways", "Use @~/notes"] {
        assert_contains(&repo.root_file("prompt"), part);
    }

    repo.ok(&["shutdown"]);
    repo.ok(&["send", "cart", "Once more"]);
    repo.wait("cart", "ready");
    assert_contains(&repo.root_file("prompt"), "Tried 42");
    assert_contains(&repo.root_file("prompt"), "Once more");
    repo.ok(&["approve", "cart"]);
    assert!(repo.main.join("first").exists() && repo.main.join("second").exists());
    assert_contains(&repo.refused(&["handoff", "cart", "--agent", "second"]), "is landed");
}

#[test]
fn the_next_agent_is_told_which_gate_failed_and_gets_the_end_of_a_long_history() {
    let repo = Repo::with_agent(RESIDENT, "max_fix_rounds = 0", SECOND);
    repo.start("cart", "touch bug; seq -f 'step %g of many' 9000");
    repo.wait_for("cart", "/reason", "gates-failed");
    repo.ok(&["handoff", "cart", "--agent", "second"]);
    repo.wait("cart", "ready");
    let (prompt, file) = (repo.root_file("prompt"), repo.project().session_dir(1).handoff());
    for part in ["gates-failed", "The gate `test` failed", "step 9000 of", file.to_str().unwrap()] {
        assert_contains(&prompt, part);
    }
    assert!(!prompt.contains("step 1 of"));
    assert_contains(&std::fs::read_to_string(file).unwrap(), "step 1 of");
}
