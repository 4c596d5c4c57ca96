//! What goes into the state machine, and what it asks for.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::changes::Snapshot;
use super::host_event::Numbered;
use super::view::{Cause, Criterion, Finding, Flag, TestCounts, Usage};
use super::{AgentText, Conversation, Reporting};
use crate::config::{GateKind, When};
use crate::git::{CommitId, TreeId};
use crate::lock::status::LockStatus;
use crate::process::tree::Marker;

/// The world around a session at the moment of an event.
#[derive(Clone, Debug)]
pub struct Rules<'a> {
    pub now: Timestamp,
    /// The time on the daemon's own clock, for alarms.
    pub clock: Duration,
    pub turn_timeout: Duration,
    pub agent: Option<&'a crate::config::Agent>,
    pub gates: &'a [GateRule],
    /// Stands for the settings on which flags depend.
    pub inspection: &'a str,
    pub max_fix_rounds: u32,
    /// Why no agent may start and nothing may land.
    pub hold: Option<&'a str>,
    /// That of the session on whose work it started.
    pub parent: Option<super::stack::ParentState>,
    pub locks: &'a [LockStatus],
    /// The daemon is exiting: jobs stop, and none starts.
    pub closing_down: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GateRule {
    pub name: String,
    /// Stands for everything in the config that can change the result.
    pub definition: String,
    pub command: Option<String>,
    pub required: bool,
    pub when: When,
    pub kind: GateKind,
    /// Its result depends on what differs from the base, and not on the files alone.
    pub reads_changes: bool,
    /// Shown only when it fails, and no reason to call a session checked.
    pub is_built_in: bool,
}

#[derive(Clone, Debug)]
pub enum Event {
    Command(Command),
    Agent(AgentEvent),
    /// Files may have changed.
    FilesChanged,
    /// Nothing is to be decided before a snapshot that starts after now.
    NeedSnapshot,
    SnapshotEnded(SnapshotResult),
    /// Its folder, its files or its branch were deleted. Comes before the snapshot that found out.
    WorktreeLost(String),
    Scanned(Result<Inspection, String>),
    Checkpointed,
    CheckpointFailed {
        why: String,
        /// A disk is full or read-only.
        lacks_room: bool,
    },
    Progress(Progress),
    JobEnded(super::outcome::Outcome),
    Admission(Admission),
    Queue(super::queue::Order),
    /// It has landed in a batch that another session led.
    Carried(CommitId),
    /// A conflict was resolved with no change to a file.
    Resolved,
    /// What GitHub says of the pull request, or why it says nothing.
    Pull(Result<super::pull::PullStatus, String>),
    /// Something that the user should know, and that no job has found.
    Note(String),
    /// The rules changed.
    Reconsider,
}

#[derive(Clone, Debug)]
pub enum Command {
    Send(String),
    /// With the comments that wait.
    Reject(String),
    /// Its agent must have stopped.
    HandOff(Successor),
    Review(super::review::ReviewChange),
    Check {
        again: bool,
    },
    Approve {
        tree: Option<TreeId>,
        force: bool,
        message: String,
        keeps: bool,
        /// What is to land, if not all.
        part: Option<TreeId>,
    },
    /// As a draft pull request.
    Publish {
        tree: Option<TreeId>,
        force: bool,
    },
    Sync,
    Rewrite(Rewrite),
    Stop,
    Resume,
    Discard,
    Restore,
    Undo {
        force: bool,
    },
}

/// The agent that takes a session over.
#[derive(Clone, Debug)]
pub struct Successor {
    pub agent: String,
    pub model: Option<String>,
    /// From the user.
    pub message: Option<String>,
    /// An id that no conversation has had.
    pub conversation: String,
}

/// Makes the worktree's files the tree `to`, provided that they are still `from`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewrite {
    pub from: TreeId,
    pub to: TreeId,
    /// Of the checkpoint that keeps `from`.
    pub label: String,
    /// For the agent, with its next message.
    pub note: String,
}

/// What the queue says to a session that has not started.
#[derive(Clone, Debug)]
pub enum Admission {
    Start,
    Wait(String),
    /// A session that had to land first never will.
    Blocked(String),
}

#[derive(Clone, Debug)]
pub enum AgentEvent {
    /// The daemon is connected to the host, newly or again.
    Connected {
        pid: u32,
        marker: Marker,
        reporting: Reporting,
        last_event: u64,
    },
    FailedToStart(String),
    Host(Numbered),
    Inbox(InboxMessage),
    /// The transcript has been read. The usage is zero if it told of none.
    Used {
        conversation: String,
        usage: Usage,
    },
    /// A hook holds back the agent's dialog for this permission, or no longer does.
    Held(Option<String>),
    /// The host has gone without a word, and so have the agent's processes.
    Lost,
}

/// What an agent's hooks and `spinney report` leave in the inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum InboxMessage {
    Done { summary: Option<String> },
    Blocked { question: Option<String> },
    Hook(Hook),
    Plan { text: String },
    Draft { kind: super::texts::DraftKind, text: String },
    Lesson { role: super::texts::Role, text: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    pub conversation: String,
    pub transcript: Option<PathBuf>,
    /// The pid of the agent that ran it, if that can be told.
    pub sender: Option<u32>,
    pub usage: Option<Usage>,
    pub event: HookEvent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum HookEvent {
    /// `switched`: the user left one conversation for another.
    Opened {
        switched: bool,
    },
    Prompted,
    AsksPermission {
        detail: String,
    },
    AsksQuestion {
        detail: String,
    },
    /// In a few words, such as `npm test`.
    UsesTool {
        what: String,
    },
    UsedTool,
    Interrupted,
    Stopped {
        summary: Option<String>,
        has_background_work: bool,
    },
    Failed {
        detail: String,
    },
}

#[derive(Clone, Debug)]
pub struct SnapshotResult {
    pub snapshot: Result<Snapshot, String>,
    /// The files that differ from the session's last snapshot.
    pub edited: Vec<Edited>,
    /// It may lack edits that the watcher has yet to report, so no decision rests on it.
    pub is_provisional: bool,
}

#[derive(Clone, Debug)]
pub struct Edited {
    pub path: String,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// By the name of the scan.
    pub runs: std::collections::HashMap<String, GateRun>,
    pub flags: Vec<Flag>,
    /// Lines.
    pub added: usize,
    pub removed: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Launch {
        conversation: Conversation,
        message: Option<AgentText>,
    },
    Deliver {
        id: u64,
        text: AgentText,
        seen: u64,
    },
    /// Whether the agent has a dialog open.
    Dialog(bool),
    StopAgent,
    /// Answered with [`AgentEvent::Used`].
    ReadTranscript {
        conversation: String,
        transcript: PathBuf,
    },
    Snapshot(Accuracy),
    Scan {
        snapshot: Snapshot,
        names: Vec<String>,
    },
    Checkpoint {
        snapshot: Snapshot,
        label: String,
    },
    Run(Job),
    /// The job still ends with an outcome.
    CancelJob,
}

/// How sure a snapshot has to be of the files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Accuracy {
    /// It may lack edits that the watcher has yet to report.
    Provisional,
    /// It has every edit whose writer has closed the file.
    Exact,
    /// It also has what no watcher sees: writes through `mmap`, or through a hard link from outside.
    FullScan,
}

/// Slow work on the worktree. A session has one at a time, and each can be repeated.
#[derive(Clone, Debug, PartialEq)]
pub enum Job {
    Prepare,
    Restore {
        /// Its work has landed, so it goes on from the base.
        reopens: bool,
    },
    Gate {
        name: String,
        definition: String,
        snapshot: Snapshot,
        run: u64,
        /// The snapshot has the changes of other sessions too.
        is_shared: bool,
    },
    /// Finds out whether the gate also fails where the change starts.
    GateOnBase {
        name: String,
        definition: String,
        snapshot: Snapshot,
    },
    Combine {
        approved: TreeId,
        /// By `sync`, which also lets in what a stranger has pushed.
        is_asked: bool,
        /// The number of a pull request that was stacked on another, and now goes to the base.
        retarget: Option<u64>,
    },
    Rewrite {
        rewrite: Rewrite,
        /// Tells it from an earlier one between the same trees.
        asked: Timestamp,
    },
    Assemble(Vec<super::queue::Member>),
    Commit(super::queue::Batch),
    /// Brings the base into a session that has landed and is kept.
    GoOn {
        approved: TreeId,
    },
    Pull(super::pull::PullJob),
    Remove,
    Undo {
        force: bool,
    },
}

#[derive(Clone, Debug)]
pub enum Progress {
    Doing(String),
    /// Something that the user should know, however the job ends.
    Note(String),
    /// One of the repository's set-up commands has begun to write here.
    SettingUp {
        what: String,
        log: PathBuf,
    },
    ReviewerUsed(Usage),
    GateWaiting {
        resource: String,
        log: PathBuf,
    },
    GateRunning {
        log: PathBuf,
    },
}

/// One run of one gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateRun {
    pub verdict: Verdict,
    pub tests: Option<TestCounts>,
    pub findings: Vec<Finding>,
    pub criteria: Vec<Criterion>,
    pub artifacts: Vec<PathBuf>,
    /// For what the run saw that is in no tree.
    #[serde(default)]
    pub flags: Vec<Flag>,
    /// Sentences that say what makes a pass less than plain.
    #[serde(default)]
    pub caveats: Vec<String>,
    /// The ignored or edited files of the agent's worktree that the clean checkout lacked.
    #[serde(default)]
    pub unseen: Vec<String>,
    pub duration: Duration,
    pub log: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Passed,
    /// None of its `paths` changed.
    Skipped,
    Failed(Failure),
    /// A reviewer holds that no patch will do. With why.
    Rejected(String),
    NeedsHuman(String),
}

impl GateRun {
    pub fn of(verdict: Verdict) -> Self {
        let (findings, criteria, artifacts, flags, caveats, unseen) = Default::default();
        Self {
            verdict,
            tests: None,
            findings,
            criteria,
            artifacts,
            flags,
            caveats,
            unseen,
            duration: Duration::ZERO,
            log: None,
        }
    }

    pub fn could_not_run(why: &str) -> Self {
        Self::of(Verdict::Failed(Failure::infra(format!("could not run: {why}"))))
    }
}

impl Failure {
    pub fn infra(detail: String) -> Self {
        Self { cause: Cause::Infra, detail, excerpt: String::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    /// Completes "the gate …", as in "exited with 1".
    pub detail: String,
    /// The part of the output that the agent is sent.
    pub excerpt: String,
}
