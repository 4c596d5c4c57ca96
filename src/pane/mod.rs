//! The client's side of a pane: its picture, its keys, and the user's own terminal.

mod attach;
mod input;
mod keys;
mod picture;
mod terminal;
mod viewer;

use std::path::Path;

use anyhow::Result;

pub use attach::attach;
pub use keys::is_leave_key;
pub use terminal::Terminal;
pub use viewer::Viewer;

use crate::host::{self, history, line};
use crate::protocol::host::Role;
use crate::protocol::pane::Frame;
use crate::protocol::wire;

/// The pane as plain text: live if a host listens, else as it was last saved.
pub fn text(socket: &Path, history_dir: &Path, with_history: bool) -> Result<String> {
    let live: Option<Frame> = match host::connect_as(Role::Viewer, socket)? {
        Some(mut stream) => wire::receive(&mut stream)?,
        None => None,
    };
    let screen = live.or_else(|| history::read_screen(history_dir)).unwrap_or_default();
    let earlier = if with_history { history::read_lines(history_dir)? } else { String::new() };
    Ok(line::plain(earlier.lines().chain(screen.rows.iter().map(|(_, row)| row.as_str()))))
}
