//! The host's side of a viewer: what it has been shown, and when it gets more.

use std::time::{Duration, Instant};

use super::connection::Connection;
use super::emulator::Requests;
use crate::protocol::host::PaneSize;
use crate::protocol::pane::Frame;

/// The least time between frames, while output streams.
const INTERVAL: Duration = Duration::from_millis(12);
/// Frames that skip the wait after a key: its echo may come in pieces, or behind other output.
const FRAMES_AFTER_INPUT: u8 = 3;

pub struct Viewer {
    pub connection: Connection,
    pub borrowed_size: Option<PaneSize>,
    /// When its user last typed or chose a size. The latest viewer decides the size.
    pub used: Option<Instant>,
    /// The viewer has acknowledged the last frame.
    pub is_ready: bool,
    shown: Option<Frame>,
    is_behind: bool,
    sent: Instant,
    immediate_frames: u8,
    bell: bool,
    copy: Option<String>,
}

impl Viewer {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            borrowed_size: None,
            used: None,
            is_ready: true,
            shown: None,
            is_behind: true,
            sent: Instant::now(),
            immediate_frames: FRAMES_AFTER_INPUT,
            bell: false,
            copy: None,
        }
    }

    pub fn note_change(&mut self, requests: &Requests) {
        self.is_behind = true;
        self.bell |= requests.bell;
        if requests.copy.is_some() {
            self.copy.clone_from(&requests.copy);
        }
    }

    pub fn note_input(&mut self) {
        self.immediate_frames = FRAMES_AFTER_INPUT;
    }

    pub fn awaits_echo(&self) -> bool {
        self.immediate_frames > 0
    }

    /// When its next frame is due.
    pub fn deadline(&self) -> Option<Instant> {
        let wait = if self.awaits_echo() { Duration::ZERO } else { INTERVAL };
        let can_send = self.is_ready && !self.connection.is_backed_up();
        (self.is_behind && can_send).then(|| self.sent + wait)
    }

    /// Sends the rows of `screen` that the viewer does not have yet.
    pub fn show(&mut self, screen: Frame) {
        self.is_behind = false;
        self.sent = Instant::now();
        self.immediate_frames = self.immediate_frames.saturating_sub(1);
        let mut terminal_output = self.copy.take().unwrap_or_default();
        terminal_output.extend(std::mem::take(&mut self.bell).then_some('\x07'));
        if terminal_output.is_empty() && self.shown.as_ref() == Some(&screen) {
            return;
        }
        let before = self.shown.as_ref().map_or(&[][..], |shown| &shown.rows);
        let changed = screen.rows.iter().filter(|row| before.get(usize::from(row.0)) != Some(row));
        let rows = changed.cloned().collect();
        self.connection.send(&Frame { rows, terminal_output, ..screen });
        self.shown = Some(screen);
        self.is_ready = false;
    }
}
