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
pub struct Marks {
    pub tokens: Vec<(Range<usize>, Token)>,
    pub words: Vec<Range<usize>>,
}

/// A file, a hunk of it and a run of its lines.
type Chunk = (usize, usize, usize);

#[derive(Clone, Default)]
struct Painted(Arc<Mutex<HashMap<Chunk, Vec<Marks>>>>);

impl Painted {
    fn with<T>(&self, work: impl FnOnce(&mut HashMap<Chunk, Vec<Marks>>) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub struct Painter {
    painted: Painted,
    missing: Vec<Chunk>,
    orders: mpsc::Sender<Vec<Chunk>>,
}

impl Painter {
    pub fn start(loaded: Arc<Loaded>, jobs: &Jobs) -> Self {
        let (painted, (orders, inbox)) = (Painted::default(), mpsc::channel::<Vec<Chunk>>());
        let store = painted.clone();
        jobs.spawn(move |jobs| {
            while let Ok(order) = inbox.recv() {
                // What has scrolled past meanwhile is skipped.
                for chunk in inbox.try_iter().last().unwrap_or(order) {
                    if !store.with(|store| store.contains_key(&chunk)) {
                        let marks = paint(&loaded, chunk);
                        store.with(|store| store.insert(chunk, marks));
                        jobs.post(Message::Wake);
                    }
                }
            }
        });
        Self { painted, missing: Vec::new(), orders }
    }

    /// None at first; the screen is drawn again once [`Self::order_missing`] has brought them.
    pub fn marks(&mut self, file: usize, hunk: usize, line: usize) -> Marks {
        let chunk = (file, hunk, line / LINES_PER_CHUNK);
        let marks = self.painted.with(|all| Some(all.get(&chunk)?[line % LINES_PER_CHUNK].clone()));
        if marks.is_none() && !self.missing.contains(&chunk) {
            self.missing.push(chunk);
        }
        marks.unwrap_or_default()
    }

    /// Takes over the marks of each file that `renumber` has a place for.
    pub fn inherit(&self, other: &Self, renumber: impl Fn(usize) -> Option<usize>) {
        let marks = other.painted.with(std::mem::take).into_iter();
        let kept =
            marks.filter_map(|((file, hunk, run), it)| Some(((renumber(file)?, hunk, run), it)));
        self.painted.with(|all| all.extend(kept));
    }

    pub fn order_missing(&mut self) {
        if !self.missing.is_empty() {
            _ = self.orders.send(std::mem::take(&mut self.missing));
        }
    }
}

fn paint(loaded: &Loaded, (file, hunk, chunk): Chunk) -> Vec<Marks> {
    let file = &loaded.review.files[file];
    let lines = &hunks(file)[hunk].lines;
    let wanted = chunk * LINES_PER_CHUNK..lines.len().min((chunk + 1) * LINES_PER_CHUNK);
    let tokens = syntax::tokens(file, lines, wanted.clone());
    let both = tokens.into_iter().zip(words::changed(lines, wanted));
    both.map(|(tokens, words)| Marks { tokens, words }).collect()
}
