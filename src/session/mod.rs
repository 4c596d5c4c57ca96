//! A session's life as a pure state machine, and the plain data that describes it.
//!
//! [`Session::step`] records an event, then compares what the state calls for with what is under
//! way and returns the difference as effects. A restart forgets what was under way and does the same.

mod advance;
mod agent;
mod alarms;
pub mod changes;
mod checking;
pub mod checkpoints;
mod checks;
mod churn;
mod commands;
pub mod comment;
mod commit_message;
pub mod conflict;
pub mod credit;
mod describe;
pub mod event;
pub mod flags;
mod gates;
pub mod host_event;
mod jobs;
mod keeping;
mod landing;
mod mishaps;
pub mod name;
pub mod outcome;
mod own_lock;
mod phase;
pub mod plan;
#[cfg(test)]
mod properties;
pub mod pull;
mod pull_request;
pub mod queue;
mod reopen;
pub mod repository;
pub mod review;
mod rewriting;
mod sight;
mod signals;
pub mod stack;
mod sync;
pub mod texts;
mod turn;
mod undo;
pub mod view;

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use agent::{Conversation, Reporting};
pub use commands::GO_ON;
pub use commit_message::SubjectStyle;
pub use keeping::Retention;
pub use mishaps::Remains;
pub use name::SessionName;

use agent::{Message, Process};
use changes::Snapshot;
use checks::Checks;
use event::{Effect, Event, Rules};
use jobs::RunningJob;
use phase::Phase;
use pull_request::PullRequest;
use repository::{Repository, Scope};
use view::{Conflict, State};

/// What is settled when a session is made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub id: u64,
    pub name: SessionName,
    pub title: String,
    pub issue: Option<String>,
    /// Set if the issue is one on GitHub.
    #[serde(default)]
    pub issue_repository: Option<Repository>,
    pub agent: String,
    pub branch: String,
    pub origin: Origin,
    pub base: String,
    pub worktree: PathBuf,
    pub port: u16,
    /// The sessions that must land first.
    pub after: Vec<u64>,
    /// The session on whose work it builds, until that has landed.
    #[serde(default)]
    pub on: Option<stack::Parent>,
    /// It starts from the remote's `base`, and lands through a pull request.
    #[serde(default)]
    pub remote: Option<pull::Remote>,
    /// That of the base's log, for the commit message that is made from the title.
    #[serde(default)]
    pub subject_style: SubjectStyle,
}

impl Spec {
    /// Its issue, if that is one of `scope`.
    pub fn issue_in(&self, scope: &Scope) -> Option<&str> {
        self.issue.as_deref().filter(|_| Scope::of(self.issue_repository.as_ref()) == *scope)
    }

    pub fn github_issue(&self) -> Option<(&Repository, u32)> {
        Some((self.issue_repository.as_ref()?, self.issue.as_ref()?.parse().ok()?))
    }
}

/// Who made the branch and the worktree.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    NewBranch,
    ExistingBranch,
    /// The user made both. Without a task, no agent starts until it is sent a message.
    Adopted {
        has_task: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub spec: Spec,
    phase: Phase,
    pub since: Timestamp,
    /// The worktree is there and ready for use.
    prepared: bool,
    /// It has had a worktree, so there is work to bring back even after a restore that failed.
    #[serde(default)]
    has_saved_work: bool,
    notes: Vec<String>,
    setup_log: Option<PathBuf>,

    conversation: Conversation,
    process: Process,
    /// The last run that exited. Its host may still be there, waiting to hear that this is stored.
    retired: Option<crate::process::tree::Marker>,
    outbox: Vec<Message>,
    last_message: u64,
    /// What the agent is told with its next message.
    #[serde(default)]
    asides: Vec<String>,
    #[serde(default)]
    turns: checkpoints::Turns,
    /// By conversation.
    usage: BTreeMap<String, view::Usage>,
    /// Tries in a row that a rate limit cut short.
    retries: u32,
    awaits_retry: bool,
    summary: Option<String>,
    /// What the agent said it cannot go on without, in this turn.
    blocked_on: Option<String>,

    snapshot: Option<Snapshot>,
    #[serde(flatten)]
    checks: Checks,
    /// The resource that the agent has been found to keep from its own gates.
    kept_lock: Option<String>,
    conflict: Option<Conflict>,
    /// Why the last approval did not land.
    setback: Option<String>,
    /// What became of its landing, until the session is back to say so.
    undone: Option<String>,
    /// It has landed, and is being restored for a message.
    #[serde(default)]
    is_reopening: bool,
    #[serde(default)]
    desk: review::ReviewState,
    #[serde(default)]
    plan: Option<plan::Plan>,
    /// The undo under way runs no gates.
    #[serde(default)]
    undo_is_forced: bool,
    #[serde(default)]
    pub keeping: Retention,
    #[serde(default, rename = "published")]
    pull_request: Option<PullRequest>,
    #[serde(default)]
    stack: stack::Stack,

    #[serde(skip)]
    live: Live,
}

/// What only the running daemon knows.
#[derive(Clone, Debug, Default, PartialEq)]
struct Live {
    job: Option<RunningJob>,
    sight: sight::Sight,
    churn: churn::Churn,
    alarms: alarms::Alarms,
    /// The transcript has grown.
    usage_is_due: bool,
    /// The agent was asked to stop.
    stopping: bool,
    /// The user stopped the agent of a session that keeps its state.
    stop_requested: bool,
    /// What the host was last told about dialogs.
    dialog_told: Option<bool>,
    sync_failure: Option<String>,
    /// A checkpoint is being written.
    is_saving: bool,
    /// Tries in a row to write it that failed.
    failed_saves: u32,
    /// Why `queued` is queued.
    queued_for: Option<String>,
    place_in_queue: Option<queue::QueueView>,
    outage: Option<pull_request::Outage>,
    /// Since the last approval or `publish`.
    has_pushed: bool,
}

impl Session {
    pub fn new(spec: Spec, conversation: String, now: Timestamp) -> Self {
        let taken_up = spec.remote.as_ref().and_then(|remote| remote.taken_up.clone());
        Self {
            spec,
            pull_request: taken_up.map(|it| PullRequest::new(it.pull, it.head)),
            stack: Default::default(),
            is_reopening: false,
            phase: Phase::Queued,
            since: now,
            prepared: false,
            has_saved_work: false,
            notes: Vec::new(),
            setup_log: None,
            conversation: Conversation::unopened(conversation),
            process: Process::None,
            retired: None,
            outbox: Vec::new(),
            last_message: 0,
            asides: Vec::new(),
            turns: Default::default(),
            usage: Default::default(),
            retries: 0,
            awaits_retry: false,
            summary: None,
            blocked_on: None,
            snapshot: None,
            checks: Checks::default(),
            kept_lock: None,
            conflict: None,
            setback: None,
            undone: None,
            desk: Default::default(),
            plan: None,
            undo_is_forced: false,
            keeping: Retention::Undated,
            live: Live::default(),
        }
    }

    /// An `Err` refuses a user's command, and leaves the session as it was.
    pub fn step(&mut self, event: Event, rules: &Rules) -> Result<Vec<Effect>, String> {
        let before = (self.state(), self.phase.reason());
        match event {
            Event::Command(command) => self.obey(command, rules)?,
            Event::Agent(event) => self.hear(event, rules),
            Event::FilesChanged => {
                self.live.sight.touch();
                self.live.churn.on_touch(rules.clock);
            }
            Event::NeedSnapshot => self.live.sight.demand(),
            Event::SnapshotEnded(sighting) => self.see(sighting, rules),
            Event::WorktreeLost(why) => self.lose_worktree(why),
            Event::Scanned(outcome) => self.checks.end_scan(outcome),
            Event::Checkpointed => self.note_checkpoint(),
            Event::CheckpointFailed { why, lacks_room } => {
                self.retry_checkpoint(&why, lacks_room, rules)
            }
            Event::Progress(progress) => self.note_progress(progress, rules.now),
            Event::JobEnded(outcome) => self.finish_job(outcome, rules),
            Event::Admission(admission) => self.admit(admission),
            Event::Queue(order) => self.on_queue_order(order, rules),
            Event::Carried(commit) => self.note_carried(commit),
            Event::Resolved => self.checks.forget_scans(rules),
            Event::Pull(answer) => self.on_pull_status(answer),
            Event::Note(note) => self.add_note(note),
            Event::Reconsider => {}
        }
        let effects = self.advance(rules);
        if before != (self.state(), self.phase.reason()) {
            self.since = rules.now;
        }
        Ok(effects)
    }

    pub fn state(&self) -> State {
        self.phase.state()
    }

    pub fn reason(&self) -> Option<view::Reason> {
        self.phase.reason()
    }

    /// Nothing is left to do for it, so the daemon can forget it.
    pub fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed(_))
    }

    /// Its changes are on the base, and its worktree has yet to be removed.
    pub fn has_just_landed(&self) -> bool {
        matches!(self.phase, Phase::Closing(phase::End::Landed { .. }))
    }

    fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Closing(_) | Phase::Closed(_) | Phase::Undoing(_))
    }

    pub fn has_worktree(&self) -> bool {
        self.prepared && !self.is_over()
    }

    /// No job or snapshot is under way.
    pub fn is_at_rest(&self) -> bool {
        self.live.job.is_none()
            && !self.live.sight.is_looking()
            && !self.checks.is_scanning()
            && !self.live.is_saving
    }

    pub fn is_in_turn(&self) -> bool {
        self.phase.is_in_turn()
    }

    pub fn has_job(&self) -> bool {
        self.live.job.is_some()
    }

    pub fn has_process(&self) -> bool {
        self.process != Process::None
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.snapshot.as_ref()
    }

    /// A `stop` has taken effect, or has been overtaken.
    pub fn has_stopped(&self) -> bool {
        !self.live.stop_requested && self.live.job.as_ref().is_none_or(|job| !job.cancelled)
    }

    pub fn setback(&self) -> Option<&str> {
        self.setback.as_deref()
    }

    /// The user's check has not finished.
    pub fn is_check_due(&self) -> bool {
        self.checks.is_requested()
    }
}
