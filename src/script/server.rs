//! Starts a worktree's `serve` command, and waits until it answers on the worktree's port.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use super::isolation::View;
use super::{Ending, Progress, Script};
use crate::config::Config;
use crate::process::{Cancel, vars};
use crate::worktree::Worktree;

const BETWEEN_TRIES: Duration = Duration::from_millis(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// A running `serve` command. Dropping it ends all of its processes.
pub struct Server {
    stop: Cancel,
    run: Option<JoinHandle<Result<Ending>>>,
}

#[derive(Debug)]
pub enum StartFailure {
    /// Something else answers there, so the command was not started.
    PortTaken(u16),
    Ended(Ending),
}

/// Waiting for a lock does not count toward `timeout`. `cancel` only concerns the start.
pub fn start(
    worktree: &Worktree,
    config: &Config,
    view: Option<&View>,
    log: &Path,
    timeout: Duration,
    cancel: &Cancel,
    mut on_progress: impl FnMut(Progress),
) -> Result<Result<Server, StartFailure>> {
    let command = config.worktree.serve.clone();
    let port = worktree.env.get(vars::PORT).and_then(|port| port.to_str()?.parse().ok());
    let port = port.context("the session has no port")?;
    let script = Script {
        command: command.context("there is no `serve` command under [worktree]")?,
        is_strict: false,
        args: Vec::new(),
        dir: worktree.path.clone(),
        env: worktree.env.clone(),
        locks: Vec::new(),
        timeout: None,
        log: log.to_owned(),
        view: view.cloned(),
    };
    if answers(port) {
        return Ok(Err(StartFailure::PortTaken(port)));
    }
    let (stop, (sender, reports)) = (Cancel::default(), mpsc::channel());
    let (project, config, stopped) = (worktree.project.clone(), config.clone(), stop.clone());
    let run = thread::spawn(move || {
        super::run(&project, &config, &script, &stopped, |progress| drop(sender.send(progress)))
    });
    let mut server = Server { stop, run: Some(run) };
    let (mut spent, mut is_running) = (Duration::ZERO, false);
    while !cancel.is_cancelled() {
        let since = Instant::now();
        match reports.recv_timeout(BETWEEN_TRIES) {
            Ok(progress) => {
                is_running = progress == Progress::Running;
                on_progress(progress);
            }
            Err(RecvTimeoutError::Disconnected) => {
                return Ok(Err(StartFailure::Ended(server.end()?)));
            }
            Err(RecvTimeoutError::Timeout) if !is_running => {}
            Err(RecvTimeoutError::Timeout) if answers(port) => return Ok(Ok(server)),
            Err(RecvTimeoutError::Timeout) => spent += since.elapsed(),
        }
        if spent > timeout {
            return Ok(Err(StartFailure::Ended(Ending::TimedOut)));
        }
    }
    Ok(Err(StartFailure::Ended(Ending::Cancelled)))
}

impl Server {
    /// Returns when its processes are gone, with how it ended if it had done so by itself.
    pub fn stop(mut self) -> Result<Option<Ending>> {
        Ok(Some(self.end()?).filter(|ending| *ending != Ending::Cancelled))
    }

    /// Returns when it has ended, by itself or on `cancel`.
    pub fn wait(mut self, cancel: &Cancel) -> Result<Ending> {
        let stop = self.stop.clone();
        cancel.on_cancel(move || stop.cancel());
        self.join()
    }

    fn end(&mut self) -> Result<Ending> {
        self.stop.cancel();
        self.join()
    }

    fn join(&mut self) -> Result<Ending> {
        let Some(run) = self.run.take() else { return Ok(Ending::Cancelled) };
        run.join().map_err(|_| anyhow!("the server could not be followed"))?
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// Whether something accepts connections on `port`. A server on `localhost` may listen on IPv4 or
/// IPv6.
pub fn answers(port: u16) -> bool {
    let addresses: [SocketAddr; 2] =
        [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    addresses.iter().any(|address| TcpStream::connect_timeout(address, CONNECT_TIMEOUT).is_ok())
}
