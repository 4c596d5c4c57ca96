//! Takes the snapshots that a session asks for, scans them and saves them as checkpoints.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::disk::Disk;
use crate::daemon::bus::{self, Bus};
use crate::daemon::core::Core;
use crate::git::TreeId;
use crate::process::{Cancel, Scope};
use crate::session::changes::Snapshot;
use crate::session::event::{Accuracy, Edited, Event, SnapshotResult};
use crate::worktree::snapshot::{self, history};
use crate::worktree::{Worktree, allowed, moved, repair};

pub enum Message {
    Taken(u64, Result<SnapshotResult>),
    CheckpointFailed(u64, anyhow::Error),
}

/// Why a session has no snapshot, if something was deleted or moved by hand.
#[derive(Debug, thiserror::Error)]
enum Loss {
    #[error(
        "{what}. `spinney restore {name}` repairs it. Deleted files come back from a snapshot, \
         which has no ignored ones and may have some that the agent last deleted"
    )]
    Deleted { what: String, name: String },
    #[error("the worktree was moved to {}. `spinney restore {name}` goes on there", to.display())]
    Moved { to: PathBuf, name: String },
}

/// Ends each session's latest snapshot.
#[derive(Default)]
pub struct Snapshots(BTreeMap<u64, Cancel>);

impl Snapshots {
    pub fn take(&mut self, core: &Core, bus: &Bus, id: u64, accuracy: Accuracy) {
        let Some(session) = core.open_session(id) else { return };
        let (name, last) = (session.spec.name.to_string(), session.snapshot().cloned());
        let (worktree, cancel) = (core.worktree_of(id), Cancel::default());
        self.0.insert(id, cancel.clone());
        let take = move || {
            let _scope = Scope::cancelled_by(&cancel);
            take(&worktree?, name, last.map(|it| it.tree), accuracy)
        };
        bus.spawn(take, move |result| Message::Taken(id, result));
    }

    /// A removal and a shutdown wait for the snapshot, which a clean filter may hold up.
    pub fn follow(&self, core: &Core, id: u64) {
        if core.closing_down || core.open_session(id).is_some_and(|it| !it.has_worktree()) {
            self.0.get(&id).into_iter().for_each(Cancel::cancel);
        }
    }

    pub fn forget(&mut self, id: u64) {
        self.0.remove(&id);
    }
}

pub fn scan(core: &Core, bus: &Bus, id: u64, snapshot: Snapshot, names: Vec<String>) {
    let (worktree, config) = (core.worktree_of(id), core.settings.config.clone());
    let inspect = move || crate::gate::inspect(&worktree?, &snapshot, &config, &names);
    bus.spawn(inspect, move |found| {
        bus::Message::Session(id, Event::Scanned(found.map_err(|error| format!("{error:#}"))))
    });
}

pub fn save_checkpoint(core: &Core, bus: &Bus, id: u64, snapshot: Snapshot, label: String) {
    let worktree = core.worktree_of(id);
    let save = move || crate::checkpoint::TURNS.add(&worktree?, &snapshot, &label);
    bus.spawn(save, move |saved| match saved {
        Ok(()) => bus::Message::Session(id, Event::Checkpointed),
        Err(error) => Message::CheckpointFailed(id, error).into(),
    });
}

pub fn handle(core: &Core, bus: &mut Bus, disk: &mut Disk, message: Message) {
    match message {
        Message::Taken(id, Ok(result)) => bus.tell(id, Event::SnapshotEnded(result)),
        Message::Taken(id, Err(error)) => {
            // If a shutdown cut it short, the last one stands in, as one that decides nothing.
            let last = core.open_session(id).and_then(|it| it.snapshot().cloned());
            let snapshot = last.filter(|_| core.closing_down).ok_or(format!("{error:#}"));
            if snapshot.is_err() && error.is::<Loss>() {
                bus.tell(id, Event::WorktreeLost(error.to_string()));
            } else if snapshot.is_err() {
                disk.check(core, bus);
            }
            let (is_provisional, edited) = (snapshot.is_ok(), Vec::new());
            bus.tell(id, Event::SnapshotEnded(SnapshotResult { snapshot, edited, is_provisional }));
        }
        Message::CheckpointFailed(id, error) => {
            let (why, lacks_room) = (format!("{error:#}"), disk.check(core, bus).is_some());
            tracing::warn!("no checkpoint was taken: {why}");
            bus.tell(id, Event::CheckpointFailed { why, lacks_room });
        }
    }
}

/// `last_tree` is what edits are named against.
fn take(
    worktree: &Worktree,
    name: String,
    last_tree: Option<TreeId>,
    accuracy: Accuracy,
) -> Result<SnapshotResult> {
    if let Err(error) = allowed::follow(worktree) {
        tracing::warn!("cannot tell direnv and mise of a change: {error:#}");
    }
    let taken = snapshot::take_with(worktree, accuracy);
    if let Some(what) = repair::loss(worktree, taken.as_ref().ok().map(|it| &it.0)) {
        bail!(match moved::moved_to(worktree) {
            Some(to) => Loss::Moved { to, name },
            None => Loss::Deleted { what, name },
        });
    }
    let (snapshot, is_provisional) = taken?;
    if let Err(error) = history::add(worktree, &snapshot) {
        tracing::warn!("cannot note a snapshot: {error:#}");
    }
    // They only serve a message and the pace of snapshots, so it stands without them.
    let last_tree = last_tree.filter(|tree| *tree != snapshot.tree);
    let edited = last_tree.and_then(|it| worktree.repo().changed_paths(&it, &snapshot.tree).ok());
    let with_size = |path: &PathBuf| Edited {
        path: path.display().to_string(),
        bytes: worktree.path.join(path).symlink_metadata().map_or(0, |it| it.len()),
    };
    let edited = edited.iter().flatten().map(with_size).collect();
    Ok(SnapshotResult { snapshot: Ok(snapshot), edited, is_provisional })
}
