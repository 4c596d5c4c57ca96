//! A pane as a widget. Two threads talk to the host, so that a slow one never holds up the caller.

use std::io::BufReader;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use anyhow::Result;
use crossterm::cursor::SetCursorStyle;
use crossterm::event::{Event, KeyCode, MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::widgets::Widget;

use super::history::{History, Text, WHEEL_LINES};
use super::outgoing::{Backlog, Outgoing};
use super::screen::{Patch, Screen};
use super::source::{HOST_TIMEOUT, PaneSource};
use super::terminal::Output;
use super::{keys, lock};
use crate::protocol::host::PaneSize;
use crate::protocol::pane::{Frame, FromViewer, Input, Intent, Mouse, clipboard_sequence};
use crate::protocol::wire;

/// Bells and copies that nobody takes are dropped past this.
const MOST_TERMINAL_OUTPUT: usize = 2 << 20;

pub struct Viewer(Arc<Shared>);

pub(super) struct ViewerId(Weak<Shared>);

struct Shared {
    source: Arc<dyn PaneSource>,
    state: Mutex<State>,
    wake: Mutex<Box<dyn Fn() + Send>>,
    to_host: Outgoing,
    /// The terminal on which the thread that receives frames may draw them itself.
    direct_output: Mutex<Weak<Mutex<Output>>>,
}

#[derive(Default)]
struct State {
    screen: Screen,
    is_live: bool,
    has_frame: bool,
    /// The host has sent the screen that the program left when it ended.
    has_last_frame: bool,
    /// Input that waits for the first frame, which says how to encode it.
    early_input: Vec<Event>,
    /// Bells, and what the user copied from history.
    terminal_output: Vec<u8>,
    /// The program's newest clipboard sequence.
    program_copy: String,
    /// The user's terminal has said that the keyboard is in another window.
    has_lost_focus: bool,
    mode: Mode,
    /// The press that may become a drag.
    pressed: Option<MouseEvent>,
}

#[derive(Default)]
enum Mode {
    #[default]
    Screen,
    /// A thread is reading history, and this input waits for it.
    Opening(Vec<Event>),
    History(Box<History>),
}

impl Viewer {
    /// Live if a host listens, else the last screen that was saved. `wake` is called when there is
    /// something new to draw or the host has gone. A later run of the session needs a new viewer.
    pub fn connect(source: Arc<dyn PaneSource>, wake: impl Fn() + Send + 'static) -> Result<Self> {
        let (to_host, backlog) = Outgoing::new();
        let shared = Arc::new(Shared {
            source,
            state: Mutex::new(State { is_live: true, ..State::default() }),
            wake: Mutex::new(Box::new(wake)),
            to_host,
            direct_output: Mutex::default(),
        });
        let reader = shared.clone();
        std::thread::Builder::new().spawn(move || {
            // However the connection ends, the saved screen is what is left to show.
            let _ = reader.receive_frames(backlog);
            reader.end();
            reader.wake();
        })?;
        Ok(Self(shared))
    }

    /// True until the viewer has found that there is no host, or that it has gone.
    pub fn is_live(&self) -> bool {
        self.0.state().is_live
    }

    /// Relative to the pane. `None` while it is hidden or the program has ended.
    pub fn cursor(&self) -> Option<(Position, SetCursorStyle)> {
        let state = self.0.state();
        match &state.mode {
            Mode::History(history) => Some((history.cursor()?, SetCursorStyle::SteadyBlock)),
            _ => state.screen.cursor().filter(|_| state.is_live),
        }
    }

    /// Begins history mode. The wheel and a drag do so too, unless the program wants the mouse.
    pub fn open_history(&self) {
        self.0.open_history(&mut self.0.state(), Vec::new());
    }

    /// While true, every event belongs to [`Self::input`], and none reaches the program.
    pub fn is_in_history(&self) -> bool {
        !matches!(self.0.state().mode, Mode::Screen)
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

    pub(super) fn take_patch(&self) -> Option<Patch> {
        self.0.take_patch()
    }

    /// Lets the thread that receives frames draw on `output`, for as long as the returned id is the
    /// one that `output` accepts.
    pub(super) fn draw_directly_on(&self, output: &Arc<Mutex<Output>>) -> ViewerId {
        *lock(&self.0.direct_output) = Arc::downgrade(output);
        ViewerId(Arc::downgrade(&self.0))
    }

    /// Bells and clipboard sequences, for [`super::Terminal::pass`].
    pub fn take_terminal_output(&self) -> Vec<u8> {
        let mut state = self.0.state();
        let copy = std::mem::take(&mut state.program_copy);
        [copy.into_bytes(), std::mem::take(&mut state.terminal_output)].concat()
    }

    /// For a pane that does not have the keyboard, whose program may not write the clipboard.
    pub fn drop_program_copy(&self) {
        self.0.state().program_copy.clear();
    }
}

impl Widget for &Viewer {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let area = area.intersection(buffer.area);
        let state = &mut *self.0.state();
        match &mut state.mode {
            Mode::History(history) => {
                state.screen.forget_drawn();
                history.draw(area, buffer);
            }
            _ => state.screen.draw(area, buffer),
        }
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        *lock(&self.0.wake) = Box::new(|| ());
        self.0.to_host.close();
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
        self.to_host.send(&message);
    }

    fn take_patch(&self) -> Option<Patch> {
        let mut state = self.state();
        if !state.is_live || !matches!(state.mode, Mode::Screen) {
            return None;
        }
        state.screen.take_patch()
    }

    /// Draws a small change, such as the echo of a key, without waiting for another thread to wake.
    /// Whatever is not drawn here is left to the owner of the terminal.
    fn draw_directly(&self) {
        let Some(output) = lock(&self.direct_output).upgrade() else { return };
        let Ok(mut output) = output.try_lock() else { return };
        if output.direct_viewer.as_ref().is_some_and(|id| std::ptr::eq(id.0.as_ptr(), self)) {
            let _ = output.patch(self.take_patch());
        }
    }

    fn receive_frames(self: &Arc<Self>, backlog: Backlog) -> Result<()> {
        let stream = self.source.connect(Some(HOST_TIMEOUT)).or_else(|_| {
            // A stopped host may go on. Until then, its saved screen is the best there is.
            let saved = self.source.saved_screen().unwrap_or_default();
            self.state().screen.apply(saved);
            self.wake();
            self.source.connect(None)
        });
        let Some(stream) = stream? else { return Ok(()) };
        stream.set_read_timeout(None)?;
        backlog.write_to(stream.try_clone()?)?;
        let mut stream = BufReader::new(stream);
        while let Some(frame) = wire::receive::<Frame>(&mut stream)? {
            self.apply_frame(frame);
            self.draw_directly();
            self.wake();
            self.send(FromViewer::Next);
        }
        Ok(())
    }

    fn apply_frame(self: &Arc<Self>, frame: Frame) {
        let mut state = self.state();
        let (copy, bell) = frame.copy_and_bell();
        if !copy.is_empty() && !state.has_lost_focus {
            state.program_copy = copy.into();
        }
        if state.terminal_output.len() < MOST_TERMINAL_OUTPUT {
            state.terminal_output.extend(bell.as_bytes());
        }
        (state.has_frame, state.has_last_frame) = (true, frame.ended);
        state.screen.apply(frame);
        self.replay(&mut state);
    }

    fn replay(self: &Arc<Self>, state: &mut State) {
        for event in std::mem::take(&mut state.early_input) {
            self.input(state, event);
        }
    }

    fn end(self: &Arc<Self>) {
        self.to_host.close();
        let has_last_frame = self.state().has_last_frame;
        let saved = if has_last_frame { None } else { self.source.saved_screen() };
        let mut state = self.state();
        // A host that was killed saved an older screen than the one that it last sent.
        if let Some(saved) = saved.filter(|saved| saved.ended || !state.has_frame) {
            state.screen.apply(saved);
        }
        state.screen.modes = Default::default();
        state.is_live = false;
        self.replay(&mut state);
    }

    /// Begins history mode. `by_mouse` holds the mouse events that opened it, if any did.
    fn open_history(self: &Arc<Self>, state: &mut State, by_mouse: Vec<Event>) {
        let (shared, opened_by_mouse) = (self.clone(), !by_mouse.is_empty());
        let read = move || shared.read_history(opened_by_mouse);
        if matches!(state.mode, Mode::Screen) && std::thread::Builder::new().spawn(read).is_ok() {
            state.mode = Mode::Opening(by_mouse);
        }
    }

    fn read_history(self: &Arc<Self>, opened_by_mouse: bool) {
        // A viewer that is still connecting has no screen to put below history.
        let began = std::time::Instant::now();
        while self.state().screen.rows.is_empty()
            && self.state().is_live
            && began.elapsed() < HOST_TIMEOUT
        {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        let earlier = self.source.history();
        let screen = self.state().screen.rows.clone();
        let mut rows: Vec<_> = earlier.iter().flat_map(|it| it.lines()).map(String::from).collect();
        let above = rows.len();
        rows.extend(screen);
        let text = Text::new(rows);
        let mut state = self.state();
        let home = above + usize::from(state.screen.hidden_rows);
        let mut history = History::new(text, home, state.screen.shown_size(), opened_by_mouse);
        if let Err(error) = earlier {
            history.notify(format!("{error:#}"));
        }
        let before = std::mem::replace(&mut state.mode, Mode::History(history.into()));
        if let Mode::Opening(events) = before {
            events.into_iter().for_each(|event| _ = self.input(&mut state, event));
        }
        drop(state);
        self.wake();
    }

    /// Handles one event. True if the pane must be redrawn.
    fn input(self: &Arc<Self>, state: &mut State, event: Event) -> bool {
        let is_focus = matches!(event, Event::FocusGained | Event::FocusLost);
        if is_focus || matches!(event, Event::Key(_)) {
            state.has_lost_focus = event == Event::FocusLost;
        }
        match &mut state.mode {
            Mode::Opening(events) if !is_focus => events.push(event),
            Mode::History(history) if !is_focus => {
                let outcome = history.input(&event);
                let copy = outcome.copy.map(|text| clipboard_sequence('c', &text));
                state.terminal_output.extend(copy.unwrap_or_default().as_bytes());
                if outcome.leave {
                    state.mode = Mode::Screen;
                }
                return !matches!(event, Event::Mouse(it) if it.kind == MouseEventKind::Moved);
            }
            _ if state.is_live && !state.has_frame => state.early_input.push(event),
            _ => self.pass_on(state, event),
        }
        false
    }

    fn pass_on(self: &Arc<Self>, state: &mut State, mut event: Event) {
        let modes = state.screen.modes;
        if let Event::Mouse(mouse) = &mut event {
            if modes.mouse == Mouse::Off {
                return self.use_mouse(state, *mouse);
            }
            mouse.row = mouse.row.saturating_add(state.screen.hidden_rows);
        }
        keys::encode(&event, modes).into_iter().for_each(|it| self.send(FromViewer::Input(it)));
    }

    /// What a terminal does with a mouse that the program does not want.
    fn use_mouse(self: &Arc<Self>, state: &mut State, mouse: MouseEvent) {
        use MouseEventKind::{Down, Drag, ScrollDown, ScrollUp};
        let modes = state.screen.modes;
        match (mouse.kind, state.pressed.take()) {
            (ScrollUp | ScrollDown, _) if modes.alternate_screen && modes.alternate_scroll => {
                let arrow = if mouse.kind == ScrollUp { KeyCode::Up } else { KeyCode::Down };
                let arrow = Event::Key(arrow.into());
                for input in (0..WHEEL_LINES).filter_map(|_| keys::encode(&arrow, modes)) {
                    self.send(FromViewer::Input(Input { intent: Intent::Other, ..input }));
                }
            }
            (ScrollUp, _) => self.open_history(state, vec![Event::Mouse(mouse)]),
            (Down(MouseButton::Left), _) => state.pressed = Some(mouse),
            (Drag(_), Some(press)) => {
                self.open_history(state, [press, mouse].map(Event::Mouse).into())
            }
            _ => {}
        }
    }
}
