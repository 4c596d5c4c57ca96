//! Waits for the events of a run until its time is up or it is cancelled.

use std::fmt;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use crate::process::Cancel;
use crate::text;

/// Why a program was stopped before it finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    TimedOut(Duration),
    Cancelled,
    TooMuchOutput(u64),
}

/// Describes the reason in words that follow the program's name in a sentence.
impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::TimedOut(limit) => write!(f, "did not finish in {}", text::duration(limit)),
            Self::Cancelled => f.write_str("was cancelled"),
            Self::TooMuchOutput(limit) => write!(f, "printed more than {}", text::limit(limit)),
        }
    }
}

pub struct Watch<Event> {
    sender: Sender<Result<Event, Stop>>,
    events: Receiver<Result<Event, Stop>>,
    timeout: Duration,
    spent: Duration,
}

impl<Event: Send + 'static> Watch<Event> {
    pub fn new(timeout: Option<Duration>, cancel: Option<&Cancel>) -> Self {
        let (sender, events) = mpsc::channel();
        if let Some(cancel) = cancel {
            let sender = sender.clone();
            cancel.on_cancel(move || drop(sender.send(Err(Stop::Cancelled))));
        }
        Self { sender, events, timeout: timeout.unwrap_or(Duration::MAX), spent: Duration::ZERO }
    }

    /// A function with which any thread can send an event.
    pub fn sender(&self) -> impl Fn(Event) + Send + use<Event> {
        let sender = self.sender.clone();
        move |event| drop(sender.send(Ok(event)))
    }

    /// Sends what `wait` returns, from a thread of its own. The thread is not joined, because what
    /// it waits for may never come.
    pub fn listen(&self, wait: impl FnOnce() -> Result<Event, Stop> + Send + 'static) {
        let sender = self.sender.clone();
        std::thread::spawn(move || drop(sender.send(wait())));
    }

    /// The next event. The time spent waiting for it counts toward the time-out.
    pub fn wait(&mut self) -> Result<Event, Stop> {
        let since = Instant::now();
        let event = self.events.recv_timeout(self.timeout.saturating_sub(self.spent));
        self.spent += since.elapsed();
        event.unwrap_or(Err(Stop::TimedOut(self.timeout)))
    }

    /// The next event, with the clock stopped.
    pub fn wait_untimed(&self) -> Result<Event, Stop> {
        self.events.recv().expect("the watch itself holds a sender")
    }
}
