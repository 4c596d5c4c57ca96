//! The end of a log, kept up to date while it is being written.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::jobs::{Jobs, Task};
use crate::protocol::client;
use crate::protocol::output::{GetLog, LogName};
use crate::session::view::SessionView;

/// The least time between two requests for a log.
const REQUEST_INTERVAL: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Tail {
    pub text: String,
    reader: Option<Reader>,
}

struct Reader {
    /// Tells one run's log from the next run's. Only the daemon opens it.
    path: PathBuf,
    growing: bool,
    task: Task<String>,
    /// The thread ends when this is dropped.
    _wanted: Arc<()>,
}

impl Tail {
    /// Keeps `text` at the last `lines` lines of a session's log, or empty if there is no such log.
    pub fn follow(
        &mut self,
        session: Option<&SessionView>,
        log: &LogName,
        growing: bool,
        lines: usize,
        jobs: &Jobs,
    ) {
        let path = session.and_then(|session| log.path_in(session));
        if self.reader.as_ref().map(|reader| reader.path.as_path()) != path {
            *self = Self::default();
        }
        let Some((session, path)) = session.zip(path) else { return };
        let current = self.reader.take().filter(|reader| reader.growing == growing);
        let reader = current.unwrap_or_else(|| {
            let (session, log) = (session.id, log.clone());
            let request = GetLog { session, log, lines, is_excerpt: false, known: None };
            Reader::start(request, path.to_owned(), growing, jobs)
        });
        if let Some(text) = reader.task.take() {
            self.text = text;
        }
        self.reader = Some(reader);
    }
}

impl Reader {
    fn start(mut request: GetLog, path: PathBuf, growing: bool, jobs: &Jobs) -> Self {
        let wanted = Arc::new(());
        let still_wanted = Arc::downgrade(&wanted);
        let task = jobs.stream(move |jobs, deliver| {
            while still_wanted.strong_count() > 0 {
                // Without an answer, as while the daemon restarts, the same is asked again.
                if let Ok(Some(Some(tail))) = client::ask_if_running(&jobs.project, request.clone())
                {
                    request.known = Some(tail.version);
                    if !deliver(tail.text) || !growing {
                        break;
                    }
                }
                std::thread::sleep(REQUEST_INTERVAL);
            }
        });
        Self { path, growing, task, _wanted: wanted }
    }
}
