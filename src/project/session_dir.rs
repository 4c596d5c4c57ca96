//! A session's folder, and the names of what is kept in it. The rest of its state is in SQLite.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::files;

const RECORD_VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct SessionDir(pub(super) PathBuf);

/// Gives each file or folder a method that returns its path.
macro_rules! entries {
    ($($(#[$doc:meta])* $name:ident = $file:literal),+ $(,)?) => {
        impl SessionDir {
            $($(#[$doc])* pub fn $name(&self) -> PathBuf { self.0.join($file) })+
        }
    };
}

// For the agent and the user.
entries! {
    /// The issue or request, as it was when the session was made.
    task = "task.md",
    /// The end of the task, if the user typed it and it has a mention.
    typed_prompt = "typed-prompt.md",
    attachments = "attachments",
    /// What the agents did that had the session before its present one.
    handoff = "handoff.md",
    first_prompt = "first-prompt.md",
    plan = "plan.md",
    /// The messages to the agent, by number.
    messages = "messages",
    /// Where the agent's hooks and reports arrive.
    inbox = "inbox",
    /// The history and the last screen of the agent's pane.
    pane = "pane",
    shell_pane = "shell",
    /// A readable copy of each of the agent's conversations.
    transcripts = "transcripts",
    gate_runs = "runs",
    /// The logs of a clean checkout's set-up.
    check_logs = "check",
    /// The runs of the gates for an undo.
    revert_runs = "revert",
    /// The copy of the checked tree that a reviewer reads.
    reviewer_copy = "review",
    pull_request_logs = "checks",
}

// For the worktree and its snapshots.
entries! {
    /// Exists from when `on_create` has succeeded until `on_remove` has run.
    created_mark = "created",
    /// Its time of change is when the present turn began.
    turn_start = "turn-start",
    /// The listings of the cloned folders.
    clone_listings = "clones",
    /// An index of `from` that knows which files on disk still match it.
    base_index = "base.index",
    /// Says what `base_index` was made for. Absent while that is being made.
    base_stamp = "base.stamp",
    /// Its time of change is when git last began to compare `base_index` with the disk.
    base_began = "base.began",
    base_before = "base.before",
    /// Holds only the files that a snapshot is hashing.
    hashing_index = "hashing.index",
    snapshot_index = "snapshot.index",
    carried_index = "carried.index",
    /// Git's ignore rules and attributes from the session's start, as files.
    earlier_git_rules = "git-rules",
    snapshot_history = "trail",
    /// The files of removed worktrees that no commit holds.
    kept_files = "kept",
    /// Edits of cloned folders that wait for those to be cloned again.
    restored_edits = "restored",
}

// For landing and for taking changes back.
entries! {
    commit_message = "commit-message",
    /// Ignored files that were in the way of a merge.
    displaced = "displaced",
    landed_tree = "landed-tree",
    /// The `from` of the change that landed. It outlasts the journal, which a restore clears.
    landed_on = "landed-on",
    taken_back = "taken-back",
}

// The files of each [`Record`].
entries! {
    claim = "worktree.json",
    provided = "provided.json",
    absent_paths = "stock.json",
    env_overrides = "detours.json",
    env_on_create = "env-on-create.json",
    env_as_created = "env-as-created.json",
    allowed_files = "allowed.json",
    started_from = "started-from.json",
    carried = "carried.json",
    starts = "from.json",
    git_rules = "git-rules.json",
    conflicts = "conflicts.json",
    landing_journal = "landing.json",
    replacement = "replacement.json",
    removal = "removal.json",
    hidden_item = "hidden-item.json",
}

/// What is stored as versioned JSON, and flushed to the disk.
pub trait Record: Serialize + DeserializeOwned {
    const FILE: fn(&SessionDir) -> PathBuf;
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    record: T,
}

/// What only one thread at a time may do with a session.
#[derive(Clone, Copy)]
pub enum Exclusive {
    /// Land, remove, restore or rewrite the worktree.
    Change,
    Snapshot,
    Checkpoint,
    Starts,
    Conflicts,
    Review,
}

impl SessionDir {
    pub fn root(&self) -> &Path {
        &self.0
    }

    /// Waits for the lock, which lasts as long as the file that is returned.
    pub fn lock(&self, work: Exclusive) -> Result<File> {
        let name = match work {
            Exclusive::Change => "change.lock",
            Exclusive::Snapshot => "snapshot.lock",
            Exclusive::Checkpoint => "checkpoint.lock",
            Exclusive::Starts => "from.lock",
            Exclusive::Conflicts => "conflicts.lock",
            Exclusive::Review => "review.lock",
        };
        files::wait_for_lock(&self.0, name)
    }

    pub fn read<R: Record>(&self) -> Result<Option<R>> {
        let path = R::FILE(self);
        let Some(text) = files::read_text(&path, 64 << 20)? else { return Ok(None) };
        let damaged = || format!("{} is damaged", path.display());
        let stored: Versioned<serde_json::Value> =
            serde_json::from_str(&text).with_context(damaged)?;
        ensure!(stored.version <= RECORD_VERSION, "{} needs a newer spinney", path.display());
        serde_json::from_value(stored.record).with_context(damaged)
    }

    pub fn write<R: Record>(&self, record: &R) -> Result<()> {
        let text = serde_json::to_vec(&Versioned { version: RECORD_VERSION, record })?;
        files::write_durable(&R::FILE(self), text)
    }
}
