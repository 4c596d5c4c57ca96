//! Finds what has changed in the developer's git settings, hooks and base since sessions began.
//!
//! Nothing tells who made a change, and the developer makes such changes too. So a change holds
//! landings only if it points at a session or would put a wrong name on commits. Others are a note.

mod base;
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use self::base::Base;
use self::settings::{Copies, Setting};
use crate::project::Project;
use crate::worktree::Worktree;
use crate::{files, text};

pub struct Change {
    /// What the developer calls it, such as `user.email`, `hooks/pre-commit` or `main`.
    pub name: String,
    pub text: String,
    pub holds_landings: bool,
    subject: Subject,
}

enum Subject {
    Setting(Setting),
    Base,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The worktree of each open session.
    sessions: BTreeMap<u64, PathBuf>,
    /// The last session ended with no suspicious change, so the next one starts with fresh copies.
    is_closed: bool,
    copies: Copies,
    bases: BTreeMap<String, Base>,
    /// The changes that the user has been told of.
    noted: BTreeSet<String>,
}

/// The record of one repository, locked.
pub struct Changes<'a> {
    project: &'a Project,
    record: Record,
    _turn: File,
}

/// Starts watching for a session, before anything runs in its worktree. `root` holds the worktrees
/// and clean checkouts.
pub fn begin(worktree: &Worktree, root: PathBuf) -> Result<()> {
    let mut all = Changes::of(&worktree.project)?;
    if all.record.is_closed {
        let copies = Copies::take(&worktree.project, &worktree.env, root)?;
        all.record = Record { copies, ..Record::default() };
    }
    all.record.sessions.insert(worktree.id, worktree.path.clone());
    if !all.record.bases.contains_key(&worktree.base) {
        let base = Base::now(&worktree.project, &worktree.base)?;
        all.record.bases.extend(base.map(|it| (worktree.base.clone(), it)));
    }
    all.save()
}

/// Stops watching for a session, while its worktree still exists. Returns a note on the changes
/// that the user has not been told of.
pub fn end(worktree: &Worktree) -> Result<Option<String>> {
    let mut all = Changes::of(&worktree.project)?;
    if all.record.is_closed {
        return Ok(None);
    }
    let list = all.list()?;
    all.record.sessions.remove(&worktree.id);
    all.record.is_closed =
        all.record.sessions.is_empty() && !list.iter().any(|it| it.holds_landings);
    let is_new = |name: &String| all.record.noted.insert(name.clone());
    let names: Vec<_> = list.into_iter().map(|it| it.name).filter(is_new).collect();
    all.save()?;
    Ok((!names.is_empty()).then(|| {
        let names = text::listed(&names);
        format!("Changed in git while sessions ran: {names}. `spinney guard` can put that back")
    }))
}

/// Fails while there is a change that blocks landing.
pub fn require_no_blocking_change(project: &Project) -> Result<()> {
    let mut all = Changes::of(project)?;
    let list = if all.record.is_closed { Vec::new() } else { all.list()? };
    let held: Vec<_> = list.iter().filter(|it| it.holds_landings).map(|it| &it.text).collect();
    ensure!(
        held.is_empty(),
        "{}. Run `spinney guard --put-back`, or `spinney guard --accept` if you meant it, and \
         approve again",
        text::listed(&held)
    );
    Ok(())
}

fn dir(project: &Project) -> PathBuf {
    project.state.join("guard")
}

impl<'a> Changes<'a> {
    pub fn of(project: &'a Project) -> Result<Self> {
        let turn = files::wait_for_lock(&project.state, "guard.lock")?;
        let stored = files::read_text(&dir(project).join("record.json"), 64 << 20)?;
        // A damaged record is treated as a missing one.
        let record = stored.and_then(|it| serde_json::from_str(&it).ok());
        let record = record.unwrap_or(Record { is_closed: true, ..Record::default() });
        Ok(Self { project, record, _turn: turn })
    }

    fn save(&self) -> Result<()> {
        files::write_atomic(
            &dir(self.project).join("record.json"),
            serde_json::to_vec(&self.record)?,
        )
    }

    pub fn list(&mut self) -> Result<Vec<Change>> {
        let mut all = self.record.copies.changes(self.project)?;
        for (name, base) in &mut self.record.bases {
            all.extend(base.change(self.project, name, self.record.sessions.values())?);
        }
        self.save().map(|()| all)
    }

    pub fn accept(&mut self, change: &Change) -> Result<()> {
        match &change.subject {
            Subject::Setting(setting) => setting.accept(),
            Subject::Base => self.base(change).map(Base::accept).and_then(|()| self.save()),
        }
    }

    pub fn put_back(&mut self, change: &Change) -> Result<()> {
        let project = self.project;
        match &change.subject {
            Subject::Setting(setting) => setting.put_back(project),
            Subject::Base => {
                let worktrees = Vec::from_iter(self.record.sessions.values().cloned());
                self.base(change)?.put_back(project, &change.name, &worktrees)
            }
        }
    }

    fn base(&mut self, change: &Change) -> Result<&mut Base> {
        self.record.bases.get_mut(&change.name).context("no session has that base")
    }
}
