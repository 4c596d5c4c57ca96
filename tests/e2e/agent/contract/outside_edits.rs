//! Edits outside the worktree, and the settings and variables that an agent brings along.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::model::{Step, say, shell};
use crate::support::real_agents::{Program, RealAgent};
use crate::support::{assert_contains, write};

super::with_each_agent!(
    an_edit_in_the_checkout_is_refused_and_one_through_a_link_is_its_own,
    no_variable_of_its_run_reaches_a_session
);

/// Nothing but spinney stands between this agent and the main checkout.
fn unrestricted(program: Program) -> RealAgent {
    let agent = RealAgent::new(program, "");
    let everything = format!("Edit(/{}/**)", agent.root.display());
    let settings = match program {
        Program::Claude => {
            json!({"permissions": {"allow": ["Bash", "Read", everything]}}).to_string()
        }
        // A model that it does not know gets no editing tool.
        Program::Codex => fs::read_to_string(agent.settings_file()).unwrap().replace(
            "model = \"mock\"",
            "model = 'gpt-5.5'\nnotice.model_migrations.'gpt-5.5' = 'gpt-6-sol'\n\
             sandbox_mode = 'danger-full-access'\napproval_policy = 'never'",
        ),
    };
    write(&agent.settings_file(), &settings);
    agent
}

fn patch(file: &Path, old: &str) -> String {
    format!("*** Begin Patch\n*** Update File: {}\n@@\n-{old}\n+new\n*** End Patch", file.display())
}

/// Replaces the line `old` with the line `new`, by the agent's own tool.
fn editing(program: Program, file: &Path, old: &str) -> Vec<Step> {
    match program {
        Program::Claude => vec![
            Step::Call("Read".into(), json!({"file_path": file})),
            Step::Call(
                "Edit".into(),
                json!({"file_path": file, "old_string": old, "new_string": "new"}),
            ),
        ],
        Program::Codex => vec![Step::Patch(patch(file, old))],
    }
}

fn an_edit_in_the_checkout_is_refused_and_one_through_a_link_is_its_own(program: Program) {
    let agent = unrestricted(program);
    agent.write(".gitignore", "CLAUDE.local.md\n");
    agent.commit("Ignore the notes");
    agent.write("CLAUDE.local.md", "mine\n");
    let (readme, worktree) = (agent.main.join("README.md"), agent.worktree("cart"));
    let other_way = match program {
        Program::Claude => Step::Call("Write".into(), json!({"file_path": readme, "content": "x"})),
        Program::Codex => shell(&format!("apply_patch <<'EOF'\n{}\nEOF", patch(&readme, "# shop"))),
    };
    // Claude Code refuses to write through a link, and tells the model to edit its target.
    let notes_folder = if matches!(program, Program::Claude) { &agent.main } else { &worktree };
    let steps = [
        editing(program, &readme, "# shop"),
        vec![other_way],
        editing(program, &notes_folder.join("CLAUDE.local.md"), "mine"),
        super::making("x").into(),
    ];
    agent.begin("cart", steps.concat());
    let session = agent.wait_until_made("cart", "x");
    let conversation = agent.model.conversation();
    let instead = format!("Edit {}/README.md instead", worktree.display());
    assert_eq!(conversation.matches(&instead).count(), 2, "{conversation}");
    assert_eq!(
        [agent.read("README.md"), agent.read("CLAUDE.local.md")],
        ["# shop\n", "new\n"],
        "{conversation}"
    );
    assert_eq!(session["flags"][0]["path"], "CLAUDE.local.md", "{session}");
    agent.ok(&["discard", "cart"]);
    assert_eq!(agent.read("CLAUDE.local.md"), "mine\n");
}

fn no_variable_of_its_run_reaches_a_session(program: Program) {
    let agent = unrestricted(program);
    let dumping = "[agents.dump]\ncommand = ['sh', '-c', 'env > env']";
    agent.configure(&format!("{}\n{dumping}", agent.read("spinney.toml")));
    agent.begin("cart", [shell("env > x"), say("Made x")]);
    agent.wait_until_made("cart", "x");
    let outer = fs::read_to_string(agent.worktree("cart").join("x")).unwrap();
    // The profile sets the others, as a user might.
    let set = ["CLAUDE_CODE_DISABLE_", "CLAUDE_CODE_MAX_RETRIES"];
    let is_the_runs = |line: &&str| {
        (line.starts_with("CLAUDE") || line.starts_with("CODEX"))
            && !set.iter().any(|name| line.starts_with(name))
    };
    let variables: Vec<_> =
        outer.lines().filter(is_the_runs).filter_map(|it| it.split_once('=')).collect();
    assert!(variables.len() > 1, "{outer}");
    let mut new = agent.spinney(&["new", "--name", "inner", "--agent", "dump", "--prompt", "x"]);
    assert!(new.envs(variables).output().unwrap().status.success());
    agent.wait("inner", "ready");
    let inner = fs::read_to_string(agent.worktree("inner").join("env")).unwrap();
    assert_eq!(inner.lines().filter(is_the_runs).collect::<Vec<_>>(), [""; 0]);
}

/// A session under the user's `policy`, whose command uses what that policy would take away.
fn codex_under(policy: &str) {
    let agent = RealAgent::new(Program::Codex, "[env]\nMY_SECRET = 'hidden'");
    let (cache, remote) = (agent.root.join("cache"), agent.root.join("remote.git"));
    fs::create_dir(&cache).unwrap();
    agent.git(&["init", "-q", "--bare", remote.to_str().unwrap()]);
    agent.git(&["remote", "add", "origin", remote.to_str().unwrap()]);
    let roots = format!("writable_roots = ['{}']\nexclude_slash_tmp", cache.display());
    let settings =
        fs::read_to_string(agent.settings_file()).unwrap().replace("exclude_slash_tmp", &roots);
    write(&agent.settings_file(), &format!("{settings}[shell_environment_policy]\n{policy}"));
    let script = format!(
        "touch {}/used; {{ git remote get-url --push origin; echo \"[$SPINNEY_SESSION|$MY_SECRET]\"; }} > x; \
         spinney report blocked 'Which cart?'",
        cache.display()
    );
    agent.begin("cart", [shell(&script), say("Asked")]);
    assert_eq!(agent.wait_until_needed("cart", "blocked"), "Which cart?");
    let seen = fs::read_to_string(agent.worktree("cart").join("x")).unwrap();
    assert_contains(&seen, "agents cannot push");
    assert_contains(&seen, "[cart|]");
    assert!(cache.join("used").exists());
}

#[test]
#[ignore = "needs the agent's program in $SPINNEY_TEST_AGENTS"]
fn codex_keeps_the_users_roots_and_gets_the_session_past_each_environment_policy() {
    codex_under("ignore_default_excludes = false");
    codex_under("inherit = 'none'\nset.PATH = '/usr/local/bin:/usr/bin:/bin'");
    codex_under("include_only = ['HOME', 'PATH']");
    codex_under("filters = { HOME = 'include', path = 'include' }");
}
