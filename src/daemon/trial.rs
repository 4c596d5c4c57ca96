//! Runs gates for no session and without a daemon, in a scratch worktree set up as a session's is.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::jobs::Workshop;
use crate::config::{Config, Gate};
use crate::git::TreeId;
use crate::process::{Cancel, Env};
use crate::project::Project;
use crate::session::changes::Snapshot;
use crate::session::event::{GateRun, Progress};
use crate::session::name::SessionName;
use crate::session::{Origin, Spec};
use crate::worktree::{self, Claimed, Worktree};
use crate::{files, gate};

/// Far from the ids of sessions, which count up, and of their scratch worktrees, which count down.
const ID: u64 = u64::MAX / 2;

pub struct Trial<'a> {
    workshop: Workshop<'a>,
    snapshot: Snapshot,
}

/// Gives `work` a worktree of `base`, and removes it however that ends. It first clears what a
/// killed trial has left.
pub fn hold<T>(
    project: &Project,
    config: &Config,
    base: &str,
    cancel: &Cancel,
    report: &(dyn Fn(Progress) + Sync),
    work: impl FnOnce(&mut Trial) -> Result<T>,
) -> Result<T> {
    files::create_private_dir(&project.state)?;
    let turn = File::create(project.state.join("trial.lock"))?;
    ensure!(turn.try_lock().is_ok(), "another `spinney doctor --gates` is running here");
    if !project.binary().exists() {
        crate::process::keep_own_copy(&project.binary())?;
    }
    let root = worktree::root(project, &config.worktree);
    let (had_root, spec, user_env) = (root.exists(), &owner(base, &root)?, &Env::of_user());
    let worktree = &Worktree::of(project, spec, user_env.clone());
    let owner = Workshop { worktree, spec, user_env, config, cancel, report };
    owner.clear_scratch_now()?;
    let worked = in_fresh_scratch(&owner, work);
    let cleared = owner.clear_scratch_now().context("cannot remove the scratch worktree");
    if !had_root {
        remove_if_unused(&root);
    }
    cleared.and(worked)
}

/// Stands where the session would that a scratch worktree belongs to.
fn owner(base: &str, root: &Path) -> Result<Spec> {
    Ok(Spec {
        id: ID,
        name: SessionName::parse("doctor").map_err(anyhow::Error::msg)?,
        title: String::new(),
        issue: None,
        issue_repository: None,
        agent: String::new(),
        branch: String::new(),
        origin: Origin::NewBranch,
        base: base.into(),
        worktree: root.into(),
        port: 0,
        after: Vec::new(),
        remote: None,
    })
}

fn in_fresh_scratch<T>(owner: &Workshop, work: impl FnOnce(&mut Trial) -> Result<T>) -> Result<T> {
    let merge_base = owner.worktree.base_tip()?;
    let tree = owner.worktree.tree_of(&merge_base)?;
    let scratch = owner.scratch()?;
    scratch.create_scratch(&merge_base)?;
    Workshop { worktree: &scratch, ..*owner }.furnish(Claimed::default())?;
    // Furnishing may have changed the environment.
    let workshop = Workshop { worktree: &owner.scratch()?, ..*owner };
    workshop.set_up_for(tree.clone())?;
    work(&mut Trial { workshop, snapshot: Snapshot { base_tree: tree.clone(), tree, merge_base } })
}

/// A root inside the checkout is made with a `.gitignore`.
fn remove_if_unused(root: &Path) {
    let mut entries = root.read_dir().into_iter().flatten().flatten();
    if entries.all(|entry| entry.file_name() == ".gitignore") {
        let _ = fs::remove_file(root.join(".gitignore"));
        let _ = fs::remove_dir(root);
    }
}

impl Trial<'_> {
    pub fn path(&self) -> &Path {
        &self.workshop.worktree.path
    }

    /// Makes `setup` reinstall any copies of the project's code before the next gate. The edits
    /// only get a name, since a real snapshot would leave objects in the repository.
    pub fn note_edits(&mut self) {
        self.snapshot.tree = TreeId::new(format!("{}-edited", self.snapshot.tree));
    }

    /// Runs `gate` with its locks, as if `changed` had changed.
    pub fn run(&self, gate: &Gate, changed: &[PathBuf]) -> Result<GateRun> {
        let Workshop { worktree, config, cancel, report, .. } = self.workshop;
        let snapshot = &self.snapshot;
        self.workshop.set_up_for(snapshot.tree.clone())?;
        let dir = &worktree.project.session_dir(worktree.id).join("run");
        files::unless_missing(fs::remove_dir_all(dir))?;
        let run =
            gate::Run { gate, worktree, snapshot, config, dir, cancel, report }.run_on(changed)?;
        run.context("it was interrupted")
    }
}
