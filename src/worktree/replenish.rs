//! Gives a worktree again what it was furnished with and has lost, as to `git clean -x`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::deps::{self, Kind};
use super::record::{Record, any_paths};
use super::survey::Survey;
use super::{Claimed, Worktree, harness, paths};
use crate::process::Cancel;
use crate::{config, text};

const OTHER_LOCKFILES: &str = "The deleted dependencies were not put back, since the main \
    checkout's lockfiles differ. Install them, or set `setup` under [worktree]";

/// How furnishing or `setup` last left the worktree.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Stock {
    /// Provided paths that were not there, such as those that cannot be cloned.
    #[serde(with = "any_paths")]
    absent: Vec<PathBuf>,
    /// Dependency folders, whether cloned or installed.
    #[serde(with = "any_paths")]
    packages: Vec<PathBuf>,
}

impl Record for Stock {
    const FILE: &str = "stock.json";
}

impl Worktree {
    /// Fills only places that are empty, and makes `setup` due if dependencies were lost.
    /// Returns notes for the user.
    pub fn replenish(
        &self,
        config: &config::Worktree,
        cancel: &Cancel,
        progress: &(dyn Fn(String) + Sync),
    ) -> Result<Vec<String>> {
        if !paths::exists(&self.path.join(".git")) {
            return Ok(Vec::new());
        }
        let (provided, stock) = (self.provided()?, self.recall::<Stock>()?.unwrap_or_default());
        let is_vacant = |path: &PathBuf| paths::is_vacant(&self.path, path);
        let mut lost = [provided.cloned, provided.linked].concat();
        lost.retain(|path| is_vacant(path) && !stock.absent.contains(path));
        if stock.packages.iter().any(is_vacant) {
            self.forget_installed()?;
        } else if lost.is_empty() {
            return Ok(Vec::new());
        }
        let notes = match lost.is_empty() {
            true => Vec::new(),
            false => self.provide_again(&lost, config, cancel, progress)?,
        };
        self.take_stock(Vec::new())?;
        Ok(notes)
    }

    fn provide_again(
        &self,
        lost: &[PathBuf],
        config: &config::Worktree,
        cancel: &Cancel,
        progress: &(dyn Fn(String) + Sync),
    ) -> Result<Vec<String>> {
        let (survey, roots) = (Survey::of(self)?, harness::roots(config)?);
        // What lay in a folder that the session has moved or deleted must not bring it back.
        let has_place = |path: &Path| {
            let dir = paths::parent(path);
            !survey.holds_taken(dir) || survey.worktree.join(dir).is_dir()
        };
        let mut items = self.items_to_clone(&survey, config, &roots)?;
        items.retain(|it| lost.contains(&it.path) && has_place(&it.path));
        // The next build makes that again.
        items.retain(|it| it.kind != Kind::BuildOutput);
        let mut refusal = None;
        if items.iter().any(deps::Item::is_dependency) {
            self.forget_installed()?;
            // Nothing would bring them up to date, and the gates could pass on other versions.
            if config.setup.is_none() && !self.has_main_lockfiles()? {
                items.retain(|it| !it.is_dependency());
                refusal = Some(OTHER_LOCKFILES.to_owned());
            }
        }
        let outcome = self.clone_items(&survey, &items, Claimed::default(), cancel, progress)?;
        self.share_skills(&survey, &roots)?;
        let mut plan = harness::plan(&survey, &roots)?;
        plan.cloned.retain(|path| lost.contains(path));
        plan.linked.retain(|path| lost.contains(path));
        self.link_harness(&survey, &plan)?;

        let back = lost.iter().filter(|path| paths::exists(&self.path.join(path)));
        let back: Vec<_> = back.map(|path| path.to_string_lossy()).collect();
        let summary = format!("Put back what was deleted: {}", text::listed(&back));
        let notes = (!back.is_empty())
            .then_some(summary)
            .into_iter()
            .chain(outcome.warnings)
            .chain(refusal);
        Ok(notes.map(|note| text::one_line(&note)).collect())
    }

    /// `installed` are dependency folders that may not have been cloned.
    pub(super) fn take_stock(&self, installed: Vec<PathBuf>) -> Result<()> {
        let (provided, before) = (self.provided()?, self.recall::<Stock>()?.unwrap_or_default());
        let is_there = |path: &PathBuf| paths::exists(&self.path.join(path));
        let mut packages = [&installed[..], &before.packages, &provided.cloned].concat();
        packages.retain(|path| is_there(path) && deps::kind(&self.path, path) == Kind::Packages);
        packages.sort();
        packages.dedup();
        let mut absent = [provided.cloned, provided.linked].concat();
        absent.retain(|path| !is_there(path));
        let now = Stock { absent, packages };
        if now == before { Ok(()) } else { self.remember(&now) }
    }
}
