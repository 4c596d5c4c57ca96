//! Starts the servers of `serve` in a worktree, and waits until each answers on its port.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use super::isolation::View;
use super::{Ending, Progress, Script};
use crate::config::{Config, Server};
use crate::process::{Cancel, vars};
use crate::worktree::Worktree;

const BETWEEN_TRIES: Duration = Duration::from_millis(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// Running servers. When one ends, all do. Dropping this ends all of their processes.
pub struct Running {
    stop: Cancel,
    runs: Vec<(Server, JoinHandle<Result<Ending>>)>,
}

#[derive(Debug)]
pub enum StartFailure {
    /// Something else answers on this one's port, so none was started.
    PortTaken(Server),
    Ended(Server, Ending),
    Cancelled,
}

/// Where a server's output goes, among the logs in `dir`.
pub fn log_of(server: &Server, dir: &Path) -> PathBuf {
    dir.join(server.name.as_ref().map_or("serve.log".into(), |name| format!("serve-{name}.log")))
}

/// Waiting for a lock does not count toward `timeout`. `cancel` only concerns the start.
pub fn start(
    worktree: &Worktree,
    config: &Config,
    view: Option<&View>,
    logs: &Path,
    timeout: Duration,
    cancel: &Cancel,
    mut on_progress: impl FnMut(Progress, &Path),
) -> Result<Result<Running, StartFailure>> {
    let port = worktree.env.get(vars::PORT).and_then(|port| port.to_str()?.parse().ok());
    let serve = config.worktree.serve.as_ref().context("there is no `serve` under [worktree]")?;
    let servers = serve.servers(port.context("the session has no port")?);
    if let Some(taken) = servers.iter().find(|server| answers(server.port)) {
        return Ok(Err(StartFailure::PortTaken(taken.clone())));
    }
    let (mut running, (sender, reports)) =
        (Running { stop: Cancel::default(), runs: Vec::new() }, mpsc::channel());
    for (at, server) in servers.iter().enumerate() {
        let script = script(server, worktree, view, logs);
        let (project, config) = (worktree.project.clone(), config.clone());
        let (stop, sender) = (running.stop.clone(), sender.clone());
        let run = thread::spawn(move || {
            let report = |progress| drop(sender.send((at, progress)));
            let ending = super::run(&project, &config, &script, &stop, report);
            stop.cancel();
            ending
        });
        running.runs.push((server.clone(), run));
    }
    drop(sender);
    let (mut spent, mut has_begun) = (Duration::ZERO, vec![false; servers.len()]);
    let mut silent = servers.iter().peekable();
    while !cancel.is_cancelled() {
        let since = Instant::now();
        match reports.recv_timeout(BETWEEN_TRIES) {
            Ok((at, progress)) => {
                has_begun[at] = progress == Progress::Running;
                on_progress(progress, &log_of(&servers[at], logs));
            }
            Err(RecvTimeoutError::Disconnected) => {
                let ended = |(server, ending)| StartFailure::Ended(server, ending);
                return Ok(Err(running.stop()?.map_or(StartFailure::Cancelled, ended)));
            }
            Err(RecvTimeoutError::Timeout)
                if has_begun.contains(&false) || running.stop.is_cancelled() => {}
            Err(RecvTimeoutError::Timeout) => {
                while silent.next_if(|server| answers(server.port)).is_some() {}
                let Some(&late) = silent.peek() else { return Ok(Ok(running)) };
                spent += since.elapsed();
                if spent > timeout {
                    return Ok(Err(StartFailure::Ended(late.clone(), Ending::TimedOut)));
                }
            }
        }
    }
    Ok(Err(StartFailure::Cancelled))
}

fn script(server: &Server, worktree: &Worktree, view: Option<&View>, logs: &Path) -> Script {
    let mut env = worktree.env.clone();
    env.set(server.port_variable(), server.port.to_string());
    Script {
        command: server.command.clone(),
        is_strict: false,
        args: Vec::new(),
        dir: worktree.path.clone(),
        env,
        locks: Vec::new(),
        timeout: None,
        log: log_of(server, logs),
        view: view.cloned(),
    }
}

impl Running {
    /// Returns when all processes are gone, with the server that had ended by itself, if one had.
    pub fn stop(mut self) -> Result<Option<(Server, Ending)>> {
        self.stop.cancel();
        self.join()
    }

    /// Returns when a server has ended by itself, or with `None` on `cancel`.
    pub fn wait(mut self, cancel: &Cancel) -> Result<Option<(Server, Ending)>> {
        let stop = self.stop.clone();
        cancel.on_cancel(move || stop.cancel());
        self.join()
    }

    fn join(&mut self) -> Result<Option<(Server, Ending)>> {
        let joined: Vec<_> =
            self.runs.drain(..).map(|(server, run)| (server, run.join())).collect();
        for (server, ending) in joined {
            let ending = ending.map_err(|_| anyhow!("the server could not be followed"))??;
            if ending != Ending::Cancelled {
                return Ok(Some((server, ending)));
            }
        }
        Ok(None)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.cancel();
        let _ = self.join();
    }
}

/// Whether something accepts connections on `port`. A server on `localhost` may listen on IPv4 or
/// IPv6.
pub fn answers(port: u16) -> bool {
    let addresses: [SocketAddr; 2] =
        [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    addresses.iter().any(|address| TcpStream::connect_timeout(address, CONNECT_TIMEOUT).is_ok())
}
