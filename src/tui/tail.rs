//! The end of a log, kept up to date while it is being written.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::jobs::{Jobs, Task};
use crate::script;

const FOLLOW_EVERY: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Tail {
    pub text: String,
    reader: Option<Reader>,
}

struct Reader {
    path: PathBuf,
    growing: bool,
    task: Task<String>,
    /// The thread ends when this is dropped.
    _wanted: Arc<()>,
}

impl Tail {
    pub fn follow(&mut self, log: Option<&Path>, growing: bool, lines: usize, jobs: &Jobs) {
        if self.reader.as_ref().map(|reader| reader.path.as_path()) != log {
            *self = Self::default();
        }
        let Some(path) = log else { return };
        let reader = match self.reader.take().filter(|reader| reader.growing == growing) {
            Some(reader) => reader,
            None => Reader::start(path.to_owned(), growing, lines, jobs),
        };
        if let Some(text) = reader.task.take() {
            self.text = text;
        }
        self.reader = Some(reader);
    }
}

impl Reader {
    fn start(path: PathBuf, growing: bool, lines: usize, jobs: &Jobs) -> Self {
        let wanted = Arc::new(());
        let (log, still_wanted) = (path.clone(), Arc::downgrade(&wanted));
        let task = jobs.stream(move |_, deliver| {
            let mut seen = None;
            while still_wanted.strong_count() > 0 {
                let stamp =
                    Some(log.metadata().ok().map(|file| (file.len(), file.modified().ok())));
                if stamp != seen {
                    seen = stamp;
                    deliver(script::long_tail(&log, lines));
                }
                if !growing {
                    break;
                }
                std::thread::sleep(FOLLOW_EVERY);
            }
        });
        Self { path, growing, task, _wanted: wanted }
    }
}
