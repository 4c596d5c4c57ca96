//! A session that starts on the work of another, its parent: it follows the parent's edits, lands
//! after it, and moves to the base when the parent has landed.

use serde::{Deserialize, Serialize};

use super::SessionName;
use crate::git::{CommitId, TreeId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub id: u64,
    pub name: SessionName,
}

/// What a session needs to know of its parent.
#[derive(Clone, Debug, PartialEq)]
pub enum ParentState {
    Open(Work),
    Landed,
    Discarded,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    /// Its files, unless they are changing or in conflict.
    pub(super) tree: Option<TreeId>,
    /// The base has all of them.
    pub(super) has_no_changes: bool,
    /// It is approved, or its files have yet to be read, as just after a landing that kept it.
    pub(super) may_be_landing: bool,
    /// The tip of its open pull request, if that has its files.
    pub(super) pushed: Option<CommitId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stack {
    /// It has no parent any more, and the base has yet to be merged in.
    pub(super) is_leaving: bool,
    /// The user has been told that the parent was discarded.
    pub(super) is_orphaned: bool,
    /// Its own tree and the parent's at the last merge, so that one that fails is not repeated.
    #[serde(skip)]
    pub(super) tried: Option<(TreeId, Option<TreeId>)>,
}
