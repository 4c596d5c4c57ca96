//! Clones each item aside, relocates it, and renames it into place: what is there is complete.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::copy::{self, Copy, Tally, ToRelocate};
use super::find::{Item, Kind};
use super::layout;
use super::mirror::Mirror;
use super::relocate::Relocation;
use super::rename::Rename;
use crate::process::Cancel;
use crate::worktree::paths;
use crate::worktree::survey::Survey;

/// In the worktree, so that it is on the same filesystem and is removed with it.
pub const STAGING: &str = ".spinney-staging";
pub(super) const LARGEST_COPIED_BUILD_GIB: u64 = 2;
const MOST_NAMED: usize = 4;

pub struct Cloner<'a> {
    survey: &'a Survey,
    cancel: &'a Cancel,
    progress: &'a (dyn Fn(String) + Sync),
    /// Earlier than every checked-out source, so that no build takes cloned output as current.
    ceiling: SystemTime,
    /// Copies that were made ahead and are up to date, each with where it is.
    mirrors: Vec<(PathBuf, Mirror)>,
    outcome: Outcome,
}

#[derive(Default)]
pub struct Outcome {
    cloned: Vec<PathBuf>,
    obstacle_to_sharing: Option<String>,
    pub warnings: Vec<String>,
    needs_setup: bool,
    /// A dependency is a copy of the project's own code.
    pub has_copied_code: bool,
    pub used_spare: bool,
}

impl<'a> Cloner<'a> {
    pub fn new(
        survey: &'a Survey,
        cancel: &'a Cancel,
        progress: &'a (dyn Fn(String) + Sync),
        mirrors: Vec<(PathBuf, Mirror)>,
    ) -> Result<Self> {
        // Git writes this file before any source. Some tools compare whole seconds.
        let ceiling = survey.worktree.join(".git").metadata()?.modified()? - Duration::from_secs(1);
        Ok(Self { survey, cancel, progress, ceiling, mirrors, outcome: Outcome::default() })
    }

    /// An item that cannot be cloned is left out whole, with a note.
    pub fn clone_all(mut self, items: &[Item]) -> Result<Outcome> {
        let staging = self.survey.worktree.join(STAGING);
        paths::remove_all(&staging)?;
        for item in items {
            let result = self.clone_one(item, &staging);
            paths::remove_all(&staging)?;
            ensure!(!self.cancel.is_cancelled(), "cloning was cancelled");
            match result {
                Ok(()) => self.outcome.cloned.push(item.path.clone()),
                Err(error) => {
                    self.outcome.needs_setup |= item.is_dependency();
                    self.outcome
                        .warnings
                        .push(format!("Left out {}: {error}", item.path.display()));
                }
            }
        }
        Ok(self.outcome)
    }

    fn clone_one(&mut self, item: &Item, staging: &Path) -> Result<()> {
        let Survey { main, worktree, .. } = self.survey;
        let (from, to) = (main.join(&item.path), worktree.join(&item.path));
        (self.progress)(format!("Cloning {}", item.path.display()));
        self.check_origin(item, &from)?;
        let (mut ceiling, mut to_relocate) = (None, None);
        if let Some(mirror) = self.take_mirror(item, staging) {
            to_relocate = Some(mirror.to_relocate());
            self.outcome.used_spare = true;
            if let Some(obstacle) = &mirror.obstacle_to_sharing {
                self.outcome.obstacle_to_sharing = Some(obstacle.clone());
            }
        } else if from.is_symlink() && !from.is_file() {
            let is_shared = from.canonicalize().is_ok_and(|target| !target.starts_with(main));
            ensure!(
                !(is_shared && item.is_dependency()),
                "it links to a folder outside the checkout, which may run the main checkout's code"
            );
            symlink(fs::read_link(&from)?, staging)?;
        } else if copy::clone_whole(&from, staging) {
            ceiling = Some(self.ceiling);
        } else {
            to_relocate = self.copy(item, &from, staging)?;
        }
        ensure!(paths::exists(staging), "it is not a regular file");

        let relocation = Relocation { rename: Rename { main, worktree }, ceiling };
        let copies = BTreeSet::from_iter(match to_relocate {
            Some(entries) => relocation.apply_to(staging, &item.path, &entries)?,
            None => relocation.apply(staging, &item.path)?,
        });
        fs::create_dir_all(paths::parent(&to))?;
        ensure!(!paths::exists(&to), "something else has made it meanwhile");
        move_into_place(staging, &to)?;
        for package in copies {
            (self.outcome.needs_setup, self.outcome.has_copied_code) = (true, true);
            self.outcome.warnings.push(format!(
                "{package} in {} is a copy of the main checkout's code, so the gates need a \
                 `setup` that reinstalls it after each edit. Better, install it as a link (editable)",
                item.path.display()
            ));
        }
        Ok(())
    }

    /// After the checkout was moved or copied, a virtualenv still names its old place.
    fn check_origin(&mut self, item: &Item, from: &Path) -> Result<()> {
        let Some(home) = layout::first_home(from, &item.path) else { return Ok(()) };
        let (place, shown) = (item.path.display(), home.display());
        match home.canonicalize() {
            Ok(home) => ensure!(
                home == self.survey.main,
                "it was made in {shown} and would run the code there; make it again in the main \
                 checkout"
            ),
            // That may be the checkout's path in a container.
            Err(_) => self.outcome.warnings.push(format!(
                "{place} was made in {shown}, which is not there. If the checkout has moved, make \
                 it again"
            )),
        }
        Ok(())
    }

    /// Puts the copy of `item` that was made ahead at `staging`, if there is one.
    fn take_mirror(&mut self, item: &Item, staging: &Path) -> Option<Mirror> {
        let fits = |it: &Mirror| it.place() == item.path && it.ceiling() <= self.ceiling;
        let index = self.mirrors.iter().position(|(_, it)| fits(it))?;
        let (copy, mirror) = self.mirrors.swap_remove(index);
        move_into_place(&copy, staging).is_ok().then_some(mirror)
    }

    fn copy(&mut self, item: &Item, from: &Path, staging: &Path) -> Result<Option<ToRelocate>> {
        let obstacle = copy::obstacle_to_sharing(from, staging);
        if let Some(obstacle) = obstacle {
            ensure!(
                item.kind != Kind::BuildOutput
                    || !copy::is_larger_than(from, LARGEST_COPIED_BUILD_GIB << 30),
                "it is over {LARGEST_COPIED_BUILD_GIB} GiB and {obstacle}; the first build remakes it"
            );
            self.outcome.obstacle_to_sharing = Some(obstacle.into());
        }
        let progress = self.progress;
        let copy = Copy {
            share_blocks: obstacle.is_none(),
            ceiling: self.ceiling,
            cancel: self.cancel,
            report: &|files| progress(format!("Cloning {}: {files} files", item.path.display())),
            tally: Tally::default(),
        };
        Ok(copy.run(from, staging, &item.path)?)
    }
}

/// A folder must be writable to get a new parent.
fn move_into_place(from: &Path, to: &Path) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let metadata = from.symlink_metadata()?;
    if !(metadata.is_dir() && metadata.permissions().readonly()) {
        return Ok(fs::rename(from, to)?);
    }
    fs::set_permissions(from, fs::Permissions::from_mode(0o700))?;
    fs::rename(from, to)?;
    Ok(fs::set_permissions(to, metadata.permissions())?)
}

impl Outcome {
    /// Whether the dependencies work as they are, without `setup`.
    pub fn is_usable(&self) -> bool {
        !self.needs_setup
    }

    pub fn notes(self, had_some: bool) -> Vec<String> {
        let named = self.cloned.iter().take(MOST_NAMED).map(|path| path.display().to_string());
        let mut names = named.collect::<Vec<_>>().join(", ");
        if self.cloned.len() > MOST_NAMED {
            names += &format!(" and {} more", self.cloned.len() - MOST_NAMED);
        }
        let summary = match self.obstacle_to_sharing {
            _ if names.is_empty() && !self.warnings.is_empty() => "Nothing was cloned".into(),
            _ if names.is_empty() && had_some => "Nothing more to clone".into(),
            _ if names.is_empty() => "Nothing to clone".into(),
            Some(obstacle) => format!("Cloned {names} as a plain copy: {obstacle}"),
            None => format!("Cloned {names} copy-on-write"),
        };
        let summary = if self.used_spare { format!("From the spare. {summary}") } else { summary };
        [summary].into_iter().chain(self.warnings).collect()
    }
}
