//! The stack of layers over the models, and what each message does to them.

mod draw;
mod input;

use std::collections::HashMap;
use std::sync::mpsc::Sender;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::dialogs::questions;
use super::digest::DigestOffer;
use super::home::{self, Home};
use super::jobs::{Exit, Jobs, Message};
use super::layer::{Context, Layer, Shape};
use super::live::LivePane;
use super::model::{Connection, Model, Tone};
use super::mouse::Targets;
use super::preferences::Preferences;
use super::repositories::ListPosition;
use super::scope::Scope;
use super::ui::padded;
use super::{chrome, finished, keymap, notify};
use crate::pane::{Presence, Viewer};
use crate::process::Env;
use crate::protocol::host::PaneSize;
use crate::protocol::overview::{Alert, Hold, Overview};

pub struct App {
    pub cx: Context,
    preferences: Preferences,
    digest_offer: DigestOffer,
    home: Home,
    layers: Vec<Box<dyn Layer>>,
    /// Sends pane sizes to each repository's daemon, by the repository's index.
    pane_sizes: HashMap<usize, Sender<PaneSize>>,
    /// The untrusted config that the user has already been shown.
    offered: Option<Hold>,
    /// The repository that had the cursor at the last refresh.
    repo_index: usize,
    screen: Rect,
    has_focus: bool,
    /// What the last frame offers to click, and the scopes that it was drawn for.
    targets: (Targets, &'static [Scope]),
    /// Alerts that are not yet sent to the terminal, each with the name of its repository.
    alerts: Vec<(String, Alert)>,
    /// The agent's pane that has the keyboard.
    entered: Option<(ListPosition, Presence)>,
}

impl App {
    pub fn new(mut model: Model, jobs: Jobs, screen: Rect) -> Self {
        Self {
            preferences: Preferences::read(&jobs, &mut model),
            pane_sizes: HashMap::new(),
            digest_offer: DigestOffer::default(),
            repo_index: jobs.repo_index,
            cx: Context {
                pane: LivePane::new(pane_area(screen, &model)),
                model,
                jobs,
                others: Vec::new(),
                last_tab: None,
            },
            home: Home::default(),
            layers: Vec::new(),
            offered: None,
            screen,
            has_focus: true,
            targets: Default::default(),
            alerts: Vec::new(),
            entered: None,
        }
    }

    pub fn handle(&mut self, repo_index: usize, message: Message) -> Option<Exit> {
        match message {
            Message::Input(event) => {
                let flow = self.input(event);
                if self.apply_flow(flow) {
                    return Some(Exit::Quit);
                }
            }
            Message::Overview(overview) => {
                let was_online = self.cx.model_at(repo_index).is_online();
                if was_online {
                    self.note_alerts(repo_index, &overview);
                }
                if self.cx.model_at(repo_index).overview.config_mark != overview.config_mark {
                    self.preferences.read_again();
                }
                self.cx.model_at(repo_index).update(*overview);
                if !was_online {
                    self.send_pane_size(|other| other == repo_index);
                    self.cx.pane.reload_ended();
                }
            }
            Message::DaemonLost(reason) => self.cx.model_at(repo_index).lose_daemon(reason),
            Message::Apply(change) => change(self.cx.model_at(repo_index)),
            Message::Wake => self.preferences.catch_up(&mut self.cx.model),
            Message::Open(known) => self.cx.open_and_report(known),
            Message::Exit(exit) if self.is_last_open(repo_index) => return Some(exit),
            Message::Exit(Exit::Quit) => return Some(Exit::Quit),
            Message::Exit(Exit::ShutDown(reason)) => self.cx.model_at(repo_index).close(reason),
            Message::Exit(Exit::Failed(error)) => {
                let model = self.cx.model_at(repo_index);
                model.say(Tone::Failed, format!("{error:#}"));
                model.close(format!("{error:#}"));
            }
        }
        self.refresh();
        None
    }

    fn is_last_open(&self, repo_index: usize) -> bool {
        let mut all = self.cx.repositories();
        all.all(|(model, jobs)| {
            jobs.repo_index == repo_index || matches!(model.connection, Connection::Closed(_))
        })
    }

    /// Tells the daemons that are online the size of the pane. Asking any other would start it.
    fn send_pane_size(&mut self, is_meant: impl Fn(usize) -> bool) {
        for (model, jobs) in self.cx.repositories() {
            if model.is_online() && is_meant(jobs.repo_index) {
                let sizes =
                    self.pane_sizes.entry(jobs.repo_index).or_insert_with(|| jobs.pane_sizes());
                _ = sizes.send(self.cx.pane.size());
            }
        }
    }

    /// Queues the new alerts, except those of the session that the user is typing to.
    fn note_alerts(&mut self, repo_index: usize, overview: &Overview) {
        let is_typing_to_agent = self.has_focus
            && repo_index == self.cx.jobs.repo_index
            && self.is_typing()
            && !self.cx.pane.shows_shell();
        let model = self.cx.model_at(repo_index);
        let typed_to = model.selected().filter(|_| is_typing_to_agent).map(|session| session.id);
        let is_new = |alert: &&Alert| {
            !model.overview.alerts.contains(alert) && Some(alert.session) != typed_to
        };
        let new_alerts = overview.alerts.iter().filter(is_new);
        self.alerts.extend(new_alerts.map(|alert| (model.repository.clone(), alert.clone())));
    }

    /// Bells, copies and notifications.
    pub fn take_terminal_output(&mut self) -> Vec<u8> {
        let has_keyboard = self.has_focus && self.typed_pane().is_some();
        let mut output = self.cx.pane.take_terminal_output(has_keyboard);
        let (names, alerts): (Vec<_>, Vec<_>) = self.alerts.drain(..).unzip();
        if let Some(text) = names.first().and_then(|name| Alert::sum_up(name, &alerts)) {
            output.extend(notify::sequence(&text, &Env::of_user()).bytes());
        }
        output
    }

    fn refresh(&mut self) {
        self.cx.sync_others();
        self.digest_offer.refresh(&mut self.cx);
        self.cx.assign_numbers();
        finished::refresh(&mut self.cx);
        if std::mem::replace(&mut self.repo_index, self.cx.jobs.repo_index) != self.repo_index {
            // Moving the cursor through a repository must not open its trust dialog.
            self.offered.clone_from(&self.cx.model.overview.hold);
        }
        let typing = self.is_typing();
        let zoom = (self.top().shape() == Shape::Zoom).then_some(self.screen);
        let [_, _, body, _] = regions(self.screen, &self.cx.model);
        let Self { cx, layers, .. } = self;
        cx.model.settle_selection(!layers.is_empty());
        let is_gone = |id| cx.model.session(id).is_none();
        if let Some(at) = layers.iter().position(|layer| layer.subject().is_some_and(is_gone)) {
            layers.truncate(at);
        }
        if cx.model.overview.hold.is_none() {
            // The config may have been trusted from another terminal.
            layers.retain(|layer| !layer.scopes().contains(&Scope::Trust));
        }
        if layers.is_empty() && self.offered != cx.model.overview.hold {
            self.offered.clone_from(&cx.model.overview.hold);
            layers
                .extend(questions::trust(&cx.model).map(|text_dialog| Box::new(text_dialog) as _));
        }
        let undo_offer = cx.model.undo_offer.take().filter(|_| !typing);
        layers.extend(undo_offer.map(|session| Box::new(questions::undo(&session)) as _));
        let question = cx.model.database_question.take_if(|_| layers.is_empty());
        layers.extend(question.map(|question| Box::new(question.text_dialog()) as _));
        let is_shell_over = !typing && cx.pane.shows_shell() && !cx.pane.is_running();
        cx.model.shell = cx.model.shell().filter(|_| !is_shell_over);
        let cover =
            layers.iter().rfind(|layer| matches!(layer.shape(), Shape::Screen | Shape::Zoom));
        let others = cover.map(|layer| layer.panes(body, &cx.model)).unwrap_or_default();
        cx.pane.follow(&cx.model, &others, zoom, &cx.jobs);
        let open = layers.iter().rev().flat_map(|layer| layer.scopes());
        keymap::set_open_scopes(open.copied().collect());
        self.home.refresh(cx);
        layers.iter_mut().for_each(|layer| layer.refresh(cx));
        self.follow_keyboard();
    }

    /// A pane that was left open in a window without focus holds no dialog away from the inbox.
    fn follow_keyboard(&mut self) {
        let is_in_pane =
            self.has_focus && self.typed_pane().is_some() && !self.cx.pane.shows_shell();
        let position = Some(self.cx.position()).filter(|_| is_in_pane);
        if self.entered.as_ref().map(|(entered, _)| *entered) != position {
            let begin =
                |at: ListPosition| Some((at, Presence::begin(&self.cx.jobs.project, at.session?)));
            self.entered = position.and_then(begin);
        }
    }

    fn top(&self) -> &dyn Layer {
        self.layers.last().map_or(&self.home, Box::as_ref)
    }

    fn top_mut(&mut self) -> (&mut dyn Layer, &mut Context) {
        let top = self.layers.last_mut().map_or(&mut self.home as &mut dyn Layer, Box::as_mut);
        (top, &mut self.cx)
    }

    fn scopes(&self) -> &'static [Scope] {
        let is_in_history = self.cx.pane.is_in_history() && self.top().shape() != Shape::Dialog;
        if is_in_history { &[Scope::History] } else { self.top().scopes() }
    }

    /// The pane that gets the keys.
    pub fn typed_pane(&self) -> Option<&Viewer> {
        self.cx.pane.viewer().filter(|_| self.scopes() == [Scope::Pane])
    }

    fn is_typing(&self) -> bool {
        matches!(self.scopes(), [Scope::Pane | Scope::History])
    }
}

fn regions(screen: Rect, model: &Model) -> [Rect; 4] {
    use Constraint::{Fill, Length};
    let banner = chrome::banner_rows(padded(screen), model, Style::new()).len() as u16;
    screen.layout(&Layout::vertical([Length(1), Length(banner), Fill(1), Length(1)]))
}

/// The pane's area. Only the terminal's size changes it, since agents repaint on every resize.
fn pane_area(screen: Rect, model: &Model) -> Rect {
    let [_, _, body, _] = regions(screen, model);
    home::Regions::of(body).screen()
}
