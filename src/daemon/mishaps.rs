//! What the daemon does about a full disk and a frozen host, and what it tells the user of mishaps.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::Signal;

use super::core::{Core, Entry};
use crate::files;
use crate::process::presence::Presence;
use crate::protocol::host::ToHost;
use crate::session::Origin;
use crate::session::event::{Command, Event, Verdict};
use crate::session::outcome::{Checked, JobError, JobResult};

const ROOM_RETRY: Duration = Duration::from_secs(2);
const NEWS_SHOWN_FOR: Duration = Duration::from_secs(10 * 60);
/// Twice what a host takes to kill an agent that ignores SIGHUP.
const STOP_PATIENCE: Duration = Duration::from_secs(15);

/// Why a session has no snapshot, if something was deleted or moved by hand.
#[derive(Debug, thiserror::Error)]
pub enum Loss {
    #[error(
        "{what}. `spinney restore {name}` repairs it. Deleted files come back from a snapshot, \
         which has no ignored ones and may have some that the agent last deleted"
    )]
    Deleted { what: String, name: String },
    #[error("the worktree was moved to {}. `spinney restore {name}` goes on there", to.display())]
    Moved { to: PathBuf, name: String },
}

#[derive(Default)]
pub struct Mishaps {
    /// What was repaired at the start.
    news: Option<String>,
    /// Why nothing can be written, while that lasts.
    obstacle: Option<String>,
    /// The sessions whose gate failed meanwhile.
    to_check: BTreeSet<u64>,
}

impl Mishaps {
    pub fn new(news: Option<String>) -> Self {
        Self { news, ..Self::default() }
    }

    /// The user has acted since, so they have had their chance to read it.
    pub fn drop_news(&mut self) {
        self.news = None;
    }
}

impl Core {
    pub fn mishap_notice(&self) -> Option<String> {
        let Mishaps { news, obstacle, .. } = &self.mishaps;
        let unstored = || self.sessions.values().find_map(Entry::why_unstored);
        let why = obstacle.as_deref().or_else(unstored);
        let cut_off = || self.sessions.values().find_map(|entry| entry.link_notice.clone());
        why.map(|why| format!("Sessions wait: {why}")).or(news.clone()).or_else(cut_off)
    }

    pub fn spread_news(&self) {
        if let Some(news) = &self.mishaps.news {
            tracing::warn!("{news}");
            self.after(NEWS_SHOWN_FOR, |core| core.mishaps.drop_news());
        }
    }

    /// For after a failure. If a disk is to blame, says why, and has sessions go on when it is well.
    pub fn suspect_disk(&mut self) -> Option<String> {
        if self.mishaps.obstacle.is_none() {
            self.mishaps.obstacle = Some(self.obstacle_to_writing()?);
            self.after(ROOM_RETRY, Self::go_on_if_writable);
        }
        self.mishaps.obstacle.clone()
    }

    /// A gate that failed on a full disk says nothing about the code, so the agent is not told.
    pub fn excuse_gate(&mut self, id: u64, result: &mut JobResult<Checked>) {
        let has_failed = match result {
            Ok(Checked::Ran(run)) => matches!(run.verdict, Verdict::Failed(_)),
            Ok(Checked::SetupFailed(_)) => true,
            Err(error) => !matches!(error, JobError::Cancelled),
        };
        if let Some(why) = has_failed.then(|| self.suspect_disk()).flatten() {
            self.mishaps.to_check.insert(id);
            *result = Err(JobError::Failed(why));
        }
    }

    fn obstacle_to_writing(&self) -> Option<String> {
        // The folder above an adopted worktree need not be the user's.
        let made =
            self.open_sessions().filter(|it| !matches!(it.spec.origin, Origin::Adopted { .. }));
        let roots = made.filter_map(|session| session.spec.worktree.parent());
        let own = [&*self.project.state, &*self.project.git_dir];
        let dirs: BTreeSet<_> = roots.chain(own).collect();
        dirs.into_iter().find_map(files::obstacle_to_writing)
    }

    fn go_on_if_writable(&mut self) {
        self.mishaps.obstacle = None;
        if self.suspect_disk().is_some() {
            return;
        }
        self.tell_all(Event::NeedSnapshot);
        for id in std::mem::take(&mut self.mishaps.to_check) {
            // One that refuses has moved on since.
            let _ = self.command(id, Command::Check { again: false }, None);
        }
    }

    /// Shuts down a session that cannot be stored. A host that is told to quit reports no exit, so
    /// the next daemon finds what a reboot leaves.
    pub fn end_unrecorded(&self, id: u64) {
        self.sessions.get(&id).into_iter().for_each(|entry| entry.cancel.cancel());
        let host = Presence::in_dir(&self.project.history_dir(id));
        host.signal(Signal::TERM);
        host.signal(Signal::CONT);
    }

    /// Thaws a host that was stopped, and kills one that still does not obey.
    pub fn stop_agent(&self, id: u64) {
        self.send_to_host(id, ToHost::Stop);
        let host = Presence::in_dir(&self.project.history_dir(id));
        host.signal(Signal::CONT);
        let run = move |core: &Self| core.sessions.get(&id)?.session.marker().cloned();
        let asked = run(self);
        self.after(STOP_PATIENCE, move |core| {
            if asked.is_some() && run(core) == asked {
                host.signal(Signal::KILL);
            }
        });
    }
}
