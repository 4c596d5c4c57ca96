//! Makes, refreshes and removes a repository's spare.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};

use super::sources::Wanted;
use super::{Contents, READY, SPARE, Spare, owner, priority, scratch_prefix};
use crate::config::Config;
use crate::files::{self, unless_missing};
use crate::git::{self, CommitId, Git};
use crate::process::{Cancel, Env};
use crate::project::Project;
use crate::worktree::deps::{self, Item, Mirror};
use crate::worktree::plumbing::paths_in;
use crate::worktree::survey::Survey;
use crate::worktree::{create, paths, root};

/// A worktree with fewer files is made from nothing about as fast.
const FEWEST_FILES: usize = 2000;
/// A spare takes at most one part in this many of the free space.
const SHARE_OF_FREE_SPACE: u64 = 10;

/// Only one may work on a repository at a time.
pub struct Keeper<'a> {
    pub project: &'a Project,
    pub config: &'a Config,
    pub env: &'a Env,
    /// How many worktrees are being made, each perhaps out of a spare that it has claimed.
    pub preparing: &'a AtomicUsize,
}

impl Keeper<'_> {
    /// Deletes leftovers and a spare that is no longer wanted. With `stock`, also sees to it that
    /// a current spare is ready, where one is worth having.
    pub fn tend(&self, stock: bool) -> Result<()> {
        priority::at_lowest(|| {
            let root = root(self.project, &self.config.worktree);
            let note = self.project.state.join("spare-root");
            if let Some(earlier) = unless_missing(fs::read(&note))? {
                let earlier = Path::new(std::ffi::OsStr::from_bytes(&earlier));
                if earlier != root || !self.config.worktree.spare {
                    self.discard(earlier)?;
                }
                self.sweep(earlier)?;
            }
            if !(stock && self.config.worktree.spare) {
                return Ok(());
            }
            files::write_atomic(&note, root.as_os_str().as_bytes())?;
            self.stock(&root).and(self.sweep(&root))
        })
    }

    fn new_scratch(&self, root: &Path) -> Spare {
        Spare::scratch(root, self.project, &uuid::Uuid::new_v4().to_string())
    }

    /// Takes the spare out of the sessions' reach.
    fn withdraw(&self, root: &Path) -> Option<Spare> {
        let spare = Spare(root.join(SPARE));
        // A folder that names no owner is not a spare. That of another repository stays, for as
        // long as the repository is known.
        let owner = fs::read_to_string(spare.0.join(READY)).ok()?;
        let owner = Path::new(owner.trim_end());
        let is_ours = Spare::ready(root, self.project).is_some();
        (is_ours || (owner.is_absolute() && !owner.exists()))
            .then(|| spare.move_to(self.new_scratch(root)).ok())?
    }

    fn discard(&self, root: &Path) -> Result<()> {
        self.withdraw(root).map_or(Ok(()), |spare| Ok(paths::remove_all(&spare.0)?))
    }

    fn sweep(&self, root: &Path) -> Result<()> {
        let prefix = scratch_prefix(self.project);
        let entries = unless_missing(fs::read_dir(root))?.into_iter().flatten().flatten();
        let paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        if self.preparing.load(Ordering::SeqCst) > 0 {
            return Ok(());
        }
        for path in paths.into_iter().filter(|path| paths::name(path).starts_with(&prefix)) {
            // A session that still wants it must find all of a part or nothing.
            if let Ok(scratch) = Spare(path).move_to(self.new_scratch(root)) {
                paths::remove_all(&scratch.0)?;
            }
        }
        Ok(())
    }

    fn stock(&self, root: &Path) -> Result<()> {
        let Self { project, config, env, .. } = *self;
        let base = config.base.clone().map_or_else(|| project.default_branch(), Ok)?;
        let commit = git::branch_tip(&project.git_dir, &base)?.context("the base has gone")?;
        let mut items = Vec::new();
        if project.main != project.git_dir {
            items = deps::find(&Survey::of_main(project)?, &config.worktree, env)?;
        }
        let tracked = self.sizes(&commit)?;
        if tracked.len() < FEWEST_FILES && !items.iter().any(Item::is_dependency) {
            return self.discard(root);
        }
        let wanted = Wanted::in_checkout(&project.main, commit, project, env)?;
        if Spare::ready(root, project).is_some_and(|spare| {
            self.is_current(&spare, wanted.as_ref(), &items, &tracked).unwrap_or(false)
        }) {
            return Ok(());
        }

        let spare = self.withdraw(root).unwrap_or_else(|| self.new_scratch(root));
        if paths::exists(&root.join(SPARE)) {
            return Ok(());
        }
        if self.fill(&spare, wanted.as_ref(), &items, &tracked)? {
            fs::write(spare.0.join(READY), owner(project))?;
            spare.move_to(Spare(root.join(SPARE)))?;
        }
        Ok(())
    }

    /// The size of each tracked file. In a partial clone, what is not fetched yet counts as empty.
    fn sizes(&self, commit: &CommitId) -> Result<Vec<u64>> {
        let main = &self.project.main;
        let tracked = Git::new(main).args(["ls-tree", "-rz", "--name-only"]).arg(commit).bytes()?;
        let size = |path| main.join(path).symlink_metadata().map_or(0, |it| it.len());
        Ok(paths_in(&tracked).map(size).collect())
    }

    /// Only reads, so the spare can be claimed meanwhile.
    fn is_current(
        &self,
        spare: &Spare,
        wanted: Option<&Wanted>,
        items: &[Item],
        tracked: &[u64],
    ) -> Result<bool> {
        let Contents { born, mirrors } = spare.read("contents")?;
        let main = &self.project.main;
        let is_current = |mirror: &Mirror| {
            items.iter().any(|item| item.path == mirror.place())
                && mirror.stale(main, &spare.copy_of(mirror)).is_ok_and(|it| it.is_empty())
        };
        let probe = self.new_scratch(paths::parent(&spare.0));
        let is_missing = |item: &Item| {
            !mirrors.iter().any(|mirror| mirror.place() == item.path)
                && Mirror::plan(main, item, &probe.0, born).is_some()
        };
        Ok(wanted.map_or(!spare.has_any_sources(), |wanted| spare.has_sources(wanted))
            && mirrors.iter().all(is_current)
            && !items.iter().any(is_missing)
            && is_worth_having(spare, tracked, mirrors.iter())?)
    }

    /// Makes a new spare or refreshes an old one. False if it is not worth having.
    fn fill(
        &self,
        spare: &Spare,
        wanted: Option<&Wanted>,
        items: &[Item],
        tracked: &[u64],
    ) -> Result<bool> {
        let (main, cancel) = (&self.project.main, Cancel::default());
        let Contents { born, mirrors } = spare.read("contents").or_else(|_| -> Result<_> {
            paths::remove_all(&spare.0)?;
            create::make_root(self.project, paths::parent(&spare.0))?;
            files::create_private_dir(&spare.0)?;
            Ok(Contents { born: spare.0.metadata()?.modified()?, mirrors: Vec::new() })
        })?;
        let mut kept = Vec::new();
        for mut mirror in mirrors {
            let copy = spare.copy_of(&mirror);
            let is_wanted = items.iter().any(|item| item.path == mirror.place());
            if is_wanted && mirror.update(main, &copy, &cancel).is_ok() {
                kept.push(mirror);
            } else {
                paths::remove_all(&copy)?;
            }
        }
        let (probe, ceiling) = (spare.0.join("probe"), born - Duration::from_secs(1));
        let missing = items.iter().filter(|item| !kept.iter().any(|it| it.place() == item.path));
        let planned: Vec<_> =
            missing.filter_map(|item| Mirror::plan(main, item, &probe, ceiling)).collect();
        if !is_worth_having(spare, tracked, kept.iter().chain(&planned))? {
            return Ok(false);
        }
        let check_out = || match wanted {
            Some(wanted) if spare.has_sources(wanted) => Ok(()),
            Some(wanted) => spare.check_out(wanted, born),
            None => spare.drop_sources(),
        };
        let copy = || planned.iter().try_for_each(|it| it.fill(main, &spare.copy_of(it), &cancel));
        let (checked_out, copied) = rayon::join(check_out, copy);
        checked_out.and(copied)?;
        kept.extend(planned);
        spare.write("contents", &Contents { born, mirrors: kept })?;
        Ok(true)
    }
}

fn is_worth_having<'m>(
    spare: &Spare,
    tracked: &[u64],
    mirrors: impl Iterator<Item = &'m Mirror> + Clone,
) -> Result<bool> {
    let files = tracked.len() + mirrors.clone().map(Mirror::count).sum::<usize>();
    let cost = tracked.iter().copied().chain(mirrors.map(Mirror::cost)).sum::<u64>();
    let disk = rustix::fs::statvfs(&spare.0)?;
    Ok(files >= FEWEST_FILES && cost <= disk.f_bavail * disk.f_frsize / SHARE_OF_FREE_SPACE)
}
