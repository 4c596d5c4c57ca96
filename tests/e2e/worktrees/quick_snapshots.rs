//! Snapshots that read only the paths that the watcher named.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, eventually, write};
use crate::worktrees::planned;

const NO_LOGS: &str = "[[gates]]\nname = 'no-logs'\nforbid = 'log'";

#[test]
fn scans_follow_the_watcher_and_a_turns_end_finds_what_it_missed() {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", NO_LOGS);
    repo.write("src/linked", "one\n");
    repo.commit("Add a file");
    repo.start("a", &held_until("end"));
    repo.wait("a", "working");
    let found = || {
        let session = repo.show("a");
        let gate = session["gates"].as_array().unwrap().iter().find(|it| it["name"] == "no-logs");
        let findings = gate.unwrap()["findings"].as_array().unwrap().iter();
        findings.map(|it| it["path"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    // No watcher of the worktree hears of a write through a link from outside it.
    let (inside, outside) = (repo.worktree("a"), repo.root.join("outside"));
    fs::hard_link(inside.join("src/linked"), &outside).unwrap();
    write(&inside.join("new/first"), "log\n");
    eventually("the new folder is scanned", || found() == ["new/first"]);
    fs::rename(inside.join("new"), inside.join("moved")).unwrap();
    eventually("the renamed folder is scanned", || found() == ["moved/first"]);
    // A rename comes as several events, each of which may cause a full snapshot. These outlast them.
    for findings in [2, 3] {
        write(&inside.join("moved/first"), &"log\n".repeat(findings));
        eventually("the moved file is scanned", || found().len() == findings);
    }

    write(&outside, "log\n");
    write(&inside.join("moved/first"), "mended\n");
    write(&inside.join("second"), "log\n");
    eventually("the edits are scanned", || found().contains(&"second".into()));
    if cfg!(target_os = "linux") {
        eventually("only the named files are read", || found() == ["second"]);
    }
    fs::remove_file(inside.join("second")).unwrap();
    repo.release("end");
    assert_eq!(repo.wait("a", "ready,needs-you")["reason"], "gates-failed");
    assert_eq!(found(), ["src/linked"]);
}

const PATHS: [&str; 12] = [
    "top",
    "src",
    "src/one",
    "src/two.txt",
    "src/deep/three",
    "src/tracked.log",
    "src/ignored.log",
    "out/ignored",
    "new",
    "new/er/file",
    "-odd\t*\n\"é",
    "src/.gitignore",
];

/// Returns the paths that a watcher names for the edit: of new folders, only the topmost.
fn edit(root: &Path, kind: u8, name: &str, other: &str, round: usize) -> Vec<PathBuf> {
    let path = root.join(name);
    let is_new = |above: &&Path| root.join(above).symlink_metadata().is_err();
    let top = Path::new(name).ancestors().filter(is_new).last().unwrap_or(Path::new(name));
    // An edit that the disk refuses, such as a file below a file, is a case too.
    let _ = fs::create_dir_all(path.parent().unwrap());
    let _ = match kind {
        0 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
        1 => fs::rename(root.join(other), &path),
        2 => fs::set_permissions(&path, Permissions::from_mode(0o755)),
        3 => fs::remove_file(&path).and_then(|()| symlink("/missing/target", &path)),
        _ => fs::write(&path, format!("one\r\n{round}\r\n")),
    };
    [top].into_iter().chain((kind == 1).then_some(Path::new(other))).map(Into::into).collect()
}

#[test]
fn quick_and_full_snapshots_agree_over_random_edits() {
    let repo = Repo::new();
    for path in ["top", "src/one", "src/two.txt", "src/deep/three", "src/tracked.log"] {
        repo.write(path, "first\n");
    }
    repo.commit("Add files");
    repo.write(".gitignore", "*.log\nout/\n");
    repo.write(".gitattributes", "*.txt text\n");
    repo.commit("Add rules");
    let worktree = planned(&repo, 1);
    worktree.create(false, None, |_| {}).unwrap();

    let path = || prop::sample::select(&PATHS[..]);
    let rounds = prop::collection::vec(prop::collection::vec((0..7u8, path(), path()), 1..3), 100);
    let rounds = rounds.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let (mut last, mut quick_changes) = (worktree.snapshot().unwrap(), 0);
    for (round, edits) in rounds.into_iter().enumerate() {
        let make = |&(kind, name, other)| edit(&worktree.path, kind, name, other, round);
        let named: BTreeSet<_> = edits.iter().flat_map(make).collect();
        let quick = worktree.quick_snapshot(&last, &named).unwrap();
        let full = worktree.snapshot().unwrap();
        if let Some(quick) = quick {
            assert_eq!(quick, full, "round {round}: {edits:?}");
            quick_changes += usize::from(quick != last);
        }
        last = full;
    }
    assert!(quick_changes >= 20, "only {quick_changes} changes were read quickly");

    let named = BTreeSet::from(["tool".into()]);
    repo.git_in(&worktree.path, &["init", "-q", "tool"]);
    assert_eq!(worktree.quick_snapshot(&last, &named).unwrap(), None, "a repository inside");
    repo.git(&["commit", "-q", "--allow-empty", "-m", "Move on"]);
    repo.git_in(&worktree.path, &["reset", "-q", "--soft", "main"]);
    assert_eq!(worktree.quick_snapshot(&last, &BTreeSet::new()).unwrap(), None, "another base");
}
