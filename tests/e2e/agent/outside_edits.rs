//! What a session changes outside its worktree, and what it inherits from an agent around spinney.

use std::fs;

use serde_json::{Value, json};

use crate::locks::User;
use crate::support::sessions::{ONE_SHOT, RESIDENT, held_until};
use crate::support::terminal::Terminal;
use crate::support::{Repo, SPINNEY, assert_contains, eventually, stdout_of, write};

const NOTES: &str = "CLAUDE.local.md";
const GATE: &str = "[[gates]]\nname = 'test'\nrun = 'true'";

fn with_harness(agent: &str) -> Repo {
    let repo = Repo::with_agent(agent, "", GATE);
    repo.write(".gitignore", "CLAUDE.local.md\n.claude/\n");
    repo.commit("Ignore the harness");
    repo.write(NOTES, "mine\n");
    repo.write(".claude/skills/old/SKILL.md", "old\n");
    repo
}

/// Starts a session whose agent runs `script`, and then stays in its turn until it is released.
fn start_held(repo: &Repo, name: &str, script: &str) {
    repo.start(
        name,
        &format!("touch {name}; {script}; touch $TEST_ROOT/{name}.ran; {}", held_until(name)),
    );
    eventually("the script has run", || repo.root.join(format!("{name}.ran")).exists());
}

/// What the command says beside its result.
fn notes_of(repo: &Repo, args: &[&str]) -> String {
    let output = repo.spinney(args).output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{notes}");
    notes
}

/// The content of the copy that `text` names at the end of a line.
fn copy_named_in(text: &str) -> String {
    let (_, rest) = text.split_once("content is in ").unwrap_or_else(|| panic!("{text}"));
    fs::read_to_string(rest.lines().next().unwrap()).unwrap()
}

#[test]
fn tracked_files_that_change_in_the_checkout_during_a_turn_are_named() {
    let repo = Repo::with_agent(RESIDENT, "", GATE);
    for file in ["edited", "deleted", "earlier", "later"] {
        repo.write(file, "old");
    }
    repo.commit("Add files");
    repo.write("earlier", "the developer's");
    repo.start("cart", "touch a; cd $SPINNEY_MAIN; echo x > edited; rm deleted; touch new; cd -");
    let notes = repo.wait("cart", "ready")["notes"].clone();
    assert_contains(&notes.to_string(), "your checkout during its turn: deleted, edited. If");

    repo.write("later", "between turns");
    repo.ok(&["send", "cart", "do: touch b"]);
    eventually("the turn has run", || repo.worktree("cart").join("b").exists());
    assert_eq!(repo.wait("cart", "ready")["notes"], notes);
}

#[test]
fn a_landing_during_a_turn_is_not_named() {
    let repo = Repo::with_agent(ONE_SHOT, "", GATE);
    start_held(&repo, "cart", "true");
    repo.start("title", "echo '# store' > README.md");
    repo.wait("title", "ready");
    repo.ok(&["approve", "title"]);
    assert_eq!(repo.read("README.md"), "# store\n");
    repo.release("cart");
    assert_eq!(repo.wait("cart", "ready")["notes"], json!(["Nothing to clone"]));
}

#[test]
fn a_turn_that_outlasts_the_daemon_or_is_discarded_still_names_them() {
    let repo = with_harness(ONE_SHOT);
    start_held(&repo, "cart", "echo x > $SPINNEY_MAIN/README.md");
    repo.kill_daemon();
    repo.write(NOTES, "while nobody watched\n");
    assert_contains(&notes_of(&repo, &["discard", "cart"]), "during its turn: README.md.");
    assert_eq!(repo.read(NOTES), "while nobody watched\n");
}

#[test]
fn an_edit_through_a_link_is_flagged_taken_back_and_restored() {
    let repo = with_harness(ONE_SHOT);
    repo.start("cart", "touch a; echo gone > CLAUDE.local.md; echo new > .claude/skills/new.md");
    let session = repo.wait("cart", "ready");
    assert_eq!(repo.read(NOTES), "gone\n");
    let shown = format!("{}{}", session["flags"], session["caveats"]);
    assert_contains(&shown, ".claude/skills/new.md");
    assert_contains(&shown, "edited (+1 -1)");
    assert_eq!(copy_named_in(&repo.ok(&["show", "cart"])), "mine\n");
    if !cfg!(target_os = "linux") {
        // Nothing else tells whose edit it was.
        return;
    }
    assert_eq!(session["flags"][1]["path"], NOTES, "{shown}");

    let notes = notes_of(&repo, &["discard", "cart"]);
    assert_contains(&notes, "Took back its edits of .claude/skills/new.md, CLAUDE.local.md");
    assert_eq!(repo.read(NOTES), "mine\n");
    assert!(!repo.main.join(".claude/skills/new.md").exists());
    assert_eq!(repo.read(".claude/skills/old/SKILL.md"), "old\n");

    repo.ok(&["restore", "cart"]);
    assert_eq!([repo.read(NOTES), repo.read(".claude/skills/new.md")], ["gone\n", "new\n"]);
    assert_eq!(repo.show("cart")["flags"], session["flags"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_deleted_skill_comes_back_and_restore_spares_a_later_edit() {
    let repo = with_harness(ONE_SHOT);
    repo.start("cart", "touch a; rm .claude/skills/old/SKILL.md");
    repo.wait("cart", "ready");
    repo.ok(&["discard", "cart"]);
    assert_eq!(repo.read(".claude/skills/old/SKILL.md"), "old\n");
    repo.write(".claude/skills/old/SKILL.md", "better\n");
    assert_contains(&repo.ok(&["restore", "cart"]), "SKILL.md has changed since");
    assert_eq!(repo.read(".claude/skills/old/SKILL.md"), "better\n");
}

#[test]
fn a_file_that_has_changed_again_stays_and_its_earlier_content_is_named() {
    let repo = with_harness(ONE_SHOT);
    repo.start("cart", "touch a; echo gone > CLAUDE.local.md");
    repo.wait("cart", "ready");
    repo.write(NOTES, "gone\nand mine\n");
    assert_eq!(copy_named_in(&notes_of(&repo, &["discard", "cart"])), "mine\n");
    assert_eq!(repo.read(NOTES), "gone\nand mine\n");
}

#[test]
fn the_developers_edit_during_a_turn_is_never_taken_back() {
    let repo = with_harness(ONE_SHOT);
    // One agent reads the file afterwards, and the other never does.
    let reads_later = format!("{}; sleep 0.05; cat {NOTES}", held_until("edited"));
    start_held(&repo, "blind", "true");
    repo.start("reader", &format!("touch a $TEST_ROOT/began; {reads_later}"));
    eventually("the turn has begun", || repo.root.join("began").exists());
    repo.write(NOTES, "mine, and better\n");
    repo.release("edited");
    repo.release("blind");
    for name in ["reader", "blind"] {
        assert_eq!(repo.wait(name, "ready")["flags"], json!([]));
        repo.ok(&["discard", name]);
        assert_eq!(repo.read(NOTES), "mine, and better\n");
    }
}

/// Its time of access is the evidence of who wrote through it.
#[test]
#[cfg(target_os = "linux")]
fn a_snapshot_follows_no_link_of_the_harness() {
    use std::os::unix::fs::{MetadataExt, lchown};

    let repo = with_harness(ONE_SHOT);
    start_held(&repo, "cart", "true");
    repo.ok(&["diff", "cart"]);
    for link in [NOTES, ".claude/skills"].map(|it| repo.worktree("cart").join(it)) {
        let before = link.symlink_metadata().unwrap();
        // The watcher then names the link.
        lchown(&link, Some(before.uid()), None).unwrap();
        repo.ok(&["diff", "cart"]);
        assert_eq!([before.atime(), link.symlink_metadata().unwrap().atime()], [1, 1], "{link:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn of_turns_at_the_same_time_each_takes_back_only_its_own_edit() {
    let repo = with_harness(ONE_SHOT);
    start_held(&repo, "idle", "true");
    start_held(&repo, "first", "echo first >> CLAUDE.local.md");
    // Of writes within a quarter of a second, spinney cannot tell the authors apart.
    start_held(&repo, "second", "sleep 0.3; echo second >> CLAUDE.local.md");
    for (name, left) in
        [("idle", "mine\nfirst\nsecond\n"), ("second", "mine\nfirst\n"), ("first", "mine\n")]
    {
        repo.ok(&["discard", name]);
        assert_eq!(repo.read(NOTES), left, "after {name}");
    }
}

#[test]
fn an_edit_stays_once_its_session_has_landed() {
    let repo = with_harness(ONE_SHOT);
    for (name, options) in [("kept", &["--keep"][..]), ("cart", &[])] {
        repo.start(name, &format!("touch {name}; echo {name} > {NOTES}"));
        repo.wait(name, "ready");
        repo.ok(&[&["approve", name], options].concat());
        if !options.is_empty() {
            repo.ok(&["discard", name]);
        }
        assert_eq!(repo.read(NOTES), format!("{name}\n"));
    }
}

/// The reason for which the hook refuses this call of a tool.
fn refusal(repo: &Repo, tool: &str, input: Value) -> Option<String> {
    let (worktree, file) = (repo.worktree("cart"), repo.root.join("payload"));
    let payload = json!({"hook_event_name": "PreToolUse", "session_id": "1", "cwd": worktree,
        "tool_name": tool, "tool_input": input});
    write(&file, &payload.to_string());
    let mut hook = repo.spinney(&["hook"]);
    hook.env("SPINNEY_MAIN", &repo.main).env("SPINNEY_WORKTREE", worktree);
    let answer = stdout_of(hook.stdin(fs::File::open(file).unwrap()));
    let answer: Value = serde_json::from_str(&answer).ok()?;
    Some(answer["hookSpecificOutput"]["permissionDecisionReason"].as_str().unwrap().into())
}

#[test]
fn the_hook_refuses_each_way_to_name_a_file_of_the_checkout() {
    let repo = with_harness(ONE_SHOT);
    repo.start("cart", "touch a");
    repo.wait("cart", "ready");
    let (main, worktree) = (repo.main.display(), repo.worktree("cart"));
    std::os::unix::fs::symlink(&repo.main, repo.root.join("alias")).unwrap();
    let writing = |path: &str| refusal(&repo, "Write", json!({"file_path": path}));
    let instead = format!("Edit {}/src/new.rs instead", worktree.display());
    for path in [format!("{main}/src/new.rs"), "../../alias/gone/../src/new.rs".into()] {
        assert_contains(&writing(&path).unwrap(), &instead);
        let notebook = refusal(&repo, "NotebookEdit", json!({"notebook_path": path}));
        assert_contains(&notebook.unwrap(), &instead);
        let patch =
            format!("*** Begin Patch\n*** Update File: a\n*** Move to: {path}\n*** End Patch");
        assert_contains(
            &refusal(&repo, "apply_patch", json!({"command": patch})).unwrap(),
            &instead,
        );
    }
    assert_contains(&writing(&format!("{main}/.git/config")).unwrap(), "Nothing was edited");
    let elsewhere = [format!("{main}.txt"), format!("{main}/{NOTES}")];
    for path in ["src/new.rs", NOTES, ".claude/skills/new/SKILL.md", &elsewhere[0], &elsewhere[1]] {
        assert_eq!(writing(path), None, "{path}");
    }
    assert_eq!(refusal(&repo, "Read", json!({"file_path": format!("{main}/README.md")})), None);
}

#[test]
fn a_parent_agents_variables_reach_no_agent_reviewer_or_draft() {
    let tables = r#"review = ["sh", "-c", 'env > "$TEST_ROOT/new"; mv "$TEST_ROOT/new" "$TEST_ROOT/reader.env"']
[[gates]]
name = "review"
reviewer = "once""#;
    let repo = Repo::with_agent(ONE_SHOT, "", tables);
    let parents = [
        ("CLAUDECODE", "1"),
        ("CLAUDE_CODE_CHILD_SESSION", "1"),
        ("CODEX_THREAD_ID", "7"),
        ("GEMINI_CLI", "1"),
        ("GEMINI_CLI_IN_SHELL", "1"),
        ("OPENCODE_PID", "7"),
        ("GIT_EDITOR", "true"),
        ("GIT_CONFIG_KEY_1", "core.hooksPath"),
    ];
    let users = [
        ("CLAUDE_CODE_USE_BEDROCK", "1"),
        ("CODEX_HOME", "/mine"),
        ("PAGER", "less"),
        ("GIT_CONFIG_KEY_0", "color.ui"),
    ];
    let git = [("GIT_CONFIG_COUNT", "2"), ("GIT_CONFIG_VALUE_0", "no"), ("GIT_CONFIG_VALUE_1", "")];
    let run =
        |args: &[&str]| repo.spinney(args).envs(parents).envs(users).envs(git).output().unwrap();
    let check = |file: &str| {
        eventually(&format!("{file} is written"), || repo.root.join(file).exists());
        let env = repo.root_file(file);
        let has =
            |(name, value): &(&str, &str)| env.lines().any(|it| it == format!("{name}={value}"));
        assert_eq!(parents.iter().find(|it| has(it)), None, "{file}");
        assert_eq!(users.iter().find(|it| !has(it)), None, "{file}");
        fs::remove_file(repo.root.join(file)).unwrap();
    };
    run(&["issues", "new", "--yes", "a basket"]);
    check("reader.env");
    run(&["new", "--name", "cart", "--prompt", "do: env > a; cp a $TEST_ROOT/agent.env"]);
    repo.wait("cart", "needs-you");
    check("agent.env");
    check("reader.env");
}

#[test]
fn a_wait_for_a_lock_shows_life_to_gemini_cli_even_through_a_pipe() {
    let repo = Repo::with_agent(ONE_SHOT, "", "[resources.db]");
    let _holder = User::join(&repo, "other", "db", &held_until("go"));
    let mut waiter = repo.command("sh");
    waiter
        .args(["-c", "\"$0\" lock db -- echo ran 2>&1 | tail -n 1", SPINNEY])
        .env("GEMINI_CLI", "1");
    let mut terminal = Terminal::spawn(&waiter, 80, 24);
    terminal.wait_for("spinney: still waiting for db (1");
    repo.release("go");
    terminal.wait_for("ran");
    assert_eq!(terminal.wait_exit(), 0);
}
