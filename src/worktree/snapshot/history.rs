//! The latest snapshots of a worktree, from which its files come back if it is deleted by hand.

use std::fs::File;
use std::io::Write;

use anyhow::Result;

use crate::files;
use crate::git::{CommitId, TreeId};
use crate::session::changes::Snapshot;
use crate::worktree::Worktree;

const KEPT_LINES: usize = 200;

/// Files as they once were.
pub(in crate::worktree) struct Seen {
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

pub fn add(worktree: &Worktree, snapshot: &Snapshot) -> Result<()> {
    let line = format!("{} {} {}\n", snapshot.tree, snapshot.from, worktree.head()?.commit);
    let history = read(worktree);
    let lines: Vec<_> = history.split_inclusive('\n').collect();
    if lines.last() == Some(&&*line) {
        return Ok(());
    }
    if lines.len() >= 2 * KEPT_LINES {
        return files::write_atomic(
            &worktree.dir().snapshot_history(),
            lines[KEPT_LINES..].concat() + &line,
        );
    }
    let mut file =
        File::options().create(true).append(true).open(worktree.dir().snapshot_history())?;
    Ok(file.write_all(line.as_bytes())?)
}

/// The last snapshot, or else the last checkpoint. Deleting a folder takes a while, so final
/// snapshots that only lack files are passed over.
pub(in crate::worktree) fn last_seen(worktree: &Worktree) -> Result<Option<Seen>> {
    let history = read(worktree);
    // `git gc` drops old trees that no ref keeps.
    let mut newest_first = history
        .lines()
        .rev()
        .filter_map(Seen::parse)
        .filter(|seen| has_all_of(worktree, &seen.tree));
    let Some(mut last) = newest_first.next() else { return last_checkpoint_seen(worktree) };
    for earlier in newest_first {
        if !only_lacks_files(worktree, &earlier.tree, &last.tree)? {
            break;
        }
        last = earlier;
    }
    Ok(Some(last))
}

/// The snapshots, oldest first, or else the last checkpoint.
pub(in crate::worktree) fn all_seen(worktree: &Worktree) -> Result<Vec<Seen>> {
    let all: Vec<_> = read(worktree).lines().filter_map(Seen::parse).collect();
    Ok(if all.is_empty() { Vec::from_iter(last_checkpoint_seen(worktree)?) } else { all })
}

fn last_checkpoint_seen(worktree: &Worktree) -> Result<Option<Seen>> {
    let newest = ["for-each-ref", "--sort=-version:refname", "--count=1"];
    let newest = worktree.repo().git().args(newest).arg("--format=%(tree) %(parent)");
    Ok(Seen::parse(&newest.arg(format!("{}turns/", worktree.ref_prefix())).text()?))
}

fn has_all_of(worktree: &Worktree, tree: &TreeId) -> bool {
    worktree.repo().git().args(["rev-list", "--objects", "--quiet"]).arg(tree).run().is_ok()
}

fn only_lacks_files(worktree: &Worktree, earlier: &TreeId, later: &TreeId) -> Result<bool> {
    let diff = ["diff-tree", "-r", "--name-only", "--no-renames", "--diff-filter=d"];
    Ok(worktree.repo().git().args(diff).args([earlier, later]).bytes()?.is_empty())
}

fn read(worktree: &Worktree) -> String {
    std::fs::read_to_string(worktree.dir().snapshot_history()).unwrap_or_default()
}
