//! Keeps the earlier content of the harness files that sessions share, and tells each session
//! which edits were its own.
//!
//! One ledger serves the repository. Each [`look`] compares the files with it, and [`authors`] says
//! who made what has changed. Only an edit with exactly one known author is ever taken back.

mod authors;
mod contents;
mod report;
mod undo;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Worktree;
use super::turn_start::{SECOND, Time, now};
use crate::files;
use crate::project::Project;
use authors::Participant;
use contents::{Contents, Known, Version};

pub use authors::report_writes;
pub use report::Report;
pub use undo::{accept, bring_back, take_back};

const LEDGER: &str = "ledger.json";
/// After this long, no hook's word on an edit is still to come.
const SETTLED_AFTER: Time = 10 * SECOND;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Ledger {
    /// The pid of the daemon that looked last.
    observer: u32,
    /// The sessions that have links.
    parties: BTreeMap<u64, Participant>,
    /// The links behind which every file is among `files`.
    links: BTreeSet<String>,
    /// By real path, which is relative if it is in the main checkout.
    files: BTreeMap<String, Known>,
    /// Oldest first.
    edits: Vec<Edit>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Edit {
    path: String,
    /// As a worktree calls the file.
    name: String,
    at: Time,
    before: Version,
    after: Version,
    authors: BTreeSet<u64>,
    /// The sessions that could have made it.
    suspects: BTreeSet<u64>,
    /// It may be the sum of several edits, so nobody is its author.
    is_blurred: bool,
    is_taken_back: bool,
    /// The sessions that have landed since, for which it is past.
    landed: BTreeSet<u64>,
}

impl Edit {
    fn is_by(&self, id: u64) -> bool {
        self.authors.iter().eq([&id]) && !self.is_blurred && !self.landed.contains(&id)
    }

    fn has_copies(&self) -> bool {
        ![&self.before, &self.after].iter().any(|it| matches!(it, Version::NotKept { .. }))
    }

    /// The sessions whose review shows it.
    fn concerns(&self) -> impl Iterator<Item = u64> {
        let all = if self.authors.is_empty() { &self.suspects } else { &self.authors };
        all.difference(&self.landed).copied()
    }
}

pub struct Findings {
    pub reports: BTreeMap<u64, Report>,
    /// The real files and folders that links lead to.
    pub targets: BTreeSet<PathBuf>,
}

/// Whether any session of the repository has had a link.
pub fn is_followed(project: &Project) -> bool {
    folder(project).join(LEDGER).exists()
}

fn folder(project: &Project) -> PathBuf {
    project.state.join("harness-edits")
}

/// Copies what the worktree's links lead to, before its agent starts. `has_hooks` says that the
/// agent tells [`report_writes`] what it writes.
pub fn join(worktree: &Worktree, has_hooks: bool) -> Result<()> {
    let linked = worktree.provided()?.linked;
    let links: BTreeSet<_> = linked.iter().filter_map(|it| Some(it.to_str()?.to_owned())).collect();
    if links.is_empty() {
        return Ok(());
    }
    let mut history = History::open(&worktree.project)?;
    let party = Participant { worktree: worktree.path.clone(), links, has_hooks };
    history.ledger.parties.insert(worktree.id, party);
    history.update().map(drop)
}

pub fn look(project: &Project) -> Result<Findings> {
    let mut history = History::open(project)?;
    let targets = history.update()?;
    Ok(Findings { reports: report::by_session(&history), targets })
}

/// The ledger, while nobody else can change it.
struct History<'a> {
    project: &'a Project,
    contents: Contents<'a>,
    ledger: Ledger,
    _lock: File,
}

impl<'a> History<'a> {
    fn open(project: &'a Project) -> Result<Self> {
        let _lock = files::wait_for_lock(&project.state, "harness-edits.lock")?;
        let dir = folder(project);
        let stored = files::unless_missing(fs::read(dir.join(LEDGER)))?;
        let ledger = match stored.map(|text| serde_json::from_slice(&text)).transpose() {
            Ok(ledger) => ledger.unwrap_or_default(),
            Err(why) => {
                let aside = files::aside(&dir, "damaged");
                tracing::warn!("moving {} to {}: {why}", dir.display(), aside.display());
                fs::rename(&dir, aside)?;
                Ledger::default()
            }
        };
        Ok(Self { project, contents: Contents::new(project, dir), ledger, _lock })
    }

    /// Enters what has changed, and returns what the links lead to.
    fn update(&mut self) -> Result<BTreeSet<PathBuf>> {
        let Self { project, contents, ledger, .. } = self;
        let last = ledger.clone();
        ledger.parties.retain(|_, party| party.worktree.exists());
        // Read first, so that each write that they name is among the changes.
        let writes = authors::reported_writes(project, ledger.parties.keys().copied());
        let links = ledger.parties.values().flat_map(|party| &party.links).collect();
        let scan = contents.scan(&links, &ledger.files)?;
        let mut changes = scan.changes_from(project, &ledger.files, &ledger.links);
        changes.sort_by_key(|change| change.at);
        let was_watching = ledger.observer == std::process::id();
        let edits = authors::edits(project, &ledger.parties, changes, was_watching);
        ledger.edits.extend(edits);
        writes.iter().for_each(|write| write.credit(project, &mut ledger.edits));
        (ledger.files, ledger.links) = (scan.files, scan.links);
        ledger.observer = std::process::id();
        ledger.parties.values().for_each(Participant::prepare_links);
        ledger.prune(project);
        let text = serde_json::to_vec(ledger)?;
        let file = folder(project).join(LEDGER);
        if fs::read(&file).ok().as_ref() != Some(&text) {
            files::write_atomic(&file, text)?;
        }
        if last.files != ledger.files || last.edits != ledger.edits {
            let edited = ledger.edits.iter().flat_map(|edit| [&edit.before, &edit.after]);
            contents.keep_only(edited.chain(ledger.files.values().map(|it| &it.version)), LEDGER);
        }
        writes.into_iter().for_each(authors::Write::forget);
        Ok(scan.targets)
    }

    fn save(&self) -> Result<()> {
        files::write_durable(&folder(self.project).join(LEDGER), serde_json::to_vec(&self.ledger)?)
    }
}

impl Ledger {
    /// Drops the edits of no kept session, and joins like ones in a row, as of a log that grows.
    fn prune(&mut self, project: &Project) {
        let settled = now() - SETTLED_AFTER;
        let mut kept: Vec<Edit> = Vec::new();
        for edit in std::mem::take(&mut self.edits) {
            let mut sessions = edit.authors.union(&edit.suspects);
            if edit.at < settled && !sessions.any(|id| project.session_dir(*id).root().exists()) {
                continue;
            }
            let continues = |last: &&mut Edit| {
                let (before, after, at) = (last.before.clone(), last.after.clone(), last.at);
                last.after == edit.before && **last == Edit { before, after, at, ..edit.clone() }
            };
            let last = kept.iter_mut().rfind(|it| it.path == edit.path);
            match last.filter(|_| edit.at < settled).filter(continues) {
                Some(last) => (last.after, last.at) = (edit.after, edit.at),
                None => kept.push(edit),
            }
        }
        self.edits = kept;
    }
}
