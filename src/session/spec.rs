//! What is settled when a session is made.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::landing::Route;
use super::repository::{Repository, Scope};
use super::{SessionName, SubjectStyle, pull, stack};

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
    /// In place of the agent's default.
    #[serde(default)]
    pub model: Option<String>,
    /// It was started with `--ask`, so its worktree has no dependencies and needs no changes.
    #[serde(default)]
    pub is_question: bool,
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

    /// What `sync` merges in, for messages.
    pub(super) fn base_name(&self) -> String {
        self.on.as_ref().map_or_else(|| self.base.clone(), |it| it.name.to_string())
    }

    pub(super) fn route(&self) -> Route {
        if self.remote.is_some() { Route::PullRequest } else { Route::MergeQueue }
    }

    pub fn is_adopted(&self) -> bool {
        matches!(self.origin, Origin::Adopted { .. })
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
