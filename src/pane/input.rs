//! Reads the user's terminal. crossterm's own reader spins for ever once the terminal has closed,
//! and cannot be stopped to let an editor have the keys.

use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;

use anyhow::Result;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use rustix::event::{
    FdSetElement, FdSetIter, Timespec, fd_set_insert, fd_set_num_elements, select,
};
use rustix::io::{Errno, retry_on_intr};
use signal_hook::SigId;
use signal_hook::consts::{SIGHUP, SIGTERM, SIGWINCH};
use signal_hook::low_level::{pipe, unregister};

const ESC: u8 = 0x1b;
/// How an answer about the terminal's colours starts.
const ANSWER_START: &[u8] = b"\x1b]1";
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
/// How long the rest of a sequence may take to follow its start, as over a slow link.
const SEQUENCE_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
/// The same after a lone ESC, which is usually the Esc key.
const ESCAPE_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

pub struct Reader {
    stop: UnixStream,
    signals: Vec<SigId>,
    thread: Option<JoinHandle<()>>,
}

impl Reader {
    pub fn start(
        mut on_input: impl FnMut(Option<Event>) + Send + 'static,
        on_answer: impl Fn(&str) + Send + 'static,
    ) -> Result<Self> {
        let (stop, stopped) = UnixStream::pair()?;
        let (resize, resized) = UnixStream::pair()?;
        let signals = vec![
            pipe::register(SIGWINCH, resize)?,
            pipe::register(SIGHUP, stop.try_clone()?)?,
            pipe::register(SIGTERM, stop.try_clone()?)?,
        ];
        let thread = std::thread::Builder::new().spawn(move || {
            let is_dropped =
                read(&stopped, &resized, &mut |event| on_input(Some(event)), on_answer);
            if !is_dropped.unwrap_or(false) {
                on_input(None);
            }
        })?;
        Ok(Self { stop, signals, thread: Some(thread) })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = self.stop.shutdown(std::net::Shutdown::Write);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
        self.signals.drain(..).for_each(|signal| _ = unregister(signal));
    }
}

/// Reads events until the terminal closes or a stop comes. True if the reader was dropped.
fn read(
    mut stopped: &UnixStream,
    mut resized: &UnixStream,
    emit: &mut impl FnMut(Event),
    on_answer: impl Fn(&str),
) -> io::Result<bool> {
    let stdin = io::stdin();
    let mut decoder = Decoder::default();
    let mut buffer = [0; 4096];
    loop {
        let watched = [stopped.as_fd(), resized.as_fd(), stdin.as_fd()];
        let [stop, resize, input] = retry_on_intr(|| readable(watched, decoder.timeout()))?;
        if !(stop || resize || input) {
            decoder.on_timeout().into_iter().for_each(&mut *emit);
        }
        if stop {
            return Ok(stopped.read(&mut buffer)? == 0);
        }
        if resize && resized.read(&mut buffer)? > 0 {
            let (columns, rows) = crossterm::terminal::size()?;
            emit(Event::Resize(columns, rows));
        }
        if input {
            match rustix::io::read(&stdin, &mut buffer) {
                Ok(count @ 1..) => {
                    let events =
                        buffer[..count].iter().filter_map(|byte| decoder.push(*byte, &on_answer));
                    events.for_each(&mut *emit);
                }
                Err(Errno::INTR | Errno::AGAIN) => {}
                _ => return Ok(false),
            }
        }
    }
}

/// Waits until one of `files` can be read. On macOS `poll` refuses `/dev/tty`, and `select` does not.
fn readable<const N: usize>(
    files: [BorrowedFd; N],
    timeout: Option<&Timespec>,
) -> rustix::io::Result<[bool; N]> {
    let numbers = files.map(|file| file.as_raw_fd());
    let bound = numbers.iter().max().map_or(0, |highest| highest + 1);
    let mut set = vec![FdSetElement::default(); fd_set_num_elements(N, bound)];
    numbers.iter().for_each(|number| fd_set_insert(&mut set, *number));
    // SAFETY: the set holds only `files`, which are borrowed and so stay open.
    unsafe { select(bound, Some(&mut set), None, None, timeout) }?;
    Ok(numbers.map(|number| FdSetIter::new(&set).any(|ready| ready == number)))
}

/// The bytes of an event that is not complete yet.
#[derive(Default)]
struct Decoder(Vec<u8>);

impl Decoder {
    fn push(&mut self, byte: u8, on_answer: impl Fn(&str)) -> Option<Event> {
        self.0.push(byte);
        match self.0[..] {
            [ESC] | [ESC, b']'] => return None,
            [ESC, b']', ref answer @ .., 0x07] | [ESC, b']', ref answer @ .., ESC, b'\\'] => {
                on_answer(&String::from_utf8_lossy(answer));
                self.0.clear();
                return None;
            }
            _ if self.0.starts_with(ANSWER_START) => return None,
            [ESC, ESC] => {
                self.0.pop();
                return Some(Event::Key(KeyCode::Esc.into()));
            }
            // In raw mode this is not Enter; agents take it for a new line.
            [b'\n'] => {
                self.0.clear();
                return Some(Event::Key(KeyEvent::new(KeyCode::Char('j'), KeyModifiers::CONTROL)));
            }
            _ if self.0.starts_with(PASTE_START) && !self.0.ends_with(PASTE_END) => return None,
            _ => {}
        }
        let event = terminput::Event::parse_from(&self.0).transpose()?;
        self.0.clear();
        terminput_crossterm::to_crossterm(event.ok()?).ok()
    }

    fn timeout(&self) -> Option<&'static Timespec> {
        match self.0[..] {
            [] => None,
            [ESC] => Some(&ESCAPE_TIMEOUT),
            _ if self.0.starts_with(PASTE_START) => None,
            _ => Some(&SEQUENCE_TIMEOUT),
        }
    }

    /// After a time-out, the key whose bytes only looked like the start of a sequence.
    fn on_timeout(&mut self) -> Option<Event> {
        let key = match std::mem::take(&mut self.0)[..] {
            [ESC] => KeyCode::Esc.into(),
            [ESC, c @ ..0x80] => KeyEvent::new(KeyCode::Char(c.into()), KeyModifiers::ALT),
            _ => return None,
        };
        Some(Event::Key(key))
    }
}
