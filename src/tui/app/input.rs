//! Turns keys and clicks into actions, and hands each to whoever it is for.

use crossterm::event::{Event, KeyEventKind, MouseButton, MouseEventKind};
use ratatui::layout::Rect;

use super::{App, pane_area};
use crate::pane;
use crate::tui::actions::{self, Action};
use crate::tui::dialogs::{Batch, Help, Palette};
use crate::tui::digest::DigestDialog;
use crate::tui::keymap;
use crate::tui::layer::Flow;
use crate::tui::model::Tone;
use crate::tui::scope::Scope;
use crate::tui::scroll::Motion;
use crate::tui::{commands, finished, marks, refusals};

const ROWS_PER_NOTCH: usize = 3;

impl App {
    pub(super) fn input(&mut self, event: Event) -> Flow {
        if !matches!(event, Event::Resize(..) | Event::FocusLost) {
            self.digest_offer.on_input(&self.cx);
        }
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
                // A key clears the toast, but not an error that a typing user may have missed.
                let is_browsing = scopes.contains(&Scope::Moving);
                self.cx.model.toast.take_if(|toast| is_browsing || toast.tone != Tone::Failed);
                // Ctrl+Q works whatever the config says, so that nobody is locked in a pane.
                let leaves =
                    (self.is_typing() && pane::is_leave_key(&key)).then_some(Action::Close);
                if let Some(action) = keymap::for_key(scopes, key).or(leaves) {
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

    pub(super) fn refusal(&self, action: Action) -> Option<String> {
        let model = &self.cx.model;
        let reason = match self.means_marked(action) {
            true => marks::refusal(action, model),
            false => finished::refusal(action, self.top().scopes()[0], model)
                .or_else(|| refusals::refusal(action, model)),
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
            Action::Help => Flow::open(Help::new(scopes[0])),
            Action::Digest => Flow::open(DigestDialog::new(&self.cx, self.digest_offer.left_at())),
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

    /// Changes the stack of layers as `flow` says. True when it is time to quit.
    pub(super) fn apply_flow(&mut self, flow: Flow) -> bool {
        match flow {
            Flow::Stay => {}
            Flow::Open(layer) => self.layers.push(layer),
            Flow::Close => drop(self.layers.pop()),
            Flow::CloseThen(action) => {
                self.layers.pop();
                let flow = self.act(action);
                return self.apply_flow(flow);
            }
            Flow::Home => {
                while self.layers.pop_if(|it| !it.take_back_keyboard(&mut self.cx)).is_some() {}
            }
            Flow::HomeThen(action) => {
                self.apply_flow(Flow::Home);
                let flow = if self.layers.is_empty() { self.act(action) } else { Flow::Stay };
                return self.apply_flow(flow);
            }
            Flow::Quit => return true,
        }
        false
    }
}
