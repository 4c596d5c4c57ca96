//! Routes each message to the model or the top layer, and draws the stack.

use std::cell::Cell;
use std::sync::mpsc::Sender;
use std::time::Duration;

use crossterm::event::{Event, KeyEventKind, MouseEventKind};
use jiff::Timestamp;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::actions::{self, Action, Motion, Scope};
use super::dialogs::{Palette, sheets};
use super::home::{self, Home};
use super::jobs::{Exit, Jobs, Message};
use super::layer::{Context, Flow, Layer, Shape};
use super::live::LivePane;
use super::look::{Look, padded};
use super::model::{Model, Tone};
use super::theme::Theme;
use super::{chrome, commands, notify};
use crate::config;
use crate::pane::Viewer;
use crate::process::Env;
use crate::protocol::daemon::{Alert, Hold, Overview};
use crate::protocol::host::PaneSize;

const ROWS_PER_NOTCH: usize = 3;

pub struct App {
    pub cx: Context,
    theme: Theme,
    home: Home,
    layers: Vec<Box<dyn Layer>>,
    pane_sizes: Sender<PaneSize>,
    /// The untrusted config that the user has already been shown.
    offered: Option<Hold>,
    screen: Rect,
    has_focus: bool,
    /// Not yet passed on to the terminal.
    alerts: Vec<Alert>,
}

impl App {
    pub fn new(model: Model, jobs: Jobs, screen: Rect) -> Self {
        let mut app = Self {
            pane_sizes: jobs.pane_sizes(),
            cx: Context { pane: LivePane::new(pane_area(screen, &model)), model, jobs },
            theme: Theme::default(),
            home: Home::default(),
            layers: Vec::new(),
            offered: None,
            screen,
            has_focus: true,
            alerts: Vec::new(),
        };
        app.load_theme();
        app
    }

    fn load_theme(&mut self) {
        // The daemon reports a broken config.
        let Ok(config) = config::in_force(&self.cx.jobs.project) else { return };
        match Theme::named(config.theme.as_deref().unwrap_or("default")) {
            Ok(theme) => self.theme = theme,
            Err(error) => self.cx.model.say(Tone::Failed, format!("{error:#}")),
        }
    }

    pub fn handle(&mut self, message: Message) -> Option<Exit> {
        match message {
            Message::Input(event) => {
                let flow = self.input(event);
                if self.follow(flow) {
                    return Some(Exit::Quit);
                }
            }
            Message::Overview(overview) => {
                if !self.cx.model.is_online() {
                    _ = self.pane_sizes.send(self.cx.pane.size());
                }
                self.note_alerts(&overview);
                self.cx.model.update(overview);
            }
            Message::DaemonLost(reason) => self.cx.model.lose_daemon(reason),
            Message::Apply(change) => change(&mut self.cx.model),
            Message::Wake => {}
            Message::Exit(exit) => return Some(exit),
        }
        self.refresh();
        None
    }

    /// Those that were there on connecting are old news, and so is what the user is looking at.
    fn note_alerts(&mut self, overview: &Overview) {
        let model = &self.cx.model;
        let is_attending = self.has_focus && self.is_typing() && !self.cx.pane.shows_shell();
        let attended = model.selected().filter(|_| is_attending).map(|session| session.id);
        let is_news = |alert: &&Alert| {
            model.is_online()
                && !model.overview.alerts.contains(alert)
                && Some(alert.session) != attended
        };
        self.alerts.extend(overview.alerts.iter().filter(is_news).cloned());
    }

    /// Bells, copies and notifications.
    pub fn take_terminal_output(&mut self) -> Vec<u8> {
        let mut output = self.cx.pane.take_terminal_output();
        if let Some(text) =
            Alert::sum_up(&self.cx.model.repository, &std::mem::take(&mut self.alerts))
        {
            output.extend(notify::sequence(&text, &Env::of_user()).bytes());
        }
        output
    }

    fn refresh(&mut self) {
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
                if self.cx.model.is_online() {
                    _ = self.pane_sizes.send(self.cx.pane.size());
                }
                return Flow::Stay;
            }
            Event::FocusGained => {
                self.has_focus = true;
                // Whoever edits a theme comes back to this window to see it.
                self.load_theme();
            }
            Event::FocusLost => self.has_focus = false,
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                // A failure must not vanish unread under the fingers of someone who is typing.
                let is_browsing = scopes.contains(&Scope::Moving);
                self.cx.model.toast.take_if(|toast| is_browsing || toast.tone != Tone::Failed);
                if let Some(action) = actions::for_key(scopes, key) {
                    if scopes == [Scope::History] {
                        self.cx.pane.leave_history();
                        return Flow::Stay;
                    }
                    return self.act(action);
                }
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
        commands::refusal(action, model).or_else(|| self.top().refusal(action, model))
    }

    fn act(&mut self, action: Action) -> Flow {
        if let Some(reason) = self.refusal(action) {
            self.cx.model.say(Tone::Plain, reason);
            return Flow::Stay;
        }
        let scopes = self.top().scopes();
        match action {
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
        let offered = |binding: &&actions::Binding| {
            !binding.hint.is_empty() && self.refusal(binding.action).is_none()
        };
        let look = Look {
            hints: actions::bindings(self.scopes()).filter(offered).collect(),
            typing: self.is_typing(),
            model: &self.cx.model,
            theme: &self.theme,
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
            match layer.shape() {
                Shape::Screen => layer.draw(frame, body, &look),
                Shape::Mode | Shape::Zoom => layer.draw(frame, hints, &look),
                Shape::Dialog => {
                    frame.buffer_mut().set_style(body, look.theme.muted.not_bold());
                    layer.draw(frame, body, &look);
                }
            }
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
