//! Tells an edit that was taken back from a gate that rewrites files with the same bytes.
//!
//! Both leave only a new ctime. What a gate does itself, it does again when it is run again.

use std::collections::HashSet;

use crate::git::TreeId;

/// What is known of one gate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Written {
    /// The tree of its last run, and the files that were written meanwhile.
    last: Option<(TreeId, HashSet<String>)>,
    /// Written in two runs in a row on one tree.
    own: HashSet<String>,
}

impl Written {
    /// Those of the files `written` during a run on `tree` that may be somebody else's doing.
    pub fn unexplained(&mut self, tree: &TreeId, mut written: Vec<String>) -> Vec<String> {
        let last = self.last.replace((tree.clone(), written.iter().cloned().collect()));
        if let Some((_, before)) = last.filter(|(last_tree, _)| last_tree == tree) {
            self.own.extend(written.iter().filter(|path| before.contains(*path)).cloned());
        }
        written.retain(|path| !self.own.contains(path));
        written
    }
}
