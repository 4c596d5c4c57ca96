//! One pane on the whole screen.

use std::sync::{Arc, mpsc};

use anyhow::Result;
use crossterm::event::Event;

use super::terminal::usable_size;
use super::{PaneSource, Terminal, Viewer, is_leave_key};
use crate::protocol::host::PaneSize;

enum LoopEvent {
    Pane,
    Resized,
    Left,
}

/// Shows the pane until Ctrl+Q or the program's end, which does not cut history mode short.
/// The pane then has its former size again.
pub fn attach(source: Arc<dyn PaneSource>, in_history: bool) -> Result<()> {
    let (from_user, events) = mpsc::channel();
    let from_pane = from_user.clone();
    let viewer = Viewer::connect(source.clone(), move || drop(from_pane.send(LoopEvent::Pane)))?;
    let viewer = Arc::new(viewer);
    viewer.borrow_size(usable_size()?);
    if in_history {
        viewer.open_history();
    }
    let mut terminal = Terminal::enter(pass_input(viewer.clone(), from_user))?;
    terminal.query_colors(move |reply| source.report_color(reply));
    // It may have been resized before anybody listened.
    viewer.borrow_size(terminal.size()?);
    while viewer.is_live() || viewer.is_in_history() {
        let (mut must_draw, mut is_resized) = (false, false);
        for item in events.recv().into_iter().chain(events.try_iter()) {
            match item {
                LoopEvent::Pane => must_draw = true,
                LoopEvent::Resized => (must_draw, is_resized) = (true, true),
                LoopEvent::Left => return Ok(()),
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
                frame.render_widget(&*viewer, frame.area());
                if let Some((position, _)) = viewer.cursor() {
                    frame.set_cursor_position(position);
                }
            })?;
            terminal.let_viewer_draw(Some(&viewer));
        }
    }
    // A copy may have been the last thing that the user did.
    terminal.pass(&viewer.take_terminal_output());
    Ok(())
}

/// Runs on the thread that reads the terminal, so that a key waits for no other.
fn pass_input(viewer: Arc<Viewer>, events: mpsc::Sender<LoopEvent>) -> impl FnMut(Option<Event>) {
    let mut has_left = false;
    move |event| match event.filter(|it| !matches!(it, Event::Key(key) if is_leave_key(key))) {
        _ if has_left => {}
        Some(Event::Resize(columns, rows)) => {
            viewer.borrow_size(PaneSize { columns, rows });
            _ = events.send(LoopEvent::Resized);
        }
        Some(event) => viewer.input(event),
        None => {
            has_left = true;
            _ = events.send(LoopEvent::Left);
        }
    }
}
