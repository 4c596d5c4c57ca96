//! A program on a PTY whose screen is emulated, to time what shows on it.

use std::process::Command;
use std::time::{Duration, Instant};

use super::client::Client;

pub const SIZE: (u16, u16) = (160, 45);

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

pub struct Terminal {
    pub client: Client,
    pub parser: vt100::Parser,
}

impl Terminal {
    pub fn open(command: &Command) -> Self {
        let (columns, rows) = SIZE;
        let client = Client::spawn(command, columns, rows);
        Self {
            client,
            parser: vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0),
        }
    }

    /// When the output arrived that made `holds` true.
    pub fn wait(&mut self, holds: impl Fn(&vt100::Screen) -> bool) -> Instant {
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            let Some(output) = self.client.read(deadline) else {
                panic!("gave up at this screen:\n{}", self.parser.screen().contents());
            };
            let arrived = Instant::now();
            self.parser.process(output);
            if holds(self.parser.screen()) {
                return arrived;
            }
        }
    }

    pub fn rest(&mut self, time: Duration) {
        let deadline = Instant::now() + time;
        while let Some(output) = self.client.read(deadline) {
            self.parser.process(output);
        }
    }

    pub fn time(&mut self, key: &str, holds: impl Fn(&vt100::Screen) -> bool) -> f64 {
        let pressed = Instant::now();
        self.client.press(key.as_bytes());
        milliseconds(self.wait(holds) - pressed)
    }

    /// Compares text, since syntax colours may arrive at any time.
    pub fn time_change(&mut self, key: &str) -> f64 {
        self.rest(Duration::from_millis(30));
        let before = self.parser.screen().contents();
        self.time(key, |screen| screen.contents() != before)
    }
}
