//! The clean checkout: one tree, the dependencies that its own lockfiles name, the configured
//! copies, and nothing else. No agent works in it, so its input cannot change.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::git_settings::GitSettings;
use super::plan::{MainFiles, Plan, Planner};
use super::slot::Slot;
use crate::worktree::deps::edited;
use crate::worktree::deps::outside;

use super::{Pool, Task, Workspace, env_files, unseen};
use crate::git::TreeId;
use crate::git::listing::path_list;
use crate::process::{both, vars};
use crate::script::isolation::View;
use crate::session::changes::Snapshot;
use crate::session::view::Flag;
use crate::worktree::deps::layout::is_bookkeeping;
use crate::worktree::deps::{Item, Kind, Source};
use crate::worktree::survey::Survey;
use crate::worktree::{Worktree, allowed, paths};

/// The session whose tree is checked.
#[derive(Clone)]
pub struct Owner {
    pub worktree: Worktree,
    pub name: String,
}

/// One use of a clean checkout. Dropping it runs `on_remove` and cleans up, which can take a while.
pub struct CleanCheckout {
    slot: Slot,
    snapshot: Snapshot,
    view: Option<View>,
    /// How the session's `.env` files differ from the main checkout's.
    pub flags: Vec<Flag>,
    pub caveats: Vec<String>,
    pub notes: Vec<String>,
}

impl CleanCheckout {
    /// Without an `owner`, the `.env` files, sparse patterns and submodules are the main checkout's.
    pub fn open(
        workspace: &Workspace,
        snapshot: &Snapshot,
        owner: Option<&Owner>,
        task: Task,
    ) -> Result<Self> {
        let like = owner.map_or(&workspace.project.main, |it| &it.worktree.path);
        let check_out = || -> Result<_> {
            let (git, mut slot) =
                (GitSettings::of(workspace, like)?, Slot::claim(workspace, task.cancel)?);
            slot.check_out(snapshot, &git, like)?;
            let tracked = slot.folder.sources().tracked()?;
            Ok((
                Survey::of(&workspace.project, &workspace.root(), &slot.folder.files, tracked)?,
                git,
                slot,
            ))
        };
        let (checked_out, main_files) = both(check_out, || MainFiles::read(workspace));
        let ((survey, git, mut slot), main_files) = (checked_out?, main_files?);

        let overrides = match owner {
            Some(owner) => outside::planned_overrides(&owner.worktree)?,
            None => outside::find_overrides(&slot.worktree),
        };
        let others = slot.isolate_env_paths(&main_files, &overrides)?;
        owner.inspect(|it| slot.worktree.env.set(vars::CHECKED_SESSION, &it.name));
        let planner = Planner::new(workspace, &snapshot.tree, (&survey, &git, &main_files), task)?;
        let plan = planner.plan(&mut |order| slot.install(order, like, task))?;
        let warnings = clone_into(&slot, &plan, task)?;
        allowed::settle(&slot.worktree)?;
        if plan.finish_in(workspace, &slot.worktree, &slot.folder.records(), task)? {
            slot.folder.reset_sources()?;
        }

        let has_on_create = workspace.config.worktree.on_create.is_some();
        let copy_env = |owner| env_files::copy(owner, &survey, &main_files.wanted, has_on_create);
        let flags = owner.map(copy_env).transpose()?.unwrap_or_default();
        slot.create(task)?;
        let (view, Plan { caveats, notes, .. }) = (others.view(&workspace.env), plan);
        Ok(Self {
            slot,
            snapshot: snapshot.clone(),
            view,
            flags,
            caveats,
            notes: [notes, warnings].concat(),
        })
    }

    /// The folder, with the environment of the commands that run in it.
    pub fn worktree(&self) -> &Worktree {
        &self.slot.worktree
    }

    pub fn workspace(&self) -> &Workspace {
        &self.slot.folder.workspace
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// `None` where gates cannot be isolated.
    pub fn view(&self) -> Option<&View> {
        self.view.as_ref()
    }

    /// Takes back what a command did to tracked files, and returns them with its patch.
    pub fn take_edits(&self) -> Result<(Vec<PathBuf>, Vec<u8>)> {
        let folder = &self.slot.folder;
        let edits = folder.sources().edits(folder.tree().unwrap_or(&self.snapshot.tree))?;
        if !edits.0.is_empty() {
            folder.reset_sources()?;
        }
        Ok(edits)
    }

    /// The tree of the tracked files and of `added`, as they are on disk.
    pub fn tree_with_edits(&self, added: &[PathBuf]) -> Result<TreeId> {
        let (folder, tree) = (&self.slot.folder, &self.snapshot.tree);
        let (mut paths, _) = folder.sources().edits(folder.tree().unwrap_or(tree))?;
        paths.extend_from_slice(added);
        if paths.is_empty() {
            return Ok(tree.clone());
        }
        let dir = tempfile::tempdir_in(&folder.dir)?;
        let git = || self.worktree().git().env("GIT_INDEX_FILE", dir.path().join("index"));
        git().arg("read-tree").arg(tree).run()?;
        let update = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
        git().args(update).input(path_list(paths)).run()?;
        Ok(TreeId::new(git().arg("write-tree").text()?))
    }

    /// The files in the cloned folders of `session` that were edited, and differ from those here.
    pub fn edited_clones_in(&self, session: &Worktree) -> Result<Vec<PathBuf>> {
        let mut edits =
            edited::edits_in_clones(session, Some(&Source::checkout(&self.worktree().path)))?;
        edits.retain(|path| !is_bookkeeping(path));
        Ok(edits)
    }

    pub fn ignored_files_only_in(&self, session: &Worktree) -> Result<Vec<PathBuf>> {
        unseen::ignored_files(session, &|path: &Path| {
            paths::exists(&self.worktree().path.join(path))
        })
    }
}

/// Returns warnings about what was left out.
fn clone_into(slot: &Slot, plan: &Plan, task: Task) -> Result<Vec<String>> {
    let (folder, workspace) = (&slot.folder, &slot.folder.workspace);
    workspace.keep_only(&plan.items, &folder.files, &folder.records())?;
    let is_missing = |item: &&Item| {
        item.kind == Kind::Packages
            && item.is_folder()
            && paths::is_vacant(&folder.files, &item.path)
    };
    let missing: Vec<_> = plan.items.iter().filter(is_missing).collect();
    Pool(workspace).give_clones(&missing, &folder.files, &folder.records())?;
    let outcome = folder.with_cloner(task, |cloner| cloner.provide(&plan.items))?;
    if let Some(package) = outcome.copies_of_main().next() {
        bail!(
            "{package} is a copy of the project's code, so the gates would miss the session's \
             changes. Set `setup` under [worktree] to a command that installs it"
        );
    }
    // A cache starts as a clone, and from then on belongs to the commands that run here.
    let mut caches = plan.items.iter().filter(|it| slot.caches().has(&it.path));
    caches.try_for_each(|it| folder.records().forget(&it.path))?;
    Ok(outcome.warnings)
}
