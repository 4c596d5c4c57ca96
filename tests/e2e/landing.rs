//! Snapshots, diffs, landing and removal, against real git.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use anyhow::Result;
use spinney::landing::{self, Combined, Published};
use spinney::process::{Cancel, Env};
use spinney::session::changes::{ChangeKind, Content, Line};
use spinney::worktree::{self, Worktree};

use crate::support::{Repo, assert_contains, eventually, write};

/// A repository and one session's worktree.
struct Scene {
    repo: Repo,
    tree: Worktree,
}

impl Scene {
    fn new() -> Self {
        Self::of(shop(&[]))
    }

    fn of(repo: Repo) -> Self {
        let scene = Self::unmade(repo);
        scene.tree.create(false).unwrap();
        scene.furnish();
        scene
    }

    fn unmade(repo: Repo) -> Self {
        let mut env = Env::default();
        repo.env().into_iter().for_each(|(name, value)| env.set(name, value));
        let path = repo.root.join("work trees/one");
        let (branch, base) = ("spinney/one".into(), "main".into());
        Self {
            tree: Worktree {
                project: repo.project(),
                id: 1,
                path,
                branch,
                base,
                tracking_ref: None,
                env,
            },
            repo,
        }
    }

    fn furnish(&self) {
        self.tree
            .furnish(Default::default(), &Default::default(), &Cancel::default(), &drop)
            .unwrap();
    }

    fn write(&self, path: &str, content: &str) {
        write(&self.tree.path.join(path), content);
    }

    #[track_caller]
    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.tree.path.join(path)).unwrap()
    }

    #[track_caller]
    fn git(&self, args: &[&str]) -> String {
        self.repo.git_in(&self.tree.path, args)
    }

    fn commit_on_main(&self, path: &str, content: &str) {
        self.repo.write(path, content);
        self.repo.git(&["add", "-f", path]);
        self.repo.git(&["commit", "-qm", "Work on main", path]);
    }

    fn script(&self, path: &str, body: &str) {
        let path = self.repo.main.join(path);
        write(&path, &format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    fn changed(&self) -> Vec<String> {
        let snapshot = self.tree.snapshot().unwrap();
        let paths = self.tree.changed_paths(&snapshot.base_tree, &snapshot.tree).unwrap();
        paths.iter().map(|path| path.display().to_string()).collect()
    }

    #[track_caller]
    fn combine(&self) -> Combined {
        landing::combine(&self.tree, &self.tree.snapshot().unwrap().tree, &[]).unwrap()
    }

    #[track_caller]
    fn publish(&self, combined: Combined, cancel: &Cancel) -> Result<Published> {
        let Combined::Ready { tree, onto } = combined else { panic!("{combined:?}") };
        landing::publish(
            &Default::default(),
            &self.tree,
            &tree,
            &onto,
            "feat: land it\n\n#42 stays",
            cancel,
        )
    }

    #[track_caller]
    fn try_land(&self) -> Result<Published> {
        self.publish(self.combine(), &Cancel::default())
    }

    #[track_caller]
    fn land(&self) {
        let published = self.try_land().unwrap();
        let Published::Landed { commit } = published else { panic!("{published:?}") };
        assert_eq!(commit.as_str(), self.repo.git(&["rev-parse", "main"]));
    }

    /// The error of a landing that must leave the base where it is.
    #[track_caller]
    fn refusal(&self) -> String {
        let before = self.repo.git(&["rev-parse", "main"]);
        let error = format!("{:#}", self.try_land().unwrap_err());
        assert_eq!(self.repo.git(&["rev-parse", "main"]), before);
        error
    }

    #[track_caller]
    fn remove_and_restore(&self) {
        for _ in 0..2 {
            self.tree.remove().unwrap();
        }
        worktree::empty_trash(&self.tree.project).unwrap();
        assert_eq!(fs::read_dir(self.tree.path.parent().unwrap()).unwrap().count(), 0);
        assert_eq!(self.repo.git(&["branch", "--list", "spinney/*"]), "");
        assert_eq!(self.repo.git(&["worktree", "list"]).lines().count(), 1);
        self.repo.git(&["gc", "-q", "--prune=now"]);
        for _ in 0..2 {
            self.tree.restore().unwrap();
        }
        assert!(self.tree.is_ours());
    }
}

fn shop(options: &[&str]) -> Repo {
    let repo = Repo::init(options);
    repo.write(".gitignore", "node_modules/\n.env\n.claude/\n*.log\n");
    for path in ["a.txt", "b.txt", "src/c.txt", "docs/d.txt"] {
        repo.write(path, &format!("{path}\n"));
    }
    repo.commit("First commit");
    repo.write("node_modules/dep/index.js", "dep\n");
    repo.write(".env", "KEY=main\n");
    repo.write(".claude/settings.json", "{}\n");
    repo
}

#[test]
fn nothing_done_to_the_index_or_attributes_hides_a_change() {
    for warm in [false, true] {
        let scene = Scene::new();
        if warm {
            assert!(scene.changed().is_empty());
        }
        scene.git(&["update-index", "--assume-unchanged", "a.txt"]);
        scene.git(&["update-index", "--skip-worktree", "b.txt"]);
        scene.git(&["config", "filter.hide.clean", "echo src/c.txt"]);
        scene.write(".gitattributes", "c.txt filter=hide -diff\n");
        scene.write("a.txt", "A.TXT\n");
        scene.write("src/c.txt", "hidden\n");
        fs::remove_file(scene.tree.path.join("b.txt")).unwrap();
        scene.git(&["add", "src/c.txt"]);
        let status = scene.git(&["status", "--porcelain"]);
        assert_eq!(scene.changed(), [".gitattributes", "a.txt", "b.txt", "src/c.txt"]);
        assert_eq!(scene.tree.changes(&scene.tree.snapshot().unwrap()).unwrap()[3].added, 1);
        assert_eq!(scene.git(&["status", "--porcelain"]), status);
    }
}

#[test]
fn force_added_files_count_and_provided_ones_never_do() {
    let scene = Scene::new();
    scene.write("kept.log", "1\n");
    scene.write("other.log", "2\n");
    scene.git(&["add", "-f", "kept.log", ".claude", ".env", "node_modules"]);
    assert_eq!(scene.changed(), ["kept.log"]);
    scene.git(&["commit", "-qm", "Add everything"]);
    scene.git(&["rm", "-q", "--cached", "kept.log"]);
    assert_eq!(scene.changed(), ["kept.log"]);
    scene.write(".gitignore", "other.log\n");
    scene.land();
    assert_eq!(scene.repo.git(&["diff", "--name-only", "main~", "main"]), ".gitignore\nkept.log");
}

#[test]
fn a_replaced_link_is_shown_and_kept_but_never_lands() {
    let scene = Scene::new();
    fs::remove_file(scene.tree.path.join(".claude/settings.json")).unwrap();
    scene.write(".claude/settings.json", "edited\n");
    let snapshot = scene.tree.snapshot().unwrap();
    assert!(!snapshot.has_changes());
    let shown = scene.tree.changes(&snapshot).unwrap();
    assert_eq!((&*shown[0].path, shown[0].added), (".claude/settings.json", 1));
    scene.remove_and_restore();
    assert_eq!(scene.read(".claude/settings.json"), "edited\n");
}

#[test]
fn a_diff_of_many_files_keeps_their_order_and_contents() {
    let scene = Scene::new();
    let expected: Vec<_> = (100..400).map(|n| (format!("many/{n}"), n)).collect();
    expected.iter().for_each(|(path, lines)| scene.write(path, &"line\n".repeat(*lines)));
    let changes = scene.tree.changes(&scene.tree.snapshot().unwrap()).unwrap();
    assert!(changes.iter().all(|change| matches!(change.content, Content::Text(_))));
    assert_eq!(Vec::from_iter(changes.into_iter().map(|it| (it.path, it.added))), expected);
}

#[test]
fn the_first_changes_are_how_the_whole_diff_begins() {
    let scene = Scene::new();
    let compare = || {
        let snapshot = scene.tree.snapshot().unwrap();
        let first = scene.tree.first_changes(&snapshot).unwrap();
        assert_eq!(first, scene.tree.changes(&snapshot).unwrap()[..first.len()]);
        first.len()
    };
    assert_eq!(compare(), 0);
    fs::remove_file(scene.tree.path.join("a.txt")).unwrap();
    for path in ["a.txt/inside", "c*", "c-d", "c/[e]", "c0", "!f"] {
        scene.write(path, path);
    }
    assert_eq!(compare(), 7);
    (100..200).for_each(|n| scene.write(&format!("c/{}/{n}", n / 10), "line\n"));
    assert_eq!(compare(), 48);
    scene.write("a.txt/large", &"line\n".repeat(120_000));
    assert_eq!(compare(), 4);
}

#[test]
fn the_diff_has_renames_modes_and_summaries_and_the_patch_applies() {
    let scene = Scene::new();
    let path = |name| scene.tree.path.join(name);
    fs::rename(path("docs/d.txt"), path("moved.txt")).unwrap();
    fs::remove_dir(path("docs")).unwrap();
    symlink("src", path("docs")).unwrap();
    fs::set_permissions(path("b.txt"), fs::Permissions::from_mode(0o755)).unwrap();
    scene.write("a.txt", "new\r\n");
    scene.write("image", "\0\x01");
    scene.write("long", &"x".repeat(1 << 20));
    let snapshot = scene.tree.snapshot().unwrap();
    let changes = scene.tree.changes(&snapshot).unwrap();
    let [edited, mode, _link, image, long, moved] = &changes[..] else { panic!("{changes:?}") };
    let Content::Text(hunks) = &edited.content else { panic!("{edited:?}") };
    assert_eq!(hunks[0].lines, [Line::Removed("a.txt".into()), Line::Added("new".into())]);
    assert_eq!(mode.modes, Some((0o100644, 0o100755)));
    assert_eq!(image.content, Content::Binary { bytes: 2 });
    assert_eq!(long.content, Content::TooLarge { bytes: 1 << 20 });
    assert_eq!(moved.kind, ChangeKind::Renamed { from: "docs/d.txt".into() });
    fs::write(scene.repo.root.join("patch"), scene.tree.patch(&snapshot).unwrap()).unwrap();
    scene.repo.git(&["apply", "--cached", "../patch"]);
    assert_eq!(scene.repo.git(&["write-tree"]), snapshot.tree.as_str());
}

#[test]
fn what_a_snapshot_refuses_is_named_and_survives_removal() {
    let scene = Scene::new();
    scene.write("a.txt", "edited\n");
    scene.write("tool/main.c", "int main;\n");
    scene.git(&["init", "-q", "tool"]);
    assert_contains(&scene.tree.snapshot().unwrap_err().to_string(), "tool is a git repository");
    scene.remove_and_restore();
    assert_eq!([scene.read("a.txt"), scene.read("tool/main.c")], ["edited\n", "int main;\n"]);
    fs::remove_dir_all(scene.tree.path.join("tool/.git")).unwrap();

    let dump = fs::File::create(scene.tree.path.join("tool/dump")).unwrap();
    dump.set_len(worktree::MAX_UNTRACKED_BYTES + 1).unwrap();
    assert_contains(&scene.tree.snapshot().unwrap_err().to_string(), "is in tool.");
    dump.set_len(0).unwrap();
    assert_eq!(scene.changed(), ["a.txt", "tool/dump", "tool/main.c"]);
}

#[test]
fn a_squash_keeps_newer_commits_and_the_users_uncommitted_work() {
    for options in [&[][..], &["--ref-format=reftable"], &["--object-format=sha256"]] {
        let scene = Scene::of(shop(options));
        let repo = &scene.repo;
        scene.write("a.txt", "committed\n");
        scene.git(&["commit", "-qam", "Step"]);
        scene.write("new.txt", "uncommitted\n");
        let snapshot = scene.tree.snapshot().unwrap();
        assert_eq!(scene.tree.changes(&snapshot).unwrap().len(), 2);
        scene.commit_on_main("b.txt", "first\n");
        let first = landing::combine(&scene.tree, &snapshot.tree, &[]).unwrap();
        scene.commit_on_main("docs/d.txt", "second\n");
        assert_eq!(scene.publish(first, &Cancel::default()).unwrap(), Published::BaseMoved);

        repo.write("src/c.txt", "staged\n");
        repo.git(&["add", "src/c.txt"]);
        repo.write("src/c.txt", "unstaged\n");
        let second = landing::combine(&scene.tree, &snapshot.tree, &[]).unwrap();
        assert_eq!(landing::combine(&scene.tree, &snapshot.tree, &[]).unwrap(), second);
        assert_eq!(landing::landed(&scene.tree).unwrap(), None);
        let landed = scene.publish(second.clone(), &Cancel::default()).unwrap();
        assert_eq!(scene.publish(second, &Cancel::default()).unwrap(), landed);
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
    let (approved, combined) = (scene.tree.snapshot().unwrap().tree, scene.combine());
    scene.write("a.txt", "edited\n");
    assert_eq!(landing::combine(&scene.tree, &approved, &[]).unwrap(), Combined::Edited);
    assert_eq!(scene.publish(combined, &Cancel::default()).unwrap(), Published::Edited);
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
    let mut displaced = fs::read_dir(scene.tree.project.session_dir(1).join("displaced")).unwrap();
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
        assert_eq!(scene.try_land().unwrap(), Published::Edited);
    }

    scene.script(".git/hooks/pre-commit", "touch \"$TEST_ROOT/started\"; sleep 600");
    let cancel = Cancel::default();
    std::thread::scope(|scope| {
        let landing = scope.spawn(|| scene.publish(scene.combine(), &cancel));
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
    let approved = scene.tree.snapshot().unwrap().tree;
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
    assert_eq!(scene.tree.changes(&scene.tree.snapshot().unwrap()).unwrap()[0].removed, 1);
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
    assert_contains(&scene.tree.snapshot().unwrap_err().to_string(), "lib has uncommitted");
    scene.git(&["-C", "lib", "commit", "-qam", "Unpushed"]);
    assert_contains(&scene.tree.snapshot().unwrap_err().to_string(), "not been pushed");
    scene.remove_and_restore();
    assert_eq!(scene.git(&["-C", "lib", "log", "-1", "--format=%s"]), "Unpushed");
    scene.git(&["-C", "lib", "push", "-q", "origin", "HEAD:refs/heads/fix"]);
    assert_eq!(scene.changed(), ["a.txt", "lib"]);
    scene.land();
}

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
    scene.furnish();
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
    scene.tree.remove().unwrap();
    scene.repo.git(&["branch", "spinney/one"]);
    scene.tree.create(true).unwrap();
    scene.repo.git(&["worktree", "add", "-q", "../theirs"]);
    for path in [scene.repo.main.clone(), scene.repo.root.join("theirs")] {
        let error = Worktree { path: path.clone(), ..scene.tree.clone() }.remove().unwrap_err();
        assert_contains(&error.to_string(), "left alone");
        assert!(path.join("a.txt").exists());
    }
    scene.tree.remove().unwrap();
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
    scene.tree.create(false).unwrap();
    scene.write("logs/old.log", "kept\n");
    symlink("old.log", scene.tree.path.join("logs/new.log")).unwrap();
    scene.remove_and_restore();
    assert_eq!(scene.read("logs/new.log"), "kept\n");
    assert!(scene.tree.path.join("logs/new.log").is_symlink());
}

#[test]
fn too_many_new_files_are_refused_until_they_are_ignored() {
    let scene = Scene::new();
    scene.write("out/cache/first", "");
    for number in 0..worktree::MAX_UNTRACKED_FILES {
        fs::File::create(scene.tree.path.join(format!("out/cache/{number}"))).unwrap();
    }
    assert_contains(&scene.tree.snapshot().unwrap_err().to_string(), "is in out/cache.");
    scene.write("out/.gitignore", "cache\n");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(scene.changed(), ["out/.gitignore"]));
        }
    });
}
