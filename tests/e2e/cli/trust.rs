//! What `trust` shows.

use crate::support::{Repo, assert_contains};

const CONFIG: &str = r#"
max_running = 2
env.NODE_OPTIONS = "--require ./x.js"
worktree = { setup = "npm ci", spare = false }
issues.command = ["./issues", "--open"]
landing.on_land = "echo \"a\"\nOther settings"
agents.mine = { command = ["my-agent"], quiet = "5s" }
resources.db = {}
"#;
const LINT: &str = "[[gates]]\nname = 'lint'\nrun = 'npm run lint'\n";
const TEST: &str = "[[gates]]\nname = 'test'\nrun = 'npm test'\nlocks = ['db']\n";

fn shown(repo: &Repo, parts: &[&str]) -> String {
    repo.write("spinney.toml", &parts.concat());
    repo.ok(&["trust", "--yes"])
}

#[test]
fn commands_come_first_and_afterwards_only_what_changed() {
    let repo = Repo::new();
    let expected = r#"
Commands that run as you, and their variables
+ agents.mine.command: ["my-agent"]
+ env.NODE_OPTIONS: --require ./x.js
+ gates.test.run: npm test
+ issues.command: ["./issues", "--open"]
+ landing.on_land: echo "a"
+   | Other settings
+ worktree.setup: npm ci

Other settings
+ agents.mine.quiet: 5s
+ gates.test.locks: ["db"]
+ max_running: 2
+ resources.db: {}
+ worktree.spare: false
Trusted.
"#;
    assert_contains(&shown(&repo, &[CONFIG, TEST]), expected);

    let test = TEST.replace("npm test", "true");
    let expected = "variables\n+ gates.lint.run: npm run lint\n- gates.test.run: npm test\n\
                    + gates.test.run: true\nTrusted.";
    assert_contains(&shown(&repo, &[CONFIG, LINT, &test]), expected);

    let expected = "No command is new or changed\n\nOther settings\n\
                    - gates: in the order lint, test\n+ gates: in the order test, lint\nTrusted.";
    assert_contains(&shown(&repo, &[CONFIG, &test, LINT]), expected);
}
