//! Runs a command under a lock that can be lost. `exec` will not do, since some process has to stop
//! the command and exit with 75.
//!
//! The process that the user started, the parent, stays to pass on signals and the exit status. Its
//! child holds the locks and runs the command, so killing the parent frees nothing early.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus, exit};
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use super::signal_probe::SignalProbe;
use super::{EXIT_NOT_LOCKED, Ticket, keeper};
use crate::exec::Launcher;
use crate::process::ids;
use crate::process::tree;

const PASSED_ON: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

#[derive(Serialize, Deserialize)]
enum Message {
    /// The parent answers with a byte once it catches signals.
    Ready,
    Started(u32),
    Ended(i32),
    Lost(String),
}

/// The child's side, which holds the locks.
pub struct Wrapper {
    to_parent: UnixStream,
    answers: mpsc::Receiver<()>,
}

impl Wrapper {
    /// Makes `ticket` last as long as the command. With `None`, the caller is to `exec` it.
    /// Call it before [`Ticket::wait`], while the process has one thread. Where a wrapper is needed
    /// it returns in a child, and the original process exits as the command does.
    pub fn keep(ticket: &Ticket, print: fn(&str)) -> Result<Option<Self>> {
        if !ticket.needs_server() {
            return ticket.keep_through_exec().map(|()| None);
        }
        let (to_parent, to_child) = UnixStream::pair()?;
        // SAFETY: no handler is installed. Were the signal ignored, no exit status would be kept.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        if let Some(child) =
            keeper::fork().context("cannot start the process that keeps the lock")?
        {
            drop(to_parent);
            run_as_parent(to_child, child, print);
        }
        drop(to_child);
        let (answered, answers) = mpsc::channel();
        let mut listening = to_parent.try_clone()?;
        thread::spawn(move || match listening.read_exact(&mut [0]) {
            Ok(()) => drop(answered.send(())),
            // The parent was killed while it waited, so the request leaves the queue.
            Err(_) => exit(EXIT_NOT_LOCKED.into()),
        });
        Ok(Some(Self { to_parent, answers }))
    }

    /// An error means that the command was not started.
    pub fn run(self, mut ticket: Ticket, command: &mut Command) -> io::Result<ExitCode> {
        self.send(&Message::Ready);
        self.answers.recv().map_err(io::Error::other)?;
        let (ended, endings) = mpsc::channel();
        let lost = ended.clone();
        // Until it has left the command's group, this process gets that group's signals too.
        let survived = PASSED_ON.map(Survived::from);
        let started = Launcher::new(command).supervise(move |status| drop(ended.send(Ok(status))));
        let pid = started.map_err(|error| error.downcast().unwrap_or_else(io::Error::other))?;
        self.send(&Message::Started(pid));
        // Leave the command's process group and its signals, and stop holding its pipes open.
        let _ = rustix::process::setpgid(None, None);
        drop(survived);
        if let Ok(null) = std::fs::File::open("/dev/null") {
            use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
            let _ = (dup2_stdin(&null), dup2_stdout(&null), dup2_stderr(&null));
        }
        ticket.on_loss(move |why| drop(lost.send(Err(why))));
        let ending = endings.recv().map_err(io::Error::other)?;
        match ending.and_then(|status| ticket.confirm().map(|()| status)) {
            Ok(status) => {
                self.send(&Message::Ended(status.into_raw()));
                ticket.wait_for_nested();
            }
            Err(why) => {
                tree::end_below(std::process::id());
                self.send(&Message::Lost(why.to_string()));
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Sends `message` to the parent. Errors are ignored, since the parent may have been killed.
    fn send(&self, message: &Message) {
        let _ = rmp_serde::encode::write(&mut &self.to_parent, message);
    }
}

/// A signal that does nothing while this lives. Unlike an ignored one, it has its default action
/// again in a program that is started.
struct Survived {
    signal: i32,
    earlier: libc::sighandler_t,
}

impl From<i32> for Survived {
    fn from(signal: i32) -> Self {
        extern "C" fn do_nothing(_: libc::c_int) {}
        // SAFETY: the handler touches nothing.
        let earlier =
            unsafe { libc::signal(signal, do_nothing as *const () as libc::sighandler_t) };
        if earlier == libc::SIG_IGN {
            // SAFETY: no handler is installed.
            unsafe { libc::signal(signal, earlier) };
        }
        Self { signal, earlier }
    }
}

impl Drop for Survived {
    fn drop(&mut self) {
        // SAFETY: it was this signal's action before.
        unsafe { libc::signal(self.signal, self.earlier) };
    }
}

fn run_as_parent(mut to_child: UnixStream, child: Pid, print: fn(&str)) -> ! {
    let (mut signals, mut command) = (None, None);
    let why = loop {
        match rmp_serde::from_read(&to_child) {
            Ok(Message::Ready) => {
                let signal_probe = SignalProbe::start().ok();
                signals = Signals::new(PASSED_ON).ok().map(|signals| (signals, signal_probe));
                let _ = to_child.write_all(&[0]);
            }
            Ok(Message::Started(pid)) => {
                command = Some(pid);
                if let (Some((signals, signal_probe)), Some(pid)) =
                    (signals.take(), Pid::from_raw(pid as i32))
                {
                    thread::spawn(move || pass_on(signals, signal_probe, pid));
                }
            }
            Ok(Message::Ended(status)) => exit_as(ExitStatus::from_raw(status)),
            Ok(Message::Lost(why)) => break why,
            Err(_) => match command {
                Some(pid) => {
                    tree::end_below(pid);
                    break "the process that kept the lock died. The command was stopped".into();
                }
                // The command was not run, and the child has said why.
                None => match rustix::process::waitpid(Some(child), WaitOptions::empty()) {
                    Ok(Some((_, status))) => exit_as(ExitStatus::from_raw(status.as_raw())),
                    _ => exit(EXIT_NOT_LOCKED.into()),
                },
            },
        }
    };
    print(&why);
    exit(EXIT_NOT_LOCKED.into())
}

fn pass_on(mut signals: Signals, mut signal_probe: Option<SignalProbe>, command: Pid) {
    for signal in signals.forever() {
        // The terminal's keys go to the whole group, so they reach the command directly.
        let has_arrived = matches!(signal, SIGINT | SIGQUIT)
            && signal_probe.as_mut().is_some_and(|signal_probe| signal_probe.has_seen(signal))
            && ids::group_of(command.as_raw_pid() as u32) == Some(ids::own_group());
        if let Some(signal) = Signal::from_named_raw(signal).filter(|_| !has_arrived) {
            let _ = rustix::process::kill_process(command, signal);
        }
    }
}

fn exit_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // SAFETY: the default action runs none of this program's code.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    exit(status.code().unwrap_or(128 + status.signal().unwrap_or_default()))
}
