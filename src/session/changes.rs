//! A session's changes as plain data, for review.

use serde::{Deserialize, Serialize};

use crate::git::{CommitId, TreeId};

/// What is on disk in a worktree at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub tree: TreeId,
    /// Where the change starts.
    #[serde(rename = "merge_base")]
    pub from: CommitId,
    /// The tree of `from`.
    pub base_tree: TreeId,
}

impl Snapshot {
    /// No file at all is left of the base's.
    pub fn is_wiped(&self) -> bool {
        self.tree.is_empty() && self.has_changes()
    }

    pub fn has_changes(&self) -> bool {
        self.tree != self.base_tree
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub kind: ChangeKind,
    /// The old and new mode, if they differ for a file that exists on both sides.
    pub modes: Option<(u32, u32)>,
    pub added: usize,
    pub removed: usize,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
    Renamed { from: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Content {
    Text(Vec<Hunk>),
    Binary {
        bytes: u64,
    },
    /// Text that is summarised because of its size or that of the whole change.
    TooLarge {
        bytes: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hunk {
    pub old_start: u32,
    pub new_start: u32,
    /// The enclosing function or section, as git guesses it.
    pub heading: String,
    pub lines: Vec<Line>,
}

/// A line without its line end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Line {
    Context(String),
    Added(String),
    Removed(String),
}

impl Line {
    /// As a patch has it.
    pub fn with_sign(&self) -> String {
        match self {
            Self::Context(text) => format!(" {text}"),
            Self::Added(text) => format!("+{text}"),
            Self::Removed(text) => format!("-{text}"),
        }
    }
}

/// A changed file, a folder of them, or the hunk that has a line of the new file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub path: String,
    pub line: Option<u32>,
}

impl Part {
    pub fn describe(&self) -> String {
        match self.line {
            Some(_) => format!("the hunk at {self}"),
            None => self.path.clone(),
        }
    }
}

impl std::fmt::Display for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.path)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}
