//! A session's pull request, and what GitHub says about it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::repository::Repository;
use super::view::{GateStatus, PullView, PullWord, SessionView, State};
use crate::git::{CommitId, TreeId};

/// Where a session that lands through a pull request comes from and goes to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub repository: Repository,
    pub taken_up: Option<ExistingPull>,
}

/// A pull request that was there before the session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExistingPull {
    pub pull: PullRef,
    pub head: Pushed,
    /// Without one, no agent starts until there is something to tell it.
    pub has_task: bool,
    /// Its branch is in the fork of someone who is not trusted, so only `sync` takes new commits in.
    #[serde(default)]
    pub is_strangers: bool,
}

/// A commit of the pull request's branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pushed {
    pub commit: CommitId,
    pub tree: TreeId,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PullJob {
    Push(Push),
    /// Merges what others have pushed into `tree`.
    Follow {
        tree: TreeId,
    },
    /// Finds out whether the merge of `head` as `commit` holds all of `tree`.
    Conclude {
        tree: TreeId,
        pull: PullRef,
        pushed: Pushed,
        head: CommitId,
        commit: CommitId,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Push {
    pub tree: TreeId,
    pub onto: CommitId,
    pub message: String,
    pub is_draft: bool,
    /// The open one, if there is any.
    pub pull: Option<PullRef>,
    /// The title on the first line, then the body.
    pub text: String,
    /// The text replaces that of the open pull request.
    pub is_text_new: bool,
}

impl Remote {
    /// Where fetches put `base`.
    pub fn tracking_ref(&self, base: &str) -> String {
        let Repository { remote, owner, name, .. } = &self.repository;
        match remote.contains(':') {
            true => format!("refs/remotes/{owner}-{name}/{base}"),
            false => format!("refs/remotes/{remote}/{base}"),
        }
    }
}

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
    /// Whether the base branch's protection or a ruleset asks for it.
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

impl SessionView {
    /// Why GitHub's checks do not speak for an approved session yet. Where the base requires none
    /// of them, all count.
    pub fn awaited_on_github(&self) -> Option<&'static str> {
        let pull = self.pull_request.as_ref();
        let is_merged = pull.is_some_and(|it| it.state == PullWord::Merged);
        if self.state != State::Landing || !self.lands_by_pull_request || is_merged {
            return None;
        }
        let mut checks: Vec<_> = self.gates.iter().filter(|gate| gate.on_github).collect();
        if checks.is_empty() {
            return Some("no check has reported on GitHub");
        }
        if checks.iter().any(|check| check.required) {
            checks.retain(|check| check.required);
        }
        let have_passed = checks.iter().all(|it| it.status.lets_through());
        let is_outdated = pull.is_some_and(|it| it.outdated.is_some());
        (is_outdated || !have_passed).then_some("not every required gate passed")
    }
}

impl PullView {
    /// `#42`, `#42 draft`, or `#42 (old)` while GitHub does not answer.
    pub fn label(&self) -> String {
        let state = (self.state != PullWord::Open).then(|| format!(" {}", self.state));
        let age = if self.outdated.is_some() { " (old)" } else { "" };
        format!("#{}{}{age}", self.number, state.unwrap_or_default())
    }

    /// What its label does not say, a line each.
    pub fn cautions(&self) -> Vec<String> {
        let cautions = [
            self.outdated.as_ref().map(|why| format!("as last seen: {why}")),
            self.has_unpushed_changes.then(|| "the latest changes are not pushed".into()),
            self.conflicts_with_base.then(|| "it conflicts with its base".into()),
        ];
        cautions.into_iter().flatten().collect()
    }

    pub fn describe(&self) -> String {
        [vec![format!("{} {}", self.label(), self.url)], self.cautions()].concat().join("; ")
    }
}
