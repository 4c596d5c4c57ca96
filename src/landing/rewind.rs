//! Moves a checked-out base back. Git has no one command that does so by compare-and-swap and
//! spares both staged work and ignored files.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};

use super::hooked;
use crate::git::listing::{as_path, records};
use crate::git::{self, CommitId};
use crate::process::Cancel;
use crate::process::tree::Marker;
use crate::text;
use crate::worktree::snapshot::spelling::OnDisk;
use crate::worktree::{Worktree, disk};

/// Takes the files from `from` to `to`, then calls `move_branch`. If that fails, they follow `HEAD`.
pub(super) fn rewind(
    worktree: &Worktree,
    checkout: &Path,
    (from, to): (&CommitId, &CommitId),
    marker: &Marker,
    move_branch: impl FnOnce() -> Result<()>,
) -> Result<()> {
    for sign in ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"] {
        let is_busy = git::resolve(checkout, sign)?.is_some();
        ensure!(!is_busy, "a merge is under way there. Finish or abort it, then try again");
    }
    let git =
        |args: &[&str]| hooked::run(checkout, &worktree.env, marker, args, &Cancel::default());
    let switch = |from: &CommitId, to: &CommitId| {
        refuse_to_overwrite(worktree, checkout, from, to)?;
        git(&["update-index", "-q", "--refresh"])?;
        git(&["read-tree", "-m", "-u", "--no-recurse-submodules", from.as_str(), to.as_str()])
    };
    switch(from, to)?;
    move_branch().or_else(|why| {
        let head = git::resolve(checkout, "HEAD")?;
        switch(to, head.as_ref().unwrap_or(from)).and(Err(why))
    })
}

/// `read-tree` takes an ignored file to be worth nothing.
fn refuse_to_overwrite(
    worktree: &Worktree,
    checkout: &Path,
    from: &CommitId,
    to: &CommitId,
) -> Result<()> {
    let git = || worktree.repo().git_in(checkout);
    let diff = ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=A"];
    let added = git().args(diff).args([from, to]).bytes()?;
    let (mut taken, mut on_disk) = (BTreeSet::new(), OnDisk::new(checkout));
    for path in records(&added).map(as_path) {
        for above in path.ancestors() {
            if disk::entry_at(checkout, above)?.is_some_and(|it| above == path || !it.is_dir()) {
                taken.insert(on_disk.path(above));
            }
        }
    }
    if taken.is_empty() {
        return Ok(());
    }
    let untracked = git().args(["ls-files", "-z", "--others", "--"]).args(taken).bytes()?;
    let untracked: Vec<_> = records(&untracked).map(String::from_utf8_lossy).collect();
    ensure!(
        untracked.is_empty(),
        "{} would be overwritten. Move it away, then try again",
        text::listed(&untracked)
    );
    Ok(())
}
