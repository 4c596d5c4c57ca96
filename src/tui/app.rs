//! Routes each message to the model or the top layer, and draws the stack.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::mpsc::Sender;
use std::time::Duration;

use crossterm::event::{Event, KeyEventKind, MouseButton, MouseEventKind};
use jiff::Timestamp;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::actions::{self, Action, Motion, Scope};
use super::dialogs::{Batch, Palette, sheets};
use super::home::{self, Home};
use super::jobs::{Exit, Jobs, Message};
use super::layer::{Context, Flow, Layer, Shape};
use super::live::LivePane;
use super::look::{Look, padded};
use super::model::{Link, Model, Tone};
use super::mouse::Targets;
use super::preferences::Preferences;
use super::{chrome, commands, keymap, marks, notify};
use crate::pane::{self, Viewer};
use crate::process::Env;
use crate::protocol::daemon::{Alert, Hold, Overview};
use crate::protocol::host::PaneSize;

const ROWS_PER_NOTCH: usize = 3;

pub struct App {
    pub cx: Context,
    preferences: Preferences,
    home: Home,
    layers: Vec<Box<dyn Layer>>,
    /// By the place of the repository.
    pane_sizes: HashMap<usize, Sender<PaneSize>>,
    /// The untrusted config that the user has already been shown.
    offered: Option<Hold>,
    /// The repository that had the cursor at the last refresh.
    place: usize,
    screen: Rect,
    has_focus: bool,
    /// What the last frame offers to click, and the scopes that it was drawn for.
    targets: (Targets, &'static [Scope]),
    /// Not yet passed on to the terminal. Each has the name of its repository.
    alerts: Vec<(String, Alert)>,
}

impl App {
    pub fn new(mut model: Model, jobs: Jobs, screen: Rect) -> Self {
        super::first_run::look_around(&jobs);
        Self {
            preferences: Preferences::read(&jobs, &mut model),
            pane_sizes: HashMap::new(),
            place: jobs.place,
            cx: Context {
                pane: LivePane::new(pane_area(screen, &model)),
                model,
                jobs,
                others: Vec::new(),
            },
            home: Home::default(),
            layers: Vec::new(),
            offered: None,
            screen,
            has_focus: true,
            targets: Default::default(),
            alerts: Vec::new(),
        }
    }

    pub fn handle(&mut self, place: usize, message: Message) -> Option<Exit> {
        match message {
            Message::Input(event) => {
                let flow = self.input(event);
                if self.follow(flow) {
                    return Some(Exit::Quit);
                }
            }
            Message::Overview(overview) => {
                let was_online = self.cx.model_at(place).is_online();
                if was_online {
                    self.note_alerts(place, &overview);
                }
                if self.cx.model_at(place).overview.config_mark != overview.config_mark {
                    self.preferences.read_again();
                }
                self.cx.model_at(place).update(*overview);
                if !was_online {
                    self.send_pane_size(|other| other == place);
                }
            }
            Message::DaemonLost(reason) => self.cx.model_at(place).lose_daemon(reason),
            Message::Apply(change) => change(self.cx.model_at(place)),
            Message::Wake => self.preferences.catch_up(&mut self.cx.model),
            Message::Open(known) => self.cx.open_and_report(known),
            Message::Exit(exit) if self.is_last_open(place) => return Some(exit),
            Message::Exit(Exit::Quit) => return Some(Exit::Quit),
            Message::Exit(Exit::ShutDown(reason)) => self.cx.model_at(place).close(reason),
            Message::Exit(Exit::Failed(error)) => {
                let model = self.cx.model_at(place);
                model.say(Tone::Failed, format!("{error:#}"));
                model.close(format!("{error:#}"));
            }
        }
        self.refresh();
        None
    }

    fn is_last_open(&self, place: usize) -> bool {
        let mut all = self.cx.repositories();
        all.all(|(model, jobs)| jobs.place == place || matches!(model.link, Link::Closed(_)))
    }

    /// Asking a daemon that is not online would start it.
    fn send_pane_size(&mut self, is_meant: impl Fn(usize) -> bool) {
        for (model, jobs) in self.cx.repositories() {
            if model.is_online() && is_meant(jobs.place) {
                let sizes = self.pane_sizes.entry(jobs.place).or_insert_with(|| jobs.pane_sizes());
                _ = sizes.send(self.cx.pane.size());
            }
        }
    }

    /// What the user is looking at is no news.
    fn note_alerts(&mut self, place: usize, overview: &Overview) {
        let is_attending = self.has_focus
            && place == self.cx.jobs.place
            && self.is_typing()
            && !self.cx.pane.shows_shell();
        let model = self.cx.model_at(place);
        let attended = model.selected().filter(|_| is_attending).map(|session| session.id);
        let is_news = |alert: &&Alert| {
            !model.overview.alerts.contains(alert) && Some(alert.session) != attended
        };
        let news = overview.alerts.iter().filter(is_news);
        self.alerts.extend(news.map(|alert| (model.repository.clone(), alert.clone())));
    }

    /// Bells, copies and notifications.
    pub fn take_terminal_output(&mut self) -> Vec<u8> {
        let mut output = self.cx.pane.take_terminal_output();
        let (names, alerts): (Vec<_>, Vec<_>) = self.alerts.drain(..).unzip();
        if let Some(text) = names.first().and_then(|name| Alert::sum_up(name, &alerts)) {
            output.extend(notify::sequence(&text, &Env::of_user()).bytes());
        }
        output
    }

    fn refresh(&mut self) {
        self.cx.tend_others();
        if std::mem::replace(&mut self.place, self.cx.jobs.place) != self.place {
            // No dialog springs up at a cursor that is passing through.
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
        if layers.is_empty() && self.offered != cx.model.overview.hold {
            self.offered.clone_from(&cx.model.overview.hold);
            layers.extend(sheets::trust(&cx.model).map(|sheet| Box::new(sheet) as _));
        }
        let undo_offer = cx.model.undo_offer.take().filter(|_| !typing);
        layers.extend(undo_offer.map(|session| Box::new(sheets::undo(&session)) as _));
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

    fn input(&mut self, event: Event) -> Flow {
        let scopes = self.scopes();
        let scrolls = !self.layers.is_empty() && !self.is_typing() && scopes[0] != Scope::Grid;
        match event {
            Event::Resize(columns, rows) => {
                self.screen = Rect::new(0, 0, columns, rows);
                self.cx.pane.move_to(pane_area(self.screen, &self.cx.model));
                self.send_pane_size(|_| true);
                return Flow::Stay;
            }
            Event::FocusGained => {
                self.has_focus = true;
                self.preferences.read_again();
            }
            Event::FocusLost => self.has_focus = false,
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                // A failure must not vanish unread under the fingers of someone who is typing.
                let is_browsing = scopes.contains(&Scope::Moving);
                self.cx.model.toast.take_if(|toast| is_browsing || toast.tone != Tone::Failed);
                // It works whatever the config says, so that nobody is locked in a pane.
                let leaves =
                    (self.is_typing() && pane::is_leave_key(&key)).then_some(Action::Close);
                if let Some(action) = actions::for_key(scopes, key).or(leaves) {
                    return self.act(action);
                }
            }
            Event::Mouse(mouse)
                if mouse.kind == MouseEventKind::Down(MouseButton::Left)
                    && self.targets.1 == scopes
                    && let Some(action) = self.targets.0.at((mouse.column, mouse.row).into()) =>
            {
                self.cx.model.toast = None;
                return self.act(action);
            }
            Event::Mouse(mouse)
                if scopes == [Scope::History]
                    && matches!(mouse.kind, MouseEventKind::Down(_))
                    && !self.cx.pane.contains((mouse.column, mouse.row).into()) =>
            {
                self.cx.pane.leave_history();
                return self.input(event);
            }
            Event::Mouse(mouse) if scrolls => {
                let motion = match mouse.kind {
                    MouseEventKind::ScrollDown => Some(Motion::Down),
                    MouseEventKind::ScrollUp => Some(Motion::Up),
                    _ => None,
                };
                for motion in motion.into_iter().cycle().take(ROWS_PER_NOTCH) {
                    self.act(Action::Move(motion));
                }
            }
            _ => {}
        }
        if scopes == [Scope::History] {
            self.cx.pane.input(event);
            return Flow::Stay;
        }
        let (top, cx) = self.top_mut();
        top.input(event, cx)
    }

    fn refusal(&self, action: Action) -> Option<String> {
        let model = &self.cx.model;
        let reason = match self.means_marked(action) {
            true => marks::refusal(action, model),
            false => commands::refusal(action, model),
        };
        let reason = reason
            .filter(|_| !self.cx.is_possible_elsewhere(action))
            .or_else(|| self.top().refusal(action, model))?;
        Some(model.why_closed().unwrap_or(reason))
    }

    fn means_marked(&self, action: Action) -> bool {
        self.top().scopes().contains(&Scope::Sessions) && marks::are_meant(action, &self.cx.model)
    }

    fn act(&mut self, action: Action) -> Flow {
        if let Some(reason) = self.refusal(action) {
            self.cx.model.say(Tone::Plain, reason);
            return Flow::Stay;
        }
        let scopes = self.top().scopes();
        match action {
            Action::Close if self.scopes() == [Scope::History] => {
                self.cx.pane.leave_history();
                Flow::Stay
            }
            _ if self.means_marked(action) => Flow::open(Batch::new(action, &self.cx.model)),
            Action::Help => Flow::open(sheets::help(scopes[0])),
            Action::Palette => {
                let entry =
                    |binding: &'static actions::Binding| (binding, self.refusal(binding.action));
                Flow::open(Palette::new(actions::bindings(scopes).map(entry)))
            }
            _ => {
                let (top, cx) = self.top_mut();
                top.act(action, cx).unwrap_or_else(|| commands::perform(action, cx))
            }
        }
    }

    /// True when it is time to quit.
    fn follow(&mut self, flow: Flow) -> bool {
        match flow {
            Flow::Stay => {}
            Flow::Open(layer) => self.layers.push(layer),
            Flow::Close => drop(self.layers.pop()),
            Flow::CloseThen(action) => {
                self.layers.pop();
                let flow = self.act(action);
                return self.follow(flow);
            }
            Flow::Home => self.layers.clear(),
            Flow::HomeThen(action) => {
                self.layers.clear();
                let flow = self.act(action);
                return self.follow(flow);
            }
            Flow::Quit => return true,
        }
        false
    }

    /// Returns how long the picture stays right if nothing happens.
    pub fn draw(&mut self, frame: &mut Frame) -> Option<Duration> {
        self.targets = (Targets::default(), self.scopes());
        let offered = |binding: &&actions::Binding| {
            !binding.hint.is_empty() && binding.has_key() && self.refusal(binding.action).is_none()
        };
        let look = Look {
            hints: actions::bindings(self.scopes()).filter(offered).collect(),
            targets: &self.targets.0,
            typing: self.is_typing(),
            model: &self.cx.model,
            models: self.cx.models(),
            theme: &self.preferences.theme,
            pane: &self.cx.pane,
            now: Timestamp::now(),
            next_tick: Cell::new(None),
        };
        let (screen, top_shape) = (frame.area(), self.top().shape());
        frame.buffer_mut().set_style(screen, look.theme.text);
        if let Some(layer) = self.layers.last_mut().filter(|_| top_shape == Shape::Zoom) {
            layer.draw(frame, screen, &look);
            chrome::toast(frame, screen, &look);
            return None;
        }
        let [header, banner, body, hints] = regions(screen, look.model);
        chrome::header(frame, padded(header), &look);
        chrome::banner(frame, padded(banner), &look);

        let cover = self.layers.iter().rposition(|layer| layer.shape() == Shape::Screen);
        if cover.is_none() {
            self.home.draw(frame, body, &look);
        }
        if top_shape != Shape::Dialog {
            frame.render_widget(look.hint_line(padded(hints).width.into()), padded(hints));
        }
        for layer in &mut self.layers[cover.unwrap_or(0)..] {
            look.targets.clear();
            match layer.shape() {
                Shape::Screen => layer.draw(frame, body, &look),
                Shape::Mode | Shape::Zoom => layer.draw(frame, hints, &look),
                Shape::Dialog => {
                    frame.buffer_mut().set_style(body, look.theme.muted.not_bold().dim());
                    layer.draw(frame, body, &look);
                }
            }
        }
        if top_shape == Shape::Screen || look.typing {
            look.hints_are_at(padded(hints), padded(hints).width.into());
        }
        let toast_area = if top_shape == Shape::Dialog { body.union(hints) } else { body };
        chrome::toast(frame, toast_area, &look);
        look.next_tick.get()
    }
}

fn regions(screen: Rect, model: &Model) -> [Rect; 4] {
    use Constraint::{Fill, Length};
    let banner = chrome::banner_rows(padded(screen), model, Style::new()).len() as u16;
    screen.layout(&Layout::vertical([Length(1), Length(banner), Fill(1), Length(1)]))
}

/// Depends on nothing that changes but the terminal's size, since agents repaint on every resize.
fn pane_area(screen: Rect, model: &Model) -> Rect {
    let [_, _, body, _] = regions(screen, model);
    home::Regions::of(body).screen()
}
