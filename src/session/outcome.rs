//! How each kind of job can end.

use std::path::PathBuf;

use jiff::Timestamp;

use super::changes::Snapshot;
use super::event::{GateRun, Job, Rewrite};
use super::pull::{PullJob, PullRef, Push, Pushed};
use super::queue::{Batch, Member};
use crate::git::CommitId;

pub type JobResult<T> = Result<T, JobError>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum JobError {
    #[error("it was cancelled")]
    Cancelled,
    /// The remote or GitHub did not answer, so the same job may succeed later.
    #[error("{why}")]
    Unreachable { why: String, until: Option<Timestamp> },
    #[error("{0}")]
    Failed(String),
}

impl JobError {
    /// What the user is told. A job that was cancelled has not failed: it starts again if it is
    /// still wanted.
    pub fn failure(self) -> Option<String> {
        match self {
            Self::Cancelled => None,
            Self::Unreachable { why, .. } | Self::Failed(why) => Some(why),
        }
    }
}

/// A job's result, with as much of the job as is needed to act on it.
#[derive(Clone, Debug)]
pub enum Outcome {
    Prepare(JobResult<Vec<String>>),
    Restore(JobResult<Restored>),
    Gate {
        name: String,
        definition: String,
        snapshot: Snapshot,
        result: JobResult<Checked>,
    },
    GateOnBase {
        name: String,
        snapshot: Snapshot,
        fails: JobResult<bool>,
    },
    Combine(JobResult<Merged>),
    Rewrite(Rewrite, JobResult<Rewritten>),
    Assemble(Vec<Member>, JobResult<Assembled>),
    Commit(JobResult<Committed>),
    GoOn(JobResult<Merged>),
    Push(Push, JobResult<Sent>),
    Follow(JobResult<Followed>),
    Conclude(JobResult<Concluded>),
    Remove(JobResult<Removed>),
    /// With what became of the base.
    Undo(JobResult<String>),
}

#[derive(Clone, Debug)]
pub enum Restored {
    Ready {
        notes: Vec<String>,
    },
    /// The worktree is there now, and has yet to be restored.
    Moved(PathBuf),
}

#[derive(Clone, Debug)]
pub enum Checked {
    Ran(Box<GateRun>),
    SetupFailed(String),
}

#[derive(Clone, Debug)]
pub enum Merged {
    Clean {
        snapshot: Snapshot,
        /// The commits that were merged in, one to a line.
        news: String,
    },
    Conflict(Vec<String>),
    /// The files are no longer those that the job was for.
    Edited,
}

#[derive(Clone, Copy, Debug)]
pub enum Rewritten {
    Done,
    Edited,
}

#[derive(Clone, Debug)]
pub enum Assembled {
    Ready(Batch),
    /// The first change conflicts with the base.
    Conflict,
    /// Its worktree no longer holds what was approved.
    Edited,
}

#[derive(Clone, Debug)]
pub enum Committed {
    Landed {
        commit: CommitId,
        /// The rest of its batch, by session.
        others: Vec<(u64, CommitId)>,
    },
    BaseMoved,
    /// With what the user is told.
    HookRewrote(String),
}

#[derive(Clone, Debug)]
pub enum Sent {
    Pushed {
        head: Pushed,
        pull: PullRef,
    },
    /// The pull request turned out to be merged or closed, so nothing was pushed.
    NoLongerOpen,
    /// The base or the pull request's branch has new commits.
    Outdated,
    Edited,
    HookRewrote(String),
}

#[derive(Clone, Debug)]
pub enum Followed {
    To(Pushed),
    Conflict(Vec<String>),
    Edited,
}

#[derive(Clone, Debug)]
pub enum Concluded {
    Landed(CommitId),
    /// The worktree has changes that the merge lacks.
    LeftOver,
    Edited,
}

#[derive(Clone, Debug)]
pub enum Removed {
    Gone {
        notes: Vec<String>,
    },
    /// The worktree stays for now.
    Locked(crate::git::locks::Locked),
}

impl Job {
    pub fn ended_by(self, error: JobError) -> Outcome {
        match self {
            Self::Prepare => Outcome::Prepare(Err(error)),
            Self::Restore { .. } => Outcome::Restore(Err(error)),
            Self::Gate { name, definition, snapshot, .. } => {
                Outcome::Gate { name, definition, snapshot, result: Err(error) }
            }
            Self::GateOnBase { name, snapshot, .. } => {
                Outcome::GateOnBase { name, snapshot, fails: Err(error) }
            }
            Self::Combine { .. } => Outcome::Combine(Err(error)),
            Self::Rewrite { rewrite, .. } => Outcome::Rewrite(rewrite, Err(error)),
            Self::Assemble(members) => Outcome::Assemble(members, Err(error)),
            Self::Commit(_) => Outcome::Commit(Err(error)),
            Self::GoOn { .. } => Outcome::GoOn(Err(error)),
            Self::Pull(PullJob::Push(push)) => Outcome::Push(push, Err(error)),
            Self::Pull(PullJob::Follow { .. }) => Outcome::Follow(Err(error)),
            Self::Pull(PullJob::Conclude { .. }) => Outcome::Conclude(Err(error)),
            Self::Remove => Outcome::Remove(Err(error)),
            Self::Undo { .. } => Outcome::Undo(Err(error)),
        }
    }
}
