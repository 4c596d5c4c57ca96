//! The texts that an agent drafts and the user approves: what is posted, and lessons.

use serde::{Deserialize, Serialize};

/// A text that is published, or kept, when the session lands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DraftKind {
    CommitMessage,
    /// The title on the first line, then the body.
    PullRequest,
    IssueComment,
    EngineerLessons,
    ReviewerLessons,
}

/// Whom a lesson is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Role {
    Engineer,
    Reviewer,
}

impl Role {
    pub const ALL: [Self; 2] = [Self::Engineer, Self::Reviewer];

    pub fn word(self) -> &'static str {
        match self {
            Self::Engineer => "engineer",
            Self::Reviewer => "reviewer",
        }
    }

    pub fn lessons(self) -> DraftKind {
        match self {
            Self::Engineer => DraftKind::EngineerLessons,
            Self::Reviewer => DraftKind::ReviewerLessons,
        }
    }
}

impl DraftKind {
    pub const ALL: [Self; 5] = [
        Self::CommitMessage,
        Self::PullRequest,
        Self::IssueComment,
        Self::EngineerLessons,
        Self::ReviewerLessons,
    ];

    pub fn heading(self) -> &'static str {
        match self {
            Self::CommitMessage => "Commit message",
            Self::PullRequest => "Pull request",
            Self::IssueComment => "Issue comment",
            Self::EngineerLessons => "Lessons",
            Self::ReviewerLessons => "Review lessons",
        }
    }

    /// A blank one means none, where for the others it brings the default back.
    pub fn is_optional(self) -> bool {
        !matches!(self, Self::CommitMessage | Self::PullRequest)
    }

    pub fn is_lessons(self) -> bool {
        matches!(self, Self::EngineerLessons | Self::ReviewerLessons)
    }
}
