//! In a large repository, `approve` and `discard` answer before the worktree has gone.

use std::fs;

use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, assert_contains, write};

/// Its session `a` is ready, and a removal lasts until `removed` is released.
fn large_project() -> Repo {
    let held = format!("test -n \"$SPINNEY_CHECKED_SESSION\" || {}", held_until("removed"));
    let tables = format!(
        "[worktree]\nspare = false\non_remove = '''{held}'''\n[landing]\non_land = 'exit 3'"
    );
    let repo = Repo::with_agent(ONE_SHOT, "", &tables);
    let folder = "long/".repeat(100);
    (0..1100).for_each(|file| repo.write(&format!("{folder}{file}"), ""));
    repo.write("linked", "one\n");
    repo.commit("Add files");
    repo.start("a", "echo work > new");
    repo.wait("a", "ready");
    repo
}

#[test]
fn restore_waits_for_the_removal_which_keeps_an_edit_that_no_watcher_saw() {
    let repo = large_project();
    let (worktree, outside) = (repo.worktree("a"), repo.root.join("outside"));
    fs::hard_link(worktree.join("linked"), &outside).unwrap();
    repo.ok(&["check", "a"]);
    write(&outside, "unheard\n");
    assert_contains(&repo.ok(&["discard", "a"]), "a: discarded");
    assert!(worktree.exists());
    let mut restore = repo.spinney(&["restore", "a"]).spawn().unwrap();
    repo.release("removed");
    assert!(restore.wait().unwrap().success());
    let read = |path| fs::read_to_string(worktree.join(path)).unwrap();
    assert_eq!([read("new"), read("linked")], ["work\n", "unheard\n"]);
}

#[test]
fn approve_reports_the_landing_with_its_notes_and_undo_waits_for_the_removal() {
    let repo = large_project();
    let output = repo.spinney(&["approve", "a"]).output().unwrap();
    assert!(output.status.success());
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_contains(&said, "a: landed on main");
    assert_contains(&said, "`on_land` exited with 3");
    assert_eq!((repo.read("new"), repo.worktree("a").exists()), ("work\n".into(), true));
    let mut undo = repo.spinney(&["undo"]).spawn().unwrap();
    repo.release("removed");
    assert!(undo.wait().unwrap().success());
    assert!(!repo.main.join("new").exists());
}
