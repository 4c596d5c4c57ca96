//! A pane as a widget. Two threads talk to the host, so that a slow one never holds up the caller.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use crossterm::cursor::SetCursorStyle;
use crossterm::event::{Event, KeyCode, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::widgets::Widget;

use super::keys;
use super::picture::Picture;
use crate::host::{self, history};
use crate::protocol::host::{PaneSize, Role};
use crate::protocol::pane::{Frame, FromViewer, Mouse};
use crate::protocol::wire;

const WHEEL_LINES: isize = 3;
/// Bells and copies that nobody takes are dropped past this.
const MOST_TERMINAL_OUTPUT: usize = 2 << 20;

pub struct Viewer(Arc<Shared>);

struct Shared {
    history_dir: PathBuf,
    state: Mutex<State>,
    wake: Mutex<Box<dyn Fn() + Send>>,
    /// `None` ends the connection, after what was sent before.
    to_host: Sender<Option<FromViewer>>,
}

#[derive(Default)]
struct State {
    picture: Picture,
    is_live: bool,
    has_frame: bool,
    /// Input that waits for the first frame, which says how to encode it.
    early_input: Vec<Event>,
    terminal_output: Vec<u8>,
}

impl Viewer {
    /// Live if a host listens, else the last screen that was saved. `wake` is called when there is
    /// something new to draw or the host has gone. A later run of the session needs a new viewer.
    pub fn connect(
        socket: &Path,
        history_dir: &Path,
        wake: impl Fn() + Send + 'static,
    ) -> Result<Self> {
        let (to_host, outgoing) = mpsc::channel();
        let is_live = socket.exists();
        let shared = Arc::new(Shared {
            history_dir: history_dir.to_owned(),
            state: Mutex::new(State { is_live, ..State::default() }),
            wake: Mutex::new(Box::new(wake)),
            to_host,
        });
        if is_live {
            let (shared, socket) = (shared.clone(), socket.to_owned());
            std::thread::Builder::new().spawn(move || {
                // However the connection ends, the saved screen is what is left to show.
                let _ = shared.follow(&socket, outgoing);
                shared.end();
                shared.wake();
            })?;
        } else {
            shared.end();
        }
        Ok(Self(shared))
    }

    pub fn is_live(&self) -> bool {
        self.0.state().is_live
    }

    /// Relative to the pane. `None` while it is hidden or the program has ended.
    pub fn cursor(&self) -> Option<(Position, SetCursorStyle)> {
        let state = self.0.state();
        state.picture.cursor().filter(|_| state.is_live)
    }

    /// Mouse positions are relative to the pane.
    pub fn input(&self, event: Event) {
        let has_moved = self.0.input(&mut self.0.state(), event);
        if has_moved {
            self.0.wake();
        }
    }

    /// Does nothing if the pane has this size already.
    pub fn resize(&self, size: PaneSize) {
        self.0.send(FromViewer::Resize(size));
    }

    /// Resizes the pane for as long as this viewer is there.
    pub fn borrow_size(&self, size: PaneSize) {
        self.0.send(FromViewer::Borrow(size));
    }

    /// Bells and clipboard sequences, for [`super::Terminal::pass`].
    pub fn take_terminal_output(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.state().terminal_output)
    }
}

impl Widget for &Viewer {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        self.0.state().picture.draw(area, buffer);
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        *lock(&self.0.wake) = Box::new(|| ());
        let _ = self.0.to_host.send(None);
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn wake(&self) {
        lock(&self.wake)();
    }

    fn send(&self, message: FromViewer) {
        let _ = self.to_host.send(Some(message));
    }

    fn follow(&self, socket: &Path, outgoing: Receiver<Option<FromViewer>>) -> Result<()> {
        let Some(mut stream) = host::connect_as(Role::Viewer, socket)? else { return Ok(()) };
        let writer = stream.try_clone()?;
        std::thread::Builder::new().spawn(move || write_all(outgoing, writer))?;
        while let Some(frame) = wire::receive::<Frame>(&mut stream)? {
            self.take(frame);
            self.wake();
            self.send(FromViewer::Next);
        }
        Ok(())
    }

    fn take(&self, frame: Frame) {
        let mut state = self.state();
        if state.terminal_output.len() < MOST_TERMINAL_OUTPUT {
            state.terminal_output.extend(frame.terminal_output.as_bytes());
        }
        state.picture.apply(frame);
        state.has_frame = true;
        for event in std::mem::take(&mut state.early_input) {
            self.input(&mut state, event);
        }
    }

    fn end(&self) {
        let _ = self.to_host.send(None);
        let saved = history::read_screen(&self.history_dir);
        let mut state = self.state();
        // A host that was killed saved an older screen than the one that it last sent.
        if let Some(saved) = saved.filter(|saved| saved.ended || !state.has_frame) {
            state.picture.apply(saved);
        }
        state.picture.modes = Default::default();
        state.is_live = false;
    }

    /// True if it moved the view.
    fn input(&self, state: &mut State, mut event: Event) -> bool {
        if state.is_live && !state.has_frame {
            state.early_input.push(event);
            return false;
        }
        let picture = &mut state.picture;
        let modes = picture.modes;
        let (mut has_moved, mut times) = (false, 1);
        match &mut event {
            Event::Mouse(mouse) if modes.mouse == Mouse::Off || picture.is_scrolled() => {
                let (lines, arrow) = match mouse.kind {
                    MouseEventKind::ScrollUp => (-WHEEL_LINES, KeyCode::Up),
                    MouseEventKind::ScrollDown => (WHEEL_LINES, KeyCode::Down),
                    _ => return false,
                };
                if picture.is_scrolled() || !(modes.alternate_screen && modes.alternate_scroll) {
                    picture.scroll(lines, &self.history_dir);
                    return true;
                }
                (event, times) = (Event::Key(arrow.into()), WHEEL_LINES);
            }
            Event::Mouse(mouse) => mouse.row = mouse.row.saturating_add(picture.hidden_rows),
            Event::Key(_) | Event::Paste(_) => has_moved = picture.stop_scrolling(),
            _ => {}
        }
        let inputs = (0..times).filter_map(|_| keys::encode(&event, modes));
        inputs.for_each(|input| self.send(FromViewer::Input(input)));
        has_moved
    }
}

fn write_all(outgoing: Receiver<Option<FromViewer>>, mut stream: UnixStream) {
    while let Ok(Some(message)) = outgoing.recv() {
        // A paste too large for a frame is skipped; a host that has gone is the reader's to notice.
        let _ = wire::send(&mut stream, &message);
    }
    let _ = stream.shutdown(Shutdown::Both);
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
