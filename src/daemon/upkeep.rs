//! Chooses the moments at which the dependency store, the pool and the clean checkouts are looked after.

use std::time::Duration;

use anyhow::Result;

use super::core::Core;
use super::handle::{Handle, blocking};
use crate::process::{Cancel, Env};
use crate::protocol::daemon::{Cache, FreeCaches, GetCaches};
use crate::session::view::State;
use crate::workspace::{self, Pool, Usage, Workspace};
use crate::worktree;

/// Lets a new agent start, and a run of commands end, before the disk gets busy.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chore {
    /// Delete what is left over, has expired or is turned off.
    Tidy,
    /// That, and fill the store and the pool for the base.
    Stock,
}

#[derive(Default)]
pub struct Upkeep {
    due: Option<Chore>,
    is_under_way: bool,
}

impl Core {
    pub fn workspace(&self, env: Env) -> Workspace {
        Workspace { project: self.project.clone(), config: self.settings.config.clone(), env }
    }

    pub fn tend(&mut self, chore: Chore) {
        self.upkeep.due = self.upkeep.due.max(Some(chore));
        if !std::mem::replace(&mut self.upkeep.is_under_way, true) {
            self.after(PAUSE, Self::start_upkeep);
        }
    }

    /// Deletes removed worktrees, after the pool has taken their packages.
    pub fn empty_trash(&mut self) {
        let workspace = self.workspace(Env::of_user());
        let empty = move || {
            let took = std::cell::Cell::new(false);
            worktree::empty_trash(&workspace.project, |worktree, records| {
                took.set(
                    Pool(&workspace).salvage(worktree, &records).unwrap_or(false) || took.get(),
                );
            })?;
            Ok(took.get())
        };
        self.in_background(empty, |core, took| match took {
            Ok(true) => core.tend(Chore::Stock),
            Ok(false) => {}
            Err(error) => tracing::warn!("{error:#}"),
        });
    }

    /// This is no duty: the daemon may exit at any point of it.
    fn start_upkeep(&mut self) {
        if self.closing_down || self.open_sessions().any(|it| it.state() == State::Preparing) {
            // Worktrees that are being made come first, and the end of each asks again.
            self.upkeep.is_under_way = false;
            return;
        }
        let stocks = self.upkeep.due.take() == Some(Chore::Stock) && self.settings.hold.is_none();
        let newest = self.sessions.values().next_back().map(|entry| entry.user_env.clone());
        let workspace = self.workspace(newest.unwrap_or_else(Env::of_user));
        let tend = move || {
            let upkeep = workspace::Upkeep { workspace: &workspace, cancel: &Cancel::default() };
            let stocked = if stocks { upkeep.stock() } else { Ok(()) };
            upkeep.tidy().and(stocked)
        };
        let handle = self.handle.clone();
        tokio::spawn(async move {
            if let Err(error) = blocking(tend).await {
                tracing::warn!("cannot look after the store and the pool: {error:#}");
            }
            handle.post(|core| {
                core.upkeep.is_under_way = false;
                core.upkeep.due.into_iter().for_each(|chore| core.tend(chore));
            });
        });
    }
}

pub async fn list(core: &Handle, _: GetCaches) -> Result<Vec<Cache>> {
    let workspace = core.with(|core| Ok(core.workspace(Env::of_user()))).await?;
    let describe = |Usage { what, count, bytes }| Cache { what: what.into(), count, bytes };
    blocking(move || Ok(workspace.usage().into_iter().map(describe).collect())).await
}

pub async fn free(core: &Handle, _: FreeCaches) -> Result<()> {
    let workspace = core.with(|core| Ok(core.workspace(Env::of_user()))).await?;
    blocking(move || workspace::Upkeep { workspace: &workspace, cancel: &Cancel::default() }.free())
        .await
}
