//! After a power cut the exact conversation goes on.

use super::{choose, making};
use crate::support::assert_contains;
use crate::support::model::Step;
use crate::support::real_agents::{Program, RealAgent};

super::with_each_agent!(
    resume_opens_the_conversation_that_was_cut_off,
    resume_before_the_first_prompt_starts_on_the_task,
    resume_after_clear_opens_the_new_conversation,
);

/// Cuts the power, lets the session go on, and returns what the model then knows.
#[track_caller]
fn resume_after_power_cut(agent: &RealAgent, meanwhile: impl FnOnce()) -> String {
    agent.kill_everything(&["cart"]);
    meanwhile();
    assert_eq!(agent.show("cart")["state"], "paused");
    agent.model.script(making("rest"));
    agent.ok(&["resume", "cart"]);
    agent.wait_until_made("cart", "rest");
    agent.model.conversation()
}

fn resume_opens_the_conversation_that_was_cut_off(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.begin("cart", making("x"));
    agent.wait_until_made("cart", "x");
    agent.model.script([Step::Hang]);
    agent.ok(&["send", "cart", "Add the rest"]);
    agent.model.wait_to_hear("Add the rest");
    // The latest conversation in the repository is another one.
    agent.begin("other", making("y"));
    agent.wait_until_made("other", "y");

    let conversation = resume_after_power_cut(&agent, || {});
    assert_contains(&conversation, "Made x");
    assert!(!conversation.contains("Made y"));
}

fn resume_before_the_first_prompt_starts_on_the_task(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.write_settings(&agent.root.join("elsewhere"));
    agent.begin("cart", []);
    agent.wait("cart", "needs-you");
    let conversation = resume_after_power_cut(&agent, || agent.write_settings(&agent.main));
    assert_contains(&conversation, "Add cart");
}

fn resume_after_clear_opens_the_new_conversation(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.begin("cart", [&making("x")[..], &making("y"), &[Step::Hang]].concat());
    agent.wait_until_made("cart", "x");
    let pane = agent.attach("cart");
    pane.wait_for("Made x");
    pane.type_text("/clear");
    pane.wait_for("/clear");
    pane.type_text("\r");
    pane.wait_until("the conversation has gone", |screen| !screen.contains("Made x"));
    agent.ok(&["send", "cart", "Start afresh"]);
    agent.wait_until_made("cart", "y");
    agent.ok(&["send", "cart", "Add the rest"]);
    agent.model.wait_to_hear("Add the rest");

    let conversation = resume_after_power_cut(&agent, || {});
    assert_contains(&conversation, "Made y");
    assert!(!conversation.contains("Made x"));
}

#[test]
#[ignore = "needs the agent's program in $SPINNEY_TEST_AGENTS"]
fn codex_without_its_hooks_gets_the_task_again() {
    let agent = RealAgent::new(Program::Codex, "");
    agent.model.script([Step::Hang]);
    agent.ok(&["new", "--agent", "codex", "--name", "cart", "--prompt", "Add cart"]);
    let decline_hooks = || {
        agent.wait("cart", "needs-you");
        let pane = agent.attach("cart");
        pane.wait_for("Hooks need review");
        choose(&pane, "Continue without trusting");
        pane.wait_until("the dialog closes", |screen| !screen.contains("Hooks need review"));
    };
    decline_hooks();
    agent.wait_for_requests(1);
    agent.wait("cart", "working");
    agent.kill_everything(&["cart"]);

    agent.model.script(making("x"));
    agent.ok(&["resume", "cart"]);
    decline_hooks();
    agent.wait_for_requests(3);
    agent.wait("cart", "ready");
    assert_contains(&agent.model.conversation(), "Add cart");
}

#[test]
#[ignore = "needs the agent's program in $SPINNEY_TEST_AGENTS"]
fn claude_keeps_the_conversation_in_the_pane_after_a_stray_left_key() {
    let agent = RealAgent::new(Program::Claude, "");
    agent.begin("cart", [making("x"), making("y")].concat());
    agent.wait_until_made("cart", "x");
    let pane = agent.attach("cart");
    pane.wait_for("Made x");
    pane.type_text("\x1b[D");
    agent.ok(&["send", "cart", "Add the rest"]);
    agent.wait_until_made("cart", "y");
    assert_contains(&agent.model.conversation(), "Made x");
    assert!(!pane.screen().contains("for agents"), "{}", pane.screen());
}
