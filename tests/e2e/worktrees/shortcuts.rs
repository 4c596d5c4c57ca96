//! What spinney reads or remembers instead of asking git is what git would have said.

use std::fs::{self, File};

use spinney::git;
use spinney::worktree::create::create;
use spinney::worktree::snapshot;
use spinney::worktree::{Worktree, watcher::Watcher};

use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, write};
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
    create(&worktree, false, None, |_| {}).unwrap();
    let watcher = Watcher::start(&worktree.project, &[], drop);
    let worktree = Worktree { change_log: Some(watcher.watch(1, &worktree.path)), ..worktree };
    let file = worktree.path.join("new");
    let stored =
        || repo.git(&["show", &format!("{}:new", snapshot::take(&worktree).unwrap().tree)]);
    write(&file, "one");
    assert_eq!(stored(), "one");
    let modified = file.metadata().unwrap().modified().unwrap();
    write(&file, "two");
    File::open(&file).unwrap().set_modified(modified).unwrap();
    assert_eq!(stored(), "two");
    repo.git(&["prune", "--expire=now"]);
    assert_eq!(stored(), "two");
    fs::remove_file(&file).unwrap();
    assert!(!snapshot::take(&worktree).unwrap().has_changes());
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
