//! Several repositories in one UI. Session ids repeat between them, so only the one that has the
//! cursor is in the [`Context`]'s own fields, and whatever a layer does can reach no other.

use super::actions::Action;
use super::jobs::Jobs;
use super::keymap::key_for;
use super::layer::Context;
use super::model::{Link, Model, Tone};
use super::refusals::is_for_you;
use super::scroll::Motion;
use crate::known::Known;
use crate::project::Project;
use crate::session::view::SessionView;
use crate::text;

/// One that does not have the cursor.
pub struct Repository {
    model: Model,
    jobs: Jobs,
}

/// Where the cursor can be: on a session, or in a repository that shows none.
#[derive(Clone, Copy, PartialEq)]
pub struct Stop {
    pub place: usize,
    pub session: Option<u64>,
}

/// Each stop of the list, with its session. `active` is the place of the model that has the cursor.
pub fn stops<'a>(models: &[&'a Model], active: usize) -> Vec<(Stop, Option<&'a SessionView>)> {
    let mut stops = Vec::new();
    for (place, model) in models.iter().enumerate() {
        let sessions = if place == active { model.listed() } else { model.matching() };
        if sessions.is_empty() && (place == active || model.filter.is_empty()) {
            stops.push((Stop { place, session: None }, None));
        }
        stops.extend(
            sessions.into_iter().map(|it| (Stop { place, session: Some(it.id) }, Some(it))),
        );
    }
    stops
}

impl Context {
    /// In the order of the list, so that an index is a place.
    pub fn repositories(&self) -> impl Iterator<Item = (&Model, &Jobs)> {
        let (before, after) = self.others.split_at(self.jobs.place);
        let [before, after] = [before, after].map(|all| all.iter().map(|it| (&it.model, &it.jobs)));
        before.chain([(&self.model, &self.jobs)]).chain(after)
    }

    pub fn models(&self) -> Vec<&Model> {
        self.repositories().map(|(model, _)| model).collect()
    }

    pub fn model_at(&mut self, place: usize) -> &mut Model {
        let other = self.others.iter_mut().find(|other| other.jobs.place == place);
        other.map_or(&mut self.model, |other| &mut other.model)
    }

    /// Connects to those that are not yet open, and again to those that have closed.
    pub fn open(&mut self, Known { projects, skipped }: Known) -> usize {
        let mut opened = 0;
        let others = self.others.iter_mut().map(|other| (&mut other.model, &other.jobs));
        for (model, jobs) in others.chain([(&mut self.model, &self.jobs)]) {
            if matches!(model.link, Link::Closed(_)) {
                model.link = Link::Connecting;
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
        let renamed: Vec<_> = namesakes.map(|(_, it)| (it.place, long_name(&it.project))).collect();
        for (place, name) in renamed {
            self.model_at(place).repository = name;
            model.repository = long_name(&project);
        }
        let jobs = self.jobs.beside(project, self.others.len() + 1);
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

    fn stops(&self) -> Vec<(Stop, Option<&SessionView>)> {
        stops(&self.models(), self.jobs.place)
    }

    fn row(&self, stops: &[(Stop, Option<&SessionView>)]) -> usize {
        let here = Stop { place: self.jobs.place, session: self.model.selected().map(|it| it.id) };
        stops.iter().position(|(stop, _)| *stop == here).unwrap_or(0)
    }

    /// Only for layers that hold no session's id.
    pub fn go_to(&mut self, stop: Option<Stop>) {
        let Some(Stop { place, session }) = stop else { return };
        if let Some(other) = self.others.iter_mut().find(|other| other.jobs.place == place) {
            other.model.toast = self.model.toast.take();
            other.model.side_by_side = self.model.side_by_side;
            self.model.shell = None;
            std::mem::swap(&mut self.model, &mut other.model);
            std::mem::swap(&mut self.jobs, &mut other.jobs);
            self.others.sort_by_key(|other| other.jobs.place);
            self.pane.disconnect();
        }
        session.into_iter().for_each(|id| self.model.select(id));
    }

    pub fn move_cursor(&mut self, motion: Motion, page: usize) {
        let stops = self.stops();
        let row = motion.apply(self.row(&stops), page, stops.len().saturating_sub(1));
        self.go_to(stops.get(row).map(|(stop, _)| *stop));
    }

    /// The session that the list shows with this number.
    pub fn numbered(&self, number: usize) -> Option<Stop> {
        let stops = self.stops().into_iter().map(|(stop, _)| stop);
        stops.filter(|stop| stop.session.is_some()).nth(number.checked_sub(1)?)
    }

    /// Going round from the cursor.
    pub fn next_for_you(&self) -> Option<Stop> {
        let stops = self.stops();
        let others = stops.iter().cycle().skip(self.row(&stops) + 1);
        let mut others = others.take(stops.len().saturating_sub(1));
        others
            .find(|(_, session)| session.is_some_and(|it| is_for_you(it.state)))
            .map(|(stop, _)| *stop)
    }

    /// Whether another repository gives `action` a meaning, whatever this one has.
    pub fn is_possible_elsewhere(&self, action: Action) -> bool {
        match action {
            Action::NextForYou => !self.others.is_empty() && self.next_for_you().is_some(),
            Action::Filter => self.others.iter().any(|it| !it.model.overview.sessions.is_empty()),
            _ => false,
        }
    }

    /// Passes the filter on to the others, and brings their news here.
    pub fn tend_others(&mut self) {
        let mut has_new_filter = false;
        for Repository { model, .. } in &mut self.others {
            if model.filter != self.model.filter {
                model.set_filter(self.model.filter.clone());
                has_new_filter = true;
            }
            if let Some(toast) = model.toast.take() {
                self.model.say(toast.tone, format!("{}: {}", model.repository, toast.text));
            }
            // The user has turned to something else, and must not meet these on coming back.
            (model.undo_offer, model.editor) = (None, None);
        }
        if has_new_filter && !self.model.filter.is_empty() && self.model.selected().is_none() {
            self.go_to(self.numbered(1));
        }
    }
}

impl Model {
    /// What to say in place of any other refusal.
    pub fn why_closed(&self) -> Option<String> {
        let key = key_for(Action::AllRepositories);
        matches!(self.link, Link::Closed(_))
            .then(|| format!("{} is closed; {key} opens it again", self.repository))
    }
}

/// With its parent folder, to tell it from another of the same name.
fn long_name(project: &Project) -> String {
    let parent = project.main.parent().and_then(|parent| parent.file_name()).unwrap_or_default();
    text::one_line(&format!("{}/{}", parent.to_string_lossy(), project.name()))
}
