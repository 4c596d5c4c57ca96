//! A program on a PTY whose output is searched, not emulated, so that the terminal costs nothing.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::BorrowedFd;
use std::process::Command;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use rustix::event::{PollFd, PollFlags, Timespec};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Client {
    child: Box<dyn Child + Send + Sync>,
    _pty: Box<dyn MasterPty + Send>,
    file: File,
    buffer: Vec<u8>,
}

impl Client {
    pub fn spawn(command: &Command, columns: u16, rows: u16) -> Self {
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let mut builder = CommandBuilder::from_argv(words.map(Into::into).collect());
        builder.env_clear();
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap()));
        builder.cwd(command.get_current_dir().unwrap());
        let size = PtySize { rows, cols: columns, ..PtySize::default() };
        let pair = portable_pty::native_pty_system().openpty(size).unwrap();
        // SAFETY: `pair.master` keeps the descriptor open.
        let file = unsafe { BorrowedFd::borrow_raw(pair.master.as_raw_fd().unwrap()) };
        let file = file.try_clone_to_owned().unwrap().into();
        let child = pair.slave.spawn_command(builder).unwrap();
        Self { child, _pty: pair.master, file, buffer: vec![0; 64 << 10] }
    }

    pub fn press(&mut self, keys: &[u8]) {
        self.file.write_all(keys).unwrap();
    }

    /// Reads until the program prints `glyph`.
    #[track_caller]
    pub fn wait_for(&mut self, glyph: char) {
        let (wanted, deadline) = (glyph.to_string(), Instant::now() + PATIENCE);
        let mut seen = Vec::new();
        while memchr::memmem::find(&seen, wanted.as_bytes()).is_none() {
            seen.drain(..seen.len().saturating_sub(wanted.len()));
            let Some(output) = self.read(deadline) else { panic!("{glyph} never showed") };
            seen.extend(output);
        }
    }

    /// Throws output away for this long.
    pub fn drain(&mut self, time: Duration) {
        let deadline = Instant::now() + time;
        while self.read(deadline).is_some() {}
    }

    /// The next output, unless the deadline comes first.
    pub fn read(&mut self, deadline: Instant) -> Option<&[u8]> {
        let left = Timespec::try_from(deadline.checked_duration_since(Instant::now())?).unwrap();
        let mut watched = [PollFd::new(&self.file, PollFlags::IN)];
        let ready = rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, Some(&left)));
        if ready.unwrap() == 0 {
            return None;
        }
        let count = self.file.read(&mut self.buffer).expect("the client has ended");
        Some(&self.buffer[..count])
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
