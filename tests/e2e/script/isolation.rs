//! What a command sees from inside the view of a clean checkout.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use spinney::process::{self, Cancel};
use spinney::script::isolation::{self, View};
use spinney::script::{self, Ending, Progress, Script};

use crate::locks::{User, status};
use crate::script::scripts::{config, script};
use crate::support::{Repo, SPINNEY, assert_contains, eventually, stdout_of, write};

const NOBODY: u32 = 65534;

struct Checkouts {
    repo: Repo,
    view: View,
}

impl Checkouts {
    /// A main checkout, a clean one and a session's, whose `src/app` each say which they are.
    /// `None` where the system has no namespaces.
    fn under(root: &str) -> Option<Self> {
        process::set_own_path(SPINNEY);
        if !isolation::is_available() {
            let unshare = Command::new("unshare").args(["-Urm", "true"]).output();
            let is_root = rustix::process::geteuid().is_root();
            assert!(is_root || !unshare.is_ok_and(|it| it.status.success()), "unshare works");
            eprintln!("skipped: this system refuses mount namespaces");
            return None;
        }
        let repo = crate::locks::repo();
        repo.write("src/app", "main\n");
        repo.write("config/routes", "main\n");
        repo.commit("Add an app");
        let [checkout, sibling] = ["clean", "sibling"].map(|name| {
            let path = repo.root.join(root).join(name);
            repo.git(&["worktree", "add", "-q", "--detach", path.to_str().unwrap()]);
            write(&path.join("src/app"), &format!("{name}\n"));
            write(&path.join("config/routes"), &format!("{name}\n"));
            path
        });
        let (main, readable) = (Some(repo.main.clone()), vec![repo.main.join(".git")]);
        let view = View { checkout, main, readable, aliases: vec![sibling], hidden: vec![] };
        Some(Self { repo, view })
    }

    fn script(&self, command: &str, locks: &[&str]) -> Script {
        let mut script = script(&self.repo, command, locks);
        script.env.set("MAIN", &self.repo.main);
        script.env.set("SIBLING", &self.view.aliases[0]);
        let (dir, log) = (self.view.checkout.clone(), self.repo.root.join("log"));
        Script { dir, log, view: Some(self.view.clone()), ..script }
    }

    fn run(&self, script: &Script, on_progress: impl FnMut(Progress)) -> anyhow::Result<Ending> {
        script::run(&self.repo.project(), &config(), script, &Cancel::default(), on_progress)
    }

    /// What `command` prints, as words. It must succeed and leave the real folders as they were.
    #[track_caller]
    fn words(&self, command: &str) -> String {
        let listing = || [&self.repo.main, &self.view.checkout].map(|dir| paths_in(dir));
        let (before, script) = (listing(), self.script(&format!("set -e; {command}"), &[]));
        let ending = self.run(&script, drop).unwrap();
        let log = fs::read_to_string(&script.log).unwrap();
        assert_eq!(ending, Ending::Code(0), "{log}");
        assert_eq!(listing(), before);
        log.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn add_readable(&mut self, path: &str, content: &str) {
        self.repo.write(path, content);
        self.view.readable.push(self.repo.main.join(path));
    }
}

fn paths_in(dir: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(dir);
    walk.standard_filters(false).sort_by_file_path(Ord::cmp);
    walk.build().map(|entry| entry.unwrap().into_path()).collect()
}

#[test]
fn every_checkout_shows_the_tree_under_test_and_git_works() {
    for root in ["trees", "shop/.worktrees"] {
        let Some(it) = Checkouts::under(root) else { return };
        it.repo.write("only-in-main", "");
        let read = "cat src/app $MAIN/src/app $SIBLING/src/app; test ! -e $MAIN/only-in-main";
        assert_eq!(it.words(read), "clean clean clean");
        assert_eq!(it.words("pwd -P"), it.view.checkout.to_str().unwrap());
        assert_eq!(it.words("test -d $MAIN/.git; git diff --name-only main -- src"), "src/app");
        it.words("echo edited > $MAIN/src/app; echo lost > $MAIN/new");
        assert_eq!(fs::read_to_string(it.view.checkout.join("src/app")).unwrap(), "edited\n");
        assert_eq!(it.repo.read("src/app"), "main\n");
    }
}

#[test]
fn readable_files_stay_unless_the_checkout_has_its_own() {
    let Some(mut it) = Checkouts::under("trees") else { return };
    it.add_readable("config/master.key", "key\n");
    it.add_readable("data/deep/seed", "seed\n");
    it.add_readable(".env", "main\n");
    it.add_readable("cache/entry", "");
    it.add_readable("linked/secret", "");
    write(&it.view.checkout.join(".env"), "copy\n");
    write(&it.view.checkout.join("cache"), "file\n");
    symlink("src", it.view.checkout.join("linked")).unwrap();
    symlink("src/app", it.repo.main.join("current")).unwrap();
    let more = ["data", "current", "gone", "../home", ""].map(|path| it.repo.main.join(path));
    it.view.readable.extend(more.into_iter().chain([it.repo.root.join("home")]));
    let read = "cd $MAIN; cat config/master.key config/routes data/deep/seed .env cache current; \
                readlink current; ls linked/; test ! -e gone";
    assert_eq!(it.words(read), "key clean seed copy file clean src/app app");
}

#[test]
fn thousands_of_readable_files_need_no_open_files() {
    let Some(mut it) = Checkouts::under("trees") else { return };
    (0..3000).for_each(|n| it.add_readable(&format!("src/{}/{n}.key", n % 100), "x\n"));
    let count = "cat $MAIN/src/*/*.key | wc -l; test $(ls /proc/$PPID/fd | wc -l) -lt 50";
    assert_eq!(it.words(count), "3000");
}

#[test]
fn a_worktree_in_a_readable_folder_is_covered_too() {
    let Some(mut it) = Checkouts::under("shop/.worktrees") else { return };
    it.repo.write(".worktrees/note", "note\n");
    it.view.readable.push(it.repo.main.join(".worktrees"));
    it.view.aliases.extend([it.repo.root.clone(), it.repo.root.join("gone")]);
    it.view.aliases.extend([it.repo.main.clone(), it.view.checkout.clone()]);
    assert_eq!(it.words("cat ../note $SIBLING/src/app $MAIN/src/app"), "note clean clean");
}

#[test]
fn hidden_folders_are_empty_but_the_checkouts_own_packages_stay() {
    let Some(mut it) = Checkouts::under("shop/.worktrees") else { return };
    for dir in [&it.repo.root, &it.repo.main, &it.view.checkout] {
        write(&dir.join("node_modules/left-pad"), "");
    }
    it.view.hidden = [&it.repo.root, &it.repo.main].map(|dir| dir.join("node_modules")).into();
    assert_eq!(it.words("ls -A $TEST_ROOT/node_modules; ls node_modules"), "left-pad");
    it.view.main = None;
    assert_eq!(it.words("ls -A $MAIN/node_modules; cat $MAIN/src/app"), "main");
}

#[test]
fn a_view_that_cannot_be_entered_runs_nothing() {
    let Some(mut it) = Checkouts::under("trees") else { return };
    it.view.hidden.push(it.repo.root.join("home/.gitconfig"));
    let error = it.run(&it.script("touch ran", &[]), drop).unwrap_err();
    assert_contains(&error.to_string(), "so it was not run: cannot mount over");
    assert!(!it.view.checkout.join("ran").exists());
}

#[test]
fn locks_are_shared_with_the_outside_and_name_the_checked_session() {
    for (command, locks) in [("true", &["db"][..]), ("spinney lock db -- true", &[])] {
        let Some(it) = Checkouts::under("trees") else { return };
        let mut holder = Some(User::join(&it.repo, "a", "db", "cat"));
        let mut script = it.script(command, locks);
        script.env.set(process::vars::CHECKED_SESSION, "7-checked");
        let ending = it.run(&script, |progress| {
            if progress != Progress::Running {
                let waiter = status(&it.repo, "db").waiting.remove(0);
                assert_eq!(waiter.session.as_deref(), Some("7-checked"));
                holder.take().unwrap().finish();
            }
        });
        assert_eq!((ending.unwrap(), holder.is_none()), (Ending::Code(0), true));
    }
}

#[test]
fn a_time_out_ends_every_process() {
    let Some(it) = Checkouts::under("trees") else { return };
    let mut script = it.script("env -i setsid sleep 600 & echo $!; sleep 600", &[]);
    script.timeout = Some(Duration::from_secs(2));
    assert_eq!(it.run(&script, drop).unwrap(), Ending::TimedOut);
    let pid = script::tail(&script.log, 1);
    eventually("the process is gone", || !Path::new("/proc").join(&pid).exists());
}

/// Root needs no user namespace, so it runs the tests above once more as someone who does.
#[test]
fn all_of_this_holds_for_an_ordinary_user() {
    if !rustix::process::geteuid().is_root() {
        return;
    }
    let as_nobody = |program: &Path| {
        let mut command = Command::new(program);
        command.uid(NOBODY).gid(NOBODY).current_dir("/").env("HOME", "/nonexistent");
        command
    };
    if as_nobody(SPINNEY.as_ref()).arg("--version").output().is_err() {
        return eprintln!("skipped: only root can read the build folder");
    }
    let printed = stdout_of(as_nobody(&std::env::current_exe().unwrap()).arg("isolation::"));
    assert_contains(&printed, "a_time_out_ends_every_process ... ok");
}
