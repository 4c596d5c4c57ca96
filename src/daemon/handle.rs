//! How tasks and threads reach the core, which does one thing at a time.

use anyhow::{Result, anyhow};
use tokio::sync::{mpsc, oneshot};

use super::core::Core;

pub type Work = Box<dyn FnOnce(&mut Core) + Send>;
/// Asked after every change, until it says that it is finished.
pub type Waiter = Box<dyn FnMut(&Core) -> bool + Send>;

pub const SHUT_DOWN: &str = "spinney was shut down";

#[derive(Clone)]
pub struct Handle(mpsc::UnboundedSender<Work>);

impl Handle {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Work>) {
        let (sender, mailbox) = mpsc::unbounded_channel();
        (Self(sender), mailbox)
    }

    pub fn post(&self, work: impl FnOnce(&mut Core) + Send + 'static) {
        // Nobody is left to care if the daemon is exiting.
        let _ = self.0.send(Box::new(work));
    }

    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Core) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, result) = oneshot::channel();
        self.post(move |core| drop(sender.send(work(core))));
        result.await.map_err(|_| anyhow!(SHUT_DOWN))?
    }

    /// The first thing that `probe` finds. It sees every state that a session passes through.
    pub async fn until<T: Send + 'static>(
        &self,
        mut probe: impl FnMut(&Core) -> Result<Option<T>> + Send + 'static,
    ) -> Result<T> {
        let (sender, result) = oneshot::channel();
        let mut sender = Some(sender);
        let waiter = move |core: &Core| {
            if sender.as_ref().is_none_or(oneshot::Sender::is_closed) {
                return true;
            }
            let Some(found) = probe(core).transpose() else { return false };
            sender.take().map(|sender| sender.send(found));
            true
        };
        self.post(|core| core.waiters.push(Box::new(waiter)));
        result.await.map_err(|_| anyhow!(SHUT_DOWN))?
    }
}

/// Runs slow work off the core's thread. A panic in it becomes an error.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
