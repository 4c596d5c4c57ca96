//! A developer who sends messages, lands and discards sessions, starts new ones, and looks around.

use std::fmt;

use serde_json::Value;

use crate::agent::{CARELESS, LOUD};
use crate::support::Sandbox;

/// After this many messages a session is landed or discarded, and another takes its seat.
const MESSAGES_PER_SESSION: usize = 3;
/// Stays to the end, and gets every third message: enough to pass all limits on what is kept.
const VETERAN: &str = "veteran";
/// Down the list, into a review and out, and up again.
const KEYS: [&[u8]; 12] = [b"j", b"j", b"j", b"d", b"", b"", b"\x1b", b"", b"k", b"k", b"k", b""];

pub struct User<'a> {
    sandbox: &'a Sandbox,
    /// Each one's session, and how many messages that has had.
    seats: Vec<(String, usize)>,
    steps: usize,
    messages: usize,
    landed: usize,
    discarded: usize,
}

impl<'a> User<'a> {
    pub fn begin(sandbox: &'a Sandbox, sessions: usize) -> Self {
        let seat = |n: usize| (format!("s{n}-first"), n % (MESSAGES_PER_SESSION + 1));
        let seats = (1..sessions).map(seat).collect();
        let user = Self { sandbox, seats, steps: 0, messages: 0, landed: 0, discarded: 0 };
        user.start(VETERAN);
        user.seats.iter().for_each(|(name, _)| user.start(name));
        user
    }

    fn start(&self, name: &str) {
        self.sandbox.spinney(&["new", "--name", name, "--prompt", "Edit your file"]);
    }

    /// How many have been started.
    pub fn sessions(&self) -> usize {
        1 + self.seats.len() + self.landed + self.discarded
    }

    pub fn key(&self) -> &'static [u8] {
        KEYS[self.steps % KEYS.len()]
    }

    pub fn step(&mut self) {
        self.steps += 1;
        if self.steps.is_multiple_of(3) {
            self.send(VETERAN, LOUD);
            return;
        }
        let seat = (self.steps - self.steps / 3) % self.seats.len();
        let (name, messages) = self.seats[seat].clone();
        if messages < MESSAGES_PER_SESSION {
            let manner = if self.steps.is_multiple_of(7) { CARELESS } else { "well" };
            self.seats[seat].1 += usize::from(self.send(&name, manner));
        } else if self.is_ready(&name) {
            self.finish(&name);
            self.seats[seat] = (format!("s{}-{}", seat + 1, self.steps), 0);
            self.start(&self.seats[seat].0);
        }
    }

    /// A session that needs the user has gone wrong, and would stay idle for the rest of the run.
    fn is_ready(&self, name: &str) -> bool {
        let shown = self.sandbox.spinney(&["show", name, "--json"]);
        let state = &serde_json::from_str::<Value>(&shown).unwrap()["state"];
        assert!(state != "needs-you" && state != "paused", "{shown}");
        state == "ready"
    }

    fn send(&mut self, name: &str, manner: &str) -> bool {
        let is_ready = self.is_ready(name);
        if is_ready {
            self.sandbox.spinney(&["send", name, &format!("Edit it again, {manner}")]);
            self.messages += 1;
        }
        is_ready
    }

    fn finish(&mut self, name: &str) {
        // Stands in for the two weeks after which a finished session expires.
        self.sandbox.spinney(&["clean", "--all", "--yes"]);
        if self.landed * 3 <= self.discarded {
            self.sandbox.spinney(&["approve", name]);
            self.landed += 1;
        } else {
            self.sandbox.spinney(&["discard", name]);
            self.discarded += 1;
        }
    }
}

impl fmt::Display for User<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { messages, landed, discarded, .. } = self;
        write!(out, "{messages} messages, {landed} landings and {discarded} discards.")
    }
}
