//! Chooses the moments at which the dependency store, the pool and the clean checkouts are looked after.

use std::time::Duration;

use crate::daemon::bus::{self, Bus, blocking};
use crate::daemon::core::Core;
use crate::process::{Cancel, Env};
use crate::session::view::State;
use crate::workspace::{self, Pool};
use crate::worktree;

/// Lets a new agent start, and a run of commands end, before the disk gets busy.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Upkeep {
    /// Delete what is left over, has expired or is turned off.
    Tidy,
    /// That, and fill the store and the pool for the base.
    Refill,
}

pub enum Message {
    Request(Upkeep),
    Start,
    Ended,
}

#[derive(Default)]
pub struct Pools {
    due: Option<Upkeep>,
    is_under_way: bool,
}

impl Pools {
    pub fn request(&mut self, bus: &Bus, upkeep: Upkeep) {
        self.due = self.due.max(Some(upkeep));
        if !std::mem::replace(&mut self.is_under_way, true) {
            bus.after(PAUSE, Message::Start);
        }
    }

    pub fn handle(&mut self, core: &Core, bus: &Bus, message: Message) {
        match message {
            Message::Request(upkeep) => self.request(bus, upkeep),
            Message::Start => self.start(core, bus),
            Message::Ended => {
                self.is_under_way = false;
                self.due.into_iter().for_each(|upkeep| self.request(bus, upkeep));
            }
        }
    }

    /// An idle daemon does not stay for this, and may exit at any point of it.
    fn start(&mut self, core: &Core, bus: &Bus) {
        if core.closing_down || core.open_sessions().any(|it| it.state() == State::Preparing) {
            // Worktrees that are being made come first, and the end of each asks again.
            self.is_under_way = false;
            return;
        }
        let stocks = self.due.take() == Some(Upkeep::Refill) && core.settings.hold.is_none();
        let newest = core.entries().next_back().map(|entry| entry.user_env.clone());
        let workspace = core.workspace(newest.unwrap_or_else(Env::of_user));
        let work = move || {
            let upkeep = workspace::Upkeep { workspace: &workspace, cancel: &Cancel::default() };
            let stocked = if stocks { upkeep.refill() } else { Ok(()) };
            upkeep.tidy().and(stocked)
        };
        let mailbox = bus.mailbox.clone();
        tokio::spawn(async move {
            if let Err(error) = blocking(work).await {
                tracing::warn!("cannot look after the store and the pool: {error:#}");
            }
            mailbox.send(Message::Ended);
        });
    }
}

/// Deletes removed worktrees, after the pool has taken their packages.
pub fn empty_trash(core: &Core, bus: &Bus) {
    let workspace = core.workspace(Env::of_user());
    let empty = move || {
        let took = std::cell::Cell::new(false);
        worktree::empty_trash(&workspace.project, |worktree, records| {
            took.set(
                Pool(&workspace).reclaim_packages(worktree, &records).unwrap_or(false)
                    || took.get(),
            );
        })?;
        Ok(took.get())
    };
    bus.spawn(empty, |took| match took.inspect_err(|error| tracing::warn!("{error:#}")) {
        Ok(true) => Message::Request(Upkeep::Refill).into(),
        _ => bus::Message::Wake,
    });
}
