//! What is left of the conversations and their cost when a session has landed.

use serde_json::json;

use super::making;
use crate::support::assert_contains;
use crate::support::model::{INPUT_TOKENS, OUTPUT_TOKENS, Step, say, shell};
use crate::support::real_agents::{Program, RealAgent};

super::with_each_agent!(
    the_conversation_and_the_cost_outlast_the_landing,
    a_cleared_conversation_is_kept_and_counted
);

/// What Claude Code has noted of its cost in each of its transcripts.
fn costs_noted(agent: &RealAgent) -> Vec<f64> {
    let folders = agent.root.join("home/.claude/projects").read_dir().unwrap();
    let files = folders.flat_map(|folder| folder.unwrap().path().read_dir().unwrap());
    let last_cost = |text: String| {
        let lines = text.lines().rev().map(|it| serde_json::from_str(it).unwrap());
        lines.into_iter().find_map(|line: serde_json::Value| line["totalCostUSD"].as_f64())
    };
    files
        .filter_map(|file| last_cost(std::fs::read_to_string(file.unwrap().path()).ok()?))
        .collect()
}

fn delete_the_agents_files(agent: &RealAgent) {
    let folder = match agent.program {
        Program::Claude => "home/.claude/projects",
        Program::Codex => "home/.codex/sessions",
    };
    std::fs::remove_dir_all(agent.root.join(folder)).unwrap();
}

fn the_conversation_and_the_cost_outlast_the_landing(program: Program) {
    let agent = RealAgent::new(program, "[[gates]]\nname = 'review'\nreviewer = 'tested'");
    let verdict = json!({"verdict": "pass", "findings": [], "criteria": []});
    let (answer, tool) = match program {
        Program::Claude => (Step::Call("StructuredOutput".into(), verdict), "Bash"),
        Program::Codex => (say(&verdict.to_string()), "exec_command"),
    };
    let files: Vec<_> = (1..=20).map(|number| format!("no/{number}")).collect();
    let failing = format!("touch {}", files.join(" "));
    agent.begin("cart", [&[shell(&failing)][..], &making("x"), &[answer]].concat());
    agent.wait_until_made("cart", "x");
    agent.ok(&["approve", "cart"]);

    let session = agent.show("cart");
    assert_eq!(session["usage_by"]["reviewers"]["input_tokens"], INPUT_TOKENS);
    assert_eq!(session["usage"]["output_tokens"], 4 * OUTPUT_TOKENS);
    if program == Program::Claude {
        let review = session["usage_by"]["reviewers"]["cost_usd"].as_f64().unwrap();
        let total = session["usage"]["cost_usd"].as_f64().unwrap();
        assert!(review > 0.0 && (total - review - costs_noted(&agent)[0]).abs() < 1e-9);
    }

    delete_the_agents_files(&agent);
    let text = agent.ok(&["transcript", "cart"]);
    assert!(text.starts_with("User:\n  Add cart\n") && text.ends_with("\n\n  Made x\n"), "{text}");
    assert_eq!(text.matches("User:").count(), 1);
    for part in [
        &format!("\nAgent:\n  > {tool}: {failing}\n"),
        "code 1\n      touch: cannot touch",
        "[15 more lines]",
        "no/20",
        &format!("\n  > {tool}: touch x\n"),
    ] {
        assert_contains(&text, part);
    }
}

fn a_cleared_conversation_is_kept_and_counted(program: Program) {
    let agent = RealAgent::new(program, "");
    agent.begin("cart", [making("x"), making("y")].concat());
    agent.wait_until_made("cart", "x");
    let pane = agent.attach("cart");
    pane.wait_for("Made x");
    pane.type_text("/clear");
    pane.wait_for("/clear");
    pane.type_text("\r");
    pane.wait_until("the conversation has gone", |screen| !screen.contains("Made x"));
    agent.ok(&["send", "cart", "Start afresh"]);
    agent.wait_until_made("cart", "y");
    agent.ok(&["approve", "cart"]);

    let usage = &agent.show("cart")["usage"];
    assert_eq!(usage["output_tokens"], 4 * OUTPUT_TOKENS);
    if program == Program::Claude {
        let noted = costs_noted(&agent);
        assert_eq!(noted.len(), 2);
        assert!((usage["cost_usd"].as_f64().unwrap() - noted.iter().sum::<f64>()).abs() < 1e-9);
    }
    delete_the_agents_files(&agent);
    let text = agent.ok(&["transcript", "cart"]);
    let (first, second) = text.split_once("# Conversation 2 of 2").expect(&text);
    assert_contains(first, "Made x");
    assert_contains(second, "  Start afresh\n");
    assert_contains(second, "Made y");
    assert_eq!(second.contains("User:\n  /clear\n"), program == Program::Claude, "{second}");
}
