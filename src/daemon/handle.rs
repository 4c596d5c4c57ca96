//! How the tasks that answer requests reach the daemon, whose thread they share.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::{Rc, Weak};

use anyhow::Result;
use tokio::sync::oneshot;

use super::Daemon;
use crate::error::{Error, ErrorKind};

/// The status of a Rust program whose main thread panics.
const EXIT_PANIC: i32 = 101;

/// Asked after every change, until it says that it is finished.
pub type Waiter = Box<dyn FnMut(&Daemon) -> bool>;

pub fn shut_down() -> Error {
    Error::new(ErrorKind::ShutDown, "spinney was shut down")
}

#[derive(Clone)]
pub struct Handle(Weak<RefCell<Daemon>>);

impl Handle {
    pub fn of(daemon: &Rc<RefCell<Daemon>>) -> Self {
        Self(Rc::downgrade(daemon))
    }

    /// Runs `work` as one step of the daemon, under the config as it is now.
    pub fn with<T>(&self, work: impl FnOnce(&mut Daemon) -> Result<T>) -> Result<T> {
        let daemon = self.0.upgrade().ok_or_else(shut_down)?;
        let step = AssertUnwindSafe(|| daemon.borrow_mut().perform(work));
        // Tokio would end only this task, and leave a step stored whose effects never ran. The
        // next daemon recovers from the store.
        let result = catch_unwind(step).unwrap_or_else(|_| std::process::exit(EXIT_PANIC));
        result.ok_or_else(shut_down)?
    }

    /// The first thing that `probe` finds. It sees every state that a session passes through.
    pub async fn until<T: 'static>(
        &self,
        mut probe: impl FnMut(&Daemon) -> Result<Option<T>> + 'static,
    ) -> Result<T> {
        let (sender, result) = oneshot::channel();
        let mut sender = Some(sender);
        let waiter = move |daemon: &Daemon| {
            if sender.as_ref().is_none_or(oneshot::Sender::is_closed) {
                return true;
            }
            let Some(found) = probe(daemon).transpose() else { return false };
            sender.take().map(|sender| sender.send(found));
            true
        };
        self.with(|daemon| {
            daemon.waiters.push(Box::new(waiter));
            Ok(())
        })?;
        result.await.map_err(|_| shut_down())?
    }
}
