//! Merges the base's tip into a session's worktree.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Combined, Journal};
use crate::config::Gate;
use crate::gate;
use crate::git::listing::path_list;
use crate::git::{CommitId, Git, TreeId};
use crate::repo::oid;
use crate::repo::tree::Entry;
use crate::worktree::Head;
use crate::worktree::record;
use crate::worktree::snapshot;
use crate::worktree::snapshot::spelling::OnDisk;
use crate::worktree::snapshot::start;
use crate::worktree::unresolved;
use crate::worktree::{Staged, Worktree, disk};

/// A merge that was worked out in git's objects, and how far it has reached the disk.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Merge {
    approved: TreeId,
    /// The disk before and after.
    from: TreeId,
    to: TreeId,
    onto: CommitId,
    /// Where `HEAD` goes. Conflict markers are never committed, so with conflicts it is mid-merge.
    head: Head,
    conflicts: Vec<String>,
    on_disk: bool,
}

/// What to merge in. By default that is the base's tip.
#[derive(Default)]
pub(super) struct Sources {
    /// The tip of a pull request's branch, which goes first.
    pub theirs: Option<CommitId>,
    pub skips_base: bool,
    /// A commit of the session's whose changes the base has, though not the commit itself.
    pub base_from: Option<CommitId>,
    /// The session's commits have landed, so its branch starts again at the base.
    pub restarts: bool,
}

impl Sources {
    /// The next commit that the worktree lacks.
    fn missing(&self, worktree: &Worktree, staged: &Staged) -> Option<CommitId> {
        let theirs =
            self.theirs.clone().filter(|it| !start::has_taken_in(worktree, &staged.head, it));
        let lacks_base = !self.skips_base && staged.snapshot.from != staged.base_tip;
        theirs.or_else(|| lacks_base.then(|| staged.base_tip.clone()))
    }
}

/// Brings the worktree to the `approved` changes on top of the base's tip, after a checkpoint.
/// Nothing may be running in it. It can be called again with the same tree whenever the base moves.
pub fn combine(worktree: &Worktree, approved: &TreeId, gates: &[Gate]) -> Result<Combined> {
    combine_with(worktree, approved, gates, &Sources::default())
}

/// As [`combine`], for a session that has landed `approved`, or a part of it, and may land again.
pub fn continue_after_landing(
    worktree: &Worktree,
    approved: &TreeId,
    gates: &[Gate],
) -> Result<Combined> {
    let turn = worktree.exclusive()?;
    if Journal::recover(worktree)?.landed.is_some() {
        unresolved::forget_conflicts(worktree)?;
        Journal::default().save(worktree)?;
    }
    drop(turn);
    combine_with(worktree, approved, gates, &Sources { restarts: true, ..Sources::default() })
}

/// The latest of the commits that `later` has and `earlier` lacks, one to a line.
pub fn commits_between(
    worktree: &Worktree,
    earlier: &CommitId,
    later: &CommitId,
) -> Result<String> {
    let list = ["rev-list", "--max-count=30", "--no-commit-header", "--format=- %h %s"];
    let listed = worktree.repo().git().args(list).arg(format!("{earlier}..{later}")).text()?;
    Ok(crate::text::printable(&listed).into())
}

pub(super) fn combine_with(
    worktree: &Worktree,
    approved: &TreeId,
    gates: &[Gate],
    sources: &Sources,
) -> Result<Combined> {
    let _turn = worktree.exclusive()?;
    let mut journal = Journal::recover(worktree)?;
    journal.require_unlanded()?;
    worktree.clear_own_locks()?;
    // Each pass puts one merge on disk, and the next one checks what that left.
    loop {
        let staged = snapshot::stage(worktree)?;
        let snapshot = &staged.snapshot;
        let missing = sources.missing(worktree, &staged);
        let earlier = journal.merge.clone().filter(|merge| merge.approved == *approved);
        match earlier {
            Some(merge) if !merge.on_disk => {
                if !is_part_way(worktree, &merge, &snapshot.tree)? {
                    return Ok(Combined::Edited);
                }
                staged.save("checkpoints")?;
                check_out(worktree, &staged, merge, &mut journal)?;
                continue;
            }
            // With another `from`, the same tree would stand for other changes.
            Some(merge) if merge.to == snapshot.tree && merge.onto == snapshot.from => {
                let files = gate::files_in_conflict(worktree, snapshot, gates)?;
                if !files.is_empty() {
                    return Ok(Combined::Conflict { files });
                }
                if missing.is_none() {
                    return Ok(Combined::Ready { tree: merge.to, onto: merge.onto });
                }
            }
            _ if snapshot.tree == *approved => {
                let files = gate::files_in_conflict(worktree, snapshot, gates)?;
                if !files.is_empty() {
                    return Ok(Combined::Conflict { files });
                }
            }
            _ => return Ok(Combined::Edited),
        }
        let Some(theirs) = missing else {
            staged.keep("checkpoints")?;
            let (tree, onto) = (snapshot.tree.clone(), snapshot.from.clone());
            return Ok(Combined::Ready { tree, onto });
        };
        let checkpoint = staged.save("checkpoints")?;
        let merge = plan(worktree, &staged, [checkpoint, theirs], sources, approved)?;
        journal.merge = Some(merge.clone());
        journal.save(worktree)?;
        check_out(worktree, &staged, merge, &mut journal)?;
    }
}

fn plan(
    worktree: &Worktree,
    staged: &Staged,
    [ours, theirs]: [CommitId; 2],
    sources: &Sources,
    approved: &TreeId,
) -> Result<Merge> {
    let is_base = theirs == staged.base_tip;
    let from = is_base.then(|| sources.base_from.as_ref().unwrap_or(&staged.snapshot.from));
    let (to, conflicts) = merge_commits(worktree.git(), &ours, &theirs, from)?;
    let name = if is_base { &worktree.base } else { "what others pushed" };
    let message = format!("Merge {name} into {}", worktree.branch);
    // With commits in its history whose content is gone, the worktree would delete that content if
    // the base got them back. So the session's work then starts again as one commit.
    let drops_commits =
        is_base && !worktree.repo().has_content_of(&theirs, &staged.snapshot.from)?;
    let ours = match drops_commits {
        true => {
            let fork =
                start::merge_base(worktree, &theirs, &staged.head)?.unwrap_or(theirs.clone());
            worktree.repo().record_commit(&staged.snapshot.tree, [&fork], "Save the work")?
        }
        false => ours,
    };
    let merged = worktree.repo().record_commit(&to, [&ours, &theirs], &message)?;
    worktree.keep_commit("checkpoints", &merged)?;
    // A branch that the agent switched to is not ours to move, nor one of the user's to rewrite.
    let may_move = |branch: &String| {
        *branch == worktree.branch
            && (record::made_branch(worktree) || !(drops_commits || sources.restarts))
    };
    let branch = staged.head.branch.clone().filter(may_move);
    let head = match conflicts.is_empty() {
        true if sources.restarts => Head { branch, commit: theirs.clone(), merging: Vec::new() },
        true => Head { branch, commit: merged, merging: Vec::new() },
        false => Head { branch, commit: ours, merging: vec![theirs.clone()] },
    };
    unresolved::note_conflicts(worktree, &theirs, &to, &conflicts)?;
    let onto = if is_base { theirs } else { start::if_at(worktree, &staged.base_tip, &head)? };
    let (approved, from) = (approved.clone(), staged.snapshot.tree.clone());
    Ok(Merge { approved, from, to, onto, head, conflicts, on_disk: false })
}

/// The merge of `ours` and the base's commit `onto`, and the files that conflict in it.
pub(crate) fn merge_commits(
    git: Git,
    ours: &CommitId,
    onto: &CommitId,
    from: Option<&CommitId>,
) -> Result<(TreeId, Vec<String>)> {
    git.env("GIT_ATTR_SOURCE", onto).merge_tree([ours, onto], from)
}

/// Whether the disk differs from before the merge only in files that the merge writes.
fn is_part_way(worktree: &Worktree, merge: &Merge, disk: &TreeId) -> Result<bool> {
    let written: HashSet<_> =
        worktree.repo().changed_paths(&merge.from, &merge.to)?.into_iter().collect();
    Ok(worktree.repo().changed_paths(&merge.from, disk)?.iter().all(|path| written.contains(path)))
}

fn check_out(
    worktree: &Worktree,
    staged: &Staged,
    merge: Merge,
    journal: &mut Journal,
) -> Result<()> {
    write_tree(worktree, staged, (&merge.to, &merge.onto), staged.index()?)?;
    // A sparse checkout would leave some of the files to be resolved off the disk.
    let hidden = merge.conflicts.iter().filter(|path| !worktree.path.join(path).exists());
    let hidden = path_list(hidden);
    if !hidden.is_empty() {
        let write = ["checkout-index", "-q", "--ignore-skip-worktree-bits", "-z", "--stdin"];
        worktree.git_on_index(staged.index()?, &merge.onto).args(write).input(hidden).output()?;
    }
    staged.install_index()?;
    worktree.set_head(&merge.head)?;
    if start::has_taken_in(worktree, &merge.head, &merge.onto) {
        start::move_to(worktree, &merge.onto)?;
    }
    update_submodules(worktree)?;
    journal.merge = Some(Merge { on_disk: true, ..merge });
    journal.save(worktree)
}

/// Takes the disk to `to`, under the attributes of `base`, and notes the changed paths in `index`.
pub(crate) fn write_tree(
    worktree: &Worktree,
    staged: &Staged,
    (to, base): (&TreeId, &CommitId),
    index: &Path,
) -> Result<()> {
    set_aside_obstacles(worktree, staged, to)?;
    staged.check_out(to, base, index)
}

pub(crate) fn update_submodules(worktree: &Worktree) -> Result<()> {
    if !worktree.submodules()?.is_empty() {
        let update = ["submodule", "update", "--quiet", "--checkout", "--recursive"];
        Git::with_env(&worktree.path, &worktree.env).args(update).run()?;
    }
    Ok(())
}

/// Git overwrites an ignored file or a link where the merge adds a path, and no checkpoint holds
/// those.
pub(crate) fn obstacles(
    worktree: &Worktree,
    staged: &Staged,
    to: &TreeId,
) -> Result<BTreeSet<PathBuf>> {
    let from = &staged.snapshot.tree;
    let changed = BTreeSet::from_iter(worktree.repo().changed_paths(from, to)?);
    let objects = worktree.repo().objects()?;
    let before = objects.find_tree(oid(from.as_str())?)?;
    let (mut obstacles, mut on_disk) = (BTreeSet::new(), OnDisk::new(&worktree.path));
    for path in changed.iter().filter(|path| Entry::at(&before, path).is_none()) {
        // A changed path above an added one is a tracked file that becomes a folder.
        for above in path.ancestors().filter(|above| *above == path || !changed.contains(*above)) {
            if disk::entry_at(&worktree.path, above)?
                .is_some_and(|it| above == path || !it.is_dir())
            {
                // Git itself replaces a tracked file whose name changes only in case.
                let found = on_disk.path(above);
                if found == above || !changed.contains(&found) {
                    obstacles.insert(above.to_owned());
                }
            }
        }
    }
    Ok(obstacles)
}

/// Moves them to the session's `displaced` folder.
fn set_aside_obstacles(worktree: &Worktree, staged: &Staged, to: &TreeId) -> Result<()> {
    let displaced = worktree.dir().displaced();
    let displaced = displaced.join(uuid::Uuid::new_v4().simple().to_string());
    for path in &obstacles(worktree, staged, to)? {
        let obstacle = worktree.path.join(path);
        ensure!(
            !obstacle.join(".git").exists() || obstacle.is_symlink(),
            "{} now has {}, where the worktree has a repository. Move that away and approve again",
            worktree.base,
            path.display()
        );
        disk::transfer(&obstacle, &displaced.join(path))?;
        disk::delete(&obstacle)?;
    }
    Ok(())
}
