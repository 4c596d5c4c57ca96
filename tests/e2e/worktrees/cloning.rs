//! What is cloned, how faithfully, and when `setup` is due.

use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::*;
use crate::support::{assert_contains, stdout_of};
use spinney::worktree::create::create;

fn cloned(worktree: &Worktree) -> Vec<PathBuf> {
    let provided = worktree.provided().unwrap().cloned.into_iter();
    provided.filter(|path| worktree.path.join(path).exists()).collect()
}

#[test]
fn dependencies_are_found_at_any_depth_without_config() {
    let repo = ignoring("node_modules/\nvendor/\ntarget/\n.env*\ndist/\n");
    for tracked in ["web/app/package.json", "api/app.py", "core/Cargo.toml", "java/pom.xml"] {
        repo.write(tracked, "");
    }
    repo.commit("Add packages");
    repo.write("api/py/.gitignore", "*\n");
    let files = ".env .env.production web/app/.env.local web/app/node_modules/a/a.js vendor/a.php \
                 api/py/pyvenv.cfg core/target/a java/target/a dist/node_modules/a";
    files.split(' ').for_each(|path| repo.write(path, "x"));
    let (worktree, notes) = new_session(&repo);
    let expected = ".env api/py core/target vendor web/app/.env.local web/app/node_modules";
    assert_eq!(cloned(&worktree), expected.split(' ').map(PathBuf::from).collect::<Vec<_>>());
    assert_contains(&notes, "Cloned .env, api/py, core/target, vendor and 2 more");
    assert_contains(&notes, "copy");
    assert_eq!(status(&repo, &worktree.path), "");
}

#[test]
fn clone_and_worktreeinclude_choose_among_ignored_paths() {
    let repo = ignoring("node_modules\nbuild\n*.key\n");
    repo.write(".worktreeinclude", "\u{feff}# ours\r\n\r\nbuild/cache/\r\nloose\r\n");
    for path in ["node_modules/a", "build/cache/a", "build/b", "a.key", "prod.key", "loose"] {
        repo.write(path, "x");
    }
    let worktree = planned(&repo, 1);
    let clone = Some(vec!["*.key".into(), "!prod.key".into()]);
    prepare(&worktree, &config::Worktree { clone, ..Default::default() });
    assert_eq!(cloned(&worktree), ["a.key", "build/cache"].map(PathBuf::from));
}

#[test]
fn tracked_files_and_other_worktrees_are_never_cloned() {
    let repo = ignoring("vendor\n");
    repo.git(&["switch", "-qc", "patched"]);
    repo.write("vendor/patched.php", "branch");
    repo.git(&["add", "-f", "vendor"]);
    repo.commit("Track a patch");
    repo.git(&["switch", "-q", "main"]);
    repo.write("vendor/patched.php", "main");
    repo.write("vendor/lib/a.php", "a");
    repo.git(&["worktree", "add", "-q", "vendor/other"]);
    let worktree = Worktree { base: "patched".into(), ..planned(&repo, 1) };
    prepare(&worktree, &Default::default());
    assert_eq!(cloned(&worktree), [PathBuf::from("vendor/lib")]);
    assert_eq!(read(&worktree, "vendor/patched.php"), "branch");
}

#[test]
fn a_clone_keeps_modes_and_times_and_shares_no_file_with_its_source() {
    let repo = ignoring("node_modules\n");
    let source = repo.main.join("node_modules");
    write_script(&source.join("sealed/run"), "true");
    fs::hard_link(source.join("sealed/run"), source.join("twin")).unwrap();
    symlink(source.join("twin"), source.join("sealed/link")).unwrap();
    stdout_of(repo.command("mkfifo").arg(source.join("pipe")));
    let odd = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"caf\xe9");
    let has_odd_name = fs::write(source.join(odd), "odd").is_ok();
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    fs::File::open(source.join("twin")).unwrap().set_modified(long_ago).unwrap();
    let seal = |dir: &Path, mode| {
        fs::set_permissions(dir.join("sealed"), fs::Permissions::from_mode(mode)).unwrap();
    };
    seal(&source, 0o555);

    let clone = new_session(&repo).0.path.join("node_modules");
    let run = clone.join("sealed/run").metadata().unwrap();
    assert_eq!((run.mode() & 0o777, run.nlink(), run.modified().unwrap()), (0o755, 1, long_ago));
    assert_eq!(clone.join("sealed").metadata().unwrap().mode() & 0o777, 0o555);
    assert_eq!(clone.join("sealed/link").canonicalize().unwrap(), clone.join("twin"));
    assert_eq!(clone.join(odd).exists(), has_odd_name);
    assert!(!clone.join("pipe").exists());
    seal(&source, 0o755);
    seal(&clone, 0o755);
}

#[test]
fn build_output_is_older_than_the_sources_even_if_built_after_the_checkout() {
    let repo = ignoring("target\n");
    repo.write("Cargo.toml", "");
    repo.commit("Add a crate");
    let worktree = planned(&repo, 1);
    create(&worktree, false, None, |_| {}).unwrap();
    repo.write("target/debug/deps/shop-1", "built from main");
    repo.write("target/debug/shop", "built from main");
    prepare(&worktree, &Default::default());
    let time = |path| worktree.path.join(path).metadata().unwrap().modified().unwrap();
    assert!(time("target/debug/deps/shop-1") < time("Cargo.toml"));
    assert!(!worktree.path.join("target/debug/shop").exists());
}

#[test]
fn huge_build_output_is_cloned_only_copy_on_write() {
    let repo = ignoring("target\n");
    repo.write("Cargo.toml", "");
    repo.commit("Add a crate");
    fs::create_dir(repo.main.join("target")).unwrap();
    fs::File::create(repo.main.join("target/huge")).unwrap().set_len(3 << 30).unwrap();
    let shares =
        reflink_copy::reflink(repo.main.join("README.md"), repo.root.join("probe")).is_ok();
    let (worktree, notes) = new_session(&repo);
    assert_contains(&notes, if shares { "target copy-on-write" } else { "Left out target" });
    assert_eq!(worktree.path.join("target").exists(), shares);
}

#[test]
fn provisioning_again_fills_gaps_and_overwrites_nothing() {
    let repo = ignoring("node_modules\n.env\n");
    repo.write("node_modules/a", "a");
    repo.write(".env", "A=1");
    let worktree = planned(&repo, 1);
    create(&worktree, false, None, |_| {}).unwrap();
    let cancel = Cancel::default();
    let stop = |step| {
        if matches!(step, Progress::Doing(what) if what.contains("node_modules")) {
            cancel.cancel();
        }
    };
    assert!(provision(&worktree, &Default::default(), &cancel, &stop).is_err());
    write(&worktree.path.join(".spinney-staging/half"), "");
    write(&worktree.path.join(".env"), "A=2");

    prepare(&worktree, &Default::default());
    assert_eq!(read(&worktree, ".env"), "A=2");
    assert_eq!(read(&worktree, "node_modules/a"), "a");
    assert_eq!(status(&repo, &worktree.path), "");
}

#[test]
fn hooks_in_an_ignored_folder_run_in_the_worktree() {
    let repo = Repo::new();
    repo.write(".husky/_/.gitignore", "*");
    write_script(&repo.main.join(".husky/_/pre-commit"), "pwd -P > \"$TEST_ROOT/ran\"");
    repo.git(&["config", "core.hooksPath", ".husky/_"]);
    let (worktree, _) = new_session(&repo);
    repo.git_in(&worktree.path, &["commit", "-q", "--allow-empty", "-m", "Try"]);
    assert_eq!(Path::new(repo.read("../ran").trim_end()), worktree.path);
}
