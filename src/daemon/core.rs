//! The open sessions: steps each one, stores the result, and only then lets its effects run.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use tokio::sync::watch;

use super::checks::Checking;
use super::conflicts::Forecast;
use super::handle::{Handle, Waiter, Work};
use super::link::Link;
use super::mishaps::Mishaps;
use super::notify::Calls;
use super::outside_edits::OutsideEdits;
use super::postbox::Postbox;
use super::pulls::Poller;
use super::serving::Serving;
use super::settings::Settings;
use super::upkeep::{Chore, Upkeep};
use super::upstream::UpstreamWatch;
use super::watcher::Watcher;
use crate::lock::status::LockStatus;
use crate::process::{Cancel, Env, Scope};
use crate::project::Project;
use crate::protocol::daemon::TimelineEntry;
use crate::protocol::host::PaneSize;
use crate::protocol::overview::{Hold, Overview};
use crate::session::Session;
use crate::session::event::{Command, Effect, Event, Rules};
use crate::session::queue::MergeQueue;
use crate::session::view::{Reason, SessionView, State};
use crate::store::Store;
use crate::{known, lock};

const SAVE_RETRY: Duration = Duration::from_secs(2);

pub struct Core {
    pub project: Project,
    pub handle: Handle,
    pub store: Store,
    pub settings: Settings,
    pub sessions: BTreeMap<u64, Entry>,
    pub watcher: Watcher,
    pub outside_edits: OutsideEdits,
    pub forecast: Forecast,
    /// By base.
    pub merge_queues: BTreeMap<String, MergeQueue>,
    pub poller: Poller,
    pub waiters: Vec<Waiter>,
    pub overview: watch::Sender<Overview>,
    pub pane_size: PaneSize,
    pub default_base: Option<String>,
    pub upstream: UpstreamWatch,
    /// Why labelled issues do not start by themselves.
    pub auto_notice: Option<String>,
    pub mishaps: Mishaps,
    pub closing_down: bool,
    /// Ends background work at a shutdown, unless that work has a cancellation of its own.
    pub background: Cancel,
    pub started: std::time::Instant,
    /// Background work that belongs to no session.
    pub duties: usize,
    pub upkeep: Upkeep,
    /// Clean checkouts that are being given up, whose `on_remove` a shutdown waits for.
    pub checks_ending: usize,
    /// Now or soon.
    pub merges_packs: bool,
    pub calls: Calls,
    pub postbox: Postbox,
    /// Held while names are chosen for new sessions.
    pub naming: std::sync::Arc<tokio::sync::Mutex<()>>,
    /// What was last recorded for `spinney --all`.
    has_unfinished: Option<bool>,
    pub locks: Vec<LockStatus>,
    _lock_watch: Option<lock::Watch>,
}

pub struct Entry {
    pub session: Session,
    /// That of the client that made or resumed it.
    pub user_env: Env,
    pub link: Option<Link>,
    /// The daemon has yet to hear from its host what happened while no daemon ran.
    pub catching_up: bool,
    /// What the user is told while its host is there and cannot be reached.
    pub link_notice: Option<String>,
    pub cancel: Cancel,
    pub cancel_snapshot: Cancel,
    pub serving: Serving,
    pub checking: Checking,
    pub alarm: Option<(Duration, tokio::task::AbortHandle)>,
    /// Read, but left on disk until what they say is stored.
    pub unstored_letters: Vec<std::path::PathBuf>,
    stored: String,
    stored_state: (State, Option<Reason>),
    held_back: Option<HeldBack>,
}

/// Effects that wait because the session could not be stored.
struct HeldBack {
    effects: Vec<Effect>,
    why: String,
}

impl Entry {
    /// For a session that is stored as it stands.
    pub fn new(session: Session, user_env: Env) -> Self {
        Self {
            stored: serde_json::to_string(&session).unwrap_or_default(),
            stored_state: (session.state(), session.reason()),
            session,
            user_env,
            link: None,
            catching_up: false,
            link_notice: None,
            cancel: Cancel::default(),
            cancel_snapshot: Cancel::default(),
            serving: Serving::default(),
            checking: Checking::default(),
            alarm: None,
            unstored_letters: Vec::new(),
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
}

impl Core {
    pub fn open(project: Project, handle: Handle) -> Result<Self> {
        let settings = Settings::load(&project)?;
        let (mut store, rebuilt) = super::rebuild::open_store(&project, &settings.config)?;
        let moved = super::moves::follow(&project, &settings.config, &mut store)?;
        let entry = |session: Session| (session.spec.id, Entry::new(session, Env::of_user()));
        let on_locks = handle.clone();
        crate::process::keep_own_copy(&project.binary())?;
        lock::shim::install(&project, &settings.config, &Env::of_user())?;
        Ok(Self {
            sessions: store.open_sessions()?.into_iter().map(entry).collect(),
            watcher: Watcher::start(handle.clone(), &settings.files),
            forecast: Forecast::start(&project, handle.clone()),
            _lock_watch: lock::watch(&project, move || on_locks.post(Self::read_locks)).ok(),
            outside_edits: OutsideEdits::default(),
            merge_queues: BTreeMap::new(),
            poller: Poller::default(),
            default_base: None,
            upstream: UpstreamWatch::default(),
            waiters: Vec::new(),
            overview: watch::Sender::default(),
            pane_size: PaneSize::default(),
            auto_notice: None,
            mishaps: Mishaps::new(rebuilt.or(moved)),
            closing_down: false,
            background: Cancel::default(),
            started: std::time::Instant::now(),
            duties: 0,
            upkeep: Upkeep::default(),
            checks_ending: 0,
            merges_packs: false,
            calls: Calls::default(),
            postbox: Postbox::default(),
            naming: Default::default(),
            has_unfinished: None,
            locks: Vec::new(),
            project,
            handle,
            store,
            settings,
        })
    }

    /// Takes up every session where the last daemon left it.
    pub fn recover(&mut self) {
        self.recover_turns();
        self.spread_news();
        self.read_locks();
        for id in self.ids() {
            self.adopt(id);
            self.follow_pull(id);
        }
        self.wake_postbox();
        self.empty_trash();
        self.tend(Chore::Tidy);
        let project = self.project.clone();
        self.in_background(
            move || project.default_branch(),
            |core, base| core.default_base = base.ok(),
        );
    }

    pub fn perform(&mut self, work: Work) {
        if self.settings.refresh(&self.project) {
            self.renew_shims();
            self.read_locks();
            self.tell_all(Event::Reconsider);
            self.tend(Chore::Tidy);
        }
        work(self);
        self.serve_stacks();
        self.serve_queues();
        self.serve_merge_queues();
        self.serve_postbox();
        self.follow_upstream();
        self.record_unfinished();
        self.wake_waiters();
        self.publish();
    }

    fn record_unfinished(&mut self) {
        let has_some = self.open_sessions().any(|session| !session.state().is_finished());
        if self.has_unfinished.replace(has_some) != Some(has_some)
            && let Err(error) = known::record(&self.project, has_some)
        {
            tracing::warn!("{error:#}");
        }
    }

    pub fn ids(&self) -> Vec<u64> {
        self.sessions.keys().copied().collect()
    }

    pub fn rules(&self, session: &Session) -> Rules<'_> {
        Rules {
            now: Timestamp::now(),
            clock: self.started.elapsed(),
            turn_timeout: self.settings.config.turn_timeout,
            agent: self.settings.config.agents.get(&session.spec.agent),
            gates: &self.settings.gates,
            inspection: &self.settings.inspection,
            max_fix_rounds: self.settings.config.max_fix_rounds,
            hold: self.settings.hold.as_ref().map(Hold::message),
            parent: self.parent_state(session),
            locks: &self.locks,
            closing_down: self.closing_down,
        }
    }

    pub fn require_running(&self) -> Result<()> {
        anyhow::ensure!(!self.closing_down, "spinney is shutting down");
        Ok(())
    }

    /// For a request that starts something.
    pub fn require_no_hold(&self) -> Result<()> {
        self.require_running()?;
        self.settings.hold.as_ref().map_or(Ok(()), |hold| Err(anyhow!("{}", hold.message())))
    }

    /// Gives a session an event that it cannot refuse.
    pub fn tell(&mut self, id: u64, event: Event) {
        let Some(entry) = self.sessions.get(&id) else { return };
        let mut session = entry.session.clone();
        let effects = session.step(event, &self.rules(&session)).unwrap_or_default();
        let stored = self.save(&session);
        let Some(entry) = self.sessions.get_mut(&id) else { return };
        entry.session = session;
        let was_stored = entry.is_stored();
        let effects = entry.release(effects);
        let Err(error) = stored else { return self.carry_out(id, effects) };
        entry.held_back = Some(HeldBack { effects, why: format!("{error:#}") });
        if was_stored {
            self.retry_saving(id);
        }
        if self.closing_down {
            self.end_unrecorded(id);
        }
    }

    pub fn tell_all(&mut self, event: Event) {
        for id in self.ids() {
            if self.sessions.get(&id).is_some_and(|entry| !entry.catching_up) {
                self.tell(id, event.clone());
            }
        }
    }

    /// Gives a session a user's command. If it is refused or cannot be stored, nothing changes.
    pub fn command(&mut self, id: u64, command: Command, env: Option<Env>) -> Result<()> {
        self.require_running()?;
        let before = self.session(id)?.into_owned();
        let mut session = before.clone();
        let effects = session
            .step(Event::Command(command), &self.rules(&before))
            .map_err(|why| anyhow!(why))?;
        if before.is_closed() && !session.is_closed() {
            // It gave up its ports with its worktree.
            session.spec.port = lock::ports::claim(&self.project, id)?;
        }
        let had_process = before.has_process();
        self.sessions.entry(id).or_insert_with(|| Entry::new(before, Env::of_user()));
        let stored = self.save(&session);
        let entry = self.sessions.get_mut(&id).context("the session has gone")?;
        let mut due = Vec::new();
        if stored.is_ok() {
            entry.session = session;
            if let Some(env) = env.filter(|_| !had_process) {
                entry.user_env = env;
            }
            due = entry.release(effects);
            self.mishaps.drop_news();
        }
        self.carry_out(id, due);
        stored
    }

    fn save(&mut self, session: &Session) -> Result<()> {
        let text = serde_json::to_string(session)?;
        let state = (session.state(), session.reason());
        let Some(entry) = self.sessions.get(&session.spec.id).filter(|entry| entry.stored != text)
        else {
            return Ok(());
        };
        let news = (entry.stored_state != state).then(|| self.timeline_entry(session));
        let (is_news, before) = (news.is_some(), entry.stored_state.0);
        self.store.save(&[(session, news)]).context("cannot store the session")?;
        if is_news {
            self.merge_packs_soon();
            self.note_new_state(session.spec.id, state.0);
            self.note_for_postbox(session.spec.id, Some(before), state.0);
        }
        if let Some(entry) = self.sessions.get_mut(&session.spec.id) {
            (entry.stored, entry.stored_state) = (text, state);
        }
        Ok(())
    }

    fn retry_saving(&self, id: u64) {
        self.after(SAVE_RETRY, move |core| {
            core.tell(id, Event::Reconsider);
            match core.sessions.get(&id).map(Entry::is_stored) {
                Some(false) => core.retry_saving(id),
                _ => core.catch_up_with_host(id),
            }
        });
    }

    pub fn timeline_entry(&self, session: &Session) -> TimelineEntry {
        let SessionView { name, reason, detail, .. } = self.view(session);
        TimelineEntry {
            time: Timestamp::now(),
            session: name,
            state: session.state(),
            reason,
            detail,
        }
    }

    fn carry_out(&mut self, id: u64, effects: Vec<Effect>) {
        if let Some(Entry { session, .. }) = self.sessions.get(&id) {
            let worktree = session.has_worktree().then_some(&*session.spec.worktree);
            self.watcher.set(id, worktree, self.project.inbox(id));
        }
        self.follow_turn(id);
        for effect in effects {
            self.apply(id, effect);
        }
        self.set_alarm(id);
        self.end_needless_snapshot(id);
        self.follow_check(id);
        self.follow_changes(id);
        self.follow_pull(id);
        if self
            .sessions
            .get(&id)
            .is_some_and(|entry| entry.session.is_closed() && entry.is_stored())
        {
            self.sessions.remove(&id);
            self.empty_trash();
        }
        self.wake_waiters();
    }

    fn wake_waiters(&mut self) {
        let mut waiters = std::mem::take(&mut self.waiters);
        waiters.retain_mut(|is_finished| !is_finished(self));
        self.waiters = waiters;
    }

    fn read_locks(&mut self) {
        match lock::status(&self.project, &self.settings.config) {
            Ok(locks) => self.locks = locks,
            Err(error) => tracing::warn!("cannot read the locks: {error:#}"),
        }
        for id in self.ids() {
            if self
                .sessions
                .get(&id)
                .is_some_and(|entry| !entry.catching_up && entry.session.minds_locks())
            {
                self.tell(id, Event::Reconsider);
            }
        }
    }

    /// Runs `work` on another thread, then `then` here.
    pub fn in_background<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
        then: impl FnOnce(&mut Self, Result<T>) + Send + 'static,
    ) {
        self.duties += 1;
        let handle = self.handle.clone();
        let timeout = Some(self.settings.config.worktree.timeout);
        let scope = Scope { cancel: Some(self.background.clone()), timeout };
        let work = || {
            let _scope = scope.enter();
            work()
        };
        tokio::spawn(async move {
            let result = super::handle::blocking(work).await;
            handle.post(|core| {
                core.duties -= 1;
                then(core, result);
            });
        });
    }

    pub fn after(&self, delay: Duration, work: impl FnOnce(&mut Self) + Send + 'static) {
        let handle = self.handle.clone();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            handle.post(work);
        });
    }

    fn is_at_rest(&self) -> bool {
        let rests = |entry: &Entry| {
            let has_ended = entry.session.is_at_rest() && !entry.session.has_process();
            (has_ended || (self.closing_down && entry.is_stuck()))
                && entry.link.is_none()
                && !entry.serving.has_processes()
        };
        self.sessions.values().all(rests)
    }

    /// It has a session or something on GitHub to follow.
    pub fn is_needed(&self) -> bool {
        self.open_sessions().any(|session| session.state() != State::Paused)
            || self.has_auto_duty()
            || !self.postbox.is_empty()
            || self.has_open_pull()
    }

    pub fn is_idle(&self) -> bool {
        !self.is_needed() && self.duties == 0 && self.is_at_rest()
    }

    pub fn has_closed_down(&self) -> bool {
        self.closing_down && self.is_at_rest() && self.checks_ending == 0
    }
}
