//! The open sessions: steps each one and stores the result. Its effects come out only once it is stored.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::settings::Settings;
use crate::error::{Error, ErrorKind};
use crate::lock::{self, status::LockStatus};
use crate::process::Env;
use crate::project::Project;
use crate::protocol::daemon::TimelineEntry;
use crate::protocol::overview::Hold;
use crate::session::event::{Command, Effect, Event, Rules};
use crate::session::stack::ParentState;
use crate::session::view::{Reason, State};
use crate::session::{self, Session};
use crate::store::Store;
use crate::workspace::{Workspace, with_environment};
use crate::worktree::deps::outside;
use crate::worktree::{ChangeLog, Worktree};

pub struct Core {
    pub project: Project,
    pub store: Store,
    pub settings: Settings,
    pub locks: Vec<LockStatus>,
    pub closing_down: bool,
    sessions: BTreeMap<u64, Entry>,
    started: Instant,
}

pub struct Entry {
    pub session: Session,
    /// That of the client that made or resumed it.
    pub user_env: Env,
    /// Its host has yet to report what happened while no daemon ran.
    pub catching_up: bool,
    /// Set while its worktree is watched.
    pub change_log: Option<Arc<ChangeLog>>,
    /// A command has said that it is finished, while its worktree was still being removed.
    pub was_answered_early: bool,
    stored: String,
    stored_state: (State, Option<Reason>),
    held_back: Option<HeldBack>,
}

/// Effects that wait because the session could not be stored.
struct HeldBack {
    effects: Vec<Effect>,
    why: String,
}

/// A step that has been stored.
pub struct Step {
    pub effects: Vec<Effect>,
    /// The state before, if the state or the reason has changed.
    pub left: Option<State>,
}

impl Entry {
    /// For a session that is stored as it stands.
    fn new(session: Session, user_env: Env) -> Self {
        Self {
            stored: serde_json::to_string(&session).unwrap_or_default(),
            stored_state: (session.state(), session.reason()),
            session,
            user_env,
            catching_up: false,
            was_answered_early: false,
            change_log: None,
            held_back: None,
        }
    }

    pub fn is_stored(&self) -> bool {
        self.held_back.is_none()
    }

    pub fn why_unstored(&self) -> Option<&str> {
        self.held_back.as_ref().map(|held| &*held.why)
    }

    /// No job of its runs, and nothing starts until it is stored.
    fn is_stuck(&self) -> bool {
        let starts_job =
            |held: &HeldBack| held.effects.iter().any(|it| matches!(it, Effect::Run(_)));
        self.held_back.as_ref().is_some_and(|held| !self.session.has_job() || starts_job(held))
    }

    /// The effects that were held back, and then `newer`.
    fn release(&mut self, newer: Vec<Effect>) -> Vec<Effect> {
        self.held_back.take().into_iter().flat_map(|held| held.effects).chain(newer).collect()
    }

    /// Stores `session`, unless it is stored already. Returns the state that it has left, if any.
    fn save(
        &mut self,
        store: &mut Store,
        session: &Session,
        news: Option<TimelineEntry>,
    ) -> Result<Option<State>> {
        let (text, state) = (serde_json::to_string(session)?, (session.state(), session.reason()));
        let left = (self.stored_state != state).then_some(self.stored_state.0);
        if self.stored != text {
            store.save(&[(session, news)]).context("cannot store the session")?;
            (self.stored, self.stored_state) = (text, state);
        }
        Ok(left)
    }
}

impl Core {
    pub fn new(project: Project, settings: Settings, store: Store) -> Result<Self> {
        let entry = |session: Session| (session.spec.id, Entry::new(session, Env::of_user()));
        Ok(Self {
            sessions: store.open_sessions()?.into_iter().map(entry).collect(),
            locks: Vec::new(),
            closing_down: false,
            started: Instant::now(),
            project,
            store,
            settings,
        })
    }

    /// Stores new sessions: all of them or none.
    pub fn add(&mut self, sessions: Vec<Session>, env: &Env) -> Result<()> {
        let changes: Vec<_> =
            sessions.iter().map(|it| (it, Some(self.timeline_entry(it)))).collect();
        self.store.save(&changes).context("cannot store the session")?;
        let entry = |session: Session| (session.spec.id, Entry::new(session, env.clone()));
        self.sessions.extend(sessions.into_iter().map(entry));
        Ok(())
    }

    /// Gives an open session an event that it cannot refuse. If the result cannot be stored, its
    /// effects are held back until a later one is, and this returns `None`.
    pub fn tell(&mut self, id: u64, event: Event) -> Option<Step> {
        let mut session = self.entry(id)?.session.clone();
        let effects = session.step(event, &self.rules(&session)).unwrap_or_default();
        let news = self.news_of(&session, self.entry(id)?.stored_state);
        let entry = self.sessions.get_mut(&id)?;
        let (saved, effects) =
            (entry.save(&mut self.store, &session, news), entry.release(effects));
        entry.session = session;
        match saved {
            Ok(left) => Some(Step { effects, left }),
            Err(error) => {
                entry.held_back = Some(HeldBack { effects, why: format!("{error:#}") });
                None
            }
        }
    }

    /// Gives a session a user's command. If it is refused or cannot be stored, nothing changes.
    pub fn command(&mut self, id: u64, command: Command, env: Option<Env>) -> Result<Step> {
        self.require_running()?;
        let before = self.session(id)?.into_owned();
        let mut session = before.clone();
        let effects = session.step(Event::Command(command), &self.rules(&before))?;
        if before.is_closed() && !session.is_closed() {
            // It gave up its ports with its worktree.
            session.spec.port = lock::ports::claim(&self.project, id)?;
        }
        let stored = self.entry(id).map_or((before.state(), before.reason()), |it| it.stored_state);
        let (news, had_process) = (self.news_of(&session, stored), before.agent().has_process());
        let entry = self.sessions.entry(id).or_insert_with(|| Entry::new(before, Env::of_user()));
        let left = match entry.save(&mut self.store, &session, news) {
            Ok(left) => left,
            Err(error) => {
                self.forget_if_closed(id);
                return Err(error);
            }
        };
        entry.session = session;
        if let Some(env) = env.filter(|_| !had_process) {
            entry.user_env = env;
        }
        Ok(Step { effects: entry.release(effects), left })
    }

    /// Says whether it has forgotten the session.
    pub fn forget_if_closed(&mut self, id: u64) -> bool {
        let is_done = self.entry(id).is_some_and(|it| it.session.is_closed() && it.is_stored());
        is_done && self.sessions.remove(&id).is_some()
    }

    /// A line for the timeline, if the session is no longer in the `stored` state.
    fn news_of(&self, session: &Session, stored: (State, Option<Reason>)) -> Option<TimelineEntry> {
        (stored != (session.state(), session.reason())).then(|| self.timeline_entry(session))
    }

    fn timeline_entry(&self, session: &Session) -> TimelineEntry {
        TimelineEntry {
            time: Timestamp::now(),
            session: session.spec.name.clone(),
            state: session.state(),
            reason: session.reason(),
            detail: session::detail(session, &self.rules(session)),
        }
    }

    /// The time for alarms.
    pub fn clock(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn rules(&self, session: &Session) -> Rules<'_> {
        let Settings { config, gates, inspection, hold, .. } = &self.settings;
        let parent = session.spec.on.as_ref().map(|parent| self.session(parent.id));
        Rules {
            now: Timestamp::now(),
            clock: self.clock(),
            turn_timeout: config.turn_timeout,
            agent: config.agents.get(&session.spec.agent),
            gates,
            inspection,
            max_fix_rounds: config.max_fix_rounds,
            hold: hold.as_ref().map(Hold::message),
            parent: parent
                .map(|it| it.map_or(ParentState::Discarded, |it| session::as_parent(&it))),
            locks: &self.locks,
            closing_down: self.closing_down,
        }
    }

    pub fn require_running(&self) -> Result<()> {
        ensure!(!self.closing_down, Error::new(ErrorKind::ShutDown, "spinney is shutting down"));
        Ok(())
    }

    /// For a request that starts something.
    pub fn require_no_hold(&self) -> Result<()> {
        self.require_running()?;
        self.settings
            .hold
            .as_ref()
            .map_or(Ok(()), |hold| Err(Error::refused(hold.message()).into()))
    }

    pub fn entry(&self, id: u64) -> Option<&Entry> {
        self.sessions.get(&id)
    }

    pub fn entry_mut(&mut self, id: u64) -> Option<&mut Entry> {
        self.sessions.get_mut(&id)
    }

    /// Oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.sessions.values()
    }

    pub fn ids(&self) -> Vec<u64> {
        self.sessions.keys().copied().collect()
    }

    pub fn open_session(&self, id: u64) -> Option<&Session> {
        self.entry(id).map(|entry| &entry.session)
    }

    pub fn open_sessions(&self) -> impl Iterator<Item = &Session> {
        self.entries().map(|entry| &entry.session)
    }

    /// The open sessions that `holds` picks and that are not [catching up](Entry::catching_up).
    pub fn caught_up(&self, holds: impl Fn(&Session) -> bool) -> Vec<u64> {
        let entries = self.entries().filter(|it| !it.catching_up && holds(&it.session));
        entries.map(|entry| entry.session.spec.id).collect()
    }

    /// An open or a closed session.
    pub fn session(&self, id: u64) -> Result<Cow<'_, Session>> {
        match self.open_session(id) {
            Some(session) => Ok(Cow::Borrowed(session)),
            None => self.store.session(id)?.map(Cow::Owned).context("there is no such session"),
        }
    }

    /// No session has an agent or any work under way.
    pub fn is_at_rest(&self) -> bool {
        self.entries().all(|entry| {
            let has_ended = entry.session.is_at_rest() && !entry.session.agent().has_process();
            has_ended || (self.closing_down && entry.is_stuck())
        })
    }

    pub fn workspace(&self, env: Env) -> Workspace {
        Workspace { project: self.project.clone(), config: self.settings.config.clone(), env }
    }

    /// The session's worktree, with the session's environment.
    pub fn worktree_of(&self, id: u64) -> Result<Worktree> {
        self.worktree_for(id, self.entry(id).map_or_else(Env::of_user, |it| it.user_env.clone()))
    }

    /// The session's worktree, with the session's variables laid over a user's `env`.
    pub fn worktree_for(&self, id: u64, env: Env) -> Result<Worktree> {
        let spec = &self.session(id)?.spec;
        let change_log = self.entry(id).and_then(|entry| entry.change_log.clone());
        let worktree = Worktree { change_log, ..Worktree::of(&self.project, spec, env) };
        let (overrides, dir) = (outside::planned_overrides(&worktree)?, worktree.dir());
        let name_and_port = (spec.name.as_str(), spec.port);
        with_environment(worktree, &self.settings.config, name_and_port, &overrides, dir.root())
    }
}
