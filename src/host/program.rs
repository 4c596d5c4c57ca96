//! The program in the pane, and its PTY.

use std::fs::File;
use std::io::Read;
use std::os::fd::BorrowedFd;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use portable_pty::{MasterPty, PtySize};
use rustix::event::PollFd;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use rustix::termios::{self, LocalModes, OptionalActions};

use super::connection::{Outbox, must_wait};
use super::terminal;
use crate::exec::Launcher;
use crate::process::Env;
use crate::protocol::host::{Launch, PaneSize};

/// Input past this is refused while the program does not read.
const MOST_WAITING_INPUT: usize = 4 << 20;
/// These describe the terminal in which spinney was started, not the pane.
const OUTER_TERMINAL_VARS: [&str; 14] = [
    "COLUMNS",
    "ITERM_SESSION_ID",
    "KITTY_WINDOW_ID",
    "LC_TERMINAL",
    "LINES",
    "STY",
    "TERMCAP",
    "TERM_SESSION_ID",
    "TMUX",
    "TMUX_PANE",
    "VTE_VERSION",
    "WEZTERM_PANE",
    "WT_SESSION",
    "ZELLIJ",
];

pub struct Program {
    pid: Pid,
    pty: Box<dyn MasterPty + Send>,
    /// Our own handle: portable-pty's writer types a newline and EOF when it is dropped.
    master: File,
    /// Held open so that unread input outlasts the program.
    slave: File,
    is_hung_up: bool,
    input: Outbox,
    /// How much was typed after the last message, once there has been one.
    typed_since_message: Option<usize>,
}

impl Program {
    pub fn start(launch: &Launch, size: PaneSize) -> Result<Self> {
        let (name, dir) = (launch.program.display(), &launch.dir);
        ensure!(dir.is_dir(), "cannot run {name}: there is no folder {}", dir.display());
        let program = launch.env.find_program(&launch.program.to_string_lossy(), dir);
        let program = program.with_context(|| format!("cannot run {name}: no such program"))?;
        let mut command = Command::new(program);
        command.args(&launch.args).current_dir(dir);

        let pair = portable_pty::native_pty_system().openpty(pty_size(size))?;
        let descriptor = pair.master.as_raw_fd().context("the PTY has no descriptor")?;
        // SAFETY: `pair.master` keeps the descriptor open for the length of this statement.
        let master = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let path = pair.master.tty_name().context("the PTY has no name")?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(&path, flags | OFlags::NONBLOCK, Mode::empty())?;
        let mut settings = termios::tcgetattr(&slave)?;
        settings.input_modes |= termios::InputModes::IUTF8;
        termios::tcsetattr(&slave, OptionalActions::Now, &settings)?;

        terminal::run_in(rustix::fs::open(&path, flags, Mode::empty())?, &mut command)?;
        let running = Launcher::new(&mut command).env(&environment(launch)).start()?;
        Ok(Self {
            pid: Pid::from_child(&running.child),
            pty: pair.master,
            master: master.into(),
            slave: slave.into(),
            is_hung_up: false,
            input: Outbox::default(),
            typed_since_message: None,
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        (!self.is_hung_up).then(|| PollFd::new(&self.master, self.input.interest()))
    }

    /// What the program has printed; empty if nothing is waiting.
    pub fn read<'a>(&mut self, scratch: &'a mut [u8]) -> &'a [u8] {
        match self.master.read(scratch) {
            Ok(count @ 1..) => return &scratch[..count],
            Err(error) if must_wait(&error) => {}
            _ => self.is_hung_up = true,
        }
        &[]
    }

    /// Types all of `bytes`, or none if the program is too far behind.
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        let has_room = self.input.len() < MOST_WAITING_INPUT;
        if has_room {
            self.typed_since_message = self.typed_since_message.map(|count| count + bytes.len());
            self.input.push(bytes);
            self.flush();
        }
        has_room
    }

    pub fn write_message(&mut self, keys: &str) -> bool {
        let written = self.write(keys.as_bytes());
        if written {
            self.typed_since_message = Some(0);
        }
        written
    }

    pub fn flush(&mut self) {
        self.is_hung_up |= self.input.flush(&self.master).is_err();
    }

    pub fn resize(&self, size: PaneSize) {
        let _ = self.pty.resize(pty_size(size));
    }

    /// Undoes a suspension, since the pane has no shell in which to type `fg`.
    pub fn wake(&self) {
        let _ = rustix::process::kill_process_group(self.pid, Signal::CONT);
    }

    /// Its exit code, if it has ended. It is never reaped, so its pid cannot be reused.
    pub fn exit_code(&self) -> Option<i32> {
        use WaitIdOptions as Wait;
        let options = Wait::EXITED | Wait::STOPPED | Wait::NOHANG | Wait::NOWAIT;
        let status = rustix::process::waitid(WaitId::Pid(self.pid), options).ok()??;
        if status.stopped() {
            self.wake();
        }
        status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
    }

    /// Whether some of the last message is still in the terminal. Empties its input.
    pub fn left_message_unread(&mut self) -> bool {
        let Some(typed_since) = self.typed_since_message else { return false };
        let _ = terminal::come_to_front(&self.slave);
        // In canonical mode an unfinished line would not be counted.
        if let Ok(mut settings) = termios::tcgetattr(&self.slave) {
            settings.local_modes.remove(LocalModes::ICANON | LocalModes::ECHO);
            let _ = termios::tcsetattr(&self.slave, OptionalActions::Now, &settings);
        }
        let mut unread = Vec::new();
        let _ = self.slave.read_to_end(&mut unread);
        unread.len() + self.input.len() > typed_since
    }
}

fn environment(launch: &Launch) -> Env {
    let mut env = launch.env.clone();
    OUTER_TERMINAL_VARS.iter().for_each(|name| env.remove(name));
    env.set("TERM", "xterm-256color");
    env.set("COLORTERM", "truecolor");
    env.set("TERM_PROGRAM", "spinney");
    env.set("TERM_PROGRAM_VERSION", env!("CARGO_PKG_VERSION"));
    env.set("PWD", &launch.dir);
    launch.marker.mark(&mut env);
    env
}

fn pty_size(size: PaneSize) -> PtySize {
    PtySize { rows: size.rows, cols: size.columns, pixel_width: 0, pixel_height: 0 }
}
