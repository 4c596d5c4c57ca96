//! Finds out what a turn has changed outside its worktree: in the main checkout, and in the harness.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use super::core::Core;
use super::harness_watcher::HarnessWatcher;
use crate::session::Session;
use crate::session::event::Event;
use crate::session::view::{GateStatus, SessionView, State};
use crate::worktree::harness_edits::{self, Report};
use crate::worktree::{TurnStart, main_edits};

#[derive(Default)]
pub struct OutsideEdits {
    turns: BTreeMap<u64, Turn>,
    /// The sessions whose last turn is being examined.
    examining: BTreeSet<u64>,
    reports: BTreeMap<u64, Report>,
    watcher: Arc<Mutex<HarnessWatcher>>,
    is_looking: bool,
    is_look_due: bool,
}

#[derive(PartialEq)]
enum Turn {
    Open,
    /// It is examined once that can no longer delay the first gate.
    Ended,
}

impl OutsideEdits {
    /// Nothing is about to be added to the session's view.
    pub fn is_settled(&self, id: u64) -> bool {
        !self.is_looking && !self.examining.contains(&id)
    }

    pub fn add_to(&self, mut view: SessionView) -> SessionView {
        if let Some(Report { flags, caveats }) = self.reports.get(&view.id) {
            view.flags.extend_from_slice(flags);
            view.caveats.extend_from_slice(caveats);
        }
        view
    }
}

impl Core {
    /// Takes up the turns that the last daemon did not examine.
    pub fn recover_turns(&mut self) {
        let marked =
            self.ids().into_iter().filter(|id| TurnStart::of(&self.project, *id).is_marked());
        self.outside_edits.turns = marked.map(|id| (id, Turn::Open)).collect();
        self.look_at_harness();
    }

    /// Call it before the session's effects, so that a turn is marked before its agent can act.
    pub fn follow_turn(&mut self, id: u64) {
        let Some(session) = self.sessions.get(&id).map(|entry| &entry.session) else { return };
        let turns = &mut self.outside_edits.turns;
        if session.is_in_turn() {
            if turns.insert(id, Turn::Open) != Some(Turn::Open) {
                TurnStart::of(&self.project, id).mark();
            }
        } else if turns.remove(&id).is_none() || !session.has_worktree() {
            // The job that removes a worktree examines the turn that this has cut short.
        } else if self.awaits_first_gate(session) || self.outside_edits.examining.contains(&id) {
            self.outside_edits.turns.insert(id, Turn::Ended);
        } else {
            self.examine_turn(id);
        }
    }

    fn awaits_first_gate(&self, session: &Session) -> bool {
        let has_begun = |status| matches!(status, GateStatus::Running | GateStatus::Waiting);
        session.state() == State::Checking
            && !session.view(&self.rules(session)).gates.iter().any(|gate| has_begun(gate.status))
    }

    fn examine_turn(&mut self, id: u64) {
        self.outside_edits.examining.insert(id);
        let worktree = self.worktree_of(id);
        let examine = move || {
            let worktree = worktree?;
            if harness_edits::is_followed(&worktree.project) {
                // An edit that the watcher has missed must be seen while the turn is still marked.
                harness_edits::look(&worktree.project)?;
            }
            main_edits::note(&worktree)
        };
        self.in_background(examine, move |core, note| {
            core.outside_edits.examining.remove(&id);
            if note.is_err() && core.closing_down {
                return;
            }
            let failed = |why| Some(format!("Edits outside its worktree may go unnamed: {why:#}"));
            if let Some(note) = note.unwrap_or_else(failed) {
                core.tell(id, Event::Note(note));
            }
            if !core.outside_edits.turns.contains_key(&id)
                && !core.outside_edits.examining.contains(&id)
            {
                TurnStart::of(&core.project, id).clear();
            }
            core.follow_turn(id);
            core.look_at_harness();
        });
    }

    /// Brings the sessions' reports and the watcher up to date.
    pub fn look_at_harness(&mut self) {
        let edits = &mut self.outside_edits;
        edits.is_look_due = edits.is_looking;
        if edits.is_looking || !harness_edits::is_followed(&self.project) {
            return;
        }
        edits.is_looking = true;
        let (project, handle) = (self.project.clone(), self.handle.clone());
        let watcher = edits.watcher.clone();
        let look = move || {
            let mut watcher = watcher.lock().unwrap_or_else(PoisonError::into_inner);
            let sighting = harness_edits::look(&project)?;
            let has_new_watches = watcher.watch(sighting.targets, &handle);
            Ok((sighting.reports, has_new_watches))
        };
        self.in_background(look, |core, outcome| {
            let edits = &mut core.outside_edits;
            edits.is_looking = false;
            match outcome {
                Ok((reports, has_new_watches)) => {
                    edits.reports = reports;
                    // A file may have changed between the look and the watch.
                    edits.is_look_due |= has_new_watches;
                }
                Err(why) => tracing::warn!("cannot follow the harness: {why:#}"),
            }
            if edits.is_look_due {
                core.look_at_harness();
            }
        });
    }
}
