//! Notices a full or read-only disk, and has sessions go on when it can be written again.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::daemon::bus::{self, Bus};
use crate::daemon::core::{Core, Entry};
use crate::files;
use crate::session::event::{Command, Event, Verdict};
use crate::session::outcome::{Checked, JobError, JobResult};

const ROOM_RETRY: Duration = Duration::from_secs(2);
const REPAIRS_SHOWN_FOR: Duration = Duration::from_secs(10 * 60);

pub enum Message {
    CheckAgain,
    ForgetRepairs,
}

pub struct Disk {
    /// What was put right when the daemon started, until the user has had a chance to read it.
    repairs: Option<String>,
    /// Why nothing can be written, while that lasts.
    obstacle: Option<String>,
    /// The sessions whose gate failed meanwhile.
    to_check: BTreeSet<u64>,
}

impl Disk {
    pub fn new(repairs: Option<String>) -> Self {
        Self { repairs, obstacle: None, to_check: BTreeSet::new() }
    }

    pub fn announce_repairs(&self, bus: &Bus) {
        if let Some(repairs) = &self.repairs {
            tracing::warn!("{repairs}");
            bus.after(REPAIRS_SHOWN_FOR, Message::ForgetRepairs);
        }
    }

    pub fn forget_repairs(&mut self) {
        self.repairs = None;
    }

    pub fn notice(&self, core: &Core) -> Option<String> {
        let why = self.obstacle.as_deref().or_else(|| core.entries().find_map(Entry::why_unstored));
        why.map(|why| format!("Sessions wait: {why}")).or(self.repairs.clone())
    }

    /// For after a failure. If a disk is to blame, says why.
    pub fn check(&mut self, core: &Core, bus: &Bus) -> Option<String> {
        if self.obstacle.is_none() {
            self.obstacle = Some(obstacle_to_writing(core)?);
            bus.after(ROOM_RETRY, Message::CheckAgain);
        }
        self.obstacle.clone()
    }

    /// A gate that failed on a full disk says nothing about the code, so the agent is not told.
    pub fn mark_disk_full_failure(
        &mut self,
        core: &Core,
        bus: &Bus,
        id: u64,
        result: &mut JobResult<Checked>,
    ) {
        let has_failed = match result {
            Ok(Checked::Ran(run)) => matches!(run.verdict, Verdict::Failed(_)),
            Ok(Checked::SetupFailed(_)) => true,
            Err(error) => !matches!(error, JobError::Cancelled),
        };
        if let Some(why) = has_failed.then(|| self.check(core, bus)).flatten() {
            self.to_check.insert(id);
            *result = Err(JobError::Failed(why));
        }
    }

    pub fn handle(&mut self, core: &Core, bus: &mut Bus, message: Message) {
        let Message::CheckAgain = message else { return self.forget_repairs() };
        self.obstacle = None;
        if self.check(core, bus).is_none() {
            bus.then(bus::Message::AllSessions(Event::NeedSnapshot));
            for id in std::mem::take(&mut self.to_check) {
                bus.then(bus::Message::Command(id, Command::Check { again: false }));
            }
        }
    }
}

fn obstacle_to_writing(core: &Core) -> Option<String> {
    // The folder above an adopted worktree need not be the user's.
    let made = core.open_sessions().filter(|it| !it.spec.is_adopted());
    let roots = made.filter_map(|session| session.spec.worktree.parent());
    let own = [&*core.project.state, &*core.project.git_dir];
    BTreeSet::from_iter(roots.chain(own)).into_iter().find_map(files::obstacle_to_writing)
}
