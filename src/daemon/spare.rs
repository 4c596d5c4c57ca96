//! Chooses the moments at which the spare worktree is looked after.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use super::core::Core;
use crate::process::Env;
use crate::worktree::Keeper;

/// Lets a new agent start, and a run of commands end, before the disk gets busy.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chore {
    /// Delete what is left over or turned off.
    Tidy,
    /// That, and make or refresh the spare.
    Stock,
}

#[derive(Default)]
pub struct Upkeep {
    due: Option<Chore>,
    is_under_way: bool,
    /// Worktrees that are being made, which come first.
    preparing: Arc<AtomicUsize>,
}

impl Core {
    pub fn begin_preparing(&self) {
        self.spare.preparing.fetch_add(1, SeqCst);
    }

    pub fn end_preparing(&mut self) {
        self.spare.preparing.fetch_sub(1, SeqCst);
        self.tend_spare(Chore::Stock);
    }

    pub fn tend_spare(&mut self, chore: Chore) {
        self.spare.due = self.spare.due.max(Some(chore));
        if !std::mem::replace(&mut self.spare.is_under_way, true) {
            self.after(PAUSE, Self::start_upkeep);
        }
    }

    /// This is no duty: the daemon may exit at any point of it.
    fn start_upkeep(&mut self) {
        if self.spare.preparing.load(SeqCst) > 0 || self.closing_down {
            // The end of each preparation asks again.
            self.spare.is_under_way = false;
            return;
        }
        let stock = self.spare.due.take() == Some(Chore::Stock);
        let (project, config) = (self.project.clone(), self.settings.config.clone());
        let newest = self.sessions.values().next_back();
        let env = newest.map_or_else(Env::of_user, |entry| entry.user_env.clone());
        let preparing = self.spare.preparing.clone();
        let tend = move || {
            Keeper { project: &project, config: &config, env: &env, preparing: &preparing }
                .tend(stock)
        };
        let handle = self.handle.clone();
        tokio::spawn(async move {
            if let Err(error) = super::handle::blocking(tend).await {
                tracing::warn!("cannot keep a spare worktree: {error:#}");
            }
            handle.post(|core| {
                core.spare.is_under_way = false;
                core.spare.due.into_iter().for_each(|chore| core.tend_spare(chore));
            });
        });
    }
}
