//! Shows that a server runs, even when its socket is gone or it cannot answer.
//!
//! The server holds a POSIX lock, whose holder the kernel names, so no stored pid can be stale.
//! SIGCONT makes it listen again if its socket is gone. That signal also resumes a stopped server,
//! and is harmless to any other process.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::fs::FlockOperation;
use rustix::process::{FlockType, Pid, Signal};

/// How long to wait for a server to listen again, or to finish exiting.
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct ServerLock(PathBuf);

impl ServerLock {
    /// The lock of the server that keeps its files in `dir`.
    pub fn in_dir(dir: &Path) -> Self {
        Self(dir.join("presence.lock"))
    }

    /// Takes the lock. It lasts until the file is closed, or until this process looks for the
    /// holder.
    pub fn claim(&self) -> Result<File> {
        let shown = self.0.display();
        let file = File::create(&self.0).with_context(|| format!("cannot write {shown}"))?;
        let lock = || rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive);
        wait_while(|| lock().is_err());
        lock().with_context(|| format!("another process holds {shown}"))?;
        Ok(file)
    }

    pub fn holder(&self) -> Option<Pid> {
        let file = File::open(&self.0).ok()?;
        rustix::process::fcntl_getlk(file, &FlockType::WriteLock.into()).ok()??.pid
    }

    /// Sends `signal` to the server. Returns false if none runs.
    pub fn signal(&self, signal: Signal) -> bool {
        self.holder().is_some_and(|pid| rustix::process::kill_process(pid, signal).is_ok())
    }

    /// Has the server, if there is one, put back its `socket` if that was removed.
    pub fn restore_socket(&self, socket: &Path) {
        wait_while(|| !socket.exists() && self.signal(Signal::CONT));
    }
}

fn wait_while(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while holds() && started.elapsed() < TIMEOUT {
        std::thread::sleep(Duration::from_millis(5));
    }
}
