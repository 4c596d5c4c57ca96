//! The user's own terminal: taken over for a full screen, and always given back.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once};

use anyhow::{Result, ensure};
use crossterm::cursor::{MoveTo, SetCursorStyle, Show};
use crossterm::event::{self, Event, KeyboardEnhancementFlags};
use crossterm::{execute, queue, terminal};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;

use super::input::Reader;
use super::screen::Patch;
use super::viewer::ViewerId;
use super::{Viewer, lock};
use crate::protocol::host::PaneSize;

/// Asks a terminal for its default foreground and background colours.
const COLOR_QUERY: &[u8] = b"\x1b]10;?\x1b\\\x1b]11;?\x1b\\";

static IS_RAW: AtomicBool = AtomicBool::new(false);

type ColorListener = Arc<dyn Fn(String) + Send + Sync>;

/// Drop it to hand the terminal to another program, such as an editor, and enter again afterwards.
pub struct Terminal {
    output: Arc<Mutex<Output>>,
    cursor_style: SetCursorStyle,
    color_listeners: Arc<Mutex<Vec<ColorListener>>>,
    _reader: Reader,
    _raw_mode: RawMode,
}

/// The drawing side of the terminal, which a viewer's thread shares with the terminal's owner.
pub(super) struct Output {
    screen: ratatui::Terminal<CrosstermBackend<Batch>>,
    /// What the terminal shows, which `screen` does not know after a patch.
    shown: Buffer,
    is_patched: bool,
    /// A patch could not be drawn, so no other may be until a whole frame has been.
    needs_frame: bool,
    /// The one viewer whose thread may draw patches.
    pub direct_viewer: Option<ViewerId>,
}

impl Terminal {
    /// `on_input` runs on another thread, for each event and then once with `None` if the terminal
    /// closes or the process is asked to end. It must not block.
    pub fn enter(on_input: impl FnMut(Option<Event>) + Send + 'static) -> Result<Self> {
        usable_size()?;
        let raw_mode = RawMode::take()?;
        // Under `NO_COLOR` crossterm writes a colour as a reset, which also ends bold and reverse.
        crossterm::style::force_color_output(true);
        let color_listeners = Arc::<Mutex<Vec<ColorListener>>>::default();
        let listeners = color_listeners.clone();
        let on_answer = move |reply: &str| {
            for listener in lock(&listeners).iter().cloned() {
                let reply = reply.to_owned();
                let _ = std::thread::Builder::new().spawn(move || listener(reply));
            }
        };
        // An earlier terminal leaves a cursor sequence in the batch when it is dropped.
        BATCH.take();
        let output = Output {
            screen: ratatui::Terminal::new(CrosstermBackend::new(Batch))?,
            shown: Buffer::default(),
            is_patched: false,
            needs_frame: false,
            direct_viewer: None,
        };
        Ok(Self {
            output: Arc::new(Mutex::new(output)),
            cursor_style: SetCursorStyle::DefaultUserShape,
            color_listeners,
            _reader: Reader::start(on_input, on_answer)?,
            _raw_mode: raw_mode,
        })
    }

    /// Asks for the terminal's default colours. `on_reply` gets each reply on a thread of its own.
    pub fn query_colors(&self, on_reply: impl Fn(String) + Send + Sync + 'static) {
        lock(&self.color_listeners).push(Arc::new(on_reply));
        self.pass(COLOR_QUERY);
    }

    pub fn size(&self) -> Result<PaneSize> {
        usable_size()
    }

    /// Sends what changed in one synchronised write.
    pub fn draw(&mut self, render: impl FnOnce(&mut ratatui::Frame)) -> Result<()> {
        let output = &mut *lock(&self.output);
        queue!(Batch, terminal::BeginSynchronizedUpdate)?;
        if std::mem::take(&mut output.is_patched) {
            std::mem::swap(output.screen.current_buffer_mut(), &mut output.shown);
            output.screen.swap_buffers();
        }
        let drawn = output.screen.draw(render)?.buffer;
        queue!(Batch, terminal::EndSynchronizedUpdate)?;
        write(&BATCH.take());
        output.shown.area = drawn.area;
        output.shown.content.clone_from(&drawn.content);
        (output.needs_frame, output.direct_viewer) = (false, None);
        Ok(())
    }

    /// Draws only the rows of a pane that changed, such as by the echo of a key, in a fraction of
    /// the time of a whole frame. False if it cannot, and [`Self::draw`] must follow.
    pub fn patch(&mut self, viewer: &Viewer) -> Result<bool> {
        let mut output = lock(&self.output);
        output.patch(viewer.take_patch())
    }

    /// Until the next [`Self::draw`], `viewer` patches its pane as soon as a frame arrives, which
    /// saves the echo of a key a change of threads. It still calls its `wake`, and [`Self::patch`]
    /// then tells whether a whole frame is needed.
    pub fn let_viewer_draw(&mut self, viewer: Option<&Viewer>) {
        let id = viewer.map(|viewer| viewer.draw_directly_on(&self.output));
        lock(&self.output).direct_viewer = id;
    }

    /// Takes effect with the next [`Self::draw`].
    pub fn set_cursor_style(&mut self, style: SetCursorStyle) {
        if std::mem::replace(&mut self.cursor_style, style) != style {
            let _ = queue!(Batch, style);
        }
    }

    /// Writes bytes that draw nothing, such as a bell or a clipboard sequence.
    pub fn pass(&self, bytes: &[u8]) {
        write(bytes);
    }
}

impl Drop for Terminal {
    /// No viewer may draw once the terminal has left the alternate screen.
    fn drop(&mut self) {
        self.let_viewer_draw(None);
    }
}

impl Output {
    /// False if there is no patch or something covers its rows, so that a whole frame is needed.
    pub fn patch(&mut self, patch: Option<Patch>) -> Result<bool> {
        let is_uncovered =
            |row: &Buffer| row.area.positions().all(|at| self.shown.cell(at) == row.cell(at));
        let fits = |patch: &Patch| patch.rows.iter().all(|[old, _]| is_uncovered(old));
        let Some(patch) = patch.filter(|patch| !self.needs_frame && fits(patch)) else {
            self.needs_frame = true;
            return Ok(false);
        };
        if patch.rows.is_empty() && patch.cursor.is_none() {
            return Ok(true);
        }
        queue!(Batch, terminal::BeginSynchronizedUpdate)?;
        for [old, new] in &patch.rows {
            self.screen.backend_mut().draw(old.diff(new).into_iter())?;
        }
        if let Some(at) = patch.cursor {
            queue!(Batch, MoveTo(at.x, at.y))?;
        }
        queue!(Batch, terminal::EndSynchronizedUpdate)?;
        write(&BATCH.take());
        for [_, new] in &patch.rows {
            new.area.positions().for_each(|at| self.shown[at].clone_from(&new[at]));
        }
        self.is_patched = true;
        Ok(true)
    }
}

fn write(bytes: &[u8]) {
    // A terminal that has closed is reported as input.
    let mut out = io::stdout().lock();
    let _ = out.write_all(bytes).and_then(|()| out.flush());
}

/// The size of the terminal, if there is one to take over.
pub(super) fn usable_size() -> Result<PaneSize> {
    let is_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    ensure!(is_terminal, "this needs a terminal, and its input or output is not one");
    let (columns, rows) = terminal::size()?;
    Ok(PaneSize { columns, rows })
}

thread_local! {
    /// The frame that this thread is drawing. A frame is many tiny writes, too many to lock for each.
    static BATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Collects a frame in [`BATCH`], since the backend would flush it in several parts.
struct Batch;

impl Write for Batch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BATCH.with_borrow_mut(|batch| batch.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct RawMode;

impl RawMode {
    fn take() -> Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            // Before the message is printed, or it would vanish with the alternate screen.
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore_terminal();
                report(panic);
            }));
        });
        terminal::enable_raw_mode()?;
        IS_RAW.store(true, Ordering::SeqCst);
        let raw_mode = Self;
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
        Ok(raw_mode)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        restore_terminal();
    }
}

fn restore_terminal() {
    if IS_RAW.swap(false, Ordering::SeqCst) {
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
