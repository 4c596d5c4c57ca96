//! The promises, as they must hold once spinney has recovered from a kill.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::killer::Victim;
use super::world::{Life, NAMES, World};
use crate::support::Repo;

/// With the ids of what is staged.
pub fn users_work(repo: &Repo) -> String {
    repo.git(&["--no-optional-locks", "status", "--porcelain=v2", "--ignored", "-uall"])
}

impl World {
    pub fn check(&self) {
        assert_eq!(users_work(&self.repo), self.users_work, "the user's checkout has changed");
        self.check_base();
        self.check_worktrees();
        self.until("git has no lock", || self.git_locks().is_empty());
        self.until("no process is left over", || self.has_no_orphans());
    }

    /// It has all that was approved, once, and nothing else.
    fn check_base(&self) {
        let mut expected = BTreeSet::from([format!("main:base.big:version {}", self.base_version)]);
        for (name, session) in NAMES.iter().zip(&self.sessions) {
            let (kinds, version) = match session.life {
                Life::Landed => (["txt", "big"], session.version),
                _ if session.kept > 0 => (["txt", "big"], session.kept),
                _ => (["txt", "gone"], 0),
            };
            expected.extend(kinds.map(|kind| format!("main:{name}.{kind}:version {version}")));
        }
        let found = self.repo.git(&["grep", "^version", "main"]);
        assert_eq!(found.lines().map(String::from).collect::<BTreeSet<_>>(), expected);
        let log = self.repo.git(&["log", "--first-parent", "--format=%s", "main"]);
        let subjects: Vec<_> = log.lines().filter(|it| it.contains("landing")).collect();
        assert_eq!(subjects.len(), BTreeSet::from_iter(&subjects).len(), "landed twice:\n{log}");
    }

    /// Since `before`, the base has one commit for each of `group`, and their records say so.
    pub fn check_one_commit_each(&self, group: &[usize], before: &str) {
        let git = |args: &[&str]| self.repo.git(args);
        let commits = git(&["rev-list", "--first-parent", &format!("{before}..main")]);
        assert_eq!(commits.lines().count(), group.len(), "{}", git(&["log", "--stat", "main"]));
        for which in group {
            let (name, session) = (NAMES[*which], &self.sessions[*which]);
            let is_own = |commit: &&str| {
                let files = git(&["diff", "--name-only", &format!("{commit}^"), commit]);
                !files.is_empty() && files.lines().all(|it| it.starts_with(&format!("{name}.")))
            };
            let commit = commits.lines().find(is_own).expect("its commit has other work too");
            let view = self.settled(name);
            if session.life == Life::Landed {
                assert_eq!(view["commit"], commit, "the commit of {name}");
            } else {
                let from = view["from"].as_str().unwrap();
                git(&["merge-base", "--is-ancestor", commit, from]);
                assert_eq!(self.run(&["diff", name]).stdout, b"", "{name} has changes left");
            }
        }
    }

    fn check_worktrees(&self) {
        for (name, session) in NAMES.iter().zip(&self.sessions) {
            let dir = self.repo.worktree(name);
            assert_eq!(dir.exists(), session.life == Life::Open, "the worktree of {name}");
            if session.life != Life::Open {
                continue;
            }
            let read = |file: &str| fs::read_to_string(dir.join(file)).ok();
            let version = format!("version {}\n", session.version);
            let numbers: String = (1..=3000).map(|number| format!("{number}\n")).collect();
            assert!(read(&format!("{name}.big")) == Some(numbers + &version), "{name}.big");
            assert_eq!(read(&format!("{name}.txt")), Some(version.clone()));
            assert_eq!(read(&format!("{name}.secret")), Some(version));
            assert_eq!(read(&format!("{name}.gone")), None);
            assert_eq!(read("node_modules/dep").as_deref(), Some("mine\n"));
        }
    }

    pub fn git_locks(&self) -> Vec<PathBuf> {
        let walk =
            ignore::WalkBuilder::new(self.repo.main.join(".git")).standard_filters(false).build();
        let is_lock = |path: &PathBuf| {
            path.extension().is_some_and(|it| it == "lock" || it == "new")
                || path.ends_with("locked")
        };
        walk.flatten().map(ignore::DirEntry::into_path).filter(is_lock).collect()
    }

    fn has_no_orphans(&self) -> bool {
        let named = NAMES.iter().zip(&self.sessions);
        let open: Vec<_> = named.filter(|(_, it)| it.life == Life::Open).map(|it| *it.0).collect();
        let all = self.killer.processes();
        let count = |role| all.iter().filter(|it| it.role == Some(role)).count();
        count(Victim::Daemon) <= 1
            && count(Victim::Host) <= open.len()
            && all.iter().filter_map(|it| it.session.as_deref()).all(|name| open.contains(&name))
    }

    /// For when every session has landed.
    pub fn check_nothing_is_left(&self) {
        let locks: Value = serde_json::from_slice(&self.run(&["locks", "--json"]).stdout).unwrap();
        assert_eq!([&locks[0]["holders"], &locks[0]["waiting"]], [&Value::Array(Vec::new()); 2]);
        let sessions = self.run(&["list", "--all", "--json"]).stdout;
        let branches = self.repo.git(&["branch", "--list", "spinney/*"]);
        assert_eq!(branches, "", "{}", String::from_utf8_lossy(&sessions));
        assert!(self.run(&["shutdown"]).status.success());
        self.until("every process has gone", || self.killer.processes().is_empty());
        let records = fs::read_dir(self.repo.main.join(".git/worktrees")).into_iter().flatten();
        let records: Vec<_> = records.collect();
        assert!(records.is_empty(), "git still knows of {records:?}");
        self.repo.git(&["fsck", "--no-dangling"]);
    }
}
