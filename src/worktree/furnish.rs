//! Gives a fresh checkout what git does not: dependencies, `.env` files, hooks and the harness.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::deps::{self, Cloner, Item, Outcome};
use super::survey::Survey;
use super::{Claimed, Provided, Worktree, harness, paths, submodules};
use crate::process::Cancel;
use crate::{config, files, text};

#[derive(Clone, Debug, Default)]
pub struct Furnished {
    /// For the user. The first says what was cloned and how; the rest, what needs care.
    pub notes: Vec<String>,
}

impl Worktree {
    /// Adds what is missing and leaves alone what is there, so it can be repeated.
    /// It clones only what `spare` lacks.
    pub fn furnish(
        &self,
        spare: Claimed,
        config: &config::Worktree,
        cancel: &Cancel,
        progress: &(dyn Fn(String) + Sync),
    ) -> Result<Furnished> {
        ensure!(self.path != self.project.main, "the main checkout is not a session's worktree");
        if self.project.main == self.project.git_dir {
            let note = "Nothing to clone: the repository has no main checkout";
            return Ok(Furnished { notes: vec![note.into()] });
        }
        let harness = harness::roots(config)?;
        let survey = Survey::of(self)?;
        let empty_submodules = submodules::check_out(&survey.main, &survey.worktree, &self.env)?;

        let items = self.items_to_clone(&survey, config, &harness)?;
        let mut notes = self.clone_missing(&survey, items, spare, cancel, progress)?;
        self.share_skills(&survey, &harness)?;
        self.link_harness(&survey, &harness::plan(&survey, &harness)?)?;
        self.take_stock(Vec::new())?;

        notes.extend(empty_submodules);
        if survey.worktree.starts_with(&survey.main) {
            notes.push(
                "This worktree is inside the main checkout, where tools that search parent \
                 folders can find its code. `spinney doctor --gates` shows whether tests do"
                    .into(),
            );
        }
        Ok(Furnished { notes: notes.iter().map(|note| text::one_line(note)).collect() })
    }

    pub(super) fn items_to_clone(
        &self,
        survey: &Survey,
        config: &config::Worktree,
        harness: &[PathBuf],
    ) -> Result<Vec<Item>> {
        let mut items = deps::find(survey, config, &self.env)?;
        items.retain(|item| !harness.iter().any(|root| item.path.starts_with(root)));
        Ok(items)
    }

    fn clone_missing(
        &self,
        survey: &Survey,
        items: Vec<Item>,
        spare: Claimed,
        cancel: &Cancel,
        progress: &(dyn Fn(String) + Sync),
    ) -> Result<Vec<String>> {
        let (missing, kept): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|item| paths::is_vacant(&survey.worktree, &item.path));
        let has_dependencies = |items: &[Item]| items.iter().any(Item::is_dependency);
        let install =
            has_dependencies(&missing).then(|| self.begin_install(has_dependencies(&kept)));
        let install = install.transpose()?;
        let mut outcome = self.clone_items(survey, &missing, spare, cancel, progress)?;
        outcome.used_spare |= self.claimed_spare().gave_sources();
        if let Some(install) = install.filter(|_| outcome.is_usable()) {
            self.finish_install(install)?;
        }
        Ok(outcome.notes(!kept.is_empty()))
    }

    pub(super) fn clone_items(
        &self,
        survey: &Survey,
        items: &[Item],
        spare: Claimed,
        cancel: &Cancel,
        progress: &(dyn Fn(String) + Sync),
    ) -> Result<Outcome> {
        let staging = Path::new(deps::STAGING);
        let cloned = items.iter().map(|item| item.path.clone()).chain([staging.into()]).collect();
        let mut provided = self.provide(&Provided { cloned, linked: Vec::new() })?;
        let cloner = Cloner::new(survey, cancel, progress, spare.copies(&survey.main, cancel))?;
        let outcome = cloner.clone_all(items)?;
        if outcome.has_copied_code {
            self.copies_installed_from(None)?;
        }
        provided.cloned.retain(|path| path != staging);
        self.remember(&provided)?;
        Ok(outcome)
    }

    pub(super) fn link_harness(&self, survey: &Survey, plan: &Provided) -> Result<()> {
        let provided = self.provide(plan)?;
        harness::place(survey, plan)?;
        let covers = harness::covers(survey, &provided)?;
        self.provide(&Provided { cloned: covers.keys().cloned().collect(), linked: Vec::new() })?;
        let write = |(path, rules)| files::write_atomic(&survey.worktree.join(path), rules);
        covers.into_iter().try_for_each(write)
    }

    /// Records paths before they are placed, so that no crash makes them part of the changes.
    pub(super) fn provide(&self, more: &Provided) -> Result<Provided> {
        let before = self.provided()?;
        let mut all = before.clone();
        for (paths, more) in [(&mut all.cloned, &more.cloned), (&mut all.linked, &more.linked)] {
            paths.extend_from_slice(more);
            paths.sort();
            paths.dedup();
        }
        if all != before {
            self.remember(&all)?;
        }
        Ok(all)
    }
}
