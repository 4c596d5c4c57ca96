//! What the screen shows, as plain data.

use std::collections::{HashMap, HashSet};
use std::process::Command;

use super::Options;
use super::finished::Finished;
use super::numbers::Numbers;
use crate::protocol::overview::Overview;
use crate::protocol::repository::SetupStatus;
use crate::session::view::{GateStatus, SessionView, State};
use crate::text;

#[derive(Default)]
pub struct Model {
    pub repository: String,
    pub options: Options,
    /// An agent started this UI, so it may neither approve nor trust.
    pub run_by_agent: bool,
    pub connection: Connection,
    pub overview: Overview,
    pub setup: SetupStatus,
    /// What is left for the user to do after this UI has written `spinney.toml`.
    pub setup_notes: Vec<String>,
    pub filter: String,
    pub numbers: Numbers,
    pub finished: Finished,
    /// The marked sessions, to which an action in the list applies in place of the selected one.
    pub marked: HashSet<u64>,
    pub toast: Option<Toast>,
    /// Text that was typed and has not yet been accepted by the daemon.
    pub drafts: HashMap<DraftKey, String>,
    /// The shell that is on view in place of its session's agent.
    pub shell: Option<Shell>,
    /// A landed session whose undo is yet to be offered for confirmation.
    pub undo_offer: Option<SessionView>,
    /// A question about a database that the user has not been asked yet.
    pub database_question: Option<super::dialogs::DatabaseQuestion>,
    /// The files that are marked as viewed, each by its session and the fingerprint of its change.
    pub viewed: HashSet<(u64, u64)>,
    /// The viewed marks that changed and are not yet stored by the daemon.
    pub unsaved_marks: Vec<(u64, u64)>,
    pub side_by_side: bool,
    /// An editor that is about to get the terminal.
    pub editor: Option<Command>,
    selected: Option<u64>,
    /// A session to select as soon as it is listed.
    awaited: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Shell {
    pub session: u64,
    /// The shell's pid, or `None` while it starts.
    pub pid: Option<u32>,
}

#[derive(Default, PartialEq)]
pub enum Connection {
    #[default]
    Connecting,
    Up,
    /// The connection was lost. Holds the reason why the last attempt to reconnect failed.
    Lost(Option<String>),
    /// Shut down or unable to start, while other repositories stay open. Nothing reconnects.
    Closed(String),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum DraftKey {
    Prompt,
    Reply(u64),
    ReplyToMarked,
    CommitMessage(u64),
    /// Another of a session's texts, which could not be stored.
    Text(u64, crate::session::texts::DraftKind),
    /// A new comment in a session, or an edit of one.
    Comment(u64, Option<u32>),
}

/// The outcome of the last action. It stays until the next key.
pub struct Toast {
    pub tone: Tone,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Done,
    Failed,
}

impl Model {
    pub fn new(repository: String, options: Options, run_by_agent: bool) -> Self {
        Self { repository, options, run_by_agent, ..Self::default() }
    }

    pub fn update(&mut self, overview: Overview) {
        let row = self.row();
        // Stored marks are read only once, since after that this UI's own are newer.
        for (id, state) in
            overview.reviews.iter().filter(|it| !self.overview.reviews.contains_key(it.0))
        {
            self.viewed.extend(state.viewed.iter().map(|mark| (*id, *mark)));
        }
        self.marked.retain(|id| overview.sessions.iter().any(|session| session.id == *id));
        let ids = |it: &Overview| it.sessions.iter().map(|it| it.id).collect::<Vec<_>>();
        if ids(&overview) != ids(&self.overview) || !self.is_online() {
            self.finished.on_change(&overview.sessions);
        }
        (self.overview, self.connection) = (overview, Connection::Up);
        let gone = self.selected.filter(|id| self.session(*id).is_none());
        self.keep_selection_near(row);
        // Otherwise the key that brings back what has just finished would take an older session.
        if gone.is_some() && self.selected().is_some_and(|it| it.state.is_finished()) {
            self.awaited = self.awaited.or(gone);
        }
    }

    /// Marks all gate results as stale, since without a daemon nobody watches the files.
    pub fn lose_daemon(&mut self, reason: Option<String>) {
        self.connection = Connection::Lost(reason);
        self.overview.locks.clear();
        self.overview.sessions.iter_mut().for_each(outdate_gates);
    }

    pub fn close(&mut self, reason: String) {
        (self.overview, self.selected) = (Overview::default(), None);
        (self.connection, self.finished) = (Connection::Closed(reason), Finished::default());
    }

    pub fn is_online(&self) -> bool {
        self.connection == Connection::Up
    }

    /// Shows a toast. It is added to an error that is still on screen, and replaces any other.
    pub fn say(&mut self, tone: Tone, text: impl Into<String>) {
        let text = text.into();
        match self.toast.as_mut().filter(|toast| toast.tone == Tone::Failed) {
            Some(failure) if failure.text.contains(&text) => {}
            Some(failure) => failure.text += &format!("\n{text}"),
            None => self.toast = Some(Toast { tone, text }),
        }
    }

    pub fn draft(&self, draft: DraftKey) -> &str {
        self.drafts.get(&draft).map_or("", String::as_str)
    }

    pub fn session(&self, id: u64) -> Option<&SessionView> {
        let mut all = self.overview.sessions.iter().chain(self.finished.sessions());
        all.find(|session| session.id == id)
    }

    /// Whether the list has nothing to show, whatever the filter.
    pub fn has_no_sessions(&self) -> bool {
        let hides_finished = self.finished.is_shown() && !self.filter.is_empty();
        self.overview.sessions.is_empty() && self.finished.sessions().is_empty() && !hides_finished
    }

    pub fn toggle_finished(&mut self) {
        let row = self.row();
        self.finished.toggle();
        self.keep_selection_near(row);
    }

    pub fn selected(&self) -> Option<&SessionView> {
        self.session(self.selected?)
    }

    /// The selected session's shell, if that is on view.
    pub fn shell(&self) -> Option<Shell> {
        self.shell.filter(|shell| Some(shell.session) == self.selected)
    }

    /// The sessions that pass the filter. The selected one stays when its state stops matching.
    pub fn listed(&self) -> Vec<&SessionView> {
        let shown = |session: &&SessionView| {
            Some(session.id) == self.selected || matches(session, &self.filter)
        };
        self.overview.sessions.iter().filter(shown).chain(self.finished.sessions()).collect()
    }

    pub fn matching(&self) -> Vec<&SessionView> {
        let open = self.overview.sessions.iter().filter(|session| matches(session, &self.filter));
        open.chain(self.finished.sessions()).collect()
    }

    pub fn row(&self) -> usize {
        self.listed().iter().position(|session| Some(session.id) == self.selected).unwrap_or(0)
    }

    pub fn select_row(&mut self, row: usize) {
        if let Some(id) = self.listed().get(row).map(|session| session.id) {
            self.select(id);
        }
    }

    pub fn select(&mut self, id: u64) {
        (self.selected, self.awaited) = (Some(id), None);
    }

    /// Selects a new session once it is listed. Its id can arrive before the overview does.
    pub fn select_when_listed(&mut self, id: u64) {
        self.awaited = Some(id);
    }

    /// Carries out [`Self::select_when_listed`], unless the user has since done something else.
    pub fn settle_selection(&mut self, user_is_busy: bool) {
        match self.awaited {
            Some(_) if user_is_busy => self.awaited = None,
            Some(id) if self.session(id).is_some() => self.select(id),
            _ => {}
        }
    }

    pub fn set_filter(&mut self, filter: String) {
        self.selected = self.selected().filter(|s| matches(s, &filter)).map(|session| session.id);
        if filter != self.filter {
            self.finished.on_new_filter(&filter);
        }
        self.filter = filter;
        self.keep_selection_near(0);
    }

    pub fn keep_selection_near(&mut self, row: usize) {
        if self.selected().is_none() {
            let listed = self.listed();
            self.selected = listed.get(row).or(listed.last()).map(|session| session.id);
        }
    }

    /// The first other session that is `wanted`, going round from the selected one.
    pub fn next(&self, wanted: impl Fn(State) -> bool) -> Option<u64> {
        let listed = self.listed();
        let others = listed.iter().cycle().skip(self.row() + 1);
        let mut others = others.take(listed.len().saturating_sub(1));
        others.find(|session| wanted(session.state)).map(|session| session.id)
    }

    pub fn cut_short(&self) -> usize {
        self.overview.sessions.iter().filter(|session| session.was_cut_short()).count()
    }
}

pub fn outdate_gates(session: &mut SessionView) {
    for gate in session.gates.iter_mut().filter(|gate| gate.status != GateStatus::Pending) {
        (gate.status, gate.since, gate.detail) = (GateStatus::Stale, None, None);
    }
}

pub fn matches(session: &SessionView, filter: &str) -> bool {
    if filter.is_empty() {
        return true;
    }
    let SessionView { name, title, agent, state, .. } = session;
    text::has_words(&format!("{name} {title} {agent} {state} {}", session.word()), filter)
}
