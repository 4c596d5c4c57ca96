//! What a snapshot holds, and how its diff shows that.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use spinney::repo::diff;
use spinney::session::changes::{ChangeKind, Content, Line};
use spinney::worktree;
use spinney::worktree::snapshot;

use super::Scene;
use crate::support::assert_contains;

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
        assert_eq!(
            diff::changes(scene.tree.repo(), &snapshot::take(&scene.tree).unwrap()).unwrap().0[3]
                .added,
            1
        );
        assert_eq!(scene.git(&["status", "--porcelain"]), status);
    }
}

#[test]
fn force_added_files_count_and_links_of_the_harness_never_do() {
    let scene = Scene::new();
    scene.write("kept.log", "1\n");
    scene.write("other.log", "2\n");
    scene.git(&["add", "-f", "kept.log", ".claude"]);
    assert_eq!(scene.changed(), ["kept.log"]);
    scene.git(&["commit", "-qm", "Add everything"]);
    scene.git(&["rm", "-q", "--cached", "kept.log"]);
    assert_eq!(scene.changed(), ["kept.log"]);
    scene.write(".gitignore", "other.log\n");
    scene.land();
    assert_eq!(scene.repo.git(&["diff", "--name-only", "main~", "main"]), ".gitignore\nkept.log");
}

#[test]
fn a_replaced_link_is_shown_and_kept_but_does_not_land_by_itself() {
    let scene = Scene::new();
    fs::remove_file(scene.tree.path.join(".claude/settings.json")).unwrap();
    scene.write(".claude/settings.json", "edited\n");
    let snapshot = snapshot::take(&scene.tree).unwrap();
    assert!(!snapshot.has_changes());
    let shown = spinney::worktree::unlinked::changes_with_edits(&scene.tree, &snapshot).unwrap();
    assert_eq!((&*shown[0].path, shown[0].added), (".claude/settings.json", 1));
    scene.remove_and_restore();
    assert_eq!(scene.read(".claude/settings.json"), "edited\n");
}

#[test]
fn a_diff_of_many_files_keeps_their_order_and_contents() {
    let scene = Scene::new();
    let expected: Vec<_> = (100..400).map(|n| (format!("many/{n}"), n)).collect();
    expected.iter().for_each(|(path, lines)| scene.write(path, &"line\n".repeat(*lines)));
    let changes =
        diff::changes(scene.tree.repo(), &snapshot::take(&scene.tree).unwrap()).unwrap().0;
    assert!(changes.iter().all(|change| matches!(change.content, Content::Text(_))));
    assert_eq!(Vec::from_iter(changes.into_iter().map(|it| (it.path, it.added))), expected);
}

#[test]
fn the_first_changes_are_how_the_whole_diff_begins() {
    let scene = Scene::new();
    let compare = || {
        let snapshot = snapshot::take(&scene.tree).unwrap();
        let first = diff::first_changes(scene.tree.repo(), &snapshot).unwrap();
        assert_eq!(first, diff::changes(scene.tree.repo(), &snapshot).unwrap().0[..first.len()]);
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
    let snapshot = snapshot::take(&scene.tree).unwrap();
    let changes = diff::changes(scene.tree.repo(), &snapshot).unwrap().0;
    let [edited, mode, _link, image, long, moved] = &changes[..] else { panic!("{changes:?}") };
    let Content::Text(hunks) = &edited.content else { panic!("{edited:?}") };
    assert_eq!(hunks[0].lines, [Line::Removed("a.txt".into()), Line::Added("new".into())]);
    assert_eq!(mode.modes, Some((0o100644, 0o100755)));
    assert_eq!(image.content, Content::Binary { bytes: 2 });
    assert_eq!(long.content, Content::TooLarge { bytes: 1 << 20 });
    assert_eq!(moved.kind, ChangeKind::Renamed { from: "docs/d.txt".into() });
    fs::write(scene.repo.root.join("patch"), diff::patch(scene.tree.repo(), &snapshot).unwrap())
        .unwrap();
    scene.repo.git(&["apply", "--cached", "../patch"]);
    assert_eq!(scene.repo.git(&["write-tree"]), snapshot.tree.as_str());
}

#[test]
fn what_a_snapshot_refuses_is_named_and_survives_removal() {
    let scene = Scene::new();
    scene.write("a.txt", "edited\n");
    scene.write("tool/main.c", "int main;\n");
    scene.git(&["init", "-q", "tool"]);
    assert_contains(
        &snapshot::take(&scene.tree).unwrap_err().to_string(),
        "tool is a git repository",
    );
    scene.remove_and_restore();
    assert_eq!([scene.read("a.txt"), scene.read("tool/main.c")], ["edited\n", "int main;\n"]);
    fs::remove_dir_all(scene.tree.path.join("tool/.git")).unwrap();

    let dump = fs::File::create(scene.tree.path.join("tool/dump")).unwrap();
    dump.set_len(worktree::MAX_UNTRACKED_BYTES + 1).unwrap();
    assert_contains(&snapshot::take(&scene.tree).unwrap_err().to_string(), "is in tool.");
    dump.set_len(0).unwrap();
    assert_eq!(scene.changed(), ["a.txt", "tool/dump", "tool/main.c"]);
}

#[test]
fn too_many_new_files_are_refused_until_they_are_ignored() {
    let scene = Scene::new();
    scene.write("out/cache/first", "");
    for number in 0..worktree::MAX_UNTRACKED_FILES {
        fs::File::create(scene.tree.path.join(format!("out/cache/{number}"))).unwrap();
    }
    assert_contains(&snapshot::take(&scene.tree).unwrap_err().to_string(), "is in out/cache.");
    scene.write("out/.gitignore", "cache\n");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(scene.changed(), ["out/.gitignore"]));
        }
    });
}
