//! The terminal UI. One thread takes messages and draws; whatever can block runs elsewhere.

mod actions;
mod app;
mod chrome;
mod commands;
mod dialogs;
mod field;
mod gates;
mod home;
mod jobs;
mod layer;
mod lines;
mod live;
mod logs;
mod look;
mod model;
mod notify;
mod review;
mod tail;
mod theme;

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::event::{Event, MouseEventKind};
use ratatui::layout::Rect;

use crate::pane::Terminal;
use crate::process::vars;
use crate::project::Project;
use crate::text;
pub use actions::key_reference;
use app::App;
use jobs::{Exit, Jobs, Message};
use model::Model;

/// A flood of messages still gets a frame this often.
const LONGEST_BATCH: Duration = Duration::from_millis(16);

#[derive(Default)]
pub struct Options {
    /// One standing line of guidance.
    pub banner: Option<String>,
    /// What quitting does, for the help, in place of "agents go on".
    pub quit_hint: Option<String>,
}

/// Returns when the user quits, the terminal closes or the daemon is shut down.
pub fn run(project: Project, options: Options) -> Result<()> {
    let model = Model::new(project.name(), options, std::env::var_os(vars::AGENT).is_some());
    let (sender, messages) = mpsc::channel();
    let jobs = Jobs::new(project, sender);
    let input = jobs.clone();
    let mut terminal = Terminal::enter(move |event| match event {
        Some(Event::Mouse(mouse)) if mouse.kind == MouseEventKind::Moved => {}
        Some(event) => _ = input.post(Message::Input(event)),
        None => _ = input.post(Message::Exit(Exit::Quit)),
    })?;
    terminal.share_colors(&jobs.project.daemon_socket());
    jobs.watch_daemon();
    let size = terminal.size()?;
    let mut app = App::new(model, jobs, Rect::new(0, 0, size.columns, size.rows));
    let exit = event_loop(&mut app, &mut terminal, &messages)?;
    drop(terminal);
    match exit {
        Exit::Quit => {}
        Exit::ShutDown(message) => eprintln!("spinney: {}", text::printable(&message)),
        Exit::Failed(error) => return Err(error),
    }
    Ok(())
}

fn event_loop(
    app: &mut App,
    terminal: &mut Terminal,
    messages: &Receiver<Message>,
) -> Result<Exit> {
    loop {
        terminal.pass(&app.take_terminal_output());
        if let Some(viewer) = app.cx.pane.viewer() {
            viewer.cursor().into_iter().for_each(|(_, style)| terminal.set_cursor_style(style));
        }
        let mut next_tick = None;
        terminal.draw(|frame| next_tick = app.draw(frame))?;
        let first = match next_tick {
            Some(wait) => messages.recv_timeout(wait).ok(),
            None => messages.recv().ok(),
        };
        let started = Instant::now();
        for message in first.into_iter().chain(messages.try_iter()) {
            if let Some(exit) = app.handle(message) {
                return Ok(exit);
            }
            if started.elapsed() > LONGEST_BATCH {
                break;
            }
        }
    }
}
