//! Dialogs that are answered from the inbox, through the agent's own hook.

use serde_json::{Value, json};

use super::{making, with_each_agent};
use crate::support::model::{Step, say};
use crate::support::real_agents::{Program, RealAgent};
use crate::support::terminal::Terminal;
use crate::support::{assert_contains, eventually};

with_each_agent!(
    a_command_is_allowed_once_and_another_denied_with_a_reason,
    an_item_that_was_answered_in_the_pane_cannot_allow_the_next,
    a_dialog_outlasts_the_daemon,
    an_edit_is_shown_whole,
);

fn copying(program: Program, to: &str) -> Step {
    program.asking_to_run(&format!("cp README.md {to}"))
}

fn a_command_is_allowed_once_and_another_denied_with_a_reason(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.begin("cart", [copying(program, "x"), copying(program, "y"), say("Made x")]);
    let first = agent.item_with("$ cp README.md x");
    assert_eq!(
        (&first["kind"], &first["choices"]),
        (&json!("permission"), &json!(["allow", "deny"]))
    );
    assert_eq!(agent.show("cart")["reason"], "permission");
    agent.answer(&first, "allow");

    let second = agent.item_with("$ cp README.md y");
    assert_contains(&agent.refused_answer(&first, "allow"), "was answered or has changed");
    agent.answer(&second, "deny One copy is enough");
    agent.wait_until_made("cart", "x");
    assert!(!agent.worktree("cart").join("y").exists());
    assert_contains(&agent.model.conversation(), "One copy is enough");
}

fn an_item_that_was_answered_in_the_pane_cannot_allow_the_next(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.begin("cart", [copying(program, "x"), copying(program, "y"), say("Made x")]);
    let first = agent.item_with("$ cp README.md x");
    let mut pane = agent.attach("cart");
    pane.wait_for("1. Yes");
    pane.type_text("1");
    pane.wait_for("cp README.md y");
    pane.type_text("\x11");
    pane.wait_exit();

    eventually("the next dialog is listed", || {
        agent.inbox().iter().any(|it| it["id"] != first["id"])
    });
    agent.refused_answer(&first, "allow");
    assert_eq!(agent.show("cart")["reason"], "permission");
    assert!(!agent.worktree("cart").join("y").exists());
    if program == Program::Claude {
        agent.answer(&agent.item_with("$ cp README.md y"), "allow");
        eventually("the second copy is made", || agent.worktree("cart").join("y").exists());
    }
}

#[test]
#[ignore = "needs the agent's program in $SPINNEY_TEST_AGENTS"]
fn what_codex_has_its_own_reviewer_decide_does_not_wait_for_the_user() {
    let variant =
        "[agents.auto]\nextends = 'tested'\nargs = ['-c', 'approvals_reviewer=\"auto_review\"']";
    let agent = RealAgent::new(Program::Codex, variant);
    agent.model.script([copying(Program::Codex, "x"), Step::Hang]);
    agent.ok(&["new", "--name", "cart", "--agent", "auto", "--prompt", "Add cart"]);
    agent.wait_for_requests(2);
    assert_eq!(agent.inbox(), [] as [Value; 0]);
}

fn a_dialog_outlasts_the_daemon(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.begin("cart", [copying(program, "x"), say("Made x")]);
    let before = agent.item_with("$ cp README.md x");
    agent.kill_daemon();
    assert_eq!(agent.item_with("$ cp README.md x")["id"], before["id"]);
    agent.answer(&before, "allow");
    agent.wait_until_made("cart", "x");
}

/// Codex asks only for an edit outside its sandbox.
fn an_edit_is_shown_whole(program: Program) {
    let agent = RealAgent::new(program, "");
    let file = agent.root.join("notes.txt");
    let edit = match program {
        Program::Claude => {
            Step::Call("Write".into(), json!({"file_path": file, "content": "one\ntwo\n"}))
        }
        Program::Codex => Step::Shell(format!(
            "apply_patch <<'END'\n*** Begin Patch\n*** Add File: {}\n+one\n+two\n*** End Patch\nEND",
            file.display()
        )),
    };
    agent.begin("cart", [edit].into_iter().chain(making("x")));
    let item = agent.item_with("notes.txt");
    assert_contains(&item["text"].as_str().unwrap().replace("+ ", "+"), "+one\n+two");
    agent.answer(&item, "yes");
    agent.wait_until_made("cart", "x");
    assert_eq!(agent.root_file("notes.txt"), "one\ntwo\n");
}

fn question(text: &str, labels: [&str; 3], takes_several: bool) -> Value {
    let options =
        labels.map(|label| json!({"label": label, "description": format!("Use {label}")}));
    json!({"question": text, "header": "Cart", "options": options, "multiSelect": takes_several})
}

#[test]
#[ignore = "needs the agent's program in $SPINNEY_TEST_AGENTS"]
fn claudes_questions_are_answered_by_choice_by_list_and_by_a_message() {
    let agent = RealAgent::new(Program::Claude, "");
    let questions = [
        question("Which tax?", ["VAT", "Sales tax", "None"], false),
        question("Which formats?", ["CSV", "PDF", "XML"], true),
        question("Which colour?", ["Red", "Green", "Blue"], false),
    ];
    let ask = Step::Call("AskUserQuestion".into(), json!({"questions": questions}));
    agent.begin("cart", [ask].into_iter().chain(making("x")));
    let tax = agent.item_with("Which tax?\n\n1. VAT\n   Use VAT\n2. Sales tax");
    assert_eq!(
        (&tax["kind"], &tax["choices"]),
        (&json!("question"), &json!(["VAT", "Sales tax", "None"]))
    );
    agent.answer(&tax, "2");
    agent.answer(&agent.item_with("Which formats?"), "1,3");
    agent.item_with("Which colour?");
    agent.ok(&["send", "cart", "A dark teal"]);
    agent.wait_until_made("cart", "x");
    for answer in
        [r#"tax?\"=\"Sales tax"#, r#"formats?\"=\"CSV, XML"#, r#"colour?\"=\"A dark teal"#]
    {
        assert_contains(&agent.model.conversation(), answer);
    }
}

#[test]
#[ignore = "needs the agent's program in $SPINNEY_TEST_AGENTS"]
fn claudes_own_plan_is_accepted() {
    let agent = RealAgent::new(Program::Claude, "");
    agent.begin("cart", [Step::Call("EnterPlanMode".into(), json!({})), say("Thinking")]);
    agent.wait_until_needed("cart", "no-changes");
    let heard = agent.model.conversation();
    let file = regex::Regex::new(r"/[\w/.-]+/plans/[\w-]+\.md").unwrap().find(&heard).unwrap();
    let write = json!({"file_path": file.as_str(), "content": "1. Look\n2. Write"});
    let steps = [Step::Call("Write".into(), write), Step::Call("ExitPlanMode".into(), json!({}))];
    agent.model.script(steps.into_iter().chain(making("x")));
    agent.ok(&["send", "cart", "Go on"]);
    let plan = agent.item_with("1. Look\n2. Write");
    assert_eq!(plan["kind"], "plan");
    agent.answer(&plan, "accept");
    agent.wait_until_made("cart", "x");
    assert_contains(&agent.model.conversation(), "approved your plan");
}

#[test]
#[ignore = "needs the agent's program in $SPINNEY_TEST_AGENTS"]
fn ten_blocked_agents_are_answered_in_eleven_keys() {
    let agent = RealAgent::new(Program::Claude, "");
    let names: Vec<_> = (0..10).map(|number| format!("s{number}")).collect();
    for name in &names {
        agent.begin(name, [copying(Program::Claude, name)]);
        agent.item_with(&format!("$ cp README.md {name}"));
    }
    let ui = Terminal::spawn(&agent.spinney(&[]), 80, 24);
    ui.wait_for("10 need you");
    ui.type_text("y");
    for name in &names {
        ui.wait_for(&format!("{name} · permission · Add {name}"));
        ui.read_and_press("y");
    }
    for name in &names {
        eventually("the command has run", || agent.worktree(name).join(name).exists());
    }
}
