//! One pane on the whole screen.

use std::path::Path;
use std::sync::mpsc;

use anyhow::Result;
use crossterm::event::Event;

use super::{Terminal, Viewer, is_leave_key};
use crate::protocol::host::PaneSize;

enum News {
    Pane,
    /// `None` when the terminal has closed.
    User(Option<Event>),
}

/// Shows the pane until Ctrl+Q or the program's end, which does not cut history mode short.
/// The pane then has its former size again.
pub fn attach(socket: &Path, history_dir: &Path, in_history: bool) -> Result<()> {
    let (from_user, news) = mpsc::channel();
    let from_pane = from_user.clone();
    let mut terminal = Terminal::enter(move |event| drop(from_user.send(News::User(event))))?;
    let viewer = Viewer::connect(socket, history_dir, move || drop(from_pane.send(News::Pane)))?;
    terminal.share_colors(socket);
    viewer.borrow_size(terminal.size()?);
    if in_history {
        viewer.open_history();
    }
    while viewer.is_live() || viewer.is_in_history() {
        let (mut must_draw, mut is_resized) = (false, false);
        for item in news.recv().into_iter().chain(news.try_iter()) {
            match item {
                News::Pane => must_draw = true,
                News::User(None) => return Ok(()),
                News::User(Some(Event::Key(key))) if is_leave_key(&key) => return Ok(()),
                News::User(Some(Event::Resize(columns, rows))) => {
                    viewer.borrow_size(PaneSize { columns, rows });
                    (must_draw, is_resized) = (true, true);
                }
                News::User(Some(event)) => viewer.input(event),
            }
        }
        if must_draw {
            terminal.pass(&viewer.take_terminal_output());
            if !is_resized && terminal.patch(&viewer)? {
                continue;
            }
            if let Some((_, style)) = viewer.cursor() {
                terminal.set_cursor_style(style);
            }
            terminal.draw(|frame| {
                frame.render_widget(&viewer, frame.area());
                if let Some((position, _)) = viewer.cursor() {
                    frame.set_cursor_position(position);
                }
            })?;
        }
    }
    // A copy may have been the last thing that the user did.
    terminal.pass(&viewer.take_terminal_output());
    Ok(())
}
