//! What spinney reads or remembers instead of asking git is what git would have said.

use std::fs::{self, File};
use std::path::Path;

use spinney::git;

use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, eventually, write};
use crate::worktrees::planned;

#[test]
fn a_branch_is_found_wherever_git_keeps_it() {
    for options in [&[][..], &["--ref-format=reftable"], &["--object-format=sha256"]] {
        let repo = Repo::init(options);
        let tip = |branch| {
            git::branch_tip(&repo.project().git_dir, branch).unwrap().map(|it| it.to_string())
        };
        for round in ["first", "after packing"] {
            repo.write("file", round);
            repo.commit(round);
            let head = Some(repo.git(&["rev-parse", "HEAD"]));
            assert_eq!(tip("main"), head);
            repo.git(&["symbolic-ref", "refs/heads/alias", "refs/heads/main"]);
            assert_eq!(tip("alias"), head);
            repo.git(&["pack-refs", "--all"]);
            assert_eq!(tip("main"), head);
            repo.git(&["update-ref", "ORIG_HEAD", "HEAD"]);
            assert_eq!((tip("missing"), tip("../../ORIG_HEAD")), (None, None));
        }
    }
}

#[test]
fn a_repeated_snapshot_misses_no_edit_and_outlasts_pruning() {
    let repo = Repo::new();
    let worktree = planned(&repo, 1);
    worktree.create(false, None, |_| {}).unwrap();
    let file = worktree.path.join("new");
    let index = worktree.project.session_dir(worktree.id).join("snapshot.index");
    let changed = |file: &Path| {
        use std::os::unix::fs::MetadataExt;
        file.metadata().map(|it| (it.ino(), it.ctime(), it.ctime_nsec())).ok()
    };
    let stored = || repo.git(&["show", &format!("{}:new", worktree.snapshot().unwrap().tree)]);
    let settle = || {
        eventually("a snapshot stores nothing again", || {
            let before = changed(&index);
            worktree.snapshot().unwrap();
            changed(&index) == before
        })
    };
    write(&file, "one");
    settle();
    let modified = file.metadata().unwrap().modified().unwrap();
    write(&file, "two");
    File::open(&file).unwrap().set_modified(modified).unwrap();
    assert_eq!(stored(), "two");
    settle();
    repo.git(&["prune", "--expire=now"]);
    assert_eq!(stored(), "two");
    settle();
    fs::remove_file(&file).unwrap();
    assert!(!worktree.snapshot().unwrap().has_changes());
}

#[test]
fn committed_work_is_its_own_checkpoint() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.start("a", "echo work > new; git add new; git commit -qm Work");
    repo.wait("a", "ready");
    let commit = repo.git(&["rev-parse", "spinney/a"]);
    repo.ok(&["approve", "a"]);
    let kept = ["for-each-ref", "--format=%(objectname)", "refs/spinney/*/checkpoints/*"];
    assert_eq!(repo.git(&kept), commit);
}
