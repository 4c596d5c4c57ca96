//! Snapshots, diffs, landing and removal, against real git.

mod base;
mod changes;
mod conflicts;
mod merge_queue;
mod removal;
mod slow_removal;
mod squash;
mod strategies;
mod undo;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use spinney::landing::{self, BaseMove, Combined, Committer};
use spinney::process::{Cancel, Env};
use spinney::session::SessionName;
use spinney::session::changes::Snapshot;
use spinney::session::outcome::Assembled;
use spinney::session::queue::{Batch, Member};
use spinney::workspace::{Task, Workspace};
use spinney::worktree::create::create;
use spinney::worktree::record;
use spinney::worktree::remove::remove;
use spinney::worktree::restore::restore;
use spinney::worktree::snapshot;
use spinney::worktree::{self, Worktree};

use crate::support::{Repo, write};

/// A repository and one session's worktree.
struct Scene {
    repo: Repo,
    tree: Worktree,
}

impl Scene {
    fn new() -> Self {
        Self::of(shop(&[]))
    }

    fn of(repo: Repo) -> Self {
        let scene = Self::unmade(repo);
        create(&scene.tree, false, None, |_| {}).unwrap();
        scene.provision();
        scene
    }

    fn unmade(repo: Repo) -> Self {
        let mut env = Env::default();
        repo.env().into_iter().for_each(|(name, value)| env.set(name, value));
        let path = repo.root.join("work trees/one");
        let (branch, base) = ("spinney/one".into(), "main".into());
        Self { tree: Worktree { branch, base, ..Worktree::at(repo.project(), 1, path, env) }, repo }
    }

    fn provision(&self) {
        crate::worktrees::provision(&self.tree, &Default::default(), &Cancel::default(), &drop)
            .unwrap();
    }

    fn write(&self, path: &str, content: &str) {
        write(&self.tree.path.join(path), content);
    }

    #[track_caller]
    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.tree.path.join(path)).unwrap()
    }

    #[track_caller]
    fn git(&self, args: &[&str]) -> String {
        self.repo.git_in(&self.tree.path, args)
    }

    fn commit_on_main(&self, path: &str, content: &str) {
        self.repo.write(path, content);
        self.repo.git(&["add", "-f", path]);
        self.repo.git(&["commit", "-qm", "Work on main", path]);
    }

    fn script(&self, path: &str, body: &str) {
        let path = self.repo.main.join(path);
        write(&path, &format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    fn changed(&self) -> Vec<String> {
        let snapshot = snapshot::take(&self.tree).unwrap();
        let paths = self.tree.repo().changed_paths(&snapshot.base_tree, &snapshot.tree).unwrap();
        paths.iter().map(|path| path.display().to_string()).collect()
    }

    #[track_caller]
    fn combine(&self) -> Combined {
        landing::combine(&self.tree, &snapshot::take(&self.tree).unwrap().tree, &[]).unwrap()
    }

    /// The worktree's files as an approved change, on the base's tip.
    fn assemble(&self) -> Result<Batch> {
        let Snapshot { tree, base_tree, .. } = snapshot::take(&self.tree)?;
        let (name, message) =
            (SessionName::parse("one").unwrap(), "feat: land it\n\n#42 stays".into());
        let member =
            Member { id: 1, name, tree, base_tree, part: None, message, time: Default::default() };
        match landing::assemble(&[(self.tree.clone(), &member)], &[])? {
            Assembled::Ready(batch) => Ok(batch),
            Assembled::Conflict | Assembled::Edited => anyhow::bail!("it does not fit"),
        }
    }

    fn publish(&self, batch: &Batch, cancel: &Cancel) -> Result<BaseMove> {
        let Worktree { project, env, .. } = self.tree.clone();
        let workspace = Workspace { project, config: Default::default(), env };
        let task = Task { cancel, report: &drop, logs: &workspace.project.state };
        let mut committer = Committer::new(&workspace, batch.snapshot.clone(), None, task);
        landing::land(&mut committer, batch, std::slice::from_ref(&self.tree))
    }

    fn try_land(&self) -> Result<BaseMove> {
        self.publish(&self.assemble()?, &Cancel::default())
    }

    #[track_caller]
    fn land(&self) {
        let published = self.try_land().unwrap();
        let BaseMove::Landed { commit } = published else { panic!("{published:?}") };
        assert_eq!(commit.as_str(), self.repo.git(&["rev-parse", "main"]));
    }

    /// The error of a landing that must leave the base where it is.
    #[track_caller]
    fn refusal(&self) -> String {
        let before = self.repo.git(&["rev-parse", "main"]);
        let error = format!("{:#}", self.try_land().unwrap_err());
        assert_eq!(self.repo.git(&["rev-parse", "main"]), before);
        error
    }

    #[track_caller]
    fn remove_and_restore(&self) {
        for _ in 0..2 {
            remove(&self.tree).unwrap();
        }
        worktree::empty_trash(&self.tree.project, |_, _| {}).unwrap();
        assert_eq!(fs::read_dir(self.tree.path.parent().unwrap()).unwrap().count(), 0);
        assert_eq!(self.repo.git(&["branch", "--list", "spinney/*"]), "");
        assert_eq!(self.repo.git(&["worktree", "list"]).lines().count(), 1);
        self.repo.git(&["gc", "-q", "--prune=now"]);
        for _ in 0..2 {
            restore(&self.tree, |_| {}).unwrap();
        }
        assert!(record::is_ours(&self.tree));
    }
}

fn shop(options: &[&str]) -> Repo {
    let repo = Repo::init(options);
    repo.write(".gitignore", "node_modules/\n.env\n.claude/\n*.log\n");
    for path in ["a.txt", "b.txt", "src/c.txt", "docs/d.txt"] {
        repo.write(path, &format!("{path}\n"));
    }
    repo.commit("First commit");
    repo.write("node_modules/dep/index.js", "dep\n");
    repo.write(".env", "KEY=main\n");
    repo.write(".claude/settings.json", "{}\n");
    repo
}
