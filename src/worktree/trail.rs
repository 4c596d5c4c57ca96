//! The latest snapshots of a worktree, from which its files come back if it is deleted by hand.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::Worktree;
use crate::files;
use crate::git::{CommitId, TreeId};
use crate::session::changes::Snapshot;

const KEPT_LINES: usize = 200;

/// Files as they once were.
pub(super) struct Seen {
    pub tree: TreeId,
    pub from: CommitId,
    /// Where `HEAD` was. A checkpoint does not say.
    pub head: Option<CommitId>,
}

impl Seen {
    fn parse(line: &str) -> Option<Self> {
        let (tree, commits) = line.split_once(' ')?;
        let mut commits = commits.split(' ').map(CommitId::new);
        Some(Self { tree: TreeId::new(tree), from: commits.next()?, head: commits.next() })
    }
}

impl Worktree {
    pub fn add_to_trail(&self, snapshot: &Snapshot) -> Result<()> {
        let line = format!("{} {} {}\n", snapshot.tree, snapshot.from, self.head()?.commit);
        let trail = self.trail();
        let lines: Vec<_> = trail.split_inclusive('\n').collect();
        if lines.last() == Some(&&*line) {
            return Ok(());
        }
        if lines.len() >= 2 * KEPT_LINES {
            return files::write_atomic(&self.trail_file(), lines[KEPT_LINES..].concat() + &line);
        }
        let mut file = File::options().create(true).append(true).open(self.trail_file())?;
        Ok(file.write_all(line.as_bytes())?)
    }

    /// The last snapshot, or else the last checkpoint. Deleting a folder takes a while, so final
    /// snapshots that only lack files are passed over.
    pub(super) fn last_seen(&self) -> Result<Option<Seen>> {
        let trail = self.trail();
        // `git gc` drops old trees that no ref keeps.
        let mut newest_first =
            trail.lines().rev().filter_map(Seen::parse).filter(|seen| self.has_all_of(&seen.tree));
        let Some(mut last) = newest_first.next() else { return self.last_checkpoint_seen() };
        for earlier in newest_first {
            if !self.only_lacks_files(&earlier.tree, &last.tree)? {
                break;
            }
            last = earlier;
        }
        Ok(Some(last))
    }

    /// The snapshots, oldest first, or else the last checkpoint.
    pub(super) fn all_seen(&self) -> Result<Vec<Seen>> {
        let all: Vec<_> = self.trail().lines().filter_map(Seen::parse).collect();
        Ok(if all.is_empty() { Vec::from_iter(self.last_checkpoint_seen()?) } else { all })
    }

    fn last_checkpoint_seen(&self) -> Result<Option<Seen>> {
        let newest = ["for-each-ref", "--sort=-version:refname", "--count=1"];
        let newest = self.shared_git().args(newest).arg("--format=%(tree) %(parent)");
        Ok(Seen::parse(&newest.arg(format!("{}turns/", self.ref_prefix())).text()?))
    }

    fn has_all_of(&self, tree: &TreeId) -> bool {
        self.shared_git().args(["rev-list", "--objects", "--quiet"]).arg(tree).run().is_ok()
    }

    fn only_lacks_files(&self, earlier: &TreeId, later: &TreeId) -> Result<bool> {
        let diff = ["diff-tree", "-r", "--name-only", "--no-renames", "--diff-filter=d"];
        Ok(self.shared_git().args(diff).args([earlier, later]).bytes()?.is_empty())
    }

    fn trail(&self) -> String {
        std::fs::read_to_string(self.trail_file()).unwrap_or_default()
    }

    fn trail_file(&self) -> PathBuf {
        self.project.session_dir(self.id).join("trail")
    }
}
