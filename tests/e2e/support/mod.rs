//! What the tests share: a repository in a throw-away home, and ways to wait for things.

pub mod github;
mod inbox;
pub mod model;
pub mod postgres;
pub mod real_agents;
pub mod sessions;
pub mod terminal;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub mod volume;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use spinney::project::Project;

pub const SPINNEY: &str = env!("CARGO_BIN_EXE_spinney");
#[cfg(target_os = "linux")]
pub const WATCH_LIMIT: &str = "/proc/sys/user/max_inotify_instances";
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(40);

/// A repository with one commit on `main`, whose commands see no part of the real user's set-up.
pub struct Repo {
    _folder: tempfile::TempDir,
    /// Holds `shop`, `home` and the worktrees; tests may keep other files here.
    pub root: PathBuf,
    pub main: PathBuf,
}

impl Repo {
    pub fn new() -> Self {
        let repo = Self::init(&[]);
        repo.write("README.md", "# shop\n");
        repo.commit("First commit");
        repo
    }

    /// A repository without commits, made by `git init` with these options.
    pub fn init(options: &[&str]) -> Self {
        Self::init_in(&std::env::temp_dir(), options)
    }

    pub fn init_in(parent: &Path, options: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("sp").tempdir_in(parent).unwrap();
        let root = folder.path().canonicalize().unwrap();
        let repo = Self { main: root.join("shop"), root, _folder: folder };
        write(
            &repo.root.join("home/.gitconfig"),
            "[user]\nname = Test\nemail = test@example.com\n[gc]\nauto = 0\n[maintenance]\nauto = false\n",
        );
        // The system's folders are safe to search, and git's own folder may hold real agents.
        fs::create_dir(repo.root.join("bin")).unwrap();
        repo.provide("git");
        // These hide the real ones, and keep each notification's text in `desktop`.
        for notifier in ["notify-send", "osascript"].map(|name| repo.root.join("bin").join(name)) {
            write(
                &notifier,
                "#!/bin/sh\nfor text; do :; done\necho \"$text\" >> \"$TEST_ROOT/desktop\"\n",
            );
            fs::set_permissions(notifier, fs::Permissions::from_mode(0o755)).unwrap();
        }
        fs::create_dir(&repo.main).unwrap();
        repo.git(&[&["init", "-q", "-b", "main"], options].concat());
        repo
    }

    /// Puts a program from the real `PATH` on the test's.
    pub fn provide(&self, program: &str) {
        let found = which::which(program).unwrap_or_else(|_| panic!("{program} is not installed"));
        std::os::unix::fs::symlink(found, self.root.join("bin").join(program)).unwrap();
    }

    pub fn project(&self) -> Project {
        Project::discover_with_home(&self.main, self.root.join("state")).unwrap()
    }

    pub fn env(&self) -> Vec<(&'static str, String)> {
        let root = self.root.display();
        vec![
            ("HOME", format!("{root}/home")),
            ("SPINNEY_HOME", format!("{root}/state")),
            ("PATH", format!("{root}/bin:/usr/bin:/bin")),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("TERM", "xterm-256color".into()),
            ("LANG", "C.UTF-8".into()),
            ("GH_TELEMETRY", "0".into()),
            ("DO_NOT_TRACK", "1".into()),
            ("TEST_ROOT", root.to_string()),
        ]
    }

    /// `program` in the main checkout, with the test's environment.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env()).current_dir(&self.main);
        command
    }

    /// `SPINNEY_TEST_BINARY` names an installed binary to run in place of this build's.
    pub fn spinney(&self, args: &[&str]) -> Command {
        let installed = std::env::var("SPINNEY_TEST_BINARY");
        let mut command = self.command(installed.as_deref().unwrap_or(SPINNEY));
        command.args(args);
        command
    }

    /// Runs spinney, expects success and returns stdout.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        stdout_of(&mut self.spinney(args))
    }

    /// Runs spinney, expects exit 1 and returns stderr.
    #[track_caller]
    pub fn refused(&self, args: &[&str]) -> String {
        let output = self.spinney(args).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{args:?}: {}", describe(&output));
        String::from_utf8(output.stderr).unwrap()
    }

    /// In a user namespace that allows no file watches, as are the processes that it starts.
    #[cfg(target_os = "linux")]
    pub fn ok_without_watches(&self, args: &[&str]) -> String {
        self.provide("unshare");
        let script = format!("echo 0 > {WATCH_LIMIT} && exec \"$0\" \"$@\"");
        stdout_of(self.command("unshare").args(["-Ur", "sh", "-c", &script, SPINNEY]).args(args))
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        self.git_in(&self.main, args)
    }

    #[track_caller]
    pub fn git_in(&self, dir: &Path, args: &[&str]) -> String {
        stdout_of(self.command("git").current_dir(dir).args(args)).trim_end().to_owned()
    }

    pub fn write(&self, path: &str, content: &str) {
        write(&self.main.join(path), content);
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.main.join(path)).unwrap()
    }

    pub fn commit(&self, message: &str) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "-m", message]);
    }

    /// Commits `spinney.toml` and trusts it.
    pub fn configure(&self, config: &str) {
        self.write("spinney.toml", config);
        self.git(&["add", "spinney.toml"]);
        self.git(&["commit", "-q", "-m", "Configure", "spinney.toml"]);
        write(&spinney::config::trusted_file(&self.project()), config);
    }
}

pub fn write(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{:?}: {}", command.get_args(), describe(&output));
    String::from_utf8(output.stdout).unwrap()
}

fn describe(output: &Output) -> String {
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|b| String::from_utf8_lossy(b));
    format!("{}\n{stdout}{stderr}", output.status)
}

/// Waits for a condition that announces itself in no other way.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// The bytes that a process has in memory.
pub fn memory_of(pid: u32) -> u64 {
    let (mut system, pid) = (sysinfo::System::new().unwrap(), sysinfo::Pid::from_u32(pid));
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).unwrap().memory()
}
