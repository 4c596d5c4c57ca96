//! How services send typed messages: to follow at once, after a delay, or from another thread.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::services;
use crate::process::{Cancel, Scope};
use crate::session::event::{Command, Event};

pub enum Message {
    Session(u64, Event),
    /// For each session that is not catching up.
    AllSessions(Event),
    /// A session that refuses it has moved on since.
    Command(u64, Command),
    /// The session could not be stored a while ago.
    SaveAgain(u64),
    LocksChanged,
    /// Has the daemon read its config and bring its services up to date, as after any message.
    Wake,
    Service(services::Message),
}

impl<M: Into<services::Message>> From<M> for Message {
    fn from(message: M) -> Self {
        Self::Service(message.into())
    }
}

/// A message, and the claim on the daemon's life of the work that sent it.
pub type Envelope = (Message, Option<Arc<()>>);

/// The daemon's queue of messages, for any thread.
#[derive(Clone)]
pub struct Mailbox(mpsc::UnboundedSender<Envelope>);

impl Mailbox {
    pub fn send(&self, message: impl Into<Message>) {
        // It fails only when the daemon is exiting.
        let _ = self.0.send((message.into(), None));
    }
}

pub struct Bus {
    pub mailbox: Mailbox,
    /// For each git command of background work.
    pub timeout: Duration,
    /// Ends background work at a shutdown, unless that work has a cancellation of its own.
    pub shutdown: Cancel,
    /// Each piece of background work holds a clone until its message has been handled.
    at_work: Arc<()>,
    follow_ups: Vec<Message>,
}

impl Bus {
    pub fn new(timeout: Duration) -> (Self, mpsc::UnboundedReceiver<Envelope>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (shutdown, at_work, follow_ups) = Default::default();
        (Self { mailbox: Mailbox(sender), timeout, shutdown, at_work, follow_ups }, receiver)
    }

    /// Has `message` handled straight after the present one, with all that follows from it, before
    /// the next one that is given here and before any in the mailbox.
    pub fn then(&mut self, message: impl Into<Message>) {
        self.follow_ups.push(message.into());
    }

    /// [`Self::then`] for an event.
    pub fn tell(&mut self, id: u64, event: Event) {
        self.then(Message::Session(id, event));
    }

    pub fn take_follow_ups(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.follow_ups)
    }

    pub fn after(&self, delay: Duration, message: impl Into<Message>) -> AbortHandle {
        let (mailbox, message) = (self.mailbox.clone(), message.into());
        let send = async move {
            tokio::time::sleep(delay).await;
            mailbox.send(message);
        };
        tokio::spawn(send).abort_handle()
    }

    /// Runs `work` on another thread, and sends the message that `report` makes of its result.
    /// An idle daemon stays until then.
    pub fn spawn<T: Send + 'static, M: Into<Message>>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
        report: impl FnOnce(Result<T>) -> M + Send + 'static,
    ) {
        let scope = Scope { cancel: Some(self.shutdown.clone()), timeout: Some(self.timeout) };
        let (mailbox, claim) = (self.mailbox.clone(), self.at_work.clone());
        let work = || {
            let _scope = scope.enter();
            work()
        };
        tokio::spawn(async move {
            let result = blocking(work).await;
            let _ = mailbox.0.send((report(result).into(), Some(claim)));
        });
    }

    pub fn is_idle(&self) -> bool {
        Arc::strong_count(&self.at_work) == 1
    }
}

/// Runs slow work off the daemon's thread. A panic in it becomes an error.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
