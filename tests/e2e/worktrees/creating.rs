//! The branch and the checkout.

use super::*;
use crate::support::assert_contains;
use spinney::worktree::create::create;
use spinney::worktree::record;

fn failure(worktree: &Worktree, existing_branch: bool) -> String {
    format!("{:#}", create(worktree, existing_branch, None, |_| {}).unwrap_err())
}

#[test]
fn ten_at_once_all_succeed_and_leave_the_config_alone() {
    let repo = ignoring("node_modules\n");
    repo.write("node_modules/a/index.js", "a");
    let config = repo.read(".git/config");
    let worktrees: Vec<_> = (0..10).map(|id| planned(&repo, id)).collect();
    std::thread::scope(|scope| {
        for worktree in &worktrees {
            scope.spawn(|| prepare(worktree, &Default::default()));
        }
    });
    for worktree in &worktrees {
        assert!(record::is_ours(worktree) && record::made_branch(worktree));
        assert_eq!(read(worktree, "node_modules/a/index.js"), "a");
        assert_eq!(status(&repo, &worktree.path), "");
    }
    assert_eq!(repo.read(".git/config"), config);
    assert!(!repo.git(&["worktree", "list", "--porcelain"]).contains("locked"));
}

#[test]
fn an_existing_folder_or_branch_is_never_taken_over() {
    let repo = Repo::new();
    let (folder, branch) = (planned(&repo, 1), planned(&repo, 2));
    write(&folder.path.join("mine"), "kept");
    repo.git(&["branch", &branch.branch]);
    for worktree in [&folder, &branch, &folder, &branch] {
        assert_contains(&failure(worktree, false), "already exists");
        assert!(!record::is_ours(worktree) && !record::made_branch(worktree));
    }
    assert_eq!(read(&folder, "mine"), "kept");

    create(&branch, true, None, |_| {}).unwrap();
    assert!(record::is_ours(&branch) && !record::made_branch(&branch));
}

#[test]
fn a_worktree_made_by_hand_in_the_same_place_is_not_ours() {
    let repo = Repo::new();
    let (worktree, _) = new_session(&repo);
    let path = worktree.path.to_str().unwrap();
    repo.git(&["worktree", "remove", path]);
    repo.git(&["worktree", "add", path, &worktree.branch]);
    assert!(!record::is_ours(&worktree));
    assert_contains(&failure(&worktree, true), "already exists");
}

#[test]
fn a_failing_hook_leaves_nothing_behind() {
    let repo = Repo::new();
    write_script(&repo.main.join(".git/hooks/post-checkout"), "echo no luck >&2; exit 1");
    let worktree = planned(&repo, 1);
    assert_contains(&failure(&worktree, false), "no luck");
    assert!(!worktree.path.parent().unwrap().exists());
    assert_eq!(repo.git(&["branch", "--format=%(refname:short)"]), "main");
    assert_eq!(repo.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn creating_again_finishes_an_interrupted_checkout_and_keeps_a_finished_one() {
    let repo = Repo::new();
    let (worktree, _) = new_session(&repo);
    let record = repo.main.join(".git/worktrees/task-1");
    fs::rename(record.join("spinney-owner"), record.join("locked")).unwrap();
    write(&record.join("index.lock"), "");
    fs::remove_file(worktree.path.join("README.md")).unwrap();
    create(&worktree, false, None, |_| {}).unwrap();
    assert_eq!(read(&worktree, "README.md"), "# shop\n");

    write(&worktree.path.join("README.md"), "work");
    create(&worktree, false, None, |_| {}).unwrap();
    assert_eq!(read(&worktree, "README.md"), "work");

    fs::remove_dir_all(&worktree.path).unwrap();
    create(&worktree, true, None, |_| {}).unwrap();
    assert!(record::is_ours(&worktree) && record::made_branch(&worktree));
}

#[test]
fn bad_starting_points_are_named() {
    assert_contains(&failure(&planned(&Repo::init(&[]), 1), false), "no commits yet");
    let repo = Repo::new();
    let with = |branch: &str, base: &str| Worktree {
        branch: branch.into(),
        base: base.into(),
        ..planned(&repo, 1)
    };
    assert_contains(&failure(&with("a", "gone"), false), "no local branch `gone`");
    assert_contains(&failure(&with("a..b", "main"), false), "cannot be the name");
    assert_contains(&failure(&with("main", "main"), true), "already");
    assert_eq!(repo.git(&["branch", "--format=%(refname:short)"]), "main");
}

#[test]
fn other_repository_formats_work() {
    let knows_reftable = Repo::new().command("git").args(["init", "-h"]).output().unwrap();
    let knows_reftable = String::from_utf8_lossy(&knows_reftable.stdout).contains("ref-format");
    let reftable = knows_reftable.then_some("--ref-format=reftable");
    for format in reftable.into_iter().chain(["--object-format=sha256"]) {
        let repo = Repo::init(&[format]);
        repo.write("a", format);
        repo.commit("First commit");
        assert_eq!(read(&new_session(&repo).0, "a"), format);
    }
}

#[test]
fn bare_partial_and_sparse_clones_work() {
    let mut repo = Repo::new();
    repo.write("in/a", "a");
    repo.write("out/b", "b");
    repo.commit("Add folders");
    repo.git(&["config", "uploadpack.allowFilter", "true"]);
    let url = format!("file://{}", repo.main.display());
    for (id, option) in [(1, "--bare"), (2, "--sparse")] {
        let name = format!("a clone {id}");
        repo.git_in(&repo.root, &["clone", "-q", "--filter=blob:none", option, &url, &name]);
        repo.main = repo.root.join(name);
        if option == "--sparse" {
            repo.git(&["sparse-checkout", "set", "in"]);
        }
        let (worktree, _) = new_session(&repo);
        assert_eq!(read(&worktree, "in/a"), "a");
        assert_eq!(worktree.path.join("out").exists(), option == "--bare");
        assert_eq!(status(&repo, &worktree.path), "");
    }
}

#[test]
fn submodules_come_from_the_main_checkout() {
    let (repo, library) = (Repo::new(), Repo::new());
    let url = library.main.to_str().unwrap().to_owned();
    repo.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", &url, "libs/one"]);
    repo.commit("Add a submodule");
    drop(library);
    let config = repo.read(".git/config");
    let (worktree, notes) = new_session(&repo);
    assert_eq!(notes, "Nothing to clone");
    assert_eq!(read(&worktree, "libs/one/README.md"), "# shop\n");
    assert_eq!(repo.git_in(&worktree.path.join("libs/one"), &["remote", "get-url", "origin"]), url);
    assert_eq!(repo.read(".git/config"), config);
}
