//! Decides where each of a tree's dependencies and copies comes from: the store or the main checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::git_settings::GitSettings;
use super::inferred::{Comparison, Outdated};
use super::inputs::{self, Inputs};
use super::store::{Entry, Rerun, STORE, Store};
use super::{Task, Workspace, python, wait_for_lock};
use crate::git::{self, TreeId, loose};
use crate::repo::oid;
use crate::worktree::deps::{self, Item, Records, Wanted};
use crate::worktree::survey::Survey;
use crate::worktree::{Worktree, harness, paths};
use crate::{files, shell, text};

/// What is installed holds native code for one version of these.
const RUNTIMES: [&str; 4] = ["node", "python3", "php", "ruby"];

/// What the main checkout has that git ignores.
pub struct MainFiles {
    pub ignored: Vec<PathBuf>,
    pub wanted: Wanted,
}

pub struct Plan {
    pub items: Vec<Item>,
    /// Each with when its command must run again.
    pub entries: Vec<(Entry, Rerun)>,
    /// What makes a green on these dependencies less than plain.
    pub caveats: Vec<String>,
    pub notes: Vec<String>,
}

/// An install for which the store has no entry yet.
pub struct PendingInstall<'a> {
    pub command: Command<'a>,
    pub key: String,
    /// The files that `key` covers.
    pub inputs: Inputs,
    /// What could be cloned from the main checkout.
    pub of_main: &'a [Item],
}

#[derive(Clone, Copy, Debug)]
pub enum Command<'a> {
    Setup(&'a str),
    InferredFor(&'a BTreeSet<Outdated>),
}

/// Runs an install in a slot, and stores what it made.
pub type Installer<'a> = &'a mut dyn FnMut(&PendingInstall) -> Result<Entry>;

impl MainFiles {
    pub fn read(workspace: &Workspace) -> Result<Self> {
        let Workspace { project, config, env } = workspace;
        let is_bare = project.main == project.git_dir;
        let ignored = if is_bare { Vec::new() } else { deps::ignored(&project.main, env)? };
        Ok(Self { ignored, wanted: Wanted::read(&project.main, &config.worktree)? })
    }

    /// What is configured to be cloned. The harness is linked instead.
    pub fn items(
        &self,
        workspace: &Workspace,
        survey: &Survey,
        git: &GitSettings,
    ) -> Result<Vec<Item>> {
        let harness = harness::roots(&workspace.config.worktree)?;
        let mut items = deps::find(survey, &self.wanted, &self.ignored, git.hooks.as_deref())?;
        items.retain(|item| !harness.iter().any(|root| item.path.starts_with(root)));
        Ok(items)
    }
}

pub struct Planner<'a> {
    workspace: &'a Workspace,
    tree: &'a TreeId,
    git: &'a GitSettings,
    of_main: Vec<Item>,
    wanted: &'a Wanted,
    task: Task<'a>,
}

impl<'a> Planner<'a> {
    pub fn new(
        workspace: &'a Workspace,
        tree: &'a TreeId,
        (survey, git, main_files): (&Survey, &'a GitSettings, &'a MainFiles),
        task: Task<'a>,
    ) -> Result<Self> {
        let of_main = main_files.items(workspace, survey, git)?;
        Ok(Self { workspace, tree, git, of_main, wanted: &main_files.wanted, task })
    }

    pub fn plan(&self, install: Installer) -> Result<Plan> {
        let (mut plan, inputs) = self.with_setup(install)?;
        self.replace_outdated(&mut plan, &inputs, install)?;
        Ok(plan)
    }

    /// For a session, which can start without an install that nobody configured.
    pub fn plan_leniently(&self, install: Installer) -> Result<Plan> {
        let (mut plan, inputs) = self.with_setup(install)?;
        if let Err(why) = self.replace_outdated(&mut plan, &inputs, install) {
            plan.notes.push(format!("{why:#}"));
        }
        Ok(plan)
    }

    fn with_setup(&self, install: Installer) -> Result<(Plan, Inputs)> {
        let inputs = inputs::of(self.workspace, self.tree)?;
        let (entries, caveats, notes) = Default::default();
        let mut plan = Plan { items: self.of_main.clone(), entries, caveats, notes };
        if let Some(setup) = &self.workspace.config.worktree.setup {
            let entry = self.entry(Command::Setup(setup), &inputs, install)?;
            // A workspace's members get their packages from the install at its top.
            let main = Comparison { main: &self.workspace.project.main, inputs: &inputs };
            let made: Vec<_> = entry.items().filter_map(|it| main.project_of(&it)).collect();
            plan.items.retain(|item| main.project_of(item).is_none_or(|it| !made.contains(&it)));
            plan.add(entry, self.wanted);
        }
        Ok((plan, inputs))
    }

    fn replace_outdated(&self, plan: &mut Plan, inputs: &Inputs, install: Installer) -> Result<()> {
        const WHY: &str = "The main checkout's packages were not installed from these lockfiles";
        let main = Comparison { main: &self.workspace.project.main, inputs };
        let Workspace { project, .. } = self.workspace;
        let head = loose::branch_of(&project.git_dir).map_or_else(
            || git::resolve(&project.main, "HEAD"),
            |it| git::branch_tip(&project.git_dir, &it),
        )?;
        let of_head = head
            .map(|it| inputs::of(self.workspace, &self.workspace.repo().tree_of(&it)?))
            .transpose()?;
        let outdated =
            main.outdated(&plan.items, &of_head.unwrap_or_default(), !plan.entries.is_empty());
        if outdated.is_empty() {
            return Ok(());
        }
        let is_replaced = |item: &Item| {
            item.source.is_main() && main.project_of(item).is_some_and(|it| outdated.contains(&it))
        };
        let entry = match self.entry(Command::InferredFor(&outdated), inputs, install) {
            Ok(entry) => entry,
            // With no packages at all, no gate can pass on the wrong ones.
            Err(why) if !plan.items.iter().any(is_replaced) && !self.task.cancel.is_cancelled() => {
                let why = text::title(&format!("{why:#}"));
                plan.caveats.push(format!("No packages were installed for the lockfile: {why}"));
                return Ok(());
            }
            Err(why) => {
                return Err(why.context(format!(
                    "{WHY}. Set `setup` under [worktree] to the command that installs them"
                )));
            }
        };
        if !entry.install.command.is_empty() {
            plan.items.retain(|item| !is_replaced(item));
            plan.notes.push(format!("{WHY}, so spinney ran `{}`", entry.install.command));
            plan.add(entry, self.wanted);
        } else if outdated.iter().any(|it| main.is_locked(it)) {
            plan.caveats.push(format!("{WHY}, and no `setup` says how to install them"));
        }
        Ok(())
    }

    fn entry(&self, command: Command, inputs: &Inputs, install: Installer) -> Result<Entry> {
        let Workspace { config, env, project } = self.workspace;
        let mut inputs = inputs.clone();
        if let Command::Setup(setup) = command {
            let repo = self.workspace.repo().objects()?;
            let tree = repo.find_tree(oid(self.tree.as_str())?)?;
            inputs.extend(inputs::among(&tree, shell::files_named_by(setup)));
        }
        let runtimes = RUNTIMES.map(|name| {
            let program = env.find_program(name, &project.main)?.canonicalize().ok()?;
            Some((program.metadata().ok()?.modified().ok()?, program))
        });
        // What an outside Python already has, `setup` does not install.
        let python = python::outside(env, &[&project.main]);
        let sparse = &self.git.sparse_patterns;
        let key = format!("{:?}", (command, &inputs, &config.env, runtimes, python, sparse));
        let (key, store) = (text::fingerprint(key), Store(self.workspace));
        if let Some(entry) = store.find(&key, self.tree)? {
            return Ok(entry);
        }
        self.task.doing("installing dependencies".into());
        // Locks are shared by the first letters of a key, so that they never pile up.
        let lock = self.workspace.make_kept(STORE)?.join(format!("{key:.2}.lock"));
        let _turn = wait_for_lock(&lock, self.task.cancel)?.context("it was cancelled")?;
        match store.find(&key, self.tree)? {
            Some(entry) => Ok(entry),
            None => install(&PendingInstall { command, key, inputs, of_main: &self.of_main }),
        }
    }
}

impl Plan {
    /// What an earlier entry has made stays.
    fn add(&mut self, entry: Entry, wanted: &Wanted) {
        let is_refused = |item: &Item| {
            item.is_dependency()
                && item.is_folder()
                && !wanted.matches(&item.source.root, &item.path)
        };
        // Where `clone` leaves packages out, installing them is meant to be cheaper than copying them.
        let is_cloned = !entry.items().any(|it| is_refused(&it));
        for item in entry.items().filter(|_| is_cloned) {
            self.items.retain(|it| !(it.source.is_main() && it.overlaps(&item.path)));
            if !self.items.iter().any(|it| it.overlaps(&item.path)) {
                self.items.push(item);
            }
        }
        self.caveats.extend(entry.install.is_seeded.then(|| {
            "`setup` fails in a fresh clone, so it ran on a clone of the main checkout's packages".into()
        }));
        let rerun = if is_cloned { entry.install.rerun } else { Rerun::ForEachUse };
        self.entries.push((entry, rerun));
    }

    /// Runs the installs that cloning does not make up for, and says whether there were any.
    pub fn finish_in(
        &self,
        workspace: &Workspace,
        place: &Worktree,
        records: &Records,
        task: Task,
    ) -> Result<bool> {
        let mut has_run = false;
        for (entry, rerun) in &self.entries {
            let is_due = match rerun {
                Rerun::Never => false,
                Rerun::ForEachCheckout => !was_run_for(records, entry),
                Rerun::ForEachUse => true,
            };
            if is_due {
                paths::remove_all(&run_note(records))?;
                workspace.run_step("setup", &entry.install.command, place, task)?;
                note_run(records, &entry.dir)?;
                has_run = true;
            }
        }
        Ok(has_run)
    }
}

/// Names the entry whose command last ran in the checkout, and so what is installed outside it.
fn run_note(records: &Records) -> PathBuf {
    records.0.join("installed")
}

fn was_run_for(records: &Records, entry: &Entry) -> bool {
    std::fs::read_to_string(run_note(records)).is_ok_and(|it| it == paths::name(&entry.dir))
}

pub fn note_run(records: &Records, entry: &Path) -> Result<()> {
    files::write_atomic(&run_note(records), paths::name(entry))
}
