//! Draws a frame: the header, the layers from the last that fills the screen, and the hints.

use std::cell::Cell;
use std::time::Duration;

use jiff::Timestamp;
use ratatui::Frame;

use super::{App, regions};
use crate::tui::layer::{Layer, Shape};
use crate::tui::mouse::Targets;
use crate::tui::scope::Scope;
use crate::tui::ui::{Ui, padded};
use crate::tui::{actions, chrome, home};

impl App {
    /// Returns how soon the frame must be redrawn even if nothing happens, as for a clock.
    pub fn draw(&mut self, frame: &mut Frame) -> Option<Duration> {
        self.targets = (Targets::default(), self.scopes());
        let offered = |binding: &&actions::Binding| {
            !binding.hint.is_empty() && binding.has_key() && self.refusal(binding.action).is_none()
        };
        let mut hints = actions::bindings(self.scopes()).filter(offered).collect();
        if self.scopes().contains(&Scope::Sessions) {
            home::hints::rank(&mut hints, &self.cx.model);
        }
        let ui = Ui {
            hints,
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
        frame.buffer_mut().set_style(screen, ui.theme.text);
        if let Some(layer) = self.layers.last_mut().filter(|_| top_shape == Shape::Zoom) {
            layer.draw(frame, screen, &ui);
            chrome::toast(frame, screen, &ui);
            return None;
        }
        let [header, banner, body, hints] = regions(screen, ui.model);
        chrome::header(frame, padded(header), &ui);
        chrome::banner(frame, padded(banner), &ui);

        let cover = self.layers.iter().rposition(|layer| layer.shape() == Shape::Screen);
        if cover.is_none() {
            self.home.draw(frame, body, &ui);
        }
        if top_shape != Shape::Dialog {
            frame.render_widget(ui.hint_line(padded(hints).width.into()), padded(hints));
        }
        for layer in &mut self.layers[cover.unwrap_or(0)..] {
            ui.targets.clear();
            match layer.shape() {
                Shape::Screen => layer.draw(frame, body, &ui),
                Shape::Mode | Shape::Zoom => layer.draw(frame, hints, &ui),
                Shape::Dialog => {
                    frame.buffer_mut().set_style(body, ui.theme.muted.not_bold().dim());
                    layer.draw(frame, body, &ui);
                }
            }
        }
        if top_shape == Shape::Screen || ui.typing {
            ui.hints_are_at(padded(hints), padded(hints).width.into());
        }
        let toast_area = if top_shape == Shape::Dialog { body.union(hints) } else { body };
        chrome::toast(frame, toast_area, &ui);
        ui.next_tick.get()
    }
}
