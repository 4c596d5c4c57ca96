//! Making and provisioning a session's worktree.

mod added_files;
mod clean_checkout;
mod cloning;
mod copy_on_write;
mod creating;
mod developer_tools;
mod harness;
mod incoming;
mod kinds;
mod quick_snapshots;
mod real_tools;
mod relocating;
mod secrets;
mod shortcuts;
mod snapshots;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use spinney::config;
use spinney::process::{Cancel, Env};
use spinney::session::event::Progress;
use spinney::workspace::{Provisioner, Task, Workspace};
use spinney::worktree::create::create;
use spinney::worktree::snapshot;
use spinney::worktree::{self, Worktree};

use crate::support::{Repo, write};

/// The worktree that session `id` would get.
pub fn planned(repo: &Repo, id: u64) -> Worktree {
    let project = repo.project();
    let mut env = Env::default();
    repo.env().into_iter().for_each(|(name, value)| env.set(name, value));
    let path = worktree::root(&project, &Default::default()).join(format!("task-{id}"));
    let (branch, base) = (format!("spinney/task-{id}"), "main".into());
    Worktree { branch, base, ..Worktree::at(project, id, path, env) }
}

/// Makes the worktree ready for an agent, and returns the notes for the user.
fn prepare(worktree: &Worktree, config: &config::Worktree) -> String {
    create(worktree, false, None, |_| {}).unwrap();
    provision(worktree, config, &Cancel::default(), &drop).unwrap().join("\n")
}

pub fn provision(
    worktree: &Worktree,
    config: &config::Worktree,
    cancel: &Cancel,
    report: &(dyn Fn(Progress) + Sync),
) -> anyhow::Result<Vec<String>> {
    let config = config::Config { worktree: config.clone(), ..Default::default() }.into();
    let workspace =
        &Workspace { project: worktree.project.clone(), config, env: worktree.env.clone() };
    let task = Task { cancel, report, logs: &worktree.project.state };
    Provisioner { workspace, worktree, task }
        .provision(&snapshot::of_new_checkout(worktree, false)?)
}

fn new_session(repo: &Repo) -> (Worktree, String) {
    let worktree = planned(repo, 1);
    let notes = prepare(&worktree, &Default::default());
    (worktree, notes)
}

fn ignoring(rules: &str) -> Repo {
    let repo = Repo::new();
    repo.write(".gitignore", rules);
    repo.commit("Ignore");
    repo
}

#[track_caller]
fn read(worktree: &Worktree, path: &str) -> String {
    fs::read_to_string(worktree.path.join(path)).unwrap()
}

fn status(repo: &Repo, checkout: &Path) -> String {
    repo.git_in(checkout, &["status", "--porcelain", "--untracked-files=all"])
}

fn write_script(path: &Path, body: &str) {
    write(path, &format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}
