//! Where a session is in its life.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::landing::Approval;
use super::queue::Batch;
use super::view::{Reason, State};
use crate::git::{CommitId, TreeId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Queued,
    Preparing,
    Restoring,
    Working,
    Checking,
    Ready,
    /// A question whose turn has ended with no change to a file.
    Answered,
    NeedsYou {
        reason: Reason,
        detail: String,
        next: Next,
    },
    Paused(Next),
    /// The base is being merged into `tree`.
    Syncing {
        /// By the user, and not for a conflict that GitHub reports.
        #[serde(default)]
        is_asked: bool,
        tree: TreeId,
        before: Box<Phase>,
    },
    Landing(Approval),
    /// Finished, but for stopping the agent and removing the worktree.
    Closing(End),
    Closed(End),
    /// Still landed, until the base has been taken back.
    Undoing(End),
    /// The files are being changed for the user.
    Rewriting {
        rewrite: super::event::Rewrite,
        asked: Timestamp,
        before: Box<Phase>,
    },
    Pull(PullStage),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PullStage {
    /// The files are as they were approved and pushed.
    Open,
    /// What others pushed is being merged into `tree`.
    Following { tree: TreeId },
    /// GitHub has merged `head` as `commit`, which may lack some of `tree`.
    Merged { tree: TreeId, head: CommitId, commit: CommitId },
}

/// What `resume` does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Next {
    Queue,
    Prepare,
    Restore,
    Turn,
    Check,
    /// Nothing: the agent has a dialog open, and goes on when the user answers it.
    Answer,
    /// A turn. But nobody knows whether the work is done, so `check` moves the session on too.
    TurnOrCheck,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum End {
    Landed { commit: CommitId, forced: bool },
    Discarded,
}

impl Phase {
    pub fn needs_you(reason: Reason, detail: impl Into<String>, next: Next) -> Self {
        Self::NeedsYou { reason, detail: detail.into(), next }
    }

    pub fn state(&self) -> State {
        match self {
            Self::Queued => State::Queued,
            Self::Preparing | Self::Restoring => State::Preparing,
            Self::Working => State::Working,
            Self::Checking | Self::Syncing { .. } | Self::Rewriting { .. } => State::Checking,
            Self::Ready => State::Ready,
            Self::Answered => State::Answered,
            Self::NeedsYou { .. } => State::NeedsYou,
            Self::Paused(_) => State::Paused,
            Self::Landing(_) | Self::Pull(_) | Self::Closing(End::Landed { .. }) => State::Landing,
            Self::Closed(End::Landed { .. }) | Self::Undoing(_) => State::Landed,
            Self::Closing(End::Discarded) | Self::Closed(End::Discarded) => State::Discarded,
        }
    }

    pub fn reason(&self) -> Option<Reason> {
        match self {
            Self::NeedsYou { reason, .. } => Some(*reason),
            _ => None,
        }
    }

    pub fn is_in_turn(&self) -> bool {
        matches!(self, Self::Working | Self::NeedsYou { next: Next::Answer, .. })
    }

    /// It has landed or was discarded, though some work may be left to do for that.
    pub fn is_over(&self) -> bool {
        matches!(self, Self::Closing(_) | Self::Closed(_) | Self::Undoing(_))
    }

    /// What the agent drafts now can still be a part of the next approval.
    pub fn takes_texts(&self) -> bool {
        !self.is_over() && self.state() != State::Landing
    }

    pub fn approval(&self) -> Option<&Approval> {
        if let Self::Landing(approval) = self { Some(approval) } else { None }
    }

    /// The changes that the session is landing as their leader.
    pub fn batch(&self) -> Option<&Batch> {
        self.approval()?.batch()
    }

    pub fn is_syncing(&self) -> bool {
        matches!(self, Self::Syncing { .. })
    }

    pub fn is_syncing_unasked(&self) -> bool {
        matches!(self, Self::Syncing { is_asked: false, .. })
    }

    pub fn is_rewriting(&self) -> bool {
        matches!(self, Self::Rewriting { .. })
    }

    /// It has finished, and its worktree has yet to be removed.
    pub fn is_closing(&self) -> bool {
        matches!(self, Self::Closing(_))
    }

    /// Its changes are on the base, and its worktree has yet to be removed.
    pub fn has_just_landed(&self) -> bool {
        matches!(self, Self::Closing(End::Landed { .. }))
    }

    pub fn is_catching_up(&self) -> bool {
        matches!(self, Self::Pull(PullStage::Following { .. } | PullStage::Merged { .. }))
    }

    /// Only its job ends it, since the files or the base may be half-way to their next state.
    pub fn is_ended_by_job(&self) -> bool {
        self.is_committing() || self.is_syncing() || self.is_rewriting() || self.is_catching_up()
    }

    /// It is too late to take the approval back at once.
    pub fn is_committing(&self) -> bool {
        matches!(self, Self::Landing(approval) if approval.is_committing())
    }
}

/// The phase, and what only the running daemon knows of the next change to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Lifecycle {
    phase: Phase,
    /// When the state or the reason that users see last changed.
    pub since: Timestamp,
    /// The user has stopped it, and its agent or its commit has yet to end.
    #[serde(skip)]
    pub is_stop_requested: bool,
    /// A `stop` waits for the end of a phase that it may not leave.
    #[serde(skip)]
    pub is_stop_due: bool,
    /// Why a queued session waits.
    #[serde(skip)]
    pub queued_for: Option<String>,
}

impl Lifecycle {
    pub fn new(phase: Phase, since: Timestamp) -> Self {
        Self { phase, since, is_stop_requested: false, is_stop_due: false, queued_for: None }
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    /// The one place where the phase changes. An approval's stage changes in place, through
    /// [`Self::approval_mut`].
    pub fn enter(&mut self, phase: Phase) {
        self.phase = phase;
    }

    pub fn approval_mut(&mut self) -> Option<&mut Approval> {
        if let Phase::Landing(approval) = &mut self.phase { Some(approval) } else { None }
    }
}
