//! The client's side of a pane: its screen, its keys, and the user's own terminal.

mod attach;
mod history;
mod input;
mod keys;
mod outgoing;
mod presence;
mod screen;
mod source;
mod terminal;
mod viewer;

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

pub use attach::attach;
pub use keys::{is_leave_key, true_code};
pub use presence::Presence;
pub use source::{PaneSource, SessionPane, report_color};
pub use terminal::Terminal;
pub use viewer::Viewer;

use crate::host::line;
use crate::protocol::pane::Frame;
use crate::protocol::wire;

/// The pane as plain text: live if a host answers, else as it was last saved.
pub fn text(source: &dyn PaneSource, with_history: bool) -> Result<String> {
    let ask = || -> Result<Option<Frame>> {
        let stream = source.connect(Some(source::HOST_TIMEOUT))?;
        stream.map_or(Ok(None), |mut stream| wire::receive(&mut stream))
    };
    let live = ask().or_else(|error| match error.downcast_ref().map(std::io::Error::kind) {
        Some(std::io::ErrorKind::WouldBlock) => Ok(None),
        _ => Err(error),
    })?;
    let screen = live.or_else(|| source.saved_screen()).unwrap_or_default();
    let earlier = if with_history { source.history()? } else { String::new() };
    Ok(line::plain(earlier.lines().chain(screen.rows.iter().map(|(_, row)| row.as_str()))))
}

/// A panic on another thread must not keep the terminal from being restored.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
