//! Random work, stacks, approvals and rewrites of the base. After each step main holds exactly the approved
//! changes and the user's own commits, and each session still has all that was written in it.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::changes::changed;
use super::counted;
use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, assert_contains, write};

type Files = BTreeSet<String>;

/// Every write makes a new file, so that a file's name tells whose it is.
struct World {
    repo: Repo,
    dice: TestRng,
    last_name: usize,
    main: Files,
    /// The files of each session that have not landed.
    open: BTreeMap<String, Files>,
    landed: BTreeMap<String, Files>,
    /// The session that each builds on.
    parents: BTreeMap<String, String>,
    /// The file of main's tip, while that is a commit of the user's.
    users_tip: Option<String>,
}

impl World {
    fn roll(&mut self, sides: usize) -> usize {
        self.dice.next_u32() as usize % sides
    }

    fn name(&mut self, kind: &str) -> String {
        self.last_name += 1;
        format!("{kind}{:03}", self.last_name)
    }

    fn pick(&mut self, names: Vec<String>) -> Option<String> {
        let at = self.roll(names.len().max(1));
        names.into_iter().nth(at)
    }

    fn start(&mut self, parent: Option<String>) {
        let (name, file) = (self.name("s"), self.name("f"));
        let prompt = format!("Add {name}\ndo: echo {file} > {file}");
        let mut args = vec!["new", "--name", &name, "--prompt", &prompt];
        args.extend(parent.iter().flat_map(|parent| ["--on", parent]));
        self.repo.ok(&args);
        self.repo.wait(&name, "ready");
        self.parents.extend(parent.map(|parent| (name.clone(), parent)));
        self.open.insert(name, [file].into());
    }

    /// Waits for each child to take in what its parent has done.
    fn settle(&self) {
        for name in self.open.keys() {
            self.repo.ok(&["check", name]);
            self.repo.wait(name, "ready,paused");
        }
    }

    fn reopen(&mut self) {
        let Some(name) = self.pick(self.landed.keys().cloned().collect()) else { return };
        let file = self.name("f");
        self.repo.ok(&["send", &name, &format!("do: echo {file} > {file}")]);
        self.repo.wait(&name, "ready");
        self.landed.remove(&name);
        self.open.insert(name, [file].into());
    }

    fn work_in(&mut self, name: &str) {
        let (file, worktree) = (self.name("f"), self.repo.worktree(name));
        if self.roll(2) == 0 {
            self.repo.ok(&["send", name, &format!("do: echo {file} > {file}")]);
            self.repo.wait(name, "ready");
        } else {
            write(&worktree.join(&file), &file);
            self.repo.git_in(&worktree, &["add", "-A"]);
            self.repo.git_in(&worktree, &["commit", "-qm", "Work"]);
        }
        self.open.entry(name.into()).or_default().insert(file);
    }

    fn approve(&mut self, names: &[String], keeps: bool) {
        let mut args = vec!["approve"];
        args.extend(names.iter().map(String::as_str).chain(keeps.then_some("--keep")));
        if names.iter().any(|it| self.parents.get(it).is_some_and(|it| !names.contains(it))) {
            return assert_contains(&self.repo.refused(&args), "builds on");
        }
        self.repo.ok(&args);
        self.users_tip = None;
        self.parents.retain(|child, parent| !names.contains(if keeps { child } else { parent }));
        for name in names {
            let files = self.open.remove(name).unwrap();
            self.main.extend(files.clone());
            match keeps {
                true => self.work_in(name),
                false => drop(self.landed.insert(name.clone(), files)),
            }
        }
    }

    fn commit_as_user(&mut self, options: &[&str]) {
        let file = self.name("f");
        self.repo.write(&file, &file);
        self.repo.git(&["add", &file]);
        self.repo.git(&[&["commit", "-qm", "Mine"], options].concat());
        self.main.insert(file.clone());
        self.users_tip = Some(file);
    }

    fn rewrite_base(&mut self) {
        let Some(file) = self.users_tip.take() else { return self.commit_as_user(&[]) };
        self.main.remove(&file);
        if self.roll(2) == 0 {
            self.repo.git(&["reset", "-q", "--hard", "HEAD~"]);
        } else {
            self.repo.git(&["rm", "-q", &file]);
            self.commit_as_user(&["--amend"]);
        }
    }

    fn undo(&mut self) {
        let Some(name) = self.pick(self.landed.keys().cloned().collect()) else { return };
        self.repo.ok(&["undo", &name]);
        let files = self.landed.remove(&name).unwrap();
        self.main.retain(|file| !files.contains(file));
        self.open.insert(name, files);
        self.users_tip = None;
    }

    fn step(&mut self) {
        let all: Vec<_> = self.open.keys().cloned().collect();
        let Some(name) = self.pick(all.clone()).filter(|_| all.len() > 1) else {
            return self.start(None);
        };
        match self.roll(15) {
            0 => self.start(None),
            1 | 2 => self.work_in(&name),
            3 => self.approve(&[name], false),
            4 => self.approve(&[name], true),
            5 => self.approve(&all, false),
            6 | 7 => self.rewrite_base(),
            8 => self.undo(),
            9 => drop(self.repo.ok(&["sync", &name])),
            10 => drop(self.repo.ok(&["stop", &name])),
            11 | 12 => self.start(Some(name)),
            13 => self.reopen(),
            // In a child, this would bring in the commits of the base that its parent lacks.
            _ if self.parents.contains_key(&name) => {}
            _ => {
                let merge = ["merge", "-q", "--autostash", "--no-edit", "main"];
                self.repo.git_in(&self.repo.worktree(&name), &merge);
            }
        }
    }
}

fn play(strategy: &str) {
    let seeds = std::env::var("SPINNEY_TEST_SEEDS").map_or(1, |it| it.parse().unwrap());
    for seed in 0..seeds {
        let tables = format!("[landing]\nstrategy = '{strategy}'\n{}", counted("true"));
        let mut key = [seed; 32];
        key[..strategy.len()].copy_from_slice(strategy.as_bytes());
        let dice = TestRng::from_seed(RngAlgorithm::ChaCha, &key);
        let (repo, (main, open, landed, parents)) =
            (Repo::with_agent(ONE_SHOT, "", &tables), Default::default());
        let mut world =
            World { repo, dice, last_name: 0, main, open, landed, parents, users_tip: None };
        for step in 0..45 {
            world.step();
            world.settle();
            let listed = world.repo.git(&["ls-tree", "--name-only", "main"]);
            let found: Files =
                listed.lines().filter(|it| it.starts_with('f')).map(Into::into).collect();
            assert_eq!(found, world.main, "seed {seed}, step {step}");
            for (name, files) in &world.open {
                let found = Files::from_iter(changed(&world.repo, name));
                assert_eq!(found, *files, "{name}, seed {seed}, step {step}");
            }
        }
    }
}

#[test]
fn only_approved_changes_land_by_squash() {
    play("squash");
}

#[test]
fn only_approved_changes_land_by_rebase() {
    play("rebase");
}

#[test]
fn only_approved_changes_land_by_merge() {
    play("merge");
}
