//! The pool: a session that takes a folder from it gets what it would have got without one.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use super::*;
use crate::support::terminal::Terminal;

const FROM_POOL: &str = "From the pool";

/// With room for `most` sessions, and so for as many folders in the pool.
fn large_project(most: usize) -> Repo {
    let repo = Repo::with_agent(RESIDENT, &format!("max_running = {most}"), "");
    repo.write(".gitignore", "node_modules\ntarget\n.env\n");
    for path in ["Cargo.toml", "src/kept.txt", "src/edited.txt", "src/gone.txt", "docs/a.txt"] {
        repo.write(path, "one\n");
    }
    repo.commit("Add sources");
    for file in 0..2000 {
        repo.write(&format!("node_modules/p{}/lib/{file}.js", file / 100), "old");
    }
    repo.write("node_modules/.bin/tool", &format!("{}/src\n", repo.main.display()));
    symlink(repo.main.join("src"), repo.main.join("node_modules/own")).unwrap();
    repo.write("target/debug/deps/shop.rlib", "built");
    repo.write(".env", "SECRET=1\n");
    repo
}

/// The files of each ready folder, once there are `count` and no others.
fn pool_of(repo: &Repo, count: usize) -> Vec<PathBuf> {
    let is_full =
        |all: &[PathBuf]| all.len() == count && all.iter().all(|it| it.join("ready").exists());
    eventually("the pool is full", || is_full(&kept(repo, "pool")));
    kept(repo, "pool").iter().map(|it| it.join("files")).collect()
}

fn with_pool() -> (Repo, PathBuf) {
    let repo = large_project(1);
    new(&repo, "first", &[]);
    let folder = pool_of(&repo, 1).remove(0);
    (repo, folder)
}

/// Returns all that `show` says of the session.
fn new(repo: &Repo, name: &str, options: &[&str]) -> String {
    repo.ok(&[&["new", "--name", name, "--prompt", "Rest"], options].concat());
    repo.wait(name, "needs-you").to_string()
}

/// The mode and content of everything in `dir`, with its own path taken out.
fn contents(dir: &Path) -> BTreeMap<PathBuf, (u32, String)> {
    let describe = |entry: ignore::DirEntry| {
        let path = entry.path();
        let text = match fs::read_link(path) {
            Ok(target) => target.display().to_string(),
            Err(_) => fs::read_to_string(path).unwrap_or_default(),
        };
        let text = text.replace(dir.to_str().unwrap(), "HERE");
        (path.strip_prefix(dir).unwrap().into(), (entry.metadata().unwrap().mode(), text))
    };
    let mut walk = ignore::WalkBuilder::new(dir);
    walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
    walk.build().map(|entry| describe(entry.unwrap())).collect()
}

/// Starts `warm` while there is a pool and `cold` without one, and compares them.
#[track_caller]
fn assert_like_cold(repo: &Repo, options: &[&str], is_from_pool: bool) {
    assert_eq!(new(repo, "warm", options).contains(FROM_POOL), is_from_pool);
    repo.configure(&format!("{RESIDENT}\n[worktree]\nspare = false\n"));
    assert!(!new(repo, "cold", &["--base", "spinney/warm"]).contains(FROM_POOL));
    let [warm, cold] = ["warm", "cold"].map(|name| contents(&repo.worktree(name)));
    let differs = |path: &&PathBuf| warm.get(*path) != cold.get(*path);
    assert_eq!(warm.keys().chain(cold.keys()).find(differs), None);
    assert_eq!(repo.git_in(&repo.worktree("warm"), &["status", "--porcelain"]), "");
}

fn inode(path: &Path) -> u64 {
    path.metadata().unwrap().ino()
}

#[test]
fn the_pool_is_unseen_and_what_has_not_changed_is_taken_as_it_is() {
    let (repo, folder) = with_pool();
    assert_eq!(repo.git(&["worktree", "list"]).lines().count(), 2);
    assert!(!contents(&folder).values().any(|(_, text)| text.contains("SECRET")));
    let paths = ["src/kept.txt", "node_modules/p0/lib/0.js"];
    // Open files keep their inodes from being used again.
    let before = paths.map(|path| File::open(folder.join(path)).unwrap());
    let hook = repo.main.join(".git/hooks/post-checkout");
    write(&hook, "#!/bin/sh\ncat src/kept.txt >> \"$TEST_ROOT/hook\"\n");
    fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();
    assert_like_cold(&repo, &[], true);
    let after = paths.map(|path| inode(&repo.worktree("warm").join(path)));
    assert_eq!(before.map(|file| file.metadata().unwrap().ino()), after);
    assert_eq!(repo.root_file("hook"), "one\none\n");
    pool_of(&repo, 0);
}

/// Changes the packages in `checkout` in every way that a listing could miss.
fn disturb(checkout: &Path) {
    let module = |path: &str| checkout.join("node_modules").join(path);
    let time = module("p0/lib/0.js").metadata().unwrap().modified().unwrap();
    write(&module("p0/lib/0.js"), "new");
    File::open(module("p0/lib/0.js")).unwrap().set_modified(time).unwrap();
    fs::rename(module("p1/lib/100.js"), module("p1/lib/101.js")).unwrap();
    fs::remove_dir_all(module("p2")).unwrap();
    fs::remove_dir_all(module("p3")).unwrap();
    symlink(checkout.join("docs"), module("p3")).unwrap();
    fs::remove_file(module("p4/lib/400.js")).unwrap();
    write(&module("p4/lib/400.js/bin/tool"), checkout.to_str().unwrap());
    fs::rename(module("p5"), module("moved")).unwrap();
    fs::rename(module("p6"), module("p5")).unwrap();
    fs::set_permissions(module("p7/lib/700.js"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(module("p8"), fs::Permissions::from_mode(0o750)).unwrap();
    write(&module(".cache/built"), "");
    write(&checkout.join("docs/node_modules/new/index.js"), "new");
    write(&checkout.join("target/debug/deps/shop.rlib"), "rebuilt");
    write(&checkout.join("src/edited.txt"), "two\n");
    fs::remove_file(checkout.join("src/gone.txt")).unwrap();
}

#[test]
fn whatever_changed_in_the_main_checkout_is_redone() {
    let (repo, _) = with_pool();
    disturb(&repo.main);
    repo.commit("Move on");
    assert_like_cold(&repo, &[], true);
    let time = |path| repo.worktree("warm").join(path).metadata().unwrap().modified().unwrap();
    assert!(time("target/debug/deps/shop.rlib") < time("src/kept.txt"));
}

#[test]
fn a_finished_sessions_packages_are_used_again_with_nothing_of_it_left() {
    let (repo, _) = with_pool();
    disturb(&repo.worktree("first"));
    let untouched = File::open(repo.worktree("first").join("node_modules/p9/lib/900.js")).unwrap();
    let untouched = untouched.metadata().unwrap().ino();
    repo.ok(&["clean", "--all"]);
    repo.ok(&["discard", "first"]);
    assert_eq!(inode(&pool_of(&repo, 1)[0].join("node_modules/p9/lib/900.js")), untouched);
    assert_like_cold(&repo, &[], true);
}

#[test]
fn other_attributes_or_sparse_patterns_are_not_served_from_the_pool() {
    let (repo, _) = with_pool();
    repo.git(&["switch", "-qc", "windows"]);
    repo.write(".gitattributes", "*.txt text eol=crlf\n");
    repo.commit("Use CRLF");
    assert_like_cold(&repo, &["--base", "windows"], false);
    assert_eq!(fs::read(repo.worktree("warm").join("src/kept.txt")).unwrap(), b"one\r\n");

    let (repo, _) = with_pool();
    repo.git(&["sparse-checkout", "set", "src"]);
    assert_like_cold(&repo, &[], false);
    assert!(!repo.worktree("warm").join("docs").exists());
}

#[test]
fn a_folder_that_a_killed_daemon_left_half_made_is_finished() {
    let repo = large_project(1);
    new(&repo, "first", &[]);
    eventually("a folder is being made", || !kept(&repo, "pool").is_empty());
    repo.kill_daemon();
    new(&repo, "second", &[]);
    pool_of(&repo, 1);
    repo.kill_daemon();
    assert_like_cold(&repo, &[], true);
}

#[test]
fn the_tui_makes_one_folder_and_a_session_makes_enough_for_a_few_in_a_row() {
    let repo = large_project(8);
    let _ui = Terminal::spawn(&repo.spinney(&[]), 100, 30);
    pool_of(&repo, 1);
    repo.start("edit", "echo two > src/edited.txt");
    assert_contains(&repo.wait("edit", "ready").to_string(), FROM_POOL);
    repo.ok(&["approve", "edit"]);
    let is_new =
        |it: &PathBuf| fs::read(it.join("src/edited.txt")).is_ok_and(|text| text == b"two\n");
    eventually("all have the landing", || pool_of(&repo, 4).iter().all(is_new));
    let shown: Vec<_> = std::thread::scope(|scope| {
        let repo = &repo;
        let start = |n| scope.spawn(move || new(repo, &format!("task-{n}"), &[]));
        let started: Vec<_> = (0..6).map(start).collect();
        started.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(shown.iter().filter(|it| it.contains(FROM_POOL)).count() >= 3);
    for n in 0..6 {
        assert!(repo.worktree(&format!("task-{n}/node_modules/p19/lib/1999.js")).is_file());
    }
}

#[test]
fn the_spare_of_the_last_release_is_deleted_and_a_folder_with_its_name_is_not() {
    for is_ours in [true, false] {
        let repo = Repo::with_agent(ONE_SHOT, "", "");
        let (state, spare) = (repo.project().state, repo.worktree(".spare"));
        write(
            &spare.join(if is_ours { "ready" } else { "notes" }),
            &format!("{}\n", state.display()),
        );
        write(&state.join("spare-root"), spare.parent().unwrap().to_str().unwrap());
        repo.ok(&["list"]);
        eventually("it has been looked at", || !state.join("spare-root").exists());
        assert_eq!(spare.exists(), !is_ours);
    }
}

#[test]
fn a_restored_session_takes_a_folder_and_gets_its_own_work_back() {
    let (repo, folder) = with_pool();
    let (worktree, untouched) = (repo.worktree("first"), inode(&folder.join("src/kept.txt")));
    for path in ["src/edited.txt", "src/new.txt", ".env", "node_modules/p0/lib/0.js"] {
        write(&worktree.join(path), "mine\n");
    }
    fs::remove_file(worktree.join("src/gone.txt")).unwrap();
    let status = || repo.git_in(&worktree, &["status", "--porcelain"]);
    let before = (contents(&worktree), status());
    repo.ok(&["discard", "first"]);
    eventually("the pool is ready again", || folder.with_file_name("ready").exists());
    pool_of(&repo, 1);
    repo.ok(&["restore", "first"]);
    assert_eq!((contents(&worktree), status()), before);
    assert_eq!(inode(&worktree.join("src/kept.txt")), untouched);
}
