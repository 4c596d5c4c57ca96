//! How much of the disk worktrees, the store and the pool take.

use std::path::Path;

use anyhow::{Context, Result};

use super::Workspace;
use super::folder::numbers;
use super::git_settings::GitSettings;
use super::plan::MainFiles;
use super::pool::POOL;
use super::slot::SLOTS;
use super::store::Store;
use crate::worktree::deps::layout::Omit;
use crate::worktree::deps::{Item, Listing};
use crate::worktree::kept::disk_bytes;
use crate::worktree::obstacle_to_sharing;
use crate::worktree::survey::Survey;
use crate::worktree::tracked::Tracked;

/// What a file costs whose blocks are shared.
const INODE_BYTES: u64 = 1024;

pub struct Size {
    pub files: usize,
    pub bytes: u64,
}

/// One kind of thing that spinney keeps to save time, and can make again.
pub struct Usage {
    pub what: &'static str,
    pub count: usize,
    /// Blocks that clones share are counted for each.
    pub bytes: u64,
}

impl Size {
    pub fn of_worktree(workspace: &Workspace, tracked: &Tracked, items: &[Item]) -> Result<Self> {
        let size =
            |path| workspace.project.main.join(path).symlink_metadata().map_or(0, |it| it.len());
        let mut total = Self { files: tracked.iter().len(), bytes: tracked.iter().map(size).sum() };
        for Item { path, source, .. } in items {
            let Ok(listing) = Listing::of(&source.root, path, Omit::Caches) else { continue };
            total.files += listing.entries();
            if listing.entries() > 0 {
                let probe = workspace.make_kept("trash")?.join(uuid::Uuid::new_v4().to_string());
                let is_shared = obstacle_to_sharing(&source.root.join(path), &probe).is_none();
                total.bytes += if is_shared {
                    listing.entries() as u64 * INODE_BYTES
                } else {
                    listing.bytes()
                };
            }
        }
        Ok(total)
    }
}

impl Workspace {
    pub fn usage(&self) -> Vec<Usage> {
        let (store, slots) = (Store(self), numbers(&self.kept(SLOTS)));
        let (entries, pool) = (store.dirs(), self.kept(POOL));
        let in_slots: u64 = slots.iter().map(|it| disk_bytes(&self.slot_path(*it))).sum();
        let mut all = vec![
            Usage {
                what: "dependency store",
                count: entries.len(),
                bytes: entries.iter().map(|(it, _)| store.bytes(it)).sum(),
            },
            Usage {
                what: "clean checkouts",
                count: slots.len(),
                bytes: in_slots + disk_bytes(&self.kept(SLOTS)) + disk_bytes(&self.kept("trash")),
            },
            Usage { what: "worktree pool", count: numbers(&pool).len(), bytes: disk_bytes(&pool) },
        ];
        all.retain(|it| it.count > 0);
        all
    }
}

impl Store<'_> {
    /// An entry never changes, so it is measured once.
    pub fn bytes(&self, entry: &Path) -> u64 {
        let note = entry.join("bytes");
        let noted = std::fs::read_to_string(&note).ok().and_then(|it| it.parse().ok());
        noted.unwrap_or_else(|| {
            let bytes = disk_bytes(entry);
            let _ = std::fs::write(note, bytes.to_string());
            bytes
        })
    }
}

/// The bytes of dependencies that each session copies where the disk cannot share blocks, going by
/// the main checkout's, or else by the latest entry of the store.
pub fn session_cost(workspace: &Workspace) -> Result<u64> {
    let (project, store) = (&workspace.project, Store(workspace));
    let survey = Survey::of(project, &workspace.root(), &project.main, Tracked::default())?;
    let git = GitSettings::of(workspace, &project.main)?;
    let items = MainFiles::read(workspace)?.items(workspace, &survey, &git)?;
    let of_main: u64 = items.iter().map(|it| disk_bytes(&project.main.join(&it.path))).sum();
    let clones_packages = workspace.config.worktree.clone.as_ref().is_none_or(|it| !it.is_empty());
    let stored =
        store.dirs().first().filter(|_| clones_packages).map_or(0, |(dir, _)| disk_bytes(dir));
    Ok(of_main.max(stored))
}

pub fn free_bytes(workspace: &Workspace) -> Result<u64> {
    let root = workspace.root();
    let disk =
        rustix::fs::statvfs(root.ancestors().find(|it| it.exists()).context("there is no root")?)?;
    Ok(disk.f_bavail * disk.f_frsize)
}
