//! Several repositories in one UI. Session ids repeat between them, so only the one that has the
//! cursor is in the [`Context`]'s own fields, and whatever a layer does can reach no other.

use super::actions::Action;
use super::jobs::Jobs;
use super::keymap::key_for;
use super::layer::Context;
use super::model::{Connection, Model, Tone};
use super::scroll::Motion;
use crate::known::Known;
use crate::project::Project;
use crate::session::view::SessionView;
use crate::text;

/// A repository that does not have the cursor.
pub struct Repository {
    model: Model,
    jobs: Jobs,
}

/// Where the cursor can be: on a session, or in a repository that shows none.
#[derive(Clone, Copy, PartialEq)]
pub struct ListPosition {
    pub repo_index: usize,
    pub session: Option<u64>,
}

/// Every position in the list, with its session. `active` indexes the model with the cursor.
pub fn positions<'a>(
    models: &[&'a Model],
    active: usize,
) -> Vec<(ListPosition, Option<&'a SessionView>)> {
    let mut positions = Vec::new();
    for (repo_index, model) in models.iter().enumerate() {
        let sessions = if repo_index == active { model.listed() } else { model.matching() };
        if sessions.is_empty() && (repo_index == active || model.filter.is_empty()) {
            positions.push((ListPosition { repo_index, session: None }, None));
        }
        positions.extend(
            sessions
                .into_iter()
                .map(|it| (ListPosition { repo_index, session: Some(it.id) }, Some(it))),
        );
    }
    positions
}

impl Context {
    /// All open repositories, in the order of their indexes.
    pub fn repositories(&self) -> impl Iterator<Item = (&Model, &Jobs)> {
        let (before, after) = self.others.split_at(self.jobs.repo_index);
        let [before, after] = [before, after].map(|all| all.iter().map(|it| (&it.model, &it.jobs)));
        before.chain([(&self.model, &self.jobs)]).chain(after)
    }

    pub fn models(&self) -> Vec<&Model> {
        self.repositories().map(|(model, _)| model).collect()
    }

    pub fn model_at(&mut self, repo_index: usize) -> &mut Model {
        let other = self.others.iter_mut().find(|other| other.jobs.repo_index == repo_index);
        other.map_or(&mut self.model, |other| &mut other.model)
    }

    /// Opens the repositories that are new or have closed, and returns how many that were.
    pub fn open(&mut self, Known { projects, skipped }: Known) -> usize {
        let mut opened = 0;
        let others = self.others.iter_mut().map(|other| (&mut other.model, &other.jobs));
        for (model, jobs) in others.chain([(&mut self.model, &self.jobs)]) {
            if matches!(model.connection, Connection::Closed(_)) {
                model.connection = Connection::Connecting;
                jobs.watch_daemon();
                opened += 1;
            }
        }
        for project in projects {
            if self.repositories().all(|(_, jobs)| jobs.project.state != project.state) {
                self.add(project);
                opened += 1;
            }
        }
        if !skipped.is_empty() {
            self.model.say(Tone::Failed, skipped.join("\n"));
        }
        opened
    }

    fn add(&mut self, project: Project) {
        let Model { options, run_by_agent, .. } = &self.model;
        let mut model = Model::new(project.name(), options.clone(), *run_by_agent);
        model.set_filter(self.model.filter.clone());
        let namesakes = self.repositories().filter(|it| it.1.project.name() == project.name());
        let renamed: Vec<_> =
            namesakes.map(|(_, it)| (it.repo_index, long_name(&it.project))).collect();
        for (repo_index, name) in renamed {
            self.model_at(repo_index).repository = name;
            model.repository = long_name(&project);
        }
        let jobs = self.jobs.for_repository(project, self.others.len() + 1);
        jobs.watch_daemon();
        self.others.push(Repository { model, jobs });
    }

    /// [`Self::open`] at the user's request.
    pub fn open_and_report(&mut self, known: Known) {
        match self.open(known) {
            0 => self.model.say(Tone::Plain, "No other repository has unfinished sessions"),
            1 => self.model.say(Tone::Done, "Opened 1 repository"),
            count => self.model.say(Tone::Done, format!("Opened {count} repositories")),
        }
    }

    pub fn positions(&self) -> Vec<(ListPosition, Option<&SessionView>)> {
        positions(&self.models(), self.jobs.repo_index)
    }

    pub fn position(&self) -> ListPosition {
        let session = self.model.selected().map(|it| it.id);
        ListPosition { repo_index: self.jobs.repo_index, session }
    }

    fn row(&self, positions: &[(ListPosition, Option<&SessionView>)]) -> usize {
        let here = self.position();
        positions.iter().position(|(position, _)| *position == here).unwrap_or(0)
    }

    /// Moves the cursor. The repository may change, so the caller must hold no session's id.
    pub fn go_to(&mut self, position: Option<ListPosition>) {
        let Some(ListPosition { repo_index, session }) = position else { return };
        if let Some(other) =
            self.others.iter_mut().find(|other| other.jobs.repo_index == repo_index)
        {
            other.model.toast = self.model.toast.take();
            other.model.side_by_side = self.model.side_by_side;
            self.model.shell = None;
            std::mem::swap(&mut self.model, &mut other.model);
            std::mem::swap(&mut self.jobs, &mut other.jobs);
            self.others.sort_by_key(|other| other.jobs.repo_index);
            self.pane.disconnect();
        }
        session.into_iter().for_each(|id| self.model.select(id));
    }

    pub fn move_cursor(&mut self, motion: Motion, page: usize) {
        let positions = self.positions();
        let row = motion.apply(self.row(&positions), page, positions.len().saturating_sub(1));
        self.go_to(positions.get(row).map(|(position, _)| *position));
    }

    fn first_session(&self) -> Option<ListPosition> {
        self.positions().into_iter().map(|(position, _)| position).find(|it| it.session.is_some())
    }

    /// Whether another repository gives `action` a meaning, whatever this one has.
    pub fn is_possible_elsewhere(&self, action: Action) -> bool {
        match action {
            Action::NextForYou => self.next_for_you().is_some(),
            Action::Inbox => !super::inbox::items(&self.models()).is_empty(),
            Action::Filter => self.others.iter().any(|it| !it.model.overview.sessions.is_empty()),
            _ => false,
        }
    }

    /// Copies the filter to the other repositories, and shows their toasts here.
    pub fn sync_others(&mut self) {
        let mut has_new_filter = false;
        for Repository { model, .. } in &mut self.others {
            if model.filter != self.model.filter {
                model.set_filter(self.model.filter.clone());
                has_new_filter = true;
            }
            if let Some(toast) = model.toast.take() {
                self.model.say(toast.tone, format!("{}: {}", model.repository, toast.text));
            }
            // These must not open by surprise when the cursor returns to that repository.
            (model.undo_offer, model.editor) = (None, None);
        }
        if has_new_filter && !self.model.filter.is_empty() && self.model.selected().is_none() {
            self.go_to(self.first_session());
        }
    }
}

impl Model {
    /// The reason for refusing every action while this repository is closed.
    pub fn why_closed(&self) -> Option<String> {
        let key = key_for(Action::AllRepositories);
        matches!(self.connection, Connection::Closed(_))
            .then(|| format!("{} is closed; {key} opens it again", self.repository))
    }
}

/// A repository's name with its parent folder, to tell it from another of the same name.
fn long_name(project: &Project) -> String {
    let parent = project.main.parent().and_then(|parent| parent.file_name()).unwrap_or_default();
    text::one_line(&format!("{}/{}", parent.to_string_lossy(), project.name()))
}
