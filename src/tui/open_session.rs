//! Trying a session before approving it: its server in the browser, its worktree in the editor.

use ratatui::text::Span;

use super::actions::Action;
use super::commands::report;
use super::keymap::key_for;
use super::layer::{Context, Flow};
use super::lines::plain;
use super::model::Tone;
use super::ui::Ui;
use crate::exec::browser;
use crate::process::editor;
use crate::protocol::client;
use crate::protocol::daemon::{Serve, StopServing, Target};
use crate::session::view::{ServerStatus, SessionView};
use crate::user_env;

pub fn serve(session: &SessionView, cx: &mut Context) -> Flow {
    let request = Serve { target: Target::Id(session.id), env: user_env::of(&cx.jobs.project) };
    cx.model.say(Tone::Plain, format!("Waiting for the server of {}", session.name));
    let open = |project: &_| {
        let url = client::ask(project, request)?.url;
        let trouble = browser::open(&url).err().map(|error| format!("\nNot opened: {error:#}"));
        let key = key_for(Action::StopServing);
        Ok(format!("Serving {url}; {key} stops it{}", trouble.unwrap_or_default()))
    };
    cx.jobs.run(open, report);
    Flow::Stay
}

pub fn stop(session: &SessionView, cx: &mut Context) -> Flow {
    cx.jobs.ask(StopServing(Target::Id(session.id)), |model, answer| {
        report(model, answer.map(|session| format!("Stopped the server of {}", session.name)))
    });
    Flow::Stay
}

pub fn edit(session: &SessionView, cx: &mut Context) -> Flow {
    match editor::on_folder(&session.worktree) {
        Ok(command) => cx.model.editor = Some(command),
        Err(error) => report(&mut cx.model, Err(error)),
    }
    Flow::Stay
}

/// The session's server, for a title.
pub fn badge(session: &SessionView, ui: &Ui) -> Option<Span<'static>> {
    let server = session.server.as_ref()?;
    Some(match server.status {
        ServerStatus::Up => plain(&server.url, ui.theme.label),
        ServerStatus::Starting => plain("server starting", ui.theme.busy),
        ServerStatus::Failed => plain("server failed", ui.theme.bad),
    })
}
