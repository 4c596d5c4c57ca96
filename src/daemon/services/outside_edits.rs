//! Finds out what a turn has changed outside its worktree: in the main checkout, and in the harness.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use super::harness_watcher::HarnessWatcher;
use crate::daemon::bus::Bus;
use crate::daemon::core::Core;
use crate::session::event::Event;
use crate::session::view::{GateStatus, SessionView, State};
use crate::session::{self, Session};
use crate::worktree::harness_edits::{self, Report};
use crate::worktree::{TurnStart, Worktree, main_edits};
use anyhow::Result;

pub enum Message {
    /// With the note on what the session's turn changed in the main checkout.
    Examined(u64, Result<Option<String>>),
    ScanHarness,
    /// With the sessions' reports, and whether other files are watched from now on.
    Scanned(Result<(BTreeMap<u64, Report>, bool)>),
}

#[derive(Default)]
pub struct OutsideEdits {
    turns: BTreeMap<u64, Turn>,
    /// The sessions whose last turn is being examined.
    examining: BTreeSet<u64>,
    reports: BTreeMap<u64, Report>,
    watcher: Arc<Mutex<HarnessWatcher>>,
    is_scanning: bool,
    is_scan_due: bool,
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
        !self.is_scanning && !self.examining.contains(&id)
    }

    pub fn add_to(&self, mut view: SessionView) -> SessionView {
        if let Some(Report { flags, caveats }) = self.reports.get(&view.id) {
            view.flags.extend_from_slice(flags);
            view.caveats.extend_from_slice(caveats);
        }
        view
    }

    /// Takes up the turns that the last daemon did not examine.
    pub fn recover(&mut self, core: &Core, bus: &Bus) {
        let marked =
            core.ids().into_iter().filter(|id| TurnStart::of(&core.project, *id).is_marked());
        self.turns = marked.map(|id| (id, Turn::Open)).collect();
        self.scan_harness(core, bus);
    }

    pub fn follow(&mut self, core: &Core, bus: &Bus, id: u64) {
        let Some(session) = core.open_session(id) else { return };
        if session.phase().is_in_turn() {
            if self.turns.insert(id, Turn::Open) != Some(Turn::Open) {
                TurnStart::of(&core.project, id).mark();
            }
        } else if self.turns.remove(&id).is_none() || !session.has_worktree() {
            // The job that removes a worktree examines the turn that this has cut short.
        } else if awaits_first_gate(core, session) || !self.examining.insert(id) {
            self.turns.insert(id, Turn::Ended);
        } else {
            let worktree = core.worktree_of(id);
            bus.spawn(move || examine(&worktree?), move |note| Message::Examined(id, note));
        }
    }

    pub fn handle(&mut self, core: &Core, bus: &mut Bus, message: Message) {
        match message {
            Message::Examined(id, Err(_)) if core.closing_down => _ = self.examining.remove(&id),
            Message::Examined(id, note) => {
                self.examining.remove(&id);
                let failed =
                    |why| Some(format!("Edits outside its worktree may go unnamed: {why:#}"));
                if let Some(note) = note.unwrap_or_else(failed) {
                    bus.tell(id, Event::Note(note));
                }
                if !self.turns.contains_key(&id) {
                    TurnStart::of(&core.project, id).clear();
                }
                self.follow(core, bus, id);
                self.scan_harness(core, bus);
            }
            Message::ScanHarness => self.scan_harness(core, bus),
            Message::Scanned(outcome) => {
                self.is_scanning = false;
                match outcome {
                    Ok((reports, has_new_watches)) => {
                        self.reports = reports;
                        // A file may have changed between the scan and the watch.
                        self.is_scan_due |= has_new_watches;
                    }
                    Err(why) => tracing::warn!("cannot follow the harness: {why:#}"),
                }
                if self.is_scan_due {
                    self.scan_harness(core, bus);
                }
            }
        }
    }

    /// Brings the sessions' reports and the watcher up to date.
    fn scan_harness(&mut self, core: &Core, bus: &Bus) {
        self.is_scan_due = self.is_scanning;
        if self.is_scanning || !harness_edits::is_followed(&core.project) {
            return;
        }
        self.is_scanning = true;
        let (project, mailbox, watcher) =
            (core.project.clone(), bus.mailbox.clone(), self.watcher.clone());
        let scan = move || {
            let mut watcher = watcher.lock().unwrap_or_else(PoisonError::into_inner);
            let found = harness_edits::look(&project)?;
            Ok((found.reports, watcher.watch(found.targets, &mailbox)))
        };
        bus.spawn(scan, Message::Scanned);
    }
}

fn awaits_first_gate(core: &Core, session: &Session) -> bool {
    let has_begun = |status| matches!(status, GateStatus::Running | GateStatus::Waiting);
    let gates = || session::view(session, &core.rules(session)).gates;
    session.state() == State::Checking && !gates().iter().any(|gate| has_begun(gate.status))
}

fn examine(worktree: &Worktree) -> Result<Option<String>> {
    if harness_edits::is_followed(&worktree.project) {
        // An edit that the watcher has missed must be seen while the turn is still marked.
        harness_edits::look(&worktree.project)?;
    }
    main_edits::note(worktree)
}
