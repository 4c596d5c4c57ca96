//! Combining with the base and moving it, whatever the user, the agent or a hook does meanwhile.

use std::fs;

use spinney::landing::{self, BaseMove, Combined};
use spinney::process::Cancel;
use spinney::repo::diff;
use spinney::worktree::snapshot;

use super::{Scene, shop};
use crate::support::{Repo, assert_contains, eventually};

#[test]
fn a_squash_keeps_newer_commits_and_the_users_uncommitted_work() {
    for options in [&[][..], &["--ref-format=reftable"], &["--object-format=sha256"]] {
        let scene = Scene::of(shop(options));
        let repo = &scene.repo;
        scene.write("a.txt", "committed\n");
        scene.git(&["commit", "-qam", "Step"]);
        scene.write("new.txt", "uncommitted\n");
        let snapshot = snapshot::take(&scene.tree).unwrap();
        assert_eq!(diff::changes(scene.tree.repo(), &snapshot).unwrap().0.len(), 2);
        scene.commit_on_main("b.txt", "first\n");
        let first = scene.assemble().unwrap();
        scene.commit_on_main("docs/d.txt", "second\n");
        assert_eq!(scene.publish(&first, &Cancel::default()).unwrap(), BaseMove::Outdated);

        repo.write("src/c.txt", "staged\n");
        repo.git(&["add", "src/c.txt"]);
        repo.write("src/c.txt", "unstaged\n");
        assert_eq!(landing::landed(&scene.tree).unwrap(), None);
        scene.land();
        assert_contains(&scene.refusal(), "already landed");
        assert_eq!(snapshot::take(&scene.tree).unwrap(), snapshot);
        assert_eq!(repo.git(&["rev-list", "--count", "main"]), "4");
        assert_eq!(repo.git(&["log", "-1", "--format=%an %B"]), "Test feat: land it\n\n#42 stays");
        let files =
            ["a.txt", "new.txt", "b.txt", "docs/d.txt", "src/c.txt"].map(|it| repo.read(it));
        assert_eq!(files.concat(), "committed\nuncommitted\nfirst\nsecond\nunstaged\n");
        assert_eq!(repo.git(&["show", ":src/c.txt"]), "staged");
        scene.remove_and_restore();
        assert_eq!(landing::landed(&scene.tree).unwrap(), None);
    }
}

#[test]
fn an_edit_after_approval_stops_the_landing() {
    let scene = Scene::new();
    assert_contains(&scene.refusal(), "nothing to land");
    scene.write("a.txt", "approved\n");
    let (approved, combined) =
        (snapshot::take(&scene.tree).unwrap().tree, scene.assemble().unwrap());
    scene.write("a.txt", "edited\n");
    assert_eq!(landing::combine(&scene.tree, &approved, &[]).unwrap(), Combined::Edited);
    assert_eq!(scene.publish(&combined, &Cancel::default()).unwrap(), BaseMove::Outdated);
}

#[test]
fn a_conflict_is_resolved_by_editing_alone_and_markers_never_land() {
    let scene = Scene::new();
    scene.write("a.txt", "agent\n");
    scene.write("notes.log", "private\n");
    scene.commit_on_main("a.txt", "user\n");
    scene.commit_on_main("notes.log", "tracked\n");
    for _ in 0..2 {
        assert_eq!(scene.combine(), Combined::Conflict { files: vec!["a.txt".into()] });
    }
    assert_contains(&scene.read("a.txt"), "<<<<<<<");
    assert_eq!(scene.changed(), ["a.txt"]);
    let mut displaced = fs::read_dir(scene.tree.project.session_dir(1).displaced()).unwrap();
    let displaced = displaced.next().unwrap().unwrap().path().join("notes.log");
    assert_eq!(fs::read_to_string(displaced).unwrap(), "private\n");
    scene.write("a.txt", "both\n");
    scene.commit_on_main("b.txt", "later\n");
    scene.land();
    assert_eq!([scene.repo.read("a.txt"), scene.repo.read("b.txt")], ["both\n", "later\n"]);
}

#[test]
fn an_agent_may_switch_branch_and_stop_in_a_merge() {
    let scene = Scene::new();
    scene.git(&["switch", "-qc", "other"]);
    scene.write("a.txt", "agent\n");
    scene.git(&["commit", "-qam", "Step"]);
    let other = scene.git(&["rev-parse", "other"]);
    scene.commit_on_main("b.txt", "first\n");
    scene.git(&["merge", "-q", "--no-commit", "main"]);
    scene.commit_on_main("b.txt", "second\n");
    assert_eq!(scene.changed(), ["a.txt"]);
    scene.land();
    assert_eq!([scene.repo.read("a.txt"), scene.repo.read("b.txt")], ["agent\n", "second\n"]);
    assert_eq!(scene.git(&["rev-parse", "other"]), other);
}

#[test]
fn landing_overwrites_none_of_the_users_files() {
    let scene = Scene::new();
    for path in ["a.txt", "new.txt", "new.log"] {
        scene.write(path, "agent\n");
        scene.git(&["add", "-f", path]);
        scene.repo.write(path, "ag");
        assert_contains(&scene.refusal(), path);
        assert_eq!(landing::landed(&scene.tree).unwrap(), None);
        assert_eq!(scene.repo.read(path), "ag");
        fs::remove_file(scene.repo.main.join(path)).unwrap();
    }
    scene.land();
}

#[test]
fn landing_waits_for_a_rebase_and_moves_a_base_that_is_not_checked_out() {
    let scene = Scene::new();
    scene.write("a.txt", "agent\n");
    scene.repo.git(&["-c", "sequence.editor=sed -i.old s/^pick/edit/", "rebase", "-qi", "--root"]);
    assert_contains(&scene.refusal(), "a rebase of main is under way");
    scene.repo.git(&["rebase", "--abort"]);
    scene.repo.git(&["switch", "-qc", "elsewhere"]);
    scene.land();
    assert_eq!(scene.repo.read("a.txt"), "a.txt\n");
}

#[test]
fn hooks_and_signing_can_fail_rewrite_or_hang_without_harm() {
    let scene = Scene::new();
    scene.write("a.txt", "agent\n");
    scene.git(&["commit", "-qam", "Step"]);
    let before = [scene.git(&["rev-parse", "HEAD"]), scene.repo.git(&["rev-parse", "main"])];
    scene.script(
        ".git/hooks/pre-commit",
        "echo lint failed on $(git branch --show-current); exit 1",
    );
    assert_contains(&scene.refusal(), "lint failed on spinney/one");
    for rewrite in ["echo tidy >>a.txt", "echo tidy >>a.txt; git add a.txt"] {
        scene.script(".git/hooks/pre-commit", rewrite);
        assert_eq!(scene.refusal(), "a commit hook changed a.txt");
    }

    scene.script(".git/hooks/pre-commit", "touch \"$TEST_ROOT/started\"; sleep 600");
    let cancel = Cancel::default();
    std::thread::scope(|scope| {
        let landing = scope.spawn(|| scene.publish(&scene.assemble().unwrap(), &cancel));
        eventually("the hook runs", || scene.repo.root.join("started").exists());
        cancel.cancel();
        assert_contains(&landing.join().unwrap().unwrap_err().to_string(), "cancelled");
    });

    scene.script(".git/hooks/pre-commit", "true");
    scene.script(".git/sign", "read passphrase </dev/tty");
    scene.git(&["config", "gpg.program", scene.repo.main.join(".git/sign").to_str().unwrap()]);
    scene.git(&["config", "commit.gpgSign", "true"]);
    assert_contains(&scene.refusal(), "sign");
    assert_eq!([scene.git(&["rev-parse", "HEAD"]), scene.repo.git(&["rev-parse", "main"])], before);
    scene.git(&["config", "commit.gpgSign", "false"]);
    scene.land();
}

#[test]
fn a_fast_forward_that_dies_is_rolled_forward() {
    // Each script kills the git that runs it: while it writes files, and while it moves the branch.
    let in_main = "[ -d .git ] && [ ! -e .git/died ]";
    let die = "touch .git/died && kill -9 $PPID";
    for while_writing in [true, false] {
        let scene = Scene::new();
        if while_writing {
            scene.script(".git/smudge", &format!("{in_main} && {die}; cat"));
            scene.repo.write(".git/info/attributes", "b.txt filter=die\n");
            let smudge = scene.repo.main.join(".git/smudge");
            scene.git(&["config", "filter.die.smudge", smudge.to_str().unwrap()]);
        } else {
            let hook = format!("grep -q refs/heads/main && {in_main} && {die}; true");
            scene.script(".git/hooks/reference-transaction", &hook);
        }
        scene.write("a.txt", "agent a\n");
        scene.write("b.txt", "agent b\n");
        scene.repo.write("src/c.txt", "user\n");
        assert_contains(&scene.refusal(), "half-way");
        let landed = landing::landed(&scene.tree).unwrap().unwrap();
        assert_eq!(scene.repo.git(&["rev-parse", "main"]), landed.as_str());
        assert_eq!(scene.repo.git(&["status", "--porcelain"]), " M src/c.txt");
        assert_eq!(scene.repo.read("b.txt"), "agent b\n");
        scene.repo.commit("No lock is left");
    }
}

#[test]
fn a_merge_that_dies_on_its_way_to_the_disk_is_finished() {
    let scene = Scene::new();
    scene.write("new.txt", "agent\n");
    scene.commit_on_main("a.txt", "user a\n");
    scene.commit_on_main("b.txt", "user b\n");
    let approved = snapshot::take(&scene.tree).unwrap().tree;
    scene.script(".git/smudge", "rm \"$0\"; kill -9 $PPID");
    scene.repo.write(".git/info/attributes", "b.txt filter=die\n");
    scene.git(&[
        "config",
        "filter.die.smudge",
        scene.repo.main.join(".git/smudge").to_str().unwrap(),
    ]);
    landing::combine(&scene.tree, &approved, &[]).unwrap_err();
    let combined = landing::combine(&scene.tree, &approved, &[]).unwrap();
    assert!(matches!(combined, Combined::Ready { .. }), "{combined:?}");
    assert_eq!(scene.changed(), ["new.txt"]);
}

#[test]
fn a_sparse_partial_clone_lands_without_losing_what_is_not_checked_out() {
    let repo = shop(&[]);
    let origin = repo.root.join("origin");
    repo.git(&["config", "uploadpack.allowFilter", "true"]);
    fs::rename(&repo.main, &origin).unwrap();
    let url = format!("file://{}", origin.display());
    repo.git_in(&repo.root, &["clone", "-q", "--filter=blob:none", "--sparse", &url, "shop"]);
    repo.git(&["sparse-checkout", "set", "--sparse-index", "src"]);
    let scene = Scene::of(repo);
    assert!(!scene.tree.path.join("docs").exists());
    assert!(scene.changed().is_empty());
    scene.write("docs/d.txt", "outside\n");
    assert_eq!(
        diff::changes(scene.tree.repo(), &snapshot::take(&scene.tree).unwrap()).unwrap().0[0]
            .removed,
        1
    );
    scene.git(&["add", "--sparse", "docs"]);
    scene.git(&["commit", "-qm", "Outside"]);
    scene.git(&["sparse-checkout", "reapply"]);
    scene.git(&["update-index", "--skip-worktree", "src/c.txt"]);
    fs::remove_file(scene.tree.path.join("src/c.txt")).unwrap();
    scene.remove_and_restore();
    assert_eq!(scene.changed(), ["docs/d.txt", "src/c.txt"]);
    scene.commit_on_main("a.txt", "user\n");
    scene.land();
    assert_eq!(scene.repo.git(&["show", "main:docs/d.txt"]), "outside");
}

#[test]
fn a_submodule_follows_the_base_and_keeps_its_unpushed_commits() {
    let (repo, library) = (shop(&[]), Repo::new());
    repo.git(&["config", "--global", "protocol.file.allow", "always"]);
    repo.git(&["submodule", "add", "-q", library.main.to_str().unwrap(), "lib"]);
    repo.commit("Add a submodule");
    let scene = Scene::of(repo);
    assert!(scene.changed().is_empty());
    library.write("new.txt", "new\n");
    library.commit("Newer");
    scene.repo.git(&["-C", "lib", "pull", "-q"]);
    scene.repo.commit("Update the submodule");
    scene.write("a.txt", "agent\n");
    assert!(matches!(scene.combine(), Combined::Ready { .. }));
    assert_eq!(
        (scene.changed(), scene.read("lib/new.txt")),
        (vec!["a.txt".into()], "new\n".into())
    );

    scene.write("lib/new.txt", "edited\n");
    assert_contains(&snapshot::take(&scene.tree).unwrap_err().to_string(), "lib has uncommitted");
    scene.git(&["-C", "lib", "commit", "-qam", "Unpushed"]);
    assert_contains(&snapshot::take(&scene.tree).unwrap_err().to_string(), "not been pushed");
    scene.remove_and_restore();
    assert_eq!(scene.git(&["-C", "lib", "log", "-1", "--format=%s"]), "Unpushed");
    scene.git(&["-C", "lib", "push", "-q", "origin", "HEAD:refs/heads/fix"]);
    assert_eq!(scene.changed(), ["a.txt", "lib"]);
    scene.land();
}

#[test]
fn an_undo_that_had_nothing_to_revert_leaves_the_users_new_branch_alone_after_a_crash() {
    let scene = Scene::new();
    let repo = &scene.repo;
    scene.commit_on_main("a.txt", "user\n");
    let tip = repo.git(&["rev-parse", "main"]);
    let journal = serde_json::json!({"version": 1, "record": {
        "followed_up": false,
        "notes": [],
        "advancing": {
            "purpose": "Revert",
            "onto": tip,
            "commit": tip,
            "marker": "of-a-dead-daemon",
            "started": std::time::SystemTime::now(),
            "checkout": repo.main,
        },
    }});
    fs::write(scene.tree.project.session_dir(1).landing_journal(), journal.to_string()).unwrap();
    repo.git(&["update-ref", "ORIG_HEAD", "main~"]);
    repo.git(&["switch", "-qc", "mine"]);
    assert_eq!(landing::landed(&scene.tree).unwrap(), None);
    assert_eq!(repo.git(&["rev-parse", "mine"]), tip);
    assert_eq!(repo.read("a.txt"), "user\n");
}
