//! A session's changes at one moment, fetched in the background.

use std::sync::Arc;

use anyhow::Result;
use ratatui::text::Line;

use super::diff::{self, Row};
use crate::protocol::client;
use crate::protocol::daemon::{GetReview, Review, Target};
use crate::session::view::{SessionView, State};
use crate::tui::actions::{Action, key_for};
use crate::tui::jobs::{Jobs, Task};
use crate::tui::lines::wrap;
use crate::tui::look::Look;
use crate::tui::model::{Model, outdate_gates};

pub struct Source {
    pub id: u64,
    stage: Stage,
}

enum Stage {
    Loading(Task<Result<Loaded>>),
    Failed(String),
    Loaded(Arc<Loaded>),
}

pub struct Loaded {
    pub review: Review,
    pub rows: Vec<Row>,
}

impl Source {
    pub fn load(id: u64, jobs: &Jobs) -> Self {
        let task = jobs.spawn(move |jobs| {
            let review = client::ask(&jobs.project, GetReview(Target::Id(id)))?;
            Ok(Loaded { rows: diff::rows(&review.files), review })
        });
        Self { id, stage: Stage::Loading(task) }
    }

    pub fn refresh(&mut self) {
        let Stage::Loading(task) = &self.stage else { return };
        match task.take() {
            Some(Ok(loaded)) => self.stage = Stage::Loaded(Arc::new(loaded)),
            Some(Err(error)) => self.stage = Stage::Failed(format!("{error:#}")),
            None => {}
        }
    }

    pub fn loaded(&self) -> Option<&Arc<Loaded>> {
        if let Stage::Loaded(loaded) = &self.stage { Some(loaded) } else { None }
    }

    /// The very same changes, for another layer.
    pub fn share(&self) -> Option<Self> {
        Some(Self { id: self.id, stage: Stage::Loaded(self.loaded()?.clone()) })
    }

    /// What to show until there are changes to show.
    pub fn placeholder(&self, look: &Look, width: usize) -> Vec<Line<'static>> {
        match &self.stage {
            Stage::Failed(message) => wrap(message, width, look.theme.bad),
            _ => vec![look.muted("Reading the changes…").into()],
        }
    }

    pub fn refuse_reload(&self, model: &Model) -> Option<String> {
        match &self.stage {
            Stage::Loading(_) => Some("Still reading the changes".into()),
            Stage::Loaded(loaded) if !loaded.is_outdated(model) => {
                Some("Nothing has changed".into())
            }
            _ => None,
        }
    }

    pub fn outdated() -> String {
        format!("The files have changed since this was shown; {} reloads", key_for(Action::Reload))
    }
}

impl Loaded {
    /// The overview may lag behind the review, so only a third tree counts as a change.
    pub fn is_outdated(&self, model: &Model) -> bool {
        let tree = model.session(self.review.session.id).and_then(|live| live.tree.as_ref());
        tree.is_some_and(|tree| {
            *tree != self.review.tree && Some(tree) != self.review.session.tree.as_ref()
        })
    }

    /// The session as it is now, without results that belong to other changes than these.
    pub fn session(&self, model: &Model) -> SessionView {
        let mut session =
            model.session(self.review.session.id).unwrap_or(&self.review.session).clone();
        if session.tree.as_ref() != Some(&self.review.tree) {
            outdate_gates(&mut session);
            if session.state == State::Ready {
                session.state = State::Checking;
            }
        }
        session
    }
}
