//! Commands that take a lock by themselves: shims, gates and the hook's refusals.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use spinney::lock::shim;

use crate::locks::{User, status};
use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, SPINNEY, assert_contains, eventually, stdout_of, write};

const DB: &str = "[resources.db]\ncommands = ['npm test', 'pytest', 'pest', 'jest']\n";
const TELL: &str = r#"echo "${SPINNEY_SLOT_DB:+locked }$*""#;

pub fn program(path: &Path, script: &str) {
    write(path, &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Has a session `cart`, and programs that tell whether they run under the lock.
fn repo() -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "", DB);
    for name in ["npm", "uv", "python3", "pytest", "make"] {
        program(&repo.root.join("bin").join(name), TELL);
    }
    repo.start("cart", "touch x");
    repo.wait("cart", "ready");
    repo
}

/// A script with a session's `PATH` and no other variable of the session.
fn with_shims(repo: &Repo, script: &str) -> Command {
    let mut command = repo.command("sh");
    command.args(["-c", &format!("PATH=$0:$PATH; {script}")]).arg(shim::dir(&repo.project()));
    command
}

#[test]
fn matching_commands_lock_and_others_pass_even_with_the_daemon_down() {
    let repo = repo();
    let script = "npm t; npm install 'a b'; uv run pytest; python3 -m pytest; uv sync";
    let expected = "locked t\ninstall a b\nlocked run pytest\nlocked -m pytest\nsync\n";
    assert_eq!(repo.ok(&["shell", "cart", "--", "sh", "-c", script]), expected);
    repo.kill_daemon();
    assert_eq!(stdout_of(&mut with_shims(&repo, &format!("cd /; {script}"))), expected);
    assert_eq!(stdout_of(&mut with_shims(&repo, "spinney lock db -- npm test")), "locked test\n");
    assert_eq!(stdout_of(&mut with_shims(&repo, "command -v pdm || echo none")), "none\n");
    assert_eq!(stdout_of(&mut with_shims(&repo, "pest; echo $?")), "127\n");

    program(&repo.root.join("bin/npm"), "cat; exit 7");
    let script = "echo a | npm test; echo $?; echo b | npm ci; echo $?";
    assert_eq!(stdout_of(&mut with_shims(&repo, script)), "a\n7\nb\n7\n");
}

#[test]
fn shims_follow_the_config() {
    let repo = repo();
    let run = || stdout_of(&mut with_shims(&repo, "make check; npm test"));
    repo.configure(&format!("{ONE_SHOT}[resources.db]\ncommands = ['make check']"));
    eventually("the shims have changed", || run() == "locked check\ntest\n");
    for (command, complaint) in [("* test", "name of a program"), ("a && b", "several commands")] {
        repo.write("spinney.toml", &format!("[resources.db]\ncommands = ['{command}']"));
        assert_contains(&repo.refused(&["trust"]), complaint);
    }
}

#[test]
fn a_shim_gets_past_other_shims() {
    let (repo, outer) = (repo(), repo());
    let outer = shim::dir(&outer.project());
    let script = format!("PATH=$0:{}:$PATH; npm test", outer.display());
    assert_eq!(stdout_of(&mut with_shims(&repo, &script)), "locked test\n");

    // As a version manager does: run the first of the name that is not its own.
    for start in ["exec ", ""] {
        let others = r#"$(which -a npm | grep -v /manager/ | head -n 1)"#;
        program(&repo.root.join("manager/npm"), &format!("{start}{others} \"$@\""));
        let script = "PATH=$0:$TEST_ROOT/manager:$PATH; npm test; npm ci";
        assert_eq!(stdout_of(&mut with_shims(&repo, script)), "locked test\nci\n");
    }
    program(&repo.root.join("bin/pest"), "exec pest");
    assert_eq!(stdout_of(&mut with_shims(&repo, "pest; echo $?")), "127\n");
    program(&repo.root.join("bin/npm"), &format!("[ $1 = ci ] && npm test; {TELL}"));
    assert_eq!(stdout_of(&mut with_shims(&repo, "npm ci")), "locked test\nci\n");
}

#[test]
fn a_gate_waits_for_the_lock_whether_or_not_a_shim_sees_its_command() {
    for run in ["./vendor/bin/pest", "./check"] {
        let gate = format!("{DB}[[gates]]\nname = 'test'\nrun = '{run}'");
        let repo = Repo::with_agent(ONE_SHOT, "", &gate);
        for path in [repo.main.join("vendor/bin/pest"), repo.root.join("bin/npm")] {
            program(&path, "test -n \"$SPINNEY_SLOT_DB\"");
        }
        program(&repo.main.join("check"), "npm test");
        repo.commit("Add tests");
        let _holder = User::join(&repo, "other", "db", &held_until("go"));
        repo.start("cart", "touch x");
        repo.wait_for("cart", "/gates/0/status", "waiting");
        assert_eq!(status(&repo, "db").waiting.len(), 1);
        repo.release("go");
        repo.wait_for("cart", "/gates/0/status", "passed");
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces"]
fn a_gate_still_waits_for_its_lock_when_the_system_has_no_watch_left() {
    let limit = crate::support::WATCH_LIMIT;
    let gate = format!("{DB}[[gates]]\nname = 'test'\nrun = 'grep -x 0 {limit} && ./check'");
    let repo = Repo::with_agent(ONE_SHOT, "", &gate);
    program(&repo.root.join("bin/npm"), "true");
    program(&repo.main.join("check"), "npm test");
    repo.commit("Add tests");
    repo.ok(&["shutdown"]);
    let _holder = User::join(&repo, "other", "db", &held_until("go"));
    repo.ok_without_watches(&["new", "--name", "cart", "--prompt", "do: touch x"]);
    repo.wait_for("cart", "/gates/0/status", "waiting");
    repo.release("go");
    repo.wait_for("cart", "/gates/0/status", "passed");
}

#[test]
fn the_hook_refuses_only_what_no_shim_sees_and_gives_the_line_to_run() {
    let repo = repo();
    let answer = |command: &str| {
        let payload = json!({"hook_event_name": "PreToolUse", "session_id": "1",
            "tool_name": "Bash", "tool_input": {"command": command}});
        repo.write("payload", &payload.to_string());
        let mut hook = repo.command(SPINNEY);
        hook.arg("hook").env("SPINNEY_SHIMS", shim::dir(&repo.project()));
        stdout_of(hook.stdin(fs::File::open(repo.main.join("payload")).unwrap()))
    };
    // `@` is where the lock belongs.
    for marked in [
        "@./vendor/bin/pest --filter 'a b'",
        "cd api && CI=1 @.venv/bin/pytest -x 2>&1 | tail",
        ". .venv/bin/activate && @pytest; @python3 -m pytest",
        "export PATH=x:$PATH\n@npm t",
        "@bash -lc 'npm test'",
        "@timeout 60 env A=1 node node_modules/.bin/jest",
        "if true; then out=\"$(@vendor/bin/pest)\"; fi",
        "@spinney lock other -- vendor/bin/pest",
    ] {
        let output: Value = serde_json::from_str(&answer(&marked.replace('@', ""))).expect(marked);
        let (output, line) =
            (&output["hookSpecificOutput"], marked.replace('@', "spinney lock db -- "));
        assert_eq!(output["permissionDecision"], "deny");
        let reason = output["permissionDecisionReason"].as_str().unwrap();
        assert_eq!(reason.split_once('\n').unwrap().1, line);
        assert_eq!(answer(&line), "");
    }
    for command in [
        "npm test && uv run pytest",
        "source .env && pytest",
        "cat vendor/bin/pest > .venv/bin/pytest # ; vendor/bin/pest",
        "git commit -m 'Run it; ./vendor/bin/pest'",
        "git commit -m \"$(cat <<'EOF'\nIt's\n./vendor/bin/pest\nEOF\n)\"",
        "spinney lock db -- sh -c '. .venv/bin/activate && pytest'",
        "command -v .venv/bin/pytest",
        ".venv/bin/python -m pip install pytest",
    ] {
        assert_eq!(answer(command), "", "{command}");
    }
}
