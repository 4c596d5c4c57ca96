//! An agent's commands take their locks, from inside its sandbox.

use serde_json::json;

use crate::locks::shims::program as write_program;
use crate::locks::{User, status};
use crate::support::model::{say, shell};
use crate::support::real_agents::{Program, RealAgent};
use crate::support::sessions::held_until;
use crate::support::{assert_contains, eventually, write};

super::with_each_agent!(
    a_command_waits_for_its_lock,
    a_hidden_command_is_refused_with_a_line_that_works
);

/// Leaves the file `$1` only if it is locked, and may report but not write other state.
const SUITE: &str = r#"test -n "$SPINNEY_SLOT_DB" && ! touch "$SPINNEY_HOME/open" &&
touch "$SPINNEY_INBOX" && echo "$BASH_DEFAULT_TIMEOUT_MS" > "$1""#;

fn sandboxed(program: Program) -> RealAgent {
    let agent = RealAgent::new(program, "[resources.db]\ncommands = ['suite']");
    if program == Program::Claude {
        let settings = json!({
            "sandbox": {"enabled": true, "autoAllowBashIfSandboxed": true},
            "permissions": {"allow": ["Bash(spinney *)", "Bash(suite *)"]},
        });
        write(&agent.settings_file(), &settings.to_string());
    }
    for file in ["home/.bashrc", "home/.profile"] {
        write(&agent.root.join(file), "export PATH=$TEST_ROOT/bin:$PATH\n");
    }
    write_program(&agent.root.join("bin/suite"), SUITE);
    write_program(&agent.main.join("tools/suite"), SUITE);
    agent.commit("Add a suite");
    agent
}

fn a_command_waits_for_its_lock(program: Program) {
    let agent = sandboxed(program);
    let _holder = User::join(&agent, "other", "db", &held_until("go"));
    agent.begin("cart", [shell("suite x"), say("Made x")]);
    eventually("the agent's command waits", || !status(&agent, "db").waiting.is_empty());
    assert_eq!(status(&agent, "db").waiting[0].session.as_deref(), Some("cart"));
    assert!(!agent.worktree("cart").join("x").exists());
    agent.release("go");
    agent.wait_until_made("cart", "x");
    let timeout = std::fs::read_to_string(agent.worktree("cart").join("x")).unwrap();
    assert_eq!(timeout == "600000\n", program == Program::Claude);
}

fn a_hidden_command_is_refused_with_a_line_that_works(program: Program) {
    let agent = sandboxed(program);
    let line = "spinney lock db -- ./tools/suite";
    let refused = shell("touch early; ./tools/suite x");
    agent.begin("cart", [refused, shell(&format!("{line} y")), say("Made y")]);
    agent.wait_until_made("cart", "y");
    assert_contains(&agent.model.conversation(), &format!("touch early; {line} x"));
    assert!(!agent.worktree("cart").join("early").exists());
}
