//! Removing a worktree and bringing it back.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use spinney::worktree::Worktree;
use spinney::worktree::create::create;
use spinney::worktree::remove::remove;
use spinney::worktree::snapshot;

use super::{Scene, shop};
use crate::support::assert_contains;

#[test]
fn removal_keeps_every_byte_and_no_secret_reaches_git() {
    let scene = Scene::new();
    scene.write("a.txt", "committed\n");
    scene.git(&["commit", "-qam", "Step"]);
    scene.write("b.txt", "staged\n");
    scene.git(&["add", "b.txt"]);
    scene.git(&["init", "-q", "docs"]);
    let files = ["b.txt", "new/file.txt", "new/run.log", "logs/old.log", ".claude/own.md", ".env"];
    files.iter().for_each(|path| scene.write(path, &format!("secret {path}")));
    symlink(scene.repo.main.join("src"), scene.tree.path.join("node_modules/link")).unwrap();
    let read_only = fs::Permissions::from_mode(0o555);
    fs::set_permissions(scene.tree.path.join("node_modules/dep"), read_only).unwrap();
    let state =
        || [["log", "--oneline"], ["status", "--short"], ["branch", "-v"]].map(|it| scene.git(&it));
    let before = state();

    scene.remove_and_restore();
    assert!(!scene.tree.path.join("node_modules").exists());
    scene.provision();
    assert_eq!(state(), before);
    files.iter().for_each(|path| assert_eq!(scene.read(path), format!("secret {path}")));
    assert_eq!(scene.git(&["show", ":b.txt"]), "staged");
    assert!(scene.tree.path.join("docs/.git/HEAD").exists());
    assert_eq!(scene.repo.read("src/c.txt"), "src/c.txt\n");
    assert!(
        !scene
            .git(&["cat-file", "--batch-all-objects", "--batch-check"])
            .contains(&scene.git(&["hash-object", ".env"]))
    );
}

#[test]
fn removal_takes_only_what_spinney_made() {
    let scene = Scene::unmade(shop(&[]));
    remove(&scene.tree).unwrap();
    scene.repo.git(&["branch", "spinney/one"]);
    create(&scene.tree, true, None, |_| {}).unwrap();
    scene.repo.git(&["worktree", "add", "-q", "../theirs"]);
    for path in [scene.repo.main.clone(), scene.repo.root.join("theirs")] {
        let error = remove(&Worktree { path: path.clone(), ..scene.tree.clone() }).unwrap_err();
        assert_contains(&error.to_string(), "left alone");
        assert!(path.join("a.txt").exists());
    }
    remove(&scene.tree).unwrap();
    assert_eq!(scene.repo.git(&["branch", "--list", "spinney/*"]), "  spinney/one");
}

#[test]
fn a_worktree_deleted_by_hand_keeps_its_commits() {
    let scene = Scene::new();
    scene.write("a.txt", "committed\n");
    scene.git(&["commit", "-qam", "Step"]);
    fs::remove_dir_all(&scene.tree.path).unwrap();
    scene.remove_and_restore();
    assert_eq!(scene.changed(), ["a.txt"]);
    assert_eq!(scene.git(&["branch", "--show-current"]), "spinney/one");
}

#[test]
#[cfg(target_os = "linux")]
fn files_are_kept_when_the_state_is_on_another_filesystem() {
    let state = tempfile::tempdir_in("/dev/shm").unwrap();
    let mut scene = Scene::unmade(shop(&[]));
    scene.tree.project.state = state.path().into();
    create(&scene.tree, false, None, |_| {}).unwrap();
    scene.write("logs/old.log", "kept\n");
    symlink("old.log", scene.tree.path.join("logs/new.log")).unwrap();
    scene.remove_and_restore();
    assert_eq!(scene.read("logs/new.log"), "kept\n");
    assert!(scene.tree.path.join("logs/new.log").is_symlink());
}

#[test]
fn a_worktree_deleted_by_hand_keeps_commits_that_are_on_no_branch() {
    let scene = Scene::new();
    snapshot::history::add(&scene.tree, &snapshot::take(&scene.tree).unwrap()).unwrap();
    scene.commit_on_main("b.txt", "later\n");
    scene.git(&["switch", "-q", "--detach", "main"]);
    scene.write("a.txt", "committed\n");
    scene.git(&["commit", "-qam", "Step"]);
    let commit = scene.git(&["rev-parse", "HEAD"]);
    fs::remove_dir_all(&scene.tree.path).unwrap();
    remove(&scene.tree).unwrap();
    assert_contains(&scene.repo.git(&["for-each-ref", "--contains", &commit]), "refs/spinney/1/");
}
