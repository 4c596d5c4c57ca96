//! The state of a session follows what its agent does.

use std::fs;

use super::{choose, making};
use crate::support::model::{INPUT_TOKENS, OUTPUT_TOKENS, Step, say, shell};
use crate::support::real_agents::{Program, RealAgent};
use crate::support::sessions::kill;
use crate::support::{assert_contains, eventually};

super::with_each_agent!(
    a_turn_ends_ready_with_its_tokens_and_no_setting_changed,
    a_start_up_dialog_needs_the_user,
    a_permission_is_asked_for_and_granted_with_one_key,
    esc_hands_the_turn_to_the_user,
    an_api_error_fails_the_turn,
    a_rate_limit_is_waited_out,
    a_crash_fails_the_turn_and_resume_goes_on,
    the_agent_can_report_a_question,
    plans_drafts_and_lessons_need_no_permission,
);

fn a_turn_ends_ready_with_its_tokens_and_no_setting_changed(program: Program) {
    let agent = RealAgent::new(program, "");
    // Codex notes in `[tui]` which tips it has shown.
    let settings = || {
        let text = fs::read_to_string(agent.settings_file()).unwrap();
        text.split_inclusive("\n\n")
            .filter(|part| !part.starts_with("[tui"))
            .collect::<String>()
            .trim()
            .to_owned()
    };
    let before = settings();
    agent.begin("cart", making("x"));
    agent.wait_until_made("cart", "x");
    assert_contains(&agent.model.conversation(), "Add cart");
    agent.wait_for("cart", "/usage/input_tokens", 2 * INPUT_TOKENS);
    agent.wait_for("cart", "/usage/output_tokens", 2 * OUTPUT_TOKENS);

    assert_eq!(settings(), before);
    let changes = |dir| agent.git_in(dir, &["status", "--porcelain", "--ignored"]);
    let worktree = agent.worktree("cart");
    assert_eq!([changes(&agent.main), changes(&worktree)], ["", "?? x"]);
}

fn a_start_up_dialog_needs_the_user(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.write_settings(&agent.root.join("elsewhere"));
    agent.begin("cart", making("x"));
    agent.wait("cart", "needs-you");
    let pane = agent.attach("cart");
    pane.wait_for("Trust this ");
    assert!(agent.model.requests().is_empty());
    choose(&pane, if program == Program::Claude { "Yes, I trust" } else { "Trust and continue" });
    agent.wait_until_made("cart", "x");
}

fn a_permission_is_asked_for_and_granted_with_one_key(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.begin("cart", [program.asking_to_run("cp README.md x"), Step::Hang]);
    agent.wait_until_needed("cart", "permission");
    eventually("the command is named", || {
        agent.show("cart")["detail"].to_string().contains("cp README.md x")
    });
    let pane = agent.attach("cart");
    pane.wait_for("1. Yes");
    assert!(!agent.worktree("cart").join("x").exists());
    pane.type_text("1");
    agent.wait("cart", "working");
    agent.wait_for_requests(2);
    assert!(agent.worktree("cart").join("x").exists());
}

fn esc_hands_the_turn_to_the_user(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.begin("cart", [Step::Hang]);
    agent.wait_for_requests(1);
    let pane = agent.attach("cart");
    pane.wait_for("esc to interrupt");
    assert_eq!(agent.show("cart")["state"], "working");
    pane.type_text("\x1b");
    assert_contains(&agent.wait_until_needed("cart", "question"), "interrupted");

    agent.model.script(making("x"));
    agent.ok(&["send", "cart", "Carry on"]);
    agent.wait_until_made("cart", "x");
    // Claude Code puts the interrupted prompt back in its input, where the message must not join it.
    assert_contains(&agent.model.conversation(), "\"Carry on");
}

fn an_api_error_fails_the_turn(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.begin("cart", [Step::Fail(401)]);
    let detail = agent.wait_until_needed("cart", "agent-failed");
    // Codex tells only its screen what the error was.
    assert_contains(&detail, if program == Program::Claude { "401" } else { "error" });
    agent.model.script(making("x"));
    agent.ok(&["resume", "cart"]);
    agent.wait_until_made("cart", "x");
}

fn a_rate_limit_is_waited_out(program: Program) {
    let agent = RealAgent::new(program, "retry_after = '100ms'");
    agent.begin("cart", [Step::Fail(429), Step::Fail(429)].into_iter().chain(making("x")));
    agent.wait_until_made("cart", "x");
}

fn a_crash_fails_the_turn_and_resume_goes_on(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.begin("cart", [shell("touch half"), Step::Hang]);
    agent.wait_for_requests(2);
    kill(agent.show("cart")["pid"].as_u64().unwrap() as u32);
    assert_contains(&agent.wait_until_needed("cart", "agent-failed"), "exited");
    agent.model.script(making("x"));
    agent.ok(&["resume", "cart"]);
    agent.wait_until_made("cart", "x");
    assert_contains(&agent.model.conversation(), "Add cart");
}

/// Codex runs the command in its sandbox.
fn the_agent_can_report_a_question(program: Program) {
    let agent = RealAgent::new(program, "");
    let steps =
        [shell("touch ../outside"), shell("spinney report blocked 'Which tax?'"), say("Asked")];
    agent.begin("cart", steps.into_iter().skip(usize::from(program == Program::Claude)));
    agent.wait_for("cart", "/summary", "Asked");
    assert_eq!(agent.wait_until_needed("cart", "blocked"), "Which tax?");
    assert!(!agent.worktree("outside").exists(), "the sandbox is open");
}

#[test]
#[ignore = "needs the agent's program in $SPINNEY_TEST_AGENTS"]
fn codex_asks_only_once_to_trust_the_hooks() {
    let agent = RealAgent::new(Program::Codex, "");
    let start = |name| {
        agent.model.script(making("x"));
        agent.ok(&["new", "--agent", "codex", "--name", name, "--prompt", "Add it"]);
    };
    start("first");
    agent.wait("first", "needs-you");
    let pane = agent.attach("first");
    pane.wait_for("Hooks need review");
    choose(&pane, "Trust all");
    agent.wait_until_made("first", "x");
    start("second");
    agent.wait_until_made("second", "x");
}

#[test]
#[ignore = "needs the agent's program in $SPINNEY_TEST_AGENTS"]
fn codex_starts_for_a_user_whose_sandbox_is_read_only() {
    let agent = RealAgent::new(Program::Codex, "");
    let settings = fs::read_to_string(agent.settings_file()).unwrap();
    fs::write(agent.settings_file(), format!("sandbox_mode = 'read-only'\n{settings}")).unwrap();
    agent.begin("cart", making("x"));
    agent.wait_until_needed("cart", "no-changes");
}

fn plans_drafts_and_lessons_need_no_permission(program: Program) {
    let agent = RealAgent::new(program, "");
    if program == Program::Claude {
        fs::write(agent.settings_file(), "{}").unwrap();
    }
    let commands = [
        "spinney draft --commit -m \"Add a cart\n\nIt holds items.\"",
        "spinney note \"Carts expire\"",
        "spinney report plan \"1. Look\n2. Write\"",
    ];
    agent.model.script(commands.map(shell).into_iter().chain([say("Planned")]));
    agent.ok(&["new", "--plan", "--name", "cart", "--prompt", "Add cart"]);
    let session = agent.wait("cart", "needs-you");
    assert_eq!(session["plan"]["text"], "1. Look\n2. Write", "{session}");
    assert_eq!(session["texts"]["commit-message"], "Add a cart\n\nIt holds items.");
    assert_eq!(session["texts"]["engineer-lessons"], "- Carts expire");
}

#[test]
#[ignore = "needs the agent's program in $SPINNEY_TEST_AGENTS"]
fn claude_gets_both_the_hooks_and_the_settings_in_the_users_args() {
    let variant = "[agents.mine]\nextends = 'tested'\nargs = ['--settings', 'mine.json']";
    let agent = RealAgent::new(Program::Claude, variant);
    agent.write("mine.json", r#"{"env": {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "4321"}}"#);
    agent.model.script([shell("git push")].into_iter().chain(making("x")));
    agent.ok(&["new", "--name", "cart", "--agent", "mine", "--prompt", "Add cart"]);
    agent.wait_until_made("cart", "x");
    assert_eq!(agent.model.requests()[0]["max_tokens"], 4321);
    assert_contains(&agent.model.conversation(), "Nothing was run: agents cannot push");
}
