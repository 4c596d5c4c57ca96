//! Gives a session's worktree what git does not: dependencies, `.env` files, hooks and the harness.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::git_settings::GitSettings;
use super::plan::{MainFiles, PendingInstall, Plan, Planner};
use super::slot::Slot;
use super::store::Entry;
use super::{Task, Workspace, env_files, unseen};
use crate::git::Git;
use crate::process::both;
use crate::project::Record;
use crate::project::SessionDir;
use crate::session::changes::Snapshot;
use crate::text;
use crate::worktree::deps::edited;
use crate::worktree::deps::outside;
use crate::worktree::deps::{self, Cloned, Cloner, Item, Kind, Outcome, STAGING};
use crate::worktree::record;
use crate::worktree::record::any_paths;
use crate::worktree::restore;
use crate::worktree::skills;
use crate::worktree::survey::Survey;
use crate::worktree::tracked::Tracked;
use crate::worktree::{Provided, Worktree, allowed, harness, paths, submodules};

/// Provided paths that were not there when provisioning ended, such as those that cannot be cloned.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct AbsentPaths {
    #[serde(with = "any_paths")]
    absent: Vec<PathBuf>,
}

impl Record for AbsentPaths {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::absent_paths;
}

/// Each method returns notes for the user, and can be repeated.
pub struct Provisioner<'a> {
    pub workspace: &'a Workspace,
    pub worktree: &'a Worktree,
    pub task: Task<'a>,
}

impl Provisioner<'_> {
    /// For a worktree that has just been made or restored, and holds the files of `snapshot`.
    pub fn provision(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        let Self { workspace, worktree, task } = *self;
        let main = &workspace.project.main;
        ensure!(worktree.path != *main, "the main checkout is not a session's worktree");
        let empty_submodules = submodules::check_out(main, &worktree.path, &worktree.env)?;
        let (survey, plan) = self.plan(snapshot)?;
        let (records, mut items) = (edited::clone_records(worktree), plan.items.clone());
        // Only clones that have just come from the pool may be changed. Others can hold work.
        let (pool, clones) = (workspace.pool_path(), records.all());
        for Cloned { item, at, .. } in &clones {
            if !at.starts_with(&pool) {
                items.retain(|it| {
                    it.path != item.path || paths::is_vacant(&survey.worktree, &it.path)
                });
            } else if !items.contains(item) {
                workspace.drop_clone(&survey.worktree, &records, &item.path)?;
            }
        }
        let mut notes = self.clone_items(&survey, &items)?.notes();
        self.link_harness(&survey, |_| true)?;
        allowed::begin(worktree)?;
        if plan.finish_in(workspace, worktree, &records, task)? {
            let is_new = |item: &&Item| {
                !clones.iter().any(|it| it.item.path == item.path && !it.at.starts_with(&pool))
            };
            items
                .iter()
                .filter(is_new)
                .try_for_each(|it| records.accept_changes(&survey.worktree, &it.path))?;
        }
        restore::restore_edits_in_clones(worktree)?;
        self.record_absent_paths()?;
        notes.extend([plan.notes, plan.caveats, empty_submodules].concat());
        if survey.worktree.starts_with(main) {
            notes.push(
                "This worktree is inside the main checkout, where tools that search parent \
                 folders can find its code, and its test runner can find this one"
                    .into(),
            );
        }
        Ok(notes.iter().map(|note| text::one_line(note)).collect())
    }

    /// For a question, which needs only the code and the harness.
    pub fn provision_for_reading(&self) -> Result<Vec<String>> {
        let Self { workspace, worktree, .. } = *self;
        let notes = submodules::check_out(&workspace.project.main, &worktree.path, &worktree.env)?;
        self.link_harness(&self.survey()?, |_| true)?;
        allowed::begin(worktree)?;
        Ok(notes.iter().map(|note| text::one_line(note)).collect())
    }

    /// For a worktree that the user made, which gets no clones.
    pub fn adopt(&self) -> Result<Vec<String>> {
        let Self { workspace, worktree, task } = *self;
        let packages = deps::package_folders(&worktree.path, &worktree.env)?;
        let setup = workspace.config.worktree.setup.as_ref();
        if let Some(setup) = setup.filter(|_| packages.is_empty()) {
            workspace.run_step("setup", setup, worktree, task)?;
        }
        let (main, wanted) = (&workspace.project.main, MainFiles::read(workspace)?.wanted);
        let is_given = |path: &Path| {
            deps::kind(&worktree.path, path) != Kind::Other
                || (wanted.matches(main, path)
                    && (deps::layout::is_env_file(path) || paths::exists(&main.join(path))))
        };
        let lacked = unseen::ignored_files(worktree, &is_given)?;
        let lacked: Vec<_> = lacked.iter().map(|path| path.to_string_lossy()).collect();
        let note =
            format!("Gates run in a clean checkout, without the ignored {}", text::listed(&lacked));
        Ok(Vec::from_iter((!lacked.is_empty()).then(|| text::one_line(&note))))
    }

    pub fn run_on_create(&self) -> Result<()> {
        let Self { workspace, worktree, task } = *self;
        let Some(command) = &workspace.config.worktree.on_create else { return Ok(()) };
        env_files::around(worktree, || workspace.run_step("on_create", command, worktree, task))
    }

    /// Puts back what was provided and has been deleted, as by `git clean -x`.
    pub fn replenish(&self, snapshot: impl FnOnce() -> Result<Snapshot>) -> Result<Vec<String>> {
        let worktree = self.worktree;
        if !paths::exists(&worktree.path.join(".git")) {
            return Ok(Vec::new());
        }
        let (provided, recorded) =
            (worktree.provided()?, worktree.dir().read::<AbsentPaths>()?.unwrap_or_default());
        let mut lost = [provided.cloned, provided.linked].concat();
        lost.retain(|path| {
            path != STAGING
                && paths::is_vacant(&worktree.path, path)
                && !recorded.absent.contains(path)
        });
        if lost.is_empty() {
            return Ok(Vec::new());
        }
        let (survey, Plan { mut items, entries: _held, .. }) = self.plan(&snapshot()?)?;
        // What lay in a folder that the session has moved or deleted must not bring it back.
        let has_place = |path: &Path| {
            let dir = paths::parent(path);
            !survey.holds_taken(dir) || survey.worktree.join(dir).is_dir()
        };
        // The next build makes its output again.
        items.retain(|it| {
            lost.contains(&it.path) && has_place(&it.path) && it.kind != Kind::BuildOutput
        });
        let outcome = self.clone_items(&survey, &items)?;
        self.link_harness(&survey, |path| lost.contains(path))?;
        self.record_absent_paths()?;
        lost.retain(|path| paths::exists(&worktree.path.join(path)));
        let back: Vec<_> = lost.iter().map(|path| path.to_string_lossy()).collect();
        let summary = (!back.is_empty())
            .then(|| format!("Put back what was deleted: {}", text::listed(&back)));
        Ok(summary.into_iter().chain(outcome.warnings).map(|note| text::one_line(&note)).collect())
    }

    /// Gives the worktree the packages for `snapshot`, after the base has brought other lockfiles.
    /// Its agent must be stopped. Packages with edits in them stay as they are.
    pub fn update_packages(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        let Self { workspace, worktree, task } = *self;
        let (survey, plan) = self.plan(snapshot)?;
        let records = edited::clone_records(worktree);
        let is_new = |item: &&Item| {
            let was_cloned = records.get(&item.path).map(|it| it.item != **item);
            !item.source.is_main()
                && was_cloned.unwrap_or_else(|| paths::is_vacant(&worktree.path, &item.path))
        };
        let mut items: Vec<_> = plan.items.iter().filter(is_new).cloned().collect();
        let edits =
            if items.is_empty() { Vec::new() } else { edited::edits_in_clones(worktree, None)? };
        items.retain(|item| !edits.iter().any(|path| item.overlaps(path)));
        for item in &items {
            workspace.discard(&worktree.path.join(&item.path))?;
        }
        self.clone_items(&survey, &items)?;
        plan.finish_in(workspace, worktree, &records, task)?;
        let names: Vec<_> = items.iter().map(|it| it.path.to_string_lossy()).collect();
        Ok(Vec::from_iter(
            (!names.is_empty())
                .then(|| format!("Updated {} for the new lockfiles", text::listed(&names))),
        ))
    }

    fn survey(&self) -> Result<Survey> {
        let Self { workspace, worktree, .. } = *self;
        let tracked = Tracked::by(Git::new(&worktree.path))?;
        Survey::of(&workspace.project, &workspace.root(), &worktree.path, tracked)
    }

    fn plan(&self, snapshot: &Snapshot) -> Result<(Survey, Plan)> {
        let Self { workspace, worktree, task } = *self;
        let ((survey, git), main_files) = both(
            || both(|| self.survey(), || GitSettings::of(workspace, &worktree.path)),
            || MainFiles::read(workspace),
        );
        let (survey, git) = (survey?, git?);
        let main_files = main_files?;
        let planner = Planner::new(workspace, &snapshot.tree, (&survey, &git, &main_files), task)?;
        let mut install = |pending: &PendingInstall| {
            workspace.install_in_slot(pending, snapshot, (&git, &worktree.path, &main_files), task)
        };
        Ok((survey, planner.plan_leniently(&mut install)?))
    }

    fn clone_items(&self, survey: &Survey, items: &[Item]) -> Result<Outcome> {
        let Self { worktree, task, .. } = *self;
        let staging = items.first().map(|_| STAGING.into());
        let cloned = items.iter().map(|item| item.path.clone()).chain(staging).collect();
        record::provide(worktree, &Provided { cloned, linked: Vec::new() })?;
        // Git writes this file before any source. Some tools compare whole seconds.
        let ceiling = survey.worktree.join(".git").metadata()?.modified()? - Duration::from_secs(1);
        let (records, progress) = (edited::clone_records(worktree), &|what| task.doing(what));
        Cloner { checkout: &survey.worktree, records, ceiling, cancel: task.cancel, progress }
            .provide(items)
    }

    fn link_harness(&self, survey: &Survey, is_wanted: impl Fn(&PathBuf) -> bool) -> Result<()> {
        let project = &self.workspace.project;
        if project.main == project.git_dir {
            return Ok(());
        }
        let roots = harness::roots(&self.workspace.config.worktree)?;
        skills::share_skills(self.worktree, survey, &roots)?;
        let mut plan = harness::plan(survey, &roots)?;
        plan.cloned.retain(&is_wanted);
        plan.linked.retain(&is_wanted);
        harness::link_harness(self.worktree, survey, &plan)
    }

    fn record_absent_paths(&self) -> Result<()> {
        let (worktree, provided) = (self.worktree, self.worktree.provided()?);
        let mut absent = [provided.cloned, provided.linked].concat();
        absent.retain(|path| !paths::exists(&worktree.path.join(path)) && path != STAGING);
        let now = AbsentPaths { absent };
        if now == worktree.dir().read()?.unwrap_or_default() {
            Ok(())
        } else {
            worktree.dir().write(&now)
        }
    }
}

impl Workspace {
    /// Fills an entry of the store in a slot of its own. `like` is the checkout that `git` is of.
    pub(super) fn install_in_slot(
        &self,
        pending: &PendingInstall,
        snapshot: &Snapshot,
        (git, like, main_files): (&GitSettings, &Path, &MainFiles),
        task: Task,
    ) -> Result<Entry> {
        let mut slot = Slot::claim(self, task.cancel)?;
        slot.check_out(snapshot, git, like)?;
        slot.isolate_env_paths(main_files, &outside::find_overrides(&slot.worktree))?;
        slot.install(pending, like, task)
    }
}
