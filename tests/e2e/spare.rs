//! The spare worktree: a session that takes it gets what it would have got without one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::support::sessions::{ONE_SHOT, RESIDENT};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

const FROM_SPARE: &str = "From the spare";

fn project() -> Repo {
    let repo = Repo::with_agent(RESIDENT, "", "");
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

fn spare(repo: &Repo) -> PathBuf {
    repo.worktree(".spare")
}

fn wait_for_spare(repo: &Repo) {
    eventually("the spare is ready", || spare(repo).join("ready").exists());
}

fn with_spare() -> Repo {
    let repo = project();
    new(&repo, "first", &[]);
    wait_for_spare(&repo);
    repo
}

/// Returns all that `show` says of the session.
fn new(repo: &Repo, name: &str, options: &[&str]) -> String {
    repo.ok(&[&["new", "--name", name, "--prompt", "Rest"], options].concat());
    eventually("the agent runs", || !repo.agent_log(name).is_empty());
    repo.show(name).to_string()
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

/// Starts `warm` from the spare and `cold` without one, and compares them.
#[track_caller]
fn assert_like_cold(repo: &Repo, options: &[&str]) {
    assert_contains(&new(repo, "warm", options), FROM_SPARE);
    repo.configure(&format!("{RESIDENT}\n[worktree]\nspare = false\n"));
    assert!(!new(repo, "cold", &["--base", &branch_of(repo, "warm")]).contains(FROM_SPARE));
    let [warm, cold] = ["warm", "cold"].map(|name| contents(&repo.worktree(name)));
    let differs = |path: &&PathBuf| warm.get(*path) != cold.get(*path);
    assert_eq!(warm.keys().chain(cold.keys()).find(differs), None);
    assert_eq!(repo.git_in(&repo.worktree("warm"), &["status", "--porcelain"]), "");
}

fn branch_of(repo: &Repo, name: &str) -> String {
    repo.git_in(&repo.worktree(name), &["branch", "--show-current"])
}

fn leftovers(repo: &Repo) -> usize {
    let names = repo.worktree("").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with(".spare-")).count()
}

#[test]
fn a_spare_is_unseen_and_what_has_not_changed_is_taken_as_it_is() {
    let repo = with_spare();
    assert_eq!(repo.git(&["worktree", "list"]).lines().count(), 2);
    assert_eq!(repo.git(&["branch"]).lines().count(), 2);
    let held = contents(&spare(&repo));
    assert!(!held.values().any(|(_, text)| text.contains("SECRET")));
    let dependency = held.keys().find(|path| path.ends_with("p0/lib/0.js")).unwrap();
    // Open files keep their inodes from being used again.
    let before = [Path::new("sources/src/kept.txt"), dependency]
        .map(|path| File::open(spare(&repo).join(path)).unwrap());
    let hook = repo.main.join(".git/hooks/post-checkout");
    write(&hook, "#!/bin/sh\ncat src/kept.txt >> \"$TEST_ROOT/hook\"\n");
    fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();

    assert_like_cold(&repo, &[]);
    let inode = |path| repo.worktree("warm").join(path).metadata().unwrap().ino();
    let after = ["src/kept.txt", "node_modules/p0/lib/0.js"].map(inode);
    assert_eq!(before.map(|file| file.metadata().unwrap().ino()), after);
    assert_eq!(repo.root_file("hook"), "one\none\n");
    eventually("it is turned off", || !spare(&repo).exists() && leftovers(&repo) == 0);
}

#[test]
fn whatever_changed_in_the_main_checkout_is_redone() {
    let repo = with_spare();
    let module = |path: &str| repo.main.join("node_modules").join(path);
    let time = module("p0/lib/0.js").metadata().unwrap().modified().unwrap();
    write(&module("p0/lib/0.js"), "new");
    File::open(module("p0/lib/0.js")).unwrap().set_modified(time).unwrap();
    fs::rename(module("p1/lib/100.js"), module("p1/lib/101.js")).unwrap();
    fs::remove_dir_all(module("p2")).unwrap();
    fs::remove_dir_all(module("p3")).unwrap();
    symlink(repo.main.join("docs"), module("p3")).unwrap();
    fs::remove_file(module("p4/lib/400.js")).unwrap();
    write(&module("p4/lib/400.js/bin/tool"), repo.main.to_str().unwrap());
    fs::rename(module("p5"), module("moved")).unwrap();
    fs::rename(module("p6"), module("p5")).unwrap();
    fs::set_permissions(module("p7/lib/700.js"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(module("p8"), fs::Permissions::from_mode(0o750)).unwrap();
    repo.write("docs/node_modules/new/index.js", "new");
    repo.write("target/debug/deps/shop.rlib", "rebuilt");
    repo.write("src/edited.txt", "two\n");
    fs::remove_file(repo.main.join("src/gone.txt")).unwrap();
    repo.commit("Move on");

    assert_like_cold(&repo, &[]);
    let time = |path| repo.worktree("warm").join(path).metadata().unwrap().modified().unwrap();
    assert!(time("target/debug/deps/shop.rlib") < time("src/kept.txt"));
}

#[test]
fn tampering_with_the_spare_does_not_reach_a_session() {
    let repo = with_spare();
    write(&spare(&repo).join("sources/src/kept.txt"), "two\n");
    write(&spare(&repo).join("sources/docs/.env"), "stray\n");
    let held = contents(&spare(&repo));
    let package = held.keys().find(|path| path.ends_with("p9/lib")).unwrap();
    fs::remove_dir_all(spare(&repo).join(package)).unwrap();
    assert_like_cold(&repo, &[]);
}

#[test]
fn another_base_brings_its_own_attributes() {
    let repo = with_spare();
    repo.git(&["switch", "-qc", "windows"]);
    repo.write(".gitattributes", "*.txt text eol=crlf\n");
    repo.commit("Use CRLF");
    assert_like_cold(&repo, &["--base", "windows"]);
    assert_eq!(fs::read(repo.worktree("warm").join("src/kept.txt")).unwrap(), b"one\r\n");
}

#[test]
fn new_sparse_rules_apply() {
    let repo = with_spare();
    repo.git(&["sparse-checkout", "set", "src"]);
    assert_like_cold(&repo, &[]);
    assert!(!repo.worktree("warm").join("docs").exists());
}

#[test]
fn a_spare_outlives_a_killed_daemon_and_a_half_made_one_is_swept_away() {
    let repo = project();
    new(&repo, "first", &[]);
    eventually("a spare is being made", || leftovers(&repo) > 0);
    repo.kill_daemon();
    new(&repo, "second", &[]);
    wait_for_spare(&repo);
    eventually("nothing else is left", || leftovers(&repo) == 0);
    repo.kill_daemon();
    assert_like_cold(&repo, &[]);
}

#[test]
fn ten_sessions_at_once_all_start() {
    let repo = with_spare();
    let shown: Vec<_> = std::thread::scope(|scope| {
        let repo = &repo;
        let start = |n| scope.spawn(move || new(repo, &format!("task-{n}"), &[]));
        let started: Vec<_> = (0..10).map(start).collect();
        started.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(shown.iter().any(|shown| shown.contains(FROM_SPARE)));
    for n in 0..10 {
        assert!(repo.worktree(&format!("task-{n}/node_modules/p19/lib/1999.js")).is_file());
    }
}

#[test]
fn a_tiny_project_gets_no_spare() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.write(".gitignore", "node_modules\n");
    repo.write("node_modules/one/index.js", "");
    let (project, env) = (repo.project(), spinney::process::Env::of_user());
    let (config, preparing) = (spinney::config::in_force(&project).unwrap(), 0.into());
    let keeper = spinney::worktree::Keeper {
        project: &project,
        config: &config,
        env: &env,
        preparing: &preparing,
    };
    keeper.tend(true).unwrap();
    assert!(!spare(&repo).exists() && leftovers(&repo) == 0);
}

#[test]
fn opening_the_tui_makes_a_spare_and_a_landing_refreshes_it() {
    let repo = project();
    let _ui = Terminal::spawn(&repo.spinney(&[]), 100, 30);
    wait_for_spare(&repo);
    repo.start("edit", "echo two > src/edited.txt");
    assert_contains(&repo.wait("edit", "ready").to_string(), FROM_SPARE);
    wait_for_spare(&repo);
    repo.write("node_modules/p0/lib/0.js", "upgraded");
    repo.ok(&["approve", "edit"]);
    let edited = spare(&repo).join("sources/src/edited.txt");
    eventually("it is refreshed", || fs::read(&edited).is_ok_and(|text| text == b"two\n"));
    assert!(contents(&spare(&repo)).values().any(|(_, text)| text == "upgraded"));
    assert_like_cold(&repo, &[]);
}

#[test]
fn a_folder_that_only_has_the_spares_name_is_left_alone() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    write(&spare(&repo).join("notes.txt"), "mine");
    let (project, env) = (repo.project(), spinney::process::Env::of_user());
    let (config, preparing) = (spinney::config::in_force(&project).unwrap(), 0.into());
    spinney::worktree::Keeper {
        project: &project,
        config: &config,
        env: &env,
        preparing: &preparing,
    }
    .tend(true)
    .unwrap();
    assert_eq!(fs::read(spare(&repo).join("notes.txt")).unwrap(), b"mine");
}

#[test]
fn adopt_refuses_own_dependencies_that_lead_to_the_main_checkout() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.write(".gitignore", "node_modules\n.venv\n");
    repo.write("src/a.txt", "one\n");
    repo.commit("Add sources");
    repo.write("node_modules/one/index.js", "");
    repo.write(".venv/pyvenv.cfg", "");
    let hand = repo.worktree("hand");
    repo.git(&["worktree", "add", "-qb", "hand", hand.to_str().unwrap()]);
    let adopt = || repo.spinney(&["adopt", hand.to_str().unwrap()]).output().unwrap();
    let refusal = || String::from_utf8(adopt().stderr).unwrap();
    let (link, pth) = (hand.join("node_modules/own"), hand.join(".venv/lib/site-packages/a.pth"));

    write(&hand.join("node_modules/one/index.js"), "");
    symlink(repo.main.join("src"), &link).unwrap();
    assert_contains(&refusal(), "node_modules is a link");
    fs::remove_file(&link).unwrap();
    symlink("../src", &link).unwrap();

    write(&hand.join(".venv/pyvenv.cfg"), "");
    write(&pth, repo.main.join("src").to_str().unwrap());
    assert_contains(&refusal(), ".venv is a link");
    write(&pth, hand.join("src").to_str().unwrap());
    assert!(adopt().status.success());
}
