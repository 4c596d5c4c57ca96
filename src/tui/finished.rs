//! The finished sessions below the others in the list. They are read as the cursor nears them.

use anyhow::Result;

use super::actions::{Action, Need};
use super::commands::report;
use super::jobs::Task;
use super::keymap::key_for;
use super::layer::Context;
use super::model::{Model, Tone, matches};
use super::scope::Scope;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::finished::{FinishedPage, GetFinished};
use crate::session::view::{SessionView, State};

/// More are read while fewer than this follow the cursor.
const READ_AHEAD: usize = 60;

#[derive(Default)]
pub struct Finished {
    is_shown: bool,
    /// Those that have been read and pass the filter.
    read: FinishedPage,
    reading: Option<(Reading, Task<Result<FinishedPage>>)>,
    /// What has to be read before anything else.
    due: Option<Reading>,
    /// The user has just asked for them, so the cursor goes to the first.
    awaits_first: bool,
}

#[derive(Clone, Copy)]
enum Reading {
    FirstPage,
    NextPage,
    /// As many pages as have been read.
    Again,
}

impl Finished {
    pub fn is_shown(&self) -> bool {
        self.is_shown
    }

    pub fn sessions(&self) -> &[SessionView] {
        &self.read.sessions
    }

    /// Whether there may be more than [`Self::sessions`].
    pub fn is_partial(&self) -> bool {
        self.read.older.is_some() || self.reading.is_some()
    }

    pub fn toggle(&mut self) {
        let is_shown = !self.is_shown;
        let due = is_shown.then_some(Reading::FirstPage);
        *self = Self { is_shown, due, awaits_first: is_shown, ..Self::default() };
    }

    pub fn on_new_filter(&mut self, filter: &str) {
        self.read.sessions.retain(|session| matches(session, filter));
        self.due = self.is_shown.then_some(Reading::FirstPage);
    }

    /// Sessions may have finished or come back. `open` are those that are unfinished now.
    pub fn on_change(&mut self, open: &[SessionView]) {
        self.read.sessions.retain(|session| open.iter().all(|it| it.id != session.id));
        let is_at_start = matches!(self.reading, Some((Reading::FirstPage, _)));
        let due = if is_at_start { Reading::FirstPage } else { Reading::Again };
        self.due = self.due.or(self.is_shown.then_some(due));
    }
}

/// Takes in what has been read, and asks for what is missing.
pub fn refresh(Context { model, jobs, .. }: &mut Context) {
    if !model.finished.is_shown || !model.is_online() {
        return;
    }
    let reading = model.finished.reading.as_ref().filter(|_| model.finished.due.is_none());
    if let Some((reading, outcome)) = reading.and_then(|(it, task)| Some((*it, task.take()?))) {
        take_in(model, reading, outcome);
    }
    let is_near_end = model.row() + READ_AHEAD >= model.listed().len();
    let Finished { read, reading, due, .. } = &mut model.finished;
    let wants_more = reading.is_none() && read.older.is_some() && is_near_end;
    let Some(next) = due.take().or(wants_more.then_some(Reading::NextPage)) else { return };
    let (before, back_to) = match next {
        Reading::FirstPage => (None, u64::MAX),
        Reading::NextPage => (read.older, u64::MAX),
        Reading::Again => (None, read.older.unwrap_or(0)),
    };
    let filter = model.filter.clone();
    let task = jobs.spawn(move |jobs| read_pages(&jobs.project, before, back_to, &filter));
    *reading = Some((next, task));
}

/// The page that starts at `before`, and further ones until `back_to` is reached.
fn read_pages(
    project: &Project,
    before: Option<u64>,
    back_to: u64,
    filter: &str,
) -> Result<FinishedPage> {
    let mut all = FinishedPage { sessions: Vec::new(), older: before };
    loop {
        let request = GetFinished { before: all.older, filter: filter.into() };
        let page = client::ask_if_running(project, request)?;
        let FinishedPage { sessions, older } = page.unwrap_or_default();
        all.sessions.extend(sessions);
        all.older = older;
        if older.is_none_or(|older| older <= back_to) {
            return Ok(all);
        }
    }
}

fn take_in(model: &mut Model, reading: Reading, outcome: Result<FinishedPage>) {
    let row = model.row();
    let Finished { read, awaits_first, .. } = &mut model.finished;
    match outcome {
        Ok(mut page) => {
            let open = &model.overview.sessions;
            page.sessions.retain(|session| open.iter().all(|it| it.id != session.id));
            if !matches!(reading, Reading::NextPage) {
                read.sessions.clear();
            }
            read.sessions.extend(page.sessions);
            read.older = page.older;
            let first = read.sessions.first().map(|session| session.id);
            if (first.is_some() || read.older.is_none()) && std::mem::take(awaits_first) {
                match first {
                    Some(id) => model.select_when_listed(id),
                    None if model.filter.is_empty() => {
                        model.finished.toggle();
                        model.say(Tone::Plain, "No session has finished yet");
                    }
                    None => {}
                }
            }
        }
        Err(error) => {
            read.older = None;
            report(model, Err(error.context("cannot list the finished sessions")));
        }
    }
    model.finished.reading = None;
    model.keep_selection_near(row);
}

/// Why `action` cannot be done on the screen of `scope`, if the selected session has finished.
pub fn refusal(action: Action, scope: Scope, model: &Model) -> Option<String> {
    use Action::*;
    let is_about_selected =
        matches!(scope, Scope::Sessions | Scope::Grid | Scope::Review | Scope::Log);
    let session = model.selected().filter(|it| is_about_selected && it.state.is_finished())?;
    let changes_it = match action {
        Review | Log | History | Details | Timeline | OpenPull => false,
        Mark | Comment | Range | Comments | EditMessage | Viewed | OpenEditor => true,
        DropHunk | DropFile | UndoDrop | Turns | SinceLook => true,
        _ => action.needs(Need::Session),
    };
    changes_it.then(|| {
        let outcome = if session.state == State::Landed { "has landed" } else { "was discarded" };
        format!("{} {outcome}; {} in the list brings it back", session.name, key_for(Restore))
    })
}
