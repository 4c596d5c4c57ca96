//! A user's terminal: runs a command in a PTY and keeps the screen that it draws.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex};

use memchr::memmem;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use rustix::event::{PollFd, PollFlags};

use super::{PATIENCE, eventually};

type Shared = Arc<(Mutex<vt100::Parser<Requests>>, Condvar)>;

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    /// `None` once closed. Dropping the socket stops the thread that reads.
    open: Option<(Box<dyn MasterPty + Send>, File, UnixStream)>,
    shared: Shared,
}

/// What the program has asked of the terminal besides drawing.
#[derive(Default)]
struct Requests {
    /// Replies to its queries that are yet to be sent.
    replies: String,
    bells: usize,
    /// In Base64.
    copies: Vec<String>,
    clears: usize,
}

impl vt100::Callbacks for Requests {
    fn audible_bell(&mut self, _: &mut vt100::Screen) {
        self.bells += 1;
    }

    fn copy_to_clipboard(&mut self, _: &mut vt100::Screen, _: &[u8], data: &[u8]) {
        self.copies.push(String::from_utf8_lossy(data).into_owned());
    }

    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, params, action) {
            (None, _, 'c') => self.replies += "\x1b[?62;22c",
            (None, [[6]], 'n') => self.replies += &format!("\x1b[{};{}R", row + 1, column + 1),
            _ => {}
        }
    }
}

impl Terminal {
    /// The program gets only the variables that were set on `command`.
    pub fn spawn(command: &Command, columns: u16, rows: u16) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        for (name, value) in command.get_envs() {
            value.into_iter().for_each(|value| builder.env(name, value));
        }
        builder.cwd(command.get_current_dir().expect("the command needs a folder"));
        let size = PtySize { rows, cols: columns, ..PtySize::default() };
        let pair = portable_pty::native_pty_system().openpty(size).unwrap();
        let child = pair.slave.spawn_command(builder).unwrap();
        // SAFETY: `pair.master` keeps the descriptor open.
        let master = unsafe { BorrowedFd::borrow_raw(pair.master.as_raw_fd().unwrap()) };
        let file = File::from(master.try_clone_to_owned().unwrap());
        let [rows, columns] = [rows, columns].map(|count| NonZeroU16::new(count).unwrap());
        let parser = vt100::Parser::new_with_callbacks(rows, columns, 0, Requests::default());
        let shared = Arc::new((Mutex::new(parser), Condvar::new()));
        let (stop, stopped) = UnixStream::pair().unwrap();
        let (output, screen) = (file.try_clone().unwrap(), shared.clone());
        std::thread::spawn(move || follow(output, stopped, screen));
        Self { child, open: Some((pair.master, file, stop)), shared }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn type_text(&self, text: &str) {
        (&self.open.as_ref().unwrap().1).write_all(text.as_bytes()).unwrap();
    }

    /// Presses a key after a reader's pause, as the inbox takes none sooner.
    pub fn read_and_press(&self, key: &str) {
        std::thread::sleep(std::time::Duration::from_millis(250));
        self.type_text(key);
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        let size = PtySize { rows, cols: columns, ..PtySize::default() };
        let [rows, columns] = [rows, columns].map(|count| NonZeroU16::new(count).unwrap());
        self.shared.0.lock().unwrap().set_size(rows, columns);
        self.open.as_ref().unwrap().0.resize(size).unwrap();
    }

    pub fn screen(&self) -> String {
        self.inspect(text_of)
    }

    pub fn bells(&self) -> usize {
        self.shared.0.lock().unwrap().callbacks().bells
    }

    /// How often the whole screen was erased, as the UI does when it draws at a new size.
    pub fn clears(&self) -> usize {
        self.shared.0.lock().unwrap().callbacks().clears
    }

    pub fn copies(&self) -> Vec<String> {
        self.shared.0.lock().unwrap().callbacks().copies.clone()
    }

    /// For colours, the cursor and modes.
    pub fn inspect<T>(&self, look: impl FnOnce(&vt100::Screen) -> T) -> T {
        look(self.shared.0.lock().unwrap().screen())
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.wait_until(&format!("{text:?} shows"), |screen| screen.contains(text));
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&str) -> bool) {
        let (parser, changed) = &*self.shared;
        let is_missing = |parser: &mut vt100::Parser<Requests>| !holds(&text_of(parser.screen()));
        let waited = changed.wait_timeout_while(parser.lock().unwrap(), PATIENCE, is_missing);
        let timed_out = waited.unwrap().1.timed_out();
        assert!(!timed_out, "gave up waiting until {what}:\n{}", self.screen());
    }

    /// The exit code.
    #[track_caller]
    pub fn wait_exit(&mut self) -> u32 {
        eventually("the program exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().exit_code()
    }

    /// As when the user closes the window.
    pub fn close(&mut self) {
        self.open = None;
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let pid = rustix::process::Pid::from_raw(self.pid() as i32).unwrap();
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

fn text_of(screen: &vt100::Screen) -> String {
    screen.rows(0, screen.size().1.get()).collect::<Vec<_>>().join("\n")
}

/// How much of `output` comes before a synchronised update that has not ended.
fn whole_frames(output: &[u8]) -> usize {
    let [begun, ended] = [b"\x1b[?2026h", b"\x1b[?2026l"].map(|mark| memmem::rfind(output, mark));
    begun.filter(|_| begun > ended).unwrap_or(output.len())
}

fn follow(mut pty: File, stopped: UnixStream, shared: Shared) {
    let (mut buffer, mut unshown) = ([0; 16 << 10], Vec::new());
    loop {
        let mut watched = [PollFd::new(&stopped, PollFlags::IN), PollFd::new(&pty, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, None)).unwrap();
        if !watched[0].revents().is_empty() {
            return;
        }
        let Ok(count @ 1..) = pty.read(&mut buffer) else { return };
        unshown.extend(&buffer[..count]);
        let mut parser = shared.0.lock().unwrap();
        let frames = unshown.drain(..whole_frames(&unshown));
        parser.process(frames.as_slice());
        parser.callbacks_mut().clears += memmem::find_iter(frames.as_slice(), b"\x1b[2J").count();
        let _ = pty.write_all(std::mem::take(&mut parser.callbacks_mut().replies).as_bytes());
        shared.1.notify_all();
    }
}
