//! Asks the daemon, and starts it if need be. Every call blocks.

use std::io::{BufReader, Read};
use std::marker::PhantomData;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use rustix::process::{Pid, Signal};
use serde::de::DeserializeOwned;

use super::daemon::{Answer, Ask, Shutdown, VERSION};
use super::wire::{self, VersionMismatch};
use crate::exec::Launcher;
use crate::process::server_lock::ServerLock;
use crate::process::{self, vars};
use crate::project::Project;
use crate::user_env;

/// Covers a daemon that is still exiting, or another that is starting.
const START_PATIENCE: Duration = Duration::from_secs(20);

pub fn ask<A: Ask>(project: &Project, request: A) -> Result<A::Reply> {
    open(project, request)?.next().context(
        "the daemon stopped before it answered. Agents go on; `spinney list` shows where things stand",
    )?
}

/// [`ask`] for work in the background, which must not start a daemon that was just shut down.
/// `None` if no daemon runs, or it stops before it answers.
pub fn ask_if_running<A: Ask>(project: &Project, request: A) -> Result<Option<A::Reply>> {
    open_if_running(project, request)?.and_then(|mut answers| answers.next()).transpose()
}

/// [`open`] that starts no daemon.
pub fn open_if_running<A: Ask>(project: &Project, request: A) -> Result<Option<Answers<A::Reply>>> {
    let socket = project.daemon_socket();
    ServerLock::in_dir(&project.state).restore_socket(&socket);
    // Sending fails only if the daemon has just gone.
    Ok(wire::connect(&socket, VERSION)?.and_then(|stream| send(stream, request).ok()))
}

/// For a request that is safe to repeat: asks the next daemon if one dies before it answers.
pub fn ask_until_answered<A: Ask + Clone>(project: &Project, request: A) -> Result<A::Reply> {
    loop {
        if let Some(answer) = open(project, request.clone())?.next() {
            return answer;
        }
    }
}

/// For requests that have several answers. They end when the daemon hangs up.
pub fn open<A: Ask>(project: &Project, request: A) -> Result<Answers<A::Reply>> {
    send(connect_or_start(project)?, request)
}

/// Pauses every session and returns when the daemon has gone.
pub fn shut_down(project: &Project) -> Result<()> {
    open(project, Shutdown)?.collect()
}

fn send<A: Ask>(mut stream: UnixStream, request: A) -> Result<Answers<A::Reply>> {
    wire::send(&mut stream, &request.into_request())?;
    Ok(Answers { stream: BufReader::new(stream), reply: PhantomData })
}

pub struct Answers<T> {
    stream: BufReader<UnixStream>,
    reply: PhantomData<T>,
}

impl<T> Answers<T> {
    /// The daemon has neither answered nor hung up.
    pub fn is_pending(&self) -> bool {
        let peeked = recv(self.stream.get_ref(), &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT);
        peeked == Err(Errno::WOULDBLOCK)
    }
}

impl<T: DeserializeOwned> Iterator for Answers<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        let answer = wire::receive::<Answer<T>>(&mut self.stream).transpose()?;
        Some(answer.and_then(|answer| Ok(answer?)))
    }
}

fn connect_or_start(project: &Project) -> Result<UnixStream> {
    let started = Instant::now();
    for attempt in 0u32.. {
        let connected = wire::connect(&project.daemon_socket(), VERSION);
        if let Some(stream) = connected.or_else(|error| end_older(error).map(|()| None))? {
            return Ok(stream);
        }
        if started.elapsed() > START_PATIENCE {
            break;
        }
        std::thread::sleep(Duration::from_millis(10) * attempt.min(20));
        start_daemon(project)?;
    }
    bail!("the daemon does not answer; its log is {}", project.daemon_log().display())
}

/// Ends the daemon if `error` says that it is from before an upgrade. It would stay as long as
/// it has work, and takes no request from us. Agents go on, and the next daemon takes over.
fn end_older(error: anyhow::Error) -> Result<()> {
    let Some(&VersionMismatch { ours, theirs, pid }) = error.downcast_ref() else {
        return Err(error);
    };
    ensure!(theirs < ours, "a newer spinney runs in this repository. Agents go on; use that one");
    let pid = pid.and_then(|pid| Pid::from_raw(pid as i32)).context(
        "an older spinney runs in this repository. `spinney list` in your own terminal replaces it",
    )?;
    match rustix::process::kill_process(pid, Signal::TERM) {
        Ok(()) | Err(Errno::SRCH) => Ok(()),
        Err(why) => Err(why).context("cannot end the daemon of an older spinney"),
    }
}

/// Returns once the daemon listens, or has found that another one runs.
fn start_daemon(project: &Project) -> Result<()> {
    let main = project.main.display();
    ensure!(project.main.exists(), "{main} is gone. If it has moved, run spinney in its new place");
    let mut env = user_env::of(project);
    env.set(vars::HOME, &project.home);
    let (mut complaints, stderr) = std::io::pipe()?;
    // An upgrade may have deleted the file of a client that is still open.
    let own = Some(process::own_path()).filter(|own| own.exists());
    let mut command = Command::new(own.map_or(project.binary(), Into::into));
    command.args(["daemon", "--detached"]).current_dir(&project.main);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr);
    Launcher::new(&mut command).env(&env).detach()?;
    drop(command);
    let mut complaint = String::new();
    complaints.read_to_string(&mut complaint)?;
    ensure!(complaint.is_empty(), "{}", complaint.trim().trim_start_matches("spinney: "));
    Ok(())
}
