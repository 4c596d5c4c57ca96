//! Starts each session's job on a thread, and holds its clean checkout from one gate to the next.

use std::collections::BTreeMap;

use anyhow::Result;

use super::disk::Disk;
use super::outside_edits;
use super::pools::{self, Upkeep};
use super::servers::Port;
use crate::agent::memory;
use crate::daemon::bus::{self, Bus};
use crate::daemon::core::Core;
use crate::daemon::jobs::{HeldCheck, JobRunner, ParentWork};
use crate::process::{Cancel, Scope};
use crate::session::event::{Event, Job, Progress};
use crate::session::outcome::{Committed, Concluded, JobError, Outcome};
use crate::session::{self, Session};

pub enum Message {
    Ended(u64, Box<Outcome>),
    CheckoutFreed,
}

#[derive(Default)]
pub struct Jobs {
    /// Ends each session's latest job.
    cancels: BTreeMap<u64, Cancel>,
    checks: BTreeMap<u64, HeldCheck>,
    /// Clean checkouts that are being given up, whose `on_remove` a shutdown waits for.
    checks_ending: usize,
}

impl Jobs {
    /// `server` is the port of a server that has to be gone before the job begins.
    pub fn start(&mut self, core: &Core, bus: &Bus, id: u64, job: Job, server: Option<Port>) {
        let Some(entry) = core.entry(id) else { return };
        let members = match &job {
            Job::Assemble(members) => members.iter().collect(),
            Job::Commit(batch) => batch.members().collect(),
            _ => Vec::new(),
        };
        let others: Vec<_> = members.iter().filter_map(|it| core.worktree_of(it.id).ok()).collect();
        let (worktree, parent) = (core.worktree_of(id), parent_work(core, &entry.session));
        let (spec, workspace) =
            (entry.session.spec.clone(), core.workspace(entry.user_env.clone()));
        let has_landed = job == Job::Remove && entry.session.phase().has_just_landed();
        let lessons =
            if has_landed { entry.session.review().approved_lessons() } else { Vec::new() };
        let check = match job {
            Job::Gate { .. } if is_checking(core, &entry.session) => {
                self.checks.entry(id).or_default().clone()
            }
            _ => HeldCheck::default(),
        };
        let (cancel, mailbox, started) = (Cancel::default(), bus.mailbox.clone(), job.clone());
        self.cancels.insert(id, cancel.clone());

        let work = move || {
            let _scope = Scope::cancelled_by(&cancel);
            // `on_remove` may need what the server holds, such as its database.
            let _held = server.as_ref().map(Port::hold);
            let report = |it| mailbox.send(bus::Message::Session(id, Event::Progress(it)));
            for (role, text) in &lessons {
                if let Err(error) = memory::keep(&workspace.project, &spec.name, *role, text) {
                    report(Progress::Note(format!("The lessons were not kept: {error:#}")));
                }
            }
            JobRunner {
                worktree: &worktree?,
                others: &others,
                parent: parent.as_ref(),
                spec: &spec,
                workspace: &workspace,
                check: &check,
                has_landed,
                cancel: &cancel,
                report: &report,
            }
            .run(job)
            // A git command that was cut short is no fault of the session's.
            .map_err(|error| if cancel.is_cancelled() { JobError::Cancelled.into() } else { error })
        };
        bus.spawn(work, move |result: Result<Outcome>| {
            let failed = |error: anyhow::Error| JobError::Failed(format!("{error:#}"));
            let ended =
                |error: anyhow::Error| started.ended_by(error.downcast().unwrap_or_else(failed));
            Message::Ended(id, result.unwrap_or_else(ended).into())
        });
    }

    pub fn cancel(&self, id: u64) {
        self.cancels.get(&id).into_iter().for_each(Cancel::cancel);
    }

    /// Gives up the session's clean checkout once no gate is left to run in it.
    pub fn follow(&mut self, core: &Core, bus: &Bus, id: u64) {
        let is_needed =
            !core.closing_down && core.open_session(id).is_some_and(|it| is_checking(core, it));
        if !is_needed && let Some(held) = self.checks.remove(&id) {
            self.checks_ending += 1;
            let end = move || {
                held.end();
                Ok(())
            };
            bus.spawn(end, |_| Message::CheckoutFreed);
        }
    }

    pub fn is_ending_checks(&self) -> bool {
        self.checks_ending > 0
    }

    pub fn forget(&mut self, id: u64) {
        self.cancels.remove(&id);
    }

    pub fn handle(&mut self, core: &Core, bus: &mut Bus, disk: &mut Disk, message: Message) {
        let Message::Ended(id, mut outcome) = message else {
            self.checks_ending -= 1;
            return bus.then(pools::Message::Request(Upkeep::Tidy));
        };
        // A question needs no dependencies, and is no sign that a session will.
        let is_question = core.open_session(id).is_some_and(|it| it.spec.is_question);
        let restock =
            pools::Message::Request(if is_question { Upkeep::Tidy } else { Upkeep::Refill });
        match &mut *outcome {
            Outcome::Gate { result, .. } => disk.mark_disk_full_failure(core, bus, id, result),
            Outcome::Commit(Ok(Committed::Landed { others, .. })) => {
                bus.then(restock);
                // They are stored first, since only this job's outcome can tell them.
                others.iter().for_each(|(other, it)| bus.tell(*other, Event::Carried(it.clone())));
            }
            Outcome::Prepare(_)
            | Outcome::Restore(_)
            | Outcome::Conclude(Ok(Concluded::Landed(_))) => bus.then(restock),
            _ => {}
        }
        if matches!(*outcome, Outcome::Remove(_) | Outcome::Restore(_) | Outcome::GoOn(_)) {
            bus.then(outside_edits::Message::ScanHarness);
        }
        bus.tell(id, Event::JobEnded(*outcome));
    }
}

fn parent_work(core: &Core, child: &Session) -> Option<ParentWork> {
    let parent = core.session(child.spec.on.as_ref()?.id).ok()?;
    let worktree = core.worktree_of(parent.spec.id).ok()?;
    Some(ParentWork { worktree, pushed: session::builds_on_pushed(child, &parent) })
}

/// Whether it has a command gate to run, which needs a clean checkout.
fn is_checking(core: &Core, session: &Session) -> bool {
    session::tree_being_checked(session, &core.rules(session)).is_some()
}
