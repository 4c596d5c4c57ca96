//! A session's changes at one moment, fetched in the background.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use ratatui::text::Line;
use rayon::prelude::*;

use super::images::is_image;
use super::outline::Outline;
use super::search::Index;
use super::tree::Tree;
use crate::glyph::ELLIPSIS;
use crate::protocol::client;
use crate::protocol::daemon::{GetChangesSince, GetOpening, GetReview, Review, Target};
use crate::protocol::review::GetFile;
use crate::session::changes::ChangeKind;
use crate::session::checkpoints::Since;
use crate::session::comment::Version;
use crate::session::view::{SessionView, State};
use crate::tui::actions::Action;
use crate::tui::jobs::{Jobs, Task};
use crate::tui::keymap::key_for;
use crate::tui::lines::wrap;
use crate::tui::model::{Model, outdate_gates};
use crate::tui::ui::Ui;

/// Loading the whole diff takes every core, so the preview gets this long to be drawn first.
const HEAD_START: Duration = Duration::from_millis(16);
/// Fewer files than this take less time than starting threads.
const MANY_FILES: usize = 64;

pub struct Source {
    pub id: u64,
    stage: Stage,
    /// While `stage` holds only the changes since some state: that state, and the whole diff.
    partial: Option<(Since, Arc<Loaded>)>,
}

enum Stage {
    /// Holds the preview, once that has arrived.
    Loading(Task<Result<Loaded>>, Option<Arc<Loaded>>),
    Failed(String),
    Loaded(Arc<Loaded>),
}

pub struct Loaded {
    pub review: Review,
    /// The rows of each file, in the order of `review.files`.
    pub(super) outlines: Vec<Outline>,
    pub(super) tree: Tree,
    pub(super) index: Index,
    /// These are only the first files. Only [`Source::preview`] gives such changes.
    pub(super) is_preview: bool,
    /// Where these changes begin, if not at the base.
    since: Option<Since>,
    by_path: HashMap<String, usize>,
}

impl Source {
    pub fn load(id: u64, jobs: &Jobs) -> Self {
        let task = jobs.spawn(move |jobs| Loaded::fetch(id, jobs));
        Self { id, stage: Stage::Loading(task, None), partial: None }
    }

    /// [`Self::load`], with a [`Self::preview`] first if the changes or the repository are large.
    pub(super) fn load_gradually(id: u64, jobs: &Jobs) -> Self {
        let task = jobs.stream(move |jobs, deliver| {
            // An error is ignored here, since loading the whole diff reports it too.
            if let Ok(Some(preview)) = client::ask(&jobs.project, GetOpening(id)) {
                if !deliver(Ok(Loaded { is_preview: true, ..Loaded::new(preview) })) {
                    return;
                }
                std::thread::sleep(HEAD_START);
            }
            deliver(Loaded::fetch(id, jobs));
        });
        Self { id, stage: Stage::Loading(task, None), partial: None }
    }

    /// The first files, while the whole is on its way. They can be read but never approved.
    pub(super) fn preview(&self) -> Option<&Arc<Loaded>> {
        if let Stage::Loading(_, preview) = &self.stage { preview.as_ref() } else { None }
    }

    /// Shows only a part of the same tree's changes, or with `None` all of them again.
    pub fn narrow(&mut self, since: Option<Since>, jobs: &Jobs) {
        let Some(whole) = self.whole().cloned() else { return };
        self.partial = since.map(|since| (since, whole.clone()));
        let Some(since) = since else { return self.stage = Stage::Loaded(whole) };
        let request = GetChangesSince { id: self.id, snapshot: whole.review.snapshot(), since };
        let task = jobs.spawn(move |jobs| {
            let files = client::ask(&jobs.project, request)?;
            Ok(Loaded {
                since: Some(since),
                ..Loaded::new(Review { files, ..whole.review.clone() })
            })
        });
        self.stage = Stage::Loading(task, None);
    }

    /// Where the changes on screen begin, if not at the base.
    pub fn since(&self) -> Option<Since> {
        self.partial.as_ref().map(|(since, _)| *since)
    }

    /// All of the changes, whichever part is on screen.
    pub fn whole(&self) -> Option<&Arc<Loaded>> {
        self.partial.as_ref().map(|(_, whole)| whole).or(self.loaded())
    }

    pub fn refresh(&mut self) {
        let Stage::Loading(task, preview) = &mut self.stage else { return };
        match task.take() {
            Some(Ok(loaded)) if loaded.is_preview => *preview = Some(Arc::new(loaded)),
            Some(Ok(loaded)) => self.stage = Stage::Loaded(Arc::new(loaded)),
            Some(Err(error)) => self.stage = Stage::Failed(format!("{error:#}")),
            None => {}
        }
    }

    pub fn loaded(&self) -> Option<&Arc<Loaded>> {
        if let Stage::Loaded(loaded) = &self.stage { Some(loaded) } else { None }
    }

    /// The whole diff without loading it again, so that another layer shows the same tree.
    pub fn share(&self) -> Option<Self> {
        Some(Self { id: self.id, stage: Stage::Loaded(self.whole()?.clone()), partial: None })
    }

    /// What to show until there are changes to show.
    pub fn placeholder(&self, ui: &Ui, width: usize) -> Vec<Line<'static>> {
        match &self.stage {
            Stage::Failed(message) => wrap(message, width, ui.theme.bad),
            _ => vec![ui.muted(format!("Reading the changes{ELLIPSIS}")).into()],
        }
    }

    pub fn refuse_reload(&self, model: &Model) -> Option<String> {
        match &self.stage {
            Stage::Loading(..) => Some("Still reading the changes".into()),
            Stage::Loaded(loaded) if !loaded.is_outdated(model) => {
                Some("Nothing has changed".into())
            }
            _ => None,
        }
    }

    pub fn outdated() -> String {
        format!(
            "Files or texts have changed since this was shown; {} reloads",
            key_for(Action::Reload)
        )
    }
}

impl Loaded {
    fn fetch(id: u64, jobs: &Jobs) -> Result<Self> {
        client::ask(&jobs.project, GetReview(Target::Id(id))).map(Self::new)
    }

    fn new(review: Review) -> Self {
        let files = &review.files;
        let outline = |file| Outline::of(file, &review.tree);
        Self {
            outlines: match files.len() < MANY_FILES {
                true => files.iter().map(outline).collect(),
                false => files.par_iter().map(outline).collect(),
            },
            tree: Tree::of(files),
            index: Index::of(files),
            is_preview: false,
            since: None,
            by_path: files.iter().map(|file| file.path.clone()).zip(0..).collect(),
            review,
        }
    }

    /// The same changes with more context in `review`, which must not cost a file its viewed mark.
    pub(super) fn with_context(&self, review: Review) -> Self {
        let mut wider = Self { since: self.since, ..Self::new(review) };
        for (wide, plain) in wider.outlines.iter_mut().zip(&self.outlines) {
            (wide.fingerprint, wide.fold_reason) = (plain.fingerprint, plain.fold_reason);
        }
        wider
    }

    /// The whole of a file on one side. It waits for the daemon.
    pub(super) fn fetch_file(&self, file: usize, side: Version, jobs: &Jobs) -> Result<Vec<u8>> {
        let (review, since) = (&self.review, self.since);
        let path = match (&review.files[file].kind, side) {
            (ChangeKind::Renamed { from }, Version::Old) => from.clone(),
            _ => review.files[file].path.clone(),
        };
        let request =
            GetFile { id: review.session.id, snapshot: review.snapshot(), since, side, path };
        Ok(client::ask(&jobs.project, request)?.into_vec())
    }

    /// How many rows the unfolded diff takes, counting no further than `most`.
    pub fn rows_up_to(&self, most: usize) -> usize {
        let files = self.review.files.iter().zip(&self.outlines).take(most);
        let rows =
            files.map(|(file, it)| if is_image(file) { most } else { it.rows(false).len() + 1 });
        if self.is_preview { most } else { rows.sum::<usize>().min(most) }
    }

    pub fn file_at(&self, path: &str) -> Option<usize> {
        self.by_path.get(path.trim_start_matches("./")).copied()
    }

    pub fn viewed_mark(&self, file: usize) -> (u64, u64) {
        (self.review.session.id, self.outlines[file].fingerprint)
    }

    pub fn is_viewed(&self, file: usize, model: &Model) -> bool {
        model.viewed.contains(&self.viewed_mark(file))
    }

    /// Whether the session has changed since. The overview may lag, so its old tree is ignored.
    pub fn is_outdated(&self, model: &Model) -> bool {
        let Some(live) = model.session(self.review.session.id) else { return false };
        live.revision > self.review.session.revision
            || live.tree.as_ref().is_some_and(|tree| {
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
