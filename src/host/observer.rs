//! Watches the screen for the phrases of the agent's profile, and for a pause in its output.

use std::time::{Duration, Instant};

use super::emulator::Emulator;
use super::events::Events;
use crate::session::host_event::HostEvent;

/// A screen that keeps changing is read this often.
const INTERVAL: Duration = Duration::from_millis(100);

pub struct Observer {
    phrases: Vec<String>,
    needs_phrases: bool,
    quiet_after: Option<Duration>,
    showing: Vec<String>,
    /// The text and the count of lines that scrolled away, since a screen can scroll and look alike.
    content: (String, u64),
    has_output: bool,
    scanned_at: Instant,
    /// When the screen last changed, or `None` once the pause since then has been reported.
    changed: Option<Instant>,
}

impl Observer {
    pub fn new(phrases: Vec<String>, quiet_after: Option<Duration>) -> Self {
        let now = Instant::now();
        Self {
            phrases,
            needs_phrases: true,
            quiet_after,
            showing: Vec::new(),
            content: Default::default(),
            has_output: false,
            scanned_at: now,
            changed: Some(now),
        }
    }

    /// A program that reports its status is read only after an error, which it may not explain.
    pub fn note_status(&mut self, body: &str) {
        self.needs_phrases = body.split(':').any(|pair| pair == "state=error");
        self.showing.clear();
    }

    pub fn note_output(&mut self) {
        self.has_output =
            self.quiet_after.is_some() || (self.needs_phrases && !self.phrases.is_empty());
    }

    /// When [`Self::scan`] is next due.
    pub fn deadline(&self) -> Option<Instant> {
        if self.has_output { Some(self.scanned_at + INTERVAL) } else { self.quiet_at() }
    }

    fn quiet_at(&self) -> Option<Instant> {
        self.changed?.checked_add(self.quiet_after?)
    }

    pub fn scan(&mut self, emulator: &mut Emulator, events: &mut Events) {
        let now = Instant::now();
        if std::mem::take(&mut self.has_output) {
            self.scanned_at = now;
            let content = (emulator.text(), emulator.history().added);
            if content != self.content && self.changed.replace(now).is_none() {
                events.push(HostEvent::Quiet(false));
            }
            self.content = content;
            let showing = self.phrases_in([&self.content.0, &emulator.title]);
            if showing != self.showing {
                self.showing = showing.clone();
                events.push(HostEvent::Showing(showing));
            }
        }
        if self.quiet_at().is_some_and(|time| time <= now) {
            self.changed = None;
            events.push(HostEvent::Quiet(true));
        }
    }

    /// The phrases in `texts`, once for each match. Spacing is ignored, as programs wrap lines.
    fn phrases_in(&self, texts: [&str; 2]) -> Vec<String> {
        // Most screens lack a word of every phrase, which is quick to see.
        let shows = |word: &str| texts.iter().any(|text| text.contains(word));
        if !self.phrases.iter().any(|phrase| phrase.split_whitespace().all(shows)) {
            return Vec::new();
        }
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let texts = texts.map(words);
        let count =
            |phrase: &str| texts.iter().map(|text| text.matches(&words(phrase)).count()).sum();
        self.phrases.iter().flat_map(|phrase| vec![phrase.clone(); count(phrase)]).collect()
    }
}
