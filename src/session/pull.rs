//! A session's pull request, and what GitHub says about it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::view::GateStatus;
use crate::git::CommitId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRef {
    pub number: u64,
    pub url: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullStatus {
    pub state: PullState,
    pub is_draft: bool,
    /// Just after a push, this may still be the earlier commit.
    pub head: CommitId,
    /// Those of `head` alone, each name once.
    pub checks: Vec<Check>,
    /// All that trusted people have said and not resolved, oldest first.
    pub comments: Vec<Remark>,
    pub conflicts_with_base: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PullState {
    Open,
    Merged { commit: CommitId },
    Closed,
}

/// A check run or a commit status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    /// One that was cancelled or awaits approval says nothing of the code: it needs a human.
    pub status: GateStatus,
    /// Whether the base branch's protection asks for it. Without protection, none is.
    pub required: bool,
    pub url: Option<String>,
    /// The stored log of a failed GitHub Actions job.
    pub log: Option<PathBuf>,
    /// The failing part of the log, or else what the check says of its failure.
    pub excerpt: Option<String>,
}

/// A review, a comment on a line, or a comment on the whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remark {
    /// GitHub's, which an edit does not change.
    pub id: String,
    pub author: String,
    pub path: Option<String>,
    pub line: Option<u32>,
    pub text: String,
}
