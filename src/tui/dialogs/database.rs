//! Sends a request for sessions, and asks about the database in `.env` if that holds it up.

use anyhow::Result;

use super::text_dialog::TextDialog;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::New;
use crate::protocol::repository::{GetUndecidedDatabases, ShareDatabases, UndecidedDatabases};
use crate::session::view::SessionView;
use crate::text;
use crate::tui::commands::{report, report_or_keep};
use crate::tui::jobs::Jobs;
use crate::tui::layer::Context;
use crate::tui::model::{DraftKey, Model};
use crate::tui::scope::Scope;

/// A request that waits for the user's decision.
pub struct DatabaseQuestion {
    undecided: UndecidedDatabases,
    request: New,
}

enum Outcome {
    Started(Vec<SessionView>),
    Held(Box<DatabaseQuestion>),
}

/// Starts sessions, after allowing the `shared` databases that the user has just agreed to.
pub fn start_sessions(jobs: &Jobs, request: New, shared: Option<UndecidedDatabases>) {
    let prompt = request.prompt.as_ref().map(|it| super::dropped::draft(it, &request.attachments));
    let send = move |project: &Project| -> Result<Outcome> {
        let env = request.env.clone();
        if let Some(UndecidedDatabases { addresses, .. }) = shared {
            client::ask(project, ShareDatabases { addresses, env: env.clone() })?;
        }
        client::ask(project, request.clone()).map(Outcome::Started).or_else(|error| {
            match client::ask_if_running(project, GetUndecidedDatabases { env }) {
                Ok(Some(Some(undecided))) if !request.is_question => {
                    Ok(Outcome::Held(Box::new(DatabaseQuestion { undecided, request })))
                }
                _ => Err(error),
            }
        })
    };
    jobs.run(send, |model, outcome| {
        let outcome = match outcome {
            Ok(Outcome::Held(question)) => {
                model.drafts.extend(prompt.map(|text| (DraftKey::Prompt, text)));
                model.database_question = Some(*question);
                return;
            }
            Ok(Outcome::Started(sessions)) => Ok(announce(model, &sessions)),
            Err(error) => Err(error),
        };
        match prompt {
            Some(text) => report_or_keep(model, outcome, DraftKey::Prompt, text),
            None => report(model, outcome),
        }
    });
}

fn announce(model: &mut Model, sessions: &[SessionView]) -> String {
    sessions.iter().take(1).for_each(|first| model.select_when_listed(first.id));
    match sessions {
        [only] => format!("Started {}", only.name),
        all => format!("Started {}", text::count(all.len(), "session")),
    }
}

impl DatabaseQuestion {
    pub fn text_dialog(self) -> TextDialog {
        let Self { undecided, request } = self;
        let title = "Let agents and gates use this database?".into();
        let text_dialog = TextDialog::of_text(title, 90, &undecided.explanation);
        text_dialog.not_for_agents().confirming(
            &[Scope::Database, Scope::Dialog],
            |cx: &mut Context| {
                if request.prompt.is_some() {
                    cx.model.drafts.remove(&DraftKey::Prompt);
                }
                start_sessions(&cx.jobs, request, Some(undecided));
            },
        )
    }
}
