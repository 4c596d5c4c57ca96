//! What clients and the daemon say to each other. A connection carries one request.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::agents::{AreFiles, GetAgents, HandOff, InstalledAgent};
use super::database::{DatabaseReset, ResetDatabase};
use super::finished::{FinishedPage, GetFinished};
use super::history::{GetDigest, GetTranscript, NoteActivity, Transcript};
use super::host::PaneSize;
use super::inbox::{AnswerItem, AskUser, EnterPane, GetInbox};
use super::output::{
    GetLog, GetPaneHistory, GetSavedScreen, GetWholeLog, LogTail, RestorePaneSocket,
    SetTerminalColor,
};
use super::overview::Overview;
use super::pane::Frame;
use super::repository::{
    EndLockHolder, GetBranches, GetSetupStatus, GetTheme, GetUndecidedDatabases, InitConfig,
    PutWaitersFirst, SetupStatus, ShareDatabases, UndecidedDatabases,
};
use super::review::{BroughtBack, GetFile, UndoDrop};
use crate::git::{CommitId, TreeId};
use crate::glyph::ARROW;
use crate::process::Env;
use crate::session::SessionName;
use crate::session::changes::{FileChange, Part, Snapshot};
use crate::session::checkpoints::{Checkpoint, Since};
use crate::session::comment::{Comment, Version};
use crate::session::dialog::Decision;
use crate::session::digest::Digest;
use crate::session::inbox::Item;
use crate::session::review::{ReviewChange, ReviewState};
use crate::session::view::{Reason, ServerView, SessionView, State};

pub const VERSION: u32 = 5;
pub const LONGEST_PROMPT: usize = 1 << 20;

/// Declares each request with the type of its answer.
macro_rules! requests {
    ($($name:ident -> $reply:ty),+ $(,)?) => {
        #[derive(Debug, Serialize, Deserialize)]
        pub enum Request { $($name($name)),+ }

        $(impl Ask for $name {
            type Reply = $reply;

            fn into_request(self) -> Request {
                Request::$name(self)
            }
        })+
    };
}

pub trait Ask {
    type Reply: Serialize + serde::de::DeserializeOwned;

    fn into_request(self) -> Request;
}

/// What travels back: the answer, or why there is none.
pub type Answer<T> = Result<T, crate::error::Error>;

requests! {
    Watch -> Overview,
    List -> Vec<SessionView>,
    GetFinished -> FinishedPage,
    Show -> SessionView,
    Find -> SessionView,
    New -> Vec<SessionView>,
    Act -> SessionView,
    ActOnAll -> Vec<SessionView>,
    ActTogether -> Vec<Answer<SessionView>>,
    GetInbox -> Vec<Item>,
    AnswerItem -> String,
    AskUser -> Option<Decision>,
    EnterPane -> (),
    Resolve -> (),
    Wait -> SessionView,
    GetReview -> Review,
    GetOpening -> Option<Review>,
    GetPatch -> serde_bytes::ByteBuf,
    ChangeReview -> ReviewState,
    AddComment -> ReviewState,
    GetComments -> Vec<Comment>,
    GetCheckpoints -> Vec<Checkpoint>,
    GetChangesSince -> Vec<FileChange>,
    GetPatchSince -> serde_bytes::ByteBuf,
    GetDropped -> serde_bytes::ByteBuf,
    NoteLook -> bool,
    Rewind -> String,
    GetIssues -> IssueList,
    GetIssueBody -> String,
    GetEvents -> Vec<TimelineEntry>,
    GetTranscript -> Transcript,
    GetDigest -> Digest,
    NoteActivity -> Option<Digest>,
    GetNotice -> Option<String>,
    GetShell -> Shell,
    OpenShell -> u32,
    GetKept -> Vec<Kept>,
    Free -> (),
    GetCaches -> Vec<Cache>,
    FreeCaches -> (),
    AcceptGitRules -> (),
    Serve -> ServerView,
    StopServing -> SessionView,
    ResetDatabase -> DatabaseReset,
    DropParts -> String,
    UndoDrop -> BroughtBack,
    GetFile -> serde_bytes::ByteBuf,
    Trust -> (),
    SetPaneSize -> (),
    GetLog -> Option<LogTail>,
    GetWholeLog -> String,
    GetSavedScreen -> Option<Frame>,
    GetPaneHistory -> String,
    RestorePaneSocket -> (),
    SetTerminalColor -> (),
    GetSetupStatus -> SetupStatus,
    InitConfig -> Vec<String>,
    GetTheme -> Option<String>,
    GetBranches -> Vec<String>,
    GetAgents -> Vec<InstalledAgent>,
    AreFiles -> bool,
    HandOff -> SessionView,
    GetUndecidedDatabases -> Option<UndecidedDatabases>,
    ShareDatabases -> (),
    EndLockHolder -> (),
    PutWaitersFirst -> (),
    Shutdown -> (),
}

/// What the user should know of the changes to issues on GitHub.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetNotice {
    /// Until those that are due have been tried.
    pub wait: bool,
}

/// How a user names a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Target {
    /// A name, a unique prefix or an issue.
    Named(String),
    /// The session whose worktree holds this folder.
    Around(PathBuf),
    Id(u64),
    /// The one that landed last.
    LastLanded,
    /// The one that landed or was discarded last.
    LastFinished,
}

/// Answered now and after every change. A slow client gets only the newest.
#[derive(Debug, Serialize, Deserialize)]
pub struct Watch;

#[derive(Debug, Serialize, Deserialize)]
pub struct List {
    pub finished_too: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Show(pub Target);

/// [`Show`] without waiting for a look at the files, for a client that needs no gates or conflicts.
#[derive(Debug, Serialize, Deserialize)]
pub struct Find(pub Target);

/// One session for each issue, or one for the prompt. Answered when they are stored; either all
/// are made or none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct New {
    pub issues: Vec<String>,
    pub prompt: Option<String>,
    /// The user wrote `prompt`, so its mentions may attach any file.
    pub is_typed: bool,
    /// `prompt` is only to be answered.
    pub is_question: bool,
    /// Absolute paths of files to copy for the agent.
    pub attachments: Vec<PathBuf>,
    pub name: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub base: Option<String>,
    pub branch: Option<String>,
    pub after: Vec<String>,
    /// The session on whose work they start.
    pub on: Option<String>,
    pub start: Start,
    /// The number of a pull request to take up.
    pub pull: Option<u64>,
    /// The agent writes a plan for approval first.
    pub plan: bool,
    /// Nobody has looked at the issues, so they must pass the rules of `issues.auto`.
    pub is_automatic: bool,
    /// The client's current folder.
    #[serde(default)]
    pub folder: Option<PathBuf>,
    pub env: Env,
}

/// What a new session's files begin as.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Start {
    #[default]
    Clean,
    /// With the main checkout's uncommitted edits.
    WithChanges,
    /// In this hand-made worktree.
    Adopt(PathBuf),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Act {
    pub target: Target,
    pub action: Action,
    /// Answer only when the action has run its course, not as soon as it is stored.
    pub wait: bool,
}

/// How much of a session an approval lands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Extent {
    /// All of it, which ends the session.
    #[default]
    Whole,
    /// All of it, and the session goes on.
    Keep,
    /// These files and folders, and the session goes on with the rest.
    Only(Vec<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// A message for the agent, which is started again if it has exited.
    Send {
        text: String,
        env: Env,
    },
    Reject {
        text: String,
        env: Env,
    },
    Check {
        again: bool,
    },
    /// Refused unless the changes are exactly `tree`, if that is given.
    Approve {
        tree: Option<TreeId>,
        force: bool,
        message: Option<String>,
        /// Likewise for the agent's texts and plan.
        revision: Option<u64>,
        extent: Extent,
    },
    /// Pushes the changes as a draft pull request. Refused unless they are `tree`, if that is given.
    Publish {
        tree: Option<TreeId>,
        force: bool,
    },
    /// Merges the base into the worktree.
    Sync {
        env: Env,
    },
    /// Changes the files between turns, after a checkpoint.
    Rewrite {
        rewrite: crate::session::event::Rewrite,
        env: Env,
    },
    Stop,
    /// Goes on after a pause, or tries again after a failure.
    Resume {
        env: Env,
    },
    Discard,
    Restore {
        env: Env,
    },
    /// Takes a landing back, then restores the session.
    Undo {
        force: bool,
        env: Env,
    },
}

/// `Stop` for every unfinished session, or `Resume` for every one that was cut short.
#[derive(Debug, Serialize, Deserialize)]
pub struct ActOnAll(pub Action);

/// Several actions at the same moment, so that approvals make one batch.
#[derive(Debug, Serialize, Deserialize)]
pub struct ActTogether(pub Vec<Act>);

/// Ends the conflicts in these paths, with the files as they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resolve {
    pub target: Target,
    pub paths: Vec<String>,
}

/// Answered when the session is in one of these states, however briefly.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    pub target: Target,
    pub until: Vec<State>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetReview(pub Target);

/// A review of only the first files of this session's last snapshot, to read until the whole
/// arrives. There is none if the whole is quick to read.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetOpening(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub session: SessionView,
    /// The issue's text or the prompt.
    pub task: String,
    /// What `files` shows, and so what an approval should name.
    pub tree: TreeId,
    pub from: CommitId,
    pub base_tree: TreeId,
    pub files: Vec<FileChange>,
    pub commit_message: String,
    /// The commit message without the user's edit.
    pub default_message: String,
}

/// Of these files and folders, or of all if none is named.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetPatch(pub Target, pub Vec<PathBuf>);

/// Answered once the change is stored.
#[derive(Debug, Serialize, Deserialize)]
pub struct ChangeReview {
    pub target: Target,
    pub change: ReviewChange,
}

/// A comment on a changed file as it is now, whose lines the daemon quotes.
#[derive(Debug, Serialize, Deserialize)]
pub struct AddComment {
    pub target: Target,
    pub path: String,
    /// The first and the last.
    pub lines: Option<(u32, u32)>,
    pub side: Version,
    pub text: String,
}

/// Also moves each comment to where its lines are now.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetComments(pub Target);

impl Review {
    pub fn snapshot(&self) -> Snapshot {
        let (from, base_tree) = (self.from.clone(), self.base_tree.clone());
        Snapshot { tree: self.tree.clone(), from, base_tree }
    }
}

/// Answered oldest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetCheckpoints(pub Target);

/// Part of a review: what leads from an earlier state to `snapshot`.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetChangesSince {
    pub id: u64,
    pub snapshot: Snapshot,
    pub since: Since,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetPatchSince(pub Target, pub Since, pub Vec<PathBuf>);

/// Answered with the patch that puts back what was dropped.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetDropped(pub Target);

/// The user has `snapshot` on screen. Answered with whether they have seen an earlier state.
#[derive(Debug, Serialize, Deserialize)]
pub struct NoteLook {
    pub id: u64,
    pub snapshot: Snapshot,
}

/// Takes the files back to a checkpoint. Answered with words on how to take that back.
#[derive(Debug, Serialize, Deserialize)]
pub struct Rewind {
    pub target: Target,
    pub number: u32,
    /// Refused unless the files are exactly this, if it is given.
    pub tree: Option<TreeId>,
    pub env: Env,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetIssues {
    pub env: Env,
    /// What the tracker says now, or else the cache with the reason. Otherwise the cache, if any.
    pub is_fresh: bool,
    /// Otherwise each is empty.
    pub with_bodies: bool,
}

/// As it was when the issues were last listed.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetIssueBody {
    pub id: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IssueList {
    pub issues: Vec<OpenIssue>,
    /// Issues that could not be read, and why.
    pub problems: Vec<String>,
    pub cached: Option<Cached>,
    /// Why labelled issues do not start by themselves.
    pub notice: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cached {
    pub read_at: Timestamp,
    /// Why the tracker gave no list, if it was asked.
    pub because: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenIssue {
    pub id: String,
    pub title: String,
    pub labels: Vec<String>,
    pub body: String,
    pub url: Option<String>,
    pub author: Option<String>,
    /// Who works on it, as far as the tracker knows.
    pub claimed_by: Option<String>,
    /// The session that has it.
    pub session: Option<SessionName>,
}

impl OpenIssue {
    /// The session here that has it, or else the person elsewhere.
    pub fn holder(&self) -> Option<String> {
        let session = self.session.as_ref().map(|name| format!("{ARROW} {name}"));
        session.or_else(|| Some(format!("claimed by {}", self.claimed_by.as_ref()?)))
    }
}

/// Answered in batches. The daemon hangs up after the last, unless the client follows.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetEvents {
    /// `None` for those of all sessions.
    pub session: Option<Target>,
    pub follow: bool,
}

/// One line of `spinney events`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimelineEntry {
    pub time: Timestamp,
    pub session: SessionName,
    pub state: State,
    pub reason: Option<Reason>,
    pub detail: Option<String>,
}

/// What is kept of these finished sessions, or of all if none is named.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetKept(pub Vec<Target>);

/// One entry of `spinney clean --json`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Kept {
    pub id: u64,
    pub name: SessionName,
    pub state: State,
    pub bytes: u64,
    pub expires: Option<Timestamp>,
    /// Why it does not expire.
    pub kept_because: Option<String>,
}

/// Deletes what is kept of the finished session with this id.
#[derive(Debug, Serialize, Deserialize)]
pub struct Free(pub u64);

/// What spinney keeps only to save time.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetCaches;

#[derive(Debug, Serialize, Deserialize)]
pub struct Cache {
    pub what: String,
    pub count: usize,
    pub bytes: u64,
}

/// Deletes the caches that are not in use.
#[derive(Debug, Serialize, Deserialize)]
pub struct FreeCaches;

/// From now on, the session's files are read with git's rules as they now are.
#[derive(Debug, Serialize, Deserialize)]
pub struct AcceptGitRules(pub Target);

/// Allows the repository's config, if it is still the one that [`Hold::Untrusted`] described.
#[derive(Debug, Serialize, Deserialize)]
pub struct Trust {
    pub fingerprint: String,
}

/// How to run a shell in a session's worktree, for a user whose environment is `env`.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetShell {
    pub target: Target,
    pub env: Env,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Shell {
    pub program: PathBuf,
    pub dir: PathBuf,
    pub env: Env,
}

/// Starts a session's shell pane unless it runs. Answered with the shell's pid.
#[derive(Debug, Serialize, Deserialize)]
pub struct OpenShell {
    pub id: u64,
    pub env: Env,
}

/// Starts a session's `serve` command unless it runs. Answered when its port answers.
#[derive(Debug, Serialize, Deserialize)]
pub struct Serve {
    pub target: Target,
    pub env: Env,
}

/// Answered when the server's processes are gone.
#[derive(Debug, Serialize, Deserialize)]
pub struct StopServing(pub Target);

/// Takes files or hunks out of the changes. Answered with words on how to get them back.
#[derive(Debug, Serialize, Deserialize)]
pub struct DropParts {
    pub target: Target,
    /// Refused unless the changes are exactly this, if it is given.
    pub tree: Option<TreeId>,
    pub parts: Vec<Part>,
    pub env: Env,
}

/// The size of every pane, now and for agents that start later.
#[derive(Debug, Serialize, Deserialize)]
pub struct SetPaneSize(pub PaneSize);

/// Answered when every agent has stopped. The daemon has gone when it hangs up.
#[derive(Debug, Serialize, Deserialize)]
pub struct Shutdown;
