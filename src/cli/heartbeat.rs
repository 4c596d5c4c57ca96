//! Signs of life during a wait. Gemini CLI takes 30 silent seconds of a command for a question to
//! the user, and cancels the command after 300.

use std::fs::File;
use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::{process, text};

const INTERVAL: Duration = Duration::from_secs(10);

/// Beats until it is dropped.
pub struct Heartbeat {
    _stop: mpsc::Sender<()>,
}

impl Heartbeat {
    /// `None` where nobody minds the silence. It starts a thread.
    pub fn start(awaited: &str) -> Option<Self> {
        process::variable("GEMINI_CLI")?;
        let (_stop, stopped) = mpsc::channel();
        let (awaited, started) = (text::one_line(awaited), Instant::now());
        std::thread::spawn(move || {
            // Each command has a terminal of its own there, which `2>&1 | tail` does not hold back.
            let mut terminal = File::options().write(true).open("/dev/tty").ok();
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let line =
                    format!("still waiting for {awaited} ({}s)", started.elapsed().as_secs());
                match &mut terminal {
                    Some(terminal) => drop(writeln!(terminal, "spinney: {line}")),
                    None => super::output::say(&line),
                }
            }
        });
        Some(Self { _stop })
    }
}
