//! What `discard`, `restore` and a landing do with a session's edits of the harness. Each can be
//! repeated, and the first two return notes.

use std::collections::BTreeSet;

use anyhow::Result;

use super::contents::{Version, version_at};
use super::report::earlier_content;
use super::{Edit, History, is_followed};
use crate::text;
use crate::worktree::Worktree;

/// Takes back its edits, newest first, until one is not what the file now holds.
pub fn take_back(worktree: &Worktree) -> Result<Vec<String>> {
    let Some(mut history) = current(worktree)? else { return Ok(Vec::new()) };
    let (id, mut taken, mut notes) = (worktree.id, Vec::new(), Vec::new());
    for path in history.paths(|edit| edit.concerns().any(|it| it == id)) {
        let mut version = history.version(&path);
        let mut left = None;
        let edits = history.ledger.edits.iter_mut().rev().filter(|edit| edit.path == path);
        for edit in edits.filter(|edit| edit.concerns().any(|it| it == id)) {
            if left.is_none() && edit.is_by(id) && edit.after == version && edit.has_copies() {
                (version, edit.is_taken_back) = (edit.before.clone(), true);
            } else if !edit.is_taken_back {
                left = Some(edit.clone());
            }
        }
        match history.put(&path, version) {
            Ok(is_changed) => taken.extend(is_changed.then(|| history.name(&path))),
            Err(why) => notes.push(format!("{} was not put back: {why:#}", history.name(&path))),
        }
        notes.extend(left.map(|edit| {
            let why = match (edit.is_by(id), edit.has_copies()) {
                (true, true) => "has changed again since this session's edit",
                (true, false) => "was too large to copy, or unreadable",
                (false, _) => "changed during its turn, perhaps not by its agent",
            };
            let earlier = earlier_content(&history, &edit);
            format!("{} {why}, so that stays{earlier}", history.name(&path))
        }));
    }
    notes.extend(summary("Took back its edits of", &taken));
    Ok(notes)
}

/// Undoes [`take_back`], for each file that has not changed since.
pub fn bring_back(worktree: &Worktree) -> Result<Vec<String>> {
    let Some(mut history) = current(worktree)? else { return Ok(Vec::new()) };
    let is_waiting = |edit: &Edit| edit.is_taken_back && edit.is_by(worktree.id);
    let (mut brought, mut notes) = (Vec::new(), Vec::new());
    for path in history.paths(is_waiting) {
        let is_due = |edit: &Edit| edit.path == path && is_waiting(edit);
        let due: Vec<_> = history.ledger.edits.iter().filter(|it| is_due(it)).cloned().collect();
        let (Some(first), Some(last)) = (due.first(), due.last()) else { continue };
        let (name, version) = (history.name(&path), history.version(&path));
        if version != first.before && version != last.after {
            let copy = history.contents.copy_of(&last.after);
            let own = copy.map(|it| format!("; this session's content is in {}", it.display()));
            notes.push(format!("{name} has changed since, so it stays{}", own.unwrap_or_default()));
        } else if let Err(why) = history.put(&path, last.after.clone()) {
            notes.push(format!("The edit of {name} was not brought back: {why:#}"));
        } else {
            let edits = history.ledger.edits.iter_mut().filter(|edit| is_due(edit));
            edits.for_each(|edit| edit.is_taken_back = false);
            history.save()?;
            brought.push(name);
        }
    }
    notes.extend(summary("Brought back its edits of", &brought));
    Ok(notes)
}

/// The session has landed, so its edits so far stay, whatever becomes of it.
pub fn accept(worktree: &Worktree) -> Result<()> {
    let Some(mut history) = current(worktree)? else { return Ok(()) };
    for edit in &mut history.ledger.edits {
        if edit.concerns().any(|id| id == worktree.id) {
            edit.landed.insert(worktree.id);
        }
    }
    history.save()
}

fn current(worktree: &Worktree) -> Result<Option<History<'_>>> {
    if !is_followed(&worktree.project) {
        return Ok(None);
    }
    let mut history = History::open(&worktree.project)?;
    history.update()?;
    Ok(Some(history))
}

fn summary(start: &str, names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| format!("{start} {}", text::listed(names)))
}

impl History<'_> {
    fn paths(&self, is_wanted: impl Fn(&Edit) -> bool) -> BTreeSet<String> {
        self.ledger.edits.iter().filter(|it| is_wanted(it)).map(|it| it.path.clone()).collect()
    }

    fn name(&self, path: &str) -> String {
        let edit = self.ledger.edits.iter().find(|edit| edit.path == path);
        text::one_line(edit.map_or(path, |edit| &edit.name))
    }

    /// Read from the disk, since no link may lead to the file any more.
    fn version(&self, path: &str) -> Version {
        version_at(&self.project.main.join(path))
    }

    /// False if the file is that version already.
    fn put(&mut self, path: &str, version: Version) -> Result<bool> {
        // The ledger comes first, so that after a crash the edit is known to be taken back.
        self.save()?;
        if self.version(path) == version {
            return Ok(false);
        }
        self.contents.put(path, &version)?;
        // Entered at once, so that no session is suspected of it.
        let links = self.ledger.links.iter().collect();
        let known = self.contents.scan(&links, &self.ledger.files)?.files.remove(path);
        match known {
            Some(known) => self.ledger.files.insert(path.to_owned(), known),
            None => self.ledger.files.remove(path),
        };
        self.save().map(|()| true)
    }
}
