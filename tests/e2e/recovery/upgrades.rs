//! The binary is replaced while agents run.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::support::sessions::{RESIDENT, listener_of};
use crate::support::terminal::Terminal;
use crate::support::{Repo, SPINNEY, eventually, stdout_of};

const SETTINGS: &str = r#"
[resources.db]
commands = ["printenv"]
[[gates]]
name = "test"
run = "true"
locks = ["db"]
"#;
/// Through a shim, a hook, and the `report` that ends each turn.
const TURN: &str = r#"printenv SPINNEY_SLOT > slot && echo '{"hook_event_name":"PostToolUse","session_id":"c"}' | "$SPINNEY_BIN" hook && echo hooked > hook"#;

/// Installs into a folder for the version, with a link from the `PATH`.
fn install(repo: &Repo, version: &str) -> PathBuf {
    let (file, link) = (repo.root.join(version).join("spinney"), repo.root.join("bin/spinney"));
    fs::create_dir(file.parent().unwrap()).unwrap();
    // Not `fs::copy`: a child that another test forks would hold the file open for writing.
    stdout_of(repo.command("cp").arg(SPINNEY).arg(&file));
    let _ = fs::remove_file(&link);
    symlink(&file, link).unwrap();
    file
}

fn start_installed(repo: &Repo, installed: &Path) {
    let new = ["new", "--name", "old", "--prompt", "do: echo one > first"];
    stdout_of(repo.command(installed.to_str().unwrap()).args(new));
    repo.wait("old", "ready");
}

fn everything_outlasts(upgrade: impl FnOnce(&Repo, &Path)) {
    let repo = Repo::with_agent(RESIDENT, "", SETTINGS);
    let installed = install(&repo, "1.0");
    start_installed(&repo, &installed);
    let running = || (listener_of(&repo.project().daemon_socket()), repo.show("old")["pid"].take());
    let before = running();

    upgrade(&repo, &installed);
    repo.ok(&["send", "old", &format!("do: {TURN}")]);
    repo.start("new", TURN);
    for name in ["old", "new"] {
        let read = |file| fs::read_to_string(repo.worktree(name).join(file)).unwrap_or_default();
        eventually("the hook has run", || read("hook") == "hooked\n");
        assert_eq!(repo.wait(name, "ready")["gates"][0]["status"], "passed");
        assert_eq!(read("slot"), "0\n");
    }
    assert_eq!(running(), before);

    repo.kill_daemon();
    assert_eq!(repo.show("old")["pid"], before.1);
    repo.ok(&["approve", "old"]);
    assert_eq!(repo.read("hook"), "hooked\n");
}

#[test]
fn a_version_that_shares_no_protocol_is_renamed_over_the_binary() {
    everything_outlasts(|repo, installed| {
        let other = repo.root.join("other");
        stdout_of(repo.command("cp").arg(which::which("false").unwrap()).arg(&other));
        fs::rename(other, installed).unwrap();
    });
}

#[test]
fn the_old_versions_folder_is_deleted() {
    everything_outlasts(|repo, installed| {
        install(repo, "1.1");
        fs::remove_dir_all(installed.parent().unwrap()).unwrap();
    });
}

#[test]
fn an_open_ui_whose_file_is_gone_still_replaces_a_killed_daemon() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    let installed = install(&repo, "1.0");
    start_installed(&repo, &installed);
    let ui = Terminal::spawn(&repo.command(installed.to_str().unwrap()), 100, 30);
    ui.wait_for("old");
    fs::remove_file(installed).unwrap();
    repo.kill_daemon();
    let socket = repo.project().daemon_socket();
    eventually("the UI has started a daemon", || listener_of(&socket).is_some());
    repo.start("new", "echo two > second");
    repo.wait("new", "ready");
}
