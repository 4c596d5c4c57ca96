//! How soon a large review shows, a session lands and a conflict is foreseen. See docs/benchmarks.md.

mod conflicts;
mod landing;
mod reading;
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::time::Duration;

use support::{Choices, Sandbox};

const PARTS: [&str; 4] = ["diff", "small", "large", "conflicts"];

/// The agent adds one file. The benchmark makes the other edits.
const CONFIG: &str = r#"agent = "script"
max_running = 100
[agents.script]
command = ["sh", "-c", 'echo work > "$SPINNEY_SESSION.txt"', "{prompt}"]
[worktree]
spare = false
[[gates]]
name = "test"
run = "true"
"#;

fn main() {
    let choices = Choices::parse(&PARTS);
    for part in choices.among(&PARTS) {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let sandbox = Sandbox::new(&root.join("shop"), &root.join("home"));
        sandbox.configure(CONFIG);
        let rounds = choices.rounds().unwrap_or(if part == "large" { 3 } else { 7 });
        match part {
            "diff" => reading::compare(&sandbox, rounds),
            "small" => landing::compare(&sandbox, 200, 0, rounds),
            "large" => landing::compare(&sandbox, 7_000, 19_500, rounds),
            _ => conflicts::measure(&sandbox, rounds),
        }
    }
}

/// Makes a session whose turn is over, and gives its worktree.
fn start(sandbox: &Sandbox, name: &str) -> Sandbox {
    sandbox.spinney(&["new", "--name", name, "--prompt", "Work"]);
    wait_until_ready(sandbox, name);
    let shown = sandbox.spinney(&["show", name, "--json"]);
    let shown: serde_json::Value = serde_json::from_str(&shown).unwrap();
    inside(sandbox, shown["worktree"].as_str().unwrap().into())
}

fn wait_until_ready(sandbox: &Sandbox, name: &str) {
    sandbox.spinney(&["wait", name, "--until", "ready", "--timeout", "2m"]);
}

/// Dropping it would shut spinney down, so it has a home of its own.
fn inside(sandbox: &Sandbox, worktree: PathBuf) -> Sandbox {
    Sandbox::new(&worktree, &sandbox.home.join("peers"))
}

fn commit_all(sandbox: &Sandbox) {
    sandbox.git(&["add", "-A"]);
    sandbox.git(&["commit", "-q", "-m", "feat: work"]);
}

/// Git reads files again until an index has been written in a later second than they were.
fn let_files_age() {
    std::thread::sleep(Duration::from_millis(1100));
}
