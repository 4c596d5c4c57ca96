//! A folder with a tree and its dependencies that is used again, so that a use costs only what
//! differs from the last one. Clean checkouts and the pool's folders are both of this kind.
//!
//! Whoever has its lock may change it. It is marked ready only after it has been cleaned, so a use
//! that a crash cut short is cleaned by whoever comes next.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::git_settings::GitSettings;
use super::sources::Sources;
use super::{Task, Workspace, boot};
use crate::files::{self, unless_missing};
use crate::git::{CommitId, TreeId};
use crate::repo::oid;
use crate::worktree::deps::{Cloner, Item, Records};
use crate::worktree::kept::entries;
use crate::worktree::paths;
use crate::worktree::tracked::Tracked;

const READY: &str = "ready";
const STATE: &str = "state.json";

pub struct Folder {
    pub workspace: Workspace,
    /// Holds its records.
    pub dir: PathBuf,
    /// Holds the tree.
    pub files: PathBuf,
    state: State,
    lock: File,
}

#[derive(Serialize, Deserialize)]
struct State {
    /// Nothing here is flushed to disk, so it is not trusted after a restart or an upgrade.
    edition: String,
    /// Earlier than every source.
    born: SystemTime,
    /// The tree in the index, and the fingerprint of the settings with which it was written.
    sources: Option<(TreeId, String)>,
}

/// The numbers of the folders in `parent`, lowest first.
pub fn numbers(parent: &Path) -> Vec<u32> {
    let mut all: Vec<_> = entries(parent).filter_map(|it| paths::name(&it).parse().ok()).collect();
    all.sort_unstable();
    all
}

/// When the folder with its records in `dir` was last made ready, if it is now.
pub fn ready_since(dir: &Path) -> Option<SystemTime> {
    dir.join(READY).metadata().ok()?.modified().ok()
}

impl Folder {
    /// `None` if it is in use.
    pub fn lock(workspace: &Workspace, dir: PathBuf, files: PathBuf) -> Result<Option<Self>> {
        let lock = File::create(dir.with_added_extension("lock"))?;
        if lock.try_lock().is_err() {
            return Ok(None);
        }
        let stored = fs::read(dir.join(STATE)).ok().and_then(|it| serde_json::from_slice(&it).ok());
        let state = stored.unwrap_or(State {
            edition: String::new(),
            born: SystemTime::UNIX_EPOCH,
            sources: None,
        });
        Ok(Some(Self { workspace: workspace.clone(), dir, files, state, lock }))
    }

    pub fn is_ready(&self) -> bool {
        self.is_trusted() && ready_since(&self.dir).is_some()
    }

    fn is_trusted(&self) -> bool {
        self.state.edition == edition() && self.files.is_dir()
    }

    pub fn set_ready(&self, is_ready: bool) -> Result<()> {
        match is_ready {
            true => fs::write(self.dir.join(READY), "")?,
            false => drop(unless_missing(fs::remove_file(self.dir.join(READY)))?),
        }
        Ok(())
    }

    /// Makes it empty, unless what it holds can be trusted.
    fn renew_if_untrusted(&mut self) -> Result<()> {
        if self.is_trusted() { Ok(()) } else { self.renew() }
    }

    pub fn renew(&mut self) -> Result<()> {
        self.delete()?;
        files::create_private_dir(&self.dir)?;
        fs::create_dir(&self.files)?;
        let born = self.files.metadata()?.modified()?;
        self.state = State { edition: edition(), born, sources: None };
        self.save()
    }

    pub fn delete(&self) -> Result<()> {
        self.set_ready(false)?;
        [&self.files, &self.dir].into_iter().try_for_each(|it| self.workspace.discard(it))
    }

    fn save(&self) -> Result<()> {
        files::write_atomic(&self.dir.join(STATE), serde_json::to_vec(&self.state)?)
    }

    pub fn born(&self) -> SystemTime {
        self.state.born
    }

    pub fn tree(&self) -> Option<&TreeId> {
        self.state.sources.as_ref().map(|(tree, _)| tree)
    }

    pub fn sources(&self) -> Sources<'_> {
        let (git_dir, index) = (self.dir.join("git"), self.dir.join("index"));
        Sources { workspace: &self.workspace, files: &self.files, git_dir, index }
    }

    pub fn records(&self) -> Records {
        Records(self.dir.join("clones"))
    }

    pub fn with_cloner<T>(&self, task: Task, work: impl FnOnce(Cloner) -> T) -> T {
        // Some tools compare whole seconds.
        let (records, ceiling) = (self.records(), self.born() - Duration::from_secs(1));
        let (checkout, progress) = (&self.files, &|what| task.doing(what));
        work(Cloner { checkout, records, ceiling, cancel: task.cancel, progress })
    }

    /// Whether its files are what git would write for `tree`, wherever the two trees agree.
    pub fn can_switch_to(&self, tree: &TreeId, settings: &GitSettings) -> Result<bool> {
        let Some((old, fingerprint)) = &self.state.sources else { return Ok(false) };
        if *fingerprint != settings.fingerprint || old == tree {
            return Ok(*fingerprint == settings.fingerprint);
        }
        let is_rule =
            |path: &PathBuf| path.ends_with(".gitattributes") || path.ends_with(".lfsconfig");
        // `git gc` may have taken the old tree.
        let changed = self.workspace.repo().changed_paths(old, tree);
        Ok(changed.is_ok_and(|changed| !changed.iter().any(is_rule)))
    }

    /// The clones in whose place `tree` has files of its own.
    pub fn clones_in_the_way_of(&self, tree: &TreeId) -> Result<Vec<PathBuf>> {
        let repo = self.workspace.repo().objects()?;
        let tree = repo.find_tree(oid(tree.as_str())?)?;
        let places = self.records().all().into_iter().map(|it| it.item.path);
        Ok(places.filter(|place| tree.get_path(place).is_ok()).collect())
    }

    /// Makes a folder that has been cleaned hold `tree`, with `head` as its commit.
    pub fn check_out(
        &mut self,
        (head, tree): (&CommitId, &TreeId),
        settings: &GitSettings,
        is_cache: &(dyn Fn(&Path) -> bool + Sync),
    ) -> Result<()> {
        for place in self.clones_in_the_way_of(tree)? {
            self.workspace.drop_clone(&self.files, &self.records(), &place)?;
        }
        let can_switch = self.can_switch_to(tree, settings)?;
        let old = self.state.sources.take().filter(|_| can_switch);
        self.save()?;
        if old.is_none() {
            self.sweep(&Tracked::default(), is_cache)?;
        }
        let sources = self.sources();
        sources.start_at(head, settings)?;
        match old {
            Some((old, _)) if old == *tree => {}
            Some((old, _)) => sources.switch(&old, tree)?,
            None => {
                unless_missing(fs::remove_file(&sources.index))?;
                sources.write(tree).context("cannot check the files out")?;
            }
        }
        self.state.sources = Some((tree.clone(), settings.fingerprint.clone()));
        self.save()
    }

    /// Moves all that it holds into `to`, and is then empty.
    pub fn empty_into(&mut self, to: &Path, records: &Records) -> Result<()> {
        self.set_ready(false)?;
        self.state.sources = None;
        self.save()?;
        // First, since a clone without its record would be taken for the user's own folder.
        for cloned in self.records().all() {
            self.records().hand_over(&cloned.item.path, records)?;
        }
        for entry in entries(&self.files).filter(|it| !it.ends_with(".git")).collect::<Vec<_>>() {
            paths::rename(&entry, &to.join(entry.strip_prefix(&self.files)?))?;
        }
        Ok(())
    }

    /// Leaves only the tree as it was checked out, the clones as they were made, and the caches.
    /// What cannot be put right is thrown away.
    pub fn clean(&mut self, is_cache: &(dyn Fn(&Path) -> bool + Sync), task: Task) -> Result<()> {
        self.set_ready(false)?;
        self.renew_if_untrusted()?;
        let repair = |cloner: Cloner| {
            for cloned in cloner.records.all() {
                let place = cloned.item.path.clone();
                if cloner.repair(cloned, is_cache).is_err() {
                    self.workspace.drop_clone(&self.files, &cloner.records, &place)?;
                }
            }
            self.reset(is_cache)
        };
        self.with_cloner(task, repair).or_else(|why| {
            tracing::info!("making {} anew: {why:#}", self.files.display());
            self.renew()
        })
    }

    /// Leaves only the tree as it was checked out, the clones and the caches.
    pub fn reset(&self, is_cache: &(dyn Fn(&Path) -> bool + Sync)) -> Result<()> {
        let Some(tree) = self.tree() else { return self.sweep(&Tracked::default(), is_cache) };
        self.sweep(&self.sources().tracked()?, is_cache)?;
        self.sources().reset(tree)
    }

    pub fn reset_sources(&self) -> Result<()> {
        self.tree().map_or(Ok(()), |tree| self.sources().reset(tree))?;
        self.sources().link_index()
    }

    /// Takes the tracked files as they now are for its tree.
    pub fn accept_edits(&mut self) -> Result<()> {
        let Some((tree, fingerprint)) = self.state.sources.clone() else { return Ok(()) };
        let (edited, _) = self.sources().edits(&tree)?;
        if edited.is_empty() {
            return Ok(());
        }
        self.state.sources = None;
        self.save()?;
        self.state.sources = Some((self.sources().stage(&edited)?, fingerprint));
        self.save()
    }

    fn sweep(&self, tracked: &Tracked, is_cache: &(dyn Fn(&Path) -> bool + Sync)) -> Result<()> {
        let clones: Vec<_> = self.records().all().into_iter().map(|it| it.item.path).collect();
        let is_kept = |path: &Path| {
            !tracked.has_below(path)
                && (path == ".git" || clones.iter().any(|it| it == path) || is_cache(path))
        };
        self.sources().sweep(tracked, &is_kept)
    }
}

/// A child that is between its fork and its exec would otherwise hold the lock a moment longer.
impl Drop for Folder {
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

impl Workspace {
    /// Takes away the clones in `checkout` that are not among `items`.
    pub(super) fn keep_only(
        &self,
        items: &[Item],
        checkout: &Path,
        records: &Records,
    ) -> Result<()> {
        let unwanted = records.all().into_iter().filter(|it| !items.contains(&it.item));
        unwanted.into_iter().try_for_each(|it| self.drop_clone(checkout, records, &it.item.path))
    }

    pub(super) fn drop_clone(
        &self,
        checkout: &Path,
        records: &Records,
        place: &Path,
    ) -> Result<()> {
        // A command may have put a link in the place of a folder on the way.
        if crate::worktree::disk::entry_at(checkout, place)?.is_some() {
            self.discard(&checkout.join(place))?;
            // Folders that only the clone kept from going with their tracked files.
            let mut above = place.ancestors().skip(1).filter(|it| *it != Path::new(""));
            above.all(|dir| fs::remove_dir(checkout.join(dir)).is_ok());
        }
        records.forget(place)
    }
}

fn edition() -> String {
    format!("{} {}", env!("CARGO_PKG_VERSION"), boot())
}
