//! Takes the snapshots that a session asks for, and tells it what they show.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::core::Core;
use super::mishaps::Loss;
use crate::git::TreeId;
use crate::process::{Cancel, Scope};
use crate::session::changes::Snapshot;
use crate::session::event::{Edited, Event, SnapshotResult};
use crate::worktree::Worktree;

struct Order {
    session: String,
    /// The tree that edits are named against.
    last_tree: Option<TreeId>,
    /// The last snapshot, and the paths that have changed since.
    quick_from: Option<(Snapshot, BTreeSet<PathBuf>)>,
}

impl Core {
    pub fn take_snapshot(&mut self, id: u64, quick_from: Option<Snapshot>) {
        let session = self.sessions.get(&id).map(|entry| &entry.session);
        let name = session.map(|it| it.spec.name.to_string()).unwrap_or_default();
        let last_tree = session.and_then(|it| Some(it.snapshot()?.tree.clone()));
        // A full snapshot covers the named paths too.
        let quick_from = quick_from.zip(self.watcher.take_named(id));
        let order = Order { session: name, last_tree, quick_from };
        let worktree = self.worktree_of(id);
        let Some(entry) = self.sessions.get_mut(&id) else { return };
        entry.cancel_snapshot = Cancel::default();
        let cancel = entry.cancel_snapshot.clone();
        let take = move || {
            let _scope = Scope::cancelled_by(&cancel);
            order.carry_out(&worktree?)
        };
        self.in_background(take, move |core, it| core.saw(id, it));
    }

    /// A removal and a shutdown wait for the snapshot, which a clean filter may hold up.
    pub fn end_needless_snapshot(&self, id: u64) {
        let entry = self.sessions.get(&id);
        if let Some(entry) = entry.filter(|it| self.closing_down || !it.session.has_worktree()) {
            entry.cancel_snapshot.cancel();
        }
    }

    /// Stands in for a snapshot that a shutdown cut short. Nothing is decided by a quick one.
    fn last_sighting(&self, id: u64) -> Option<SnapshotResult> {
        let last = self.sessions.get(&id)?.session.snapshot()?.clone();
        Some(SnapshotResult { snapshot: Ok(last), edited: Vec::new(), is_quick: true })
    }

    fn saw(&mut self, id: u64, sighting: Result<SnapshotResult>) {
        let sighting = sighting
            .or_else(|error| self.last_sighting(id).filter(|_| self.closing_down).ok_or(error));
        let sighting = sighting.unwrap_or_else(|error| {
            if error.is::<Loss>() {
                self.tell(id, Event::WorktreeLost(error.to_string()));
            } else {
                self.suspect_disk();
            }
            SnapshotResult {
                snapshot: Err(format!("{error:#}")),
                edited: Vec::new(),
                is_quick: false,
            }
        });
        self.tell(id, Event::SnapshotEnded(sighting));
    }
}

impl Order {
    fn carry_out(self, worktree: &Worktree) -> Result<SnapshotResult> {
        if let Err(error) = crate::worktree::allowed::follow(worktree) {
            tracing::warn!("cannot tell direnv and mise of a change: {error:#}");
        }
        let sighting = self.look(worktree);
        let snapshot = sighting.as_ref().ok().and_then(|it| it.snapshot.as_ref().ok());
        if let Some(what) = worktree.loss(snapshot) {
            bail!(match worktree.moved_to() {
                Some(to) => Loss::Moved { to, name: self.session },
                None => Loss::Deleted { what, name: self.session },
            });
        }
        if let Some(Err(error)) = snapshot.map(|it| worktree.add_to_trail(it)) {
            tracing::warn!("cannot note a snapshot: {error:#}");
        }
        sighting
    }

    fn look(&self, worktree: &Worktree) -> Result<SnapshotResult> {
        // What makes a quick one fail, a full one gets past or reports.
        let start = self.quick_from.as_ref();
        let quick = start.and_then(|(last, named)| worktree.quick_snapshot(last, named).ok()?);
        let is_quick = quick.is_some();
        let snapshot = quick.map_or_else(|| worktree.snapshot(), Ok)?;
        let last_tree = self.last_tree.as_ref().filter(|tree| **tree != snapshot.tree);
        // They only serve a message and the pace of snapshots, so it stands without them.
        let edited = last_tree.and_then(|tree| worktree.changed_paths(tree, &snapshot.tree).ok());
        let with_size = |path: &PathBuf| Edited {
            path: path.display().to_string(),
            bytes: worktree.path.join(path).symlink_metadata().map_or(0, |it| it.len()),
        };
        let edited = edited.iter().flatten().map(with_size).collect();
        Ok(SnapshotResult { snapshot: Ok(snapshot), edited, is_quick })
    }
}
