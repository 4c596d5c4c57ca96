//! Tab completion: what it offers, what it leaves alone, and that real shells take it.

use std::path::Path;

use crate::support::sessions::{ONE_SHOT, listener_of};
use crate::support::terminal::Terminal;
use crate::support::{Repo, SPINNEY, eventually};

fn repo() -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "", "[resources.database]");
    repo.write(".spinney/issues/refunds.md", "# Allow refunds\n");
    repo.start("tax-rates", "echo rate > tax.txt");
    repo.wait("tax-rates", "ready");
    repo
}

/// What is offered for the last word of `line`, in the form that fish reads.
fn offered_in(repo: &Repo, dir: &Path, line: &str) -> Vec<String> {
    let mut command = repo.spinney(&["--", "spinney"]);
    command.args(line.split(' ')).env("SPINNEY_COMPLETE", "fish").current_dir(dir);
    let output = command.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
}

fn offered(repo: &Repo, line: &str) -> Vec<String> {
    offered_in(repo, &repo.main, line)
}

#[test]
fn each_argument_is_offered_what_fits_it_with_or_without_a_daemon() {
    let repo = repo();
    repo.write(".spinney/issues/r$(id).md", "# Not for a command line\n");
    repo.start("vat", "echo rate > vat.txt");
    repo.ok(&["discard", "vat"]);
    assert_eq!(offered(&repo, "show "), ["tax-rates\tAdd tax-rates"]);
    repo.ok(&["shutdown"]);
    assert_eq!(offered(&repo, "approve "), ["tax-rates\tAdd tax-rates"]);
    assert_eq!(offered(&repo, "restore "), ["vat\tAdd vat"]);
    assert_eq!(offered(&repo, "new "), ["refunds\tAllow refunds"]);
    assert_eq!(offered(&repo, "new --after t"), ["tax-rates\tAdd tax-rates"]);
    assert_eq!(offered(&repo, "new --agent o"), ["once", "opencode"]);
    assert_eq!(offered(&repo, "new --base m"), ["main"]);
    assert_eq!(offered_in(&repo, &repo.root, "--repo ~/../shop restore "), ["vat\tAdd vat"]);
    assert_eq!(offered(&repo, "locks end "), ["database"]);
    assert_eq!(offered(&repo, "wait x --until ready,pa"), ["ready,paused"]);
    assert_eq!(offered(&repo, "show --j"), ["--json\tPrint JSON"]);
    assert_eq!(listener_of(&repo.project().daemon_socket()), None);
}

#[test]
fn completing_runs_no_tracker_and_knows_its_last_list() {
    let list = r#"echo >> "$TEST_ROOT/asked"; echo "[{\"id\": \"T-1\", \"title\": \"Tax\"}]""#;
    let issues = format!("[issues]\ncommand = ['sh', '-c', '{list}']");
    let repo = Repo::with_agent(ONE_SHOT, "", &issues);
    assert_eq!(offered(&repo, "new T"), [""; 0]);
    assert_eq!(offered(&repo, "show t"), [""; 0]);
    assert!(!repo.project().daemon_log().exists() && !repo.project().store_file().exists());
    repo.ok(&["issues"]);
    assert_eq!(offered(&repo, "new T"), ["T-1\tTax"]);
    assert_eq!(repo.root_file("asked"), "\n");
}

#[test]
fn completing_is_silent_outside_a_repository() {
    let repo = Repo::new();
    assert_eq!(offered_in(&repo, &repo.root, "show t"), [""; 0]);
    assert_eq!(offered_in(&repo, &repo.root, "appr").len(), 1);
    assert!(!repo.root.join("state").exists());
}

fn completes_in(shell: &str, options: &[&str]) {
    let repo = repo();
    repo.provide(shell);
    // It stands in for spinney once the line is complete, and keeps the words that it was given.
    let spy = format!(
        "#!/bin/sh\n[ -z \"$SPINNEY_COMPLETE\" ] && exec echo \"$*\" >> \"$TEST_ROOT/typed\"\n\
         exec '{SPINNEY}' \"$@\"\n"
    );
    let program = repo.root.join("bin/spinney");
    std::fs::write(&program, spy).unwrap();
    crate::support::stdout_of(repo.command("chmod").arg("+x").arg(program));
    repo.write("start", &(repo.ok(&["completions", shell]) + "echo loaded\n"));

    let mut command = repo.command(repo.root.join("bin").join(shell).to_str().unwrap());
    let terminal = Terminal::spawn(command.args(options).env("TERM", "vt100"), 120, 40);
    terminal.type_text("source ./start\r");
    terminal.wait_for("loaded");
    for (keys, words) in [
        ("spinney appr\tta\t--no-w\t\r", "approve tax-rates --no-wait\n"),
        ("spinney new ref\t--agent onc\t\r", "new refunds --agent once\n"),
    ] {
        terminal.type_text(keys);
        eventually(words, || repo.root_file("typed").ends_with(words));
    }
}

#[test]
#[ignore = "needs bash"]
fn bash_completes() {
    completes_in("bash", &["--norc"]);
}

#[test]
#[ignore = "needs zsh"]
fn zsh_completes() {
    completes_in("zsh", &["-f"]);
}

#[test]
#[ignore = "needs fish"]
fn fish_completes() {
    completes_in("fish", &["--no-config", "--features", "no-query-term"]);
}
