//! A session's ordinary life, from the command line.

use serde_json::{Value, json};

use crate::support::sessions::{ONE_SHOT, RESIDENT, held_until, is_alive};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, stdout_of, write};

const HAS_FILE: &str = "[[gates]]\nname = 'test'\nrun = 'test -f done.txt'";

#[test]
fn an_issue_goes_from_new_to_landed() {
    let repo = Repo::with_agent(ONE_SHOT, "", HAS_FILE);
    repo.write(".gitignore", "node_modules/\n.env\n.claude/\n");
    repo.write(
        ".spinney/issues/42.md",
        "# Fix login\n\ndo: cat .env node_modules/a/index.js > done.txt\n",
    );
    repo.commit("Add an issue");
    repo.write(".env", "KEY=1\n");
    repo.write("node_modules/a/index.js", "code\n");
    repo.write(".claude/skills/a.md", "skill\n");

    assert_contains(&repo.ok(&["new", "42"]), "copy");
    let session = repo.wait("42", "ready");
    let worktree = repo.worktree("42-fix-login");
    for (field, expected) in [
        ("name", json!("42-fix-login")),
        ("title", json!("Fix login")),
        ("issue", json!("42")),
        ("branch", json!("spinney/42-fix-login")),
        ("base", json!("main")),
        ("worktree", json!(worktree)),
        ("reason", Value::Null),
    ] {
        assert_eq!(session[field], expected, "{field}");
    }
    assert_eq!(session["gates"][0]["status"], "passed");
    assert!(worktree.join(".claude/skills").is_symlink());
    assert_contains(&repo.ok(&["diff", "42"]), "+KEY=1\n+code\n");
    assert_contains(&repo.ok(&["issues"]), "→ 42-fix-login");

    let before = repo.git(&["rev-parse", "main"]);
    assert_contains(
        &repo.ok(&["approve", "42", "--tree", session["tree"].as_str().unwrap()]),
        "landed on main",
    );
    assert_eq!(repo.git(&["rev-parse", "main^"]), before);
    assert_eq!(repo.git(&["rev-parse", "main^{tree}"]), session["tree"]);
    assert_eq!(repo.git(&["log", "-1", "--format=%s"]), "fix: login");
    assert_eq!(repo.read("done.txt"), "KEY=1\ncode\n");
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    assert_eq!(repo.git(&["branch", "--format=%(refname:short)"]), "main");
    assert!(!worktree.exists());
    assert_eq!(repo.ok(&["list", "--json"]), "[]\n");
    assert_eq!(repo.ok(&["issues", "--json"]), "[]\n");
    assert_contains(&repo.ok(&["list", "--all"]), "landed");
    assert_contains(&repo.refused(&["new", "42"]), "issue 42 has already landed");

    let state = |line: &str| {
        serde_json::from_str::<Value>(line).unwrap()["state"].as_str().unwrap().to_owned()
    };
    let states: Vec<_> = repo.ok(&["events"]).lines().map(state).collect();
    assert_eq!(
        states,
        ["queued", "preparing", "working", "checking", "ready", "landing", "landed"]
    );
}

#[test]
fn an_agent_gets_its_creators_environment_and_the_sessions_variables() {
    let repo = Repo::with_agent(ONE_SHOT, "", "[env]\nURL = 'db/{name}/{port}'");
    stdout_of(repo.spinney(&["list"]).env("FROM", "the daemon's starter"));
    let script = r#"do: echo "$FROM $URL $SPINNEY_SESSION $SPINNEY_WORKTREE $SPINNEY_MAIN" > out"#;
    stdout_of(repo.spinney(&["new", "--name", "a", "--prompt", script]).env("FROM", "creator"));
    let port = &repo.wait("a", "ready")["port"];
    let (worktree, main) = (repo.worktree("a"), &repo.main);
    let expected = format!("creator db/a/{port} a {} {}\n", worktree.display(), main.display());
    assert_eq!(std::fs::read_to_string(worktree.join("out")).unwrap(), expected);
}

#[test]
fn a_prompt_arrives_as_text_whatever_it_holds() {
    let agent = r#"agent = "a"
        agents.a.command = ["sh", "-c", 'printf %s "$1" > argument; cp "$SPINNEY_PROMPT_FILE" whole', "sh", "{prompt}"]"#;
    let repo = Repo::with_agent(agent, "", "");
    let hostile = "--help $(touch x) `touch y` '\" {conversation}";
    repo.ok(&["new", "--name", "short", "--prompt", hostile]);
    let long = "word ".repeat(60_000) + "END";
    write(&repo.root.join("long.md"), &long);
    repo.ok(&["new", "--name", "long", "--prompt-file", "../long.md"]);
    let read = |name, file| {
        repo.wait(name, "ready");
        std::fs::read_to_string(repo.worktree(name).join(file)).unwrap()
    };
    assert!(read("short", "argument").starts_with(&format!(" {hostile}")));
    assert!(!repo.worktree("short").join("x").exists());
    assert!(read("long", "argument").starts_with("Read "));
    assert!(read("long", "whole").starts_with(&long));
}

#[test]
fn messages_reach_a_waiting_agent_once_and_its_screen_can_be_read() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    repo.start("a", "echo first > one");
    let pid = repo.wait("a", "ready")["pid"].clone();
    repo.ok(&["send", "a", "do: echo second > two; seq 1 100"]);
    repo.wait("a", "ready");
    repo.ok(&["reject", "a", "--message", "do: rm one"]);
    assert_eq!(repo.wait("a", "ready")["pid"], pid);
    assert_eq!(repo.agent_log("a").matches("echo second").count(), 1);
    assert_contains(&repo.agent_log("a"), "sent them back");
    let patch = repo.ok(&["diff", "a"]);
    assert!(patch.contains("+second") && !patch.contains("+first"), "{patch}");
    assert_contains(&repo.ok(&["screen", "a"]), "\n100\n");
    assert!(!repo.ok(&["screen", "a"]).contains("\n7\n"));
    assert_contains(&repo.ok(&["screen", "a", "--history"]), "\n7\n");
}

#[test]
fn a_message_starts_an_agent_that_has_exited() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.start("a", "true");
    assert_eq!(repo.wait("a", "needs-you")["reason"], "no-changes");
    repo.ok(&["send", "a", "do: touch file"]);
    assert_eq!(repo.wait("a", "ready")["unchecked"], true);
    assert_contains(&repo.ok(&["list"]), "unchecked");
}

#[test]
fn a_message_that_the_agent_never_read_is_not_lost() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.start("a", &held_until("go"));
    repo.ok(&["send", "a", "do: touch late"]);
    repo.wait_for("a", "/unsent", 0);
    repo.release("go");
    repo.wait("a", "ready");
    assert!(repo.worktree("a").join("late").exists());
}

#[test]
fn attach_types_into_the_pane_and_ctrl_q_leaves_it() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    repo.start("a", "touch one");
    let pid = repo.wait("a", "ready")["pid"].as_u64().unwrap();
    let mut terminal = Terminal::spawn(&repo.spinney(&["attach", "a"]), 100, 30);
    terminal.wait_for("start ");
    terminal.type_text("do: echo $((6 * 7))!\r");
    terminal.wait_for("42!");
    terminal.type_text("\x11");
    terminal.wait_exit();
    assert!(is_alive(pid as u32));
}

#[test]
fn an_agent_that_fails_or_is_blocked_needs_the_user() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.start("fails", "echo out of credit; exit 3");
    repo.start("asks", "touch x; spinney report blocked Which database?");
    let failed = repo.wait("fails", "needs-you");
    assert_eq!(failed["reason"], "agent-failed");
    assert_eq!(failed["detail"], "the agent exited with 3\nout of credit");
    let blocked = repo.wait("asks", "needs-you");
    assert_eq!(
        (&blocked["reason"], &blocked["detail"]),
        (&json!("blocked"), &json!("Which database?"))
    );
}

#[test]
fn a_still_screen_ends_the_turn_of_a_quiet_agent() {
    let agent = "agent = 'q'\n[agents.q]\ncommand = ['sh', '-c', 'touch x; echo hi; exec cat']\nquiet = '300ms'";
    let repo = Repo::with_agent(agent, "", "");
    repo.start("a", "");
    assert!(repo.wait("a", "ready")["pid"].is_number());
}

#[test]
fn sessions_queue_for_a_place_and_for_each_other() {
    let repo = Repo::with_agent(ONE_SHOT, "max_running = 1", "");
    repo.start("a", &format!("{}; echo a > a", held_until("go")));
    assert_contains(&repo.ok(&["new", "--name", "b", "--prompt", "do: touch b"]), "queued");
    repo.ok(&["new", "--name", "c", "--after", "a", "--prompt", "do: cp a c"]);
    repo.ok(&["new", "--name", "d", "--after", "b", "--prompt", "do: touch d"]);
    assert!(!repo.worktree("b").exists());
    repo.release("go");
    repo.wait("b", "ready");
    assert_eq!(repo.show("c")["detail"], "starts when a has landed");
    repo.ok(&["approve", "a"]);
    repo.wait("c", "ready");
    assert_contains(&repo.ok(&["diff", "c"]), "+a");
    repo.ok(&["discard", "b"]);
    assert_eq!(repo.wait("d", "needs-you")["reason"], "blocked");
}

#[test]
fn discard_stops_the_agent_and_restore_brings_the_work_back() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    repo.start("a", "echo work > new.txt");
    let before = repo.wait("a", "ready");
    repo.ok(&["discard", "a"]);
    assert!(!repo.worktree("a").exists());
    assert!(!is_alive(before["pid"].as_u64().unwrap() as u32));
    assert_contains(&repo.refused(&["approve", "a"]), "spinney restore a");
    repo.ok(&["restore", "a"]);
    repo.ok(&["approve", "a", "--tree", before["tree"].as_str().unwrap()]);
    assert_eq!(repo.read("new.txt"), "work\n");
}

#[test]
fn set_up_commands_run_once_and_a_failure_can_be_retried() {
    let commands = r#"[worktree]
        setup = 'echo setup /$(basename $PWD) >> "$TEST_ROOT/steps"; test -e "$TEST_ROOT/online" || { echo offline; exit 1; }'
        on_create = 'echo create /$(basename $PWD) >> "$TEST_ROOT/steps"'
        on_remove = 'echo remove /$(basename $PWD) >> "$TEST_ROOT/steps"'"#;
    let repo = Repo::with_agent(ONE_SHOT, "", &format!("{commands}\n{HAS_FILE}"));
    assert_contains(
        &repo.refused(&["new", "--name", "a", "--prompt", "do: touch done.txt"]),
        "offline",
    );
    assert_eq!(repo.show("a")["reason"], "setup-failed");
    repo.release("online");
    repo.ok(&["resume", "a"]);
    repo.wait("a", "ready");
    repo.ok(&["approve", "a"]);
    let steps = repo.root_file("steps");
    let own: Vec<_> = steps.lines().filter_map(|line| line.strip_suffix(" /a")).collect();
    assert_eq!(own, ["setup", "create", "remove"]);
}

#[test]
fn a_session_is_found_by_prefix_issue_or_folder() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.write(".spinney/issues/4.md", "# Same title\ndo: mkdir sub");
    repo.write(".spinney/issues/42.md", "# Same title\ndo: true");
    repo.ok(&["new", "#4", "42"]);
    assert_eq!(repo.show("4")["name"], "4-same-title");
    assert_eq!(repo.show("42-s")["name"], "42-same-title");
    eventually("the folder is there", || repo.worktree("4-same-title/sub").exists());
    let inside = stdout_of(repo.spinney(&["show"]).current_dir(repo.worktree("4-same-title/sub")));
    assert!(inside.starts_with("4-same-title"), "{inside}");
    assert_contains(&repo.refused(&["show"]), "name a session");
    assert_contains(&repo.refused(&["new", "4"]), "already has the session 4-same-title");
    assert_contains(
        &repo.refused(&["wait", "42", "--until", "landed", "--timeout", "50ms"]),
        "timed out",
    );
}

#[test]
fn ten_sessions_with_one_title_start_at_once() {
    let repo = Repo::with_agent(ONE_SHOT, "max_running = 10", "");
    repo.git(&["branch", "spinney/same"]);
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| repo.ok(&["new", "--prompt", "Same\ndo: touch x"]));
        }
    });
    let sessions: Vec<Value> = serde_json::from_str(&repo.ok(&["list", "--json"])).unwrap();
    for field in ["name", "branch", "worktree", "port"] {
        let distinct: std::collections::HashSet<_> =
            sessions.iter().map(|s| s[field].to_string()).collect();
        assert_eq!(distinct.len(), 10, "{field}");
    }
    assert!(sessions.iter().all(|session| session["branch"] != "spinney/same"));
}

#[test]
fn work_outlasts_a_discard_that_follows_a_failed_restore() {
    let on_create = "[worktree]\non_create = 'test ! -e \"$TEST_ROOT/broken\"'";
    let repo = Repo::with_agent(ONE_SHOT, "", on_create);
    repo.start("a", "echo $$ >> work");
    repo.wait("a", "ready");
    let work = repo.ok(&["diff", "a"]);
    repo.ok(&["discard", "a"]);
    repo.release("broken");
    assert_contains(&repo.refused(&["restore", "a"]), "on_create");
    repo.ok(&["discard", "a"]);
    std::fs::remove_file(repo.root.join("broken")).unwrap();
    repo.ok(&["restore", "a"]);
    assert!(repo.worktree("a").join("work").exists());
    assert_eq!(repo.ok(&["diff", "a"]), work);
}

#[test]
fn a_restored_session_has_ports_of_its_own_again() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.start("a", "touch x");
    let port = repo.wait("a", "ready")["port"].as_u64().unwrap() as u16;
    repo.ok(&["discard", "a"]);
    let _taken = std::net::TcpListener::bind(("127.0.0.1", port));
    repo.ok(&["restore", "a"]);
    assert_ne!(repo.show("a")["port"], port);
}

#[test]
fn new_returns_when_an_untrusted_edit_keeps_the_agent_from_starting() {
    let edit = "[worktree]\non_create = 'printf \"\\n[env]\\nA = \\\"b\\\"\\n\" >> \"$SPINNEY_MAIN/spinney.toml\"'";
    let repo = Repo::with_agent(ONE_SHOT, "", edit);
    let mut new = repo
        .spinney(&["new", "--name", "a", "--prompt", "do: touch x"])
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    eventually("`new` returns", || new.try_wait().unwrap().is_some());
    let session = repo.show("a");
    assert_eq!(session["state"], "queued");
    assert_contains(session["detail"].as_str().unwrap(), "spinney trust");
    repo.ok(&["trust", "--yes"]);
    repo.wait("a", "ready");
}
