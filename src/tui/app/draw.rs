//! Draws a frame: the header, the layers from the last that fills the screen, and the hints.

use std::cell::Cell;
use std::time::Duration;

use jiff::Timestamp;
use ratatui::Frame;

use super::{App, regions};
use crate::tui::layer::{Layer, Shape};
use crate::tui::look::{Look, padded};
use crate::tui::mouse::Targets;
use crate::tui::{actions, chrome};

impl App {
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
