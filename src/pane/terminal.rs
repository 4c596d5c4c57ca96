//! The user's own terminal: taken over for a full screen, and always given back.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once};

use anyhow::{Result, ensure};
use crossterm::cursor::{MoveTo, SetCursorStyle, Show};
use crossterm::event::{self, Event, KeyboardEnhancementFlags};
use crossterm::{execute, queue, terminal};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;

use super::Viewer;
use super::input::Reader;
use crate::host::colors;
use crate::protocol::host::PaneSize;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// Drop it to hand the terminal to another program, such as an editor, and enter again afterwards.
pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<Batch>>,
    batch: Batch,
    /// What the terminal shows, which `screen` does not know after a patch.
    shown: Buffer,
    is_patched: bool,
    cursor_style: SetCursorStyle,
    socket_dirs: Arc<Mutex<Vec<PathBuf>>>,
    _reader: Reader,
    _taken: Taken,
}

impl Terminal {
    /// `on_input` runs on another thread, for each event and then once with `None` if the terminal
    /// closes or the process is asked to end. It must not block.
    pub fn enter(on_input: impl FnMut(Option<Event>) + Send + 'static) -> Result<Self> {
        usable_size()?;
        let taken = Taken::take()?;
        // Under `NO_COLOR` crossterm writes a colour as a reset, which also ends bold and reverse.
        crossterm::style::force_color_output(true);
        let batch = Batch::default();
        let socket_dirs = Arc::<Mutex<Vec<PathBuf>>>::default();
        let dirs = socket_dirs.clone();
        let on_answer = move |answer: &str| {
            if let Ok(dirs) = dirs.lock() {
                dirs.iter().for_each(|dir| _ = colors::note(dir, answer));
            }
        };
        Ok(Self {
            socket_dirs,
            screen: ratatui::Terminal::new(CrosstermBackend::new(batch.clone()))?,
            batch,
            shown: Buffer::default(),
            is_patched: false,
            cursor_style: SetCursorStyle::DefaultUserShape,
            _reader: Reader::start(on_input, on_answer)?,
            _taken: taken,
        })
    }

    /// Asks for the terminal's colours, for every pane whose socket is beside `socket`.
    pub fn share_colors(&self, socket: &Path) {
        if let Some(dir) = socket.parent() {
            _ = self.socket_dirs.lock().map(|mut dirs| dirs.push(dir.to_owned()));
            self.pass(colors::QUERY.as_bytes());
        }
    }

    pub fn size(&self) -> Result<PaneSize> {
        usable_size()
    }

    /// Sends what changed in one synchronised write.
    pub fn draw(&mut self, render: impl FnOnce(&mut ratatui::Frame)) -> Result<()> {
        queue!(self.batch, terminal::BeginSynchronizedUpdate)?;
        if std::mem::take(&mut self.is_patched) {
            std::mem::swap(self.screen.current_buffer_mut(), &mut self.shown);
            self.screen.swap_buffers();
        }
        let drawn = self.screen.draw(render)?.buffer;
        queue!(self.batch, terminal::EndSynchronizedUpdate)?;
        Self::write(&self.batch.0.take());
        self.shown.area = drawn.area;
        self.shown.content.clone_from(&drawn.content);
        Ok(())
    }

    /// Draws only the rows of a pane that changed, such as by the echo of a key, in a fraction of
    /// the time of a whole frame. False if it cannot, and [`Self::draw`] must follow.
    pub fn patch(&mut self, viewer: &Viewer) -> Result<bool> {
        let Some(patch) = viewer.take_patch() else { return Ok(false) };
        let is_uncovered =
            |row: &Buffer| row.area.positions().all(|at| self.shown.cell(at) == row.cell(at));
        if !patch.rows.iter().all(|[old, _]| is_uncovered(old)) {
            return Ok(false);
        }
        if patch.rows.is_empty() && patch.cursor.is_none() {
            return Ok(true);
        }
        queue!(self.batch, terminal::BeginSynchronizedUpdate)?;
        for [old, new] in &patch.rows {
            self.screen.backend_mut().draw(old.diff(new).into_iter())?;
            new.area.positions().for_each(|at| self.shown[at].clone_from(&new[at]));
        }
        if let Some(at) = patch.cursor {
            queue!(self.batch, MoveTo(at.x, at.y))?;
        }
        queue!(self.batch, terminal::EndSynchronizedUpdate)?;
        Self::write(&self.batch.0.take());
        self.is_patched = true;
        Ok(true)
    }

    /// Takes effect with the next [`Self::draw`].
    pub fn set_cursor_style(&mut self, style: SetCursorStyle) {
        if std::mem::replace(&mut self.cursor_style, style) != style {
            let _ = queue!(self.batch, style);
        }
    }

    /// Writes bytes that draw nothing, such as a bell or a clipboard sequence.
    pub fn pass(&self, bytes: &[u8]) {
        Self::write(bytes);
    }

    fn write(bytes: &[u8]) {
        // A terminal that has closed is reported as input.
        let mut out = io::stdout().lock();
        let _ = out.write_all(bytes).and_then(|()| out.flush());
    }
}

/// The size of the terminal, if there is one to take over.
pub(super) fn usable_size() -> Result<PaneSize> {
    let is_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    ensure!(is_terminal, "this needs a terminal, and its input or output is not one");
    let (columns, rows) = terminal::size()?;
    Ok(PaneSize { columns, rows })
}

/// Collects a frame, which the backend would flush in several parts.
#[derive(Clone, Default)]
struct Batch(Rc<RefCell<Vec<u8>>>);

impl Write for Batch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Taken;

impl Taken {
    fn take() -> Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            // Before the message is printed, or it would vanish with the alternate screen.
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                give_back();
                report(panic);
            }));
        });
        terminal::enable_raw_mode()?;
        IS_TAKEN.store(true, Ordering::SeqCst);
        let taken = Self;
        // A terminal without the kitty protocol ignores the request, so there is no need to ask.
        let keys = KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES;
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::Clear(terminal::ClearType::All),
            event::EnableBracketedPaste,
            event::EnableFocusChange,
            event::EnableMouseCapture,
            event::PushKeyboardEnhancementFlags(keys),
        )?;
        Ok(taken)
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        give_back();
    }
}

fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(
            io::stdout(),
            event::PopKeyboardEnhancementFlags,
            event::DisableMouseCapture,
            event::DisableFocusChange,
            event::DisableBracketedPaste,
            SetCursorStyle::DefaultUserShape,
            terminal::LeaveAlternateScreen,
            Show,
        );
        let _ = terminal::disable_raw_mode();
    }
}
