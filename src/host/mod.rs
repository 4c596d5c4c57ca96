//! One process per session that owns the PTY and the screen, so that agents outlive everything else.

pub mod colors;
mod connection;
mod draft;
mod emulator;
mod events;
pub mod history;
pub mod line;
mod observer;
mod orphans;
mod osc;
mod program;
mod scrolling;
mod server;
mod terminal;
mod viewer;

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use crate::exec::Launcher;
use crate::process::server_lock::ServerLock;
use crate::protocol::host::{Launch, Role, VERSION, Welcome};
use crate::protocol::wire;
use crate::{fail_point, files, process};
pub(crate) use orphans::GRACE;
use orphans::Run;
use server::Server;

const STARTING: &str = "starting.lock";

/// A new host's answer to its launch.
type Started = Result<(), String>;

/// Starts a host, and returns once its program runs and its socket listens.
pub fn start(launch: &Launch) -> Result<()> {
    start_with(process::own_command("host"), launch)
}

/// [`start`] for a caller that is not the spinney binary: `command` is `spinney host`.
pub fn start_with(mut command: Command, launch: &Launch) -> Result<()> {
    let (host_input, mut to_host) = io::pipe()?;
    let (mut from_host, host_output) = io::pipe()?;
    // With no variable at all, it would be taken for one of its program's processes.
    command.env_clear().env("PWD", "/").current_dir("/");
    // The host holds this lock, as its stderr, until it listens.
    files::create_private_dir(&launch.history)?;
    let starting = File::create(launch.history.join(STARTING))?;
    starting.lock()?;
    Launcher::new(command.stdin(host_input).stdout(host_output).stderr(starting)).detach()?;
    // Closes our copies of the host's ends, so that its death shows.
    drop(command);
    wire::send(&mut to_host, launch).context("the pane's host ended as it started")?;
    wire::receive::<Started>(&mut from_host)?
        .context("the pane's host ended as it started")?
        .map_err(|reason| anyhow!(reason))
}

/// The `host` role: reads a launch from stdin, answers on stdout, and serves to the end.
pub fn serve() -> Result<()> {
    let launch = wire::receive(&mut io::stdin())?.context("only spinney itself starts a host")?;
    let step = fail_point::step("launch", "agent");
    let server = Server::start(launch);
    drop(step);
    rustix::stdio::dup2_stderr(File::create("/dev/null")?)?;
    let started: Started = server.as_ref().map(drop).map_err(|error| format!("{error:#}"));
    // If the daemon has died meanwhile, the next one adopts this host.
    let _ = wire::send(&mut io::stdout(), &started);
    let _ = io::Write::flush(&mut io::stdout());
    server?.run()
}

/// Waits for a host that is still starting, as one may be whose daemon has just died.
pub fn await_start(history: &Path) {
    let _ = File::open(history.join(STARTING)).and_then(|starting| starting.lock());
}

/// Connects as the daemon, in place of any earlier one. `None` if there is no host.
pub fn connect(socket: &Path) -> Result<Option<(UnixStream, Welcome)>> {
    let Some(mut stream) = connect_as(Role::Daemon, socket, None)? else { return Ok(None) };
    Ok(wire::receive(&mut stream)?.map(|welcome| (stream, welcome)))
}

/// [`connect`], even if the host with this `history` is frozen or has lost its socket. If it has
/// died, what is left of its program is ended.
pub fn reach(socket: &Path, history: &Path) -> Result<Option<(UnixStream, Welcome)>> {
    // Read first, so that it is never the marker of a host that starts meanwhile.
    let run = Run::in_dir(history);
    let marker = run.marker();
    let host = ServerLock::in_dir(history);
    host.signal(rustix::process::Signal::CONT);
    host.restore_socket(socket);
    let is_cut_off = !socket.exists() && host.holder().is_some();
    ensure!(!is_cut_off, "its host cannot make the socket {} again", socket.display());
    let connection = connect(socket)?;
    if let (None, Some(marker)) = (&connection, marker) {
        run.end(&marker, None);
    }
    Ok(connection)
}

/// Has the host with this `history`, if there is one, listen again if its socket was deleted.
pub fn restore_socket(socket: &Path, history: &Path) {
    ServerLock::in_dir(history).restore_socket(socket);
}

/// Connects as a viewer. `None` if there is no host. Reads from it fail after `timeout`.
pub fn connect_viewer(socket: &Path, timeout: Option<Duration>) -> Result<Option<UnixStream>> {
    connect_as(Role::Viewer, socket, timeout)
}

fn connect_as(role: Role, socket: &Path, timeout: Option<Duration>) -> Result<Option<UnixStream>> {
    let stream = wire::connect_within(socket, VERSION, timeout)?;
    // Sending fails only if the host has just gone.
    Ok(stream.and_then(|mut stream| wire::send(&mut stream, &role).ok().map(|()| stream)))
}
