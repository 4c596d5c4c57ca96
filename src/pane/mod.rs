//! The client's side of a pane: its picture, its keys, and the user's own terminal.

mod attach;
mod history;
mod input;
mod keys;
mod outgoing;
mod picture;
mod terminal;
mod viewer;

use std::path::Path;

use anyhow::Result;

pub use attach::attach;
pub use keys::{is_leave_key, true_code};
pub use terminal::Terminal;
pub use viewer::Viewer;

use crate::host::{self, line};
use crate::protocol::pane::Frame;
use crate::protocol::wire;

/// The pane as plain text: live if a host answers, else as it was last saved.
pub fn text(socket: &Path, history_dir: &Path, with_history: bool) -> Result<String> {
    let ask = || -> Result<Option<Frame>> {
        let stream = host::connect_viewer(socket, history_dir, Some(host::PATIENCE))?;
        stream.map_or(Ok(None), |mut stream| wire::receive(&mut stream))
    };
    let live = ask().or_else(|error| match error.downcast_ref().map(std::io::Error::kind) {
        Some(std::io::ErrorKind::WouldBlock) => Ok(None),
        _ => Err(error),
    })?;
    let screen = live.or_else(|| host::history::read_screen(history_dir)).unwrap_or_default();
    let earlier =
        if with_history { host::history::read_lines(history_dir)? } else { String::new() };
    Ok(line::plain(earlier.lines().chain(screen.rows.iter().map(|(_, row)| row.as_str()))))
}
