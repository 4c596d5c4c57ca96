//! Snapshots that read only the paths that the watcher named.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, assert_contains, eventually, write};
use crate::worktrees::planned;
use spinney::worktree::create::create;
use spinney::worktree::snapshot;
use spinney::worktree::{Worktree, watcher::Watcher};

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

const KINDS_OF_EDIT: u8 = 10;

fn edit(repo: &Repo, root: &Path, kind: u8, (name, other): (&str, &str), round: usize) {
    let path = root.join(name);
    let git = |args: &[&str]| repo.command("git").current_dir(root).args(args).output().map(drop);
    // An edit that the disk refuses, such as a file below a file, is a case too.
    let _ = fs::create_dir_all(path.parent().unwrap());
    let _ = match kind {
        0 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
        1 | 2 => fs::rename(root.join(other), &path),
        3 => fs::set_permissions(&path, Permissions::from_mode(0o755)),
        4 => fs::remove_file(&path).and_then(|()| symlink("/missing/target", &path)),
        5 => git(&["--literal-pathspecs", "add", "--force", "--", name]),
        6 if round.is_multiple_of(2) => git(&["commit", "-qm", "Work"]),
        6 => git(&["reset", "-q"]),
        _ => fs::write(&path, format!("one\r\n{round}\r\n")),
    };
}

#[test]
fn watched_snapshots_equal_full_scans_under_random_edits_renames_and_lost_events() {
    let repo = Repo::new();
    for path in ["top", "src/one", "src/two.txt", "src/deep/three", "src/tracked.log"] {
        repo.write(path, "first\n");
    }
    repo.commit("Add files");
    repo.write(".gitignore", "*.log\nout/\n");
    repo.write(".gitattributes", "*.txt text\n");
    repo.commit("Add rules");
    let mut watched = planned(&repo, 1);
    create(&watched, false, None, |_| {}).unwrap();
    // With a folder of its own, its scans leave the other one's records alone.
    let unwatched = Worktree { id: 2, ..watched.clone() };
    let watcher = Watcher::start(&watched.project, &[], drop);
    watched.change_log = Some(watcher.watch(1, &watched.path));
    let last_scan =
        || watched.dir().base_began().metadata().map(|it| (it.ino(), it.ctime_nsec())).ok();

    let path = || prop::sample::select(&PATHS[..]);
    let edits = prop::collection::vec((0..KINDS_OF_EDIT, path(), path()), 1..4);
    let rounds = prop::collection::vec((edits, prop::bool::weighted(0.1)), 200);
    let rounds = rounds.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let (mut last, mut read_without_scan) = (snapshot::take(&watched).unwrap(), 0);
    for (round, (edits, loses_events)) in rounds.into_iter().enumerate() {
        for &(kind, name, other) in &edits {
            edit(&repo, &watched.path, kind, (name, other), round);
        }
        if loses_events {
            // No watcher of the worktree hears of a write through a link from outside it.
            let link = repo.root.join(format!("link-{round}"));
            if watched.path.join("top").is_file()
                && fs::hard_link(watched.path.join("top"), &link).is_ok()
            {
                snapshot::take(&watched).unwrap();
                write(&link, &format!("unheard {round}"));
            }
            watcher.lose_events();
        }
        let (scan, now) = (last_scan(), snapshot::take(&watched).unwrap());
        assert_eq!(now, snapshot::take(&unwatched).unwrap(), "round {round}: {edits:?}");
        read_without_scan += usize::from(now != last && scan == last_scan());
        last = now;
    }
    if cfg!(target_os = "linux") {
        assert!(
            read_without_scan >= 50,
            "only {read_without_scan} changes were read without a scan"
        );
    }

    repo.git_in(&watched.path, &["init", "-q", "tool"]);
    assert_contains(&snapshot::take(&watched).unwrap_err().to_string(), "tool is a git repository");
}

#[test]
fn files_are_seen_in_a_former_submodule_and_in_a_worktree_inside_another() {
    let repo = Repo::new();
    repo.write(".gitignore", "inner\n");
    repo.commit("Ignore");
    let outer = planned(&repo, 1);
    let inner = Worktree { path: outer.path.join("inner"), ..planned(&repo, 2) };
    let watcher = Watcher::start(&outer.project, &[], drop);
    let [outer, inner] = [outer, inner].map(|it| {
        create(&it, false, None, |_| {}).unwrap();
        Worktree { change_log: Some(watcher.watch(it.id, &it.path)), ..it }
    });
    write(&outer.path.join(".gitmodules"), "[submodule \"lib\"]\npath = lib\n");
    for round in 0..3 {
        for worktree in [&outer, &inner] {
            write(&worktree.path.join(format!("lib/{round}")), "");
            let tree = snapshot::take(worktree).unwrap().tree;
            assert_eq!(repo.git(&["ls-tree", &format!("{tree}:lib")]).lines().count(), round + 1);
        }
    }
}
