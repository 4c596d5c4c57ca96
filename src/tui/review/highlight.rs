//! Finds syntax and changed words for the lines on screen, on a thread of its own.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use super::outline::hunks;
use super::syntax::{self, Token};
use super::{Loaded, words};
use crate::tui::jobs::{Jobs, Message};

const LINES_PER_CHUNK: usize = 64;

#[derive(Clone, Default)]
pub struct Highlights {
    pub tokens: Vec<(Range<usize>, Token)>,
    pub words: Vec<Range<usize>>,
}

/// A file, a hunk of it and a run of its lines.
type Chunk = (usize, usize, usize);

#[derive(Clone, Default)]
struct Cache(Arc<Mutex<HashMap<Chunk, Vec<Highlights>>>>);

impl Cache {
    fn with<T>(&self, work: impl FnOnce(&mut HashMap<Chunk, Vec<Highlights>>) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub struct Highlighter {
    cache: Cache,
    missing: Vec<Chunk>,
    requests: mpsc::Sender<Vec<Chunk>>,
}

impl Highlighter {
    pub fn start(loaded: Arc<Loaded>, jobs: &Jobs) -> Self {
        let (cache, (requests, inbox)) = (Cache::default(), mpsc::channel::<Vec<Chunk>>());
        let store = cache.clone();
        jobs.spawn(move |jobs| {
            while let Ok(request) = inbox.recv() {
                // Only the newest request is served, since the user has scrolled past the others.
                for chunk in inbox.try_iter().last().unwrap_or(request) {
                    if !store.with(|store| store.contains_key(&chunk)) {
                        let highlights = highlight(&loaded, chunk);
                        store.with(|store| store.insert(chunk, highlights));
                        jobs.post(Message::Wake);
                    }
                }
            }
        });
        Self { cache, missing: Vec::new(), requests }
    }

    /// A line's highlights. They are empty until [`Self::request_missing`] has had them computed.
    pub fn highlights(&mut self, file: usize, hunk: usize, line: usize) -> Highlights {
        let chunk = (file, hunk, line / LINES_PER_CHUNK);
        let highlights =
            self.cache.with(|all| Some(all.get(&chunk)?[line % LINES_PER_CHUNK].clone()));
        if highlights.is_none() && !self.missing.contains(&chunk) {
            self.missing.push(chunk);
        }
        highlights.unwrap_or_default()
    }

    /// Takes over the highlights of each file that `renumber` gives a new index.
    pub fn inherit(&self, other: &Self, renumber: impl Fn(usize) -> Option<usize>) {
        let highlights = other.cache.with(std::mem::take).into_iter();
        let kept = highlights
            .filter_map(|((file, hunk, run), it)| Some(((renumber(file)?, hunk, run), it)));
        self.cache.with(|all| all.extend(kept));
    }

    pub fn request_missing(&mut self) {
        if !self.missing.is_empty() {
            _ = self.requests.send(std::mem::take(&mut self.missing));
        }
    }
}

fn highlight(loaded: &Loaded, (file, hunk, chunk): Chunk) -> Vec<Highlights> {
    let file = &loaded.review.files[file];
    let lines = &hunks(file)[hunk].lines;
    let wanted = chunk * LINES_PER_CHUNK..lines.len().min((chunk + 1) * LINES_PER_CHUNK);
    let tokens = syntax::tokens(file, lines, wanted.clone());
    let both = tokens.into_iter().zip(words::changed(lines, wanted));
    both.map(|(tokens, words)| Highlights { tokens, words }).collect()
}
