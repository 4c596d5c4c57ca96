//! Keeps the predicted conflicts in step with the sessions' files and the branches.
//! One prediction runs at a time, and whatever changes meanwhile makes one more.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::upstream;
use crate::daemon::bus::{Bus, Mailbox};
use crate::daemon::core::Core;
use crate::landing::predict::{Prediction, Predictor, Work};
use crate::landing::trial_objects;
use crate::project::Project;
use crate::session::view::SessionView;
use crate::worktree::Worktree;

pub enum Message {
    BranchMoved,
    /// With the stamp that it covers.
    Predicted(u64, (HashMap<String, Predictor>, HashMap<u64, Prediction>)),
}

#[derive(Default)]
pub struct Conflicts {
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

impl Conflicts {
    pub fn start(project: &Project, mailbox: Mailbox) -> Self {
        trial_objects::clear(project);
        let branches = watch_branches(&project.git_dir, mailbox)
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
fn watch_branches(git_dir: &Path, mailbox: Mailbox) -> notify::Result<RecommendedWatcher> {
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
            mailbox.send(Message::BranchMoved);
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

impl Conflicts {
    /// Predicts again if the session's changes are not those that were last predicted for.
    pub fn follow(&mut self, core: &Core, bus: &Bus, id: u64) {
        let session = core.open_session(id);
        let work = session.filter(|session| session.has_worktree()).and_then(|session| {
            let snapshot = session.snapshot().filter(|it| it.has_changes())?.clone();
            Some(Work { id, name: session.spec.name.to_string(), snapshot })
        });
        if self.works.get(&id) != work.as_ref() {
            self.works.remove(&id);
            self.works.extend(work.map(|work| (id, work)));
            self.latest += 1;
            self.predict_if_due(core, bus);
        }
    }

    fn predict_if_due(&mut self, core: &Core, bus: &Bus) {
        let mark = self.latest;
        if self.is_running || self.covers(mark) {
            return;
        }
        let mut bases = HashMap::new();
        for work in self.works.values() {
            let Some(entry) = core.entry(work.id) else { continue };
            let spec = &entry.session.spec;
            let worktree = Worktree::of(&core.project, spec, entry.user_env.clone());
            bases.entry(worktree.base_ref()).or_insert((worktree, Vec::new())).1.push(work.clone());
        }
        let mut earlier = std::mem::take(&mut self.predictors);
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
        self.is_running = true;
        bus.spawn(predict, move |found| Message::Predicted(mark, found.unwrap_or_default()));
    }

    pub fn handle(&mut self, core: &Core, bus: &mut Bus, message: Message) {
        match message {
            Message::BranchMoved => {
                self.latest += 1;
                bus.then(upstream::Message::BranchMoved);
            }
            Message::Predicted(mark, found) => {
                (self.predictors, self.predictions) = found;
                (self.is_running, self.covered) = (false, mark);
            }
        }
        self.predict_if_due(core, bus);
    }
}
