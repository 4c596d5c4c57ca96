//! Keeps the predicted conflicts in step with the sessions' files and the branches.
//! One prediction runs at a time, and whatever changes meanwhile makes one more.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::core::Core;
use super::handle::Handle;
use crate::landing::predict::{Prediction, Predictor, Work};
use crate::landing::trial_objects;
use crate::project::Project;
use crate::session::view::SessionView;
use crate::worktree::Worktree;

#[derive(Default)]
pub struct Forecast {
    works: BTreeMap<u64, Work>,
    predictions: HashMap<u64, Prediction>,
    /// By base. They are away while a prediction runs.
    predictors: HashMap<String, Predictor>,
    is_running: bool,
    /// Each change takes the next stamp.
    latest: u64,
    covered: u64,
    _branches: Option<RecommendedWatcher>,
}

impl Forecast {
    pub fn start(project: &Project, handle: Handle) -> Self {
        trial_objects::clear(project);
        let branches = watch_branches(&project.git_dir, handle)
            .inspect_err(|error| tracing::warn!(%error, "cannot watch the branches"));
        Self { _branches: branches.ok(), ..Self::default() }
    }

    /// A mark for [`Self::covers`]: every change that is known by now.
    pub fn mark(&self) -> u64 {
        self.latest
    }

    pub fn covers(&self, mark: u64) -> bool {
        self.covered >= mark
    }

    pub fn add_to(&self, mut view: SessionView) -> SessionView {
        let prediction = self.predictions.get(&view.id).filter(|_| !view.state.is_finished());
        let Prediction { mut conflicts, overlaps } = prediction.cloned().unwrap_or_default();
        conflicts.retain(|new| view.conflicts.iter().all(|known| known.with != new.with));
        view.conflicts.extend(conflicts);
        SessionView { overlaps, ..view }
    }
}

/// Wherever git keeps them: in loose files, packed, or in a reftable.
fn watch_branches(git_dir: &Path, handle: Handle) -> notify::Result<RecommendedWatcher> {
    let git_dir = git_dir.canonicalize()?;
    let stores =
        ["refs/heads", "refs/remotes", "reftable", "packed-refs"].map(|name| git_dir.join(name));
    let folders = stores.clone().into_iter().filter(|store| store.is_dir());
    let on_event = move |event: notify::Result<notify::Event>| {
        let is_branch = |path: &std::path::PathBuf| {
            path.extension().is_none_or(|it| it != "lock")
                && stores.iter().any(|store| path.starts_with(store))
        };
        if event.map_or(true, |event| event.need_rescan() || event.paths.iter().any(is_branch)) {
            handle.post(|core| {
                core.upstream.note_moved_branch();
                core.predict_again();
            });
        }
    };
    let options = notify::Config::default().with_event_kinds(EventKindMask::CORE);
    let mut watcher = RecommendedWatcher::new(on_event, options)?;
    watcher.watch(&git_dir, RecursiveMode::NonRecursive)?;
    for folder in folders {
        watcher.watch(&folder, RecursiveMode::Recursive)?;
    }
    Ok(watcher)
}

impl Core {
    /// Predicts again if the session's changes are not those that were last predicted for.
    pub fn follow_changes(&mut self, id: u64) {
        let session = self.sessions.get(&id).map(|entry| &entry.session);
        let work = session.filter(|session| session.has_worktree()).and_then(|session| {
            let snapshot = session.snapshot().filter(|it| it.has_changes())?.clone();
            Some(Work { id, name: session.spec.name.to_string(), snapshot })
        });
        if self.forecast.works.get(&id) != work.as_ref() {
            self.forecast.works.remove(&id);
            self.forecast.works.extend(work.map(|work| (id, work)));
            self.predict_again();
        }
    }

    fn predict_again(&mut self) {
        self.forecast.latest += 1;
        self.predict_if_due();
    }

    fn predict_if_due(&mut self) {
        let mark = self.forecast.latest;
        if self.forecast.is_running || self.forecast.covers(mark) {
            return;
        }
        let mut bases = HashMap::new();
        for work in self.forecast.works.values() {
            let Some(entry) = self.sessions.get(&work.id) else { continue };
            let spec = &entry.session.spec;
            let worktree = Worktree::of(&self.project, spec, entry.user_env.clone());
            bases.entry(worktree.base_ref()).or_insert((worktree, Vec::new())).1.push(work.clone());
        }
        let mut earlier = std::mem::take(&mut self.forecast.predictors);
        let predict = move || {
            let (mut predictors, mut predictions) = (HashMap::new(), HashMap::new());
            for (base, (repository, works)) in bases {
                let predictor = Predictor::after(earlier.remove(&base), &repository);
                match predictor.and_then(|mut it| Ok((it.predict(&repository, &works)?, it))) {
                    Ok((found, predictor)) => {
                        predictions.extend(works.iter().map(|work| work.id).zip(found));
                        predictors.insert(base, predictor);
                    }
                    Err(error) => tracing::warn!("cannot predict conflicts on {base}: {error:#}"),
                }
            }
            Ok((predictors, predictions))
        };
        self.forecast.is_running = true;
        self.in_background(predict, move |core, found| {
            let forecast = &mut core.forecast;
            (forecast.predictors, forecast.predictions) = found.unwrap_or_default();
            (forecast.is_running, forecast.covered) = (false, mark);
            core.predict_if_due();
        });
    }
}
