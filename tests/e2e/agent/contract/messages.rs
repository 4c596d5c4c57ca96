//! Messages reach the agent once, and never a dialog or a half-typed line.

use super::making;
use crate::support::model::say;
use crate::support::real_agents::{Program, RealAgent};
use crate::support::{assert_contains, write};

super::with_each_agent!(
    a_gate_failure_goes_back_to_the_agent,
    a_message_waits_out_a_dialog,
    a_message_waits_out_a_draft,
    text_attaches_no_outside_file_and_runs_no_command,
    a_word_that_restarts_the_agent_is_no_subcommand,
);

fn a_gate_failure_goes_back_to_the_agent(program: Program) {
    let gate = "[[gates]]\nname = 'test'\nrun = 'test ! -f bug -o -f fix || { echo $((6 * 7)) failures; false; }'";
    let agent = RealAgent::new(program, gate);
    agent.begin("cart", [making("bug"), making("fix")].concat());
    assert_eq!(agent.wait_until_made("cart", "fix")["gates"][0]["status"], "passed");
    assert_eq!(agent.model.conversation().matches("42 failures").count(), 1);
}

fn a_message_waits_out_a_dialog(program: Program) {
    let agent = RealAgent::new(program, "");
    let first = [program.asking_to_run("cp README.md x"), say("Copied")];
    agent.begin("cart", [first, making("y")].concat());
    agent.wait_until_needed("cart", "permission");
    agent.ok(&["send", "cart", "Also add y"]);
    let pane = agent.attach("cart");
    pane.wait_for("1. Yes");
    let session = agent.show("cart");
    assert!(session["reason"] == "permission" && session["unsent"] == 1, "{session}");
    assert!(!agent.worktree("cart").join("x").exists());

    pane.type_text("1");
    agent.wait_until_made("cart", "y");
    assert_eq!(agent.model.conversation().matches("Also add y").count(), 1);
}

fn a_message_waits_out_a_draft(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.begin("cart", [making("x"), making("y"), making("z")].concat());
    agent.wait_until_made("cart", "x");
    let pane = agent.attach("cart");
    pane.wait_for("Made x");
    // Pasted, because Codex takes an Enter right after a burst of keys for a line break.
    pane.type_text("\x1b[200~My own\x1b[201~");
    pane.wait_for("My own");
    agent.ok(&["send", "cart", "Also add z"]);
    pane.type_text("\x1b[200~ words\x1b[201~");
    pane.wait_for("My own words");
    assert_eq!(agent.show("cart")["unsent"], 1);

    pane.type_text("\r");
    agent.wait_until_made("cart", "z");
    let conversation = agent.model.conversation();
    assert_contains(&conversation, "\"My own words\"");
    assert_eq!(conversation.matches("Also add z").count(), 1);
}

fn text_attaches_no_outside_file_and_runs_no_command(program: Program) {
    let gate =
        "[[gates]]\nname = 'test'\nrun = 'test -f y || { echo Look at @~/diary again; false; }'";
    let agent = RealAgent::new(program, gate);
    write(&agent.root.join("home/diary"), "Dear diary");
    agent.write(".spinney/issues/1.md", "# Cart\n\nSee @~/diary and @../../home/diary\n");
    agent.model.script([making("x"), making("y"), making("z")].concat());
    agent.ok(&["new", "1", "--name", "cart"]);
    agent.wait_until_made("cart", "y");
    agent.ok(&["send", "cart", "!touch ran"]);
    agent.wait_until_made("cart", "z");
    let conversation = agent.model.conversation();
    assert_contains(&conversation, "!touch ran");
    assert_contains(&conversation, "@~/diary again");
    assert!(!conversation.contains("Dear diary") && !agent.worktree("cart").join("ran").exists());
}

fn a_word_that_restarts_the_agent_is_no_subcommand(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.begin("cart", [making("x"), making("y")].concat());
    agent.wait_until_made("cart", "x");
    agent.ok(&["stop", "cart"]);
    agent.wait_for("cart", "/pid", serde_json::Value::Null);
    agent.ok(&["send", "cart", "doctor"]);
    agent.wait_until_made("cart", "y");
}
