//! Bad input gets one clear message, and leaves nothing half-made.

use crate::support::sessions::ONE_SHOT;
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, write};

#[track_caller]
fn assert_refused_cleanly(repo: &Repo, args: &[&str], message: &str) {
    // Only git is on this PATH, so that no real agent can be found.
    let output = repo.spinney(args).env("PATH", repo.root.join("bin")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_contains(&String::from_utf8_lossy(&output.stderr), message);
    assert_eq!(repo.ok(&["list", "--all", "--json"]), "[]\n");
    assert_eq!(repo.git(&["for-each-ref", "refs/heads/spinney"]), "");
    assert!(!repo.root.join("shop.worktrees").exists());
}

#[test]
fn a_git_that_is_too_old() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    let (git, real) = (repo.root.join("bin/git"), which::which("git").unwrap());
    let answer = r#"[ "$3" != version ] || exec echo 'git version 2.39.5 (Apple Git-154)'"#;
    std::fs::remove_file(&git).unwrap();
    write(&git, &format!("#!/bin/sh\n{answer}\nexec '{}' \"$@\"\n", real.display()));
    std::fs::set_permissions(git, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let refusal = repo.refused(&["new", "--prompt", "Add a"]);
    assert_contains(&refusal, "needs git 2.41 or later");
    assert_contains(&refusal, "`brew install git`");
    assert_eq!(repo.ok(&["list", "--all", "--json"]), "[]\n");
}

#[test]
fn outside_a_repository() {
    let repo = Repo::new();
    for args in [&[][..], &["list"], &["new", "1"]] {
        let output = repo.spinney(args).current_dir(&repo.root).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_contains(&String::from_utf8_lossy(&output.stderr), "is not in a git repository");
    }
    assert!(!repo.root.join("state").exists());
}

#[test]
fn without_commits() {
    assert_refused_cleanly(&Repo::init(&[]), &["new", "--prompt", "x"], "no commits yet");
}

#[test]
fn without_an_agent() {
    let repo = Repo::new();
    assert_refused_cleanly(&repo, &["new", "--prompt", "x"], "no coding agent is installed");
    assert_refused_cleanly(
        &repo,
        &["new", "--prompt", "x", "--agent", "claude"],
        "`claude` was not found",
    );
    assert_refused_cleanly(
        &repo,
        &["new", "--prompt", "x", "--agent", "cluade"],
        "did you mean `claude`?",
    );
}

#[test]
fn with_a_bad_request() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.provide("sh");
    repo.write(".spinney/issues/1.md", "# One");
    std::fs::write(repo.main.join(".spinney/issues/3.md"), b"# Caf\xe9").unwrap();
    let cases: [(&[&str], &str); 8] = [
        (&["new", "1", "2"], "unknown issue `2`"),
        (&["new", "3"], "3.md is not UTF-8"),
        (&["new", "1", "1"], "already has the session"),
        (&["new", "--prompt", " "], "nothing to do"),
        (&["new", "1", "--name", "../up"], "cannot be a session's name"),
        (&["new", "1", "--base", "mian"], "did you mean `main`?"),
        (&["new", "1", "--branch", "main"], "main is checked out"),
        (&["new", "1", "--after", "ghost"], "unknown session `ghost`"),
    ];
    for (args, message) in cases {
        assert_refused_cleanly(&repo, args, message);
    }
    assert_eq!(repo.spinney(&["new"]).output().unwrap().status.code(), Some(2));
}

#[test]
fn with_a_broken_config() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    for (config, message) in [
        ("\nmax_runing = 2", "line 2: unknown key `max_runing`; did you mean `max_running`?"),
        ("[landing]\nstrategy = 'sqash'", "line 2: unknown value `sqash`; did you mean `squash`?"),
        ("[[gates]]\nname = 'a'\nrun = 'x'\ntimeout = 'soon'", "line 4:"),
        (
            "[resources.db]\n[[gates]]\nname = 'a'\nrun = 'x'\nlocks = ['dbs']",
            "line 5: unknown resource `dbs`",
        ),
        (
            "[agents.a]\ncommand = ['bash', '-lc', 'run {prompt}']",
            "line 2: the shell would run the prompt",
        ),
        ("[agents.a]\ncommand = ['sh', '-ce', 'a {prompt}']", "the shell would run the prompt"),
        ("[agents.a]\ncommand = ['sh', '-c', '--', '{prompt}']", "the shell would run the prompt"),
        ("[resources.db]\nenv = { 'A=B' = '1' }", "line 2: `A=B` cannot be the name"),
        ("[[gates]]\nname = 'a'\nrun = 'x'\nmatrix.'' = ['1']", "line 4: `` cannot be the name"),
        ("[worktree]\ntimeout = '0s'", "line 2: the time-out is zero"),
        ("[issues]\nclaim_label = ' '", "line 2: the label is empty"),
        ("base = ", "line 1:"),
    ] {
        repo.write("spinney.toml", config);
        assert_refused_cleanly(&repo, &["new", "--prompt", "x"], message);
        assert_contains(&repo.refused(&["trust", "--yes"]), message);
    }
}

#[test]
fn nothing_starts_before_the_config_is_trusted() {
    let repo = Repo::new();
    repo.write("spinney.toml", ONE_SHOT);
    assert_refused_cleanly(&repo, &["new", "--prompt", "x"], "spinney trust");
    assert_contains(&repo.refused(&["trust"]), "Pass --yes");
    let terminal = Terminal::spawn(&repo.spinney(&["trust"]), 120, 30);
    terminal.wait_for("+ agents.once.command");
    terminal.wait_for("[y/N]");
    terminal.type_text("y\r");
    terminal.wait_for("Trusted.");
    repo.write(
        "spinney.toml",
        &format!("\u{feff}# Only a comment is new.\n{ONE_SHOT}").replace('\n', "\r\n"),
    );
    repo.ok(&["new", "--prompt", "x"]);
}

#[test]
fn issue_files_work_as_people_save_them() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    let issue =
        "\u{feff}\r\n\r\n---\r\nlabels: [bug]\r\n---\r\n# Вход \x1b[2J\r\n\r\ndo: touch x\r\n";
    write(&repo.main.join(".spinney/issues/7.MD"), issue);
    assert_eq!(repo.ok(&["issues"]), "7  Вход ␛[2J  bug\n");
    repo.ok(&["new", "7"]);
    assert!(repo.wait("7", "ready")["name"].as_str().unwrap().starts_with("7-vkhod"));
    assert_contains(&repo.ok(&["diff", "7"]), "a/x b/x\n");
}

#[test]
fn state_from_a_newer_version_is_left_alone() {
    let repo = Repo::new();
    repo.ok(&["shutdown"]);
    let database = rusqlite::Connection::open(repo.project().state.join("state.db")).unwrap();
    database.pragma_update(None, "user_version", 99).unwrap();
    assert_contains(&repo.refused(&["list"]), "a newer spinney wrote it");
}
