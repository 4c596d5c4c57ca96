//! Hands each message to the core or to a service, and each stored step to the services.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::{mpsc, watch};

use super::bus::{Bus, Envelope, Message};
use super::core::{Core, Entry, Step};
use super::handle::Waiter;
use super::overview;
use super::services::pools::Upkeep;
use super::services::{Services, hosts};
use super::settings::Settings;
use super::startup::moves::{self, OpenedFiles};
use super::startup::rebuild;
use crate::process::Env;
use crate::project::Project;
use crate::protocol::overview::Overview;
use crate::session::Session;
use crate::session::event::{Command, Event};
use crate::session::view::State;
use crate::{known, lock};

const SAVE_RETRY: Duration = Duration::from_secs(2);

pub struct Daemon {
    pub core: Core,
    pub bus: Bus,
    pub services: Services,
    pub waiters: Vec<Waiter>,
    pub overview: watch::Sender<Overview>,
    opened: OpenedFiles,
    /// What was last recorded for `spinney --all`.
    has_unfinished: Option<bool>,
    _lock_watch: Option<lock::Watch>,
}

impl Daemon {
    pub fn open(project: Project) -> Result<(Self, mpsc::UnboundedReceiver<Envelope>)> {
        let settings = Settings::load(&project)?;
        let (mut store, rebuilt) = rebuild::open_store(&project, &settings.config)?;
        let moved = moves::follow(&project, &settings.config, &mut store)?;
        crate::process::keep_own_copy(&project.binary())?;
        lock::shim::install(&project, &settings.config, &Env::of_user())?;
        let (bus, messages) = Bus::new(settings.config.worktree.timeout);
        let (core, mailbox) = (Core::new(project, settings, store)?, bus.mailbox.clone());
        let daemon = Self {
            services: Services::start(&core, &bus, rebuilt.or(moved)),
            _lock_watch: lock::watch(&core.project, move || mailbox.send(Message::LocksChanged))
                .ok(),
            opened: OpenedFiles::of(&core.project)?,
            waiters: Vec::new(),
            overview: watch::Sender::default(),
            has_unfinished: None,
            core,
            bus,
        };
        Ok((daemon, messages))
    }

    /// Takes up every session where the last daemon left it.
    pub fn recover(&mut self) {
        self.services.recover(&mut self.core, &mut self.bus);
        self.handle(Message::LocksChanged);
    }

    /// The repository and the store are still those that it started with. If not, it must leave
    /// everything to the next daemon.
    pub fn has_its_files(&self) -> bool {
        self.opened.are_in_place()
    }

    /// Runs `work` under the config as it is now, and then whatever follows from it.
    /// `None` if the daemon no longer [has its files](Self::has_its_files).
    pub fn perform<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if !self.has_its_files() {
            self.bus.mailbox.send(Message::Wake);
            return None;
        }
        if self.core.settings.refresh(&self.core.project) {
            self.on_new_settings();
        }
        let result = work(self);
        self.handle_follow_ups();
        let is_watched = self.is_watched();
        self.services.after_message(&self.core, &mut self.bus, is_watched);
        self.handle_follow_ups();
        self.record_unfinished();
        self.wake_waiters();
        if is_watched {
            let now = overview::describe(self);
            self.overview.send_if_modified(|old| std::mem::replace(old, now) != *old);
        }
        Some(result)
    }

    pub fn handle(&mut self, message: Message) {
        match message {
            Message::Session(id, event) => self.tell(id, event),
            Message::AllSessions(event) => self
                .core
                .caught_up(|_| true)
                .into_iter()
                .for_each(|id| self.tell(id, event.clone())),
            Message::Command(id, command) => _ = self.command(id, command, None),
            Message::SaveAgain(id) => {
                self.tell(id, Event::Reconsider);
                match self.core.entry(id).map(Entry::is_stored) {
                    Some(false) => _ = self.bus.after(SAVE_RETRY, Message::SaveAgain(id)),
                    _ => self.bus.then(hosts::Message::Acknowledge(id)),
                }
            }
            Message::LocksChanged => {
                match lock::status(&self.core.project, &self.core.settings.config) {
                    Ok(locks) => self.core.locks = locks,
                    Err(error) => tracing::warn!("cannot read the locks: {error:#}"),
                }
                for id in self.core.caught_up(Session::depends_on_locks) {
                    self.bus.tell(id, Event::Reconsider);
                }
            }
            Message::Wake => {}
            Message::Service(message) => {
                let is_watched = self.is_watched();
                self.services.handle(&mut self.core, &mut self.bus, message, is_watched)
            }
        }
        self.handle_follow_ups();
    }

    fn handle_follow_ups(&mut self) {
        self.bus.take_follow_ups().into_iter().for_each(|message| self.handle(message));
    }

    /// Gives a session an event that it cannot refuse.
    pub fn tell(&mut self, id: u64, event: Event) {
        let Some(was_stored) = self.core.entry(id).map(Entry::is_stored) else { return };
        if let Some(step) = self.core.tell(id, event) {
            return self.carry_out(id, step);
        }
        if was_stored {
            self.bus.after(SAVE_RETRY, Message::SaveAgain(id));
        }
        if self.core.closing_down {
            self.services.jobs.cancel(id);
            hosts::end_unrecorded(&self.core.project, id);
        }
    }

    /// Gives a session a user's command. If it is refused or cannot be stored, nothing changes.
    pub fn command(&mut self, id: u64, command: Command, env: Option<Env>) -> Result<()> {
        let step = self.core.command(id, command, env)?;
        tracing::debug!(id, "took a command");
        self.services.disk.forget_repairs();
        self.carry_out(id, step);
        Ok(())
    }

    fn carry_out(&mut self, id: u64, step: Step) {
        self.services.after_step(&mut self.core, &mut self.bus, id, step);
        if self.core.forget_if_closed(id) {
            self.services.forget(&self.core, &mut self.bus, id);
        }
        self.wake_waiters();
    }

    fn on_new_settings(&mut self) {
        let (Core { project, settings, .. }, own) = (&self.core, Env::of_user());
        self.bus.timeout = settings.config.worktree.timeout;
        for env in self.core.entries().map(|entry| &entry.user_env).chain([&own]) {
            if let Err(error) = lock::shim::install(project, &settings.config, env) {
                tracing::warn!("{error:#}");
            }
        }
        self.handle(Message::LocksChanged);
        self.handle(Message::AllSessions(Event::Reconsider));
        self.services.pools.request(&self.bus, Upkeep::Tidy);
    }

    fn record_unfinished(&mut self) {
        let has_some = self.core.open_sessions().any(|session| !session.state().is_finished());
        if self.has_unfinished.replace(has_some) != Some(has_some)
            && let Err(error) = known::record(&self.core.project, has_some)
        {
            tracing::warn!("{error:#}");
        }
    }

    fn wake_waiters(&mut self) {
        let mut waiters = std::mem::take(&mut self.waiters);
        waiters.retain_mut(|is_finished| !is_finished(self));
        self.waiters = waiters;
    }

    /// A client shows the overview.
    fn is_watched(&self) -> bool {
        self.overview.receiver_count() > 0
    }

    /// It has a session or something on GitHub to follow.
    pub fn is_needed(&self) -> bool {
        self.core.open_sessions().any(|session| session.state() != State::Paused)
            || self.services.follows_github(&self.core)
    }

    fn is_at_rest(&self) -> bool {
        self.core.is_at_rest() && !self.services.has_processes()
    }

    pub fn is_idle(&self) -> bool {
        !self.is_needed() && self.bus.is_idle() && self.is_at_rest()
    }

    pub fn has_closed_down(&self) -> bool {
        self.core.closing_down && self.is_at_rest() && !self.services.jobs.is_ending_checks()
    }
}
