//! A session's model, attached files, question and history reach the model.

use super::making;
use crate::support::model::{INPUT_TOKENS, say};
use crate::support::real_agents::{Program, RealAgent};
use crate::support::{assert_contains, write};

super::with_each_agent!(
    the_chosen_model_is_asked_also_after_a_resume,
    an_attached_image_and_text_reach_the_model,
    a_question_is_answered_and_asked_on,
    a_new_agent_hears_the_conversation_of_the_last,
);

/// One pixel, in base64.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

fn the_chosen_model_is_asked_also_after_a_resume(program: Program) {
    let variant = "[agents.variant]\nextends = 'tested'\nargs = ['--model', 'mock-usual']";
    let agent = RealAgent::new(program, variant);
    agent.model.script([making("x"), making("y")].concat());
    agent.ok(&["new", "Add a cart", "--name", "cart", "--agent", "variant", "--model", "mock-big"]);
    agent.wait_until_made("cart", "x");
    agent.ok(&["stop", "cart"]);
    agent.ok(&["send", "cart", "Also add y"]);
    agent.wait_until_made("cart", "y");
    let models: Vec<_> = agent.model.requests().iter().map(|it| it["model"].clone()).collect();
    assert_eq!(models, ["mock-big"; 4]);
}

fn an_attached_image_and_text_reach_the_model(program: Program) {
    use base64::Engine;
    let agent = RealAgent::new(program, "");
    let image = base64::engine::general_purpose::STANDARD.decode(PNG).unwrap();
    std::fs::write(agent.root.join("Shot, at 9 #1.png"), image).unwrap();
    write(&agent.root.join("error.log"), "No route to the till\n");
    agent.model.script(making("x"));
    let files = ["--attach", "../Shot, at 9 #1.png", "--attach", "../error.log"];
    agent.ok(&[&["new", "Fix this", "--name", "cart"], &files[..]].concat());
    agent.wait_until_made("cart", "x");
    let first = agent.model.requests()[0].to_string();
    assert_contains(&first, PNG);
    assert_contains(&first, "No route to the till");
}

fn a_question_is_answered_and_asked_on(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.model.script([say("It rounds.\n\nTwice."), say("In tax.js")]);
    agent.ok(&["new", "--ask", "Why is it off?", "--name", "why"]);
    agent.wait_for("why", "/summary", "It rounds.\n\nTwice.");
    agent.wait("why", "answered");
    agent.ok(&["send", "why", "And where?"]);
    agent.wait_for("why", "/summary", "In tax.js");
    agent.wait("why", "answered");
}

fn a_new_agent_hears_the_conversation_of_the_last(program: Program) {
    let agent = RealAgent::new(program, "[agents.next]\nextends = 'tested'");
    let stuck = [program.asking_to_run("cp README.md wrong-turn")];
    agent.begin("cart", [&making("x")[..], &stuck, &making("y")].concat());
    agent.wait_until_made("cart", "x");
    agent.ok(&["send", "cart", "Mind the taxes"]);
    agent.wait_until_needed("cart", "permission");
    agent.ok(&["handoff", "cart", "--agent", "next"]);
    agent.wait_until_made("cart", "y");
    let first_of_next = agent.model.requests()[3].to_string();
    for part in ["Add cart", "You take over", "Made x", "Mind the taxes", "wrong-turn"] {
        assert_contains(&first_of_next, part);
    }
    assert!(!agent.worktree("cart").join("wrong-turn").exists());
    crate::support::eventually("both agents' tokens are counted", || {
        agent.show("cart")["usage"]["input_tokens"].as_u64() >= Some(4 * INPUT_TOKENS)
    });
}

#[test]
#[ignore = "needs the agent's program in $SPINNEY_TEST_AGENTS"]
fn claude_attaches_a_file_that_the_user_mentions() {
    let agent = RealAgent::new(Program::Claude, "");
    write(&agent.root.join("home/first"), "Dear diary");
    write(&agent.root.join("home/second"), "Dear journal");
    agent.model.script([making("x"), making("y")].concat());
    agent.ok(&["new", "See @~/first", "--name", "cart"]);
    agent.wait_until_made("cart", "x");
    assert_contains(&agent.model.conversation(), "Dear diary");
    agent.ok(&["send", "cart", "See @~/second too"]);
    agent.wait_until_made("cart", "y");
    assert_contains(&agent.model.conversation(), "Dear journal");
}
