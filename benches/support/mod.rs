//! What the benchmarks share: a throw-away home, sample repositories, timing and tables.
#![allow(dead_code)]

pub mod client;
pub mod figures;
pub mod sample;
pub mod terminal;
pub mod usage;
#[path = "../../tests/e2e/support/volume.rs"]
pub mod volume;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub const SPINNEY: &str = match option_env!("SPINNEY_BENCH_BINARY") {
    Some(another_build) => another_build,
    None => env!("CARGO_BIN_EXE_spinney"),
};
const PATIENCE: Duration = Duration::from_secs(180);

/// A spinney for every sandbox to run in place of this build's.
pub static OTHER_BINARY: OnceLock<PathBuf> = OnceLock::new();

fn binary() -> &'static Path {
    OTHER_BINARY.get().map_or(Path::new(SPINNEY), PathBuf::as_path)
}

/// Runs commands in `repo` with a home and a state of their own, and shuts spinney down afterwards.
pub struct Sandbox {
    pub repo: PathBuf,
    pub home: PathBuf,
}

impl Sandbox {
    pub fn new(repo: &Path, home: &Path) -> Self {
        write(
            &home.join(".gitconfig"),
            "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n[maintenance]\nauto = false\n",
        );
        fs::create_dir_all(repo).unwrap();
        Self { repo: repo.into(), home: home.into() }
    }

    /// Writes the user's own config, which needs no trust. It must name an agent, so that spinney
    /// does not look for a real one.
    pub fn configure(&self, config: &str) {
        write(&self.home.join(".config/spinney/config.toml"), format!("notify = false\n{config}"));
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let inherited = ["PATH", "SPINNEY_LOG"].map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(inherited.into_iter().flatten()).current_dir(&self.repo);
        command.env("HOME", &self.home).env("SPINNEY_HOME", self.home.join("state"));
        command.envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("TERM", "xterm-256color"),
            ("LANG", "C.UTF-8"),
        ]);
        command
    }

    #[track_caller]
    pub fn spinney(&self, args: &[&str]) -> String {
        run(self.command(binary()).args(args))
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        run(self.command("git").args(args))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if self.home.join("state").exists() {
            let _ = self.command(binary()).arg("shutdown").output();
        }
    }
}

/// Expects success and returns stdout.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (program, said) = (command.get_program(), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{program:?} {:?}: {said}", command.get_args());
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// Looks often enough to be part of a timing.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_micros(200).max(started.elapsed() / 100));
    }
}

/// A program to compare with. If it is not on `PATH`, says how to install it.
pub fn peer(program: &str, install: &str) -> Option<PathBuf> {
    let found = which::which(program);
    found.inspect_err(|_| eprintln!("Leaving out {program}. To compare with it: {install}")).ok()
}

/// The words after `cargo bench --bench NAME --`. Ends the program at one that is not `known`.
pub struct Choices(Vec<String>);

impl Choices {
    pub fn parse(known: &[&str]) -> Self {
        let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
        let is_count = |word: &str| word.parse::<std::num::NonZeroUsize>().is_ok();
        if let Some(word) = words.iter().find(|it| !known.contains(&&***it) && !is_count(it)) {
            eprintln!("`{word}` is neither a number of rounds nor one of: {}", known.join(", "));
            std::process::exit(2);
        }
        Self(words)
    }

    /// Those of `group` that were named, or all if none was.
    pub fn among<'a>(&self, group: &[&'a str]) -> Vec<&'a str> {
        let named = group.iter().copied().filter(|name| self.0.iter().any(|word| word == name));
        Some(named.collect::<Vec<_>>()).filter(|it| !it.is_empty()).unwrap_or(group.to_vec())
    }

    pub fn rounds(&self) -> Option<usize> {
        self.0.iter().find_map(|word| word.parse().ok())
    }
}
