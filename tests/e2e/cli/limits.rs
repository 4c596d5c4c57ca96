//! Input past a limit of `docs/limits.md` is refused by name, and never read into memory.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use crate::support::sessions::{ONE_SHOT, RESIDENT};
use crate::support::{Repo, SPINNEY, assert_contains, eventually, stdout_of, write};

/// Far over the cap on memory. The files are sparse, so they take no disk.
const HUGE: u64 = 4 << 30;

/// spinney with 512 MiB of memory. A daemon that it starts has the same cap, as has each git.
fn capped(repo: &Repo, args: &[&str]) -> Command {
    let mut command = repo.command("sh");
    command.args(["-c", r#"ulimit -d 524288; exec "$0" "$@""#, SPINNEY]).args(args);
    // Each thread's stack counts.
    command.env("RAYON_NUM_THREADS", "2");
    command
}

/// A repository whose daemon runs under the cap, and stays for the session `one`.
fn repo_with(tables: &str, first_turn: &str) -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", tables);
    let prompt = format!("do: {first_turn}");
    stdout_of(&mut capped(&repo, &["new", "--name", "one", "--prompt", &prompt]));
    repo.wait("one", "ready,needs-you");
    repo
}

#[track_caller]
fn assert_refused(command: &mut Command, why: &str) {
    let output = command.output().unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stderr), why);
    assert_eq!(output.status.code(), Some(1));
}

fn sparse(path: &Path, size: u64) {
    write(path, "");
    File::options().write(true).open(path).unwrap().set_len(size).unwrap();
}

/// A shell command that does what [`sparse`] does.
fn make_sparse(name: &str, size: u64) -> String {
    format!("dd if=/dev/null of={name} bs=1 seek={size} 2>/dev/null")
}

#[test]
fn prompts_reports_and_hook_input_without_end() {
    let repo = repo_with("", "touch file");
    for (args, why) in [
        (&["new", "--prompt-file", "-"][..], "over the limit of 1 MiB"),
        (&["report", "plan", "--file", "-"], "over the limit of 1 MiB"),
        (&["hook"], "over the limit of 64 MiB"),
    ] {
        assert_refused(capped(&repo, args).stdin(File::open("/dev/zero").unwrap()), why);
    }
}

#[test]
fn configs() {
    let repo = Repo::new();
    sparse(&repo.main.join("spinney.toml"), HUGE);
    assert_refused(&mut capped(&repo, &["trust", "--yes"]), "over the limit of 256 KiB");
    let link = |n: usize| format!("agents.a{n}.extends = 'a{}'\n", n + 1);
    let chain: String = (0..7000).map(link).collect();
    repo.write("spinney.toml", &(chain + "agents.a7000.command = ['true']"));
    assert_refused(&mut capped(&repo, &["trust", "--yes"]), "a chain of over 32 profiles");
}

#[test]
fn issue_files_and_their_folder() {
    let repo = repo_with("", "touch file");
    let issue = |number: usize| repo.main.join(format!(".spinney/issues/{number}.md"));
    let refused = |id: &str, why: &str| assert_refused(&mut capped(&repo, &["new", id]), why);
    sparse(&issue(1), HUGE);
    refused("1", "over the limit of 1 MiB");
    write(&issue(1), &format!("---\n{}\n---\n# Title", "- ".repeat(8000)));
    refused("1", "nested over 32 deep");
    write(&issue(1), &format!("---\n{}\n---\n# Title", "#".repeat(17 << 10)));
    refused("1", "over the limit of 16 KiB");
    for (files, size) in [(1000, 1 << 20), (20_001, 0)] {
        (1..=files).for_each(|number| File::create(issue(number)).unwrap().set_len(size).unwrap());
        refused("1", "over the limit of 20000 issues or 64 MiB");
    }
}

#[test]
fn an_issue_command_that_prints_without_end() {
    let repo = repo_with("[issues]\ncommand = ['yes']", "touch file");
    assert_refused(&mut capped(&repo, &["new", "1"]), "printed over 32 MiB");
}

#[test]
fn a_long_log_and_a_huge_report() {
    let gates = format!(
        "[[gates]]\nname = 'loud'\nrun = 'head -c 9000000 /dev/zero'\n\
         [[gates]]\nname = 'test'\nrun = '{}'\njunit = 'report.xml'",
        make_sparse("report.xml", HUGE)
    );
    let repo = repo_with(&gates, "echo report.xml > .gitignore");
    let shown = repo.show("one");
    assert_eq!(shown["gates"][0]["status"], "passed");
    assert!(fs::metadata(shown["gates"][0]["log"].as_str().unwrap()).unwrap().len() <= 8 << 20);
    assert_contains(&shown.to_string(), "over the limit of 256 MiB");
}

#[test]
fn untracked_files_by_size_and_by_count() {
    let many = "mkdir out; cd out; seq 20001 | xargs touch";
    for turn in [&*make_sparse("out", HUGE), many] {
        let shown = repo_with("", turn).show("one").to_string();
        assert_contains(
            &shown,
            "over the limit of 20000 files or 1 GiB; the largest part is in out",
        );
    }
}

#[test]
fn a_patch_that_is_too_long() {
    let repo = repo_with("", "touch file");
    // Each is too large to be scanned, which would take long.
    for name in ["a", "b"] {
        write(&repo.worktree("one").join(name), &"x".repeat(33_600_000));
    }
    assert_refused(&mut capped(&repo, &["diff", "one"]), "git diff-tree printed more than 63 MiB");
    assert_contains(&stdout_of(&mut capped(&repo, &["diff", "one", "--json"])), "too-large");
}

#[test]
fn compose_files_and_makefiles_that_expand() {
    let repo = Repo::new();
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    repo.write("compose.yaml", &format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>()));
    assert_refused(&mut capped(&repo, &["init"]), "expands to over 32 MiB");
    fs::remove_file(repo.main.join("compose.yaml")).unwrap();
    let shared_recipe = format!("{}test:\n{}", "a ".repeat(50_000), "\tx\n".repeat(50_000));
    let variable = format!("A = {}\ntest:\n\t{}", "x".repeat(100_000), "$(A)".repeat(50_000));
    for makefile in [shared_recipe, variable] {
        repo.write("Makefile", &makefile);
        let output = capped(&repo, &["init", "--print"]).output().unwrap();
        assert_contains(&String::from_utf8_lossy(&output.stderr), "expands to over 64 MiB");
        assert!(output.status.success());
    }
}

#[test]
fn a_running_daemon_turns_its_log_over() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    let new = |name| ["new", "--name", name, "--prompt", "do: true"];
    stdout_of(repo.spinney(&new("one")).env("SPINNEY_LOG", "debug"));
    let log = repo.project().daemon_log();
    File::options().write(true).open(&log).unwrap().set_len(5 << 20).unwrap();
    repo.ok(&new("two"));
    eventually("it is short again", || log.metadata().is_ok_and(|it| it.len() < 1 << 20));
    assert!(log.with_extension("log.old").exists());
}

#[test]
fn only_a_sessions_latest_messages_stay_on_disk() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    repo.start("one", "true");
    for number in 0..110 {
        repo.ok(&["send", "one", &format!("/message {number}.")]);
        eventually("it arrives", || repo.agent_log("one").contains(&format!(" {number}.")));
    }
    let kept = repo.project().session_dir(1).messages().read_dir().unwrap().count();
    assert!((1..=101).contains(&kept), "{kept}");
}
