//! Takes the spare for a session, and compares its dependencies while git makes the worktree.

use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Contents, Spare};
use crate::config;
use crate::process::Cancel;
use crate::worktree::deps::Mirror;
use crate::worktree::{Worktree, paths};

/// A comparison that is older than this, as after a slow hook, is repeated.
const STAYS_FRESH: Duration = Duration::from_millis(500);

/// Copies of dependency folders, each with where it is.
type Copies = Vec<(PathBuf, Mirror)>;

/// The dependencies of a claimed spare. The default holds none.
#[derive(Default)]
pub struct Claimed(Option<JoinHandle<(Copies, Instant)>>);

impl Claimed {
    /// The copies that now equal their sources.
    pub(in crate::worktree) fn copies(self, main: &Path, cancel: &Cancel) -> Copies {
        match self.0.and_then(|comparing| comparing.join().ok()) {
            Some((copies, compared)) if compared.elapsed() < STAYS_FRESH => copies,
            Some((copies, _)) => updated(copies, main, cancel),
            None => Vec::new(),
        }
    }
}

fn updated(mut copies: Copies, main: &Path, cancel: &Cancel) -> Copies {
    copies.retain_mut(|(copy, mirror)| mirror.update(main, copy, cancel).is_ok());
    copies
}

impl Worktree {
    /// Takes the spare, if one is ready. [`Self::create`] then uses its sources, and
    /// [`Self::furnish`] its dependencies.
    pub fn claim_spare(&self, config: &config::Worktree, cancel: &Cancel) -> Claimed {
        let ready = Spare::ready(paths::parent(&self.path), &self.project);
        let ready = ready.filter(|_| config.spare && !paths::exists(&self.path));
        // Another session may be quicker.
        let Some(Ok(spare)) = ready.map(|spare| spare.move_to(self.claimed_spare())) else {
            return Claimed::default();
        };
        let (main, cancel) = (self.project.main.clone(), cancel.clone());
        let compare = move || {
            let mirrors = spare.read::<Contents>("contents").map_or(Vec::new(), |it| it.mirrors);
            let copies = mirrors.into_iter().map(|mirror| (spare.copy_of(&mirror), mirror));
            (updated(copies.collect(), &main, &cancel), Instant::now())
        };
        Claimed(thread::Builder::new().spawn(compare).ok())
    }

    /// Holds nothing unless a spare was claimed.
    pub(in crate::worktree) fn claimed_spare(&self) -> Spare {
        Spare::scratch(paths::parent(&self.path), &self.project, &self.id.to_string())
    }
}
