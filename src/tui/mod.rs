//! The terminal UI. One thread takes messages and draws; whatever can block runs elsewhere.

mod actions;
mod app;
mod chrome;
mod commands;
mod dialogs;
mod digest;
mod field;
mod finished;
mod first_run;
mod gates;
mod home;
mod inbox;
mod jobs;
pub mod key_names;
mod keymap;
mod layer;
mod lines;
mod live;
mod logs;
mod marks;
mod model;
mod mouse;
mod notify;
mod numbers;
mod open_session;
mod preferences;
mod pulls;
mod rebinding;
mod refusals;
mod repositories;
mod review;
mod review_state;
mod scope;
mod scroll;
mod tail;
mod theme;
mod ui;

use std::collections::HashSet;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossterm::event::{Event, MouseEventKind};
use ratatui::layout::Rect;

use crate::exec::Launcher;
use crate::known::Known;
use crate::pane::{self, Terminal};
use crate::process;
use crate::text;
use app::App;
use jobs::{Exit, Jobs, Message, RepositoryMessage};
pub use keymap::key_reference;
use model::{Model, Tone};

/// A flood of messages still gets a frame this often.
const LONGEST_BATCH: Duration = Duration::from_millis(16);
/// While the user types, only the pane is redrawn. A whole frame follows a pause this long.
const FRAME_AFTER_ECHO: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct Options {
    /// A line of guidance that is always shown, as in the demo.
    pub banner: Option<String>,
    /// What quitting does, for the help, in place of "agents go on".
    pub quit_hint: Option<String>,
}

/// Returns when the user quits, the terminal closes or the last daemon is shut down.
pub fn run(repositories: Known, options: Options) -> Result<()> {
    let project = repositories.projects.first().context("there is no repository to open")?.clone();
    let model = Model::new(project.name(), options, process::is_run_by_agent());
    let (sender, messages) = mpsc::channel();
    let jobs = Jobs::new(project, 0, sender);
    let mut terminal = take_terminal(&jobs)?;
    jobs.watch_daemon();
    let size = terminal.size()?;
    let mut app = App::new(model, jobs, Rect::new(0, 0, size.columns, size.rows));
    app.cx.open(repositories);
    let exit = loop {
        if let Some(exit) = event_loop(&mut app, &mut terminal, &messages)? {
            break exit;
        }
        drop(terminal);
        run_editor(&mut app.cx.model);
        terminal = take_terminal(&app.cx.jobs)?;
        let size = terminal.size()?;
        app.handle(app.cx.jobs.repo_index, Message::Input(Event::Resize(size.columns, size.rows)));
    };
    drop(terminal);
    match exit {
        Exit::Quit => {}
        Exit::ShutDown(message) => eprintln!("spinney: {}", text::printable(&message)),
        Exit::Failed(error) => return Err(error),
    }
    Ok(())
}

fn take_terminal(jobs: &Jobs) -> Result<Terminal> {
    let input = jobs.clone();
    Terminal::enter(move |event| match event {
        Some(Event::Mouse(mouse)) if mouse.kind == MouseEventKind::Moved => {}
        Some(event) => _ = input.post(Message::Input(event)),
        None => _ = input.post(Message::Exit(Exit::Quit)),
    })
}

fn run_editor(model: &mut Model) {
    let Some(mut editor) = model.editor.take() else { return };
    let failure = match Launcher::new(&mut editor).wait() {
        Ok(status) if status.success() => return,
        Ok(status) => format!("The editor ended with {status}"),
        Err(error) => format!("{error:#}; set VISUAL or EDITOR to your editor"),
    };
    model.say(Tone::Failed, failure);
}

/// Returns `None` when an editor needs the terminal.
fn event_loop(
    app: &mut App,
    terminal: &mut Terminal,
    messages: &Receiver<RepositoryMessage>,
) -> Result<Option<Exit>> {
    let mut next_frame: Option<Instant> = None;
    // Nothing has happened but typing into a pane, and its echo.
    let mut is_echo = false;
    let mut after_echo: Option<Instant> = None;
    let mut has_colors = HashSet::new();
    loop {
        for (model, jobs) in app.cx.repositories() {
            if model.is_online() && has_colors.insert(jobs.repo_index) {
                let project = jobs.project.clone();
                terminal.query_colors(move |reply| pane::report_color(&project, reply));
            }
        }
        terminal.pass(&app.take_terminal_output());
        let now = Instant::now();
        if is_echo
            && next_frame.into_iter().chain(after_echo).all(|due| now < due)
            && let Some(viewer) = app.typed_pane()
            && terminal.patch(viewer)?
        {
            after_echo.get_or_insert(now + FRAME_AFTER_ECHO);
        } else {
            after_echo = None;
            if let Some(viewer) = app.cx.pane.viewer() {
                viewer.cursor().into_iter().for_each(|(_, style)| terminal.set_cursor_style(style));
            }
            terminal
                .draw(|frame| next_frame = app.draw(frame).map(|wait| Instant::now() + wait))?;
            terminal.let_viewer_draw(app.typed_pane());
        }
        let first = match next_frame.into_iter().chain(after_echo).min() {
            Some(due) => messages.recv_timeout(due.saturating_duration_since(Instant::now())).ok(),
            None => messages.recv().ok(),
        };
        let started = Instant::now();
        is_echo = first.is_some() && app.typed_pane().is_some();
        for (repo_index, message) in first.into_iter().chain(messages.try_iter()) {
            let is_key = matches!(message, Message::Input(Event::Key(_)));
            is_echo &= is_key || matches!(message, Message::Wake);
            after_echo.take_if(|_| is_key);
            if let Some(exit) = app.handle(repo_index, message) {
                return Ok(Some(exit));
            }
            if app.cx.model.editor.is_some() {
                return Ok(None);
            }
            is_echo &= app.typed_pane().is_some();
            if started.elapsed() > LONGEST_BATCH {
                break;
            }
        }
    }
}
